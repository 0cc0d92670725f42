"""Prediction files: which system and which corpus each row belongs to."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from tonebench.cache import hash_file
from tonebench.corpora import columns
from tonebench.corpora.catalogue import corpus_key
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.joining import Join
from tonebench.corpora.legend import Legend
from tonebench.errors import InputError
from tonebench.evaluation.answers import Answers
from tonebench.evaluation.interpretation import Interpretation
from tonebench.evaluation.routing import route
from tonebench.evaluation.sources import named_sources, on_disk
from tonebench.evaluation.vocabulary import Vocabulary
from tonebench.records import (
    PREDICTIONS,
    Finding,
    Record,
    read_exposure,
    read_record,
    stored_run,
    without_paths,
)
from tonebench.tables import Table, read_table, split_sheet
from tonebench.tables.documents import Pairs
from tonebench.wording import count, listing, suggestion

MAX_SYSTEMS = 100

_OPTION = "--column"
_COLUMNS = {
    "id": columns.ID,
    "path": columns.PATH,
    "prediction": columns.PREDICTION,
    "system": ["system name"],
    "corpus": [],
    **{name: [] for name in ("condition", "status", "fold", "exposure", "scheme")},
}
_VAGUE_ANSWER = ("answer", "output", "model output", "result", "response", "hyp", "guess")
_INHERITED = (
    *("speaker_overlap", "dialogue_overlap", "duplicate_audio", "duplicate_overlap"),
    *("lossy_audio", "silent", "unreadable", "class_not_trained", "not_comparable"),
)
_ROLES = ("id", "prediction", "truth", "confidence", "system", "corpus", "fold")

_Words = Callable[[Table, Corpus], Vocabulary]


def read_answers(
    predictions: Any, corpora: Sequence[Corpus], names: Pairs, legend: Legend, merged: Sequence[str]
) -> list[Answers]:
    given = columns.read_column_names(names, _OPTION, _ROLES)
    unused, words = dict(given), partial(Vocabulary, legend=legend, merged=merged)
    found: list[Answers] = []
    for number, (name, source) in enumerate(named_sources(predictions, on_disk), start=1):
        name, targets = _targets(name, corpora)
        file = _File(name, source, number, given)
        unused = {r: h for r, h in unused.items() if not columns.was_used(file.table, r, h)}
        found += file.answers(targets, words)
    for role, header in unused.items():
        raise InputError(f"No prediction file has a column {header!r} for {_OPTION} {role}.")
    return found


def check_system_column(table: Table) -> None:
    """Refuse a `system` column with an empty cell or too many systems. A table may have none."""
    if "system" not in table.rows:
        return
    names = table.rows["system"]
    table.refuse(names == "", "no system. Fill it in, or remove the row.")
    systems = names.nunique()
    if systems > MAX_SYSTEMS:
        raise InputError(f"{table.source} has {systems:,} systems; the limit is {MAX_SYSTEMS}.")


def _targets(name: str, corpora: Sequence[Corpus]) -> tuple[str, Sequence[Corpus]]:
    """NAME@CORPUS ties a file to one of several corpora."""
    system, at, wanted = name.rpartition("@")
    if chosen := [
        corpus for corpus in corpora if at and corpus_key(corpus.name) == corpus_key(wanted)
    ]:
        return system, chosen
    if at and len(corpora) > 1:
        known = [corpus.name for corpus in corpora]
        raise InputError(f"{name}: the corpora are {listing(known)}.{suggestion(wanted, known)}")
    return name, corpora


class _File:
    def __init__(self, name: str, source: Any, number: int, given: Mapping[str, str]) -> None:
        self._name = name
        self._run: Record | None = None
        if isinstance(source, str | os.PathLike):
            source = _table_path(source)
            file, sheet = split_sheet(source)
            self._stem, self._provenance = sheet or file.stem, {"file": source.name}
            if file.name == PREDICTIONS and stored_run(file.parent):
                self._run = read_record(file.parent)
        else:
            source, self._provenance = as_frame(source), {"file": "DataFrame"}
            self._stem = "predictions" if number == 1 else f"predictions {number}"
        hints = [*columns.LABEL, *columns.TRUTH, *columns.VAGUE_ID, *_VAGUE_ANSWER]
        label = f"The DataFrame {name or self._stem}"
        table = read_table(source, _COLUMNS, hints=hints, given=given, option=_OPTION, name=label)
        if isinstance(source, Path) and file.is_file():
            self._provenance["sha256"] = hash_file(file)
        if "id" in given and columns.was_used(table, "id", given["id"]):
            table = replace(table, rows=table.rows.drop(columns="path", errors="ignore"))
        table = _side_by_side(columns.with_vague_id(table), given.get("prediction", ""))
        if not table.named(columns.LABEL):
            table = table.find("prediction", _VAGUE_ANSWER)
        for role, names in {"system": ["model", "model name"], "corpus": ["dataset"]}.items():
            if any(table.rows[name].nunique() > 1 for name in table.named(names)):
                table = table.find(role, names)
        self.table = table

    def answers(self, corpora: Sequence[Corpus], words: _Words) -> Iterator[Answers]:
        for system, table in self._systems(corpora):
            for corpus, found, notes in route(table, system, corpora):
                yield self._read(table, system, corpus, found, words, notes)

    def _systems(self, corpora: Sequence[Corpus]) -> Iterator[tuple[str, Table]]:
        table = self.table
        if {"id", "path"}.isdisjoint(table.rows):
            if not any(corpus.by_position for corpus in corpora):
                table.require("id", "path")
            table = table.numbered()
        if "system" not in table.rows:
            yield self._name or self._stem, table
            return
        names = table.rows["system"]
        check_system_column(table)
        systems = names.nunique()
        for name in names.unique():
            system = without_paths(name) if systems > 1 or not self._name else ""
            rows = table if systems == 1 else table.part(names == name)
            yield ": ".join(filter(None, (self._name, system))), rows

    def _read(
        self,
        table: Table,
        system: str,
        corpus: Corpus,
        found: Join,
        words: _Words,
        notes: list[Finding],
    ) -> Answers:
        matched = found.clips >= 0
        table = table if matched.all() else table.part(matched)
        clips = corpus.clips[["id", "label"]].take(found.clips[matched]).set_axis(table.rows.index)
        read = Interpretation(table, system, corpus, clips["label"], words(table, corpus))
        rows = read.rows.assign(id=clips["id"], **table.rows.filter(["fold"]).replace("", None))
        if read.truth is not None:
            rows["truth"] = read.truth
        condition = _single_value(table, "condition") or "none"
        rows, repeats = columns.without_repeats(table, rows, "answers")
        if repeats:
            message = f"{system} repeats {count(repeats, 'answer')} exactly. Each counts once."
            notes.append(Finding("duplicate_rows", "warning", corpus.name, message))
        stored, inherited = self._from_run(table, corpus)
        exposure = _single_value(table, "exposure") or stored
        joined_by = {
            "joined_by": "position" if table.kind == "list" else table.headers[found.column]
        }
        return Answers(
            system,
            corpus.name,
            rows,
            self._provenance | joined_by | read.provenance,
            notes + read.findings + inherited,
            exposure=read_exposure(exposure, table.source),
            condition=condition,
            scheme=_single_value(table, "scheme"),
            classes=read.classes,
            own_clips=bool(self._run) or (table.kind == "selection" and corpus.by_position),
        )

    def _from_run(self, table: Table, corpus: Corpus) -> tuple[str, list[Finding]]:
        """The exposure that a saved run recorded, and its warnings that rows alone cannot show."""
        if self._run is None or not {"system", "corpus"} <= set(table.rows):
            return "undeclared", []
        first, scores = table.rows.iloc[0], self._run.scores
        own = scores[(scores["system"] == first["system"]) & (scores["corpus"] == first["corpus"])]
        findings = [
            replace(finding, corpus=corpus.name)
            for finding in self._run.findings
            if finding.corpus == first["corpus"] and finding.kind in _INHERITED
        ]
        return next(iter(own["exposure"]), "undeclared"), findings


def _side_by_side(table: Table, named: str) -> Table:
    """prediction=A,B names a column for each of several systems. Their rows are stacked."""
    found = [table.named([name]) for name in named.split(",")]
    if len(found) < 2 or not all(found) or columns.was_used(table, "prediction", named):
        return table
    shared = table.rows.filter(
        ["id", "path", "corpus", *table.named(columns.TRUTH + columns.LABEL)]
    )
    rows = pd.concat(shared.assign(system=name, prediction=table.rows[name]) for name, *_ in found)
    return replace(table, rows=rows, headers=table.headers | {"prediction": named})


def as_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.Series):
        return source.rename_axis("id").to_frame("prediction")
    if isinstance(source, pd.DataFrame):
        return source
    raise InputError(
        f"Predictions are a file, a run's folder or a DataFrame, not a {type(source).__name__}."
    )


def _table_path(source: str | os.PathLike[str]) -> Path:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 - never raises
    if not os.path.isdir(path):  # noqa: PTH112 - never raises
        return path
    if (path / PREDICTIONS).is_file():
        return path / PREDICTIONS
    cause = "was saved with aggregates only" if stored_run(path) else "is a folder, and not a run"
    raise InputError(f"{source} {cause}, so it has no {PREDICTIONS}. Name a file of predictions.")


def _single_value(table: Table, column: str) -> str | None:
    values = list(filter(None, table.rows[column].unique())) if column in table.rows else []
    if len(values) > 1 and (column != "condition" or "system" in table.rows):
        raise InputError(
            f"{table.source} has more than one {column} for a system: {listing(values)}. "
            "They are not ranked together, so score one at a time."
        )
    return values[0] if len(values) == 1 else None
