"""Showing scores across corpora, as `evaluation.transfer` records them."""

from functools import partial

import pandas as pd

from tonebench.evaluation.training_spread import SPREAD
from tonebench.metrics import METRICS
from tonebench.records import Json
from tonebench.report import figures
from tonebench.report.formatting import (
    format_ends,
    format_number,
    format_score,
    format_size,
    format_value,
    gap_cell,
    metric_heading,
    percent,
    score_cell,
)
from tonebench.report.lookup import Score, ScoreLookup
from tonebench.report.panels import Cell, Plot, ReportTable, Row
from tonebench.wording import count, listing


class TransferMatrix:
    """One system's scores, by the corpus that it was trained on and the one it was tested on.

    Args:
        scores: The run's scores.
        aligned: The provenance of the aligned corpora. The first is called home.
        system: The system's name.
        learns: Whether it was trained in this run.
        home_slice: The slice that marks its score at home.
    """

    def __init__(
        self, scores: ScoreLookup, aligned: Json, system: str, *, learns: bool, home_slice: str
    ) -> None:
        self.system = system
        self.classes: list[str] = aligned["classes"]
        self._scores = scores
        self._metric = scores.main_metric
        self._second_metric = "pearson" if scores.target else "mean_confidence"
        self._learns = learns
        self._home_slice = home_slice
        self._titles = {corpus["name"]: corpus["title"] for corpus in aligned["corpora"]}
        self._home = aligned["corpora"][0]["name"]
        self._spreads = {
            (row["trained_on"], row["corpus"]): row
            for row in scores.rows(SPREAD, system=system)
            if {row["trained_on"], row["corpus"]} <= self._titles.keys()
        }
        self._sources = [self._home]
        if learns:
            self._sources = [s for s in self._titles if any(self._main(s, t) for t in self._titles)]

    def _key(self, source: str, target: str) -> dict[str, str | None]:
        return {
            "corpus": target,
            "trained_on": source if self._learns else None,
            "slice": self._home_slice if source == target == self._home else "all",
        }

    def _main(self, source: str, target: str) -> Score | None:
        return self._scores.get(self.system, self._metric, **self._key(source, target))

    def answer(self) -> str:
        """Say in a line how the system from home does elsewhere."""
        elsewhere = []
        for target, title in self._titles.items():
            score = self._main(self._home, target)
            if score and target != self._home:
                elsewhere.append(f"{format_score(score)} on {title}")
        home = self._titles[self._home]
        line = f"{METRICS[self._metric].title} is {listing(elsewhere, limit=3)}"
        if self._learns:
            line = f"Trained on {home}, {line}"
        if at_home := self._main(self._home, self._home):
            line += f", against {format_value(at_home)} on {home}"
        if not self.classes:
            return f"{line}."
        shared = count(len(self.classes), "shared class", "shared classes")
        return f"{line}. Chance is {percent(1 / len(self.classes))}% on the {shared}."

    def table(self) -> ReportTable:
        """Show each pair's score and its drops, with the training corpus's own score first."""
        gaps = {"corpus": "Against its own corpus"}
        if self._learns:
            gaps["trained_on"] = "Against training on this one"
        rows = []
        for source in self._sources:
            if self._learns:
                rows.append(Row(f"Trained on {self._titles[source]}"))
            for target in sorted(self._titles, key=lambda name: name != source):
                if score := self._main(source, target):
                    rows.append(self._row(score, source, list(gaps)))
        second = "Pearson's r" if self._scores.target else "Confidence %"
        headings = ["Tested on", metric_heading(self._metric), second, *gaps.values()]
        if self._spreads:
            headings.insert(2, "Other training speakers")
        return ReportTable(headings, rows, self.system)

    def _row(self, score: Score, source: str, gaps: list[str]) -> Row:
        key = self._key(source, score.corpus)
        cells = [
            score_cell(score),
            score_cell(self._scores.get(self.system, self._second_metric, **key)),
        ]
        for versus in gaps:
            gap = self._scores.gap(self.system, self._metric, versus, **key)
            cells.append(Cell("") if source == score.corpus else gap_cell(gap))
        if self._spreads:
            cells.insert(1, self._spread_cell(source, score.corpus))
        return Row(self._titles[score.corpus], cells, format_size(score))

    def _spread_cell(self, source: str, target: str) -> Cell:
        spread = self._spreads.get((source, target))
        if spread is None:
            return Cell("")
        margin = format_number(spread["margin"], self._metric)
        return Cell(f"± {margin}", format_ends(spread["lowest"], spread["highest"], self._metric))

    def plot(self) -> Plot:
        """Show the main metric as a matrix."""
        rows = []
        for source in self._sources:
            scores = [self._main(source, target) for target in self._titles]
            rows.append([score.value if score else None for score in scores])
        index = [self._titles[source] if self._learns else "(as given)" for source in self._sources]
        rates = pd.DataFrame(rows, index, list(self._titles.values()), dtype=float)
        draw = partial(
            figures.matrix,
            rates=rates,
            x_label="Tested on",
            y_label="Trained on",
            is_rate=not self._scores.target,
        )
        description = f"{METRICS[self._metric].title} of {self.system} across corpora"
        return Plot(draw, description, f"{self.system}: {metric_heading(self._metric)}")
