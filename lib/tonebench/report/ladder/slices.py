"""Rung 4: degraded speech, and groups of clips."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from tonebench.keys import SAMPLED
from tonebench.report import charts
from tonebench.report.lookup import amount, gap_span, signed, size_of
from tonebench.report.panels import (
    Columns,
    Grid,
    Heading,
    Item,
    Panel,
    Picture,
    Row,
    gap_cell,
    score_cell,
)
from tonebench.report.reading import BOLD, Reading
from tonebench.wording import count

_PASS_MARKS = (
    "For scale, audEERING's ser-tests pass a model whose UAR falls by at most 5 points, with at "
    "most 10% of answers changed, under noise at 20 dB, and with at most 5% changed by a gain of "
    "1 to 2 dB."
)


def panel(reading: Reading) -> Panel:
    conditions, groups = _Conditions(reading), _Groups(reading)
    answer = f"{conditions.answer()} {groups.answer()}"
    items = [*conditions.items(), *groups.items()]
    return Panel("4. Hard cases", "where does it fail?", answer, items)


class _Conditions:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._described = reading, reading.provenance.get("conditions", {})
        self._sample = reading.view.found("conditions_sampled")
        self._slice = SAMPLED if self._sample else "all"

    def _score(self, system: str, metric: str, name: str) -> Any:
        return self._reading.score(system, metric, condition=name, slice=self._slice)

    def _drop(self, system: str, name: str) -> Any:
        return self._reading.gap(system, "uar", "condition", condition=name, slice=self._slice)

    def answer(self) -> str:
        if not self._described:
            return "Degraded speech: not measured. Supply conditions, such as noise:10."
        best = self._reading.best
        worst = min(self._described, key=lambda name: self._score(best, "uar", name).value)
        among = f"The worst of {count(len(self._described), 'condition')}, " * (
            len(self._described) > 1
        )
        before, after = (amount(self._score(best, "uar", name)) for name in ("none", worst))
        line = f"{among}{worst}{',' * bool(among)} takes UAR from {before} to {after}"
        if confidence := self._score(best, "mean_confidence", worst):
            line += f", with {amount(confidence)} confidence"
        if self._sample:
            line += f" (on a sample of {size_of(self._score(best, 'uar', worst))})"
        return line + (
            "." if self._drop(best, worst).significant else "; the gap is not significant."
        )

    def items(self) -> Iterator[Item]:
        if not self._described:
            return
        yield Heading("Trained on clean speech, tested on degraded speech")
        sample = "".join(f"{finding.message} " for finding in self._sample)
        yield (
            f"{sample}Each change in UAR is against the same clips, clean. A system that is more "
            f"confident than right gives no sign that it is failing. {BOLD} {_PASS_MARKS}"
        )
        yield Columns([self._picture(system) for system in self._reading.systems])
        yield from map(self._grid, self._reading.systems)

    def _picture(self, system: str) -> Picture:
        names = ["none", *self._described]
        series = {
            title: [self._score(system, metric, name) for name in names]
            for title, metric in (("Accuracy", "accuracy"), ("Confidence", "mean_confidence"))
        }
        series = {title: scores for title, scores in series.items() if any(scores)}
        draw = partial(charts.dots, ["clean", *names[1:]], series, "With 95% intervals")
        return Picture(draw, f"Accuracy and confidence of {system} in each condition", system)

    def _grid(self, system: str) -> Grid:
        rows = []
        for name in ("none", *self._described):
            uar, changed, accuracy, confidence = (
                score_cell(self._score(system, metric, name))
                for metric in ("uar", "changed_predictions", "accuracy", "mean_confidence")
            )
            cells = [uar, gap_cell(self._drop(system, name)), changed, accuracy, confidence]
            done = self._described.get(name, {}).get("description", "")
            rows.append(
                Row(name if done else "clean", cells, done * (system == self._reading.best))
            )
        headings = ["UAR %", "Change", "Answers changed %", "Accuracy %", "Confidence %"]
        return Grid(["Condition", *headings], rows, system)


class _Groups:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._slices = reading, reading.table("slices")

    def _gap(self, system: str, part: str) -> Any:
        return self._reading.gap(system, "uar", "slice", slice=part)

    def answer(self) -> str:
        if not self._slices:
            return "Groups: not measured. Add a column such as sex, age or accent."
        gaps = [gap for row in self._slices if (gap := self._gap(self._reading.best, row["slice"]))]
        attributes = ", ".join(dict.fromkeys(_attribute(gap.slice) for gap in gaps))
        if not gaps:
            return "No two groups have all classes, so their UAR cannot be compared."
        if not (clear := [gap for gap in gaps if gap.significant]):
            return f"No gap between groups is significant ({attributes})."
        widest = max(clear, key=lambda gap: (round(abs(gap.difference), 9), -gap.difference))
        other = widest.versus["slice"].partition(":")[2].replace("(rest)", "the rest")
        return (
            f"The widest significant gap is for {widest.slice.replace(':', ' ', 1)}: "
            f"{signed(widest)} points against {other} ({gap_span(widest)})."
        )

    def items(self) -> Iterator[Item]:
        if not self._slices:
            return
        yield Heading("By group, on clean speech")
        yield (
            f"A gap is in UAR, against all other clips. {BOLD} A group that lacks a class has no "
            "UAR, and accuracy then follows its mix of classes. A group marked small has too few "
            "clips or speakers to rely on. A gap does not show that the attribute is its cause."
        )
        yield Columns([self._grid(system) for system in self._reading.systems])

    def _grid(self, system: str) -> Grid:
        rows: list[Row] = []
        for row in self._slices:
            part = row["slice"]
            if (head := Row(_attribute(part).capitalize())) not in rows:
                rows.append(head)
            uar, accuracy = (
                self._reading.score(system, m, slice=part) for m in ("uar", "accuracy")
            )
            cells = [score_cell(uar), gap_cell(self._gap(system, part)), score_cell(accuracy)]
            name = part.partition(":")[2] + " (small)" * row["small"]
            rows.append(Row(name, cells, size_of(accuracy)))
        return Grid(["Group", "UAR %", "Gap", "Accuracy %"], rows, system)


def _attribute(part: str) -> str:
    return part.partition(":")[0]
