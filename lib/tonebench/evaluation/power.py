"""How many test speakers a paired test needs to find a gap, judged from a pilot's predictions."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from scipy import special

from tonebench.evaluation.scorer import Scorer
from tonebench.metrics import METRICS, uncertainty

MIN_GROUPS = 3
MAX_GROUPS = 1_000_000


class Pilot(NamedTuple):
    """How much the gap between two systems varies, scaled to a test set of one group.

    Attributes:
        group_variance: The gap's variance between groups, from the jackknife.
        clip_variance: Its variance if clips were independent. The test is never surer than that.
        groups: How many groups the jackknife had.
        evenness: The share of them that would be as precise if all had one size (Kish).
        folds: How many separately trained models made the predictions.
    """

    group_variance: float
    clip_variance: float
    groups: int
    evenness: float
    folds: int


def measure_pilot(first: Scorer, second: Scorer | None, metric: str) -> Pilot:
    """Measure the gap between two systems on the same clips, in the same order.

    Without a second, the rival is taken to vary as much as the first, and independently of it.
    """
    replicates = _left_out_scores(first, metric)
    if second is None:
        spread = 2 * replicates.var()
        hits, support, _ = first.tallies.sum(axis=0)
        discordant = 2 * hits * (support - hits) / np.maximum(support, 1)
    else:
        spread = (replicates - _left_out_scores(second, metric)).var()
        differing = first.y_true[first.correct != second.correct]
        discordant = np.bincount(differing, minlength=len(first.classes))

    weights = first.class_weights(metric)
    sizes = first.tallies[:, 1] @ weights
    blocks = len(sizes)
    return Pilot(
        group_variance=float(first.groups * (blocks - 1) * spread),
        clip_variance=float(first.groups * (weights**2 @ discordant)),
        groups=blocks,
        evenness=float(sizes.sum() ** 2 / (sizes @ sizes) / blocks),
        folds=max(first.folds, second.folds if second else 1),
    )


def _left_out_scores(scorer: Scorer, metric: str) -> np.ndarray:
    return METRICS[metric](scorer.tallies.sum(axis=0) - scorer.tallies)


def detectable_gap_at(pilot: Pilot, groups: int, tests: int) -> float:
    """The gap that the paired test finds four times in five with that many groups."""
    quantile = 1 - uncertainty.ALPHA / tests / 2
    effective = max(2, round(groups * pilot.evenness))
    variance = pilot.group_variance * uncertainty.retraining_factor(pilot.folds, groups)
    over_groups = special.stdtrit(effective - 1, quantile) * np.sqrt(variance / groups)
    over_clips = special.ndtri(quantile) * np.sqrt(pilot.clip_variance / groups)
    return uncertainty.detectable_gap(float(max(over_groups, over_clips)), effective, tests)


def groups_needed(pilot: Pilot, gap: float, tests: int) -> int | None:
    """The fewest groups that find a gap four times in five, or None if the pilot cannot tell.

    >>> groups_needed(Pilot(0.1**2, 0.0, groups=10, evenness=1.0, folds=1), gap=0.05, tests=1)
    34
    """
    if pilot.groups < 2 or not pilot.group_variance + pilot.clip_variance > uncertainty.NO_SPREAD:
        return None
    candidates = range(MIN_GROUPS, MAX_GROUPS + 1)
    index = bisect_left(candidates, True, key=lambda n: detectable_gap_at(pilot, n, tests) <= gap)
    return candidates[index] if index < len(candidates) else None


def pilot_limits(pilot: Pilot) -> tuple[Pilot, Pilot]:
    """The pilot at each end of the 95% chi-squared interval of its variance between groups."""
    freedom = max(1.0, pilot.groups * pilot.evenness - 1)
    tails = (uncertainty.ALPHA / 2, 1 - uncertainty.ALPHA / 2)
    low, high = pilot.group_variance * freedom / special.chdtri(freedom, tails)
    return pilot._replace(group_variance=low), pilot._replace(group_variance=high)
