"""Scores across corpora, as `protocols.transfer` records them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from tonebench.report import charts
from tonebench.report.lookup import Lookup, amount, size_of, with_interval
from tonebench.report.panels import Cell, Grid, Picture, Row, gap_cell, score_cell
from tonebench.report.view import percent
from tonebench.wording import count, listing


class Crossing:
    """One system's cells. `facts` are the provenance of the aligned corpora, the home one first."""

    def __init__(
        self, lookup: Lookup, facts: dict[str, Any], system: str, learns: bool, home_slice: str
    ) -> None:
        self._lookup, self.system, self._learns = lookup, system, learns
        self._home_slice, self.classes = home_slice, facts["classes"]
        self.titles = {corpus["name"]: corpus["title"] for corpus in facts["corpora"]}
        self.home, *self.others = self.titles

    def key(self, source: str, target: str) -> dict[str, Any]:
        part = self._home_slice if source == target == self.home else "all"
        return {"corpus": target, "trained_on": source if self._learns else None, "slice": part}

    def score(self, source: str, target: str, metric: str = "uar") -> Any:
        if not self._learns and source != self.home:
            return None
        return self._lookup.score(self.system, metric, **self.key(source, target))

    def gap(self, source: str, target: str, differing: str) -> Any:
        return self._lookup.gap(self.system, "uar", differing, **self.key(source, target))

    @property
    def sources(self) -> list[str]:
        return [s for s in self.titles if any(self.score(s, target) for target in self.titles)]

    def answer(self) -> str:
        away = [
            f"{with_interval(score)} on {self.titles[target]}"
            for target in self.others
            if (score := self.score(self.home, target))
        ]
        home, shared = (
            self.titles[self.home],
            count(len(self.classes), "shared class", "shared classes"),
        )
        line = f"Trained on {home}, UAR is" if self._learns else "UAR is"
        line += f" {listing(away, limit=3)}"
        if at_home := self.score(self.home, self.home):
            line += f", against {amount(at_home)} on {home}"
        return f"{line}. Chance is {percent(1 / len(self.classes))}% on the {shared}."

    def grid(self) -> Grid:
        headings = ["Tested on", "UAR %", "Confidence %", "Against its own corpus"]
        headings += ["Against training on this one"] * self._learns
        return Grid(headings, list(self._rows()), self.system)

    def _rows(self) -> Iterator[Row]:
        for source in self.sources:
            if self._learns:
                yield Row(f"Trained on {self.titles[source]}")
            for target in sorted(self.titles, key=lambda name: name != source):
                if score := self.score(source, target):
                    cells = [
                        score_cell(score),
                        score_cell(self.score(source, target, "mean_confidence")),
                    ]
                    for differing in ("corpus", "trained_on")[: 1 + self._learns]:
                        gap = self.gap(source, target, differing)
                        cells.append(Cell("") if source == target else gap_cell(gap))
                    yield Row(self.titles[target], cells, size_of(score))

    def picture(self) -> Picture:
        names = self.titles if self._learns else {self.home: "(as given)"}
        cells = {names[s]: [self.score(s, target) for target in self.titles] for s in self.sources}
        draw = partial(charts.matrix, cells, list(self.titles.values()), "Tested on", "Trained on")
        return Picture(draw, f"UAR of {self.system} across corpora", f"{self.system}: UAR %")
