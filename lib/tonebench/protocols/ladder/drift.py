"""Whether the mean of a logged quantity has really changed between two stretches of time."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from tonebench.metrics import uncertainty

MIN_ROWS = 20
_MIN_FREEDOM = 5  # to estimate how much days differ


class Change(NamedTuple):
    before: float
    after: float
    p: float


class Series:
    """One quantity over a log. Periods, days and groups are numbered, and NaN is no value."""

    def __init__(
        self, values: np.ndarray, periods: np.ndarray, days: np.ndarray, groups: np.ndarray | None
    ) -> None:
        known = ~np.isnan(values)
        self._values, self._periods, self._days = values[known], periods[known], days[known]
        self._groups = None if groups is None else groups[known] % uncertainty.MAX_BLOCKS
        self._between_days, self._freedom = self._day_variance()

    def _day_variance(self) -> tuple[float, float]:
        """How much the days of one period differ beyond chance, from an analysis of variance."""
        rows = pd.Series(self._values).groupby([self._periods, self._days])
        sizes, means = rows.size(), rows.mean()
        totals = sizes.groupby(level=0).transform("sum")
        freedom = len(sizes) - sizes.index.get_level_values(0).nunique()
        if freedom < _MIN_FREEDOM or len(sizes) == len(self._values):
            return 0.0, np.inf
        centres = (sizes * means).groupby(level=0).transform("sum") / totals
        between = (sizes * (means - centres) ** 2).sum() / freedom
        within = (sizes * rows.var(ddof=0)).sum() / (len(self._values) - len(sizes))
        rows_a_day = (sizes - sizes**2 / totals).sum() / freedom
        excess = (between - within) / rows_a_day
        return (excess, freedom) if excess > 0 else (0.0, np.inf)

    def change(self, baseline: int, period: int) -> Change | None:
        """A period against the first `baseline` periods. None if either has too little data.

        The larger p counts: of a test over rows and days, and of a jackknife over groups.
        """
        sides = [self._periods < baseline, self._periods == period]
        before, after = (self._values[side] for side in sides)
        if min(len(before), len(after)) < MIN_ROWS:
            return None
        gap, sizes = after.mean() - before.mean(), np.array([len(before), len(after)])
        # For a rare class, each of the two variances is too small in one direction.
        pooled = np.concatenate([before, after]).var() * (1 / sizes).sum()
        apart = (np.array([before.var(ddof=1), after.var(ddof=1)]) / sizes).sum()
        day_shares = (np.unique_counts(self._days[side]).counts / side.sum() for side in sides)
        of_days = self._between_days * sum((shares**2).sum() for shares in day_shares)
        p = _p_value(gap, np.sqrt(max(pooled, apart) + of_days), self._freedom)
        if self._groups is not None:
            members = [self._groups[side] for side in sides]
            if (fewest := min(len(np.unique(groups)) for groups in members)) < 2:
                return None
            p = max(p, _p_value(gap, _group_error([before, after], members), fewest - 1))
        return Change(float(before.mean()), float(after.mean()), p)


def _group_error(values: list[np.ndarray], groups: list[np.ndarray]) -> float:
    blocks = uncertainty.MAX_BLOCKS
    sums = np.array(
        [
            [np.bincount(members, side, blocks), np.bincount(members, minlength=blocks)]
            for side, members in zip(values, groups, strict=True)
        ]
    ).T
    parts = sums[sums[:, 1].any(axis=1)]
    estimate = uncertainty.jackknife(lambda s: np.diff(s[..., 0, :] / s[..., 1, :])[..., 0], parts)
    return float(estimate.error)


def _p_value(gap: float, error: float, freedom: float) -> float:
    if abs(gap) < 1e-12:
        return 1.0
    return float(2 * special.stdtr(freedom, -abs(gap) / max(error, 1e-15)))
