"""The steps of scoring and ranking systems, which `notebooks/leaderboard.ipynb` joins."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from tonebench.about import DEMO
from tonebench.corpora import own_table, splits
from tonebench.corpora.catalogue import corpus_key
from tonebench.corpora.columns import read_column_names
from tonebench.corpora.legend import read_legend
from tonebench.corpora.locate import load_corpus
from tonebench.corpora.schemes import SchemeSource, apply_scheme, open_scheme
from tonebench.errors import InputError
from tonebench.evaluation.answers import Answers, with_exposures
from tonebench.evaluation.comparison import compare_predictions
from tonebench.evaluation.prediction_files import read_answers
from tonebench.evaluation.predictions import scored_classes
from tonebench.evaluation.recording import stamp_record, system_provenance
from tonebench.evaluation.sources import named_corpora, named_sources, on_disk
from tonebench.metrics.classification import HEADLINE, MULTILABEL_HEADLINE
from tonebench.protocols import holdout
from tonebench.protocols.leaderboard import scores as board_results
from tonebench.protocols.leaderboard.board import Board, Gold, make_board
from tonebench.protocols.leaderboard.ranking import rank_systems
from tonebench.records import Finding, Record
from tonebench.tables.documents import Pairs
from tonebench.wording import listing

__all__ = ["align", "compare", "entrants", "load", "predict", "rank", "read", "record", "score"]

_SIMULATED = Finding(
    "not_comparable",
    "warning",
    "demo",
    "The demo's votes and prediction files are simulated stand-ins.",
)


def entrants(corpus: Any, predictions: Any, systems: Sequence[str]) -> tuple[Any, Sequence[str]]:
    """The prediction files and live systems to rank. Given none, the demo brings its own."""
    if systems or named_sources(predictions, on_disk):
        return predictions, systems
    if not all(_is_demo(source) for _, source in _corpora(corpus)):
        raise InputError("There is nothing to score. Give prediction files, or systems to run.")
    return sorted(DEMO.glob("predictions/*.csv")), ["acoustic"]


def load(
    corpus: Any,
    scheme: SchemeSource = "own",
    *,
    columns: Pairs = None,
    legend: Pairs = None,
    audio: bool = False,
    split: str | os.PathLike[str] | None = None,
) -> list[Gold]:
    """One corpus or several, each in the scheme's classes. `audio` is for live systems."""
    opened = open_scheme(scheme)
    names = read_column_names(columns, own_table.OPTION, own_table.ROLES)
    reading = own_table.LoadOptions(audio, names, read_legend(legend), split)
    golds: list[Gold] = []
    for name, source in _corpora(corpus):
        loaded = load_corpus(source, reading)
        if _is_demo(source):
            loaded = replace(loaded, findings=(_SIMULATED, *loaded.findings))
        loaded = loaded.renamed(name) if name else loaded
        if any(corpus_key(gold.corpus.name) == corpus_key(loaded.name) for gold in golds):
            raise InputError(f"Two corpora are named {loaded.name!r}. Rename one: NAME=CORPUS.")
        golds.append(Gold(loaded, opened, apply_scheme(loaded, opened)))
    return golds


def _is_demo(source: Any) -> bool:
    return isinstance(source, str) and source == "demo"


def _corpora(corpus: Any) -> list[tuple[str, Any]]:
    named = named_corpora(corpus)
    if not named:
        raise InputError("Name at least one corpus.")
    return named


def read(
    predictions: Any, data: Sequence[Gold], *, columns: Pairs = None, legend: Pairs = None
) -> list[Answers]:
    """Each system's answers in the files, joined to the clips of the corpus that they are about."""
    corpora, merged = [gold.corpus for gold in data], list(data[0].scheme.classes())
    return read_answers(predictions, corpora, columns, read_legend(legend), merged)


def predict(
    systems: Sequence[str],
    data: Sequence[Gold],
    split: str | os.PathLike[str] = splits.DEFAULT,
    *,
    seed: int = 0,
) -> list[Answers]:
    """Run live systems on each corpus, trained and tested as in the holdout."""
    if not systems:
        return []
    holdout.open_systems(systems)  # refuse a misspelt one before any audio is read
    answers = []
    for checked in [holdout.audit(gold.labelled, split, seed=seed) for gold in data]:
        candidates = holdout.open_systems(systems)
        predictions = holdout.predict(candidates, checked, seed=seed)
        for system in candidates:
            rows = predictions[predictions["system"] == system.name]
            tested = checked.clips[checked.clips["id"].isin(rows["id"])]
            answers.append(
                Answers(
                    system.name,
                    checked.corpus.name,
                    rows,
                    system_provenance(system) | {"split": checked.provenance()["split"]},
                    [*checked.findings, *system.findings(checked, tested)],
                    exposure=system.exposure(checked),
                    classes=tuple(scored_classes(rows)),
                    own_clips=True,
                )
            )
    return answers


def align(
    data: Sequence[Gold],
    answers: Sequence[Answers],
    *,
    exposure: Pairs = None,
    subset: Pairs = None,
    shared_clips: bool = False,
    seed: int = 0,
) -> list[Board]:
    """A board for each corpus, on which every system has a row for every clip."""
    splits.check_seed(seed)
    answers = with_exposures(answers, exposure)
    return [
        make_board(
            gold, [a for a in answers if a.corpus == gold.corpus.name], subset, shared_clips, seed
        )
        for gold in data
    ]


def score(boards: Sequence[Board]) -> pd.DataFrame:
    """Every metric that the labels and the answers allow, with its interval."""
    return pd.concat(map(board_results.scores, boards), ignore_index=True)


def compare(boards: Sequence[Board]) -> pd.DataFrame:
    """Paired differences within each corpus, corrected for the number of pairs."""
    tables = [
        compare_predictions(board_results.labelled(board, ranked_only=True), board.multilabel)
        for board in boards
    ]
    return pd.concat(tables, ignore_index=True)


def rank(
    boards: Sequence[Board], scores: pd.DataFrame, comparisons: pd.DataFrame, by: str | None = None
) -> pd.DataFrame:
    """A row for each ranked system, by UAR unless told otherwise; with several labels, macro-F1."""
    tables = []
    for board in boards:
        allowed = MULTILABEL_HEADLINE if board.multilabel else HEADLINE
        if (metric := by or allowed[0]) not in allowed:
            raise InputError(f"{board.name} is ranked by one of {listing(allowed)}, not {by!r}.")
        own, pairs = (
            table[(table["corpus"] == board.name) & (table["metric"] == metric)]
            for table in (scores[scores["slice"] == "all"], comparisons)
        )
        ranked = [entrant.name for entrant in board.entrants if entrant.ranked]
        tables.append(rank_systems(own[own["system"].isin(ranked)], pairs))
    return pd.concat(tables, ignore_index=True)


def record(
    boards: Sequence[Board],
    scores: pd.DataFrame,
    comparisons: pd.DataFrame,
    ranks: pd.DataFrame,
    *,
    parameters: Mapping[str, Any],
) -> Record:
    """Gather the run with its provenance. `parameters` are the notebook's."""
    tables: dict[str, list[pd.DataFrame]] = {"ranks": [ranks]}
    for board in boards:
        for name, table in board_results.tables(board).items():
            tables.setdefault(name, []).append(table.assign(corpus=board.name))
    corpora = {board.name: board_results.provenance(board) for board in boards}
    rows = pd.concat(e.predictions for board in boards for e in board.entrants)
    run = Record(
        provenance={"corpora": corpora},
        findings=[finding for board in boards for finding in board.findings],
        scores=scores,
        comparisons=comparisons,
        tables={name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()},
        predictions=rows.reset_index(drop=True),
    )
    return stamp_record(run, "leaderboard", parameters)
