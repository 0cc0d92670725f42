"""The reader for a user's own table of clips."""

import math
import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tonebench.corpora import columns, label_studio, rating_columns, segments
from tonebench.corpora.annotations import NoLabels, read_annotations
from tonebench.corpora.corpus import Corpus, grouped_by, make_corpus
from tonebench.corpora.files import audio_files, by_stem
from tonebench.corpora.label_columns import named_columns
from tonebench.corpora.legend import Legend
from tonebench.corpora.targets import USUAL_TARGETS
from tonebench.corpora.votes import count_rows_as_votes
from tonebench.errors import InputError
from tonebench.media.audio import SUFFIXES
from tonebench.records import Finding
from tonebench.tables import Table, read_table
from tonebench.tables.cells import unpack_cells
from tonebench.wording import count, listing

OPTION = "--corpus-column"
# Each column, with the other names that it goes by.
COLUMNS: dict[str, Sequence[str]] = {
    "id": columns.ID,
    "path": columns.PATH,
    "speaker": [
        "speaker id", "speaker name", "spk", "spk id", "talker", "actor", "actor id",
        "participant", "participant id", "subject", "subject id", "clusters", "spkr id",
    ],
    "dialogue": columns.DIALOGUE,
    "split": ["partition", "subset", "set", "split set"],
    "sex": ["gender"],
    "language": ["lang"],
    "source": ["source id", "dataset"],
    **segments.COLUMNS,
    "synthetic": [],
}  # fmt: skip
_MULTI_COLUMN_ROLES = ("labels", "raters")
ROLES = ("label", *_MULTI_COLUMN_ROLES, *COLUMNS)  # what OPTION can name a column for


@dataclass(frozen=True)
class LoadOptions:
    """How to read a corpus."""

    audio: bool = True  # without it, no file is looked for and paths stay as written
    columns: Mapping[str, str] = field(default_factory=dict)  # the user's name for each role
    legend: Legend = field(default_factory=Legend)
    split: str | os.PathLike[str] | None = None  # EmoBox's manifests also say what the clips are
    download: bool = False
    targets: tuple[str, ...] = ()  # columns of ratings, to take in place of the classes


def read_own_table(source: Path | pd.DataFrame, name: str, options: LoadOptions) -> Corpus:
    """Read a file or a DataFrame as the corpus `name`."""
    return corpus_from_table(read_clip_table(source, options), name, options)


def read_clip_table(source: Path | pd.DataFrame, options: LoadOptions) -> Table:
    """Read a table and find its columns, by the user's names for them or else the usual ones."""
    headers = {
        role: header for role, header in options.columns.items() if role not in _MULTI_COLUMN_ROLES
    }
    hints = [*columns.LABEL, *columns.TRUTH, *columns.VAGUE_ID, *USUAL_TARGETS, *options.targets]
    option = "" if options.audio else OPTION
    table = read_table(source, COLUMNS, hints=hints, user_names=headers, option=option)
    table = table.find("label", ["label", *columns.TRUTH])
    table = table.find("label", columns.LABEL)
    table = table.find("label", ["target"])
    if label_studio.is_export(table):
        table = label_studio.read_export(table, headers.get("label"))
        for role, aliases in COLUMNS.items():  # its JSON has a task's own columns one level down
            table = table.find(role, [headers.get(role, role)]).find(role, aliases)
        table = label_studio.with_file_names(table)
    for role, header in headers.items():
        if not columns.was_used(table, role, header):
            raise InputError(f"{table.source} has no column {header!r} for {OPTION} {role}.")
    return unpack_cells(table, ["label"])


def corpus_from_table(table: Table, name: str, options: LoadOptions) -> Corpus:
    """Turn a table from `read_clip_table` into a corpus: its labels, paths, times and ids."""
    if table.kind != "table":
        table = table.find("label", ["preds"])
    table = without_empty_columns(table)
    if list(table.rows) == ["label"]:
        table = table.numbered()
    table = columns.with_id(table)
    if options.targets:
        return _rated_corpus(table, name, options, options.targets)
    if rater := rating_columns.rater_column(table):
        table = count_rows_as_votes(table, rater, list(options.legend.names))
    try:
        rows, multilabel, findings = read_annotations(table, name, options.columns, options.legend)
    except NoLabels:
        if usual := rating_columns.usual_targets(table):
            return _rated_corpus(table, name, options, usual)
        raise
    table = replace(table, rows=rows)
    table.require("path", "id")
    table = locate_clips(table, options.audio)
    return _finish(table, table.rows, name, findings, multilabel)


def _rated_corpus(table: Table, name: str, options: LoadOptions, targets: Sequence[str]) -> Corpus:
    raters = named_columns(table, options.columns["raters"]) if "raters" in options.columns else []
    rows, notes = rating_columns.read_ratings(table, targets, raters)
    table = replace(table, rows=rows)
    table.require("path", "id")
    table = locate_clips(table, options.audio)
    rows = table.rows
    rater = rating_columns.rater_column(table)
    if rater and not rows["id"].is_unique:
        rows = rating_columns.average_rows(table, rows, rater)
        notes.append(f"A clip's rating is the mean of its rows, one for each {rater}.")
    rows, findings = rating_columns.drop_unrated(name, rows)
    if notes:
        findings.append(Finding("ratings_read", "info", name, " ".join(notes)))
    return _finish(table, rows, name, findings, multilabel=False)


def _finish(
    table: Table, rows: pd.DataFrame, name: str, findings: list[Finding], multilabel: bool
) -> Corpus:
    rows, repeats = columns.without_repeats(table, rows, "values")
    if repeats:
        message = f"Dropped {count(repeats, 'row')} that repeated an earlier row exactly."
        findings.append(Finding("duplicate_rows", "warning", name, message))
    if table.notes:
        findings.append(Finding("table_read", "info", name, " ".join(dict.fromkeys(table.notes))))
    by_position = table.kind == "list"
    return make_corpus(name, rows, findings, multilabel=multilabel, by_position=by_position)


def locate_clips(table: Table, audio: bool) -> Table:
    """Give each row an id, any times in seconds, and with `audio`, a full path."""
    table = _with_unknown_speakers(table)
    rows = table.rows
    # An id that comes again at other times is that of a recording.
    is_recording = "id" in rows and "start" in rows and not rows["id"].is_unique
    is_recording = is_recording and rows["start"].groupby(rows["id"]).nunique().max() > 1
    needs_paths = audio or is_recording or "id" not in rows
    _refuse_empty_cells(table, needs_paths)
    if audio:
        rows = rows.assign(path=_find_audio(table))
    times = segments.read_times(table) if needs_paths else {}
    if audio and segments.are_already_cut(rows["path"], times):
        rows = rows.rename(columns={name: f"source_{name}" for name in times})
        times = {}
        table = table.noting("Each file is as long as its clip, so it is heard whole.")
    if is_recording:
        rows = rows.assign(path=rows.get("path", rows["id"]), id=make_ids(rows["id"], times))
    elif "id" not in rows:
        rows = rows.assign(id=make_ids(rows["path"], times))
    return replace(table, rows=rows.assign(**times))


def _with_unknown_speakers(table: Table) -> Table:
    """A few empty cells are unknown speakers. Many, or all but one for each, are merged cells."""
    if "speaker" not in table.rows:
        return table
    is_empty = table.rows["speaker"] == ""
    if not is_empty.any() or is_empty.mean() >= 0.5 or table.rows["speaker"][~is_empty].is_unique:
        return table
    speakers = table.rows["speaker"].mask(is_empty, "unknown")
    table = replace(table, rows=table.rows.assign(speaker=speakers))
    return table.noting("An empty speaker is read as unknown.")


def without_empty_columns(table: Table) -> Table:
    """Drop the columns with nothing in them, so that an empty `speaker` does not seem to be one."""
    empty = [name for name in table.rows if name != "label" and not table.rows[name].ne("").any()]
    return replace(table, rows=table.rows.drop(columns=empty))


def _refuse_empty_cells(table: Table, needs_paths: bool) -> None:
    required = ["id", "path"] if needs_paths else ["id"]
    for column in [*required, grouped_by(table.rows)]:
        if column in table.rows:
            table.refuse(table.rows[column] == "", f"no {column}. Fill it in, or remove the row.")


def resolve_path(written: str, folder: Path) -> str:
    """Return the file that a cell means, also if it was written on another operating system.

    This runs for every row, so it uses os.path, which is much faster than pathlib.
    """
    slashed = os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111
    composed = unicodedata.normalize("NFC", slashed)
    decomposed = unicodedata.normalize("NFD", slashed)
    path = os.path.join(folder, slashed)  # noqa: PTH118
    for spelling in dict.fromkeys([slashed, written, composed, decomposed]):
        candidate = os.path.join(folder, spelling)  # noqa: PTH118
        if os.path.isfile(candidate):  # noqa: PTH113
            path = candidate
            break
    return os.path.realpath(path) if ".." in slashed else os.path.normpath(path)


def _find_audio(table: Table) -> pd.Series:
    """Return each row's file: its path, or else the file under the table's folder with its id."""
    if "path" in table.rows:
        return table.rows["path"].map(lambda cell: resolve_path(cell, table.folder))
    files = by_stem(audio_files(table.folder))

    def path_of(clip: str) -> str:
        stem = Path(clip).stem if clip.lower().endswith(SUFFIXES) else clip
        paths = files.get(stem) or [Path(resolve_path(clip, table.folder))]
        if len({path.parent for path in paths}) > 1:
            cause = f"this could be any of {listing(paths)}. Add a path column."
            table.refuse(table.rows["id"] == clip, cause)
        return str(paths[0])

    return table.rows["id"].map(path_of)


def make_ids(paths: pd.Series, times: dict[str, np.ndarray]) -> pd.Series:
    """Name clips after their files' stems, and their times if they are only part of a file.

    Where stems clash, the paths below the folder that they all share take their place.
    """
    paths = paths.astype("str").str.replace("\\", "/")
    ids = paths.str.replace(r"^.*/|\.[A-Za-z][A-Za-z0-9]{1,4}$", "", regex=True)
    if ids.nunique() != paths.nunique():
        shared_prefix = os.path.commonprefix([paths.min(), paths.max()])  # noqa: RUF071
        ids = paths.str.slice(shared_prefix.rfind("/") + 1)
    for column in times.values():
        ids = ids + ["" if math.isnan(seconds) else f"_{seconds:.3f}" for seconds in column]
    return ids
