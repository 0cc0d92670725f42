"""Each system's score on each group of clips: those of a speaker, or with one value in a column."""

import math

import pandas as pd

from tonebench.corpora.attributes import group_names
from tonebench.corpora.corpus import MAX_SLICE_VALUES, slices_of
from tonebench.corpora.locate import CorpusSource
from tonebench.errors import InputError
from tonebench.evaluation.mistakes import multilabel_corpora, with_confidence
from tonebench.evaluation.own_columns import ClipFinder
from tonebench.evaluation.predictions import classes_of
from tonebench.evaluation.scoring import label_scores, score_systems
from tonebench.evaluation.selection import Names, only_value, require_predictions, select_rows
from tonebench.metrics import metrics_for
from tonebench.metrics.classification import HEADLINE
from tonebench.records import Record
from tonebench.report.figure_data import GroupScores, aggregate_table, slice_scores, speaker_scores
from tonebench.wording import listing, suggestion

_NAMES = ("group", "fold", "prediction")  # columns of predictions in which a number is no amount


def score_groups(
    record: Record,
    by: str,
    metric: str | None,
    system: Names,
    corpus: CorpusSource | None,
    condition: str | None,
    trained_on: str | None,
) -> tuple[GroupScores, str]:
    """Return the scores by the column `by`, and their metric. `plot.scores_by` has the details."""
    if not isinstance(by, str):
        raise InputError(f"`by` is the name of one column, and not a {type(by).__name__}.")
    finder = None
    names: Names = corpus if isinstance(corpus, str) else None
    if len(record.predictions) or (corpus is not None and names is None):
        finder = ClipFinder(record, corpus)
        names = finder.chosen
    headline = record.scores[record.scores["metric"].isin(HEADLINE)]
    if headline.empty:
        raise InputError(f"This {record.benchmark} result has no scores of classification.")
    overall = select_rows(record, headline, system, names, condition, trained_on)
    name = only_value(overall, "corpus")
    multilabel = name in multilabel_corpora(record)
    metric = _known_metric(metric, multilabel)

    stored = slice_scores(_with_slices(record, overall, metric), by)
    if stored and not (finder and finder.given):
        return _defined(stored, by, metric), metric
    is_plain = condition in (None, "none") and trained_on is None
    if finder is None and is_plain and (by, metric) == ("speaker", "accuracy"):
        speakers = aggregate_table(record, "speakers", system, name)
        if len(speakers):
            return speaker_scores(speakers), metric

    rows = select_rows(record, require_predictions(record), system, name, condition, trained_on)
    assert finder
    unit = overall["grouped_by"].iloc[0]
    rows = _with_column(record, rows.dropna(subset="label"), by, unit, finder)
    return _defined(_score(rows, by, metric, unit, multilabel), by, metric), metric


def undefined(scores: GroupScores) -> list[str]:
    """List the groups for which some system has no score."""
    pairs = [pair for groups in scores.values() for pair in groups.items()]
    return list(dict.fromkeys(name for name, score in pairs if math.isnan(score.value)))


def _known_metric(metric: str | None, multilabel: bool) -> str:
    if metric is None:
        return "micro_f1" if multilabel else "accuracy"
    known = [declared.name for declared in metrics_for("labels" if multilabel else "label")]
    if metric not in known:
        raise InputError(
            f"A group of clips is scored by one of {listing(known)}, not {metric!r}."
            + suggestion(str(metric), known)
        )
    return metric


def _with_slices(record: Record, overall: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return the metric's stored scores, on every slice, of the same evaluations as `overall`."""
    key = ["system", "corpus", "trained_on", "condition"]
    text = dict.fromkeys(key, "str")
    scores = record.scores[record.scores["metric"] == metric].astype(text)
    return scores.merge(overall[key].astype(text).drop_duplicates())


def _with_column(
    record: Record, rows: pd.DataFrame, by: str, unit: str, finder: ClipFinder
) -> pd.DataFrame:
    """Return the rows with the column `by`, which may be one of their clips'."""
    if by == unit:
        return rows.assign(**{by: rows["group"]})
    if by == "confidence":
        return with_confidence(record, rows)
    if by not in rows:
        rows = finder.join(rows)
    if by not in rows:
        columns = list(rows.columns)
        raise InputError(
            f"Neither the clips nor the predictions have a column {by!r}.{suggestion(by, columns)} "
            f"Their columns are: {listing(columns, limit=30)}."
        )
    return rows


def _score(rows: pd.DataFrame, by: str, metric: str, unit: str, multilabel: bool) -> GroupScores:
    """Score each system's groups over the classes of the whole corpus, as a run scores slices."""
    rows = rows.reset_index(drop=True)
    names = rows[by] if by in _NAMES else group_names(rows[by], by)
    classes = classes_of(rows, multilabel)
    scores: GroupScores = {}
    for _, own in rows.groupby("system", sort=False):
        slices = slices_of(own[["id"]].assign(by=names), ["by"])
        if slices.columns.empty:
            raise InputError(
                f"Scores by {by!r} need 2 to {MAX_SLICE_VALUES} different values among the test "
                f"clips, and there are {names[own.index].nunique(dropna=False):,}."
            )
        table = score_systems(
            own, [label_scores], unit, classes=classes, slices=slices, multilabel=multilabel
        )
        scores |= slice_scores(table[table["metric"] == metric], "by")
    return scores


def _defined(scores: GroupScores, by: str, metric: str) -> GroupScores:
    if all(math.isnan(score.value) for groups in scores.values() for score in groups.values()):
        raise InputError(
            f"No {by} has clips of every class, so none has a score for {metric}. Use a metric "
            "that is not an average over classes, such as accuracy."
        )
    return scores
