"""The results on one corpus of a VoxEmo run."""

from typing import Any

from tonebench.keys import LISTENERS, PRIOR, PROMPT, UNIFORM
from tonebench.records import Record
from tonebench.report.lookup import Lookup

ENSEMBLE = PROMPT + "ensemble"
REFERENCES = {
    UNIFORM: ("Uniform", "every class alike"),
    PRIOR: ("Prior", "the corpus's mean vote"),
    LISTENERS: ("Listeners", "a random half against the other half"),
}


class Results:
    def __init__(self, record: Record, lookup: Lookup, facts: dict[str, Any]) -> None:
        self._lookup, self.facts = lookup, facts
        self.name, self.title = facts["name"], facts["title"]
        scores = record.scores
        own = scores[(scores["corpus"] == self.name) & scores["trained_on"].isna()]
        own = own[own["metric"] == "accuracy"]
        # Each system's conditions. The last is its final answer: the ensemble, if it has one.
        self.conditions: dict[str, list[str]] = {
            system: list(rows["condition"].unique())
            for system, rows in own.groupby("system", sort=False)
        }
        self.languages = [part for part in own["slice"].unique() if part != "all"]

    def score(
        self, system: str, metric: str, condition: str | None = None, part: str = "all"
    ) -> Any:
        condition = condition or self.conditions.get(system, ["none"])[-1]
        return self._lookup.score(system, metric, corpus=self.name, condition=condition, slice=part)

    def gap(self, system: str, metric: str, condition: str) -> Any:
        return self._lookup.gap(system, metric, "condition", corpus=self.name, condition=condition)

    @property
    def prompted(self) -> list[str]:
        return [system for system, conditions in self.conditions.items() if conditions != ["none"]]

    def prompts(self, system: str) -> list[str]:
        return [name for name in self.conditions[system] if name not in ("none", ENSEMBLE)]

    @property
    def lead(self) -> str:
        """The system that the first screen is about: the best prompted one."""
        return max(self.prompted or self.conditions, key=lambda s: self.score(s, "macro_f1").value)

    @property
    def rival(self) -> str | None:
        """The best system that takes no prompt, beside a prompted one."""
        others = [s for s in self.conditions if s not in self.prompted and s != self.lead]
        return max(others, key=lambda s: self.score(s, "macro_f1").value, default=None)


def short(condition: str) -> str:
    return condition.removeprefix(PROMPT).replace("none", "no prompt")
