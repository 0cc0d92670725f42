"""The report of the evaluation ladder: one line and one panel for each rung."""

from functools import cached_property
from typing import Any

from tonebench.records import Record
from tonebench.report import prose
from tonebench.report.ladder import acting, corpora, listeners, slices, speakers
from tonebench.report.ladder.methods import sentences
from tonebench.report.methods import methods
from tonebench.report.panels import Panel
from tonebench.report.reading import Reading
from tonebench.report.story import Story

_RUNGS = (
    speakers.panel,
    corpora.domain,
    corpora.transfer,
    slices.panel,
    listeners.panel,
    acting.panel,
)


class Report(Story):
    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self._reading = Reading(record)
        self._view = self._reading.view

    @property
    def title(self) -> str:
        return f"The evaluation ladder on {self.corpus['title']}"

    @property
    def verdict(self) -> str:
        return prose.verdict(self._view)

    @property
    def protocol(self) -> str:
        several = len(self._reading.systems) > 1
        return (
            prose.protocol(self._view) + f" The six lines are for {self._reading.best}." * several
        )

    @property
    def caveat(self) -> str:
        caveat = prose.caveat(self._view).removesuffix(prose.DELIVERY).strip()
        return f"Delivery is not intent: no rung measures what a speaker feels or wants. {caveat}"

    @cached_property
    def panels(self) -> list[Panel]:
        return [rung(self._reading) for rung in _RUNGS]

    @property
    def passed_checks(self) -> list[str]:
        return prose.passed_checks(self._view)

    @property
    def corpora(self) -> list[dict[str, Any]]:
        roles = (self.record.provenance.get(role) for role in ("domain", "transfer"))
        return [self.corpus, *(facts for role in roles if role for facts in role["corpora"][1:])]

    @property
    def facts(self) -> list[tuple[str, Any]]:
        return [
            (name.capitalize(), self.record.provenance.get(name)) for name in ("conditions", "log")
        ]

    def methods(self) -> str:
        return f"{methods(self._view)}\n\n{' '.join(sentences(self._reading))}".strip()
