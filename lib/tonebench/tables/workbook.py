"""Read the one sheet of an Excel workbook that holds the table."""

import io
import os
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING

from tonebench.errors import InputError
from tonebench.tables.grid import (
    HeaderScore,
    RawTable,
    Row,
    as_text,
    best_header_score,
    cells_from_rows,
    check_size,
)
from tonebench.wording import first_line, listing

if TYPE_CHECKING:
    from openpyxl.cell import ReadOnlyCell

_FORMULA_WITHOUT_VALUE = re.compile(rb'<c(?![^>]*t="str")[^>]*><f>[^<]*</f>(<v ?/>|<v></v>|</c>)')


def split_sheet(path: Path) -> tuple[Path, str]:
    """Split FILE.xlsx#SHEET into the file and the sheet's title, which is "" if none is named."""
    match = re.fullmatch(r"(.+?\.xls[xm])#(.+)", path.name, re.IGNORECASE)
    if match and not os.path.exists(path):  # noqa: PTH110 - never raises
        return path.with_name(match[1]), match[2]
    return path, ""


def read_workbook(
    archive: zipfile.ZipFile, content: bytes, source: str, sheet: str, header_score: HeaderScore
) -> RawTable:
    """Read the named sheet, or else the only visible one that has known column names."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = _Workbook(archive, content, source)
            if not sheet:
                sheet = book.find_sheet(header_score)
            return RawTable(cells_from_rows(book.rows(sheet), source))
    except InputError:
        raise
    except Exception as error:  # openpyxl has no common class for its parsing errors
        raise InputError(f"{source} is not a readable .xlsx file: {first_line(error)}.") from error


class _Workbook:
    """A workbook's values, with the formula standing in for any value that was never computed.

    Scripts store text that starts with = as such a formula.
    """

    def __init__(self, archive: zipfile.ZipFile, content: bytes, source: str) -> None:
        from openpyxl import load_workbook

        has_uncomputed_formulas = any(
            _FORMULA_WITHOUT_VALUE.search(archive.read(name))
            for name in archive.namelist()
            if name.startswith("xl/worksheets/")
        )
        self._source = source
        self._values = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        self._formulas = None
        if has_uncomputed_formulas:
            self._formulas = load_workbook(io.BytesIO(content), read_only=True, data_only=False)

    def find_sheet(self, header_score: HeaderScore) -> str:
        """Return the title of the visible sheet with known column names. Refuse several."""
        scores = {
            sheet.title: best_header_score(self.rows(sheet.title), header_score)
            for sheet in self._values.worksheets
            if sheet.sheet_state == "visible"
        }
        titles = [title for title in scores if scores[title] >= min(2, max(scores.values()))]
        if len(titles) > 1 and scores[titles[0]]:
            raise InputError(
                f"{self._source} has several sheets that could be the table: {listing(titles)}. "
                f"Name one, as in {Path(self._source).name}#{titles[0]}."
            )
        return titles[0]

    def rows(self, title: str) -> Iterator[Row]:
        """Yield the rows of a sheet that are not empty."""
        if title not in self._values.sheetnames:
            titles = listing(self._values.sheetnames, limit=12)
            raise InputError(f"{self._source}: the sheets are {titles}.")
        sheet = self._values[title]
        sheet.reset_dimensions()  # some writers declare too few rows
        formula_rows = repeat(repeat(None))
        if self._formulas is not None:
            self._formulas[title].reset_dimensions()
            formula_rows = self._formulas[title].iter_rows(values_only=True)

        for row_number, (cells, formulas) in enumerate(zip(sheet, formula_rows, strict=False), 1):
            check_size(self._source, rows=row_number)
            texts = list(map(_cell_text, cells, formulas))
            while texts and not texts[-1]:  # formatting can stretch a row over the whole sheet
                texts.pop()
            if texts:
                yield row_number, texts


def _cell_text(cell: "ReadOnlyCell", formula: object) -> str:
    text = as_text(formula if cell.value is None else cell.value)
    if text.isdigit() and re.fullmatch("0+", cell.number_format or ""):
        return text.zfill(len(cell.number_format))  # shown as 007, stored as 7
    return text
