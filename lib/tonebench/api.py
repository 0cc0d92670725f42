"""The Python forms of the commands."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

import pandas as pd

from tonebench.comparing import compare
from tonebench.corpora import published, schemes, splits
from tonebench.corpora.audit import Audit, audit_corpus, overlap_between
from tonebench.corpora.catalogue import CatalogueEntry, catalogue
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.locate import CorpusSource, default_corpus, load_corpus
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.places import find_named
from tonebench.corpora.scales import OPTION as SCALE_OPTION
from tonebench.corpora.scales import Scales, declare_corpus_scales, read_scales
from tonebench.corpora.targets import Targets, read_targets
from tonebench.errors import InputError
from tonebench.evaluation.fitting import require_task
from tonebench.evaluation.recording import stamp_record
from tonebench.evaluation.sources import Corpora
from tonebench.folders import expand_user
from tonebench.models.cluster import use_scheduler
from tonebench.parts import features, folds
from tonebench.predicting import predict
from tonebench.progress import say
from tonebench.protocols import holdout, leaderboard
from tonebench.protocols.holdout import arguments
from tonebench.protocols.holdout.training import (
    check_training,
    training_material,
    with_training_facts,
)
from tonebench.records import Finding, Record, by_severity
from tonebench.report import site
from tonebench.report.folder import RUN_FOLDER
from tonebench.report.notebooks import bundled_notebooks, open_notebook
from tonebench.report.parameters import as_bool, as_int, as_text, is_none
from tonebench.result import Result, build_report, reopen
from tonebench.runs import REPORTS, notebook_parameters, run
from tonebench.sample_size import learning_curve, speakers_needed
from tonebench.showing import show
from tonebench.systems import saved
from tonebench.systems.estimator import Probe
from tonebench.systems.registry import (
    KINDS,
    Systems,
    SystemSource,
    check_specifications,
    open_systems,
)
from tonebench.tables.documents import Pairs
from tonebench.wording import printable, suggestion

if TYPE_CHECKING:
    from distributed import Client
    from distributed.deploy import Cluster

__all__ = [
    "Probe",
    "Result",
    "audit",
    "available",
    "compare",
    "evaluate",
    "features",
    "folds",
    "learning_curve",
    "load",
    "notebook_parameters",
    "predict",
    "publish",
    "reopen",
    "run",
    "score",
    "show",
    "speakers_needed",
    "train",
    "use_scheduler",
]

DEFAULT_SYSTEMS = ("acoustic", "probe:openai/whisper-tiny")

_PathLike = str | os.PathLike[str]
_Predictions: TypeAlias = _PathLike | pd.DataFrame | pd.Series | Result


def load(
    corpus: CorpusSource,
    *,
    split: _PathLike | None = None,
    download: bool = False,
    target: Targets = None,
    scale: Scales = None,
) -> Corpus:
    """Read a corpus's table of clips. No audio is decoded yet.

    Args:
        corpus: A name from `available("corpora")`, a folder, a table's file, or a DataFrame.
        split: With `emobox` or a folder of its manifests, a catalogued corpus gets their labels.
        download: Whether to fetch an open corpus, or EmoBox's manifests, that this machine lacks.
        target: The columns of ratings to predict, in place of classes. A table with arousal,
            valence or dominance and no labels needs none.
        scale: The scale of those ratings, such as `1..7` or `(1, 7)`.

    Returns:
        The corpus. Its `clips` has a row for each clip, with `id`, `label`, `path` and `speaker`.
        With ratings, each of its `targets` is a column in place of `label`.

    Example:
        >>> load("demo")
        demo: 240 clips, 10 speakers, 4 classes
    """
    options = LoadOptions(split=split, download=download, targets=read_targets(target))
    [loaded] = declare_corpus_scales([load_corpus(corpus, options)], scale)
    return loaded


def audit(
    corpus: CorpusSource,
    *,
    split: _PathLike | None = None,
    seed: int = 0,
    against: CorpusSource | None = None,
    download: bool = False,
) -> Result:
    """Check a corpus for unreadable, silent and duplicated audio, and for leaks. No model runs.

    Args:
        corpus: A name, a folder, a table's file, or a DataFrame.
        split: A split to check too, written as for `evaluate`.
        seed: The seed of its folds.
        against: Another corpus, in which to look for the same recordings and speakers.
        download: Whether to fetch an open corpus, or EmoBox's manifests, that this machine lacks.

    Returns:
        A result whose `findings` list what is wrong.

    Example:
        >>> audit("demo", split="random:5").findings["kind"][0]
        'speaker_overlap'
    """
    result = audit_corpus(load(corpus, split=split, download=download), split, seed)
    findings = result.findings
    if against is not None:
        other = audit_corpus(load(against, download=download))
        findings = by_severity([*findings, *_findings_against(result, other)])
    record = Record(findings=findings, tables=result.tables(), provenance=result.provenance())
    parameters = {"corpus": corpus, "split": split, "seed": seed, "against": against}
    return Result(stamp_record(record, "audit", parameters))


def _findings_against(first: Audit, other: Audit) -> list[Finding]:
    """List the overlap, after the other corpus's unreadable files, which could hide some."""
    findings = []
    for finding in other.findings:
        if finding.kind == "unreadable":
            message = f"{other.corpus.name}: {finding.message}"
            findings.append(replace(finding, corpus=first.corpus.name, message=message))
    return [*findings, *overlap_between(first, other)]


def evaluate(
    corpus: Corpora | None = None,
    systems: Systems | None = None,
    *,
    split: _PathLike = splits.DEFAULT,
    scheme: schemes.SchemeSource = "own",
    target: Targets = None,
    corpus_scale: Scales = None,
    scale: Scales = None,
    seed: int = 0,
    skip_unreadable: bool = False,
    download: bool = False,
    listen: bool = False,
    aggregates_only: bool = False,
    out: _PathLike | None = None,
    scheduler: "str | Client | Cluster | None" = None,
) -> Result:
    """Train and test systems on held-out speakers, by the steps of the holdout notebook.

    Args:
        corpus: A name, a folder, a table's file, or a DataFrame; or several, as a list or a
            mapping from names. By default RAVDESS if it is on this machine, and otherwise the demo.
        systems: One system, a list, or a mapping from names. Each is text in a form from
            `available("systems")`, a `Probe`, an object with `fit` and `predict`, or a function
            from samples to a label. By default the acoustic baseline and a probe on whisper-tiny.
        split: `speakers:K`, `speakers:all`, `random:K`, `column`, `emobox`, or an EmoBox folder,
            for each corpus on its own. `corpora` leaves one corpus out at a time, and `pooled:K`
            trains on all of them in K speaker folds. Those two use the classes that all share.
        scheme: Which classes to merge or drop: one of `available("schemes")`, a file or a mapping.
            One that lists its classes takes the place of the shared ones.
        target: The columns of ratings to predict, in place of classes. A table with arousal,
            valence or dominance and no labels needs none.
        corpus_scale: The scale of those ratings, such as `1..7`, or NAME=1..7 for one corpus.
        scale: That of a finished system's answers, such as `0..1`, or NAME=0..1 for one system.
        seed: The seed of the folds and of every fit.
        skip_unreadable: Whether to leave unreadable files out, with a finding, and go on.
        download: Whether to fetch an open corpus, or EmoBox's manifests, that this machine lacks.
        listen: Whether to put the most confident mistakes in the report, as audio.
        aggregates_only: Whether to keep audio and per-clip rows out of what is saved.
        out: A folder to save the run in. Without one, nothing is saved.
        scheduler: Dask, to spread the models' work: `local:N`, an address, a cluster or a client.

    Returns:
        The scores, comparisons, findings and predictions, which show as a report in Jupyter. With
        several corpora, the report opens with the matrix of systems by corpora.

    Example:
        >>> result = evaluate("demo", "acoustic")
        >>> result.scores.query("metric == 'uar' and slice == 'all'")[["system", "n", "groups"]]
             system    n  groups
        0  acoustic  240      10
    """
    split = as_text("split", split)
    seed = as_int("seed", seed)
    splits.check_seed(seed)
    skip_unreadable = as_bool("skip_unreadable", skip_unreadable)
    download = as_bool("download", download)
    listen = as_bool("listen", listen)
    aggregates_only = as_bool("aggregates_only", aggregates_only)
    if out is not None:
        RUN_FOLDER.check(as_text("out", out))
    systems = _listed(DEFAULT_SYSTEMS if systems is None else systems)
    needs = arguments.certain_needs(check_specifications(systems))
    if corpus is None:
        corpus = default_corpus(download)
    corpora = arguments.read_for_holdout(
        corpus, scheme, split, download, needs, target, corpus_scale
    )
    read_scales(scale, SCALE_OPTION)
    parameters = {
        "corpus": corpus,
        "systems": systems,
        "split": split,
        "scheme": scheme,
        "target": list(read_targets(target)),
        "corpus_scale": corpus_scale,
        "scale": scale,
        "seed": seed,
        "download": download,
        "skip_unreadable": skip_unreadable,
        "listen": listen,
        "aggregates_only": aggregates_only,
    }

    try:
        use_scheduler(scheduler)
        opened = holdout.open_systems(systems)
        audited = holdout.audit(
            corpora, split, seed=seed, skip_unreadable=skip_unreadable, systems=opened
        )
        predictions = holdout.predict(opened, audited, seed=seed, scheme=scheme, scale=scale)
    finally:
        use_scheduler(None)
    scores = holdout.score(predictions, audited)
    comparisons = holdout.compare(predictions)
    record = holdout.record(
        audited, opened, predictions, scores, comparisons, parameters=parameters
    )
    return _result(record, out)


def _listed(systems: Systems) -> Systems:
    """Put a lone system in a list. One with `fit` may be iterable itself, as a pipeline is."""
    if isinstance(systems, Mapping):
        return systems
    is_lone = isinstance(systems, str) or callable(systems) or hasattr(systems, "fit")
    if isinstance(systems, Iterable) and not is_lone:
        return list(systems)
    return [cast(SystemSource, systems)]


def score(
    predictions: _Predictions | Sequence[_Predictions] | Mapping[str, _Predictions],
    corpus: Corpora,
    *,
    scheme: schemes.SchemeSource = "own",
    target: Targets = None,
    corpus_scale: Scales = None,
    scale: Scales = None,
    legend: Pairs = None,
    columns: Pairs = None,
    corpus_columns: Pairs = None,
    exposure: Pairs = None,
    subset: Pairs = None,
    shared_clips: bool = False,
    rank_by: str | None = None,
    seed: int = 0,
    aggregates_only: bool = False,
    out: _PathLike | None = None,
) -> Result:
    """Score and rank existing predictions, by the steps of the leaderboard notebook.

    It needs no audio. Each option from `legend` to `subset` is a mapping, or text such as `a=b`.

    Args:
        predictions: A file, a run's folder, a `Result`, a DataFrame or a Series indexed by id; or a
            list of them, or a mapping from systems' names.
        corpus: The true labels: a name, a folder, a table's file or a DataFrame. Several, as a
            list or a mapping from names, are each ranked apart.
        scheme: Which classes to merge or drop: one of `available("schemes")`, a file or a mapping.
        target: The columns of ratings to predict, in place of classes. A table with arousal,
            valence or dominance and no labels needs none.
        corpus_scale: The scale of those ratings, such as `1..7`, or NAME=1..7 for one corpus.
        scale: That of the predictions, such as `0..1`, or NAME=0..1 for one system.
        legend: The classes of numbers, such as `angry,sad` from 0, or `1=angry,2=sad`.
        columns: ROLE=NAME, where a file of predictions has unusual column names.
        corpus_columns: The same for a table of labels.
        exposure: SYSTEM=KIND, which is `in-distribution`, `cross-corpus` or `zero-shot`.
        subset: COLUMN=VALUE, to score only those clips, such as `split=test`.
        shared_clips: Whether to score only the clips for which every system has a row.
        rank_by: `uar`, `accuracy` or `macro_f1`. By default UAR, or with several labels, macro-F1.
            For ratings, `ccc`, `pearson`, `spearman`, `mae` or `rmse`.
        seed: The seed of the folds in which multilabel thresholds are fitted.
        aggregates_only: Whether to keep per-clip rows out of what is saved.
        out: A folder to save the run in. Without one, nothing is saved.

    Returns:
        The scores, ranks, comparisons and findings, which show as a report in Jupyter.

    Example:
        >>> labels = pd.DataFrame({"id": list("abcd"), "label": ["sad", "sad", "angry", "angry"]})
        >>> mine = pd.Series(["sad", "angry", "angry", "angry"], index=list("abcd"))
        >>> score({"mine": mine}, labels).ranks[["system", "metric", "value"]]
          system metric  value
        0   mine    uar   0.75
    """
    if isinstance(predictions, list | tuple | Mapping) and not predictions:
        raise InputError("There is nothing to score. Give at least one table of predictions.")
    shared_clips = as_bool("shared_clips", shared_clips)
    seed = as_int("seed", seed)
    rank_by = None if is_none(rank_by) else as_text("rank_by", rank_by)
    parameters = {
        "corpus": corpus,
        "predictions": predictions,
        "systems": [],
        "scheme": scheme,
        "target": list(read_targets(target)),
        "corpus_scale": corpus_scale,
        "scale": scale,
        "exposure": exposure,
        "legend": legend,
        "columns": columns,
        "corpus_columns": corpus_columns,
        "subset": subset,
        "shared_clips": shared_clips,
        "rank_by": rank_by,
        "split": splits.DEFAULT,
        "seed": seed,
        "aggregates_only": as_bool("aggregates_only", aggregates_only),
    }
    if out is not None:
        RUN_FOLDER.check(out)

    data = leaderboard.load(
        corpus,
        scheme,
        columns=corpus_columns,
        legend=legend,
        split=splits.DEFAULT,
        target=target,
        corpus_scale=corpus_scale,
    )
    answers = leaderboard.read(predictions, data, columns=columns, legend=legend)
    boards = leaderboard.align(
        data,
        answers,
        exposure=exposure,
        subset=subset,
        shared_clips=shared_clips,
        seed=seed,
        scale=scale,
    )
    scores = leaderboard.score(boards)
    comparisons = leaderboard.compare(boards)
    ranks = leaderboard.rank(boards, scores, comparisons, by=rank_by)
    record = leaderboard.record(boards, scores, comparisons, ranks, parameters=parameters)
    return _result(record, out)


def _result(record: Record, out: _PathLike | None) -> Result:
    result = Result(record)
    if out is not None:
        result.save(out)
    return result


def train(
    corpus: Corpora,
    system: SystemSource,
    out: _PathLike,
    *,
    split: _PathLike | None = None,
    scheme: schemes.SchemeSource = "own",
    target: Targets = None,
    corpus_scale: Scales = None,
    seed: int = 0,
    skip_unreadable: bool = False,
    download: bool = False,
) -> Path:
    """Train a system once, and save it.

    Args:
        corpus: A name, a folder, a table's file, or a DataFrame. Several, as a list or a mapping
            from names, are pooled on the classes that they share.
        system: One that learns, such as `acoustic`, `probe:MODEL` or `finetune:MODEL`.
        out: The folder to save it in.
        split: A split with one fold, to train on its training side and not on all clips.
        scheme: Which classes to merge or drop: one of `available("schemes")`, a file or a mapping.
            One that lists its classes takes the place of the shared ones.
        target: The columns of ratings to predict, in place of classes. A table with arousal,
            valence or dominance and no labels needs none.
        corpus_scale: The scale of those ratings, such as `1..7`, or NAME=1..7 for one corpus.
        seed: The seed of the fit.
        skip_unreadable: Whether to leave unreadable files out, with a finding, and go on.
        download: Whether to fetch an open corpus, or EmoBox's manifests, that this machine lacks.

    Returns:
        The folder, which can be named wherever a system can.

    Example:
        ```python
        folder = tonebench.train("emodb", "probe:openai/whisper-tiny", "systems/emodb")
        tonebench.evaluate("ravdess", folder)
        ```
    """
    seed = as_int("seed", seed)
    skip_unreadable = as_bool("skip_unreadable", skip_unreadable)
    download = as_bool("download", download)
    split = None if split is None else as_text("split", split)
    corpora = check_training(
        corpus, system, as_text("out", out), split, scheme, seed, download, target, corpus_scale
    )
    [opened] = open_systems([system])
    opened.check_saveable()
    require_task(opened, corpora[0].targets)

    clips, trained_on, findings = training_material(corpora, split, seed, skip_unreadable)
    for finding in findings:
        subject = f"{finding.corpus}: " if len(corpora) > 1 else ""
        say(printable(f"{finding.severity}: {subject}{finding.message}"))
    stored = with_training_facts(opened.saved_files(clips, seed), clips, corpora[0])
    return saved.save(out, stored, trained_on, seed)


def publish(folder: _PathLike = REPORTS) -> Path:
    """Write an index.html that lists every run under a folder.

    Args:
        folder: The folder that holds the runs. It can then be copied to any static host.

    Returns:
        The index's path.

    Example:
        ```python
        tonebench.evaluate("demo", "acoustic", out="reports/demo")
        tonebench.publish("reports")
        ```
    """
    root = expand_user(folder)
    return site.write_index(root, build_report)


def available(kind: str) -> pd.DataFrame:
    """List what tonebench offers.

    Args:
        kind: `corpora`, `notebooks`, `systems` or `schemes`.

    Returns:
        A `name` and a `description` for each. Corpora also say whether they are `present` here.

    Example:
        >>> available("systems")["name"][:2].tolist()
        ['acoustic', 'probe:MODEL']
    """
    if kind == "corpora":
        return _corpora()
    rows = []
    if kind == "notebooks":
        for notebook in map(open_notebook, bundled_notebooks()):
            parameters = ", ".join(notebook.parameters)
            rows.append((notebook.name, f"{notebook.title} Parameters: {parameters}"))
    elif kind == "systems":
        rows = [(system.usage, system.description) for system in KINDS.values()]
    elif kind == "schemes":
        rows = [(scheme.name, str(scheme)) for scheme in schemes.built_in().values()]
    else:
        kinds = ("corpora", "notebooks", "systems", "schemes")
        raise InputError(f"Cannot list {kind!r}, only {', '.join(kinds)}.{suggestion(kind, kinds)}")
    return pd.DataFrame(rows, columns=["name", "description"])


def _corpora() -> pd.DataFrame:
    rows = [("demo", f"synthetic English, {len(load_corpus('demo').clips)} clips, MIT", True)]
    for name, entry in catalogue().items():
        rows.append((name, _describe(entry), find_named(name) is not None))
    return pd.DataFrame(rows, columns=["name", "description", "present"])


def _describe(entry: CatalogueEntry) -> str:
    content = [" and ".join(entry.languages), entry.speech]
    if entry.clips:
        content.append(f"{entry.clips:,} clips")
    if entry.classes:
        content.append(f"{len(entry.classes)} classes")
    routes = []
    if published.has_reader(entry):
        routes.append("own reader")
    if entry.emobox:
        routes.append("EmoBox")
    if entry.archive:
        routes.append("--download")
    access = ", ".join(routes) or "needs a table of yours"
    return f"{', '.join(filter(None, content))}; {entry.licence}; {access}; {entry.source}"
