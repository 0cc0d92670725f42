"""95% intervals and paired tests over groups of clips. docs/statistics.md gives the reasoning."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

ALPHA = 0.05
MAX_BLOCKS = 1000
POWER = 0.8

Statistic = Callable[[np.ndarray], np.ndarray]


class Estimate(NamedTuple):
    value: np.ndarray
    error: np.ndarray  # the standard error; NaN where it cannot be known
    freedom: int


class Interval(NamedTuple):
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Difference(NamedTuple):
    difference: float
    low: float
    high: float
    p: float


def blocks(groups: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Number the groups from 0. Past MAX_BLOCKS, deal them into blocks, rarest class first."""
    _, numbers = np.unique(groups, return_inverse=True)
    total = int(numbers.max()) + 1
    if total <= MAX_BLOCKS:
        return numbers
    rarity = np.argsort(np.argsort(np.bincount(gold), kind="stable"))
    rarest = np.full(total, len(rarity))
    np.minimum.at(rarest, numbers, rarity[gold])
    return np.argsort(np.argsort(rarest, kind="stable"))[numbers] % MAX_BLOCKS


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
    return 1 + float(np.clip(np.sqrt(6 / groups), 0.5, 1)) * folds / (folds - 1)


def jackknife(statistic: Statistic, parts: np.ndarray, retrained_folds: int = 1) -> Estimate:
    """Leave one group out at a time. `parts` holds each group's share of an additive summary.

    >>> mean = lambda sums: sums[..., 0] / sums[..., 1]
    >>> float(jackknife(mean, np.array([[1, 1], [3, 1]])).error)
    1.0
    """
    total = parts.sum(axis=0)
    replicates = statistic(total - parts) if len(parts) > 1 else parts
    return from_replicates(statistic(total), replicates, retrained_folds)


def from_replicates(value: np.ndarray, replicates: np.ndarray, retrained_folds: int) -> Estimate:
    """`replicates` holds the statistic with each group left out in turn."""
    if (groups := len(replicates)) < 2:
        return Estimate(value, np.full_like(value, np.nan), 0)
    variance = (groups - 1) * replicates.var(axis=0) * retraining_factor(retrained_folds, groups)
    return Estimate(value, np.sqrt(variance), groups - 1)


def t_interval(estimate: Estimate, alpha: float = ALPHA) -> Interval:
    margin = special.stdtrit(estimate.freedom, 1 - alpha / 2) * estimate.error
    return Interval(estimate.value, estimate.value - margin, estimate.value + margin)


def rate_interval(estimate: Estimate, clips: np.ndarray | float) -> Interval:
    """A t interval within [0, 1], at least as wide as Wilson's for that many independent clips.

    A few speakers can score alike by luck, or all perfectly, and the jackknife then sees no error.

    >>> round(float(rate_interval(Estimate(np.array(1.0), np.array(0.0), 3), 40).low), 3)
    0.912
    """
    rate, low, high = t_interval(estimate)
    pull = special.ndtri(1 - ALPHA / 2) ** 2 / np.maximum(clips, 1)
    centre = (rate + pull / 2) / (1 + pull)
    margin = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    low, high = np.minimum(low, centre - margin), np.maximum(high, centre + margin)
    return Interval(rate, np.clip(low, 0, rate), np.clip(high, rate, 1))


def rate_variance(hits: np.ndarray, clips: np.ndarray) -> np.ndarray:
    """For independent clips, with one hit and one miss added so that it is never zero."""
    rate = (hits + 1) / (clips + 2)
    return rate * (1 - rate) / (clips + 2)


def paired_test(
    estimate: Estimate, clip_error: float, comparisons: int, most: float = 1
) -> Difference:
    """Test a difference of rates, with Bonferroni's correction of both interval and p.

    `clip_error` is the difference's standard error if clips were independent, as in McNemar's
    test. The result is never more confident than that.
    """
    alpha = ALPHA / comparisons
    difference, low, high = map(float, t_interval(estimate, alpha))
    if np.isnan(low):
        return Difference(difference, np.nan, np.nan, np.nan)
    margin = max(high - difference, float(special.ndtri(1 - alpha / 2)) * clip_error)
    with np.errstate(divide="ignore", invalid="ignore"):
        over_groups = 2 * special.stdtr(estimate.freedom, -np.abs(difference) / estimate.error)
        over_clips = 2 * special.ndtr(-np.abs(difference) / np.float64(clip_error))
    p = 1.0 if difference == 0 else min(1.0, comparisons * float(max(over_groups, over_clips)))
    return Difference(
        difference, max(difference - margin, -most), min(difference + margin, most), p
    )


def detectable_gap(margin: float, groups: int, comparisons: int) -> float:
    """The true difference that a paired test with this margin finds four times in five.

    >>> round(detectable_gap(0.0196, groups=1000, comparisons=1), 3)
    0.028
    """
    freedom = min(groups, MAX_BLOCKS) - 1
    critical = special.stdtrit(freedom, 1 - ALPHA / comparisons / 2)
    return float(margin * (1 + special.stdtrit(freedom, POWER) / critical))
