"""What one step of a protocol found. Parts add up to a run's record."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from tonebench.protocols.provenance import software, stored_parameters
from tonebench.records import Finding, Record, by_severity, comparison_table, score_table
from tonebench.systems.predictions import stacked


@dataclass(frozen=True, eq=False, repr=False)
class Part:
    scores: pd.DataFrame = field(default_factory=score_table)
    comparisons: pd.DataFrame = field(default_factory=comparison_table)
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)
    measures: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        return f"<{len(self.scores):,} scores and {len(self.comparisons):,} comparisons>"

    def table(self, *metrics: str) -> pd.DataFrame:
        """These metrics side by side, under the parts of the key that vary."""
        rows = self.scores[self.scores["metric"].isin(metrics)]
        rows = rows.astype(dict.fromkeys(("trained_on", "class"), "str")).fillna(
            {"trained_on": "", "class": ""}
        )
        fields = ("corpus", "trained_on", "condition", "slice", "class")
        key = ["system", *(name for name in fields if rows[name].nunique() > 1)]
        return rows.pivot_table("value", key, "metric", sort=False).round(2)


def joined(parts: Iterable[Part]) -> Part:
    parts = list(parts)

    def filled(tables: Iterable[pd.DataFrame]) -> list[pd.DataFrame]:
        return [table for table in tables if len(table)]

    names = dict.fromkeys(name for part in parts for name in part.tables)
    return Part(
        score_table(row for part in parts for row in part.scores.to_dict("records")),
        comparison_table(row for part in parts for row in part.comparisons.to_dict("records")),
        stacked(filled(part.predictions for part in parts) or [pd.DataFrame()]),
        {
            name: pd.concat([p.tables[name] for p in parts if name in p.tables], ignore_index=True)
            for name in names
        },
        list(dict.fromkeys(finding for part in parts for finding in part.findings)),
        {name: facts for part in parts for name, facts in part.provenance.items()},
        pd.concat(filled(part.measures for part in parts) or [pd.DataFrame()], ignore_index=True),
    )


def record_of(benchmark: str, parts: Iterable[Part], parameters: Mapping[str, Any]) -> Record:
    whole = joined(parts)
    return Record(
        benchmark=benchmark,
        parameters=stored_parameters(parameters),
        provenance=whole.provenance | {"seed": parameters.get("seed")} | software(),
        findings=by_severity(whole.findings),
        scores=whole.scores,
        comparisons=whole.comparisons,
        tables=whole.tables,
        predictions=whole.predictions,
        measures=whole.measures,
    )
