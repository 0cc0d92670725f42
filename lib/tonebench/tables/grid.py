"""A file's cells as columns of text, so that `007`, `NA` and `1e5` stay as written."""

import json
from array import array
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tonebench.errors import InputError

MAX_BYTES = 500_000_000
MAX_ROWS = 10_000_000
MAX_COLUMNS = 2000
MAX_CELLS = 50_000_000
MAX_TITLE_ROWS = 50
MAX_DEPTH = 32  # of nesting, in JSON and YAML

_CHUNK_ROWS = 250  # so few live Python objects that the garbage collector rarely runs
_SPACES = " \t\r\n\xa0\ufeff\u200b\u2009\u202f\u3000"  # trimmed from both ends of a cell

_Sequence = list | tuple | np.ndarray | set | frozenset
Row = tuple[int, Sequence[str]]  # its number as the user's editor shows it, and its cells
HeaderScore = Callable[[Sequence[str]], int]  # how many known columns a row's cells name
# A list has no ids, so its id column counts rows from 0. A selection is a list with ids.
TableKind = Literal["table", "list", "selection"]


@dataclass(frozen=True)
class RawTable:
    """All cells of a file, before its header has been found."""

    cells: pd.DataFrame  # the header and any title rows too, indexed by row number
    kind: TableKind = "table"
    widths: Sequence[int] = ()  # each row's number of cells, where a separator decides that
    has_tiers: bool = False  # its rows are those that `tiers` describes


def check_size(source: str, rows: int = 0, columns: int = 0, size: int = 0) -> None:
    """Refuse a table that is over any limit. `size` is in bytes."""
    for is_exceeded, limit in (
        (size > MAX_BYTES, f"{MAX_BYTES // 10**6} MB"),
        (rows > MAX_ROWS, f"{MAX_ROWS:,} rows"),
        (columns > MAX_COLUMNS, f"{MAX_COLUMNS:,} columns"),
        (rows * columns > MAX_CELLS, f"{MAX_CELLS:,} cells"),
    ):
        if is_exceeded:
            raise InputError(f"{source} holds over {limit}, the limit for a table.")


def as_text(value: object) -> str:
    """Return a value as a cell's text: JSON for a list or a mapping, and empty if missing."""
    if isinstance(value, str):
        return value
    if isinstance(value, _Sequence | dict):
        return json.dumps(_with_text_inside(value, MAX_DEPTH), ensure_ascii=False)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # a column of integers turns to floats once it has a gap
    return str(value)


def _with_text_inside(value: object, depth: int) -> object:
    if depth < 0:
        raise InputError(f"A cell nests over {MAX_DEPTH} levels deep, the limit.")
    if isinstance(value, dict):
        return {as_text(name): _with_text_inside(item, depth - 1) for name, item in value.items()}
    if isinstance(value, _Sequence):
        return [_with_text_inside(item, depth - 1) for item in value]
    return as_text(value)


def best_header_score(rows: Iterable[Row], header_score: HeaderScore) -> int:
    """Return the highest score among the rows that are near enough to the top to be the header."""
    filled_rows = (cells for _, cells in rows if any(cells))
    candidates = islice(filled_rows, MAX_TITLE_ROWS + 1)
    return max(map(header_score, candidates), default=0)


def cells_from_rows(rows: Iterable[Row], source: str) -> pd.DataFrame:
    """Collect rows of any lengths, padded to the longest, a few at a time."""
    row_numbers = array("q")  # a fifth of the memory of a list
    columns: list[list[pa.Array]] = []  # each in pieces, one for each chunk of rows
    rows = iter(rows)
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        chunk_rows = [cells for _, cells in chunk]
        width = max(len(columns), *map(len, chunk_rows))
        check_size(source, len(row_numbers) + len(chunk), width)
        while len(columns) < width:
            columns.append([_empty_cells(len(row_numbers))])
        chunk_columns = zip_longest(*chunk_rows, fillvalue="")
        for pieces, cells in zip_longest(columns, chunk_columns):
            pieces.append(_empty_cells(len(chunk)) if cells is None else _text_array(cells))
        row_numbers.extend(number for number, _ in chunk)
    for pieces in columns:
        pieces[:] = [pa.concat_arrays(pieces)]  # in place, to free one column before the next
    return _to_frame([pa.chunked_array(pieces) for pieces in columns], row_numbers)


def cells_from_columns(
    columns: Iterable[tuple[object, Collection[object]]], source: str
) -> pd.DataFrame:
    """Collect (name, values) pairs of any types. The names become row 0."""
    columns = list(columns)
    if not columns:
        return _to_frame([], [])
    _, first_column = columns[0]
    check_size(source, len(first_column), len(columns))
    arrays = [
        pa.chunked_array([_text_array([as_text(name)]), _column_as_text(values)])
        for name, values in columns
    ]
    return _to_frame(arrays, range(len(first_column) + 1))


def table_from_labels(labels: Collection[object], source: str) -> RawTable:
    """Make a table of a bare list of labels, with their positions as ids."""
    columns = [("id", np.arange(len(labels))), ("label", labels)]
    return RawTable(cells_from_columns(columns, source), "list")


def table_from_frame(frame: pd.DataFrame, source: str) -> RawTable:
    """Make a table of a DataFrame. Its index is a column too, unless it only counts rows."""
    columns = list(frame.items())
    for position in range(frame.index.nlevels):
        level = frame.index.get_level_values(position)
        only_counts_rows = level.name is None and pd.api.types.is_integer_dtype(level)
        if level.name not in frame.columns and not only_counts_rows:
            columns.append((level.name, level))
    return RawTable(cells_from_columns(columns, source))


def _empty_cells(length: int) -> pa.Array:
    return pa.repeat(pa.scalar("", pa.large_string()), length)


def _text_array(texts: Sequence[str]) -> pa.Array:
    """Return the texts as an Arrow array, without the spaces around them."""
    try:
        cells = pa.array(texts, pa.large_string())
    except UnicodeEncodeError:  # JSON can spell half of a surrogate pair
        return _text_array([text.encode(errors="replace").decode() for text in texts])
    return pc.utf8_trim(cells, _SPACES)


def _column_as_text(values: Collection[object]) -> pa.Array:
    """Convert a column to text: all at once if Arrow knows its type, or else value by value."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return _arrow_as_text(values)
    if getattr(values, "dtype", np.dtype(object)) != np.dtype(object):
        with suppress(pa.ArrowException):
            return _arrow_as_text(pa.array(values, from_pandas=True))
    return _text_array([as_text(value) for value in values])


def _arrow_as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Convert an Arrow column to text. NaN is empty, and a column of whole floats has no `.0`."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_float16(column.type):
        column = column.cast(pa.float32())
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())  # only whole numbers pass
    try:
        return pc.utf8_trim(column.cast(pa.large_string()).fill_null(""), _SPACES)
    except pa.ArrowException:
        return _column_as_text(column.to_pylist())


def _to_frame(columns: list[pa.ChunkedArray], row_numbers: Sequence[int]) -> pd.DataFrame:
    arrays = {position: pd.array(column, dtype="str") for position, column in enumerate(columns)}
    return pd.DataFrame(arrays, index=np.array(row_numbers, np.int64), copy=False)
