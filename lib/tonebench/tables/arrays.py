"""Parquet and NumPy files."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tonebench.errors import InputError
from tonebench.tables.grid import RawTable, cells_from_columns, check_size, list_grid
from tonebench.wording import first_line, listing

# What oruk-bench calls the arrays that say which clips a file is about.
_CLIP_ARRAYS = ("clip_ids", "order", "sub_idx")


def read_parquet(path: Path, source: str) -> RawTable:
    """Embedded audio is never read, so it does not count towards the limit on size."""
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(path)
        facts = file.metadata
        wanted = [
            index
            for index, column in enumerate(map(file.schema.column, range(facts.num_columns)))
            if column.physical_type != "BYTE_ARRAY" or column.logical_type.type != "NONE"
        ]
        size = sum(
            facts.row_group(group).column(index).total_uncompressed_size
            for group in range(facts.num_row_groups)
            for index in wanted
        )
        check_size(source, facts.num_rows, len(wanted), size)
        table = file.read([file.schema.column(index).path for index in wanted]).flatten()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is a damaged Parquet file: {first_line(error)}.") from error
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return RawTable(cells_from_columns(zip(names, table.columns, strict=True), source))


def read_numpy(content: bytes, source: str) -> RawTable:
    """One array of labels, or an archive of arrays with a value for each clip."""
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{source} is not a NumPy file of numbers or text: {first_line(error)}."
        ) from error
    columns: dict[str, Any] = {
        name: array.astype(array.dtype.newbyteorder("="))
        for name, array in arrays.items()
        if isinstance(array, np.ndarray) and array.ndim == 1
    }
    if len({len(array) for array in columns.values()}) != 1:
        shapes = listing(f"{name} {np.shape(array)}".strip() for name, array in arrays.items())
        raise InputError(f"{source} needs flat arrays of one length, and holds: {shapes}.")
    if list(columns) in ([""], ["arr_0"]):
        return list_grid(columns.popitem()[1], source)
    if clips := next((name for name in _CLIP_ARRAYS if name in columns), None):
        columns["id"] = columns.pop(clips)
    rows = len(next(iter(columns.values())))
    cells = cells_from_columns(({"id": np.arange(rows)} | columns).items(), source)
    return RawTable(cells, "selection" if "id" in columns else "list")
