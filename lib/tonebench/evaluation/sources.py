"""From what the user typed, such as `mine=run1.csv`, to names and sources."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, TypeVar

from tonebench.corpora.catalogue import corpus_key, entry_named
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.locate import PERCEIVED, CorpusSource, load_corpus
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.places import find_named
from tonebench.errors import InputError
from tonebench.folders import expand_user
from tonebench.tables import split_sheet

Corpora: TypeAlias = CorpusSource | Sequence[CorpusSource] | Mapping[str, CorpusSource]
_Source = TypeVar("_Source")


def named_sources(
    sources: _Source | Sequence[_Source] | Mapping[str, _Source], exists: Callable[[str], bool]
) -> list[tuple[str, _Source | str]]:
    """List one source, a list or a mapping as (name, source). The name is empty if it has none.

    >>> named_sources(["a=b.csv", "x=a=b.csv"], "a=b.csv".__eq__)
    [('', 'a=b.csv'), ('x', 'a=b.csv')]
    """
    if isinstance(sources, Mapping):
        return [(str(name), source) for name, source in sources.items()]
    if isinstance(sources, str):
        return [_split_name(sources, exists)]
    if not isinstance(sources, Sequence):
        return [("", sources)]
    return [_split_name(s, exists) if isinstance(s, str) else ("", s) for s in sources]


def _split_name(text: str, exists: Callable[[str], bool]) -> tuple[str, str]:
    """A name and a path may both hold an equals sign, so the path is the longest that exists."""
    if not exists(text):
        for position in range(1, len(text)):
            if text[position] == "=" and exists(text[position + 1 :]):
                return text[:position].strip(), text[position + 1 :]
    return "", text


def on_disk(path: str) -> bool:
    """Whether a file or folder exists. The path may name a workbook's sheet."""
    file, _ = split_sheet(expand_user(path))
    return bool(path) and os.path.exists(file)  # noqa: PTH110 - never raises


def named_corpora(corpora: Corpora) -> list[tuple[str, CorpusSource]]:
    """`named_sources` for corpora, which may also be given by a catalogued name."""

    def exists(corpus: str) -> bool:
        name = corpus.removesuffix(PERCEIVED)
        return name == "demo" or bool(entry_named(name) or on_disk(name) or find_named(name))

    return named_sources(corpora, exists)


def load_corpora(
    corpora: Corpora | None, role: str, taken: set[str], options: LoadOptions, limit: int = 10
) -> list[Corpus]:
    """Load the corpora that the parameter `role` names, and add their names' keys to `taken`."""
    sources = [] if corpora is None else named_corpora(corpora)
    if len(sources) > limit:
        raise InputError(f"{role} names {len(sources)} corpora, and the limit is {limit}.")
    loaded = []
    for name, source in sources:
        corpus = load_corpus(source, options)
        if not name:
            is_namesake = corpus_key(corpus.name) in taken and not corpus.entry
            name = role if is_namesake else corpus.name
        if corpus_key(name) in taken:
            raise InputError(
                f"Two corpora are named {name!r}. Leave one out, or write NAME=CORPUS."
            )
        taken.add(corpus_key(name))
        loaded.append(corpus.renamed(name))
    return loaded
