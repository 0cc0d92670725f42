"""95% intervals and paired tests over groups of clips. docs/statistics.md gives the reasoning."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from tonebench.records import ScoreRow

ALPHA = 0.05
POWER = 0.8
MAX_BLOCKS = 1000
NO_SPREAD = 1e-12  # a standard error below this comes from identical values, and says nothing

Statistic = Callable[[np.ndarray], np.ndarray]


class Estimate(NamedTuple):
    """A statistic with its standard error, which is NaN where it cannot be known."""

    value: np.ndarray
    error: np.ndarray
    degrees_of_freedom: int


class Interval(NamedTuple):
    """A value with its 95% interval."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Difference(NamedTuple):
    """A tested difference. The interval and p are corrected for the number of tests."""

    difference: float
    low: float
    high: float
    p: float

    def as_row(self) -> ScoreRow:
        return {**self._asdict(), "significant": self.p < ALPHA}


def blocks(groups: np.ndarray, y_true: np.ndarray | None = None) -> np.ndarray:
    """Number the groups from 0. Past MAX_BLOCKS, pool them so that rare classes are spread out."""
    _, numbers = np.unique(groups, return_inverse=True)
    total = int(numbers.max()) + 1
    if total <= MAX_BLOCKS:
        return numbers
    if y_true is None:
        return numbers % MAX_BLOCKS
    rarity = _ranks(np.bincount(y_true))
    rarest_class = np.full(total, len(rarity))
    np.minimum.at(rarest_class, numbers, rarity[y_true])
    return _ranks(rarest_class)[numbers] % MAX_BLOCKS


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(values, kind="stable"))


def retraining_factor(folds: int, groups: int) -> float:
    """How much retraining in K folds adds to the variance: 1 + w K / (K - 1).

    Folds share training speakers, so their errors move together. Nadeau and Bengio (2003) have
    w = 1, which suits a few groups. With more, each one sways the model less, and simulations
    hold their coverage with w = sqrt(6 / groups), down to a half.

    >>> retraining_factor(1, 8), retraining_factor(5, 5), retraining_factor(5, 24)
    (1.0, 2.25, 1.625)
    """
    if folds < 2:
        return 1.0
    weight = float(np.clip(np.sqrt(6 / groups), 0.5, 1))
    return 1 + weight * folds / (folds - 1)


def jackknife(statistic: Statistic, sums: np.ndarray, retrained_folds: int = 1) -> Estimate:
    """Leave one group out at a time. `sums` holds each group's share of an additive summary.

    >>> mean = lambda sums: sums[..., 0] / sums[..., 1]
    >>> float(jackknife(mean, np.array([[1, 1], [3, 1]])).error)
    1.0
    """
    total = sums.sum(axis=0)
    replicates = statistic(total - sums) if len(sums) > 1 else sums
    return from_replicates(statistic(total), replicates, retrained_folds)


def from_replicates(value: np.ndarray, replicates: np.ndarray, retrained_folds: int) -> Estimate:
    """Estimate the standard error from the statistic's value with each group left out in turn."""
    groups = len(replicates)
    if groups < 2:
        return Estimate(value, np.full_like(value, np.nan), 0)
    variance = (groups - 1) * replicates.var(axis=0) * retraining_factor(retrained_folds, groups)
    return Estimate(value, np.sqrt(variance), groups - 1)


def t_interval(estimate: Estimate, alpha: float = ALPHA) -> Interval:
    """The interval from Student's t."""
    margin = special.stdtrit(estimate.degrees_of_freedom, 1 - alpha / 2) * estimate.error
    return Interval(estimate.value, estimate.value - margin, estimate.value + margin)


def bounded_interval(estimate: Estimate, bounds: tuple[float, float]) -> Interval:
    """A t interval within the bounds. Identical values have none."""
    value, low, high = t_interval(estimate)
    has_spread = estimate.error > NO_SPREAD
    low = np.where(has_spread, np.clip(low, *bounds), np.nan)
    high = np.where(has_spread, np.clip(high, *bounds), np.nan)
    return Interval(value, low, high)


def rate_interval(estimate: Estimate, clips: np.ndarray | float) -> Interval:
    """A t interval within [0, 1], at least as wide as Wilson's for that many independent clips.

    A few speakers can score alike by luck, or all perfectly, and the jackknife then sees no error.

    >>> round(float(rate_interval(Estimate(np.array(1.0), np.array(0.0), 3), 40).low), 3)
    0.912
    """
    rate, low, high = t_interval(estimate)
    shrinkage = special.ndtri(1 - ALPHA / 2) ** 2 / np.maximum(clips, 1)
    centre = (rate + shrinkage / 2) / (1 + shrinkage)
    margin = np.sqrt(shrinkage * rate * (1 - rate) + shrinkage**2 / 4) / (1 + shrinkage)
    low = np.minimum(low, centre - margin)
    high = np.maximum(high, centre + margin)
    return Interval(rate, np.clip(low, 0, rate), np.clip(high, rate, 1))


def rate_variance(hits: np.ndarray, clips: np.ndarray) -> np.ndarray:
    """A rate's variance for independent clips, with a hit and a miss added so it is never zero."""
    rate = (hits + 1) / (clips + 2)
    return rate * (1 - rate) / (clips + 2)


def paired_test(estimate: Estimate, clip_error: float, tests: int, limit: float = 1) -> Difference:
    """Test a difference, with Bonferroni's correction of both interval and p for that many tests.

    `clip_error` is the difference's standard error if clips were independent, as in McNemar's
    test. The result is never more confident than that. No difference can exceed `limit`.
    """
    alpha = ALPHA / tests
    difference, low, high = map(float, t_interval(estimate, alpha))
    if np.isnan(low):
        return Difference(difference, np.nan, np.nan, np.nan)
    margin = max(high - difference, float(special.ndtri(1 - alpha / 2)) * clip_error)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.abs(difference) / estimate.error
        z = np.abs(difference) / np.float64(clip_error)
    p_over_groups = 2 * special.stdtr(estimate.degrees_of_freedom, -t)
    p_over_clips = 2 * special.ndtr(-z)
    p = 1.0 if difference == 0 else min(1.0, tests * float(max(p_over_groups, p_over_clips)))
    low = max(difference - margin, -limit)
    high = min(difference + margin, limit)
    return Difference(difference, low, high, p)


def detectable_gap(margin: float, groups: int, tests: int) -> float:
    """The true difference that a paired test with this margin finds four times in five.

    >>> round(detectable_gap(0.0196, groups=1000, tests=1), 3)
    0.028
    """
    degrees_of_freedom = min(groups, MAX_BLOCKS) - 1
    critical = special.stdtrit(degrees_of_freedom, 1 - ALPHA / tests / 2)
    return float(margin * (1 + special.stdtrit(degrees_of_freedom, POWER) / critical))
