"""A user's function that replies in text, speech or video, and its cached replies."""

import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tonebench.cache import Cache, hash_of
from tonebench.corpora.references import EMOVA_FIELDS, FIELDS, from_emova
from tonebench.errors import InputError
from tonebench.media.storing import store_sound, store_video
from tonebench.progress import Bar
from tonebench.records import function_name
from tonebench.systems.function import FAILURES_BEFORE_GIVING_UP, describe_error, version_of

Reply = dict[str, str]


class Call(NamedTuple):
    id: str
    content: Any  # in JSON's types, everything that the reply can depend on
    make: Callable[[Callable[..., Any]], Any]  # calls the function that it is given


class LiveFunction:
    def __init__(self, name: str, function: Callable[..., Any], called_with: str) -> None:
        self.name, self._function, self._address = name, function, function_name(function)
        self._version, self._called_with = version_of(function), called_with
        self._failures, self._has_worked = 0, False

    def __repr__(self) -> str:
        return self.name

    def replies(self, calls: Iterable[Call], total: int) -> list[Reply]:
        file = getattr(sys.modules.get(self._function.__module__), "__file__", None)
        cache = Cache("assistants", self.provenance() | {"name": self.name, "file": file})
        replies = []
        for call in Bar(calls, total=total, desc=self.name, delay=1):
            key = hash_of(call.content)
            reply = None if self._version is None else cache.get_json(key)
            if reply is None or not all(
                Path(reply.get(k, ".")).exists() for k in ("audio", "video")
            ):
                reply = self._reply(call)
                if self._version is not None and reply["status"] != "failed":
                    cache.put_json(key, reply)
            replies.append(reply)
        return replies

    def _reply(self, call: Call) -> Reply:
        try:
            said = call.make(self._function)
        except (Exception, SystemExit) as error:  # it is the user's code, and may raise anything
            self._failures += 1
            if not self._has_worked and (
                isinstance(error, TypeError) or self._failures == FAILURES_BEFORE_GIVING_UP
            ):
                raise InputError(
                    f"{self.name} failed on {call.id}: {describe_error(error)}. It is called with "
                    f"{self._called_with}."
                ) from error
            return {"status": "failed", "cause": describe_error(error)}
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
        stores = {"audio": store_sound, "video": store_video}
        return {
            name: stores[name](value, self.name) if name in stores else str(value).strip()
            for name, value in said.items()
            if value is not None
        } | {"status": "ok"}

    def provenance(self) -> dict[str, Any]:
        return {"method": f"the Python function {self._address}", "version": self._version}
