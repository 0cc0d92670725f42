"""Measures of single replies, and the scores and comparisons that follow from them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from tonebench.evaluation.replies import Replies
from tonebench.metrics import METRICS, means, uncertainty
from tonebench.records import Record, ScoreRow, comparison_table, score_table


def measure_table(
    turns: Replies,
    system: str,
    metric: str,
    values: pd.Series,
    status: pd.Series | np.ndarray | str,
    **columns: pd.Series,
) -> pd.DataFrame:
    """Make a row for each item in the index of `values`. One whose value is NaN is unscored."""
    items = turns.references.rows.loc[values.index, ["id", "group"]]
    table = pd.DataFrame({"system": system, "corpus": turns.references.name, **items})
    return table.assign(metric=metric, value=values, status=status, **columns)


def score_measures(
    turns: Replies,
    tables: Sequence[pd.DataFrame],
    compared: Collection[str],
    unranked: Collection[str],
    if_usable: Mapping[str, str] | None = None,
) -> Record:
    """Average each system's measures, and compare systems on the items that both have a value for.

    Args:
        turns: The items.
        tables: What `measure_table` returns.
        compared: The systems of which each pair is compared.
        unranked: The metrics on which none are compared.
        if_usable: For some metrics, the name of a second score that leaves out unusable replies.
    """
    if not tables:
        return Record()
    measures = pd.concat(tables, ignore_index=True)
    scores = []
    for (system, metric), rows in measures.groupby(["system", "metric"], sort=False):
        scores.append(turns.key(system, metric) | score_measure(rows, metric))
        if if_usable and metric in if_usable:
            usable = rows[rows["status"] == "ok"]
            scores.append(turns.key(system, if_usable[metric]) | score_measure(usable, metric))
    ranked = measures[measures["system"].isin(compared) & ~measures["metric"].isin(unranked)]
    comparisons = comparison_table(_compare(turns, ranked))
    return Record(scores=score_table(scores), comparisons=comparisons, measures=measures)


def score_measure(rows: pd.DataFrame, metric: str) -> ScoreRow:
    """Average one system's values of one metric, with an interval over their groups."""
    rows = rows.dropna(subset="value")
    if rows.empty:
        return {"value": np.nan, "n": 0, "groups": 0}
    if _is_error_rate(rows):
        return means.mean(rows["value"], rows["group"], (0, np.inf), rows["weight"])
    if _is_share(rows["value"], metric):
        return means.share(rows["value"], rows["group"])
    return means.mean(rows["value"], rows["group"], METRICS[metric].bounds)


def _is_error_rate(rows: pd.DataFrame) -> bool:
    """Such a rate is weighted by the length of each text, and can exceed 1."""
    return "weight" in rows and rows["weight"].notna().all()


def _is_share(values: pd.Series, metric: str) -> bool:
    return METRICS[metric].unit == "fraction" and values.isin([0, 1]).all()


def paired_gaps(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Return the first's rows where both have a value, with `other` and the difference `gap`."""
    other = second.set_index("id")["value"].reindex(first["id"]).to_numpy(float)
    return first.assign(other=other, gap=first["value"] - other).dropna(subset="gap")


def score_gaps(both: pd.DataFrame, metric: str) -> ScoreRow:
    """Average what `paired_gaps` returns for two sets of values on this metric's scale."""
    lowest, highest = METRICS[metric].bounds
    bounds = (lowest - highest, highest - lowest)
    return means.mean_gap(both["gap"], both["group"], bounds, _unseen_gap(both, metric))


def compare_gaps(both: pd.DataFrame, metric: str, tests: int) -> ScoreRow:
    """Test what `paired_gaps` returns for two systems, as one of that many tests."""
    weights = both["weight"].fillna(1) if "weight" in both else None
    return means.difference(both["gap"], both["group"], tests, weights, _unseen_gap(both, metric))


def _unseen_gap(both: pd.DataFrame, metric: str) -> float:
    """How far the gap could move if either side has rare scores that these items missed."""
    sides = [both["value"], both["other"]]
    if _is_error_rate(both) or all(_is_share(side, metric) for side in sides):
        return 0.0
    bounds = METRICS[metric].bounds
    return max(abs(uncertainty.unseen_shift(side.mean(), len(side), bounds)) for side in sides)


def _compare(turns: Replies, measures: pd.DataFrame) -> Iterator[ScoreRow]:
    for metric, rows in measures.groupby("metric", sort=False):
        pairs = list(combinations(rows.groupby("system", sort=False), 2))
        for (system, first), (other, second) in pairs:
            both = paired_gaps(first, second)
            if len(both):
                test = compare_gaps(both, metric, len(pairs))
                yield turns.key(system, metric) | {"versus": {"system": other}} | test
