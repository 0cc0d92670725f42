"""The report of a benchmark that asks several questions: a line for each, then a panel for each."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

from tonebench.records import Finding, Record
from tonebench.report import latex, terminal
from tonebench.report.layout import Layout, Outcome
from tonebench.report.panels import Panel, grids_in
from tonebench.wording import listing


class Story(Layout):
    templates = ("story.html", "panels.html")

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.corpus: dict[str, Any] = record.provenance["corpus"]

    @property
    @abstractmethod
    def verdict(self) -> str: ...

    @property
    @abstractmethod
    def protocol(self) -> str: ...

    @property
    @abstractmethod
    def caveat(self) -> str: ...

    @property
    @abstractmethod
    def panels(self) -> list[Panel]: ...

    @property
    def passed_checks(self) -> list[str]:
        return []

    @property
    def corpora(self) -> list[dict[str, Any]]:
        """The facts of each corpus that was used."""
        return [self.corpus]

    @property
    def facts(self) -> list[tuple[str, Any]]:
        """Provenance beyond the parameters, corpora, systems and versions."""
        return []

    @cached_property
    def findings(self) -> list[Finding]:
        """Each once. Those that are not only about the main corpus say what they are about."""
        titles = {corpus["name"]: corpus["title"] for corpus in self.corpora}
        about: dict[Finding, list[str]] = {}
        for finding in self.record.findings:
            title = titles.get(finding.corpus, finding.corpus)
            about.setdefault(replace(finding, corpus="", clips=()), []).append(title)
        return [
            f
            if set(names) == {self.corpus["title"]}
            else replace(f, message=f"{', '.join(dict.fromkeys(names))}: {f.message}")
            for f, names in about.items()
        ]

    @property
    def protocol_line(self) -> str:
        """The protocol's line, with what a reader of any figure must know about the audio."""
        lossy = {f.corpus for f in self.record.findings if f.kind == "lossy_audio"}
        titles = listing(corpus["title"] for corpus in self.corpora if corpus["name"] in lossy)
        return self.protocol + f" This copy of {titles} is lossy." * bool(titles)

    def outcomes(self) -> list[Outcome]:
        return [Outcome(self.verdict, self.protocol_line, self.findings)]

    def text(self) -> str:
        opening = terminal.opening(
            self.verdict, self.protocol_line, self.findings, self.passed_checks
        )
        answers = [f"{panel.name}: {panel.answer}" for panel in self.panels]
        return terminal.safe([*opening, "", *answers, "", self.caveat])

    def latex(self) -> str:
        return "\n".join(
            latex.grid_table(grid, f"{self.title}. {panel.question}")
            for panel in self.panels
            for grid in grids_in(panel.items)
        )
