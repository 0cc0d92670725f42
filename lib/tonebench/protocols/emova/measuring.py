"""From per-item measures to scores. A system's unusable reply counts; a judge's does not."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from tonebench.keys import METRICS, SOURCE_RULE
from tonebench.metrics import means
from tonebench.protocols.emova.exchanges import Exchanges
from tonebench.protocols.part import Part
from tonebench.records import comparison_table, score_table

_LOSSES = {
    "listening_loss": ("judge_text_in", "judge_speech_in"),
    "speaking_loss": ("judge_speech_in", "judge_end_to_end"),
}


def measure(
    exchanges: Exchanges, system: str, metric: str, value: Any, status: Any, **more: Any
) -> pd.DataFrame:
    """A row for each item. `status` is the reply's; a `value` of NaN is unscored."""
    items = exchanges.references.rows
    named = {
        "system": system,
        "corpus": exchanges.references.name,
        "id": items["id"],
        "group": items["group"],
    }
    return pd.DataFrame(named | {"metric": metric, "value": value, "status": status} | more)


def summary(rows: pd.DataFrame, metric: str) -> dict[str, Any]:
    rows = rows.dropna(subset="value")
    if rows.empty:
        return {"value": np.nan, "n": 0, "groups": 0}
    if "weight" in rows and rows["weight"].notna().all():
        return means.mean(rows["value"], rows["group"], (0, np.inf), rows["weight"])
    if METRICS[metric].unit == "fraction":
        return means.share(rows["value"], rows["group"])
    return means.mean(rows["value"], rows["group"], (0, 10))


def scored(exchanges: Exchanges, tables: list[pd.DataFrame]) -> Part:
    """Each metric, also by EMOVA's own rule, and each pair of systems on their common items."""
    if not tables:
        return Part()
    measures, scores = pd.concat(tables, ignore_index=True), []
    for (system, metric), rows in measures.groupby(["system", "metric"], sort=False):
        fields = exchanges.fields(system)
        scores.append(fields | {"metric": metric} | summary(rows, metric))
        if SOURCE_RULE + metric in METRICS:
            valid = rows[rows["status"] == "ok"]
            scores.append(fields | {"metric": SOURCE_RULE + metric} | summary(valid, metric))
    for system, rows in measures.groupby("system", sort=False):
        for metric, sides in _LOSSES.items():
            if len(both := _paired(*(rows[rows["metric"] == side] for side in sides))):
                loss = means.mean(both["gap"], both["group"], (-10, 10))
                scores.append(exchanges.fields(system) | {"metric": metric} | loss)
    return Part(
        score_table(scores), comparison_table(_gaps(exchanges, measures)), measures=measures
    )


def _paired(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    other = second.set_index("id")["value"].reindex(first["id"]).to_numpy(float)
    return first.assign(gap=first["value"] - other).dropna(subset="gap")


def _gaps(exchanges: Exchanges, measures: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for metric, rows in measures.groupby("metric", sort=False):
        if metric.startswith("speech_"):  # each system is measured against words of its own
            continue
        pairs = list(combinations(rows.groupby("system", sort=False), 2))
        for (system, first), (other, second) in pairs:
            if len(both := _paired(first, second)):
                weights = both["weight"].fillna(1) if "weight" in both else None
                test = means.difference(both["gap"], both["group"], len(pairs), weights)
                yield (
                    exchanges.fields(system)
                    | {"metric": metric, "versus": {"system": other}}
                    | test
                )
