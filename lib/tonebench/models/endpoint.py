"""A language model behind an OpenAI-compatible chat endpoint."""

import base64
import io
import json
import os
import re
import threading
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias
from urllib.parse import urlsplit

import numpy as np
import openai
import soundfile
from openai.types.chat import ChatCompletionContentPartParam, ChatCompletionUserMessageParam
from PIL import Image

from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.chat import OUT_OF_TOKENS, Chat, Reply, Request, StoreReply
from tonebench.models.completion import EmptyReply, ServerFault, Withheld, read_completion
from tonebench.models.request_fields import PENALTY, Fields, RequestFields, is_greedy
from tonebench.records import Finding
from tonebench.wording import count, first_line, printable, well_formed

KEY_VARIABLE = "OPENAI_API_KEY"
FIRST_PAUSE_SECONDS = 0.5  # before the first retry; each later pause is twice as long
MAX_RETRY_AFTER_SECONDS = 600  # a server that asks for a longer pause stops the run

# Failures in a row after which the run stops.
_MAX_FAILURES_IF_UNTRIED = 3
_MAX_FAILURES_IF_WORKING = 20
_MIN_SECRET_LENGTH = 8  # a shorter key is a placeholder, which may also be an ordinary word
# How servers say that a model takes no audio, for which they share no error code.
_NO_AUDIO = re.compile(
    r"(?=.*(audio|multi-?modal))(?=.*(not support|unsupported|not a multi|at most 0|unknown part))"
    r"|content blocks are expected",
    re.IGNORECASE | re.DOTALL,
)
# How they say that a filter refused what a request holds. OpenRouter does so with HTTP 403.
_MODERATED = re.compile(
    r"moderation|flagged|guardrail|request blocked|content.?(filter|policy)", re.IGNORECASE
)
# Two of OpenAI's errors that have no code of their own.
_NEEDS_AUDIO = "either input content or output modality contain audio"
_LIMIT_REACHED = "max_tokens or model output limit was reached"
_BAD_REQUEST = (400, 422)
_UNRECORDED_FIELDS: Fields = {"temperature": 0}  # what made a cached reply that does not say

# How a request ended: in a reply or a plain failure, withheld for its content, or out of retries.
_Ending: TypeAlias = Literal["done", "withheld", "gave up"]


class NeedsAudio(InputError):
    """The model refuses a request that has no sound."""


class _HttpError(NamedTuple):
    status: int
    body: str
    headers: Mapping[str, str]


class Endpoint(Chat):
    """A chat that sends several requests at once, retries them, and stops when all of them fail.

    Args:
        model: The model's name on the server.
        url: The base URL, such as `https://HOST/v1`.
        settings: `timeout` in seconds, the number of `retries`, and how many requests go `at-once`.
        variable: The environment variable with the key, if it is not OPENAI_API_KEY.
        fields: What else a request holds, if the user has changed that.
    """

    def __init__(
        self,
        model: str,
        url: str,
        settings: Mapping[str, object],
        variable: str = "",
        fields: RequestFields | None = None,
    ) -> None:
        self._fields = fields or RequestFields({}, [])
        recipe = {"model": model, "url": _validate_url(url), "temperature": 0}
        super().__init__(recipe | self._fields.recipe)
        self._model = model
        self._host = urlsplit(url).netloc
        self._settings = {
            name: value for name, value in settings.items() if isinstance(value, int | float)
        }
        self._variable = variable or KEY_VARIABLE
        self._key = os.environ.get(self._variable, "").strip()
        if variable and not self._key:
            raise InputError("The environment variable that +key-env names is not set.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{self._variable} holds a character that no key has.")
        self._client = openai.OpenAI(
            base_url=url,
            api_key=self._key or "none",
            timeout=self._settings["timeout"],
            max_retries=0,
        )
        self._sent: dict[str, Fields] = {}  # for each reply, by its request's key
        self._has_answered_in_this_run = False
        self._failures_in_a_row = 0
        self._paused_until = 0.0
        self._stopped = threading.Event()

    @property
    def decoding(self) -> str:
        if all(map(is_greedy, self._sent.values())):
            return super().decoding
        return "decoding that is not greedy"

    def provenance(self) -> dict[str, object]:
        """Return the chat's provenance without the URL, and with the fields that were sent."""
        provenance = super().provenance()
        del provenance["url"]
        temperatures = [fields.get("temperature") for fields in self._sent.values()]
        provenance["temperature"] = next((value for value in temperatures if value != 0), 0)
        counts = Counter(json.dumps(fields, sort_keys=True) for fields in self._sent.values())
        provenance["sent"] = [
            {"fields": json.loads(fields), "replies": replies}
            for fields, replies in sorted(counts.items())
        ]
        return provenance

    def findings(self, system: str, corpus: str) -> Iterator[Finding]:
        sent = list(self._sent.values())
        if not_greedy := sum(not is_greedy(fields) for fields in sent):
            cause = "the server refuses a temperature of 0"
            if "temperature" not in self._fields.refused:
                cause = "the requests had a penalty or no temperature of 0"
            replies = count(not_greedy, "reply", "replies")
            message = f"{system} did not decode {replies} greedily, since {cause}."
            yield Finding("not_greedy", "warning", corpus, message)
        if unrecorded := sum(fields is _UNRECORDED_FIELDS for fields in sent):
            message = (
                f"{system} has {count(unrecorded, 'cached reply', 'cached replies')} from requests "
                f"with no {PENALTY}, where vLLM applies the model's own. If that is the server, "
                f"+set={PENALTY}=1 asks afresh."
            )
            yield Finding("penalty_unknown", "info", corpus, message)

    def _store(self, request: Request, reply: Reply) -> None:
        super()._store(request, reply)
        if not reply.failure:
            self._sent[request.key] = self._fields.to_send(request.max_tokens)
            self._cache.put_json(f"{request.key}-finished", {"sent": self._sent[request.key]})

    def _read_cached(self, request: Request) -> None:
        super()._read_cached(request)
        if request.key in self._replies:
            mark = self._cache.get_json(f"{request.key}-finished")
            self._sent[request.key] = mark["sent"] if isinstance(mark, dict) else _UNRECORDED_FIELDS

    def _trusts_cached(self, request: Request, reply: Reply) -> bool:
        """Whether a reply is known to be finished, or else holds what was asked for.

        Format 1 does not say how a reply ended. Without the mark that `_store` puts beside it, a
        text may be what the server had sent when it failed.
        """
        if not reply.text.strip():
            return False
        if reply.cut_off or self._cache.get_json(f"{request.key}-finished"):
            return True
        return request.is_readable is None or request.is_readable(reply.answer)

    def ran_out_of_tokens(self, request: Request, reply: Reply) -> bool:
        """A server may also pass on reasoning as plain text, with nothing to mark it.

        So text that is cut off before it holds an answer counts too, unless the user set the limit.
        """
        if reply.failure or not reply.cut_off or "tokens" in self._settings:
            return super().ran_out_of_tokens(request, reply)
        return request.is_readable is not None and not request.is_readable(reply.answer)

    def answer(self, requests: list[Request], store: StoreReply) -> Generator[int, None, None]:
        def send(request: Request) -> int:
            try:
                reply, ending = self._send_with_retries(request)
                store(request, reply)
                self._count_failures(reply, ending)
            except BaseException:
                self._stopped.set()
                raise
            return 1

        self._stopped.clear()
        waiting = deque(requests)
        # One at a time until the first reply, so that a wrong key or model costs one request.
        while waiting and not self._has_answered_in_this_run:
            yield send(waiting.popleft())
        with ThreadPoolExecutor(int(self._settings["at-once"])) as pool:
            try:
                futures = [pool.submit(send, request) for request in waiting]
                for future in as_completed(futures):
                    yield future.result()
            finally:  # those under way are paid for, so they are awaited and kept
                self._stopped.set()
                pool.shutdown(cancel_futures=True)

    def _count_failures(self, reply: Reply, ending: _Ending) -> None:
        """Stop the run after too many failures in a row.

        A server that works may refuse some clips in every run, and that must not stop each run. So
        once it has answered, only a request that ran out of retries counts as a failure. Clips
        that a filter refuses may well come first, so before any answer they get the higher limit.
        """
        if reply == OUT_OF_TOKENS:  # `ask` counts these
            return
        if not reply.failure:
            self._has_answered_in_this_run = True
        if reply.failure and (ending == "gave up" or not self.has_answered):
            self._failures_in_a_row += 1
        else:
            self._failures_in_a_row = 0
        is_working = self.has_answered or ending == "withheld"
        limit = _MAX_FAILURES_IF_WORKING if is_working else _MAX_FAILURES_IF_UNTRIED
        if self._failures_in_a_row >= limit and not self._stopped.is_set():
            raise self._fatal_error(
                f"failed {self._failures_in_a_row} requests in a row, the last with {reply.failure}"
            )

    def _send_with_retries(self, request: Request) -> tuple[Reply, _Ending]:
        """Return the reply or the failure, and how the request ended."""
        message = _user_message(request)
        cause = "the run was stopped"
        is_empty = False  # a model may have nothing to say about some clips in every run
        for attempt in range(int(self._settings["retries"]) + 1):
            backoff = FIRST_PAUSE_SECONDS * min(2 ** (attempt - 1), 60) if attempt else 0
            pause = max(backoff, self._paused_until - time.monotonic())
            if self._stopped.wait(pause):
                break
            is_empty = False
            try:
                return self._send_accepted_fields(message, request.max_tokens), "done"
            except Withheld as error:
                return Reply(failure=self._quotable(str(error))), "withheld"
            except openai.APITimeoutError:
                cause = "a time-out"
            except openai.APIConnectionError:
                cause = "no connection"
            except EmptyReply:
                cause = "an empty reply"
                is_empty = True
            except (openai.APIStatusError, ServerFault) as error:
                fault = _as_http_error(error)
                cause = f"HTTP {fault.status}: {self._quotable(fault.body)}"
                if not self._may_retry(fault, cause, request):
                    return Reply(failure=cause), "done"
        return Reply(failure=f"no retries left after {cause}"), "done" if is_empty else "gave up"

    def _send_accepted_fields(
        self, message: ChatCompletionUserMessageParam, max_tokens: int
    ) -> Reply:
        """Send a request, and until the first reply, again without each field that is refused.

        Requests go one at a time until then. After it, the fields stay as they are.
        """
        while True:
            try:
                return self._send_once(message, max_tokens)
            except (openai.APIStatusError, ServerFault) as error:
                fault = _as_http_error(error)
                if _LIMIT_REACHED in fault.body:
                    return OUT_OF_TOKENS
                if fault.status in (400, 403) and _MODERATED.search(fault.body):
                    # The body is not shown, since it quotes the request.
                    raise Withheld(f"a refusal by moderation (HTTP {fault.status})") from error
                if self._has_answered_in_this_run or fault.status not in _BAD_REQUEST:
                    raise
                field = self._fields.blamed_in(fault.body)
                if field is None:
                    self._fields.refused.clear()  # they were not the cause
                    raise
                self._fields.refused.add(field)

    def _send_once(self, message: ChatCompletionUserMessageParam, max_tokens: int) -> Reply:
        response = self._client.chat.completions.with_raw_response.create(
            model=self._model, messages=[message], extra_body=self._fields.to_send(max_tokens)
        )
        reply = read_completion(response.content)
        return reply._replace(text=self._without_key(reply.text))

    def _may_retry(self, error: _HttpError, cause: str, request: Request) -> bool:
        """Return whether an HTTP error is worth a retry. Raise if no request can succeed."""
        status = error.status
        body = error.body[:2000]
        if status in (401, 403):  # the body is not shown, since it may quote a part of the key
            state = "was refused" if self._key else "is not set"
            if status == 403:
                state += ", or the account may not use this model or has reached its limit"
            raise self._fatal_error(f"answered HTTP {status}: the key in {self._variable} {state}")
        if request.audio and _NO_AUDIO.match(body) and not self.has_answered:
            raise self._fatal_error(
                f"takes no audio ({cause}). For a text model, use cascade:MODEL@URL"
            )
        if not request.audio and _NEEDS_AUDIO in body:
            raise NeedsAudio(
                f"{self._model} at {self._host} refuses a request that has no audio. Give it "
                "spoken questions, or as a judge or in a cascade, name a text model."
            )
        if status in (402, 404) or "insufficient_quota" in body:
            raise self._fatal_error(
                f"answered {cause}. Check the model's name, the URL and the account"
            )
        pause = retry_after(error.headers)
        if pause > MAX_RETRY_AFTER_SECONDS:
            raise self._fatal_error(f"asks for a pause of {pause:,.0f} s")
        self._paused_until = max(self._paused_until, time.monotonic() + pause)
        return status in (200, 408, 409, 429) or status >= 500

    def _fatal_error(self, problem: str) -> InputError:
        return InputError(f"{self._model} at {self._host} {problem}. Replies so far are kept.")

    def _without_key(self, text: str) -> str:
        if len(self._key) < _MIN_SECRET_LENGTH:
            return text
        return text.replace(self._key, "(key)")

    def _quotable(self, text: str) -> str:
        """Make a server's text safe to show: short, without the key or any control character."""
        return printable(self._without_key(text))[:200]


def _as_http_error(error: openai.APIStatusError | ServerFault) -> _HttpError:
    if isinstance(error, ServerFault):
        return _HttpError(error.status, str(error), {})
    return _HttpError(error.status_code, error.response.text, error.response.headers)


def retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds of pause that a Retry-After header asks for, as a number or a date.

    >>> retry_after({"retry-after": "2"}), retry_after({"retry-after": "soon"})
    (2.0, 0.0)
    """
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return 0.0


def _validate_url(url: str) -> str:
    """Return the URL without a final slash. It must be an HTTP address that holds no secret."""
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError as error:
        raise InputError(f"The endpoint's URL cannot be read: {first_line(error)}.") from None
    if not is_address:
        raise InputError("Write an endpoint as MODEL@URL, with a URL such as https://HOST/v1.")
    if "@" in parts.netloc or parts.query:
        raise InputError(
            f"An endpoint's URL may hold no password and no query. Put the key in {KEY_VARIABLE}."
        )
    return url.rstrip("/")


def _user_message(request: Request) -> ChatCompletionUserMessageParam:
    """Write a request as plain text, or as parts if it has an image or a sound."""
    text = well_formed(request.text)
    parts: list[ChatCompletionContentPartParam] = []
    if request.image:
        parts.append({"type": "image_url", "image_url": {"url": _image_data_url(request.image)}})
    if request.audio:
        wav = _base64_wav(request.audio())
        parts.append({"type": "input_audio", "input_audio": {"data": wav, "format": "wav"}})
    if not parts:
        return {"role": "user", "content": text}
    parts.append({"type": "text", "text": text})
    return {"role": "user", "content": parts}


def _base64_wav(samples: np.ndarray) -> str:
    wav = io.BytesIO()
    soundfile.write(wav, np.clip(samples, -1, 1), SAMPLE_RATE, "PCM_16", format="WAV")
    return base64.b64encode(wav.getvalue()).decode()


def _image_data_url(path: str) -> str:
    """Embed a file in a URL. Only an image is ever sent, whatever file a table names."""
    try:
        with Image.open(path) as image:
            mime_type = image.get_format_mimetype()
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable image.") from error
    data = base64.b64encode(Path(path).read_bytes()).decode()
    return f"data:{mime_type};base64,{data}"
