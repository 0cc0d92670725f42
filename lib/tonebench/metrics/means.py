"""Means, ratios and rank correlations of per-item measures, with intervals over groups."""

from typing import Any

import numpy as np
import pandas as pd

from tonebench.metrics import uncertainty

_NO_SPREAD = 1e-12


def _estimate(
    statistic: uncertainty.Statistic, columns: list[Any], groups: pd.Series
) -> uncertainty.Estimate:
    blocks = uncertainty.blocks(pd.factorize(groups, sort=True)[0], np.zeros(len(groups), int))
    sums = np.column_stack([np.bincount(blocks, np.asarray(column, float)) for column in columns])
    with np.errstate(divide="ignore", invalid="ignore"):
        return uncertainty.jackknife(statistic, sums)


def _ratio(sums: np.ndarray) -> np.ndarray:
    return sums[..., 0] / sums[..., 1]


def _figure(
    estimate: uncertainty.Estimate, groups: pd.Series, bounds: tuple[float, float]
) -> dict[str, Any]:
    """Identical values say nothing about their spread, and so have no interval."""
    value, low, high = map(float, uncertainty.t_interval(estimate))
    ends = np.clip([low, high], *bounds) if estimate.error > _NO_SPREAD else [np.nan, np.nan]
    return {
        "value": value,
        "low": ends[0],
        "high": ends[1],
        "n": len(groups),
        "groups": groups.nunique(),
    }


def mean(
    values: pd.Series,
    groups: pd.Series,
    bounds: tuple[float, float],
    weights: pd.Series | None = None,
) -> dict[str, Any]:
    weights = pd.Series(1.0, values.index) if weights is None else weights
    return _figure(_estimate(_ratio, [values * weights, weights], groups), groups, bounds)


def share(flags: pd.Series, groups: pd.Series) -> dict[str, Any]:
    estimate = _estimate(_ratio, [flags, np.ones(len(flags))], groups)
    interval = uncertainty.rate_interval(estimate, len(flags))
    return _figure(estimate, groups, (0, 1)) | {
        "low": float(interval.low),
        "high": float(interval.high),
    }


def difference(
    gaps: pd.Series, groups: pd.Series, tests: int, weights: pd.Series | None = None
) -> dict[str, Any]:
    """A paired test, never more confident than one that flips the sign of each item's gap."""
    weights = pd.Series(1.0, gaps.index) if weights is None else weights
    estimate = _estimate(_ratio, [gaps * weights, weights], groups)
    item_error = float(np.linalg.norm(gaps * weights) / weights.sum())
    test = uncertainty.paired_test(estimate, item_error, tests, most=np.inf)
    return test._asdict() | {"significant": test.p < uncertainty.ALPHA}


def of_sums(
    statistic: uncertainty.Statistic, counts: np.ndarray, groups: pd.Series
) -> dict[str, Any]:
    """A rate that follows from each item's counts added up, as BLEU does."""
    return _figure(_estimate(statistic, list(counts.T), groups), groups, (0, 1))


def difference_of_sums(
    statistic: uncertainty.Statistic,
    first: np.ndarray,
    second: np.ndarray,
    groups: pd.Series,
    tests: int,
) -> dict[str, Any]:
    def gap(sums: np.ndarray) -> np.ndarray:
        return np.subtract(*map(statistic, np.split(sums, 2, axis=-1)))

    return tested(_estimate(gap, [*first.T, *second.T], groups), tests)


def tested(estimate: uncertainty.Estimate, tests: int) -> dict[str, Any]:
    """A paired test of a gap that has no share for each item."""
    error = estimate.error if estimate.error > _NO_SPREAD else np.full_like(estimate.error, np.nan)
    test = uncertainty.paired_test(estimate._replace(error=error), 0, tests, most=np.inf)
    return test._asdict() | {"significant": test.p < uncertainty.ALPHA}


def spearman(first: pd.Series, second: pd.Series, groups: pd.Series) -> dict[str, Any]:
    """NaN where either side is constant. The jackknife keeps the ranks of the whole sample.

    >>> numbers = pd.Series([1, 2, 3, 4])
    >>> round(spearman(numbers, pd.Series([1, 3, 2, 9]), numbers)["value"], 2)
    0.8
    """

    def correlation(sums: np.ndarray) -> np.ndarray:
        n, x, y, xx, yy, xy = np.moveaxis(sums, -1, 0)
        return (n * xy - x * y) / np.sqrt((n * xx - x**2) * (n * yy - y**2))

    x, y = (side.rank().to_numpy() for side in (first, second))
    return _figure(
        _estimate(correlation, [np.ones(len(x)), x, y, x * x, y * y, x * y], groups),
        groups,
        (-1, 1),
    )
