"""The Python forms of the commands."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from tonebench.corpora import published, schemes, splits
from tonebench.corpora.audit import audit_corpus, overlap_between
from tonebench.corpora.catalogue import CatalogueEntry, catalogue
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.locate import CorpusSource, default_corpus, load_corpus
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.places import find_named
from tonebench.errors import InputError
from tonebench.models.cluster import use_scheduler
from tonebench.progress import say
from tonebench.protocols.provenance import software, stored_parameters
from tonebench.records import Record, by_severity
from tonebench.report import folder, site
from tonebench.report.notebooks import bundled_notebooks, open_notebook
from tonebench.report.parameters import typed_parameters
from tonebench.result import Result, reopen
from tonebench.runs import REPORTS, run
from tonebench.systems import saved
from tonebench.systems.registry import KINDS, Systems, open_systems
from tonebench.systems.training_set import TrainingSet
from tonebench.tables.documents import Pairs
from tonebench.wording import printable, suggestion

__all__ = [
    "Result",
    "audit",
    "available",
    "evaluate",
    "load",
    "publish",
    "reopen",
    "run",
    "score",
    "train",
    "use_scheduler",
]

_PathLike = str | os.PathLike[str]
_Predictions: TypeAlias = _PathLike | pd.DataFrame | pd.Series


def load(corpus: CorpusSource, *, split: _PathLike | None = None, download: bool = False) -> Corpus:
    """A corpus by name, folder, table or DataFrame. Its `clips` has a row for each clip.

    With EmoBox's manifests as the `split`, a catalogued corpus gets their labels.
    """
    return load_corpus(corpus, LoadOptions(split=split, download=download))


def audit(
    corpus: CorpusSource,
    *,
    split: _PathLike | None = None,
    seed: int = 0,
    against: CorpusSource | None = None,
    download: bool = False,
) -> Result:
    """Check a corpus, a split of it, and its overlap with another. See the result's `findings`."""
    checked = audit_corpus(load(corpus, split=split, download=download), split, seed)
    if against is not None:
        other = audit_corpus(load(against, download=download))
        unread = [
            replace(f, corpus=checked.corpus.name, message=f"{other.corpus.name}: {f.message}")
            for f in other.findings
            if f.kind == "unreadable"
        ]
        found = [*checked.findings, *unread, *overlap_between(checked, other)]
        checked = replace(checked, findings=by_severity(found))
    parameters = stored_parameters(
        {"corpus": corpus, "split": split, "seed": seed, "against": against}
    )
    provenance = checked.provenance() | software()
    return Result(
        Record("audit", parameters, provenance, checked.findings, tables=checked.tables())
    )


def evaluate(
    corpus: CorpusSource | None = None,
    systems: Systems | None = None,
    *,
    split: _PathLike = splits.DEFAULT,
    seed: int = 0,
    skip_unreadable: bool = False,
    download: bool = False,
    listen: bool = False,
    aggregates_only: bool = False,
    out: _PathLike | None = None,
    scheduler: Any = None,
) -> Result:
    """Run the holdout notebook's steps in this process, and save the run if `out` is given."""
    given: dict[str, Any] = {
        "split": split,
        "seed": seed,
        "skip_unreadable": skip_unreadable,
        "download": download,
        "listen": listen,
        "aggregates_only": aggregates_only,
    }
    objects: dict[str, Any] = {"corpus": default_corpus(download) if corpus is None else corpus}
    if systems is not None:
        is_one = isinstance(systems, str | os.PathLike) or callable(systems)
        objects["systems"] = [systems] if is_one else systems
    try:
        return _in_process("holdout", given, objects | {"scheduler": scheduler}, out)
    finally:
        use_scheduler(None)


def train(
    corpus: CorpusSource,
    system: str,
    out: _PathLike,
    *,
    split: _PathLike | None = None,
    seed: int = 0,
    skip_unreadable: bool = False,
    download: bool = False,
) -> Path:
    """Train on all clips, or on the training side of a `split` of one fold, and save the system.

    The folder that is returned can be named wherever a system can.
    """
    saved.SYSTEM_FOLDER.check(out)
    splits.check_seed(seed)
    (candidate,) = open_systems([system])
    data = load(corpus, split=split, download=download)
    checked = audit_corpus(data, split, seed, skip_unreadable)
    checked.require_usable()
    clips = checked.training_clips()
    for finding in checked.findings:
        say(printable(f"{finding.severity}: {finding.message}"))
    return saved.save(out, candidate.saved_files(clips, seed), TrainingSet.of(checked, clips), seed)


def score(
    predictions: _Predictions | Sequence[_Predictions] | Mapping[str, _Predictions],
    corpus: CorpusSource | Sequence[CorpusSource] | Mapping[str, CorpusSource],
    *,
    scheme: schemes.SchemeSource = "own",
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
    """Score and rank existing predictions by the leaderboard notebook's steps, without audio."""
    if isinstance(predictions, list | tuple | Mapping) and not predictions:
        raise InputError("There is nothing to score. Give at least one table of predictions.")
    plain = {
        "shared_clips": shared_clips,
        "rank_by": rank_by,
        "seed": seed,
        "aggregates_only": aggregates_only,
    }
    objects = {
        "predictions": predictions,
        "corpus": corpus,
        "scheme": scheme,
        "legend": legend,
        "columns": columns,
        "corpus_columns": corpus_columns,
        "exposure": exposure,
        "subset": subset,
    }
    return _in_process("leaderboard", plain, objects, out)


def _in_process(
    name: str, plain: Mapping[str, Any], objects: Mapping[str, Any], out: _PathLike | None
) -> Result:
    """`plain` parameters take the types that the notebook declares; `objects` go in as they are."""
    notebook = open_notebook(name)
    parameters = typed_parameters(plain, notebook.parameters) | dict(objects)
    if out is not None:
        folder.RUN_FOLDER.check(out)
    result: Result = notebook.run_steps(parameters)["result"]
    if out is not None:
        result.save(out)
    return result


def publish(folder: _PathLike = REPORTS) -> Path:
    """Write an index.html that lists every run under the folder, and return its path."""
    return site.write_index(Path(os.path.expanduser(folder)))  # noqa: PTH111 - never raises


def available(kind: str) -> pd.DataFrame:
    """What tonebench offers: `corpora`, `notebooks`, `systems` or `schemes`."""
    if kind == "corpora":
        clips = len(load_corpus("demo").clips)
        rows = [("demo", f"synthetic English, {clips} clips, MIT", True)]
        for name, entry in catalogue().items():
            rows.append((name, _described(entry), find_named(name) is not None))
        return pd.DataFrame(rows, columns=["name", "description", "present"])
    if kind == "notebooks":
        notebooks = map(open_notebook, bundled_notebooks())
        named = [(n.name, f"{n.title} Parameters: {', '.join(n.parameters)}") for n in notebooks]
    elif kind == "systems":
        named = [(system.usage, system.description) for system in KINDS.values()]
    elif kind == "schemes":
        named = [(scheme.name, str(scheme)) for scheme in schemes.built_in().values()]
    else:
        kinds = ("corpora", "notebooks", "systems", "schemes")
        raise InputError(f"Cannot list {kind!r}, only {', '.join(kinds)}.{suggestion(kind, kinds)}")
    return pd.DataFrame(named, columns=["name", "description"])


def _described(entry: CatalogueEntry) -> str:
    facts = [" and ".join(entry.languages), entry.speech, entry.clips and f"{entry.clips:,} clips"]
    facts.append(len(entry.classes) and f"{len(entry.classes)} classes")
    routes = ["own reader"] * published.has_reader(entry) + ["EmoBox"] * bool(entry.emobox)
    routes += ["--download"] * bool(entry.archive)
    how = ", ".join(routes) or "needs a table of yours"
    return f"{', '.join(map(str, filter(None, facts)))}; {entry.licence}; {how}; {entry.source}"
