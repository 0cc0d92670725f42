"""Tested differences between scores.

In each function, `versus` holds the parts of the key in which the second side differs from the
first, and `tests` is the size of the family that Bonferroni's correction covers.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.evaluation.predictions import (
    classes_of,
    key_of,
    rated_targets,
    true_columns,
    without_probabilities,
)
from tonebench.evaluation.rating_scores import compare_ratings, compare_systems
from tonebench.evaluation.scorer import Scorer
from tonebench.metrics import METRICS, classification, uncertainty
from tonebench.metrics.classification import HEADLINE, headline_metrics
from tonebench.records import ScoreRow, comparison_table

Versus = Mapping[str, str | None]


def compare_predictions(predictions: pd.DataFrame, multilabel: bool = False) -> pd.DataFrame:
    """Compare every pair of systems on the same clips, naming the better of each pair first."""
    if predictions["system"].nunique() < 2:
        return comparison_table()
    by_system = without_probabilities(predictions).groupby("system", sort=False)
    sides = _on_same_clips([rows for _, rows in by_system])
    if rated_targets(predictions):
        return comparison_table(compare_systems(sides))
    classes = classes_of(predictions, multilabel)
    scorers = [Scorer(rows, classes, multilabel=multilabel) for rows in sides]

    ordering = METRICS[headline_metrics(multilabel)[0]]
    scorers.sort(key=lambda scorer: -float(ordering(scorer.tallies.sum(axis=0))))
    pairs = list(combinations(scorers, 2))
    comparisons = []
    for first, second in pairs:
        versus = {"system": key_of(second.rows)["system"]}
        comparisons += _paired(first, second, versus, len(pairs))
    return comparison_table(comparisons)


def compare_paired(
    first: pd.DataFrame, second: pd.DataFrame, versus: Versus, tests: int = 1
) -> list[ScoreRow]:
    """Compare two sets of predictions for the same clips."""
    first, second = _on_same_clips([first, second])
    if rated_targets(first):
        return compare_ratings(first, second, versus, tests, paired=True)
    classes = classes_of(first)
    return _paired(Scorer(first, classes), Scorer(second, classes), versus, tests)


def _on_same_clips(sides: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """Put each side's rows in the order of their ids, and refuse sides with different clips."""
    first, *others = [rows.sort_values("id", ignore_index=True) for rows in sides]
    columns = ["id", *true_columns(first), "group"]
    for other in others:
        if not first[columns].equals(other[columns]):
            names = f"{key_of(first)['system']} and {key_of(other)['system']}"
            raise InputError(f"{names} were not tested on the same clips.")
    return [first, *others]


def _paired(first: Scorer, second: Scorer, versus: Versus, tests: int) -> list[ScoreRow]:
    key = {**key_of(first.rows), "versus": dict(versus)}
    tallies = np.stack([first.tallies, second.tallies], axis=1)
    discordant = _discordant_clips(first, second)
    folds = max(first.folds, second.folds)
    comparisons = []
    for metric in headline_metrics(first.multilabel):
        clip_error = float(np.sqrt(first.class_weights(metric) ** 2 @ discordant))
        sizes = first.block_sizes(metric)
        comparisons.append(key | compare_tallies(metric, tallies, sizes, folds, clip_error, tests))
    return comparisons


def _discordant_clips(first: Scorer, second: Scorer) -> np.ndarray:
    """Count, for each class, the clips that only one of the two gets right."""
    differing = first.correct != second.correct
    if first.multilabel:
        return differing.sum(axis=0) / 4  # one label moves F1 about half as far as it moves recall
    return np.bincount(first.y_true[differing], minlength=len(first.classes))


def compare_unpaired(
    first_rows: pd.DataFrame,
    second_rows: pd.DataFrame,
    classes: list[str],
    versus: Versus,
    tests: int,
    folds: int = 1,
) -> list[ScoreRow]:
    """Compare predictions for different clips. A speaker on both sides is left out of both.

    `folds` counts the models behind a run, where the rows are only a part of it.
    """
    if rated_targets(first_rows):
        return compare_ratings(first_rows, second_rows, versus, tests, paired=False, folds=folds)
    first = Scorer(first_rows, classes)
    second = Scorer(second_rows, classes)
    tallies = _tallies_side_by_side(first, second)
    folds = max(first.folds, second.folds, folds)
    key = {**key_of(first.rows), "versus": dict(versus)}
    comparisons = []
    for metric in HEADLINE:
        clip_error = float(np.sqrt(_clip_variance(first, metric) + _clip_variance(second, metric)))
        sides = (first.block_sizes(metric), second.block_sizes(metric))
        sizes = uncertainty.least_certain(*sides)
        comparisons.append(key | compare_tallies(metric, tallies, sizes, folds, clip_error, tests))
    return comparisons


def _tallies_side_by_side(first: Scorer, second: Scorer) -> np.ndarray:
    """Return, for each group of either side, its tally on the first side and on the second."""
    groups = pd.concat(side.rows["corpus"] + "\0" + side.rows["group"] for side in (first, second))
    y_true = np.concatenate([first.y_true, second.y_true])
    y_pred = np.concatenate([first.y_pred, second.y_pred])
    blocks = uncertainty.blocks(pd.factorize(groups, sort=True)[0], y_true)
    is_second = np.arange(len(y_true)) >= len(first.y_true)
    classes = len(first.classes)
    tallies = classification.tally(y_true, y_pred, classes, 2 * blocks + is_second)
    tallies = np.pad(tallies, ((0, len(tallies) % 2), (0, 0), (0, 0)))
    return tallies.reshape(-1, 2, 3, classes)


def _clip_variance(scorer: Scorer, metric: str) -> float:
    """The metric's variance if clips were independent."""
    hits, support, _ = scorer.tallies.sum(axis=0)
    shares = scorer.class_weights(metric) * support
    return float(shares**2 @ uncertainty.rate_variance(hits, support))


def compare_tallies(
    metric: str, tallies: np.ndarray, sizes: np.ndarray, folds: int, clip_error: float, tests: int
) -> ScoreRow:
    """Test a metric's difference. `tallies` holds, for each group, those of the two sides.

    `sizes` are the groups' sizes that set the degrees of freedom.
    """
    function = METRICS[metric]

    def difference(sums: np.ndarray) -> np.ndarray:
        return function(sums[..., 0, :, :]) - function(sums[..., 1, :, :])

    estimate = uncertainty.jackknife(difference, tallies, sizes, folds)
    return {"metric": metric, **uncertainty.paired_test(estimate, clip_error, tests).as_row()}
