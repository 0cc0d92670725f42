"""Tested differences between scores.

In each function, `versus` holds the parts of the key in which the second side differs from the
first, and `tests` is the size of the family that Bonferroni's correction covers.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.evaluation.predictions import classes_of, key_of, without_probabilities
from tonebench.evaluation.scorer import Scorer
from tonebench.metrics import METRICS, classification, uncertainty
from tonebench.metrics.classification import HEADLINE, headline_metrics
from tonebench.records import ScoreRow, comparison_table

Versus = Mapping[str, str | None]


def compare_predictions(predictions: pd.DataFrame, multilabel: bool = False) -> pd.DataFrame:
    """Compare every pair of systems on the same clips, naming the better of each pair first."""
    if predictions["system"].nunique() < 2:
        return comparison_table()
    classes = classes_of(predictions, multilabel)
    scorers = []
    for _, rows in without_probabilities(predictions).groupby("system", sort=False):
        scorers.append(_in_id_order(rows, classes, multilabel))
    _require_same_clips(scorers)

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
    classes = classes_of(first)
    scorers = [_in_id_order(rows, classes, multilabel=False) for rows in (first, second)]
    _require_same_clips(scorers)
    return _paired(scorers[0], scorers[1], versus, tests)


def _in_id_order(rows: pd.DataFrame, classes: list[str], multilabel: bool) -> Scorer:
    return Scorer(rows.sort_values("id", ignore_index=True), classes, multilabel=multilabel)


def _require_same_clips(scorers: Sequence[Scorer]) -> None:
    columns = ["id", "label", "group"]
    first = scorers[0].rows
    for other in scorers[1:]:
        if not first[columns].equals(other.rows[columns]):
            names = f"{key_of(first)['system']} and {key_of(other.rows)['system']}"
            raise InputError(f"{names} were not tested on the same clips.")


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


def compare_unpaired(first: Scorer, second: Scorer, versus: Versus, tests: int) -> list[ScoreRow]:
    """Compare predictions for different clips. A speaker on both sides is left out of both."""
    tallies = _tallies_side_by_side(first, second)
    folds = max(first.folds, second.folds)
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
