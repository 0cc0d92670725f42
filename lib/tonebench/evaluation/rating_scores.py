"""Scores and tested differences of predicted ratings. A target's name is its scores' `class`."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.evaluation.predictions import TRUE, key_of, rated_targets, retrained_folds
from tonebench.metrics import Metric, metrics_for, ratings, uncertainty
from tonebench.metrics.uncertainty import MAX_BLOCKS, Estimate, Statistic
from tonebench.records import ScoreRow

_MAX_CLIP_BLOCKS = 20_000  # past this, clips are left out several at a time


class RatingScorer:
    """Scores one system's answers for one target.

    Args:
        y_true: The ratings. A clip that has NaN is not scored.
        y_pred: The answers. A missing one counts as the mean of the others.
        groups: Each clip's speaker, or other group, as a number from 0.
        folds: How many separately trained models gave the answers.
    """

    def __init__(
        self, y_true: np.ndarray, y_pred: np.ndarray, groups: np.ndarray, folds: int
    ) -> None:
        self._is_rated = ~np.isnan(y_true)
        self.y_true = y_true[self._is_rated]
        self.groups = groups[self._is_rated]
        self.folds = folds
        answers = y_pred[self._is_rated]
        self.is_answered = ~np.isnan(answers)
        usual = np.nanmean(y_pred) if (~np.isnan(y_pred)).any() else 0
        self.y_pred = np.where(self.is_answered, answers, usual)

    @classmethod
    def of(
        cls, rows: pd.DataFrame, target: str, groups: np.ndarray | None = None
    ) -> "RatingScorer":
        """Take one system's rows of a table of predictions."""
        if groups is None:
            groups, _ = pd.factorize(rows["group"], sort=True)
        y_true = rows[TRUE + target].to_numpy(float)
        return cls(y_true, rows[target].to_numpy(float), groups, retrained_folds(rows))

    def subset(self, mask: np.ndarray) -> "RatingScorer":
        """Keep some of the clips that it was given."""
        mask = mask[self._is_rated]
        return RatingScorer(self.y_true[mask], self.y_pred[mask], self.groups[mask], self.folds)

    @cached_property
    def summaries(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a summary for each block of groups, which may be empty, and for each clip."""
        group_blocks = self.groups % MAX_BLOCKS
        clip_blocks = np.arange(len(self.groups)) % _MAX_CLIP_BLOCKS
        by_group = []
        by_clip = []
        for term in ratings.terms(self.y_true, self.y_pred, self.groups):
            by_group.append(np.bincount(group_blocks, term, minlength=MAX_BLOCKS))
            by_clip.append(np.bincount(clip_blocks, term))
        return np.column_stack(by_group), np.column_stack(by_clip)

    def scores(self, within_speakers: bool) -> Iterator[ScoreRow]:
        """Yield each metric that is defined for these clips."""
        if not len(self.y_true):
            return
        sizes = self.sizes()
        by_group, by_clip = self.summaries
        for metric in metrics_for("ratings"):
            if metric.name == ratings.WITHIN_SPEAKER and not within_speakers:
                continue
            estimate = jackknife(metric, by_group, by_group[:, 0], self.folds)
            # A few speakers can score alike by luck, so the error is at least that over clips.
            clip_error = jackknife(metric, by_clip, by_clip[:, 0]).error
            estimate = estimate._replace(error=np.maximum(estimate.error, clip_error))
            value, low, high = map(float, uncertainty.bounded_interval(estimate, metric.bounds))
            if not np.isnan(value):
                yield {"metric": metric.name, "value": value, "low": low, "high": high, **sizes}

    def sizes(self) -> ScoreRow:
        return {"n": len(self.y_true), "groups": np.count_nonzero(np.bincount(self.groups))}


def jackknife(
    statistic: Statistic, sums: np.ndarray, sizes: np.ndarray, folds: int = 1
) -> Estimate:
    """`uncertainty.jackknife` over the blocks that are not empty."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return uncertainty.jackknife(statistic, sums[sizes > 0], sizes[sizes > 0], folds)


def rating_scores(
    rows: pd.DataFrame, grouped_by: str, slices: Iterable[tuple[str, np.ndarray]]
) -> Iterator[ScoreRow]:
    """Score one system on each target: on all its rows, and on those that each slice marks."""
    groups, _ = pd.factorize(rows["group"], sort=True)
    has_speakers = grouped_by == "speaker"
    scorers = {target: RatingScorer.of(rows, target, groups) for target in rated_targets(rows)}
    for target, scorer in scorers.items():
        key: ScoreRow = {"class": target}
        if not len(scorer.y_true):
            continue
        if not scorer.is_answered.any():
            raise InputError(f"{key_of(rows)['system']} gives no {target} for any rated clip.")
        yield from (key | score for score in scorer.scores(has_speakers))
        coverage = float(scorer.is_answered.mean())
        yield key | scorer.sizes() | {"metric": "coverage", "value": coverage}
    for name, mask in slices:
        for target, scorer in scorers.items():
            key = {"class": target, "slice": name}
            yield from (key | score for score in scorer.subset(mask).scores(has_speakers))


def compare_systems(systems: list[pd.DataFrame]) -> Iterator[ScoreRow]:
    """Compare every pair on each target, with the higher CCC first. All have the same clips."""
    tests = len(systems) * (len(systems) - 1) // 2
    groups, _ = pd.factorize(systems[0]["group"], sort=True)
    for target in rated_targets(systems[0]):
        if systems[0][TRUE + target].isna().all():
            continue
        scored = [(key_of(rows), RatingScorer.of(rows, target, groups)) for rows in systems]
        scored.sort(key=lambda pair: -float(ratings.ccc(pair[1].summaries[0].sum(axis=0))))
        for (key, first), (other, second) in combinations(scored, 2):
            fields: ScoreRow = {**key, "class": target, "versus": {"system": other["system"]}}
            yield from (fields | gap for gap in _gaps(first, second, tests, paired=True))


def compare_ratings(
    first: pd.DataFrame,
    second: pd.DataFrame,
    versus: Mapping[str, str | None],
    tests: int,
    *,
    paired: bool,
    folds: int = 1,
) -> list[ScoreRow]:
    """Compare two sets of rows on each target. If `paired`, they are the same clips in one order.

    A speaker on both sides is left out of both. `folds` is for rows that are part of a larger run.
    """
    names = pd.concat(side["corpus"] + "\0" + side["group"] for side in (first, second))
    groups, _ = pd.factorize(names, sort=True)
    comparisons = []
    for target in rated_targets(first):
        one = RatingScorer.of(first, target, groups[: len(first)])
        other = RatingScorer.of(second, target, groups[len(first) :])
        one.folds = max(one.folds, folds)
        if len(one.y_true) and len(other.y_true):
            fields: ScoreRow = {**key_of(first), "class": target, "versus": dict(versus)}
            comparisons += [fields | gap for gap in _gaps(one, other, tests, paired)]
    return comparisons


def difference_in(metric: Metric) -> Statistic:
    """Return the statistic of two summaries side by side: the first's score less the second's."""
    return lambda sums: metric(sums[..., 0, :]) - metric(sums[..., 1, :])


def _gaps(
    first: RatingScorer, second: RatingScorer, tests: int, paired: bool
) -> Iterator[ScoreRow]:
    by_group, by_clip = zip(first.summaries, second.summaries, strict=True)
    both = np.stack(by_group, axis=1)
    sizes = [side[side[:, 0] > 0, 0] for side in by_group]
    freedom = uncertainty.degrees_of_freedom(uncertainty.least_certain(*sizes))
    folds = max(first.folds, second.folds)
    for metric in metrics_for("ratings"):
        if metric.name not in ratings.RANKABLE:
            continue
        difference = difference_in(metric)
        estimate = jackknife(difference, both, both[..., 0].sum(axis=1), folds)
        if np.isnan(estimate.value):
            continue
        if paired:
            errors = [jackknife(difference, np.stack(by_clip, axis=1), by_clip[0][:, 0]).error]
        else:
            errors = [jackknife(metric, side, side[:, 0]).error for side in by_clip]
        clip_error = float(np.linalg.norm(np.nan_to_num(errors)))
        estimate = estimate._replace(degrees_of_freedom=freedom)
        tested = uncertainty.paired_test(estimate, clip_error, tests, limit=np.inf)
        yield {"metric": metric.name, **tested.as_row()}
