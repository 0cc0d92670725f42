"""A run's folder, which appears whole or not at all."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from tonebench.evaluation.predictions import BASELINE, TRUE
from tonebench.folders import FolderKind
from tonebench.records import (
    MEASURES,
    PREDICTIONS,
    RESULTS,
    Record,
    finding_table,
    read_record,
    reading_run,
    stored_run,
)
from tonebench.tables import from_csv, to_csv

REPORT = "report.html"
NOTEBOOK = "executed.ipynb"
SCORES = "scores.csv"
_COMPARISONS = "comparisons.csv"
_FINDINGS = "findings.csv"
_TIMES = {"timings": "timings.csv", "whole_run": "whole_run.csv"}  # tables that are no scores
_OWN_FILES = (
    *(REPORT, RESULTS, NOTEBOOK, PREDICTIONS, MEASURES, SCORES, _COMPARISONS, _FINDINGS),
    *_TIMES.values(),
)

RUN_FOLDER = FolderKind("tonebench run", lambda folder: bool(stored_run(folder)), _OWN_FILES)


def table_files(record: Record) -> dict[str, bytes]:
    """Write a record as results.json and the CSV files, by name."""
    comparisons = record.comparisons
    findings = finding_table(record.findings)
    tables = {
        SCORES: record.scores,
        _COMPARISONS: comparisons.assign(versus=comparisons["versus"].map(json.dumps)),
        _FINDINGS: findings.assign(clips=findings["clips"].map(json.dumps)),
    }
    tables |= {file: record.tables[name] for name, file in _TIMES.items() if name in record.tables}
    for name, rows in ((PREDICTIONS, record.predictions), (MEASURES, record.measures)):
        if len(rows) and not record.aggregates_only:
            tables[name] = rows
    files = {name: to_csv(table) for name, table in tables.items()}
    return {RESULTS: record.to_json().encode(), **files}


def read_run(folder: Path) -> Record:
    """Read a saved run, with its per-item rows."""
    record = read_record(folder)
    with reading_run(folder):
        if (folder / MEASURES).is_file():
            measures = from_csv(folder / MEASURES, lambda name: name in ("value", "weight"))
            record = replace(record, measures=measures)
        if (folder / PREDICTIONS).is_file():
            predictions = from_csv(folder / PREDICTIONS, partial(_is_number, record.targets))
            if "out_of_distribution" in predictions:
                flags = predictions["out_of_distribution"].map({"True": True, "False": False})
                predictions["out_of_distribution"] = flags.astype("boolean")
            if "channel" in predictions:
                predictions["channel"] = predictions["channel"].astype("Int64")
            record = replace(record, predictions=_with_empty_sets(predictions, record))
    return record


def _is_number(targets: list[str], column: str) -> bool:
    if column.removeprefix(TRUE).removeprefix(BASELINE) in targets:
        return True
    return column.startswith("p_") or column in ("confidence", "start", "end", "distance")


def _with_empty_sets(predictions: pd.DataFrame, record: Record) -> pd.DataFrame:
    """With several labels a clip, an empty cell is a set of none, and not a missing value."""
    corpora = record.provenance.get("corpora", {})
    names = [name for name, entry in corpora.items() if entry["corpus"]["task"] == "multilabel"]
    if not names:
        return predictions
    is_multilabel = predictions["corpus"].isin(names)
    is_answered = is_multilabel & (predictions["status"] == "ok")
    label = predictions["label"]
    prediction = predictions["prediction"]
    return predictions.assign(
        label=label.mask(is_multilabel & label.isna(), ""),
        prediction=prediction.mask(is_answered & prediction.isna(), ""),
    )
