"""Dialogue systems that are run live: a user's function that replies, or an endpoint."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd

from tonebench.cache import hash_file, hash_of
from tonebench.corpora.references import EMOVA_FIELDS, FIELDS, from_emova
from tonebench.errors import InputError
from tonebench.media.audio import read_audio
from tonebench.media.storing import store_sound, store_video
from tonebench.models.chat import Reply, Request
from tonebench.progress import Bar
from tonebench.records import Finding, function_name
from tonebench.systems.endpoint import CHAT_OPTIONS, open_endpoint
from tonebench.systems.function import (
    FAILURES_BEFORE_GIVING_UP,
    UserFunction,
    describe_error,
    find_function,
)
from tonebench.systems.prompted import TOKENS
from tonebench.systems.registry import KindTable
from tonebench.systems.specification import PYTHON, Kind, Specification
from tonebench.wording import well_formed

_DEFAULT_TOKENS = 1024
_SPOKEN_PROMPT = (
    "Answer the spoken question, in its language. Reply with one JSON object and nothing else. Its "
    'keys are "{heard}" (the words that you heard), "{text}" (your answer), "{emotion}" (how you '
    'would say it: neutral, happy, sad or angry) and "{pitch}" (low, normal or high).'
).format(**EMOVA_FIELDS)
_MEDIA_STORES = {"audio": store_sound, "video": store_video}

# A row of a table of replies: its `status`, and any of `references.FIELDS`, a failure's `cause`
# and the `ending` "cut off".
ReplyRow: TypeAlias = dict[str, str]


class Call(NamedTuple):
    """One call of a `DialogueFunction` that is yet to be made."""

    id: str  # of the item or turn that it replies to
    content: object  # in JSON's types, everything that the reply can depend on
    invoke: Callable[[Callable[..., object]], object]  # calls the function that it is given


class DialogueFunction:
    """A user's function that replies in text, speech or video.

    `called_with` is a phrase for its arguments, for the message if it cannot be called.
    """

    def __init__(self, spec: Specification, called_with: str) -> None:
        function = find_function(spec)
        self.name = spec.name
        self._user = UserFunction(function, function_name(function))
        self._called_with = called_with
        self._has_worked = False

    def __repr__(self) -> str:
        return self.name

    def replies(self, calls: Iterable[Call], total: int) -> list[ReplyRow]:
        """Make each call whose reply is not in the cache. `total` is for the progress bar."""
        replies = []
        with self._user.cache("assistants", self.name) as cache:
            for call in Bar(calls, total=total, desc=self.name, delay=1):
                key = hash_of(call.content)
                reply = cache.get_json(key) if cache else None
                if reply is None or _lacks_media(reply):
                    reply = self._call(call)
                    if cache and reply["status"] not in ("failed", "missing"):
                        cache.put_json(key, reply)
                replies.append(reply)
        return replies

    def _call(self, call: Call) -> ReplyRow:
        returned, error = self._user.call(call.invoke)
        if error is None:
            self._has_worked = True
            return self._read(returned)

        # A TypeError from a function that has never worked suggests that it takes other arguments.
        is_hopeless = isinstance(error, TypeError) or self._user.calls == FAILURES_BEFORE_GIVING_UP
        if is_hopeless and not self._has_worked:
            raise InputError(
                f"{self.name} failed on {call.id}: {describe_error(error)}. It is called with "
                f"{self._called_with}."
            ) from error
        return {"status": "failed", "cause": describe_error(error)}

    def _read(self, returned: object) -> ReplyRow:
        """Read plain text, EMOVA's JSON or a mapping of fields, and store any sound or video."""
        if returned is None or isinstance(returned, str):
            text = well_formed(returned or "").strip()
            is_plain = text and EMOVA_FIELDS["text"] not in text
            return {"text": text, "status": "ok"} if is_plain else _read_emova(text)
        if not isinstance(returned, Mapping) or not returned.keys() <= set(FIELDS):
            raise InputError(
                f"{self.name} must return text, or a mapping with keys among {', '.join(FIELDS)}."
            )
        reply = {}
        for name, value in returned.items():
            if value is None:
                continue
            if name in _MEDIA_STORES:
                reply[name] = _MEDIA_STORES[name](value, self.name)
            else:
                reply[name] = well_formed(str(value)).strip()
        return reply | {"status": "ok" if any(reply.values()) else "missing"}

    def provenance(self) -> dict[str, object]:
        return {"method": self._user.method, "version": self._user.version}


def _read_emova(text: str) -> ReplyRow:
    return {name: well_formed(value) for name, value in from_emova(text).items()}


def _is_emova(text: str) -> bool:
    return from_emova(text)["status"] == "ok"


def _lacks_media(reply: ReplyRow) -> bool:
    """Whether a cached reply names a sound or a video that has since been deleted."""
    return any(name in reply and not Path(reply[name]).exists() for name in _MEDIA_STORES)


class _QuestionRow(Protocol):
    """A row of references, as `DataFrame.itertuples` gives it. What it lacks is empty."""

    id: str
    question: str
    question_audio: str
    image: str


class Assistant:
    """A system that answers single questions, whether they are spoken or written."""

    name: str

    def replies(self, items: pd.DataFrame) -> pd.DataFrame:
        """Ask each written question and each spoken one, and return a row for each item.

        With both, the written reply has its own `written_status`, `written_cause` and
        `written_ending`.
        """
        written = items[items["question"] != ""]
        from_text = _reply_table(self.ask(written, spoken=False), written["id"])
        from_text = from_text.rename(columns={"text": "text_from_text"})

        spoken = items[items["question_audio"] != ""]
        if spoken.empty:
            return from_text.reset_index()
        from_speech = _reply_table(self.ask(spoken, spoken=True), spoken["id"])

        if "text_from_text" not in from_text:  # it answers only speech
            return from_speech.reset_index()
        outcome = from_text.filter(["status", "cause", "ending"]).add_prefix("written_")
        rows = from_speech.join(outcome.join(from_text["text_from_text"]), how="outer")
        return rows.fillna({"status": "missing"}).reset_index()

    def ask(self, items: pd.DataFrame, spoken: bool) -> list[ReplyRow]:
        """Return the reply to each item's spoken question, or to each one's written question."""
        raise NotImplementedError

    def findings(self, corpus: str) -> Iterator[Finding]:
        """Yield what a reader should know about how it replied."""
        return iter(())

    def provenance(self) -> dict[str, object]:
        """Return what identifies the assistant, with a phrase for it as `method`."""
        raise NotImplementedError


def _reply_table(replies: list[ReplyRow], ids: pd.Series) -> pd.DataFrame:
    """Put replies in a table. If all are faulty, it still has a text, so that they score 0."""
    rows = pd.DataFrame(replies, ids)
    statuses = {reply["status"] for reply in replies}
    is_all_faulty = "ok" not in statuses and statuses & {"failed", "unparsed"}
    return rows.assign(text="") if is_all_faulty else rows


class _FunctionAssistant(Assistant):
    """A user's function of a question's text or audio, and of its image."""

    def __init__(self, spec: Specification) -> None:
        self.name = spec.name
        self._function = DialogueFunction(spec, "the keywords question, audio and image")

    def ask(self, items: pd.DataFrame, spoken: bool) -> list[ReplyRow]:
        calls = (_question_call(item, spoken) for item in items.itertuples())
        return self._function.replies(calls, len(items))

    def provenance(self) -> dict[str, object]:
        return self._function.provenance()


def _question_call(item: _QuestionRow, spoken: bool) -> Call:
    def invoke(function: Callable[..., object]) -> object:
        image = item.image or None
        if spoken:
            return function(question=None, audio=_read_samples(item.question_audio), image=image)
        return function(question=item.question, audio=None, image=image)

    question = _file_hash(item.question_audio) if spoken else item.question
    return Call(item.id, [spoken, question, _file_hash(item.image)], invoke)


class _EndpointAssistant(Assistant):
    """A speech LLM behind an endpoint, which answers in text only."""

    def __init__(self, spec: Specification) -> None:
        self.name = spec.name
        self._chat = open_endpoint(spec)
        self._max_tokens = spec.value(TOKENS) or _DEFAULT_TOKENS
        self._needs_audio = False

    def ask(self, items: pd.DataFrame, spoken: bool) -> list[ReplyRow]:
        from tonebench.models.endpoint import NeedsAudio

        requests = [self._request(item, spoken) for item in items.itertuples()]
        try:
            replies = self._chat.ask(requests, self.name)
        except NeedsAudio:
            if (items["question_audio"] == "").any():
                raise
            self._needs_audio = True
            return [{"status": "missing"} for _ in requests]
        return [_endpoint_row(reply, spoken) for reply in replies]

    def findings(self, corpus: str) -> Iterator[Finding]:
        yield from self._chat.findings(self.name, corpus)
        if self._needs_audio:
            message = (
                f"{self.name} refuses a request that has no audio, so it is not graded on the "
                "written questions."
            )
            yield Finding("speech_only", "warning", corpus, message)

    def _request(self, item: _QuestionRow, spoken: bool) -> Request:
        if not spoken:
            return Request(item.question, self._max_tokens, image=item.image)
        return Request(
            _SPOKEN_PROMPT,
            self._max_tokens,
            audio_hash=_file_hash(item.question_audio),
            audio=partial(_read_samples, item.question_audio),
            image=item.image,
            is_readable=_is_emova,
        )

    def provenance(self) -> dict[str, object]:
        method = f"{self._chat.recipe['model']} through an endpoint"
        return self._chat.provenance() | {"method": method}


def _endpoint_row(reply: Reply, spoken: bool) -> ReplyRow:
    if reply.failure:
        return {"status": "failed", "cause": reply.failure}
    row = _read_emova(reply.answer) if spoken else {"text": reply.answer.strip(), "status": "ok"}
    return row | {"ending": "cut off"} if reply.cut_off else row


def _read_samples(path: str) -> np.ndarray:
    return read_audio(Path(path)).samples


def _file_hash(path: str) -> str | None:
    return hash_file(Path(path)) if path else None


ASSISTANTS: KindTable[Assistant] = KindTable(
    "system",
    {
        PYTHON: Kind(
            usage="python:module.function",
            description="your function from a question to a reply",
            build=_FunctionAssistant,
        ),
        "api": Kind(
            usage="api:MODEL@URL",
            description="a speech LLM behind an OpenAI-compatible endpoint",
            build=_EndpointAssistant,
            options=CHAT_OPTIONS,
        ),
    },
)

DIALOGUE_FUNCTIONS = KindTable(
    "system",
    {
        PYTHON: Kind(
            usage="python:module.function",
            description="your function from the earlier turns of a dialogue to the next",
            build=partial(DialogueFunction, called_with="one argument: the list of earlier turns"),
        ),
    },
)
