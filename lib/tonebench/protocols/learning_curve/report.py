"""The report of a learning curve."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from tonebench.protocols.learning_curve import CURVE
from tonebench.protocols.learning_curve.figure import curve_scores, draw_curve
from tonebench.records import Json, Record
from tonebench.report import sentences
from tonebench.report.assembly import closing_panels, software_name, warnings_for_methods
from tonebench.report.formatting import (
    BOLD_NOTE,
    format_gap,
    format_gap_interval,
    format_score,
    format_size,
    gap_cell,
    interval_cell,
    title_with_credit,
)
from tonebench.report.lookup import Comparison, ScoreLookup
from tonebench.report.methods import describe_system
from tonebench.report.panels import Cell, Columns, Plot, Report, ReportTable, Row, Summary
from tonebench.wording import count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_METRIC = "uar"
_CAVEAT = (
    "Each fold draws its training speakers once, so the smallest sizes move with the seed. The "
    "curve says nothing about sizes beyond its last."
)


def build_report(record: Record) -> Report:
    """Turn a learning curve's record into panels."""
    sizes = record.tables[CURVE].to_dict("records")
    lookup = ScoreLookup(record, condition=sizes[-1]["condition"])
    corpus = lookup.corpus
    systems = sorted(record.provenance["systems"], key=lambda s: -lookup.score(s, _METRIC).value)
    tested = format_size(lookup.score(systems[0], _METRIC))
    protocol = (
        f"{corpus['title']}: the same {tested} tested at each size; "
        f"{record.provenance['split']['description']}; 95% intervals over speakers."
    )

    table = _table(lookup, systems, sizes)
    draw = partial(_draw, scores=curve_scores(record, _METRIC))
    summary = Summary(
        _verdict(lookup, systems[0], sizes),
        protocol,
        record.findings,
        caveat=f"{sentences.SYNTHETIC} {_CAVEAT}" if corpus["synthetic"] else _CAVEAT,
        items=[Columns([table, Plot(draw, "UAR against training speakers, as in the table")])],
        terminal_items=[table],
    )
    paragraph = _methods(lookup, sizes)
    paper_table = table._replace(caption=" ".join([protocol, *warnings_for_methods(record)]))
    panels = closing_panels(record, paragraph, [corpus], {})
    title = f"Learning curve on {corpus['title']}"
    return Report(title, [summary], panels, paragraph, [paper_table])


def _draw(axes: "Axes", scores: pd.DataFrame) -> float:
    draw_curve(axes, scores)
    return 3.2


def _gain(lookup: ScoreLookup, system: str, size: Json) -> Comparison | None:
    """Return what the largest size adds to this one."""
    wanted = (system, _METRIC, {"condition": size["condition"]})
    return next((g for g in lookup.comparisons if (g.system, g.metric, g.versus) == wanted), None)


def _verdict(lookup: ScoreLookup, system: str, sizes: Sequence[Json]) -> str:
    fewer, most = sizes[-2:]
    score = format_score(lookup.score(system, _METRIC))
    gain = _gain(lookup, system, fewer)
    assert gain
    opening = f"With {most['train_speakers']} training speakers, {system} scores {score} UAR"
    step = f"{format_gap(gain)} points ({format_gap_interval(gain)})"
    ending = "a clear difference" if gain.significant else "which these data cannot tell from none"
    return f"{opening}. Going there from {fewer['train_speakers']} gave {step}, {ending}."


def _table(lookup: ScoreLookup, systems: Sequence[str], sizes: Sequence[Json]) -> ReportTable:
    rows = []
    for system in systems:
        for size in sizes:
            cells = [
                Cell(f"{size['train_speakers']:,}"),
                Cell(f"{size['train_clips']:,.0f}"),
                interval_cell(lookup.get(system, _METRIC, condition=size["condition"])),
                gap_cell(_gain(lookup, system, size)),
            ]
            rows.append(Row(system, cells))
    gain = f"Gain with {sizes[-1]['train_speakers']}"
    note = f"Speakers and clips are those trained on in a fold, on average. {BOLD_NOTE}"
    return ReportTable(["System", "Speakers", "Clips", "UAR %", gain], rows, note=note)


def _methods(lookup: ScoreLookup, sizes: Sequence[Json]) -> str:
    record = lookup.record
    split = record.provenance["split"]
    numbers = ", ".join(str(size["train_speakers"]) for size in sizes)
    parts = [
        f"We measured a learning curve on {title_with_credit(lookup.corpus)} with "
        f"{software_name(record)}. Split: {split['description']}. In each fold we trained on "
        f"nested random sets of {numbers} whole speakers, and tested on that fold's test clips."
    ]
    for name, system in record.provenance["systems"].items():
        parts.append(f"{name} is {describe_system(system)}.")
    parts.append(
        "95% intervals come from a jackknife over test speakers. Each size was compared with the "
        f"largest by the same jackknife, paired, and corrected for {count(len(sizes) - 1, 'gap')}."
    )
    if split["folds"] > 1:
        parts.append(
            f"The variance is raised for retraining in {split['folds']} folds (adapted from Nadeau "
            "and Bengio, 2003)."
        )
    return " ".join([*parts, *warnings_for_methods(record)])
