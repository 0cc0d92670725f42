"""A record's scores and comparisons by their whole key, and the words for them."""

import math
from typing import Any

import pandas as pd

from tonebench.records import KEY, Record
from tonebench.report.view import number, span
from tonebench.wording import count


class Lookup:
    """A part of the key that is not given is that of a plain holdout on the record's corpus."""

    def __init__(self, record: Record) -> None:
        self._plain = {"corpus": record.provenance["corpus"]["name"], "condition": "none"}
        self._plain |= {"slice": "all"}
        self._scores, self._gaps = _by_key(record.scores), _by_key(record.comparisons)

    def score(self, system: str, metric: str, **key: Any) -> Any:
        """None if there is no such score, or if it is undefined. Write `class` as `label`."""
        rows = self._scores.get(self._key(system, metric, key), [])
        return next((row for row in rows if not math.isnan(row.value)), None)

    def gap(self, system: str, metric: str, differing: str, **key: Any) -> Any:
        """That score less the one whose key has another `differing` part."""
        rows = self._gaps.get(self._key(system, metric, key), [])
        found = (row for row in rows if differing == next(iter(row.versus)))
        return next((row for row in found if not math.isnan(row.difference)), None)

    def _key(self, system: str, metric: str, key: dict[str, Any]) -> tuple[Any, ...]:
        whole = self._plain | key | {"system": system, "metric": metric, "class": key.get("label")}
        return tuple(whole.get(name) for name in KEY)


def _by_key(table: pd.DataFrame) -> dict[tuple[Any, ...], list[Any]]:
    keys = table[list(KEY)].astype(object).where(table[list(KEY)].notna(), None)
    found: dict[tuple[Any, ...], list[Any]] = {}
    for key, row in zip(keys.itertuples(index=False, name=None), table.itertuples(), strict=True):
        found.setdefault(key, []).append(row)
    return found


def amount(score: Any) -> str:
    """Such as 71.5% or 0.281."""
    return number(score.value, score.metric, unit=True)


def with_interval(score: Any) -> str:
    return f"{amount(score)} ({span(score)})"


def signed(gap: Any) -> str:
    return number(gap.difference, gap.metric, sign="+")


def gap_span(gap: Any) -> str:
    if math.isnan(gap.low) or gap.low == gap.high:
        return "no interval"
    return " to ".join(number(end, gap.metric, sign="+") for end in (gap.low, gap.high))


def size_of(score: Any) -> str:
    groups = f", {count(score.groups, score.grouped_by)}" * (score.grouped_by != "clip")
    return count(score.n, "clip") + groups
