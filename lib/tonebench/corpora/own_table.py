"""The reader for a user's own table of clips."""

import os
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from tonebench.corpora import columns
from tonebench.corpora.annotations import read_annotations
from tonebench.corpora.corpus import Corpus, grouped_by, make_corpus
from tonebench.corpora.files import audio_files, by_stem
from tonebench.corpora.legend import Legend
from tonebench.corpora.segments import read_times, segment_ids
from tonebench.errors import InputError
from tonebench.media.audio import SUFFIXES
from tonebench.records import Finding
from tonebench.tables import Table, read_table
from tonebench.wording import count, listing

OPTION = "--corpus-column"
COLUMNS = {
    "id": columns.ID,
    "path": columns.PATH,
    "speaker": [
        *("speaker id", "speaker name", "spk", "spk id", "talker", "actor", "actor id"),
        *("participant", "participant id", "subject", "subject id", "clusters"),
    ],
    "dialogue": ["dialogue id", "dialog", "dialog id", "conversation", "conversation id"],
    "split": ["partition", "subset", "set"],
    "sex": ["gender"],
    "language": ["lang"],
    "source": ["source id", "dataset"],
    "start": ["start time", "start s", "start sec", "begin", "onset", "offset"],
    "end": ["end time", "end s", "end sec", "stop"],
    "synthetic": [],
}
ROLES = ("label", "labels", "raters", *COLUMNS)  # labels and raters each take several columns


@dataclass(frozen=True)
class LoadOptions:
    """How to read a corpus."""

    audio: bool = True  # without it, no file is looked for and paths stay as written
    columns: Mapping[str, str] = field(default_factory=dict)
    legend: Legend = field(default_factory=Legend)
    split: str | os.PathLike[str] | None = None  # EmoBox's manifests also say what the clips are
    download: bool = False


WITH_AUDIO = LoadOptions()


def read_own_table(source: Path | pd.DataFrame, name: str, reading: LoadOptions) -> Corpus:
    return corpus_from(read_clip_table(source, reading), name, reading)


def read_clip_table(source: Path | pd.DataFrame, reading: LoadOptions) -> Table:
    single = {role: h for role, h in reading.columns.items() if role not in ("labels", "raters")}
    hints = [*columns.LABEL, *columns.TRUTH, *columns.VAGUE_ID]
    option = "" if reading.audio else OPTION
    table = read_table(source, COLUMNS, hints=hints, given=single, option=option)
    for role, header in single.items():
        if not columns.was_used(table, role, header):
            raise InputError(f"{table.source} has no column {header!r} for {OPTION} {role}.")
    return (
        table.find("label", ["label", *columns.TRUTH])
        .find("label", columns.LABEL)
        .find("label", ["target"])
    )


def corpus_from(table: Table, name: str, reading: LoadOptions) -> Corpus:
    if table.kind != "table":
        table = table.find("label", ["preds"])
    # A column with nothing in it tells nothing, and an empty speaker column must not seem to.
    empty = [c for c in table.rows if c != "label" and not table.rows[c].ne("").any()]
    table = replace(table, rows=table.rows.drop(columns=empty))
    if list(table.rows) == ["label"]:
        table = table.numbered()
    table = columns.with_vague_id(table)
    rows, multilabel, findings = read_annotations(table, name, reading.columns, reading.legend)
    table = replace(table, rows=rows)
    table.require("path", "id")
    _refuse_faults(table, reading)

    if reading.audio:
        found = rows["path"].map(lambda p: resolve(p, table.folder)) if "path" in rows else None
        rows = rows.assign(path=_paths_by_id(table) if found is None else found)
    times = read_times(table) if reading.audio or "id" not in rows else {}
    if "id" not in rows:
        rows = rows.assign(id=segment_ids(_ids_from(rows["path"]), times))
    rows = rows.assign(**times)
    rows, repeats = columns.without_repeats(table, rows, "values")
    if repeats:
        message = f"Dropped {count(repeats, 'row')} that repeated an earlier row exactly."
        findings.append(Finding("duplicate_rows", "warning", name, message))
    return make_corpus(name, rows, findings, None, multilabel, by_position=table.kind == "list")


def _refuse_faults(table: Table, reading: LoadOptions) -> None:
    rows = table.rows
    needs_path = reading.audio or "id" not in rows
    for column in ("id", *["path"] * needs_path, grouped_by(rows)):
        if column in rows:
            table.refuse(rows[column] == "", f"no {column}. Fill it in, or remove the row.")


def resolve(written: str, folder: Path) -> str:
    """The file that a cell means, also if it was written on another operating system."""
    slashed = os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111 - never raises
    spellings = [slashed, written, *(unicodedata.normalize(f, slashed) for f in ("NFC", "NFD"))]
    candidates = [os.path.join(folder, text) for text in dict.fromkeys(spellings)]  # noqa: PTH118
    found = next(filter(os.path.isfile, candidates), candidates[0])
    return os.path.realpath(found) if ".." in slashed else os.path.normpath(found)


def _paths_by_id(table: Table) -> pd.Series:
    files = by_stem(audio_files(table.folder))

    def path_of(clip: str) -> str:
        stem = Path(clip).stem if clip.lower().endswith(SUFFIXES) else clip
        found = files.get(stem, [Path(resolve(clip, table.folder))])
        if len({path.parent for path in found}) > 1:
            table.refuse(
                table.rows["id"] == clip,
                f"this could be any of {listing(found)}. Add a path column.",
            )
        return str(found[0])

    return table.rows["id"].map(path_of)


def _ids_from(paths: pd.Series) -> pd.Series:
    """File stems, or where those clash, paths below the folder that they share."""
    paths = paths.astype("str").str.replace("\\", "/")
    stems = paths.str.replace(r"^.*/|\.[A-Za-z][A-Za-z0-9]{1,4}$", "", regex=True)
    if stems.nunique() == paths.nunique():
        return stems
    shared = os.path.commonprefix([paths.min(), paths.max()]).rfind("/") + 1  # noqa: RUF071
    return paths.str.slice(shared)
