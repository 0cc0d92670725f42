"""From what the user typed, such as `mine=run1.csv`, to names and sources."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from tonebench.corpora.catalogue import entry_named
from tonebench.corpora.locate import PERCEIVED
from tonebench.corpora.places import find_named
from tonebench.errors import InputError
from tonebench.tables import split_sheet


def named_sources(given: Any, exists: Callable[[str], bool]) -> list[tuple[str, Any]]:
    """One source, a list or a mapping, as (name, source). The name is empty if none was given.

    >>> named_sources(["a=b.csv", "x=a=b.csv"], "a=b.csv".__eq__)
    [('', 'a=b.csv'), ('x', 'a=b.csv')]
    """
    if isinstance(given, Mapping):
        return [(str(name), source) for name, source in given.items()]
    sources = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    return [_split(s, exists) if isinstance(s, str) else ("", s) for s in sources]


def named_corpora(given: Any) -> list[tuple[str, Any]]:
    def exists(corpus: str) -> bool:
        name = corpus.removesuffix(PERCEIVED)
        return name == "demo" or bool(entry_named(name) or on_disk(name) or find_named(name))

    return named_sources(given, exists)


def _split(text: str, exists: Callable[[str], bool]) -> tuple[str, str]:
    """A name and a path may both hold an equals sign, so the path is the longest that exists."""
    cuts = [(text[:i].strip(), text[i + 1 :]) for i in range(1, len(text)) if text[i] == "="]
    return next((cut for cut in [("", text), *cuts] if exists(cut[1])), ("", text))


def on_disk(path: str) -> bool:
    return bool(path) and os.path.exists(split_sheet(Path(os.path.expanduser(path)))[0])  # noqa: PTH110, PTH111 - never raise


def as_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.Series):
        return source.rename_axis("id").to_frame("prediction")
    if isinstance(source, pd.DataFrame):
        return source
    raise InputError(
        f"Predictions are a file, a run's folder or a DataFrame, not a {type(source).__name__}."
    )
