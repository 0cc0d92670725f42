"""Marking, in every table of a report, the systems that adapted to the test audio."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from tonebench.records import Record
from tonebench.report.panels import Columns, Folded, Panel, Report, ReportTable

_Item = TypeVar("_Item")


def mark_adapted(report: Report, record: Record) -> Report:
    """Add a mark to each such system's name, unless the name already has its option."""
    marked = {}
    for part in [record.provenance, *record.provenance.get("corpora", {}).values()]:
        for name, system in part.get("systems", {}).items():
            if "adapts_to" in system and "+adapt=" not in name:
                marked[name] = f"{name} (adapted)"
    if not marked:
        return report
    summaries = [
        summary._replace(
            items=_mark_all(summary.items, marked),
            terminal_items=_mark_all(summary.terminal_items, marked),
        )
        for summary in report.summaries
    ]
    return report._replace(
        summaries=summaries,
        panels=_mark_all(report.panels, marked),
        paper_tables=_mark_all(report.paper_tables, marked),
    )


def _mark_all(items: Sequence[_Item], marked: Mapping[str, str]) -> list[_Item]:
    results: list[_Item] = []
    for item in items:
        if isinstance(item, Panel | Columns | Folded):
            item = item._replace(items=_mark_all(item.items, marked))  # type: ignore[assignment]
        elif isinstance(item, ReportTable):
            item = _mark_table(item, marked)  # type: ignore[assignment]
        results.append(item)
    return results


def _mark_table(table: ReportTable, marked: Mapping[str, str]) -> ReportTable:
    def mark(text: str) -> str:
        return marked.get(text, text)

    rows = []
    for row in table.rows:
        cells = [cell._replace(text=mark(cell.text)) for cell in row.cells]
        rows.append(row._replace(name=mark(row.name), cells=cells))
    headings = list(map(mark, table.headings))
    return table._replace(headings=headings, rows=rows, caption=mark(table.caption))
