"""Read users' prediction files: split them by system, and join their rows to a corpus's clips."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from tonebench.cache import hash_file
from tonebench.corpora import columns, segments
from tonebench.corpora.catalogue import corpus_key
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.joining import Join, join_corpora
from tonebench.corpora.legend import Legend
from tonebench.corpora.targets import USUAL_TARGETS
from tonebench.errors import InputError
from tonebench.evaluation.file_names import FileEntry, as_systems
from tonebench.evaluation.free_text import TAG
from tonebench.evaluation.prediction_columns import ColumnReader, Vocabulary
from tonebench.evaluation.rating_files import RatingReader
from tonebench.evaluation.selection import require_predictions
from tonebench.evaluation.sources import named_sources, on_disk
from tonebench.evaluation.system_predictions import SystemPredictions
from tonebench.folders import expand_user
from tonebench.records import (
    PREDICTIONS,
    Finding,
    HoldsRecord,
    Record,
    read_exposure,
    read_record,
    stored_run,
    without_paths,
)
from tonebench.tables import Table, read_table, split_sheet
from tonebench.tables.cells import unpack_cells
from tonebench.tables.documents import Pairs
from tonebench.wording import count, listing, suggestion

MAX_SYSTEMS = 100

_Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series | HoldsRecord
PredictionSources: TypeAlias = _Source | Sequence[_Source] | Mapping[str, _Source]

_OPTION = "--column"
_ROLES = ("id", "prediction", "truth", "confidence", "system", "corpus", "fold")
_COLUMNS = {
    "id": columns.ID,
    "path": columns.PATH,
    "prediction": columns.PREDICTION,
    "system": ["system name"],
    **{name: [] for name in ("corpus", "condition", "status", "fold", "exposure", "scheme")},
}
_VAGUE_PREDICTION = (
    *("answer", "output", "model output", "result", "response", "hyp", "guess"),
    *("reply", "completion", "generated text", "model response"),
)
# The findings of a saved run that its rows alone cannot show.
_INHERITED_FINDINGS = (
    *("speaker_overlap", "dialogue_overlap", "duplicate_audio", "duplicate_overlap"),
    *("lossy_audio", "silent", "unreadable", "class_not_trained", "not_comparable"),
    *("trained_on_test", "trained_on_corpus", "exact_copies_only"),
    *("may_be_trained_on_corpus", "head_assumed"),
)


def read_predictions(
    sources: PredictionSources,
    corpora: Sequence[Corpus],
    column_names: Pairs,
    legend: Legend,
    scheme_classes: Sequence[str],
) -> list[SystemPredictions]:
    """Read each system's predictions on each of the corpora that its rows are about."""
    headers = columns.read_column_names(column_names, _OPTION, [*_ROLES, *corpora[0].targets])
    unused = list(headers)
    entries: dict[Corpus, list[FileEntry]] = {corpus: [] for corpus in corpora}
    for number, (full_name, source) in enumerate(named_sources(sources, on_disk), start=1):
        name, candidates = _split_corpus_suffix(full_name, corpora)
        file = _PredictionFile(name, source, number, headers)
        unused = [role for role in unused if not columns.was_used(file.table, role, headers[role])]
        for system, table in file.split_by_system(candidates):
            joins = _join_or_refuse(table, candidates)
            for corpus in joins:
                vocabulary = Vocabulary(table, corpus, legend, scheme_classes)
                predictions = file.read_system(system, table, corpus, joins, vocabulary)
                entry = FileEntry(predictions, file.path, bool(name), "system" in table.rows)
                entries[corpus].append(entry)
    if unused:
        role = unused[0]
        raise InputError(f"No prediction file has a column {headers[role]!r} for {_OPTION} {role}.")
    return [
        system
        for corpus, found in entries.items()
        if found
        for system in as_systems(found, len(corpus.clips))
    ]


def check_system_column(table: Table) -> None:
    """Refuse a `system` column with an empty cell or too many systems. A table may have none."""
    if "system" not in table.rows:
        return
    names = table.rows["system"]
    table.refuse(names == "", "no system. Fill it in, or remove the row.")
    systems = names.nunique()
    if systems > MAX_SYSTEMS:
        raise InputError(f"{table.source} has {systems:,} systems; the limit is {MAX_SYSTEMS}.")


def _split_corpus_suffix(name: str, corpora: Sequence[Corpus]) -> tuple[str, Sequence[Corpus]]:
    """Return a file's name and the corpora that it may be about. NAME@CORPUS picks one."""
    if "@" not in name:
        return name, corpora
    system, suffix = name.rsplit("@", 1)
    if chosen := [corpus for corpus in corpora if corpus_key(corpus.name) == corpus_key(suffix)]:
        return system, chosen
    if len(corpora) > 1:
        known = [corpus.name for corpus in corpora]
        raise InputError(f"{name}: the corpora are {listing(known)}.{suggestion(suffix, known)}")
    return name, corpora


class _PredictionFile:
    """A file, a saved run, a Result or a DataFrame. `name` is the user's, and may be empty."""

    def __init__(self, name: str, source: _Source, number: int, headers: Mapping[str, str]) -> None:
        self._name = name
        self._run: Record | None = None
        self.path: Path | None = None
        if isinstance(source, str | os.PathLike):
            path = _table_path(source)
            self.path = path
            file, sheet = split_sheet(path)
            if file.name == PREDICTIONS and stored_run(file.parent):
                self._run = read_record(file.parent)
            self._default_name = sheet or file.stem
            self.table = _read_table(path, headers)
            self._provenance = {"file": path.name}
            if file.is_file():
                self._provenance["sha256"] = hash_file(file)
        else:
            self._default_name = "predictions" if number == 1 else f"predictions {number}"
            self.table = _read_table(_as_frame(source), headers, name or self._default_name)
            self._provenance = {"file": "DataFrame"}
            if isinstance(source, HoldsRecord):
                self._run = source._record
                self._provenance = {"file": "Result"}

    def split_by_system(self, corpora: Sequence[Corpus]) -> Iterator[tuple[str, Table]]:
        """Yield each system's name and rows."""
        table = self.table
        if "id" not in table.rows and "path" not in table.rows:
            if not any(corpus.by_position for corpus in corpora):
                table.require("id", "path")
            table = table.numbered()
        if "system" not in table.rows:
            yield self._name or self._default_name, table
            return
        check_system_column(table)
        names = table.rows["system"].unique()
        if len(names) == 1:
            yield self._name or without_paths(names[0]), table
            return
        for name in names:
            system = ": ".join(part for part in (self._name, without_paths(name)) if part)
            yield system, table.subset(table.rows["system"] == name)

    def read_system(
        self,
        system: str,
        table: Table,
        corpus: Corpus,
        joins: dict[Corpus, Join],
        vocabulary: Vocabulary,
    ) -> SystemPredictions:
        """Read those of a system's rows that are about this corpus."""
        findings = list(_check_join(system, table, corpus, joins))
        if table.notes:
            message = f"{system}: {' '.join(table.notes)}"
            findings.append(Finding("table_read", "info", corpus.name, message))
        join = joins[corpus]
        if not join.matched.all():
            table = table.subset(join.matched)
        clips = corpus.clips[["id", *(corpus.targets or ["label"])]]
        clips = clips.take(join.clips[join.matched]).set_axis(table.rows.index)

        reader: RatingReader | ColumnReader
        if corpus.targets:
            reader = RatingReader(table, system, corpus, clips)
        else:
            reader = ColumnReader(table, system, clips["label"], vocabulary)
        rows = reader.read().assign(id=clips["id"])
        if "fold" in table.rows:
            rows["fold"] = table.rows["fold"].replace("", None)
        condition = _single_value(table, "condition") or "none"
        rows, repeats = columns.without_repeats(table, rows, "answers")
        if repeats:
            message = f"{system} repeats {count(repeats, 'answer')} exactly. Each counts once."
            findings.append(Finding("duplicate_rows", "warning", corpus.name, message))

        run_exposure, run_findings = self._recorded_by_run(table, corpus)
        exposure = _single_value(table, "exposure") or run_exposure
        joined_by = "position" if table.kind == "list" else table.headers[join.column]
        was_tested = self._run is not None and not self._run.scores.empty
        return SystemPredictions(
            system,
            corpus.name,
            rows,
            self._provenance | {"joined_by": joined_by} | reader.provenance,
            findings + reader.findings + run_findings,
            exposure=read_exposure(exposure, table.source),
            condition=condition,
            scheme=_single_value(table, "scheme"),
            classes=reader.classes,
            defines_test_set=was_tested or (table.kind == "selection" and corpus.by_position),
        )

    def _recorded_by_run(self, table: Table, corpus: Corpus) -> tuple[str, list[Finding]]:
        """Return the exposure and the findings that a saved run recorded for one system's rows."""
        if self._run is None or not {"system", "corpus"} <= set(table.rows):
            return "undeclared", []
        row = table.rows.iloc[0]
        scores = self._run.scores
        scores = scores[(scores["system"] == row["system"]) & (scores["corpus"] == row["corpus"])]
        findings = [
            replace(finding, corpus=corpus.name)
            for finding in self._run.findings
            if finding.corpus == row["corpus"] and finding.kind in _INHERITED_FINDINGS
        ]
        return next(iter(scores["exposure"]), "undeclared"), findings


def _table_path(source: str | os.PathLike[str]) -> Path:
    """Return the path of a file, or of the predictions in a run's folder."""
    path = expand_user(source)
    if not os.path.isdir(path):  # noqa: PTH112 - never raises
        return path
    if (path / PREDICTIONS).is_file():
        return path / PREDICTIONS
    cause = "was saved with aggregates only" if stored_run(path) else "is a folder, and not a run"
    raise InputError(f"{source} {cause}, so it has no {PREDICTIONS}. Name a file of predictions.")


def _as_frame(source: object) -> pd.DataFrame:
    if isinstance(source, HoldsRecord):
        return require_predictions(source._record)
    if isinstance(source, pd.Series):
        return source.rename_axis("id").to_frame("prediction")
    if isinstance(source, pd.DataFrame):
        return source
    raise InputError(
        "Predictions are a file, a run's folder, a Result or a DataFrame, not a "
        f"{type(source).__name__}."
    )


def _read_table(source: Path | pd.DataFrame, headers: Mapping[str, str], name: str = "") -> Table:
    """Read a table, and give its columns their roles. `headers` has the user's choice of them."""
    hints = [*columns.LABEL, *columns.TRUTH, *columns.VAGUE_ID, *_VAGUE_PREDICTION]
    hints += USUAL_TARGETS
    table = read_table(
        source,
        _COLUMNS,
        hints=hints,
        user_names=headers,
        option=_OPTION,
        name=f"The DataFrame {name}",
    )
    if "id" in headers and columns.was_used(table, "id", headers["id"]):
        table = replace(table, rows=table.rows.drop(columns="path", errors="ignore"))
    table = _stack_systems(_with_times(columns.with_id(table)), headers.get("prediction", ""))
    if not table.named(columns.LABEL):
        table = table.find("prediction", _VAGUE_PREDICTION)
    if "text" in table.rows and table.rows["text"][:1000].str.match(TAG).any():
        table = table.find("prediction", ["text"])
    table = unpack_cells(table, ["prediction", *columns.LABEL])
    for role, aliases in {"system": ["model", "model name"], "corpus": ["dataset"]}.items():
        if any(table.rows[column].nunique() > 1 for column in table.named(aliases)):
            table = table.find(role, aliases)
    return table


def _with_times(table: Table) -> Table:
    """Find any columns of times. Most files need none, so an ambiguous one is no fault."""
    with suppress(InputError):
        table = table.find("start", ["onset"])
        if "start" in table.headers:
            table = table.find("end", ["offset"])
        for role, aliases in segments.COLUMNS.items():
            table = table.find(role, [role]).find(role, aliases)
    return table


def _stack_systems(table: Table, header: str) -> Table:
    """Where prediction=A,B names a column for each of several systems, stack their rows."""
    matches = [table.named([name]) for name in header.split(",")]
    if len(matches) < 2 or not all(matches) or columns.was_used(table, "prediction", header):
        return table
    labels = table.named(columns.TRUTH + columns.LABEL)
    shared = table.rows.filter(["id", "path", "start", "end", "duration", "corpus", *labels])
    systems = [shared.assign(system=name, prediction=table.rows[name]) for name, *_ in matches]
    return replace(table, rows=pd.concat(systems), headers=table.headers | {"prediction": header})


def _single_value(table: Table, column: str) -> str | None:
    """Return the one value that a column has for a system, or None if it has none."""
    if column not in table.rows:
        return None
    values = [value for value in table.rows[column].unique() if value]
    # In a table that names no system, `condition` may be an attribute of the clips.
    if len(values) > 1 and (column != "condition" or "system" in table.rows):
        raise InputError(
            f"{table.source} has more than one {column} for a system: {listing(values)}. "
            "They are not ranked together, so score one at a time."
        )
    return values[0] if len(values) == 1 else None


def _join_or_refuse(table: Table, corpora: Sequence[Corpus]) -> dict[Corpus, Join]:
    """Join rows to corpora. Refuse a table that fits none, and a row that fits several."""
    if joins := join_corpora(table, corpora):
        table.refuse(
            np.sum([join.matched for join in joins.values()], axis=0) > 1,
            f"this id is in more than one of {listing(corpus.name for corpus in joins)}. "
            "Add a corpus column, or name the file as NAME@CORPUS=FILE.",
        )
        return joins
    names = " or ".join(corpus.name for corpus in corpora)
    if table.kind == "list":
        raise InputError(
            f"{table.source} has no ids, and {names} has. Rows are joined by position only if "
            "neither side has ids. Add an id column."
        )
    column = "id" if "id" in table.rows else "path"
    raise InputError(
        f"No row of {table.source} is about a clip of {names}: its column "
        f"{table.headers[column]!r} holds {listing(map(repr, table.rows[column][:2]))}, and the "
        f"clips are called {listing(map(repr, corpora[0].clips['id'][:2]))}. {table.advice('id')}"
    )


def _check_join(
    system: str, table: Table, corpus: Corpus, joins: dict[Corpus, Join]
) -> Iterator[Finding]:
    """Report rows that spell an id in another way, and rows about no clip of any corpus."""
    join = joins[corpus]
    keys = table.rows[join.column]
    inexact = join.inexact & join.matched
    if inexact.any():
        row = int(inexact.argmax())
        clip = corpus.clips["id"][join.clips[row]]
        message = (
            f"{system} names {count(int(inexact.sum()), 'clip')} in another way, and was joined by "
            f"path, stem or number: for example {without_paths(keys.iloc[row])!r} as {clip!r}."
        )
        yield Finding("ids_matched", "info", corpus.name, message)

    unmatched = ~np.any([other.matched for other in joins.values()], axis=0)
    if unmatched.any() and corpus is next(iter(joins)):  # said once, under the first corpus
        examples = listing(repr(without_paths(key)) for key in keys[unmatched][:3])
        message = (
            f"{system} has {count(int(unmatched.sum()), 'row')} about no known clip, such as "
            f"{examples}. They are not scored."
        )
        yield Finding("unmatched_predictions", "warning", corpus.name, message)
