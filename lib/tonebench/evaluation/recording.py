"""Gathering results into a record, with provenance that does not identify the machine."""

import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version

import numpy as np
import pandas as pd

from tonebench.about import VERSION
from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import Corpus, grouped_by
from tonebench.evaluation.checks import system_findings
from tonebench.evaluation.interval_checks import interval_findings
from tonebench.evaluation.predictions import confidence_of, rated_targets
from tonebench.evaluation.rating_tables import rating_tables
from tonebench.metrics import METRICS, calibration, uncertainty
from tonebench.records import (
    HoldsRecord,
    Json,
    Record,
    by_severity,
    combine,
    function_name,
    without_paths,
)
from tonebench.systems.estimator import Probe
from tonebench.systems.system import System

MAX_SPEAKERS = 500  # past this, a row for each is no longer an aggregate
_LIBRARIES = (
    "numpy",
    "pandas",
    "scikit-learn",
    "scipy",
    "soundfile",
    "soxr",
    "torch",
    "transformers",
)


def record_run(benchmark: str, steps: Iterable[Record], parameters: Mapping[str, object]) -> Record:
    """Add up the records of a benchmark's steps into that of the run."""
    record = combine(steps)
    record = replace(record, findings=by_severity(record.findings))
    return stamp_record(record, benchmark, parameters)


def stamp_record(record: Record, benchmark: str, parameters: Mapping[str, object]) -> Record:
    """Add a run's name, parameters, software and the definitions of its metrics to its record.

    It also gains the findings about its intervals, which every benchmark shares.
    """
    provenance = dict(record.provenance)
    if len(record.scores):
        provenance["seed"] = parameters.get("seed")
        provenance["statistics"] = uncertainty.RULES
    findings = record.findings
    if about_intervals := list(interval_findings(record)):
        findings = by_severity(dict.fromkeys([*findings, *about_intervals]))
    metrics = {}
    for name in record.scores["metric"].unique():
        if declared := METRICS.get(name):
            metrics[name] = {"unit": declared.unit, "higher_is_better": declared.higher_is_better}
    return replace(
        record,
        benchmark=benchmark,
        findings=findings,
        parameters=stored_parameters(parameters),
        provenance=provenance | _software(),
        metrics=metrics,
    )


def record_predictions(
    audit: Audit, systems: Sequence[System], predictions: pd.DataFrame
) -> Record:
    """Record predictions for held-out clips, with the findings, counts and provenance."""
    return Record(
        predictions=predictions,
        findings=[*audit.findings, *system_findings(systems, audit, predictions)],
        tables=audit.tables() | aggregate_tables(predictions, grouped_by(audit.clips)),
        provenance=audit.provenance(),
        clips={audit.corpus.name: audit.corpus.clips},
    )


def record_systems(systems: Iterable[System]) -> Record:
    """Record what each system is. Call it last, since it counts the work that each has done."""
    described = {system.name: system_provenance(system) for system in systems}
    return Record(provenance={"systems": described})


def system_provenance(system: System) -> Json:
    return {**system.provenance(), "classifier": system.classifier}


def aggregate_tables(predictions: pd.DataFrame, unit: str) -> dict[str, pd.DataFrame]:
    """Count what a report's figures need, for ratings or one label a clip. None is empty."""
    by_speaker = unit == "speaker" and predictions["group"].nunique() <= MAX_SPEAKERS
    if rated_targets(predictions):
        return rating_tables(predictions, by_speaker)
    correct = predictions["label"] == predictions["prediction"]
    cells = predictions.groupby(["system", "label", "prediction"], dropna=False).size()
    tables = {
        "confusions": cells.reset_index(name="clips"),
        "reliability": _reliability_table(predictions, correct),
    }
    if by_speaker:
        speakers = correct.groupby([predictions["system"], predictions["group"].rename("speaker")])
        tables["speakers"] = speakers.agg(clips="size", accuracy="mean").reset_index()
    return {name: table for name, table in tables.items() if len(table)}


def _reliability_table(predictions: pd.DataFrame, correct: pd.Series) -> pd.DataFrame:
    rated = pd.DataFrame({"confidence": confidence_of(predictions), "correct": correct}).dropna()
    table = []
    for system, rows in rated.groupby(predictions["system"], sort=False):
        bins = calibration.reliability(rows["confidence"].to_numpy(), rows["correct"].to_numpy())
        table += [(system, *values) for values in zip(*bins, strict=True)]
    return pd.DataFrame(table, columns=["system", "clips", "confidence", "accuracy"])


def stored_parameters(parameters: Mapping[str, object]) -> Json:
    """Write parameters for publishing: objects by name, and paths without their folders.

    >>> stored_parameters({"corpus": ["/data/a.csv", pd.DataFrame()], "seed": 0})
    {'corpus': ['a.csv', 'DataFrame'], 'seed': 0}
    """
    return {str(name): _stored_value(value) for name, value in parameters.items()}


def without_unused(parameters: Mapping[str, object], *names: str) -> dict[str, object]:
    """Leave out those of the named parameters that are empty, and so played no part in the run."""
    unused = [name for name in names if parameters.get(name) in (None, False, "", [], (), {})]
    return {name: value for name, value in parameters.items() if name not in unused}


def _stored_value(value: object) -> object:
    if isinstance(value, Mapping):
        return stored_parameters(value)
    if isinstance(value, list | tuple | np.ndarray | pd.Index):
        return [_stored_value(item) for item in value]
    if isinstance(value, pd.DataFrame | pd.Series):
        return "DataFrame"
    if isinstance(value, HoldsRecord):
        return "Result"
    if isinstance(value, Corpus):
        return without_paths(value.name)
    if isinstance(value, str | os.PathLike):
        return without_paths(os.fspath(value))
    if isinstance(value, Probe):
        return repr(value)
    if callable(value) or hasattr(value, "fit"):
        return f"python:{function_name(value)}"
    return value


def _software() -> Json:
    versions = {"tonebench": VERSION, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):  # scoring runs without PyTorch
            versions[library] = version(library)
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "platform": f"{platform.system()} {platform.machine()}",
        "versions": versions,
    }
