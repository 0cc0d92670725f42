"""What a report is made of. The page, the terminal and LaTeX all follow from these.

All of it is plain text, which whoever shows it escapes.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from tonebench.records import Finding

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Cell(NamedTuple):
    """A value in a table. Its note, such as an interval, stands under it."""

    text: str = "–"
    note: str = ""
    bold: bool = False


class Row(NamedTuple):
    """A row of a table. One without cells is a heading for the rows below it."""

    name: str
    cells: Sequence[Cell] = ()
    note: str = ""
    is_reference: bool = False  # such as chance, or a published figure
    rank: str = ""


class ReportTable(NamedTuple):
    """A table. `headings` starts with that of the rows' names."""

    headings: Sequence[str]
    rows: Sequence[Row]
    caption: str = ""
    note: str = ""
    text_columns: int = 1  # how many columns, from the left, hold words and not numbers
    bold_is_best: bool = False  # whether bold marks the best scores, and not significant gaps


class Plot(NamedTuple):
    """A figure. `draw` draws it on an Axes, and returns the height in inches that suits it."""

    draw: Callable[["Axes"], float]
    description: str  # for a reader who cannot see it
    caption: str = ""
    mp3: bytes = b""
    is_wide: bool = False  # whether it takes the page's whole width
    keeps_colours: bool = False  # whether it is left as it is in a dark theme


class Example(NamedTuple):
    """One clip or reply to read, and perhaps to listen to."""

    title: str
    lines: Mapping[str, str]
    mp3: bytes = b""


class Heading(NamedTuple):
    text: str


class Paragraph(NamedTuple):
    """Running text. A bare string among the items is a note, in a paler colour."""

    text: str


class Properties(NamedTuple):
    """Names with their values, as in provenance."""

    values: Mapping[str, object]


class Columns(NamedTuple):
    """Items side by side, where the page is wide enough."""

    items: Sequence["Item"]


class Folded(NamedTuple):
    """Items that are folded away under a title. LaTeX leaves their tables out."""

    title: str
    items: Sequence["Item"]
    is_open: bool = False


class Panel(NamedTuple):
    """A question, and the evidence that answers it.

    A panel with a `name` also has a line on the first screen, which gives its `answer`. One with
    nothing but a question is a heading for the panels below it.
    """

    question: str
    items: Sequence["Item"] = ()
    name: str = ""
    answer: str = ""


Item: TypeAlias = (
    str | Paragraph | Heading | ReportTable | Plot | Example | Properties | Columns | Folded | Panel
)


class Summary(NamedTuple):
    """The first screen: of the whole report, or of one corpus if they are ranked apart."""

    verdict: str
    protocol: str
    findings: Sequence[Finding]
    passed_checks: Sequence[str] = ()
    caveat: str = ""
    heading: str = ""
    items: Sequence[Item] = ()  # on the page
    terminal_items: Sequence[ReportTable | str] = ()  # in their place in a terminal
    terms: Sequence[str] = ()  # what its terms mean


class Report(NamedTuple):
    """What a benchmark's `build_report` makes of a record."""

    title: str
    summaries: Sequence[Summary] = ()
    panels: Sequence[Panel] = ()
    methods: str = ""  # for a paper
    paper_tables: Sequence[ReportTable] = ()
    note: str = ""  # above the summaries


def tables_in(items: Sequence[Item]) -> Iterator[ReportTable]:
    """Yield the tables among the items, but for those that are folded away."""
    for item in items:
        if isinstance(item, ReportTable):
            yield item
        elif isinstance(item, Columns):
            yield from tables_in(item.items)
