"""Which of the corpora a system's rows are about, and which rows are about none."""

from collections.abc import Iterator, Sequence

import numpy as np

from tonebench.corpora.corpus import Corpus
from tonebench.corpora.joining import Join, join_corpora
from tonebench.errors import InputError
from tonebench.records import Finding, without_paths
from tonebench.tables import Table
from tonebench.wording import count, listing


def route(
    table: Table, system: str, corpora: Sequence[Corpus]
) -> Iterator[tuple[Corpus, Join, list[Finding]]]:
    joins = _joins(table, corpora)
    stray = np.all([found.clips < 0 for found in joins.values()], axis=0)
    for number, (corpus, found) in enumerate(joins.items()):
        findings = [*_loosely_joined(table, system, corpus, found)]
        if stray.any() and number == 0:
            findings.append(_unmatched(table, system, corpus, found, stray))
        yield corpus, found, findings


def _joins(table: Table, corpora: Sequence[Corpus]) -> dict[Corpus, Join]:
    """By the rows' corpus column, or else by their ids."""
    joins = join_corpora(table, corpora)
    if not joins:
        raise InputError(_nothing_joined(table, corpora))
    table.refuse(
        np.sum([found.clips >= 0 for found in joins.values()], axis=0) > 1,
        f"this id is in more than one of {listing(corpus.name for corpus in joins)}. "
        "Add a corpus column, or name the file as NAME@CORPUS=FILE.",
    )
    return joins


def _nothing_joined(table: Table, corpora: Sequence[Corpus]) -> str:
    names = " or ".join(corpus.name for corpus in corpora)
    if table.kind == "list":
        return (
            f"{table.source} has no ids, and {names} has. Rows are joined by position only if "
            "neither side has ids. Add an id column."
        )
    column = "id" if "id" in table.rows else "path"
    return (
        f"No row of {table.source} is about a clip of {names}: its column "
        f"{table.headers[column]!r} holds {listing(map(repr, table.rows[column][:2]))}, and the "
        f"clips are called {listing(map(repr, corpora[0].clips['id'][:2]))}. {table.advice('id')}"
    )


def _loosely_joined(table: Table, system: str, corpus: Corpus, found: Join) -> Iterator[Finding]:
    if (loose := found.inexact & (found.clips >= 0)).any():
        row = int(loose.argmax())
        theirs, ours = (
            without_paths(table.rows[found.column].iloc[row]),
            corpus.clips["id"][found.clips[row]],
        )
        message = (
            f"{system} names {count(int(loose.sum()), 'clip')} in another way, and was joined by "
            f"path, stem or number: for example {theirs!r} as {ours!r}."
        )
        yield Finding("ids_matched", "info", corpus.name, message)


def _unmatched(
    table: Table, system: str, corpus: Corpus, found: Join, stray: np.ndarray
) -> Finding:
    examples = listing(repr(without_paths(name)) for name in table.rows[found.column][stray][:3])
    message = (
        f"{system} has {count(int(stray.sum()), 'row')} about no known clip, such as {examples}."
    )
    return Finding(
        "unmatched_predictions", "warning", corpus.name, message + " They are not scored."
    )
