"""Finding a record's scores and comparisons by their key."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from tonebench.records import COMPARISON_COLUMNS, KEY, SCORE_COLUMNS, Json, Record

_Key = tuple[str | None, ...]


class Score(NamedTuple):
    """A row of the table of scores. `label` is its `class` column."""

    system: str
    corpus: str
    trained_on: str | None
    condition: str
    slice: str
    label: str | None
    metric: str
    value: float
    low: float
    high: float
    n: int
    groups: int
    grouped_by: str
    exposure: str


class Comparison(NamedTuple):
    """A row of the table of comparisons: a score, less the one whose key differs by `versus`."""

    system: str
    corpus: str
    trained_on: str | None
    condition: str
    slice: str
    label: str | None
    metric: str
    versus: dict[str, str]
    difference: float
    low: float
    high: float
    p: float
    significant: bool

    def reversed(self) -> "Comparison":
        """The same comparison of two systems, with the other one first."""
        return self._replace(
            system=self.versus["system"],
            versus={"system": self.system},
            difference=-self.difference,
            low=-self.high,
            high=-self.low,
        )


class ScoreLookup:
    """A record's scores and comparisons.

    A key is given as keywords: `corpus`, `trained_on`, `condition`, `slice` and `label`. One that
    is left out is that of a plain holdout on the record's main corpus.

    Attributes:
        target: The rating that `targets.for_target` has cut the record down to, or "" for classes.
        main_metric: CCC for a rating, and else UAR.
    """

    def __init__(self, record: Record, condition: str = "none") -> None:
        self.record = record
        self.provenance = record.provenance
        self.corpus: Json = record.provenance["corpus"]
        self.target: str = record.provenance.get("rating", "")
        self.main_metric = "ccc" if self.target else "uar"
        self.scores = [Score(*row) for row in _rows(record.scores, SCORE_COLUMNS)]
        self.comparisons = [
            Comparison(*row) for row in _rows(record.comparisons, COMPARISON_COLUMNS)
        ]
        self._defaults = {"corpus": self.corpus["name"], "condition": condition, "slice": "all"}
        self._scores: dict[_Key, Score] = {}
        for score in self.scores:
            self._scores.setdefault(_key_of(score), score)
        self._comparisons: dict[_Key, list[Comparison]] = {}
        for comparison in self.comparisons:
            self._comparisons.setdefault(_key_of(comparison), []).append(comparison)

    def score(self, system: str, metric: str, **key: str | None) -> Score:
        """Return a score that must exist, though its value may be undefined."""
        return self._scores[self._key(system, metric, key)]

    def get(self, system: str, metric: str, **key: str | None) -> Score | None:
        """Return a score, or None if it was not measured or is undefined."""
        score = self._scores.get(self._key(system, metric, key))
        return None if score is None or math.isnan(score.value) else score

    def gap(self, system: str, metric: str, versus: str, **key: str | None) -> Comparison | None:
        """Return a score's difference from the one whose key differs first in the part `versus`."""
        for comparison in self._comparisons.get(self._key(system, metric, key), []):
            if next(iter(comparison.versus)) == versus and not math.isnan(comparison.difference):
                return comparison
        return None

    def rows(self, table: str, **matching: str) -> list[Json]:
        """Return the rows with these values in one of the record's tables, if it has that table."""
        rows = self.record.tables.get(table, pd.DataFrame()).to_dict("records")
        return [row for row in rows if matching.items() <= row.items()]

    def has_finding(self, kind: str) -> bool:
        return any(finding.kind == kind for finding in self.record.findings)

    def _key(self, system: str, metric: str, key: dict[str, str | None]) -> _Key:
        parts = {**self._defaults, **key, "system": system, "metric": metric}
        return tuple(parts.get(name) for name in Score._fields[: len(KEY)])


def _key_of(row: Score | Comparison) -> _Key:
    return row.system, row.corpus, row.trained_on, row.condition, row.slice, row.label, row.metric


def _rows(table: pd.DataFrame, columns: tuple[str, ...]) -> Iterator[tuple]:
    """Iterate over a table's rows, with None for a part of the key that is missing."""
    keys = table[list(KEY)].astype(object)
    keys = keys.where(keys.notna(), None)
    return table[list(columns)].assign(**keys).itertuples(index=False, name=None)
