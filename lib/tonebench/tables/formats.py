"""Read a file's cells, telling its format from its content and not from its name.

Parquet and NumPy files are read here. The other formats each have a module.
"""

import io
import math
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa

from tonebench.errors import InputError
from tonebench.tables.arff_file import is_arff, read_arff
from tonebench.tables.delimited import read_delimited
from tonebench.tables.encoding import decode
from tonebench.tables.grid import (
    MAX_BYTES,
    HeaderScore,
    RawTable,
    cells_from_columns,
    check_size,
    table_from_labels,
)
from tonebench.tables.json_rows import is_json, read_json
from tonebench.tables.tiers import read_tiers
from tonebench.tables.workbook import read_workbook, split_sheet
from tonebench.wording import first_line, listing

# How files start that are never read, and what to tell the user.
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel file. Save it as .xlsx or CSV",
    b"\x1f\x8b": "compressed. Unpack it first",
    b"\x80\x04\x95": "a pickle, which is never opened. Save it as CSV or Parquet",
    b"\x80\x05\x95": "a pickle, which is never opened. Save it as CSV or Parquet",
}
_PADDING = "\x00\x1a"  # what old Windows tools leave at the end of a file
# What oruk-bench calls the arrays that say which clips a file is about.
_ID_ARRAYS = ("clip_ids", "order", "sub_idx")


def read_file(path: Path, header_score: HeaderScore) -> RawTable:
    """Read all cells of a file. `header_score` picks the separator, the sheet or the JSON shape."""
    source = str(path)
    path, sheet = split_sheet(path)
    try:
        with path.open("rb") as file:
            if file.peek(4).startswith(b"PAR1"):
                return _read_parquet(path, source)
            check_size(source, size=path.stat().st_size)
            content = file.read() if path.is_file() else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    check_size(source, size=len(content))  # a pipe has no size until it is read

    for signature, cause in _UNSUPPORTED.items():
        if content.startswith(signature):
            raise InputError(f"{source} is {cause}.")
    if content.startswith(b"\x93NUMPY"):
        return _read_numpy(content, source)
    if content.startswith(b"PK\x03\x04"):
        return _read_zip(content, source, sheet, header_score)

    text = read_text(content, source)
    del content  # a large file is kept in one form at a time
    if is_json(text):
        return read_json(text, source, header_score)
    if is_arff(text):
        return read_arff(text, source, header_score)
    if tiers := read_tiers(text, path, source):
        return tiers
    utf8 = text.encode()
    del text
    return read_delimited(utf8, source, header_score)


def read_text(content: bytes, source: str) -> str:
    """Return a file's text, without end-of-file padding or the Markdown fence of a chat's answer.

    Lines keep their numbers.
    """
    text = decode(_without_padding(content), source).rstrip(_PADDING)
    if "\x00" in text:
        raise InputError(f"{source} is not text in any known encoding. Save it as UTF-8.")
    fence = re.match(r"\s*(```\w*)[ \t]*[\r\n]", text)
    if fence and text.rstrip().endswith("\n```"):
        return text.replace(fence[1], "", 1).rstrip().removesuffix("```")
    return text


def _without_padding(content: bytes) -> bytes:
    """Cut off the padding, which would make a text file look like a binary one."""
    unpadded = content.rstrip(_PADDING.encode())
    if b"\x00" not in unpadded:
        return unpadded
    # In UTF-16 and UTF-32 such bytes may be part of the last character, so cut between characters.
    return content[: 4 * math.ceil(len(unpadded) / 4)]


def _read_zip(content: bytes, source: str, sheet: str, header_score: HeaderScore) -> RawTable:
    """Read an .npz or an .xlsx file, both of which are zip archives."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(
            f"{source} is not a readable .xlsx or .npz file: {first_line(error)}."
        ) from error
    check_size(f"{source}, unpacked,", size=sum(member.file_size for member in archive.filelist))
    if all(name.endswith(".npy") for name in archive.namelist()):
        return _read_numpy(content, source)
    return read_workbook(archive, content, source, sheet, header_score)


def _read_parquet(path: Path, source: str) -> RawTable:
    """Read all but the binary columns, so embedded audio does not count towards the size limit."""
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(path)
        metadata = file.metadata
        column_paths = []
        size = 0
        for index in range(metadata.num_columns):
            column = file.schema.column(index)
            if column.physical_type == "BYTE_ARRAY" and column.logical_type.type == "NONE":
                continue
            column_paths.append(column.path)
            for group in range(metadata.num_row_groups):
                size += metadata.row_group(group).column(index).total_uncompressed_size
        check_size(source, metadata.num_rows, len(column_paths), size)
        table = file.read(column_paths).flatten()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is a damaged Parquet file: {first_line(error)}.") from error
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return RawTable(cells_from_columns(zip(names, table.columns, strict=True), source))


def _read_numpy(content: bytes, source: str) -> RawTable:
    """Read one array of labels, or an archive of arrays that each have a value for each clip."""
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{source} is not a NumPy file of numbers or text: {first_line(error)}."
        ) from error
    columns = {
        name: array.astype(array.dtype.newbyteorder("="))
        for name, array in arrays.items()
        if isinstance(array, np.ndarray) and array.ndim == 1
    }
    lengths = {len(array) for array in columns.values()}
    if len(lengths) != 1:
        shapes = listing(f"{name} {np.shape(array)}".strip() for name, array in arrays.items())
        raise InputError(f"{source} needs flat arrays of one length, and holds: {shapes}.")
    if list(columns) in ([""], ["arr_0"]):  # one array, saved without a name
        (labels,) = columns.values()
        return table_from_labels(labels, source)

    for name in _ID_ARRAYS:
        if name in columns:
            columns["id"] = columns.pop(name)
            break
    with_ids = {"id": np.arange(lengths.pop())} | columns
    cells = cells_from_columns(with_ids.items(), source)
    return RawTable(cells, "selection" if "id" in columns else "list")
