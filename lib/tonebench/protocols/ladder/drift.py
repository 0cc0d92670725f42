"""Rung 6: whether the mean of a logged quantity has changed between two stretches of time."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from tonebench.metrics import uncertainty

MIN_ROWS = 20
_MIN_DEGREES_OF_FREEDOM = 5  # to estimate how much days differ


class Change(NamedTuple):
    """A quantity's mean in the baseline and in a later period, and the p of their difference."""

    before: float
    after: float
    p: float


class DriftTest:
    """Tests one quantity of a log. Periods, days and groups are numbered, and NaN is no value."""

    def __init__(
        self, values: np.ndarray, periods: np.ndarray, days: np.ndarray, groups: np.ndarray | None
    ) -> None:
        known = ~np.isnan(values)
        self._values = values[known]
        self._periods = periods[known]
        self._days = days[known]
        self._groups = None if groups is None else groups[known] % uncertainty.MAX_BLOCKS
        self._day_variance, self._degrees_of_freedom = self._estimate_day_variance()

    def _estimate_day_variance(self) -> tuple[float, float]:
        """How much the days of one period differ beyond chance, from an analysis of variance."""
        by_day = pd.Series(self._values).groupby([self._periods, self._days])
        sizes = by_day.size()
        means = by_day.mean()
        degrees_of_freedom = len(sizes) - sizes.index.get_level_values(0).nunique()
        if degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM or len(sizes) == len(self._values):
            return 0.0, np.inf
        period_sizes = sizes.groupby(level=0).transform("sum")
        period_means = (sizes * means).groupby(level=0).transform("sum") / period_sizes
        between = (sizes * (means - period_means) ** 2).sum() / degrees_of_freedom
        within = (sizes * by_day.var(ddof=0)).sum() / (len(self._values) - len(sizes))
        rows_per_day = (sizes - sizes**2 / period_sizes).sum() / degrees_of_freedom
        excess = (between - within) / rows_per_day
        return (excess, degrees_of_freedom) if excess > 0 else (0.0, np.inf)

    def compare(self, baseline: int, period: int) -> Change | None:
        """Test a period against the first `baseline` periods. None if either has too little data.

        The larger p counts: of a test over rows and days, and of a jackknife over groups.
        """
        masks = [self._periods < baseline, self._periods == period]
        before = self._values[masks[0]]
        after = self._values[masks[1]]
        if min(len(before), len(after)) < MIN_ROWS:
            return None
        gap = after.mean() - before.mean()
        # For a rare class, each of the two variances is too small in one direction.
        pooled = np.concatenate([before, after]).var() * (1 / len(before) + 1 / len(after))
        unpooled = before.var(ddof=1) / len(before) + after.var(ddof=1) / len(after)
        day_shares = [np.unique_counts(self._days[mask]).counts / mask.sum() for mask in masks]
        from_days = self._day_variance * sum((shares**2).sum() for shares in day_shares)
        p = _p_value(gap, np.sqrt(max(pooled, unpooled) + from_days), self._degrees_of_freedom)

        if self._groups is not None:
            groups = [self._groups[mask] for mask in masks]
            if min(len(np.unique(members)) for members in groups) < 2:
                return None
            p = max(p, _p_over_groups([before, after], groups))
        return Change(float(before.mean()), float(after.mean()), p)


def _p_over_groups(samples: list[np.ndarray], groups: list[np.ndarray]) -> float:
    """Test the gap between two samples' means, leaving out a group at a time."""
    size = uncertainty.MAX_BLOCKS
    per_sample = []
    for values, members in zip(samples, groups, strict=True):
        per_sample.append([np.bincount(members, values, size), np.bincount(members, None, size)])
    sums = np.array(per_sample).T  # by group, then total and count, then sample
    has_rows = sums[:, 1].any(axis=1)

    def gap(sums: np.ndarray) -> np.ndarray:
        means = sums[..., 0, :] / sums[..., 1, :]
        return means[..., 1] - means[..., 0]

    sizes = uncertainty.least_certain(*sums[:, 1].T)
    estimate = uncertainty.jackknife(gap, sums[has_rows], sizes)
    return uncertainty.paired_test(estimate, clip_error=0, tests=1).p


def _p_value(gap: float, error: float, degrees_of_freedom: float) -> float:
    if abs(gap) < 1e-12:
        return 1.0
    return float(2 * special.stdtr(degrees_of_freedom, -abs(gap) / max(error, 1e-15)))
