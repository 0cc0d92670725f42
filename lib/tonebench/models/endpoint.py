"""An OpenAI-compatible chat endpoint."""

import base64
import io
import os
import re
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import openai
import soundfile
from PIL import Image

from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.chat import Chat, Keep, Reply, Request
from tonebench.wording import first_line, printable

KEY_VARIABLE = "OPENAI_API_KEY"
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 600

# Failures in a row after which the run stops: before any reply, and after one.
_MAX_FAILURES = (3, 20)
_GAVE_UP = "no retries left after "
_NO_AUDIO = re.compile(
    r"(?=.*(audio|multi-?modal))(?=.*(not support|unsupported|not a multi|at most 0|unknown part))"
    r"|content blocks are expected",
    re.IGNORECASE | re.DOTALL,
)


class Endpoint(Chat):
    def __init__(
        self, model: str, url: str, settings: Mapping[str, Any], variable: str = ""
    ) -> None:
        super().__init__({"model": model, "url": _checked(url), "temperature": 0})
        self._settings, self._variable = settings, variable or KEY_VARIABLE
        self._key = os.environ.get(self._variable, "").strip()
        if variable and not self._key:
            raise InputError("The environment variable that +key-env names is not set.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{self._variable} holds a character that no key has.")
        self._client = openai.OpenAI(
            base_url=url, api_key=self._key or "none", timeout=settings["timeout"], max_retries=0
        )
        self._limit_name, self._has_replied, self._failures = "max_tokens", False, 0
        self._paused_until, self._stopped = 0.0, threading.Event()

    def provenance(self) -> dict[str, Any]:
        return {name: value for name, value in super().provenance().items() if name != "url"}

    def answer(self, requests: list[Request], keep: Keep) -> Iterator[int]:
        def work(request: Request) -> int:
            try:
                reply = self._reply(request)
                keep(request, reply)
                self._count(reply)
            except BaseException:
                self._stopped.set()
                raise
            return 1

        self._stopped.clear()
        waiting = iter(requests)
        # One at a time until the first reply, so that a wrong key or model costs one request.
        while not self._has_replied and (request := next(waiting, None)):
            yield work(request)
        with ThreadPoolExecutor(self._settings["at-once"]) as pool:
            try:
                for done in as_completed([pool.submit(work, request) for request in waiting]):
                    yield done.result()
            finally:  # those under way are paid for, so they are awaited and kept
                self._stopped.set()
                pool.shutdown(cancel_futures=True)

    def _count(self, reply: Reply) -> None:
        """A server that works may refuse some clips in every run, and that must not stop each."""
        self._has_replied |= not reply.failure
        is_trouble = reply.failure.startswith(_GAVE_UP if self.has_answered else "")
        self._failures = self._failures + 1 if reply.failure and is_trouble else 0
        if self._failures >= _MAX_FAILURES[self.has_answered] and not self._stopped.is_set():
            raise self._stop(
                f"failed {self._failures} requests in a row, the last with {reply.failure}"
            )

    def _reply(self, request: Request) -> Reply:
        messages, cause = [{"role": "user", "content": _content(request)}], "the run was stopped"
        for attempt in range(self._settings["retries"] + 1):
            pause = FIRST_PAUSE_SECONDS * min(2 ** (attempt - 1), 60) if attempt else 0
            if self._stopped.wait(max(pause, self._paused_until - time.monotonic())):
                break
            try:
                return self._completed(messages, request.max_tokens)
            except openai.APIConnectionError as error:
                is_slow = isinstance(error, openai.APITimeoutError)
                cause = "a time-out" if is_slow else "no connection"
            except openai.APIStatusError as error:
                cause = f"HTTP {error.status_code}: {self._hidden(error.response.text)[:200]}"
                if not self._may_retry(error, cause, request):
                    return Reply(failure=cause)
        return Reply(failure=_GAVE_UP + cause)

    def _completed(self, messages: list[Any], max_tokens: int) -> Reply:
        options: dict[str, Any] = {self._limit_name: max_tokens, "temperature": 0}
        try:
            completion = self._client.chat.completions.create(
                model=self.recipe["model"], messages=messages, **options
            )
            text, ending = (
                completion.choices[0].message.content,
                completion.choices[0].finish_reason,
            )
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            return Reply(failure=f"an answer that is no chat completion ({type(error).__name__})")
        if not isinstance(text, str):
            return Reply(failure=f"null content ({self._hidden(str(ending))[:40]})")
        return Reply(self._without_key(text), cut_off=ending == "length")

    def _may_retry(self, error: openai.APIStatusError, cause: str, request: Request) -> bool:
        status, text = error.status_code, error.response.text[:2000]
        if status in (401, 403):  # its text may quote a part of the key
            state = "was refused" if self._key else "is not set"
            raise self._stop(f"answered HTTP {status}: the key in {self._variable} {state}")
        if request.audio and _NO_AUDIO.match(text) and not self.has_answered:
            raise self._stop(f"takes no audio ({cause}). For a text model, use cascade:MODEL@URL")
        if status in (402, 404) or "insufficient_quota" in text:
            raise self._stop(f"answered {cause}. Check the model's name, the URL and the account")
        if status == 400 and "max_completion_tokens" in text and self._limit_name == "max_tokens":
            self._limit_name = "max_completion_tokens"
            return True
        if (pause := retry_after(error.response.headers)) > LONGEST_PAUSE_SECONDS:
            raise self._stop(f"asks for a pause of {pause:,.0f} s")
        self._paused_until = max(self._paused_until, time.monotonic() + pause)
        return status in (408, 409, 429) or status >= 500

    def _stop(self, what: str) -> InputError:
        host = urlsplit(self.recipe["url"]).netloc
        return InputError(f"{self.recipe['model']} at {host} {what}. Replies so far are kept.")

    def _without_key(self, text: str) -> str:
        """A short key is a placeholder, which may also be an ordinary word."""
        return text.replace(self._key, "(key)") if len(self._key) >= 8 else text

    def _hidden(self, text: str) -> str:
        return printable(self._without_key(text))


def retry_after(headers: Mapping[str, str]) -> float:
    """In seconds, from a number or a date.

    >>> retry_after({"retry-after": "2"}), retry_after({"retry-after": "soon"})
    (2.0, 0.0)
    """
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return 0.0


def _checked(url: str) -> str:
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


def _content(request: Request) -> Any:
    parts: list[dict[str, Any]] = []
    if request.image:
        parts.append({"type": "image_url", "image_url": {"url": _image_url(request.image)}})
    if request.audio:
        wav = io.BytesIO()
        soundfile.write(wav, np.clip(request.audio(), -1, 1), SAMPLE_RATE, "PCM_16", format="WAV")
        sound = {"data": base64.b64encode(wav.getvalue()).decode(), "format": "wav"}
        parts.append({"type": "input_audio", "input_audio": sound})
    return [*parts, {"type": "text", "text": request.text}] if parts else request.text


def _image_url(path: str) -> str:
    """Only an image is ever sent, whatever file a table names."""
    try:
        with Image.open(path) as image:
            kind = image.get_format_mimetype()
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable image.") from error
    return f"data:{kind};base64,{base64.b64encode(Path(path).read_bytes()).decode()}"
