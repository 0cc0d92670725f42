"""Parquet files with the audio inside, which is copied into the cache as one file a clip."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from tonebench.cache import cache_folder, write_whole
from tonebench.corpora.splits import ROLES
from tonebench.errors import InputError
from tonebench.tables import Table
from tonebench.wording import first_line

_ROWS_AT_A_TIME = 32


def audio_column(path: Path) -> str | None:
    """The column of bytes, or of Hugging Face's {bytes, path}, if this is such a file."""
    names = (column.name for column in parquet_schema(path) or ())
    sounds = (name for name in names if re.search("audio|wav|speech|flac", name, re.IGNORECASE))
    return next((name for name in sounds if has_bytes(path, name)), None)


def has_bytes(path: Path, name: str) -> bool:
    return any(
        pa.types.is_binary(kind)
        or pa.types.is_large_binary(kind)
        or (pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0)
        for kind in (column.type for column in parquet_schema(path) or () if column.name == name)
    )


def with_embedded(table: Table, path: Path, column: str, extract: bool) -> Table:
    """The file's table with class names, the split that its name gives, ids and paths."""
    rows = table.rows.copy()
    names = _class_names(path, table.headers.get("label", ""))
    if "label" in rows:
        rows["label"] = rows["label"].replace(names)
    split = next(
        (w for w in re.split(r"[\W_]+", f"{path.stem} {path.parent.name}") if w in ROLES), None
    )
    if split and "split" not in rows:
        rows["split"] = split
    written = rows["path"] if "path" in rows else rows.get(f"{column}.path")
    if "id" not in rows:
        numbered = [f"{path.stem}-{number - 1}" for number in rows.index]
        is_named = written is not None and written.is_unique and written.ne("").all()
        rows["id"] = written if is_named else numbered
    if extract:
        files = list(extracted(path, column))
        rows["path"] = pd.Series(files, range(1, len(files) + 1), dtype="str")
    return replace(table, rows=rows, headers=table.headers | {"id": "id"})


def parquet_schema(path: Path) -> Any:
    if path.suffix != ".parquet":
        return None
    from pyarrow import parquet

    try:
        return parquet.read_schema(path)
    except (pa.ArrowException, OSError):
        return None


def _class_names(path: Path, column: str) -> dict[str, str]:
    try:
        features = json.loads(parquet_schema(path).metadata[b"huggingface"])["info"]["features"]
        return {str(n): name for n, name in enumerate(features[column]["names"])} | {"-1": ""}
    except (TypeError, KeyError, ValueError):
        return {}


def extracted(path: Path, column: str) -> Iterator[str]:
    from pyarrow import parquet

    folder = cache_folder().absolute() / "embedded"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file = parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
        for batch in file.iter_batches(_ROWS_AT_A_TIME, columns=[column]):
            for cell in batch[column].to_pylist():
                content = (cell["bytes"] if isinstance(cell, dict) else cell) or b""
                if not content and isinstance(cell, dict) and cell.get("path"):
                    yield str(path.absolute().parent / cell["path"])
                    continue
                target = folder / hashlib.sha256(content).hexdigest()
                if not target.exists():
                    write_whole(target, content)
                yield str(target)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"Cannot copy the {column} of {path} to {folder}: {first_line(error)}."
        ) from error
