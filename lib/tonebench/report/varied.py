"""What varies between runs' parameters, as text that is fit to publish."""

import re
from collections.abc import Mapping, Sequence

from tonebench.records import without_paths
from tonebench.wording import printable

SCHEDULER = "scheduler"  # where a run was computed is no part of its result

_SECRET_NAME = re.compile(r"(key|token|secret|password|credentials?|auth)([_-]|$)", re.IGNORECASE)
_URL = re.compile(r"@?\w+://.*?(?=\+[a-z-]+(?:[=:+]|$)|$)", re.DOTALL)
_KEY_OPTION = re.compile(r"\+key[a-z-]*=[^+]*")


def what_varied(sets: Sequence[Mapping[str, object]]) -> list[dict[str, str]]:
    """Write, for each set, the parameters that all sets have and that are not the same in all.

    Keys, URLs and the folders of absolute paths are left out. Values that then look alike, or that
    have nothing left, are numbered.

    >>> what_varied([{"seed": 0, "log": "/a/x.csv"}, {"seed": 0, "log": "/b/x.csv"}])
    [{'log': 'x.csv #1'}, {'log': 'x.csv #2'}]
    """
    varied: list[dict[str, str]] = [{} for _ in sets]
    for name in sets[0] if sets else ():
        if name == SCHEDULER or not all(name in values for values in sets):
            continue
        values = [_unwrapped(values[name]) for values in sets]
        texts = _distinct_texts({repr(value): _public_text(name, value) for value in values})
        if len(texts) > 1:
            for row, value in zip(varied, values, strict=True):
                row[name] = texts[repr(value)]
    return varied


def describe_varied(varied: Mapping[str, str]) -> str:
    """Such as `split=speakers:3, seed=1`."""
    return ", ".join(f"{name}={text}" for name, text in varied.items())


def _unwrapped(value: object) -> object:
    """Take a list of one for its item and an empty value for None, as the notebooks do."""
    if isinstance(value, list | tuple) and len(value) == 1:
        return value[0]
    return None if isinstance(value, str | list | tuple) and not value else value


def _distinct_texts(texts: Mapping[str, str]) -> dict[str, str]:
    shown = list(texts.values())
    return {
        value: text if text and shown.count(text) == 1 else f"{text} #{number}".strip()
        for number, (value, text) in enumerate(texts.items(), start=1)
    }


def _public_text(name: str, value: object) -> str:
    if _SECRET_NAME.search(name):
        return ""
    if isinstance(value, Mapping):
        return ",".join(f"{key}={_public_text(str(key), item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ",".join(_public_text(name, item) for item in value)
    if value is None or isinstance(value, bool):
        return str(value).casefold()
    text = _KEY_OPTION.sub("", _URL.sub("", str(value)))
    return printable(without_paths(text))
