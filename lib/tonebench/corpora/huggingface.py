"""Corpora in several parts, as on the Hugging Face hub.

That is Parquet shards, whose audio is copied into the cache as one file a clip; a table for each
split or recording; or a folder for each class. oruk-bench's shards are a special case of the first.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from tonebench.cache import cache_folder, write_whole
from tonebench.corpora.columns import PATH
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.legend import Legend
from tonebench.corpora.notations import names_an_emotion
from tonebench.corpora.own_table import (
    LoadOptions,
    corpus_from_table,
    read_clip_table,
    read_own_table,
    resolve_path,
)
from tonebench.corpora.splits import ROLES
from tonebench.errors import InputError
from tonebench.tables import Table, name_key, tiers
from tonebench.wording import first_line, listing

_AUDIO_COLUMN = re.compile("audio|wav|speech|flac", re.IGNORECASE)
_BATCH_ROWS = 32


def read_class_folders(folder: Path, files: list[Path], options: LoadOptions) -> Corpus | None:
    """Read a folder for each class, perhaps inside one for each split.

    Return None unless at least half of the folders at some level are named after emotions, since
    they might be speakers.
    """
    subfolders = [path.relative_to(folder).parts[:-1] for path in files]
    if not subfolders or not all(subfolders):
        return None
    levels = pd.DataFrame(subfolders).dropna(axis="columns")
    clips = pd.DataFrame({"path": [str(path.absolute()) for path in files]})
    for _, names in levels.items():
        distinct = names.unique()
        if all(name.casefold() in ROLES for name in distinct):
            clips["split"] = names
        elif len(distinct) > 1 and 2 * sum(map(names_an_emotion, distinct)) >= len(distinct):
            clips["label"] = names
    return read_own_table(clips, folder.resolve().name, options) if "label" in clips else None


def read_parts(paths: list[Path], name: str, options: LoadOptions) -> Corpus:
    """Read one corpus from several tables: Parquet shards, or a metadata file for each split."""
    tables = [_read_part(path, options) for path in paths]
    source = tables[0].source if len(tables) == 1 else f"{name} (its tables, end to end)"
    table = _stack(tables, source, first_row=1)
    rows = table.rows
    if "id" in rows and "split" in rows and not rows["id"].is_unique:
        rows = rows.assign(id=rows["split"] + "/" + rows["id"])  # each split may count from 1
    return corpus_from_table(replace(table, rows=rows), name, options)


def read_table_with_class_names(path: Path, name: str, options: LoadOptions) -> Corpus:
    """Read one table without audio. A Parquet file's ClassLabel is the default legend."""
    table = read_clip_table(path, options)
    names = _class_names(path, table.headers.get("label", ""))
    legend = Legend({number: label for number, label in names.items() if label})
    corpus = corpus_from_table(table, name, replace(options, legend=options.legend or legend))
    return replace(corpus, legend=legend)


def read_beside_audio(files: list[Path], name: str, options: LoadOptions) -> Corpus | None:
    """Read recordings that have labels of Praat, ELAN or Audacity beside them, under their name."""
    recordings = {path.with_suffix(""): path for path in reversed(files)}
    labels: dict[Path, Path] = {}
    for folder in {path.parent for path in files}:
        for path in sorted(folder.iterdir()):
            if path.with_suffix("") in recordings and tiers.has_tiers(path):
                labels.setdefault(path.with_suffix(""), path)
    if not labels:
        return None
    tables = []
    for stem, path in sorted(labels.items()):
        table = read_clip_table(path, options)
        rows = table.rows.drop(columns="id").assign(path=str(recordings[stem].absolute()))
        tables.append(replace(table, rows=rows.assign(dialogue=stem.name)))
    table = _stack(tables, f"{name} (its files of labels, end to end)", first_row=1)
    if unlabelled := sorted(recordings[stem].name for stem in recordings.keys() - labels.keys()):
        table = table.noting(f"No labels lie beside {listing(unlabelled, limit=3)}.")
    return corpus_from_table(table, name, options)


def _read_part(path: Path, options: LoadOptions) -> Table:
    """Read one of several tables, with the paths and the split that its own place gives."""
    if column := audio_column(path):
        # The audio has a path of its own, which would compete with a column such as `file`.
        keys = set(map(name_key, ["path", *PATH]))
        files = [n for n in _read_schema(path).names if name_key(n) in keys and n != column]
        names = {"path": files[0], **options.columns} if files else options.columns
        table = read_clip_table(path, replace(options, columns=names))
        return _with_embedded_audio(table, path, column, extract=options.audio)
    table = read_clip_table(path, options)
    rows = table.rows
    if "path" in rows:
        paths = [resolve_path(cell, table.folder) if cell else "" for cell in rows["path"]]
        rows = rows.assign(path=paths)
    if "split" not in rows and path.parent.name.casefold() in ROLES:
        rows = rows.assign(split=path.parent.name)
    return replace(table, rows=rows)


def _stack(tables: list[Table], source: str, first_row: int) -> Table:
    """Put tables end to end, and number their rows anew."""
    rows = pd.concat([table.rows for table in tables], ignore_index=True).fillna("")
    rows.index += first_row
    notes = tuple(note for table in tables for note in table.notes)
    return replace(tables[0], rows=rows, source=source, notes=notes)


# oruk-bench


def is_oruk_shard(path: Path) -> bool:
    """Tell whether a file has the columns of oruk-bench's shards, which include no id or path."""
    names = set(_read_schema(path).names)
    return (
        "label" in names
        and not names.isdisjoint({"audio_flac", "source_id"})
        and names.isdisjoint({"id", "path"})
    )


def read_oruk_shards(paths: list[Path], name: str, options: LoadOptions) -> Corpus:
    """Read shards whose clips are known by their position, in the order given.

    To skip a shard or a row would shift every later clip, so a faulty one is refused.
    """
    tables = [_read_oruk_shard(path, options) for path in paths if _has_rows(path)]
    if not tables:
        raise InputError(f"The shards of {name} hold no rows.")
    for table in tables:
        table.require("label")
        table.refuse(table.rows["label"] == "", "no label.")
    return corpus_from_table(_stack(tables, name, first_row=0).numbered(), name, options)


def _read_oruk_shard(path: Path, options: LoadOptions) -> Table:
    table = read_clip_table(path, options)
    column = audio_column(path) if options.audio else None
    return _with_embedded_audio(table, path, column, extract=True) if column else table


def _has_rows(path: Path) -> bool:
    from pyarrow import parquet

    try:
        return bool(parquet.read_metadata(path).num_rows)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file: {first_line(error)}.") from error


# Media inside a Parquet file


def audio_column(path: Path) -> str | None:
    """Return the column that holds the audio itself, if this is a Parquet file with one."""
    for name in _read_schema(path).names:
        if _AUDIO_COLUMN.search(name) and has_bytes(path, name):
            return name
    return None


def has_bytes(path: Path, column: str) -> bool:
    """Tell whether a Parquet column holds bytes, or Hugging Face's {bytes, path}."""
    return any(_is_bytes(field.type) for field in _read_schema(path) if field.name == column)


def _is_bytes(data_type: pa.DataType) -> bool:
    if pa.types.is_struct(data_type):
        return data_type.get_field_index("bytes") >= 0
    return pa.types.is_binary(data_type) or pa.types.is_large_binary(data_type)


def _read_schema(path: Path) -> pa.Schema:
    """Return a Parquet file's schema, or an empty one if the file is not readable Parquet."""
    if path.suffix != ".parquet":
        return pa.schema([])
    from pyarrow import parquet

    try:
        return parquet.read_schema(path)
    except (pa.ArrowException, OSError):
        return pa.schema([])


def _with_embedded_audio(table: Table, path: Path, column: str, extract: bool) -> Table:
    """Give a shard's table its class names, split and ids, and with `extract` its paths."""
    rows = table.rows.copy()
    if "label" in rows:
        rows["label"] = rows["label"].replace(_class_names(path, table.headers.get("label", "")))
    words = re.split(r"[\W_]+", f"{path.stem} {path.parent.name}")
    splits = [word for word in words if word in ROLES]
    if splits and "split" not in rows:
        rows["split"] = splits[0]
    if "id" not in rows:
        file_names = rows["path"] if "path" in rows else rows.get(f"{column}.path")
        if file_names is not None and file_names.is_unique and file_names.ne("").all():
            rows["id"] = file_names
        else:
            rows["id"] = [f"{path.stem}-{number - 1}" for number in rows.index]
    if extract:
        files = list(extract_files(path, column))
        rows["path"] = pd.Series(files, range(1, len(files) + 1), dtype="str")
    return replace(table, rows=rows, headers=table.headers | {"id": "id"})


def _class_names(path: Path, column: str) -> dict[str, str]:
    """Return the name of each class number in Hugging Face's metadata, where -1 is no label."""
    try:
        metadata = json.loads(_read_schema(path).metadata[b"huggingface"])
        names = metadata["info"]["features"][column]["names"]
        return {str(number): name for number, name in enumerate(names)} | {"-1": ""}
    except (TypeError, KeyError, ValueError):
        return {}


def extract_files(path: Path, column: str) -> Iterator[str]:
    """Copy each cell of a Parquet column of bytes into the cache, and yield its file."""
    from pyarrow import parquet

    folder = cache_folder().absolute() / "embedded"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file = parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
        for batch in file.iter_batches(_BATCH_ROWS, columns=[column]):
            for cell in batch[column].to_pylist():
                media = cell if isinstance(cell, dict) else {"bytes": cell}
                content = media["bytes"] or b""
                if not content and media.get("path"):  # the cell only points to a file
                    yield str(path.absolute().parent / media["path"])
                    continue
                target = folder / hashlib.sha256(content).hexdigest()
                if not target.exists():
                    write_whole(target, content)
                yield str(target)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"Cannot copy the {column} of {path} to {folder}: {first_line(error)}."
        ) from error
