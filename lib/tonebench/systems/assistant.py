"""A spoken assistant that is run live: a Python function, or an endpoint."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tonebench.cache import Cache, hash_file, hash_of
from tonebench.corpora.references import EMOVA_FIELDS, FIELDS, from_emova
from tonebench.errors import InputError
from tonebench.media.audio import read_audio
from tonebench.media.storing import stored_sound
from tonebench.models.chat import Chat, Request
from tonebench.progress import Bar
from tonebench.records import address_of
from tonebench.systems import language
from tonebench.systems.function import described_error, import_function
from tonebench.systems.settings import ENDPOINT
from tonebench.systems.specification import parse_specification

_MOST_TOKENS, _FAILURES_BEFORE_GIVING_UP = 1024, 10
_SPOKEN = (
    "Answer the spoken question, in its language. Reply with one JSON object and nothing else. Its "
    'keys are "{heard}" (the words that you heard), "{text}" (your answer), "{emotion}" (how you '
    'would say it: neutral, happy, sad or angry) and "{pitch}" (low, normal or high).'
).format(**EMOVA_FIELDS)

Reply = dict[str, str]


class Assistant:
    name: str

    def replies(self, items: pd.DataFrame) -> pd.DataFrame:
        """To each spoken question and each written one, or to the written ones alone."""
        spoken, written = items[items["question_audio"] != ""], items[items["question"] != ""]
        from_text = pd.DataFrame(self.ask(written, spoken=False), written["id"])
        from_text = from_text.rename(columns={"text": "text_from_text"})
        if spoken.empty:
            return from_text.reset_index()
        from_speech = pd.DataFrame(self.ask(spoken, spoken=True), spoken["id"])
        rows = from_speech.join(from_text.filter(["text_from_text"]), how="outer")
        return rows.fillna({"status": "missing"}).reset_index()

    def ask(self, items: pd.DataFrame, spoken: bool) -> list[Reply]:
        raise NotImplementedError

    def provenance(self) -> dict[str, Any]:
        raise NotImplementedError


def _samples(path: str) -> np.ndarray:
    return read_audio(Path(path)).samples


def _file_hash(path: str) -> str | None:
    return hash_file(Path(path)) if path else None


class _Remote(Assistant):
    def __init__(self, name: str, chat: Chat, most_tokens: int) -> None:
        self.name, self._chat, self._most_tokens = name, chat, most_tokens

    def ask(self, items: pd.DataFrame, spoken: bool) -> list[Reply]:
        requests = [
            Request(
                _SPOKEN if spoken else item.question,
                self._most_tokens,
                _file_hash(item.question_audio) if spoken else None,
                partial(_samples, item.question_audio) if spoken else None,
                image=item.image,
            )
            for item in items.itertuples()
        ]
        return [
            {"status": "failed", "cause": reply.failure}
            if reply.failure
            else (
                from_emova(reply.text) if spoken else {"text": reply.text.strip(), "status": "ok"}
            )
            for reply in self._chat.ask(requests, self.name)
        ]

    def provenance(self) -> dict[str, Any]:
        return self._chat.provenance() | {
            "method": f"{self._chat.recipe['model']} through an endpoint"
        }


class _Function(Assistant):
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self._function, self._address = name, function, address_of(function)
        declared = getattr(function, "version", None)
        self._version = None if declared is None else str(declared)
        self._failures, self._has_worked = 0, False

    def ask(self, items: pd.DataFrame, spoken: bool) -> list[Reply]:
        file = getattr(sys.modules.get(self._function.__module__), "__file__", None)
        cache = Cache("assistants", self.provenance() | {"name": self.name, "file": file})
        replies = []
        for item in Bar(items.itertuples(), total=len(items), desc=self.name, delay=1):
            key = hash_of(
                [
                    spoken,
                    _file_hash(item.question_audio) if spoken else item.question,
                    _file_hash(item.image),
                ]
            )
            reply = None if self._version is None else cache.get_json(key)
            if reply is None or not Path(reply.get("audio") or ".").exists():
                reply = self._call(item, spoken)
                if self._version is not None and reply["status"] != "failed":
                    cache.put_json(key, reply)
            replies.append(reply)
        return replies

    def _call(self, item: Any, spoken: bool) -> Reply:
        question, audio = (None, _samples(item.question_audio)) if spoken else (item.question, None)
        try:
            said = self._function(question=question, audio=audio, image=item.image or None)
        except (Exception, SystemExit) as error:  # it is the user's code, and may raise anything
            self._failures += 1
            if not self._has_worked and (
                isinstance(error, TypeError) or self._failures == _FAILURES_BEFORE_GIVING_UP
            ):
                raise InputError(
                    f"{self.name} failed on {item.id}: {described_error(error)}. It is called with "
                    "the keywords question, audio and image."
                ) from error
            return {"status": "failed", "cause": described_error(error)}
        self._has_worked = True
        return self._as_reply(said)

    def _as_reply(self, said: Any) -> Reply:
        if said is None or isinstance(said, str):
            text = (said or "").strip()
            is_plain = text and EMOVA_FIELDS["text"] not in text
            return {"text": text, "status": "ok"} if is_plain else from_emova(text)
        if not isinstance(said, Mapping) or not said.keys() <= set(FIELDS):
            raise InputError(
                f"{self.name} must return text, or a mapping with keys among {', '.join(FIELDS)}."
            )
        reply = {
            name: str(value).strip()
            for name, value in said.items()
            if value is not None and name != "audio"
        }
        if said.get("audio") is not None:
            reply["audio"] = stored_sound(said["audio"], self.name)
        return reply | {"status": "ok"}

    def provenance(self) -> dict[str, Any]:
        return {"method": f"the Python function {self._address}", "version": self._version}


def open_assistant(name: str, source: Any) -> Assistant:
    if callable(source):
        return _Function(name or f"python:{address_of(source)}", source)
    asked = parse_specification(str(source))
    if asked.kind == "python" and not asked.options:
        return _Function(name or asked.name, import_function(asked.model))
    if asked.kind != "api" or not asked.endpoint:
        raise InputError("An assistant is python:module.function, or api:MODEL@URL.")
    settings = language.chat_settings(asked, ENDPOINT)
    return _Remote(
        name or asked.name,
        language.open_chat(asked, settings, hears=True),
        settings["tokens"] or _MOST_TOKENS,
    )
