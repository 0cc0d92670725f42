"""A spoken assistant that is run live: a Python function, or an endpoint."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tonebench.cache import hash_file
from tonebench.corpora.references import EMOVA_FIELDS, from_emova
from tonebench.errors import InputError
from tonebench.media.audio import read_audio
from tonebench.models.chat import Chat, Request
from tonebench.records import function_name
from tonebench.systems import language
from tonebench.systems.function import import_function
from tonebench.systems.live import Call, LiveFunction, Reply
from tonebench.systems.settings import ENDPOINT
from tonebench.systems.specification import parse_specification

_MAX_TOKENS = 1024
_SPOKEN = (
    "Answer the spoken question, in its language. Reply with one JSON object and nothing else. Its "
    'keys are "{heard}" (the words that you heard), "{text}" (your answer), "{emotion}" (how you '
    'would say it: neutral, happy, sad or angry) and "{pitch}" (low, normal or high).'
).format(**EMOVA_FIELDS)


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
        written_side = from_text.filter(["text_from_text", "cause"])
        rows = from_speech.join(
            written_side.rename(columns={"cause": "written_cause"}), how="outer"
        )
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
    def __init__(self, name: str, chat: Chat, max_tokens: int) -> None:
        self.name, self._chat, self._most_tokens = name, chat, max_tokens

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
        self.name = name
        self._live = LiveFunction(name, function, "the keywords question, audio and image")

    def ask(self, items: pd.DataFrame, spoken: bool) -> list[Reply]:
        return self._live.replies((_call(item, spoken) for item in items.itertuples()), len(items))

    def provenance(self) -> dict[str, Any]:
        return self._live.provenance()


def _call(item: Any, spoken: bool) -> Call:
    def make(function: Callable[..., Any]) -> Any:
        question, audio = (None, _samples(item.question_audio)) if spoken else (item.question, None)
        return function(question=question, audio=audio, image=item.image or None)

    asked = _file_hash(item.question_audio) if spoken else item.question
    return Call(item.id, [spoken, asked, _file_hash(item.image)], make)


def open_assistant(name: str, source: Any) -> Assistant:
    if callable(source):
        return _Function(name or f"python:{function_name(source)}", source)
    asked = parse_specification(str(source))
    if asked.kind == "python" and not asked.options:
        return _Function(name or asked.name, import_function(asked.model))
    if asked.kind != "api" or not asked.endpoint:
        raise InputError("An assistant is python:module.function, or api:MODEL@URL.")
    settings = language.chat_settings(asked, ENDPOINT)
    return _Remote(
        name or asked.name,
        language.open_chat(asked, settings, hears=True),
        settings["tokens"] or _MAX_TOKENS,
    )
