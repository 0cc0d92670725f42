"""The table with which a batch ends: what varied between its runs, and their scores."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from tonebench.metrics.classification import HEADLINE, MULTILABEL_HEADLINE
from tonebench.metrics.ratings import RATING_HEADLINE
from tonebench.records import Json, Record
from tonebench.report.formatting import percent
from tonebench.report.panels import Cell, ReportTable, Row

_KEY = {
    "system": "system",
    "corpus": "tested_on",
    "trained_on": "trained_on",
    "condition": "condition",
    "class": "rating",
}
_CLOSING = ["status", "warnings", "folder"]
_PRINTED_METRICS = 3


def batch_table(
    varied: Sequence[Mapping[str, str]], records: Sequence[Record | None], folders: Sequence[str]
) -> pd.DataFrame:
    """Make a row for each run and system, and for each corpus and condition if a run has several.

    A run that failed has None for its record, and one row without scores.
    """
    scored = [list(_score_rows(record)) if record else [] for record in records]
    key = ["system"]
    for name in list(_KEY.values())[1:]:
        if any(len({row[name] for row in rows}) > 1 for rows in scored):
            key.append(name)
    numbers = [name for rows in scored for row in rows for name in row if name not in _KEY.values()]
    own_columns = list(dict.fromkeys([*key, *numbers, *_CLOSING]))

    table = []
    parameters: dict[str, str] = {}
    for index, (record, rows) in enumerate(zip(records, scored, strict=True)):
        shared: Json = {"run": index + 1, "status": "failed"}
        for name, text in varied[index].items():
            is_taken = name in ("run", *_KEY.values(), *own_columns)
            parameters[name] = f"parameter_{name}" if is_taken else name
            shared[parameters[name]] = text
        if record:
            shared |= {"status": "ok", "warnings": _warnings(record), "folder": folders[index]}
        table += [shared | row for row in rows or [{}]]
    return pd.DataFrame(table, columns=["run", *parameters.values(), *own_columns])


def _score_rows(record: Record) -> Iterator[Json]:
    """Yield the headline scores of each system, or all its overall ones if the run has none."""
    is_overall = record.scores["class"].isna() | record.scores["class"].isin(record.targets)
    scores = record.scores[record.scores["slice"].eq("all") & is_overall]
    headline = RATING_HEADLINE if record.targets else [*HEADLINE, *MULTILABEL_HEADLINE]
    is_headline = scores["metric"].isin(headline)
    if is_headline.any() and "items" not in record.provenance.get("corpus", {}):
        scores = scores[is_headline]
    rows: dict[tuple[str, ...], Json] = {}
    for score in scores.to_dict("records"):
        key = {new: score[old] if pd.notna(score[old]) else "" for old, new in _KEY.items()}
        row = rows.setdefault(tuple(key.values()), key)
        metric = score["metric"]
        row[metric] = score["value"]
        row[f"{metric}_low"] = score["low"]
        row[f"{metric}_high"] = score["high"]
    yield from rows.values()


def _warnings(record: Record) -> str:
    kinds = [finding.kind for finding in record.findings if finding.severity != "info"]
    return ", ".join(dict.fromkeys(kinds))


def printed_table(table: pd.DataFrame, units: Mapping[str, str]) -> ReportTable:
    """Lay the table out for a terminal, with its first few metrics. `units` is by metric."""
    metrics = [name for name in table if f"{name}_low" in table and name in units]
    metrics = metrics[:_PRINTED_METRICS]
    key = [name for name in _KEY.values() if name in table]
    words = list(table.columns[1 : table.columns.get_loc(key[-1]) + 1])

    rows = []
    for row in table.to_dict("records"):
        cells = [Cell(row[name] if pd.notna(row[name]) else "") for name in words]
        cells += [_score_cell(row, metric, units[metric]) for metric in metrics]
        cells.append(Cell(row["warnings"] if row["status"] == "ok" else "no result"))
        rows.append(Row(str(row["run"]), cells))
    headings = [f"{metric} %" if units[metric] == "fraction" else metric for metric in metrics]
    return ReportTable(["run", *words, *headings, "warnings"], rows, text_columns=1 + len(words))


def _score_cell(row: Json, metric: str, unit: str) -> Cell:
    write = percent if unit == "fraction" else "{:,.3f}".format
    if pd.isna(row[metric]):
        return Cell()
    if pd.isna(row[f"{metric}_low"]):
        return Cell(write(row[metric]))
    interval = f"{write(row[f'{metric}_low'])}–{write(row[f'{metric}_high'])}"
    return Cell(write(row[metric]), interval)
