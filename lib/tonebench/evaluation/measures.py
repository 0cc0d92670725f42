"""Per-item measures of replies, their means, and the gaps between systems."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from tonebench.evaluation.exchanges import Exchanges
from tonebench.metrics import METRICS, means

_BOUNDS = {
    "fraction": (0, 1),
    "score": (0, 10),
    "similarity": (-1, 1),
    "correlation": (-1, 1),
    "perplexity": (1, np.inf),
    "ms": (-np.inf, np.inf),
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
    rows, unit = rows.dropna(subset="value"), METRICS[metric].unit
    if rows.empty:
        return {"value": np.nan, "n": 0, "groups": 0}
    if "weight" in rows and rows["weight"].notna().all():
        return means.mean(rows["value"], rows["group"], (0, np.inf), rows["weight"])
    if unit == "fraction" and rows["value"].isin([0, 1]).all():
        return means.share(rows["value"], rows["group"])
    return means.mean(rows["value"], rows["group"], _BOUNDS.get(unit, (0, np.inf)))


def paired(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    other = second.set_index("id")["value"].reindex(first["id"]).to_numpy(float)
    return first.assign(gap=first["value"] - other).dropna(subset="gap")


def gaps(
    exchanges: Exchanges, measures: pd.DataFrame, among: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """Each pair of those systems, on the items that both have a value for."""
    for metric, rows in measures[measures["system"].isin(among)].groupby("metric", sort=False):
        pairs = list(combinations(rows.groupby("system", sort=False), 2))
        for (system, first), (other, second) in pairs:
            if len(both := paired(first, second)):
                weights = both["weight"].fillna(1) if "weight" in both else None
                test = means.difference(both["gap"], both["group"], len(pairs), weights)
                key = {"metric": metric, "versus": {"system": other}}
                yield exchanges.fields(system) | key | test
