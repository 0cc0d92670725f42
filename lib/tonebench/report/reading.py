"""A record that holds a holdout among other scores, as panels read it."""

from dataclasses import replace
from typing import Any

import pandas as pd

from tonebench.metrics.soft import SOFT_METRICS
from tonebench.records import Record
from tonebench.report.lookup import Lookup
from tonebench.report.view import View

BOLD = "A gap in bold is significant, after correction for the number of gaps."


class Reading(Lookup):
    """`view` is the holdout alone, and `voted` the same with its soft-label scores."""

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.record, self.provenance = record, record.provenance
        self.home: str = record.provenance["corpus"]["name"]
        first = replace(
            record,
            scores=self._holdout(record.scores),
            comparisons=self._holdout(record.comparisons),
            findings=[finding for finding in record.findings if finding.corpus == self.home],
        )
        is_soft = first.scores["metric"].isin([*SOFT_METRICS, "kl_floored"])
        self.view, self.voted = View(replace(first, scores=first.scores[~is_soft])), View(first)
        self.systems, self.best = self.view.systems, self.view.systems[0]

    def _holdout(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[
            table["system"].isin(self.provenance["systems"])
            & table["trained_on"].isna()
            & table["corpus"].eq(self.home)
            & table["condition"].eq("none")
            & table["slice"].eq("all")
        ]

    def table(self, name: str, **matching: Any) -> list[dict[Any, Any]]:
        rows = self.record.tables.get(name, pd.DataFrame()).to_dict("records")
        return [row for row in rows if matching.items() <= row.items()]
