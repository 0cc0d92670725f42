"""The JSON object in a language model's answer."""

import json
from typing import Any

MAX_CHARACTERS = 200_000


def only_object(text: str) -> dict[str, Any] | None:
    """Also inside a code fence or prose. None if there are several, or if one is broken.

    >>> only_object('```json\\n{"a": {"b": 1}}\\n```'), only_object('{"a": 1} or {"a": 2}')
    ({'a': {'b': 1}}, None)
    """
    if (start := text.find("{")) < 0 or len(text) > MAX_CHARACTERS:
        return None
    try:
        found, end = json.JSONDecoder(object_pairs_hook=_unambiguous, strict=False).raw_decode(
            text, start
        )
    except (ValueError, RecursionError):
        return None
    return None if "{" in text[end:] else found


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {name.strip().casefold(): value for name, value in pairs}
    if len(found) < len(pairs):
        raise ValueError("a key is given twice")
    return found
