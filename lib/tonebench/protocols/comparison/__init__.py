"""Joining runs into one record, with paired tests where they share clips.

It has no notebook and no public steps: `tonebench.compare` calls `join_runs`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from tonebench.evaluation.recording import stamp_record
from tonebench.protocols.comparison import checks
from tonebench.protocols.comparison.naming import Run, name_runs, varied_between
from tonebench.protocols.comparison.pairing import (
    Entry,
    compare_group,
    corpus_part,
    group_by_clips,
    list_entries,
    rank_group,
)
from tonebench.records import KEY, Json, Record, by_severity, combine, comparison_table

__all__: list[str] = []

_CARRIED_TABLES = ("confusions", "reliability", "speakers")  # what the figures need


def join_runs(runs: Sequence[Run]) -> Record:
    """Stack the runs' scores as they were saved, and test and rank the systems that share clips."""
    varied = varied_between(runs)
    runs = name_runs(runs)
    entries = list_entries(runs)
    groups = group_by_clips(entries)
    paired = [group for group in groups if len(group) > 1]

    tests = [compare_group(group) for group in paired]
    tables = {"runs": _runs_table(runs)}
    if paired:
        ranks = [
            rank_group(group, comparisons).assign(test_set=number)
            for number, (group, comparisons) in enumerate(zip(paired, tests, strict=True), 1)
        ]
        tables["ranks"] = pd.concat(ranks, ignore_index=True)

    stacked = combine(_carried(run) for run in runs)
    findings = [*checks.pairing_findings(runs, entries, groups), *checks.carried_findings(runs)]
    record = replace(
        stacked,
        comparisons=_without_repeats([*tests, stacked.comparisons]),
        findings=by_severity(findings),
        tables=stacked.tables | tables,
        provenance={
            "runs": list(map(_run_provenance, runs, varied)),
            "corpora": _corpora(runs, entries),
        },
    )
    parameters = {
        "runs": [run.name for run in runs],
        # One run's rule against publishing its clips holds for whatever it is joined to.
        "aggregates_only": any(run.record.aggregates_only for run in runs),
    }
    record = stamp_record(record, "comparison", parameters)
    metrics = {name: unit for run in runs for name, unit in run.record.metrics.items()}
    return replace(record, metrics=metrics | record.metrics)


def _carried(run: Run) -> Record:
    """Keep of a run what can be stacked with another's."""
    record = run.record
    tables = {}
    for name in _CARRIED_TABLES:
        table = record.tables.get(name)
        if table is not None and "corpus" not in table:
            table = table.assign(corpus=record.provenance["corpus"]["name"])
        if table is not None and "system" in table:
            tables[name] = table
    return replace(record, tables=tables, findings=[], provenance={}, audio={})


def _without_repeats(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Keep the first test of each pair of scores, so that a run's own gives way to the new one."""
    kept: dict[frozenset[tuple[str | None, ...]], Json] = {}
    for table in tables:
        for row in table.to_dict("records"):
            kept.setdefault(frozenset([_key(row), _key(row | row["versus"])]), row)
    return comparison_table(kept.values())


def _key(row: Json) -> tuple[str | None, ...]:
    return tuple(row[name] if isinstance(row[name], str) else None for name in KEY)


def _runs_table(runs: Sequence[Run]) -> pd.DataFrame:
    """Say from which run each system's scores on each corpus come."""
    tables = [
        run.record.scores[["system", "corpus"]].drop_duplicates().assign(run=run.name)
        for run in runs
    ]
    return pd.concat(tables, ignore_index=True)[["run", "system", "corpus"]]


def _run_provenance(run: Run, varied: dict[str, str]) -> Json:
    record = run.record
    return {
        "name": run.name,
        "benchmark": record.benchmark,
        "varied": varied,
        "parameters": record.parameters,
        "provenance": record.provenance,
    }


def _corpora(runs: Sequence[Run], entries: Sequence[Entry]) -> Json:
    """Describe each corpus as the first run on it does, with the systems of all."""
    corpora: Json = {}
    for name, part in _corpus_parts(runs):
        unknown = {"name": name, "title": name, "task": None}
        joined = corpora.setdefault(
            name, {"corpus": unknown, "scheme": part["scheme"], "systems": {}}
        )
        if "hash" not in joined["corpus"]:
            joined["corpus"] |= part["corpus"]
        joined["systems"] |= part["systems"]
    for entry in entries:
        if entry.multilabel:  # which decides how an empty cell of predictions is read back
            corpora[entry.setting.corpus]["corpus"]["task"] = "multilabel"
    return corpora


def _corpus_parts(runs: Sequence[Run]) -> Iterator[tuple[str, Json]]:
    for run in runs:
        for name in run.record.scores["corpus"].unique():
            yield name, corpus_part(run.record, name)
