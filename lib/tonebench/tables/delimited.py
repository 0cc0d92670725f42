"""Read text that has a separator or one label a line, and write CSV that is safe to open."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from tonebench.errors import InputError
from tonebench.labels import is_known, label_key
from tonebench.tables.grid import (
    HeaderScore,
    RawTable,
    Row,
    best_header_score,
    cells_from_columns,
    cells_from_rows,
    check_size,
    table_from_labels,
)

# A spreadsheet may run a cell that starts so as a formula, unless an apostrophe comes first.
# A leading apostrophe is itself escaped, so that reading back is exact.
_FORMULA_START = r"[=+\-@\t\r']"


def read_delimited(utf8: bytes, source: str, header_score: HeaderScore) -> RawTable:
    """Split text into cells, at the separator that reveals a header with known column names."""
    lines = max(utf8.count(b"\n"), utf8.count(b"\r"))
    check_size(source, rows=lines - 1)

    def separator_score(separator: str) -> int:
        rows = _split_rows(utf8, separator, source, strict=False)
        return best_header_score(rows, header_score)

    separator = max(",;\t|", key=separator_score)
    if not separator_score(separator):
        if table := _read_without_header(utf8, source):
            return table
        if separator_score(" "):
            separator = " "
    with suppress(InputError):
        return _split_table(utf8, separator, source)
    # A file that was aligned by hand has spaces after its closing quotation marks.
    padded_quote = rf'" +(?=[{re.escape(separator)}\r\n]|\Z)'
    utf8 = re.sub(padded_quote.encode(), b'"', utf8)
    return _split_table(utf8, separator, source)


def _split_rows(utf8: bytes, separator: str, source: str, strict: bool) -> Iterator[Row]:
    """Yield the rows. One that cannot be split is an error if `strict`, or else the end."""
    lines = io.TextIOWrapper(io.BytesIO(utf8), "utf-8", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    row_number = 1
    try:
        for cells in reader:
            yield row_number, cells
            row_number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(
                f"{source}, row {row_number}: cannot be split into cells ({error}). "
                "Look for a stray quotation mark."
            ) from error


def _split_table(utf8: bytes, separator: str, source: str) -> RawTable:
    """Split all rows, noting how many cells each has."""
    widths = []

    def rows() -> Iterator[Row]:
        for row_number, row in _split_rows(utf8, separator, source, strict=True):
            widths.append(len(row))
            yield row_number, row

    cells = cells_from_rows(rows(), source)
    if b"'" in utf8 and not cells.empty:
        cells = cells.apply(_unescape_formulas)
    return RawTable(cells, widths=widths)


def _read_without_header(utf8: bytes, source: str) -> RawTable | None:
    """Read an id and a label a line, or one label a line. Return None for anything else."""
    for separator in ",;\t ":
        if _first_row_width(utf8, separator, source) != 2:
            continue
        cells = _drop_empty(_split_table(utf8, separator, source).cells)
        if cells.shape[1] == 2 and _starts_with_a_label(cells.iloc[:, 1]):
            header = cells_from_columns([("id", []), ("label", [])], source)
            return RawTable(pd.concat([header, cells.set_axis([0, 1], axis="columns")]))
    with suppress(InputError):
        cells = _drop_empty(_split_table(utf8, "\t", source).cells)
        if cells.shape[1] == 1 and _starts_with_a_label(cells.iloc[:, 0]):
            return table_from_labels(cells.iloc[:, 0], source)
    return None


def _first_row_width(utf8: bytes, separator: str, source: str) -> int:
    """Count the filled cells of the first row that has any."""
    for _, cells in _split_rows(utf8, separator, source, strict=False):
        if any(cells):
            return sum(map(bool, cells))
    return 0


def _drop_empty(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop empty rows and empty columns."""
    is_filled = cells != ""
    return cells.loc[is_filled.any(axis="columns"), is_filled.any()]


def _starts_with_a_label(column: pd.Series) -> bool:
    """Tell a label from a column's name: it is a known emotion, is a number, or comes again."""
    first = column.iloc[0]
    return is_known(first) or label_key(first).isdigit() or column.eq(first).sum() > 1


def to_csv(frame: pd.DataFrame) -> bytes:
    """Return a CSV file in which no cell can run as a spreadsheet formula."""
    content = io.BytesIO()
    _map_text(frame, _escape_formulas).to_csv(content, index=False, lineterminator="\r\n")
    return content.getvalue()


def from_csv(path: Path, is_numeric: Callable[[str], bool]) -> pd.DataFrame:
    """Read back what `to_csv` wrote. `is_numeric` says by its name if a column holds numbers."""
    frame = pd.read_csv(path, dtype="str", keep_default_na=False, na_values=[""])
    frame = frame.astype({name: float for name in frame.columns if is_numeric(name)})
    return _map_text(frame, _unescape_formulas)


def _escape_formulas(cells: pd.Series) -> pd.Series:
    return cells.str.replace(f"^({_FORMULA_START})", r"'\1", regex=True)


def _unescape_formulas(cells: pd.Series) -> pd.Series:
    return cells.str.replace(f"^'({_FORMULA_START})", r"\1", regex=True)


def _map_text(frame: pd.DataFrame, change: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    """Apply `change` to the header, and to each column that is not numbers or truth values."""
    header = change(pd.Series(frame.columns, dtype="str"))
    frame = frame.set_axis(header.tolist(), axis="columns")
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = change(frame[name].astype("str"))
    return frame
