"""Choosing one evaluation's rows from a table that may hold several.

A ladder predicts a clip many times: clean, under each condition, and after training on each corpus.
Rows of different evaluations are never pooled. What is not named is that of the plain holdout.
"""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import pandas as pd

from tonebench.errors import InputError
from tonebench.records import PREDICTIONS, Record
from tonebench.wording import listing, suggestion

Names: TypeAlias = str | Sequence[str] | None  # one, several, or None for the default

_PLAIN = {"condition": "none", "slice": "all", "trained_on": ""}


def select_rows(
    record: Record,
    table: pd.DataFrame,
    system: Names = None,
    corpus: Names = None,
    condition: str | None = None,
    trained_on: str | None = None,
) -> pd.DataFrame:
    """Keep the rows of one evaluation of each system on each corpus.

    Args:
        record: The run.
        table: Its predictions, or another of its tables with a `system` and a `corpus`.
        system: By default, all.
        corpus: By default, all that the run studies. Those that it only transfers to are left out.
        condition: By default `none`, or else the only one.
        trained_on: By default no other corpus, or else the only one.

    Returns:
        Those rows, in their order.
    """
    table = table.reset_index(drop=True)
    keys = table.reindex(columns=["system", "corpus", *_PLAIN]).astype("str").fillna(_PLAIN)
    named = {"system": system, "corpus": corpus, "condition": condition, "trained_on": trained_on}
    for column, names in named.items():
        if names is not None:
            keys = keys[keys[column].isin(known_names(column, names, keys[column].unique()))]

    if corpus is None and "corpora" not in record.provenance:
        is_studied = keys["corpus"] == record.provenance["corpus"]["name"]
        keys = keys[is_studied] if is_studied.any() else keys
    for column, plain in _PLAIN.items():
        is_plain = keys[column] == plain
        has_plain = is_plain.groupby([keys["system"], keys["corpus"]]).transform("any")
        keys = keys[is_plain | ~has_plain]
        _refuse_several(keys, column)
    return table.loc[keys.index]


def _refuse_several(keys: pd.DataFrame, column: str) -> None:
    for (system, corpus), values in keys.groupby(["system", "corpus"])[column].unique().items():
        if len(values) > 1:
            raise InputError(
                f"{system} was tested on {corpus} with more than one {column}: "
                f"{listing(values, limit=12)}. Name one, as in {column}={values[0]!r}."
            )


def known_names(role: str, names: object, known: Iterable[str]) -> list[str]:
    """List one name or several, and refuse any that the result does not have."""
    known = list(dict.fromkeys(filter(None, known)))
    wanted = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    if not wanted:
        raise InputError(f"Name at least one {role}.")
    for name in wanted:
        if not isinstance(name, str):
            raise InputError(f"Give the {role} by its name, and not as a {type(name).__name__}.")
        if name not in known:
            raise InputError(
                f"This result has no {role} {name!r} here. It has "
                f"{listing(known, limit=12) or 'none'}.{suggestion(name, known)}"
            )
    return list(dict.fromkeys(map(str, wanted)))


def only_value(rows: pd.DataFrame, column: str) -> str:
    """Return the one system or corpus of these rows, and refuse to choose among several."""
    values = rows[column].unique()
    if len(values) > 1:
        raise InputError(
            f"This result has more than one {column}: {listing(values, limit=12)}. "
            f"Name one, as in {column}={values[0]!r}."
        )
    return values[0]


def require_predictions(record: Record) -> pd.DataFrame:
    """Return a run's predictions, or say why it has none."""
    if len(record.predictions):
        return record.predictions
    if record.aggregates_only:
        raise InputError(
            "This run was saved with aggregates_only, so it has no row for each clip. "
            "Run it again without that option."
        )
    if len(record.measures):
        raise InputError("This result has no predictions. Its graded replies are in `measures`.")
    advice = f" A saved run keeps them in {PREDICTIONS}." if len(record.scores) else ""
    raise InputError(f"This {record.benchmark} result has no predictions.{advice}")
