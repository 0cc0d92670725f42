"""A file's cells as columns of text, so that `007`, `NA` and `1e5` stay as written."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any, Literal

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
_CHUNK_ROWS = 250  # so few live Python objects that the garbage collector rarely runs

_PADDING = " \t\r\n\xa0\ufeff\u200b\u2009\u202f\u3000"

Row = tuple[int, Sequence[str]]  # its number as the user's editor shows it, and its cells
HeaderScore = Callable[[Sequence[str]], int]
# A list has no ids, so its id column counts rows from 0. A selection is a list with ids.
Kind = Literal["table", "list", "selection"]


@dataclass(frozen=True)
class RawTable:
    cells: pd.DataFrame  # the header and any title rows too, indexed by row number
    kind: Kind = "table"
    widths: Sequence[int] = ()  # each row's own number of cells, where a separator decides that


def check_size(source: str, rows: int = 0, columns: int = 0, size: int = 0) -> None:
    for exceeded, limit in (
        (size > MAX_BYTES, f"{MAX_BYTES // 10**6} MB"),
        (rows > MAX_ROWS, f"{MAX_ROWS:,} rows"),
        (columns > MAX_COLUMNS, f"{MAX_COLUMNS:,} columns"),
        (rows * columns > MAX_CELLS, f"{MAX_CELLS:,} cells"),
    ):
        if exceeded:
            raise InputError(f"{source} holds over {limit}, the limit for a table.")


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple | np.ndarray | set | frozenset):
        return json.dumps([as_text(item) for item in value], ensure_ascii=False)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # a column of integers turns to floats once it has a gap
    return str(value)


def best_header(rows: Iterable[Row], header_score: HeaderScore) -> int:
    filled = (cells for _, cells in rows if any(cells))
    return max(map(header_score, islice(filled, MAX_TITLE_ROWS + 1)), default=0)


def cells_from_rows(rows: Iterable[Row], source: str) -> pd.DataFrame:
    """Rows of any lengths, padded to the longest."""
    numbers: list[int] = []
    columns: list[list[pa.Array]] = []
    rows = iter(rows)
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        width = max(len(columns), *(len(cells) for _, cells in chunk))
        check_size(source, len(numbers) + len(chunk), width)
        columns += [[_blank(len(numbers))] for _ in range(width - len(columns))]
        across = zip_longest(*(cells for _, cells in chunk), fillvalue="")
        for column, cells in zip_longest(columns, across):
            column.append(_blank(len(chunk)) if cells is None else _text_array(cells))
        numbers += [number for number, _ in chunk]
    for column in columns:
        column[:] = [pa.concat_arrays(column)]
    return _frame(list(map(pa.chunked_array, columns)), numbers)


def cells_from_columns(columns: Iterable[tuple[object, Any]], source: str) -> pd.DataFrame:
    """Named columns of any type. The header is row 0."""
    named = list(columns)
    rows = len(named[0][1]) if named else 0
    check_size(source, rows, len(named))
    texts = [
        pa.chunked_array([_text_array([as_text(name)]), _column_text(values)])
        for name, values in named
    ]
    return _frame(texts, range(rows + 1) if named else [])


def list_grid(values: Any, source: str) -> RawTable:
    """A bare list of labels."""
    columns = [("id", np.arange(len(values))), ("label", values)]
    return RawTable(cells_from_columns(columns, source), "list")


def frame_grid(frame: pd.DataFrame, source: str) -> RawTable:
    """An index is a column too, unless it is nameless and only counts rows."""
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    columns = [
        (level.name, level)
        for level in levels
        if level.name not in frame.columns
        and (level.name is not None or not pd.api.types.is_integer_dtype(level))
    ]
    return RawTable(cells_from_columns([*frame.items(), *columns], source))


def _blank(length: int) -> pa.Array:
    return pa.repeat(pa.scalar("", pa.large_string()), length)


def _text_array(texts: Sequence[str]) -> pa.Array:
    try:
        array = pa.array(texts, pa.large_string())
    except UnicodeEncodeError:  # JSON can spell half of a surrogate pair
        return _text_array([text.encode(errors="replace").decode() for text in texts])
    return pc.utf8_trim(array, _PADDING)


def _column_text(values: Any) -> pa.Array:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if getattr(values, "dtype", np.dtype(object)) == np.dtype(object):
            return _text_array([as_text(value) for value in values])
        try:
            values = pa.array(values, from_pandas=True)
        except pa.ArrowException:
            return _column_text(list(values))
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if pa.types.is_floating(values.type):
        values = values.cast(pa.float32()) if pa.types.is_float16(values.type) else values
        values = pc.if_else(pc.is_nan(values), None, values)
        with suppress(pa.ArrowInvalid):
            values = values.cast(pa.int64())  # only whole numbers pass
    try:
        return pc.utf8_trim(values.cast(pa.large_string()).fill_null(""), _PADDING)
    except pa.ArrowException:
        return _column_text(values.to_pylist())


def _frame(columns: list[pa.ChunkedArray], numbers: Sequence[int]) -> pd.DataFrame:
    arrays = {position: pd.array(column, dtype="str") for position, column in enumerate(columns)}
    return pd.DataFrame(arrays, index=np.array(numbers, np.int64), copy=False)
