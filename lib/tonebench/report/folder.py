"""A run's folder, which appears whole or not at all."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd

from tonebench.folders import FolderKind
from tonebench.records import (
    MEASURES,
    PREDICTIONS,
    RESULTS,
    Record,
    finding_table,
    opening,
    read_record,
    stored_run,
)
from tonebench.tables import read_own_csv, to_csv

REPORT, NOTEBOOK = "report.html", "executed.ipynb"
_OWN_FILES = (
    REPORT,
    RESULTS,
    NOTEBOOK,
    PREDICTIONS,
    MEASURES,
    "scores.csv",
    "comparisons.csv",
    "findings.csv",
)
RUN_FOLDER = FolderKind("tonebench run", lambda folder: bool(stored_run(folder)), _OWN_FILES)


def table_files(record: Record) -> dict[str, bytes]:
    findings = finding_table(record.findings)
    tables = {
        "scores.csv": record.scores,
        "comparisons.csv": record.comparisons.assign(
            versus=record.comparisons["versus"].map(json.dumps)
        ),
        "findings.csv": findings.assign(clips=findings["clips"].map(json.dumps)),
    }
    for name, rows in ((PREDICTIONS, record.predictions), (MEASURES, record.measures)):
        if len(rows) and not record.aggregates_only:
            tables[name] = rows
    return {RESULTS: record.to_json().encode()} | {name: to_csv(t) for name, t in tables.items()}


def read_run(folder: Path) -> Record:
    record = read_record(folder)
    if (folder / MEASURES).is_file():
        with opening(folder):
            measures = read_own_csv(folder / MEASURES, ("value", "weight").__contains__)
        record = replace(record, measures=measures)
    if not (folder / PREDICTIONS).is_file():
        return record
    with opening(folder):
        predictions = read_own_csv(folder / PREDICTIONS, _is_numeric)
        return replace(record, predictions=_with_empty_sets(predictions, record))


def _is_numeric(column: str) -> bool:
    return column.startswith("p_") or column == "confidence"


def _with_empty_sets(predictions: pd.DataFrame, record: Record) -> pd.DataFrame:
    """With several labels a clip, an empty cell is a set of none, and not a missing value."""
    corpora = record.provenance.get("corpora", {})
    names = [name for name, facts in corpora.items() if facts["corpus"]["task"] == "multilabel"]
    if not names:
        return predictions
    sets = predictions["corpus"].isin(names)
    filled = {"label": sets, "prediction": sets & (predictions["status"] == "ok")}
    return predictions.assign(
        **{c: predictions[c].mask(rows & predictions[c].isna(), "") for c, rows in filled.items()}
    )
