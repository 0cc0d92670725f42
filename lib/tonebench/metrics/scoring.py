"""From a predictions table to the table of scores."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tonebench.keys import HEADLINE, MULTILABEL_HEADLINE
from tonebench.metrics import calibration, multilabel, uncertainty
from tonebench.metrics.outcomes import Figure, Outcomes, classes_of, key_of, probability_columns
from tonebench.metrics.uncertainty import Interval
from tonebench.records import score_table
from tonebench.tables import positions

Figures = Callable[[Outcomes], Iterator[Figure]]


def score_predictions(
    predictions: pd.DataFrame,
    grouped_by: str,
    exposure: str,
    slices: pd.DataFrame | None = None,
    multilabel: bool = False,
    more: Sequence[Figures] = (),
) -> pd.DataFrame:
    """Score each system on one corpus. `slices` has a row per clip id and a column per attribute.

    The classes of the gold labels serve every score, slice and replicate.
    """
    whole = [coverage, _ranking if multilabel else calibration_figures, *more, _per_class]
    classes = classes_of(predictions, multilabel)
    return tabulate(
        predictions, classes, grouped_by, exposure, [overall], whole, slices, multilabel
    )


def tabulate(
    predictions: pd.DataFrame,
    classes: list[str],
    grouped_by: str,
    exposure: str,
    sliced: Sequence[Figures],
    whole: Sequence[Figures] = (),
    slices: pd.DataFrame | None = None,
    multilabel: bool = False,
) -> pd.DataFrame:
    """Each system's figures: `sliced` for all clips and for each slice, `whole` for all only."""
    rows = []
    for _, answers in predictions.groupby("system", sort=False):
        shared = score_fields(answers, grouped_by, exposure)
        outcomes = Outcomes(answers, classes, multilabel)
        rows += [shared | figure for figures in (*sliced, *whole) for figure in figures(outcomes)]
        for name, members in _slices(answers, slices, confidence_figures in sliced):
            part = Outcomes(members, classes, multilabel, outcomes.folds)
            rows += [shared | f | {"slice": name} for figures in sliced for f in figures(part)]
    return score_table(rows)


def score_fields(answers: pd.DataFrame, grouped_by: str, exposure: str) -> dict[str, Any]:
    """What all scores of these rows share. An exposure that the rows state comes first."""
    stated = answers.iloc[0].get("exposure")
    how = {"grouped_by": grouped_by, "exposure": stated if isinstance(stated, str) else exposure}
    return key_of(answers) | how


def _slices(
    answers: pd.DataFrame, slices: pd.DataFrame | None, with_confidence: bool
) -> Iterator[tuple[str, pd.DataFrame]]:
    if slices is None or slices.columns.empty:
        return
    attributes = slices.take(positions(answers["id"], slices.index))
    needed = answers.filter(["label", "prediction", "group", "condition", "status", "tied"])
    if with_confidence:
        needed = needed.assign(confidence=calibration.confidence_of(answers))
    for column, values in attributes.items():
        for value, members in needed.groupby(values.array):
            yield f"{column}:{value}", members


def overall(outcomes: Outcomes) -> Iterator[Figure]:
    for metric in MULTILABEL_HEADLINE if outcomes.multilabel else (*HEADLINE, "weighted_f1"):
        yield outcomes.figure(metric, outcomes.rate(metric, outcomes.effective_clips(metric)))


def coverage(outcomes: Outcomes) -> Iterator[Figure]:
    """A count of this set of clips, and so without an interval."""
    yield outcomes.figure("coverage", float(outcomes.rows["prediction"].notna().mean()))


def _per_class(outcomes: Outcomes) -> Iterator[Figure]:
    hits, support, predicted = outcomes.tallies.sum(axis=0)
    denominators = {"recall": support, "precision": predicted, "f1": support + predicted - hits}
    for metric, clips in denominators.items():
        yield from outcomes.class_figures(metric, outcomes.rate(metric, clips))


def confidence_figures(outcomes: Outcomes) -> Iterator[Figure]:
    """The mean probability of the answer, over the clips that have one."""
    confidence = calibration.confidence_of(outcomes.rows).to_numpy()
    if (rated := ~np.isnan(confidence)).any():
        outcomes = outcomes.part(rated)
        yield outcomes.figure("mean_confidence", outcomes.mean(confidence[rated], most=1))


def calibration_figures(outcomes: Outcomes) -> Iterator[Figure]:
    """Over the clips that have probabilities."""
    confidence = calibration.confidence_of(outcomes.rows).to_numpy()
    if (rated := ~np.isnan(confidence)).any():
        outcomes, confidence = outcomes.part(rated), confidence[rated]
        yield outcomes.figure("ece", calibration.ece(confidence, outcomes.correct))
        yield outcomes.figure("ece_if_calibrated", calibration.ece_if_calibrated(confidence))
    if rated.any() and (columns := probability_columns(outcomes.rows)):
        known = sorted({*columns, *outcomes.classes})
        probabilities = np.nan_to_num(outcomes.scores(known), copy=False)
        gold = positions(outcomes.classes, known)[outcomes.gold]
        errors = calibration.squared_errors(gold, probabilities)
        yield outcomes.figure("brier", outcomes.mean(errors, most=2))
        yield outcomes.figure(
            "log_loss", outcomes.mean(calibration.log_losses(gold, probabilities))
        )


def _ranking(outcomes: Outcomes) -> Iterator[Figure]:
    """A clip or a label without a score ranks last."""
    if not probability_columns(outcomes.rows):
        return
    scores = np.nan_to_num(outcomes.scores(outcomes.classes), nan=-np.inf, copy=False)
    losses = multilabel.ranking_losses(outcomes.gold, scores)
    yield outcomes.figure("label_ranking_loss", outcomes.mean(losses, most=1))
    blocks = outcomes.blocks % multilabel.MAX_BLOCKS
    whole, left_out = multilabel.average_precisions(outcomes.gold, scores, blocks)
    support = outcomes.tallies.sum(axis=0)[1]

    def interval(value: Any, replicates: np.ndarray, clips: Any) -> Interval:
        estimate = uncertainty.from_replicates(value, replicates, outcomes.folds)
        return uncertainty.rate_interval(estimate, clips)

    macro = interval(whole.mean(), left_out.mean(axis=1), outcomes.effective_clips("macro_f1"))
    yield outcomes.figure("average_precision", macro)
    yield from outcomes.class_figures("average_precision", interval(whole, left_out, support))
