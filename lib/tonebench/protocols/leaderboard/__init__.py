"""The steps of scoring and ranking systems, which `notebooks/leaderboard.ipynb` joins.

The examples build on each other, in the notebook's order.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from tonebench.about import DEMO
from tonebench.corpora import own_table, splits
from tonebench.corpora.catalogue import corpus_key
from tonebench.corpora.columns import read_column_names
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.legend import read_legend
from tonebench.corpora.locate import CorpusSource, load_corpus
from tonebench.corpora.scales import (
    Scales,
    declare_corpus_scales,
)
from tonebench.corpora.schemes import SchemeSource, apply_scheme, open_scheme
from tonebench.corpora.targets import Targets, read_targets
from tonebench.errors import InputError
from tonebench.evaluation.prediction_files import (
    PredictionSources,
    read_predictions,
)
from tonebench.evaluation.predictions import scored_classes
from tonebench.evaluation.recording import stamp_record, system_provenance, without_unused
from tonebench.evaluation.sources import Corpora, named_corpora, named_sources, on_disk
from tonebench.evaluation.system_predictions import SystemPredictions
from tonebench.metrics.classification import headline_metrics
from tonebench.metrics.ratings import RANKABLE
from tonebench.protocols import holdout
from tonebench.protocols.holdout.arguments import require_same_targets
from tonebench.protocols.leaderboard.alignment import (
    Leaderboard,
    align_systems,
    declare_exposures,
    declare_scales,
)
from tonebench.protocols.leaderboard.checks import check_assumed_fixed
from tonebench.protocols.leaderboard.scores import (
    compare_ranked,
    leaderboard_provenance,
    leaderboard_tables,
    rank_systems,
    score_leaderboard,
)
from tonebench.records import Finding, Record
from tonebench.tables.documents import Pairs
from tonebench.wording import listing

__all__ = ["align", "compare", "entrants", "load", "predict", "rank", "read", "record", "score"]


def entrants(
    corpus: Corpora, predictions: PredictionSources, systems: Sequence[str], target: Targets = None
) -> tuple[PredictionSources, Sequence[str]]:
    """Decide what to rank. Given nothing, the demo brings two files and the acoustic baseline.

    Args:
        corpus: The corpora, as for `load`.
        predictions: Files of predictions, as for `read`.
        systems: Systems to run here, as for `predict`.
        target: As for `load`. With ratings, the demo brings two systems and no files.

    Returns:
        The files, and the systems.

    Example:
        ```python
        files, systems = leaderboard.entrants("demo", [], [])
        ```
    """
    if systems or named_sources(predictions, on_disk):
        return predictions, systems
    if not all(_is_demo(source) for _, source in _require_corpora(corpus)):
        raise InputError("There is nothing to score. Give prediction files, or systems to run.")
    if read_targets(target):
        return [], ["acoustic", "mfcc"]
    return sorted(DEMO.glob("predictions/*.csv")), ["acoustic"]


def load(
    corpus: Corpora,
    scheme: SchemeSource = "own",
    *,
    columns: Pairs = None,
    legend: Pairs = None,
    audio: bool = False,
    split: str | os.PathLike[str] | None = None,
    target: Targets = None,
    corpus_scale: Scales = None,
) -> list[Leaderboard]:
    """Read the true labels of one corpus or several, in the classes of a scheme.

    Args:
        corpus: A name, a folder, a table's file or a DataFrame; or a list, or a mapping from names.
        scheme: Which classes to merge or drop: a built-in scheme's name, a file or a mapping.
        columns: ROLE=NAME, where a table of labels has unusual column names.
        legend: The classes of numbers, such as `angry,sad` from 0, or `1=angry,2=sad`.
        audio: Whether the clips need audio files, as they do for `predict`.
        split: With `emobox` or a folder of its manifests, a catalogued corpus gets their labels.
        target: The columns of ratings to predict, in place of classes. A table with arousal,
            valence or dominance and no labels needs none.
        corpus_scale: The scale of those ratings, such as `1..7`, or NAME=1..7 for one corpus.

    Returns:
        A leaderboard for each corpus, with its `clips` and no systems yet.

    Example:
        ```python
        data = leaderboard.load("demo", audio=True)
        ```
    """
    label_scheme = open_scheme(scheme)
    headers = read_column_names(columns, own_table.OPTION, own_table.ROLES)
    options = own_table.LoadOptions(
        audio, headers, read_legend(legend), split, targets=read_targets(target)
    )
    originals: list[Corpus] = []
    for name, source in _require_corpora(corpus):
        original = load_corpus(source, options)
        if _is_demo(source):
            message = "The demo's votes and prediction files are simulated stand-ins."
            if original.targets:
                message = "The demo's ratings are simulated stand-ins."
            simulated = Finding("not_comparable", "warning", "demo", message)
            original = replace(original, findings=(simulated, *original.findings))
        if name:
            original = original.renamed(name)
        if any(corpus_key(other.name) == corpus_key(original.name) for other in originals):
            raise InputError(f"Two corpora are named {original.name!r}. Rename one: NAME=CORPUS.")
        originals.append(original)
    require_same_targets(originals)

    boards = []
    for original in declare_corpus_scales(originals, corpus_scale):
        relabelled = apply_scheme(original, label_scheme)
        boards.append(Leaderboard(relabelled, original, label_scheme, relabelled.clips))
    return boards


def _is_demo(source: CorpusSource) -> bool:
    return isinstance(source, str) and source == "demo"


def _require_corpora(corpus: Corpora) -> list[tuple[str, CorpusSource]]:
    if corpora := named_corpora(corpus):
        return corpora
    raise InputError("Name at least one corpus.")


def read(
    predictions: PredictionSources,
    data: Sequence[Leaderboard],
    *,
    columns: Pairs = None,
    legend: Pairs = None,
) -> list[SystemPredictions]:
    """Read files of predictions, and join their rows to the clips that they are about.

    Args:
        predictions: A file, a run's folder, a DataFrame or a Series indexed by id; or a list of
            them, or a mapping from names. The name NAME@CORPUS ties a file to one corpus.
        data: What `load` returns.
        columns: ROLE=NAME, where a file has unusual column names.
        legend: The classes of numbers, as for `load`.

    Returns:
        For each system and corpus, its `rows` and its `provenance`.

    Example:
        ```python
        entries = leaderboard.read(files, data)
        ```
    """
    corpora = [board.original for board in data]
    scheme_classes = list(data[0].scheme.classes())
    return read_predictions(predictions, corpora, columns, read_legend(legend), scheme_classes)


def predict(
    systems: Sequence[str],
    data: Sequence[Leaderboard],
    split: str | os.PathLike[str] = splits.DEFAULT,
    *,
    seed: int = 0,
) -> list[SystemPredictions]:
    """Train and test systems on each corpus, as the holdout does.

    Args:
        systems: Each is text in a form from `tonebench.available("systems")`.
        data: What `load` returns, with audio.
        split: `speakers:K`, `speakers:all`, `random:K`, `column`, `emobox`, or an EmoBox folder.
        seed: The seed of the folds and of every fit.

    Returns:
        A list like that of `read`, to which it can be added.

    Example:
        ```python
        entries += leaderboard.predict(systems, data)
        ```
    """
    if not systems:
        return []
    opened = holdout.open_systems(systems)  # refuse a misspelt one before any audio is read
    audits = [holdout.audit(board.corpus, split, seed=seed, systems=opened) for board in data]
    entries = []
    for audit in audits:
        opened = holdout.open_systems(systems)
        predictions = holdout.predict(opened, audit, seed=seed)
        for system in opened:
            rows = predictions[predictions["system"] == system.name]
            tested = audit.clips[audit.clips["id"].isin(rows["id"])]
            entry = SystemPredictions(
                system.name,
                audit.corpus.name,
                rows,
                system_provenance(system) | {"split": audit.provenance()["split"]},
                [*audit.findings, *system.findings(audit, tested)],
                exposure=system.exposure(audit),
                classes=tuple(scored_classes(rows)),
                defines_test_set=True,
            )
            entries.append(entry)
    return entries


def align(
    data: Sequence[Leaderboard],
    answers: Sequence[SystemPredictions],
    *,
    exposure: Pairs = None,
    subset: Pairs = None,
    shared_clips: bool = False,
    seed: int = 0,
    scale: Scales = None,
) -> list[Leaderboard]:
    """Put all systems of a corpus on the same clips and classes. A missing prediction is wrong.

    Args:
        data: What `load` returns.
        answers: What `read` and `predict` return.
        exposure: SYSTEM=KIND, which is `in-distribution`, `cross-corpus` or `zero-shot`.
        subset: COLUMN=VALUE, to score only those clips, such as `split=test`.
        shared_clips: Whether to score only the clips for which every system has a row.
        seed: The seed of the folds in which multilabel thresholds are fitted.
        scale: That of the ratings in the files, such as `0..1`, or NAME=0..1 for one system.

    Returns:
        A leaderboard for each corpus, with its `clips`, its systems' `entries`, and `findings`.

    Example:
        ```python
        leaderboards = leaderboard.align(data, entries, exposure="simulated-careful=zero-shot")
        ```
    """
    splits.check_seed(seed)
    entries = declare_exposures(answers, exposure)
    entries = declare_scales(entries, scale, data[0].corpus.targets)
    boards = []
    for board in data:
        on_corpus = [entry for entry in entries if entry.corpus == board.corpus.name]
        boards.append(align_systems(board, on_corpus, subset, shared_clips, seed))
    return boards


def score(boards: Sequence[Leaderboard]) -> pd.DataFrame:
    """Compute every metric that the labels and the predictions allow.

    Args:
        boards: What `align` returns.

    Returns:
        A row for each score, with its `value` and the ends of its 95% interval, `low` and `high`.

    Example:
        ```python
        scores = leaderboard.score(leaderboards)
        ```
    """
    return pd.concat(map(score_leaderboard, boards), ignore_index=True)


def compare(boards: Sequence[Leaderboard]) -> pd.DataFrame:
    """Test the paired differences within each corpus, corrected for the number of pairs.

    Args:
        boards: What `align` returns.

    Returns:
        A row for each pair and headline metric, with its `difference`, interval and `p`.

    Example:
        ```python
        comparisons = leaderboard.compare(leaderboards)
        ```
    """
    return pd.concat(map(compare_ranked, boards), ignore_index=True)


def rank(
    boards: Sequence[Leaderboard],
    scores: pd.DataFrame,
    comparisons: pd.DataFrame,
    by: str | None = None,
) -> pd.DataFrame:
    """Rank each corpus's systems. None shares a rank with one that significantly beats it.

    Args:
        boards: What `align` returns.
        scores: What `score` returns.
        comparisons: What `compare` returns.
        by: `uar`, `accuracy` or `macro_f1`. By default UAR, or with several labels, macro-F1.
            Ratings are ranked for each target, by `ccc`, `pearson`, `spearman`, `mae` or `rmse`.

    Returns:
        A row for each ranked system, with its `rank`, `beaten_by` and the `detectable_gap`.

    Example:
        ```python
        ranks = leaderboard.rank(leaderboards, scores, comparisons, by="accuracy")
        ```
    """
    tables = []
    for board in boards:
        corpus = board.corpus.name
        allowed = RANKABLE if board.corpus.targets else headline_metrics(board.corpus.multilabel)
        metric = by or allowed[0]
        if metric not in allowed:
            raise InputError(f"{corpus} is ranked by one of {listing(allowed)}, not {by!r}.")
        ranked = [entry.system for entry in board.entries if entry.system not in board.unranked]
        rows = scores[(scores["corpus"] == corpus) & (scores["metric"] == metric)]
        rows = rows[(rows["slice"] == "all") & rows["system"].isin(ranked)]
        pairs = comparisons[(comparisons["corpus"] == corpus) & (comparisons["metric"] == metric)]
        for target in board.corpus.targets:
            own = rows[rows["class"] == target]
            if lacking := sorted(set(ranked) - set(own["system"])):
                raise InputError(f"{listing(lacking)} has no {metric} for {target}. Rank by ccc.")
            ranks = rank_systems(own, pairs[pairs["class"] == target])
            tables.append(ranks.assign(**{"class": target}))
        if not board.corpus.targets:
            tables.append(rank_systems(rows, pairs))
    return pd.concat(tables, ignore_index=True)


def record(
    boards: Sequence[Leaderboard],
    scores: pd.DataFrame,
    comparisons: pd.DataFrame,
    ranks: pd.DataFrame,
    *,
    parameters: Mapping[str, object],
) -> Record:
    """Gather the run with its findings and provenance.

    Args:
        boards: What `align` returns.
        scores: What `score` returns.
        comparisons: What `compare` returns.
        ranks: What `rank` returns.
        parameters: The notebook's. With `aggregates_only`, no per-clip rows are saved.

    Returns:
        The record from which `tonebench.Result` makes the report.

    Example:
        ```python
        record = leaderboard.record(leaderboards, scores, comparisons, ranks, parameters={})
        tonebench.Result(record).save("reports/mine")
        ```
    """
    tables = {"ranks": [ranks]}
    corpora = {}
    findings = []
    predictions = []
    for board in boards:
        for name, table in leaderboard_tables(board).items():
            tables.setdefault(name, []).append(table.assign(corpus=board.corpus.name))
        corpora[board.corpus.name] = leaderboard_provenance(board)
        findings += board.findings
        findings += check_assumed_fixed(board.corpus.name, board.entries)
        predictions += [entry.rows for entry in board.entries]
    run = Record(
        provenance={"corpora": corpora},
        findings=findings,
        scores=scores,
        comparisons=comparisons,
        tables={name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()},
        predictions=pd.concat(predictions, ignore_index=True),
        clips={board.corpus.name: board.clips for board in boards},
    )
    return stamp_record(
        run, "leaderboard", without_unused(parameters, "target", "scale", "corpus_scale")
    )
