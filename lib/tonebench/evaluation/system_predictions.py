"""One system's predictions on one corpus, whether they were read from a file or made here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from tonebench.corpora.scales import Scale
from tonebench.records import Finding, Json


@dataclass(frozen=True, eq=False, repr=False)
class SystemPredictions:
    """One system's predictions on one corpus, and what is known of how they were made."""

    system: str
    corpus: str
    rows: pd.DataFrame  # id, prediction and status; fold, confidence and p_<class> where known
    provenance: Json
    findings: list[Finding] = field(default_factory=list)
    exposure: str = "undeclared"
    condition: str = "none"
    scheme: str | None = None  # the one under which its classes were already merged
    classes: tuple[str, ...] = ()  # those that it has a column of scores for
    defines_test_set: bool = False  # it was run on its rows only, so no other clip is missing
    scales: Mapping[str, Scale] = field(default_factory=dict)  # of its ratings, as declared

    @property
    def from_file(self) -> bool:
        """Whether the predictions were read, and not made by a system that ran here."""
        return "file" in self.provenance

    def __repr__(self) -> str:
        return f"{self.system} on {self.corpus}: {len(self.rows):,} rows"

    def renamed(self, system: str) -> "SystemPredictions":
        """Return the predictions under another name, which its findings then start with."""
        findings = [
            replace(finding, message=system + finding.message.removeprefix(self.system))
            if finding.message.startswith(f"{self.system} ")
            else finding
            for finding in self.findings
        ]
        return replace(self, system=system, findings=findings)
