"""The one sheet of an Excel workbook that holds the table."""

import io
import os
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from typing import Any

from tonebench.errors import InputError
from tonebench.tables.grid import (
    HeaderScore,
    RawTable,
    Row,
    as_text,
    best_header,
    cells_from_rows,
    check_size,
)
from tonebench.wording import first_line, listing

_FORMULA_WITHOUT_VALUE = re.compile(rb'<c(?![^>]*t="str")[^>]*><f>[^<]*</f>(<v ?/>|<v></v>|</c>)')


def split_sheet(path: Path) -> tuple[Path, str]:
    """FILE.xlsx#SHEET names one sheet of a workbook."""
    match = re.fullmatch(r"(.+?\.xls[xm])#(.+)", path.name, re.IGNORECASE)
    is_sheet = match and not os.path.exists(path)  # noqa: PTH110 - never raises
    return (path.with_name(match[1]), match[2]) if match and is_sheet else (path, "")


def read_workbook(
    archive: zipfile.ZipFile, content: bytes, source: str, sheet: str, score: HeaderScore
) -> RawTable:
    import openpyxl

    try:
        # Scripts store text that starts with = as a formula, and never compute it.
        uncomputed = any(
            _FORMULA_WITHOUT_VALUE.search(archive.read(name))
            for name in archive.namelist()
            if name.startswith("xl/worksheets/")
        )
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            books = [
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=computed)
                for computed in ([True, False] if uncomputed else [True])
            ]
            return RawTable(
                cells_from_rows(_rows(books, _sheet(books, sheet, source, score), source), source)
            )
    except InputError:
        raise
    except Exception as error:  # openpyxl has no common class for its parsing errors
        raise InputError(f"{source} is not a readable .xlsx file: {first_line(error)}.") from error


def _sheet(books: list[Any], named: str, source: str, score: HeaderScore) -> str:
    if named:
        if named not in books[0].sheetnames:
            raise InputError(f"{source}: the sheets are {listing(books[0].sheetnames, limit=12)}.")
        return named
    titles = [sheet.title for sheet in books[0].worksheets if sheet.sheet_state == "visible"]
    scores = {title: best_header(_rows(books, title, source), score) for title in titles}
    rivals = [title for title in titles if scores[title] >= min(2, max(scores.values()))]
    if len(rivals) > 1 and scores[rivals[0]]:
        raise InputError(
            f"{source} has several sheets that could be the table: {listing(rivals)}. "
            f"Name one, as in {Path(source).name}#{rivals[0]}."
        )
    return rivals[0]


def _rows(books: list[Any], title: str, source: str) -> Iterator[Row]:
    for book in books:
        book[title].reset_dimensions()  # some writers declare too few rows
    formulas = books[1][title].iter_rows(values_only=True) if books[1:] else repeat(repeat(None))
    for number, (cells, written) in enumerate(zip(books[0][title], formulas, strict=False), 1):
        check_size(source, rows=number)
        texts = list(map(_cell_text, cells, written))
        while texts and not texts[-1]:  # formatting can stretch a row over the whole sheet
            texts.pop()
        if texts:
            yield number, texts


def _cell_text(cell: Any, formula: object) -> str:
    text = as_text(formula if cell.value is None else cell.value)
    if text.isdigit() and re.fullmatch("0+", cell.number_format or ""):
        return text.zfill(len(cell.number_format))  # shown as 007, stored as 7
    return text
