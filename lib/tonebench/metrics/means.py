"""Means, ratios and rank correlations of per-item measures, with intervals over groups.

Each function returns the numbers of one row of scores or of comparisons.
"""

import numpy as np
import pandas as pd
from scipy import special

from tonebench.metrics import uncertainty
from tonebench.metrics.uncertainty import Bounds, Estimate, Interval, Statistic
from tonebench.records import ScoreRow


def sum_by_group(per_item: np.ndarray, groups: pd.Series) -> np.ndarray:
    """Add up the items' summaries within each group, ready for the jackknife."""
    blocks = uncertainty.blocks(pd.factorize(groups, sort=True)[0])
    sums = np.zeros((blocks.max() + 1, *per_item.shape[1:]))
    np.add.at(sums, blocks, per_item)
    return sums


def _estimate(
    statistic: Statistic, per_item: np.ndarray, groups: pd.Series, weights: np.ndarray | None = None
) -> Estimate:
    """`weights` says how much each item counts towards the statistic, if not all the same."""
    if weights is None:
        weights = np.ones(len(per_item))
    sums = sum_by_group(np.column_stack([per_item, weights]).astype(float), groups)
    with np.errstate(divide="ignore", invalid="ignore"):
        return uncertainty.jackknife(statistic, sums[:, :-1], sizes=sums[:, -1])


def _weighted_mean(values: pd.Series, weights: pd.Series, groups: pd.Series) -> Estimate:
    per_item = np.column_stack([values * weights, weights])
    return _estimate(ratio, per_item, groups, weights.to_numpy())


def ratio(sums: np.ndarray) -> np.ndarray:
    """The first of two sums over the second."""
    return sums[..., 0] / sums[..., 1]


def _score_row(interval: Interval, groups: pd.Series) -> ScoreRow:
    value, low, high = map(float, interval)
    return {"value": value, "low": low, "high": high, "n": len(groups), "groups": groups.nunique()}


def mean(
    values: pd.Series,
    groups: pd.Series,
    bounds: Bounds,
    weights: pd.Series | None = None,
) -> ScoreRow:
    """The mean of the values, with an interval within the bounds."""
    if weights is None:
        weights = pd.Series(1.0, values.index)
    estimate = _weighted_mean(values, weights, groups)
    return _score_row(uncertainty.mean_interval(estimate, len(values), bounds), groups)


def mean_gap(gaps: pd.Series, groups: pd.Series, bounds: Bounds, unseen: float) -> ScoreRow:
    """The mean of paired gaps, with an interval that reaches at least `unseen` to each side."""
    estimate = _weighted_mean(gaps, pd.Series(1.0, gaps.index), groups)
    value, low, high = uncertainty.t_interval(estimate)
    low = np.clip(np.minimum(low, value - unseen), *bounds)
    high = np.clip(np.maximum(high, value + unseen), *bounds)
    row = _score_row(Interval(value, low, high), groups)
    return row if high - low > uncertainty.NO_SPREAD else row | {"low": np.nan, "high": np.nan}


def share(flags: pd.Series, groups: pd.Series) -> ScoreRow:
    """The share of items that are flagged."""
    estimate = _weighted_mean(flags, pd.Series(1.0, flags.index), groups)
    return _score_row(uncertainty.rate_interval(estimate, len(flags)), groups)


def difference(
    gaps: pd.Series,
    groups: pd.Series,
    tests: int,
    weights: pd.Series | None = None,
    unseen: float = 0.0,
) -> ScoreRow:
    """Test the mean of paired gaps, never more confidently than by flipping each one's sign.

    `unseen` is the least margin of a single test, as from `uncertainty.unseen_shift`.
    """
    if weights is None:
        weights = pd.Series(1.0, gaps.index)
    estimate = _weighted_mean(gaps, weights, groups)
    flipping_error = float(np.linalg.norm(gaps * weights) / weights.sum())
    unseen_error = unseen / float(special.ndtri(1 - uncertainty.ALPHA / 2))
    item_error = max(flipping_error, unseen_error)
    return uncertainty.paired_test(estimate, item_error, tests, limit=np.inf).as_row()


def rate_of_sums(
    statistic: Statistic,
    counts: np.ndarray,
    groups: pd.Series,
    weights: np.ndarray | None = None,
    least_error: float = 0.0,
) -> ScoreRow:
    """A rate that follows from each item's counts added up, as BLEU does.

    `least_error` is a floor for its standard error, for counts that agree by luck.
    """
    estimate = _estimate(statistic, counts, groups, weights)
    estimate = estimate._replace(error=np.maximum(estimate.error, least_error))
    return _score_row(uncertainty.bounded_interval(estimate, (0, 1)), groups)


def difference_of_sums(
    statistic: Statistic,
    first: np.ndarray,
    second: np.ndarray,
    groups: pd.Series,
    tests: int,
    weights: np.ndarray | None = None,
    item_error: float = 0.0,
) -> ScoreRow:
    """Test the difference between two such rates on the same items.

    `item_error` is its standard error if items were independent.
    """

    def gap(sums: np.ndarray) -> np.ndarray:
        first_sums, second_sums = np.split(sums, 2, axis=-1)
        return statistic(first_sums) - statistic(second_sums)

    estimate = _estimate(gap, np.hstack([first, second]), groups, weights)
    return difference_of_estimate(estimate, tests, item_error)


def difference_of_estimate(gap: Estimate, tests: int, item_error: float = 0.0) -> ScoreRow:
    """Test a difference that has a standard error, but no share for each item."""
    if not gap.error > uncertainty.NO_SPREAD:
        gap = gap._replace(error=np.full_like(gap.error, np.nan))
    return uncertainty.paired_test(gap, item_error, tests, limit=np.inf).as_row()


def spearman(first: pd.Series, second: pd.Series, groups: pd.Series) -> ScoreRow:
    """Spearman's correlation, NaN if a side is constant. The jackknife keeps the sample's ranks.

    >>> numbers = pd.Series([1, 2, 3, 4])
    >>> round(spearman(numbers, pd.Series([1, 3, 2, 9]), numbers)["value"], 2)
    0.8
    """

    def correlation(sums: np.ndarray) -> np.ndarray:
        n, x, y, xx, yy, xy = np.moveaxis(sums, -1, 0)
        return (n * xy - x * y) / np.sqrt((n * xx - x**2) * (n * yy - y**2))

    x = first.rank().to_numpy()
    y = second.rank().to_numpy()
    moments = np.column_stack([np.ones(len(x)), x, y, x * x, y * y, x * y])
    estimate = _estimate(correlation, moments, groups)
    return _score_row(uncertainty.bounded_interval(estimate, (-1, 1)), groups)
