"""From a table of predictions to the table of scores."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from tonebench.evaluation.predictions import (
    classes_of,
    confidence_of,
    key_of,
    probability_columns,
    rated_targets,
)
from tonebench.evaluation.rating_scores import rating_scores
from tonebench.evaluation.scorer import Scorer
from tonebench.metrics import calibration, metrics_for, soft, uncertainty
from tonebench.metrics.multilabel import MAX_BLOCKS, average_precisions, ranking_losses
from tonebench.records import ScoreRow, score_table
from tonebench.tables import positions

ScoreFunction = Callable[[Scorer], Iterator[ScoreRow]]
_SLICE_COLUMNS = ["label", "prediction", "group", "condition", "status", "tied"]


def score_predictions(
    predictions: pd.DataFrame,
    grouped_by: str,
    exposure: str = "in-distribution",
    *,
    slices: pd.DataFrame | None = None,
    multilabel: bool = False,
    extra: Sequence[ScoreFunction] = (),
) -> pd.DataFrame:
    """Compute every standard score of each system on one corpus, and any `extra` ones."""
    of_probabilities = ranking_scores if multilabel else calibration_scores
    return score_systems(
        predictions,
        [label_scores],
        grouped_by,
        exposure,
        slices=slices,
        unsliced=[coverage_scores, of_probabilities, *extra, class_scores],
        multilabel=multilabel,
    )


def score_systems(
    predictions: pd.DataFrame,
    functions: Sequence[ScoreFunction],
    grouped_by: str,
    exposure: str = "in-distribution",
    *,
    classes: list[str] | None = None,
    slices: pd.DataFrame | None = None,
    unsliced: Sequence[ScoreFunction] = (),
    multilabel: bool = False,
) -> pd.DataFrame:
    """Compute chosen scores of each system on one corpus. Ratings always get all of theirs.

    Args:
        predictions: A row for each system and clip.
        functions: The scores to compute on all clips, and on each slice.
        grouped_by: What the `group` column holds, such as `speaker`.
        exposure: The systems' exposure to the corpus, unless their rows state it.
        classes: The one class set of every score, slice and replicate. By default, the labels'.
        slices: A row for each clip id, and a column for each attribute, such as `sex`.
        unsliced: Further scores, to compute on all clips only.
        multilabel: Whether a clip has several labels.

    Returns:
        A row for each score.
    """
    if classes is None:
        classes = classes_of(predictions, multilabel)
    scores = []
    for _, rows in predictions.groupby("system", sort=False):
        shared = shared_fields(rows, grouped_by, exposure)
        if rated_targets(rows):
            masks = _slice_masks(rows, slices)
            scores += [shared | score for score in rating_scores(rows, grouped_by, masks)]
            continue
        scorer = Scorer(rows, classes, multilabel=multilabel)
        for function in (*functions, *unsliced):
            scores += [shared | score for score in function(scorer)]
        for name, members in _slices(rows, slices, confidence_scores in functions):
            sliced = Scorer(members, classes, multilabel=multilabel, folds=scorer.folds)
            for function in functions:
                scores += [shared | score | {"slice": name} for score in function(sliced)]
    return score_table(scores)


def shared_fields(
    rows: pd.DataFrame, grouped_by: str, exposure: str = "in-distribution"
) -> ScoreRow:
    """Return what all scores of one system's rows share. An exposure in the rows comes first."""
    stated = rows.iloc[0].get("exposure")
    if isinstance(stated, str):
        exposure = stated
    return {**key_of(rows), "grouped_by": grouped_by, "exposure": exposure}


def _slice_masks(
    rows: pd.DataFrame, slices: pd.DataFrame | None
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each slice's name, and which of the rows are in it."""
    if slices is None or slices.columns.empty:
        return
    attributes = slices.take(positions(rows["id"], slices.index))
    for column, values in attributes.items():
        codes, names = pd.factorize(values, sort=True)
        for code, name in enumerate(names):
            yield f"{column}:{name}", codes == code


def _slices(
    rows: pd.DataFrame, slices: pd.DataFrame | None, with_confidence: bool
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each slice's name and rows, without the probabilities, which are costly to copy."""
    if slices is None or slices.columns.empty:
        return
    attributes = slices.take(positions(rows["id"], slices.index))
    narrow = rows.filter(_SLICE_COLUMNS)
    if with_confidence:
        narrow = narrow.assign(confidence=confidence_of(rows))
    for column, values in attributes.items():
        for value, members in narrow.groupby(values.array):
            yield f"{column}:{value}", members


def label_scores(scorer: Scorer) -> Iterator[ScoreRow]:
    """UAR, accuracy, the F1 averages, and whatever else is declared for predicted labels."""
    for metric in metrics_for("labels" if scorer.multilabel else "label"):
        yield scorer.score(metric.name)


def coverage_scores(scorer: Scorer) -> Iterator[ScoreRow]:
    """The share of clips with a prediction. It only counts these clips, so it has no interval."""
    yield scorer.row("coverage", float(scorer.rows["prediction"].notna().mean()))


def class_scores(scorer: Scorer) -> Iterator[ScoreRow]:
    """Each class's recall, precision and F1."""
    hits, support, predicted = scorer.tallies.sum(axis=0)
    trials = {"precision": predicted, "f1": support + predicted - hits}
    for metric in metrics_for("class"):
        interval = scorer.interval(metric.name, trials.get(metric.name, support))
        yield from scorer.class_rows(metric.name, interval)


def confidence_scores(scorer: Scorer) -> Iterator[ScoreRow]:
    """The mean probability of the prediction, over the clips that have one."""
    confidence = confidence_of(scorer.rows).to_numpy()
    known = ~np.isnan(confidence)
    if known.any():
        yield scorer.subset(known).mean("mean_confidence", confidence[known])


def calibration_scores(scorer: Scorer) -> Iterator[ScoreRow]:
    """ECE, the Brier score and log loss, over the clips that have probabilities."""
    confidence = confidence_of(scorer.rows).to_numpy()
    known = ~np.isnan(confidence)
    if not known.any():
        return
    scorer = scorer.subset(known)
    confidence = confidence[known]
    yield scorer.row("ece", calibration.ece(confidence, scorer.correct))
    yield scorer.row("ece_if_calibrated", calibration.ece_if_calibrated(confidence))

    if columns := probability_columns(scorer.rows):
        classes = sorted({*columns, *scorer.classes})
        probabilities = np.nan_to_num(scorer.probabilities(classes), copy=False)
        y_true = positions(scorer.classes, classes)[scorer.y_true]
        for metric in metrics_for("probabilities"):
            yield scorer.mean(metric.name, metric(y_true, probabilities))


def ranking_scores(scorer: Scorer) -> Iterator[ScoreRow]:
    """Ranking loss and average precision. A clip or a label without a score ranks last."""
    if not probability_columns(scorer.rows):
        return
    scores = np.nan_to_num(scorer.probabilities(scorer.classes), nan=-np.inf, copy=False)
    yield scorer.mean("label_ranking_loss", ranking_losses(scorer.y_true, scores))

    values, replicates = average_precisions(scorer.y_true, scores, scorer.blocks % MAX_BLOCKS)
    support = np.zeros(replicates.shape)
    np.add.at(support, np.arange(len(scorer.tallies)) % MAX_BLOCKS, scorer.block_sizes("recall"))
    sizes = support @ scorer.class_weights("macro_f1")
    macro = uncertainty.from_replicates(values.mean(), replicates.mean(axis=1), sizes, scorer.folds)
    interval = uncertainty.rate_interval(macro, scorer.effective_clips("macro_f1"))
    yield scorer.row("average_precision", interval)
    per_class = uncertainty.from_replicates(values, replicates, support, scorer.folds)
    interval = uncertainty.rate_interval(per_class, scorer.support)
    yield from scorer.class_rows("average_precision", interval)


def score_against_votes(
    predictions: pd.DataFrame,
    votes: pd.DataFrame,
    grouped_by: str,
    exposure: str = "in-distribution",
) -> pd.DataFrame:
    """Score probabilities against `votes`, which has a row per clip id and a column per class."""
    function = partial(_vote_scores, votes)
    return score_systems(predictions, [function], grouped_by, exposure, classes=list(votes.columns))


def _vote_scores(votes: pd.DataFrame, scorer: Scorer) -> Iterator[ScoreRow]:
    clips = positions(scorer.rows["id"], votes.index)
    scorer = scorer.subset(clips >= 0)
    predicted = _distributions(scorer, list(votes.columns))
    classes = len(votes.columns)
    shares = np.zeros_like(predicted)
    shares[:, :classes] = soft.to_shares(votes.to_numpy(float)[clips[clips >= 0]])
    for metric, values in soft.distances(shares, predicted, classes).items():
        yield scorer.mean(metric, values)
    floored = ((shares > 0) & (predicted < soft.KL_FLOOR)).any(axis=1)
    yield scorer.row("kl_floored", float(floored.mean()))


def _distributions(scorer: Scorer, voted: list[str]) -> np.ndarray:
    """A bare prediction is certain. The last column, which has no votes, takes any other one."""
    unvoted = [name for name in probability_columns(scorer.rows) if name not in voted]
    classes = voted + unvoted
    predicted = np.nan_to_num(scorer.probabilities(classes), copy=False)
    predicted = np.pad(predicted, ((0, 0), (0, 1)))
    bare = np.flatnonzero(~predicted.any(axis=1))
    predicted[bare, positions(scorer.rows["prediction"], classes)[bare]] = 1
    return soft.to_shares(predicted)


def vote_baselines(votes: pd.DataFrame) -> pd.DataFrame:
    """Score two constant predictions against the votes: every class alike, and the mean vote."""
    shares = soft.to_shares(votes.to_numpy(float))
    classes = len(votes.columns)
    constants = {"uniform": np.full(classes, 1 / classes), "mean": shares.mean(axis=0)}
    rows = []
    for name, constant in constants.items():
        distances = soft.distances(shares, constant[None], classes)
        rows.append({"reference": name} | {key: value.mean() for key, value in distances.items()})
    return pd.DataFrame(rows)
