"""A language model that is asked for each clip's label: the base of `llm`, `api` and `cascade`."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple, Self, TypeAlias

import pandas as pd
from scipy import special

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import samples_of
from tonebench.errors import InputError
from tonebench.labels import class_number
from tonebench.models.chat import Chat, Reply, Request
from tonebench.records import Finding
from tonebench.systems.prompts import (
    BUILT_IN,
    DIRECT,
    Prompt,
    before_label,
    label_line,
    parse_label,
    prompt_key,
    read_prompts,
)
from tonebench.systems.specification import Option, Specification, switch
from tonebench.systems.system import Predictor, System
from tonebench.wording import count, listing

# The corpora that a family of models was reportedly trained on.
_TRAINED_ON = {"audioflamingo3": ("iemocap", "meld")}


def _parse_prompt_name(text: str) -> str:
    [prompt] = read_prompts(prompt_key(text))
    return prompt.name


PROMPT = Option("prompt", _parse_prompt_name, DIRECT)
TOKENS = Option("tokens", int, None, limits=(1, 100_000))  # by default, each prompt's own limit
AT_ONCE = Option("at-once", int, 16, limits=(1, 256), in_name=False)
LIKELIHOOD = switch("likelihood")  # score each label, in place of reading a generated one

# Clips to ask about, the classes to offer, and the prompt to ask with.
Job: TypeAlias = tuple[pd.DataFrame, Sequence[str], Prompt]


def refuse_options(spec: Specification, options: Iterable[Option[object]], needs: str) -> None:
    """Refuse any of these options, which would have no effect without what `needs` names."""
    if idle := [option.name for option in options if option.name in spec.options]:
        raise InputError(f"In {spec.name}, +{min(idle)} applies only with {needs}.")


def _has_label(classes: Sequence[str], reply: str) -> bool:
    return parse_label(reply, classes) is not None


class _Query(NamedTuple):
    """The request about one clip, with what it was made from."""

    request: Request
    audio_hash: str
    classes: Sequence[str]
    prompt: Prompt


class Prompted(System):
    """A language model that is given a prompt with the class names, and each clip's audio.

    `method` is a phrase for the model, `options` are those whose values its provenance records,
    and `exposure` is the one that was declared, if any.
    """

    learns = False
    needs_classes = True

    def __init__(
        self,
        spec: Specification,
        chat: Chat,
        method: str,
        options: Sequence[Option[object]],
        exposure: str | None,
    ) -> None:
        self.name = spec.name
        self.chat = chat
        self.method = method
        self.settings = spec.settings([*options, PROMPT])
        self.prompt = BUILT_IN[spec.value(PROMPT)]
        self.declared_exposure = exposure
        self._max_tokens = spec.value(TOKENS)
        self._scores_labels = spec.value(LIKELIHOOD)
        self._corpus_classes: list[str] = []  # set by `check`
        self._offered_classes: list[str] = []  # set by `with_prompt`
        # The replies that failed or were cut off, by audio hash and then by the request's key.
        self._faulty_replies: dict[str, dict[str, Reply]] = {}

    def with_prompt(self, prompt: Prompt, classes: Sequence[str]) -> Self:
        """Return this system asking with another prompt, and offering these classes.

        The two share their chat, fits, descriptions of clips and record of failures. So nothing is
        computed twice, and this one's findings and provenance cover what the other has done.
        """
        system = copy.copy(self)
        system.prompt = prompt
        system.settings = self.settings | {PROMPT.name: prompt.name}
        system._offered_classes = list(classes)
        return system

    def check(self, audit: Audit) -> None:
        self._corpus_classes = sorted(set(audit.clips["label"]))
        if all(map(class_number, self._corpus_classes)):
            raise InputError(
                f"{audit.corpus.name} numbers its classes ({listing(self._corpus_classes)}), and "
                f"{self.name} has to be told their names. Replace the numbers with names."
            )

    def prepare(self, clips: pd.DataFrame) -> None:
        classes = self._offered_classes or self._corpus_classes
        if classes and not self.learns:
            self.ask(self.chat, [(clips, classes, self.prompt)])

    def fit(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> Predictor:
        return self._predictor(self.chat, sorted(set(clips["label"])), held_out=clips)

    def _predictor(
        self, chat: Chat, training_classes: list[str], held_out: pd.DataFrame
    ) -> Predictor:
        classes = self._offered_classes or training_classes
        return _PromptedPredictor(self, chat, classes, held_out.drop(columns="label"))

    def requests(self, clips: pd.DataFrame, text: str) -> list[Request]:
        """Return a request for each clip with the prompt's text, and as yet no limit on tokens."""
        return [
            Request(text, audio_hash=clip.audio_hash, audio=partial(samples_of, clip))
            for clip in clips.itertuples()
        ]

    def ask(self, chat: Chat, jobs: Sequence[Job]) -> list[list[Reply]]:
        """Return each job's replies, one for each of its clips.

        All jobs go to the chat together, so that the number of requests is known before the first.
        """
        queries = [query for job in jobs for query in self._queries(*job)]
        if self._scores_labels:
            replies = self._score_labels(chat, queries)
        else:
            replies = chat.ask([query.request for query in queries], self.name)

        for query, reply in zip(queries, replies, strict=True):
            if reply.failure or reply.cut_off:
                self._faulty_replies.setdefault(query.audio_hash, {})[query.request.key] = reply

        remaining = iter(replies)
        return [list(islice(remaining, len(clips))) for clips, _, _ in jobs]

    def _queries(
        self, clips: pd.DataFrame, classes: Sequence[str], prompt: Prompt
    ) -> Iterator[_Query]:
        max_tokens = self._max_tokens or prompt.max_tokens
        requests = self.requests(clips, prompt.text(classes))
        is_readable = partial(_has_label, classes)
        for request, audio_hash in zip(requests, clips["audio_hash"], strict=True):
            request = replace(request, max_tokens=max_tokens, is_readable=is_readable)
            yield _Query(request, audio_hash, classes, prompt)

    def _score_labels(self, chat: Chat, queries: list[_Query]) -> list[Reply]:
        """Generate any fields that come before the label, and then score each label after them."""
        with_fields = [query.request for query in queries if query.prompt.name != DIRECT]
        generated = dict(zip(with_fields, chat.ask(with_fields, self.name), strict=True))

        prefixes = []
        requests = []
        for query in queries:
            reply = generated.get(query.request, Reply())
            fields = before_label(reply.text).rstrip("* \n")
            prefix = fields + "\n" if fields else ""
            choices = tuple(prefix + label_line(name) for name in query.classes)
            prefixes.append(prefix)
            requests.append(replace(query.request, max_tokens=0, choices=choices))

        scored = chat.ask(requests, self.name)
        replies = []
        for query, reply, prefix in zip(queries, scored, prefixes, strict=True):
            first = generated.get(query.request, Reply())
            replies.append(first if first.failure else reply._replace(text=prefix))
        return replies

    def _was_trained_on(self, audit: Audit) -> bool:
        entry = audit.corpus.entry
        corpora = _TRAINED_ON.get(str(self.chat.recipe.get("family")), ())
        return entry is not None and entry.name in corpora

    def exposure(self, audit: Audit) -> str:
        if self.declared_exposure:
            return self.declared_exposure
        return "in-distribution" if self._was_trained_on(audit) else "zero-shot"

    def findings(self, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        def warning(kind: str, predicate: str) -> Finding:
            return Finding(kind, "warning", audit.corpus.name, f"{self.name} {predicate}")

        faulty: list[Reply] = []
        for audio_hash in set(tested["audio_hash"]):
            faulty += self._faulty_replies.get(audio_hash, {}).values()

        if causes := [reply.failure for reply in faulty if reply.failure]:
            yield warning(
                "system_failed",
                f"failed {count(len(causes), 'request')}, one with {min(causes)}. A rerun "
                "makes only those.",
            )
        if cut_off := sum(reply.cut_off for reply in faulty):
            yield warning(
                "replies_cut_off",
                f"reached its limit on tokens in {count(cut_off, 'reply', 'replies')}. +tokens "
                "raises it.",
            )
        yield from self.chat.findings(self.name, audit.corpus.name)
        max_seconds = self.chat.max_seconds
        if too_long := int((tested["duration"] > max_seconds).sum()):
            yield warning(
                "clips_cut", f"hears only the first {max_seconds:g} s of {count(too_long, 'clip')}."
            )
        if self._was_trained_on(audit):
            yield warning(
                "trained_on_corpus",
                f"is of a family that was reportedly trained on {audit.corpus.title}.",
            )

    def provenance(self) -> dict[str, object]:
        decoding = "each label's likelihood" if self._scores_labels else self.chat.decoding
        return {
            **self.chat.provenance(),
            "method": f"{self.method}, with {decoding}",
            "learns": self.learns,
            "settings": self.settings,
        }


@dataclass(frozen=True, eq=False)
class _PromptedPredictor:
    """A prompted system whose classes are fixed, and whose chat has any adapter in place."""

    system: Prompted
    chat: Chat
    classes: list[str]
    held_out: pd.DataFrame  # the training clips that it has not learnt from

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        [replies] = self.system.ask(self.chat, [(clips, self.classes, self.system.prompt)])
        rows = pd.DataFrame([self._row(reply) for reply in replies], clips.index)
        return rows.astype({"prediction": "str", "reply": "str"})

    def predict_held_out(self) -> pd.DataFrame:
        return self.predict(self.held_out)

    def _row(self, reply: Reply) -> dict[str, object]:
        if reply.failure:
            return {"prediction": None, "status": "failed", "reply": None}
        if not reply.log_likelihoods:
            label = parse_label(reply.answer, self.classes, reply.cut_off)
            status = "ok" if label else "unparsed"
            return {"prediction": label, "status": status, "reply": reply.text}

        probabilities = dict(zip(self.classes, special.softmax(reply.log_likelihoods), strict=True))
        best = max(probabilities, key=probabilities.__getitem__)
        return {
            "prediction": best,
            "status": "ok",
            "reply": reply.text + label_line(best),
            **{f"p_{name}": probability for name, probability in probabilities.items()},
        }
