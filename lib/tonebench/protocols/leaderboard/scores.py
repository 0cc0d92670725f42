"""The scores, comparisons, ranks and aggregate tables of one corpus's leaderboard."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tonebench.corpora.corpus import class_table, corpus_provenance, grouped_by, slices_of, votes_of
from tonebench.evaluation import scoring
from tonebench.evaluation.comparison import compare_predictions
from tonebench.evaluation.predictions import retrained_folds
from tonebench.evaluation.recording import aggregate_tables
from tonebench.evaluation.scorer import Scorer
from tonebench.labels import SHARED_SEVEN
from tonebench.metrics import METRICS, classification, declare, uncertainty
from tonebench.protocols.leaderboard.alignment import Leaderboard
from tonebench.records import Json, ScoreRow, comparison_table
from tonebench.tables import map_distinct

KNOWN_CLASSES = "classes:known"  # the slice of clips whose class a system can predict

# The figures that oruk-bench would print, whose conventions differ from tonebench's.
declare("oruk_accuracy", "oruk-bench accuracy")
declare("oruk_macro_f1", "oruk-bench macro-F1")
declare("oruk_weighted_f1", "oruk-bench weighted F1")
ORUK_METRICS = ("oruk_accuracy", "oruk_macro_f1", "oruk_weighted_f1")


def score_leaderboard(board: Leaderboard) -> pd.DataFrame:
    """Score each system on all classes, on those it knows, on votes, and as oruk-bench would."""
    multilabel = board.corpus.multilabel
    unit = grouped_by(board.clips)
    slices = slices_of(board.clips)
    votes = _votes(board)
    tables = []
    for entry in board.entries:
        rows = _labelled(entry.rows)
        scores = scoring.score_predictions(
            rows, unit, entry.exposure, slices=slices, multilabel=multilabel
        )
        tables.append(scores)
        known = board.known_classes(entry)
        if 1 < len(known) < len(board.classes):
            known_rows = rows if multilabel else rows[rows["label"].isin(known)]
            scores = scoring.score_systems(
                known_rows,
                [scoring.label_scores],
                unit,
                entry.exposure,
                classes=known,
                multilabel=multilabel,
            )
            tables.append(scores.assign(slice=KNOWN_CLASSES))
        if len(votes):
            tables.append(scoring.score_against_votes(entry.rows, votes, unit, entry.exposure))
        if board.classes and not multilabel and set(board.classes) <= {*SHARED_SEVEN, "calm"}:
            tables.append(_score_as_oruk(rows, unit, entry.exposure, slices))
    return pd.concat(tables, ignore_index=True)


def _labelled(rows: pd.DataFrame) -> pd.DataFrame:
    """Leave out the clips that have only votes, and copy nothing if there are none."""
    return rows.dropna(subset="label") if "label" in rows and rows["label"].hasnans else rows


def _votes(board: Leaderboard) -> pd.DataFrame:
    """Return votes by clip id. A multilabel corpus has none: they are not shares of one choice."""
    if board.corpus.targets:
        return pd.DataFrame()
    votes = votes_of(board.clips).set_axis(board.clips["id"])
    return votes[:0] if board.corpus.multilabel else votes[votes.sum(axis="columns") > 0]


def _score_as_oruk(
    rows: pd.DataFrame, unit: str, exposure: str, slices: pd.DataFrame
) -> pd.DataFrame:
    """Count calm, a missing prediction and one outside oruk-bench's seven classes as neutral."""

    def to_seven(labels: pd.Series) -> pd.Series:
        return map_distinct(labels.fillna(""), lambda c: c if c in SHARED_SEVEN else "neutral")

    rows = rows.assign(label=to_seven(rows["label"]), prediction=to_seven(rows["prediction"]))
    return scoring.score_systems(
        rows, [_oruk_scores], unit, exposure, classes=list(SHARED_SEVEN), slices=slices
    )


def _oruk_scores(scorer: Scorer) -> Iterator[ScoreRow]:
    _, support, predicted = scorer.tallies.sum(axis=0)

    def macro_f1(tallies: np.ndarray) -> np.ndarray:
        """Average over the labelled and the predicted classes. One only predicted scores 0."""
        classes = np.count_nonzero(support + predicted)
        return classification.f1(tallies)[..., support > 0].sum(axis=-1) / classes

    statistics = (classification.accuracy, macro_f1, classification.weighted_f1)
    for metric, statistic in zip(ORUK_METRICS, statistics, strict=True):
        own_metric = metric.removeprefix("oruk_")
        sizes = scorer.block_sizes(own_metric)
        estimate = uncertainty.jackknife(statistic, scorer.tallies, sizes, scorer.folds)
        clips = scorer.effective_clips(own_metric)
        yield scorer.row(metric, uncertainty.rate_interval(estimate, clips))


def compare_ranked(board: Leaderboard) -> pd.DataFrame:
    """Compare every pair of the systems that are ranked."""
    ranked = [entry.rows for entry in board.entries if entry.system not in board.unranked]
    if not ranked:
        return comparison_table()
    rows = _labelled(pd.concat(ranked, ignore_index=True))
    return compare_predictions(rows, board.corpus.multilabel)


def rank_systems(scores: pd.DataFrame, comparisons: pd.DataFrame) -> pd.DataFrame:
    """Rank by one metric: `scores` has its row for each system, and `comparisons` for each pair.

    Going down the scores, a system shares the rank above unless one that holds it is significantly
    better. It may still be close to the last of those, so `beaten_by` names every better system.
    """
    is_rising = all(METRICS[name].higher_is_better for name in scores["metric"])
    wins = set()  # as (better, worse)
    for pair in comparisons.itertuples():
        if pair.significant:
            other = pair.versus["system"]
            wins.add(
                (pair.system, other) if (pair.difference > 0) == is_rising else (other, pair.system)
            )

    ordered = scores.sort_values(["value", "system"], ascending=[not is_rising, True])
    systems = list(ordered["system"])
    ranks: list[int] = []
    beaten_by = []
    for place, system in enumerate(systems):
        holders = systems[ranks[-1] - 1 : place] if ranks else []
        is_apart = any((other, system) in wins or (system, other) in wins for other in holders)
        ranks.append(ranks[-1] if holders and not is_apart else place + 1)
        beaten_by.append([other for other in systems if (other, system) in wins])
    table = ordered[["corpus", "system", "metric", "value", "low", "high", "exposure"]]
    gap = _detectable_gap(ordered, comparisons)
    return table.assign(rank=ranks, beaten_by=beaten_by, detectable_gap=gap)


def _detectable_gap(scores: pd.DataFrame, comparisons: pd.DataFrame) -> float:
    """Estimate the smallest gap that these data would reliably detect, from the median margin."""
    margins = []
    for pair in comparisons.itertuples():
        margin = max(pair.high - pair.difference, pair.difference - pair.low)
        if margin > 0:  # equal predictions have no margin, which says nothing about the data
            margins.append(margin)
    if not margins:
        return np.nan
    groups = int(scores["groups"].iloc[0])
    return uncertainty.detectable_gap(float(np.median(margins)), groups, len(comparisons))


def leaderboard_tables(board: Leaderboard) -> dict[str, pd.DataFrame]:
    """Count what the report's figures need."""
    tables = {"classes": class_table(_labelled(board.clips), board.corpus.multilabel)}
    if not board.corpus.multilabel:
        rows = pd.concat([entry.rows for entry in board.entries], ignore_index=True)
        tables |= aggregate_tables(_labelled(rows), grouped_by(board.clips))
    votes = _votes(board)
    if len(votes):
        tables["soft_references"] = scoring.vote_baselines(votes)
    if board.thresholds:
        tables["thresholds"] = pd.concat(board.thresholds)
    return tables


def leaderboard_provenance(board: Leaderboard) -> Json:
    """Describe the corpus, the scheme and the systems for results.json."""
    corpus = corpus_provenance(board.corpus, board.clips)
    corpus["by_position"] = board.corpus.by_position
    systems = {}
    for entry in board.entries:
        scored = {"classes": board.known_classes(entry), "folds": retrained_folds(entry.rows)}
        systems[entry.system] = entry.provenance | scored
    return {"corpus": corpus, "scheme": board.scheme.provenance(), "systems": systems}
