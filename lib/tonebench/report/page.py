"""The HTML of a report: blocks that show in Jupyter, and the offline page that holds them."""

import base64
import json
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from tonebench.records import PREDICTIONS
from tonebench.report import prose
from tonebench.report.folder import table_files
from tonebench.report.layout import Layout
from tonebench.report.methods import methods
from tonebench.report.sections import sections
from tonebench.report.view import heading, number, percent, span
from tonebench.wording import count

MAX_DOWNLOAD_BYTES = 5_000_000  # a page has to fit in an email


class Block:
    """A part of the report, which Jupyter shows as HTML."""

    def __init__(self, html: str) -> None:
        self.html = html

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return "<part of a tonebench report>"


def summary(layout: Layout) -> Block:
    """The first screen."""
    return _block(layout.templates[0], layout)


def details(layout: Layout) -> Block:
    """Everything below the first screen."""
    record = layout.record
    # A cell takes at least two bytes, so a larger table need not be written out to be measured.
    too_large = 2 * record.predictions.size > MAX_DOWNLOAD_BYTES and not record.aggregates_only
    files = table_files(
        replace(record, predictions=record.predictions[:0]) if too_large else record
    )
    embedded = {name: data for name, data in files.items() if len(data) <= MAX_DOWNLOAD_BYTES}
    left_out = [name for name in files if name not in embedded] + [PREDICTIONS] * too_large
    return _block(layout.templates[1], layout, files=embedded, left_out=left_out)


def page(title: str, blocks: Iterable[str]) -> bytes:
    return render("page.html", title=title, blocks=map(Markup, blocks)).encode("utf-8", "replace")


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(**values)


def _block(template: str, layout: Layout, **values: Any) -> Block:
    from tonebench.report import figures  # seaborn takes a second to import

    return Block(render(template, layout=layout, run=layout.record, figures=figures, **values))


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tonebench.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "prose": prose,
        "methods": methods,
        "sections": sections,
        "count": count,
    }
    environment.filters |= {
        "percent": percent,
        "span": span,
        "number": number,
        "heading": heading,
        "thousands": "{:,}".format,
        "base64": lambda content: base64.b64encode(content).decode(),
        "as_json": lambda value: json.dumps(value, ensure_ascii=False),
    }
    return environment
