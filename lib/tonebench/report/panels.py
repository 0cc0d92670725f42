"""What a benchmark's report is made of. All of it is plain text, which whoever shows it escapes."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tonebench.keys import HEADLINE
from tonebench.report.lookup import gap_span, signed
from tonebench.report.view import View, number, span


class Cell(NamedTuple):
    text: str = "–"
    under: str = ""
    marked: bool = False


class Row(NamedTuple):
    name: str
    cells: Sequence[Cell] = ()  # without any, the row heads the rows below it
    detail: str = ""
    is_reference: bool = False


class Grid(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Row]
    caption: str = ""
    note: str = ""


class Picture(NamedTuple):
    draw: Callable[[], str]
    description: str
    caption: str = ""


class Quote(NamedTuple):
    title: str
    lines: Mapping[str, str]
    mp3: bytes = b""


class Columns(NamedTuple):
    """Side by side, where the page is wide enough."""

    items: Sequence[Grid | Picture | Quote]


class Heading(NamedTuple):
    text: str


class Analysis(NamedTuple):
    """The details of a holdout's report, folded away under this title."""

    title: str
    view: View
    is_open: bool = False


Item = str | Heading | Grid | Picture | Columns | Analysis


class Panel(NamedTuple):
    """A question, with its answer in a line for the first screen, and the evidence."""

    name: str
    question: str
    answer: str
    items: Sequence[Item] = ()


def score_cell(score: Any) -> Cell:
    if score is None:
        return Cell()
    is_bare = math.isnan(score.low) and score.metric not in HEADLINE
    return Cell(number(score.value, score.metric), "" if is_bare else span(score))


def gap_cell(gap: Any) -> Cell:
    """Marked where the gap is significant."""
    return Cell() if gap is None else Cell(signed(gap), gap_span(gap), bool(gap.significant))


def grids_in(items: Sequence[Item]) -> list[Grid]:
    flat = (
        inner for item in items for inner in (item.items if isinstance(item, Columns) else [item])
    )
    return [item for item in flat if isinstance(item, Grid)]
