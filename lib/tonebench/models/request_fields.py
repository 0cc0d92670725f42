"""What a request to an endpoint holds besides its model and its message."""

import json
import re
from collections.abc import Collection, Mapping
from typing import TypeAlias

from tonebench.errors import InputError

Fields: TypeAlias = dict[str, object]

PENALTY = "repetition_penalty"

_NAME = re.compile(r"[\w-]+(\.[\w-]+)*")
_FIXED = ("model", "messages", "stream")
# Our own fields, each with the word by which a server's error blames it.
_BLAMED_BY = {PENALTY: PENALTY, "max_tokens": "max_completion_tokens", "temperature": "temperature"}


def read_set_fields(text: str) -> Fields:
    """Read `NAME=VALUE|NAME=VALUE`. A value is JSON or else text, and a dot in a name nests it.

    >>> read_set_fields("reasoning_effort=low|chat_template_kwargs.enable_thinking=false")
    {'reasoning_effort': 'low', 'chat_template_kwargs': {'enable_thinking': False}}
    """
    fields: Fields = {}
    for pair in text.split("|"):
        name, _, value = map(str.strip, pair.partition("="))
        if not (_NAME.fullmatch(name) and value):
            raise InputError(f"Write +set=FIELD=VALUE, with | between fields, not {pair!r:.60}.")
        if name in ("max_tokens", "max_completion_tokens"):
            raise InputError(f"Set {name} with +tokens=N.")
        *parents, last = name.split(".")
        level: object = fields
        for parent in parents:
            level = level.setdefault(parent, {}) if isinstance(level, dict) else None
        if not isinstance(level, dict) or last in level:
            raise InputError(f"+set gives {name} twice.")
        level[last] = _read_value(value)
    if fixed := fields.keys() & _FIXED:
        raise InputError(f"+set cannot change the field {min(fixed)}.")
    return fields


def _read_value(text: str) -> object:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)  # Python reads NaN and Infinity, which JSON lacks
    except (ValueError, RecursionError):
        if text.startswith(("{", "[")):
            raise InputError(f"In +set, {text!r:.60} is not valid JSON.") from None
        return {"True": True, "False": False}.get(text, text)
    return value


def read_dropped_fields(text: str) -> list[str]:
    """Read `NAME|NAME`, each of which must be a field that would be sent.

    >>> read_dropped_fields("temperature|max_tokens")
    ['max_tokens', 'temperature']
    """
    names = {name.strip() for name in text.split("|")}
    if unknown := names - _BLAMED_BY.keys():
        raise InputError(f"+drop takes {', '.join(_BLAMED_BY)}, and not {min(unknown)!r:.60}.")
    return sorted(names)


class RequestFields:
    """The fields for greedy decoding, as the user has changed them and the server accepts them."""

    def __init__(self, set_fields: Mapping[str, object], dropped: Collection[str]) -> None:
        if both := set_fields.keys() & set(dropped):
            raise InputError(f"{min(both)} is in both +set and +drop.")
        self._set = dict(set_fields)
        self._dropped = sorted(dropped)
        self.refused: set[str] = set()  # by the server

    @property
    def recipe(self) -> dict[str, object]:
        """The user's changes. Without any it is empty, so that cached replies keep their place."""
        changes = {"set": self._set, "drop": self._dropped}
        return {name: change for name, change in changes.items() if change}

    def to_send(self, max_tokens: int) -> Fields:
        """Return the fields of a request with this limit on tokens."""
        # Unless it is given a penalty, vLLM takes the one in the model's generation_config.json.
        ours: Fields = {"max_tokens": max_tokens, "temperature": 0, PENALTY: 1.0}
        for name in self.refused.union(self._dropped):
            del ours[name]
        if "max_tokens" in self.refused:
            ours["max_completion_tokens"] = max_tokens
        return ours | self._set

    def blamed_in(self, error: str) -> str | None:
        """Name a field of ours that may be why a request was refused. The user's are never blamed.

        The penalty is not in OpenAI's API, so a server may refuse it without naming it.
        """
        settled = {*self._set, *self._dropped, *self.refused}
        named = [name for name, word in _BLAMED_BY.items() if word in error]
        return next((name for name in [*named, PENALTY] if name not in settled), None)


def is_greedy(fields: Mapping[str, object]) -> bool:
    """Whether a request with these fields asks for the likeliest token at each step."""
    is_penalised = (
        fields.get(PENALTY, 1) != 1
        or fields.get("frequency_penalty")
        or fields.get("presence_penalty")
    )
    return fields.get("temperature") == 0 and not is_penalised
