"""A report as HTML: blocks that show in Jupyter, and the offline page that holds them."""

import base64
import io
import json
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

import jinja2
from markupsafe import Markup

from tonebench.records import PREDICTIONS, Record
from tonebench.report.folder import table_files
from tonebench.report.panels import Item, Plot, Report
from tonebench.wording import count

MAX_DOWNLOAD_BYTES = 5_000_000  # a page has to fit in an email
_PLOT_INCHES = 4.4  # narrow enough to read on a phone
_WIDE_PLOT_INCHES = 10
_AFTER_SEPARATOR = re.compile(r"(?<=[/:+_])(?=\w)")  # where a long name may wrap
_PLOT_STYLE: dict[str, object] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10,
    "grid.color": "#e6e9ed",
    "image.cmap": "Blues",
    "svg.fonttype": "none",  # the browser has the glyphs for any script
    "svg.hashsalt": "tonebench",
    "text.parse_math": False,  # a $ in a name is text
    "text.usetex": False,
}


class Block:
    """A part of the report, which Jupyter shows as HTML."""

    def __init__(self, html: str, text: str = "<part of a tonebench report>") -> None:
        self.html = html
        self._text = text

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return self._text


def summary(report: Report) -> Block:
    """Render the first screen."""
    return Block(render("summary.html", report=report))


def details(report: Report, record: Record) -> Block:
    """Render everything below the first screen, and embed the tables that are small enough."""
    too_large = []
    # A cell takes at least two bytes, so a larger table need not be written out to be measured.
    if 2 * record.predictions.size > MAX_DOWNLOAD_BYTES and not record.aggregates_only:
        too_large.append(PREDICTIONS)
        record = replace(record, predictions=record.predictions[:0])
    files = {}
    for name, content in table_files(record).items():
        if len(content) <= MAX_DOWNLOAD_BYTES:
            files[name] = content
        else:
            too_large.append(name)
    downloads = {"files": files, "too_large": too_large, "aggregates_only": record.aggregates_only}
    return Block(render("details.html", panels=report.panels, **downloads))


def show_items(items: Sequence[Item], text: str = "") -> Block:
    """Render items on their own, for a notebook's cell. `text` shows where HTML cannot."""
    html = render("items.html", items=items)
    return Block(html, text) if text else Block(html)


def page(title: str, blocks: Iterable[str]) -> bytes:
    """Put blocks of HTML into one page that needs no network."""
    return render("page.html", title=title, blocks=map(Markup, blocks)).encode("utf-8", "replace")


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(**values)


def _as_svg(plot: Plot) -> bytes:
    import matplotlib.style
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    style: list[str | dict[str, object]] = [
        "seaborn-v0_8-whitegrid",
        "seaborn-v0_8-colorblind",
        _PLOT_STYLE,
    ]
    with matplotlib.style.context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        width = _WIDE_PLOT_INCHES if plot.is_wide else _PLOT_INCHES
        figure = Figure(figsize=(width, _PLOT_INCHES), layout="constrained")
        figure.set_figheight(plot.draw(figure.subplots()))
        figure.savefig(svg, format="svg", metadata=no_metadata)
    return svg.getvalue()


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tonebench.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["count"] = count
    environment.filters |= {
        "svg": _as_svg,
        "base64": lambda content: base64.b64encode(content).decode(),
        "as_json": lambda value: json.dumps(value, ensure_ascii=False),
        "pieces": _AFTER_SEPARATOR.split,
        "kind": lambda item: type(item).__name__,
    }
    return environment
