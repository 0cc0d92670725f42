"""The scores, aggregate tables and provenance of one corpus of a leaderboard."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from tonebench.corpora.corpus import class_table, corpus_provenance, slices_of, votes_of
from tonebench.evaluation.predictions import retrained_folds
from tonebench.evaluation.recording import aggregate_tables
from tonebench.evaluation.scoring import (
    label_scores,
    score_against_votes,
    score_predictions,
    score_systems,
    vote_baselines,
)
from tonebench.protocols.leaderboard import oruk
from tonebench.protocols.leaderboard.board import Board, Entrant

KNOWN_CLASSES = "classes:known"  # the slice of clips whose class a system can answer


def labelled(board: Board, ranked_only: bool = False) -> pd.DataFrame:
    """All systems' rows for the clips that have a label, and not only votes."""
    rows = [e.predictions for e in board.entrants if e.ranked or not ranked_only]
    return _with_label(pd.concat(rows or [board.entrants[0].predictions[:0]], ignore_index=True))


def _with_label(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.dropna(subset="label") if rows["label"].hasnans else rows


def _votes(board: Board) -> pd.DataFrame:
    """Empty where a clip has several labels, since those are not shares of one choice."""
    votes = votes_of(board.clips).set_axis(board.clips["id"])
    return votes[(votes.sum(axis="columns") > 0) & (not board.multilabel)]


def scores(board: Board) -> pd.DataFrame:
    slices, votes = slices_of(board.clips), _votes(board)
    tables = (table for e in board.entrants for table in _scores(board, e, slices, votes))
    return pd.concat(tables, ignore_index=True)


def _scores(
    board: Board, entrant: Entrant, slices: pd.DataFrame, votes: pd.DataFrame
) -> Iterator[pd.DataFrame]:
    rows, how = _with_label(entrant.predictions), (board.grouped_by, entrant.exposure)
    yield score_predictions(rows, *how, slices=slices, multilabel=board.multilabel)
    if 1 < len(entrant.known) < len(board.classes):
        own = rows if board.multilabel else rows[rows["label"].isin(entrant.known)]
        table = score_systems(
            own, [label_scores], *how, classes=entrant.known, multilabel=board.multilabel
        )
        yield table.assign(slice=KNOWN_CLASSES)
    if len(votes):
        yield score_against_votes(entrant.predictions, votes, *how)
    if oruk.can_score(board.classes) and not board.multilabel:
        yield oruk.score_as_oruk(rows, *how, slices)


def tables(board: Board) -> dict[str, pd.DataFrame]:
    found = {"classes": class_table(_with_label(board.clips), board.multilabel)}
    if not board.multilabel:
        found |= aggregate_tables(labelled(board), board.grouped_by)
    if len(votes := _votes(board)):
        found["soft_references"] = vote_baselines(votes)
    if thresholds := [e.thresholds for e in board.entrants if len(e.thresholds)]:
        found["thresholds"] = pd.concat(thresholds)
    return found


def provenance(board: Board) -> dict[str, Any]:
    corpus = board.gold.corpus
    return {
        "corpus": corpus_provenance(corpus, board.clips) | {"by_position": corpus.by_position},
        "scheme": board.gold.scheme.provenance(),
        "systems": {
            e.name: e.provenance | {"classes": e.known, "folds": retrained_folds(e.predictions)}
            for e in board.entrants
        },
    }
