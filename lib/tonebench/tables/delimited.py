"""Text with a separator, or with one label a line."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from tonebench.errors import InputError
from tonebench.labels import is_known, label_key
from tonebench.tables.grid import (
    HeaderScore,
    RawTable,
    Row,
    best_header,
    cells_from_columns,
    cells_from_rows,
    check_size,
    list_grid,
)
from tonebench.tables.writer import unescaped


def read_delimited(content: bytes, source: str, header_score: HeaderScore) -> RawTable:
    """`content` is UTF-8."""
    check_size(source, rows=max(content.count(b"\n"), content.count(b"\r")) - 1)

    def revealed(separator: str) -> int:
        return best_header(_rows(content, separator, source, strict=False), header_score)

    # The right separator is the one that reveals a header with known column names.
    separator = max(",;\t|", key=revealed)
    if not revealed(separator):
        if headless := _without_header(content, source):
            return headless
        separator = max([separator, " "], key=revealed)
    with suppress(InputError):
        return _grid(content, separator, source)
    # Aligned by hand, a file has spaces after its closing quotation marks.
    content = re.sub(rf'" +(?=[{re.escape(separator)}\r\n]|\Z)'.encode(), b'"', content)
    return _grid(content, separator, source)


def _rows(content: bytes, separator: str, source: str, strict: bool) -> Iterator[Row]:
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(
                f"{source}, row {number}: cannot be split into cells ({error}). "
                "Look for a stray quotation mark."
            ) from error


def _grid(content: bytes, separator: str, source: str) -> RawTable:
    widths = []

    def measured() -> Iterator[Row]:
        for row in _rows(content, separator, source, strict=True):
            widths.append(len(row[1]))
            yield row

    cells = cells_from_rows(measured(), source)
    if b"'" in content and not cells.empty:
        cells = cells.apply(unescaped)
    return RawTable(cells, widths=widths)


def _without_header(content: bytes, source: str) -> RawTable | None:
    """One label a line, or an id and a label a line. Anything else needs a header."""
    for separator in ",;\t ":
        first = next(
            (row for _, row in _rows(content, separator, source, strict=False) if any(row)), []
        )
        if sum(map(bool, first)) == 2:
            cells = _filled(_grid(content, separator, source).cells)
            if cells.shape[1] == 2 and _starts_with_a_label(cells.iloc[:, 1]):
                header = cells_from_columns([("id", []), ("label", [])], source)
                return RawTable(pd.concat([header, cells.set_axis([0, 1], axis="columns")]))
    with suppress(InputError):
        cells = _filled(_grid(content, "\t", source).cells)
        if cells.shape[1] == 1 and _starts_with_a_label(cells.iloc[:, 0]):
            return list_grid(cells.iloc[:, 0], source)
    return None


def _filled(cells: pd.DataFrame) -> pd.DataFrame:
    filled = cells != ""
    return cells.loc[filled.any(axis="columns"), filled.any()]


def _starts_with_a_label(column: pd.Series) -> bool:
    """A label is a known emotion or a number, or comes again. A column's name is neither."""
    first = column.iloc[0]
    return is_known(first) or label_key(first).isdigit() or column.eq(first).sum() > 1
