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
# Stored with each run, so that its report can say how its intervals and ranks were made.
RULES = 2

_SKEW_WEIGHT = 0.74  # (2z² + 1) / 6z, from the Cornish-Fisher expansion of the t statistic
_MAX_STRETCH = 1.35  # of a margin by the log scale, which would explode with few groups
_PILED_UP = (0.65, 0.9)  # how far along its scale a mean starts to hide a tail, and fully does

Statistic = Callable[[np.ndarray], np.ndarray]
Bounds = tuple[float, float]


class Estimate(NamedTuple):
    """A statistic with its standard error, which is NaN where it cannot be known.

    `skewness` is above 0 if a few groups pull the statistic up, and below if they pull it down.
    """

    value: np.ndarray
    error: np.ndarray
    degrees_of_freedom: np.ndarray | float
    skewness: np.ndarray | float = 0.0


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


def effective_groups(sizes: np.ndarray) -> np.ndarray:
    """Kish's number of equal groups that would be as precise as groups of these sizes.

    >>> effective_groups(np.array([[5, 6], [5, 1], [5, 1], [5, 1]])).round(1).tolist()
    [4.0, 2.1]
    """
    squares = np.square(sizes, dtype=float).sum(axis=0)
    return sizes.sum(axis=0) ** 2 / np.where(squares > 0, squares, np.inf)


def degrees_of_freedom(sizes: np.ndarray) -> np.ndarray:
    """One less than the effective number of groups, which lie along the first axis.

    Where one group dominates, that falls to 0, though the others still show how far off it is.
    They then give the cube root of their own degrees of freedom, kept between 1 and 2.

    >>> float(degrees_of_freedom(np.full(10, 30))), float(degrees_of_freedom(np.r_[900, [9] * 20]))
    (9.0, 2.0)
    """
    without_largest = np.sort(sizes, axis=0)[:-1]
    from_the_others = np.clip(np.cbrt(effective_groups(without_largest) - 1), 1, 2)
    return np.maximum(effective_groups(sizes) - 1, from_the_others)


def least_certain(*sides: np.ndarray) -> np.ndarray:
    """Of the group sizes on each side of a gap, return those with the fewest degrees of freedom."""
    return min(sides, key=lambda sizes: float(degrees_of_freedom(sizes)))


def jackknife(
    statistic: Statistic, sums: np.ndarray, sizes: np.ndarray, retrained_folds: int = 1
) -> Estimate:
    """Leave one group out at a time.

    Args:
        statistic: A function of an additive summary.
        sums: Each group's share of that summary.
        sizes: How much each group counts towards the statistic, such as its number of clips. A
            statistic with a value for each class has a column for each.
        retrained_folds: How many separately trained models made the predictions.

    Example:
        >>> mean = lambda sums: sums[..., 0] / sums[..., 1]
        >>> float(jackknife(mean, np.array([[1, 1], [3, 1]]), sizes=np.ones(2)).error)
        1.0
    """
    total = sums.sum(axis=0)
    replicates = statistic(total - sums) if len(sums) > 1 else sums
    return from_replicates(statistic(total), replicates, sizes, retrained_folds)


def from_replicates(
    value: np.ndarray, replicates: np.ndarray, sizes: np.ndarray, retrained_folds: int = 1
) -> Estimate:
    """Estimate the standard error from the statistic's value with each group left out in turn."""
    groups = len(replicates)
    if groups < 2:
        return Estimate(value, np.full_like(value, np.nan), 0)
    influences = replicates.mean(axis=0) - replicates
    squares = np.square(influences)
    spread = squares.sum(axis=0)
    variance = spread * (groups - 1) / groups * retraining_factor(retrained_folds, groups)
    freedom = degrees_of_freedom(sizes)

    skewness = (squares * influences).sum(axis=0) / np.maximum(spread, NO_SPREAD**2) ** 1.5
    by_chance = np.sqrt(6) / (freedom + 1)  # its standard error, were the groups normal
    beyond_chance = np.sign(skewness) * np.maximum(np.abs(skewness) - by_chance, 0)
    return Estimate(value, np.sqrt(variance), freedom, beyond_chance)


def _errors_by_side(estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """The standard error below and above the value. A sample understates its long tail."""
    below = 1 + _SKEW_WEIGHT * np.maximum(-estimate.skewness, 0)
    above = 1 + _SKEW_WEIGHT * np.maximum(estimate.skewness, 0)
    return below * estimate.error, above * estimate.error


def _critical_value(estimate: Estimate, alpha: float = ALPHA) -> np.ndarray:
    return special.stdtrit(estimate.degrees_of_freedom, 1 - alpha / 2)


def t_interval(estimate: Estimate, alpha: float = ALPHA) -> Interval:
    """The interval from Student's t, longer on the side to which the groups are skewed."""
    critical = _critical_value(estimate, alpha)
    below, above = _errors_by_side(estimate)
    value = estimate.value
    return Interval(value, value - critical * below, value + critical * above)


def bounded_interval(estimate: Estimate, bounds: Bounds) -> Interval:
    """A t interval on the logit scale, or with only a lower bound, on the log scale.

    Scores near a bound are skewed away from it, and a few groups are too few to show that. Where
    they do show a skew, that end reaches at least as far as `t_interval`'s. Identical values have
    no interval.

    >>> interval = bounded_interval(Estimate(np.array(1.0), np.array(0.1), 3), (0, np.inf))
    >>> np.round(interval, 2).tolist()
    [1.0, 0.73, 1.43]
    """
    value, t_low, t_high = t_interval(estimate)
    margin = _critical_value(estimate) * estimate.error
    low, high = _ends_on_open_scale(value, margin, bounds)
    low = value - _lengthened(value - low, margin)
    high = value + _lengthened(high - value, margin)
    low = np.where(estimate.skewness < 0, np.minimum(low, t_low), low)
    high = np.where(estimate.skewness > 0, np.maximum(high, t_high), high)

    has_spread = estimate.error > NO_SPREAD
    low = np.where(has_spread, np.clip(low, *bounds), np.nan)
    high = np.where(has_spread, np.clip(high, *bounds), np.nan)
    return Interval(value, low, high)


def _ends_on_open_scale(
    value: np.ndarray, margin: np.ndarray, bounds: Bounds
) -> tuple[np.ndarray, np.ndarray]:
    """Apply a margin on a scale without bounds, by the delta method. A bound itself has no ends."""
    lowest, highest = bounds
    if np.isinf(lowest):
        return value - margin, value + margin
    value = np.where((lowest < value) & (value < highest), value, np.nan)
    if np.isinf(highest):
        with np.errstate(over="ignore"):
            factor = np.exp(margin / (value - lowest))
        return lowest + (value - lowest) / factor, lowest + (value - lowest) * factor
    span = highest - lowest
    share = (value - lowest) / span
    step = margin / (span * share * (1 - share))
    low = special.expit(special.logit(share) - step)
    high = special.expit(special.logit(share) + step)
    return lowest + span * low, lowest + span * high


def _lengthened(arm: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """Where the open scale stretches an arm beyond the margin, stretch it twice, up to a limit.

    The log scale removes only half of the bias that log-normal groups give the t statistic.
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        stretch = arm / margin
        return margin * np.fmin(np.maximum(stretch, stretch**2), _MAX_STRETCH)


def unseen_shift(mean: float, items: int, bounds: Bounds) -> float:
    """How far a mean near one bound could be moved by rare items at the other, if none was drawn.

    One time in twenty, a sample misses a kind of item whose share is about 3 / items. The shift
    fades out towards the middle of the scale, where scores have room to show their spread. On a
    scale with a sign, such as a similarity's, a failed item scores 0.

    >>> [round(unseen_shift(mean, 20, (0, 10)), 2) for mean in (9.5, 6, 0.5)]
    [-1.32, 0.0, 1.32]
    """
    lowest, highest = bounds
    if np.isinf(highest):
        return 0.0
    missed = 1 - ALPHA ** (1 / items)
    failed = max(lowest, 0)
    position = (mean - failed) / (highest - failed)
    down = np.interp(position, _PILED_UP, (0, 1)) * (mean - failed)
    up = np.interp(1 - position, _PILED_UP, (0, 1)) * (highest - mean) if lowest >= 0 else 0
    return float(missed * (up - down))


def mean_interval(estimate: Estimate, items: int, bounds: Bounds) -> Interval:
    """A `bounded_interval` for a mean of that many items, which also allows for `unseen_shift`.

    Identical values have an interval only at a bound, where they can be off in just one direction.

    >>> perfect = Estimate(np.array(10.0), np.array(0.0), 19)
    >>> np.round(mean_interval(perfect, 20, (0, 10)), 1).tolist()
    [10.0, 8.6, 10.0]
    """
    value, low, high = bounded_interval(estimate, bounds)
    shift = unseen_shift(float(value), items, bounds)
    if shift and estimate.error <= NO_SPREAD and np.isclose(value, bounds).any():
        low = high = value
    return Interval(value, np.minimum(low, value + shift), np.maximum(high, value + shift))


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
    clip_margin = float(special.ndtri(1 - alpha / 2)) * clip_error
    low = max(min(low, difference - clip_margin), -limit)
    high = min(max(high, difference + clip_margin), limit)

    below, above = _errors_by_side(estimate)
    error_towards_zero = below if difference > 0 else above
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.abs(difference) / error_towards_zero
        z = np.abs(difference) / np.float64(clip_error)
    p_over_groups = 2 * special.stdtr(estimate.degrees_of_freedom, -t)
    p_over_clips = 2 * special.ndtr(-z)
    p = 1.0 if difference == 0 else min(1.0, tests * float(max(p_over_groups, p_over_clips)))
    return Difference(difference, low, high, p)


def detectable_gap(margin: float, groups: int, tests: int) -> float:
    """The true difference that a paired test with this margin finds four times in five.

    >>> round(detectable_gap(0.0196, groups=1000, tests=1), 3)
    0.028
    """
    freedom = min(groups, MAX_BLOCKS) - 1
    critical = special.stdtrit(freedom, 1 - ALPHA / tests / 2)
    return float(margin * (1 + special.stdtrit(freedom, POWER) / critical))
