"""Rung 6: alarms, temperature, handing over, and a log of use."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from tonebench.keys import TEMPERATURE, THRESHOLD
from tonebench.metrics.costs import Stakes
from tonebench.report import charts
from tonebench.report.ladder import monitoring
from tonebench.report.lookup import amount, with_interval
from tonebench.report.panels import (
    Cell,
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
from tonebench.report.view import number, percent
from tonebench.wording import listing


def panel(reading: Reading) -> Panel:
    stakes = {name: Stakes(**own) for name, own in reading.provenance.get("costs", {}).items()}
    answer = f"{_answer(reading, stakes)} {monitoring.answer(reading)}"
    items = [*_alarms(reading, stakes), *_temperature(reading), *_handing_over(reading)]
    items += monitoring.items(reading)
    return Panel("6. Decisions", "is acting on it worth the cost?", answer, items)


def _answer(reading: Reading, stakes: dict[str, Stakes]) -> str:
    if not stakes:
        return (
            "Alarms: not measured. Supply costs: of a false alarm and a miss, with the prevalence."
        )
    outcomes = []
    for label, own in stakes.items():
        key = {"condition": THRESHOLD, "label": label}
        if cost := reading.score(reading.best, "expected_cost", **key):
            gap = reading.gap(reading.best, "expected_cost", "system", **key)
            doubt = "" if gap.significant else ", which is not clearly different"
            outcomes.append(
                f"for {label} cost {with_interval(cost)} a clip, against "
                f"{number(own.doing_nothing, cost.metric)} for doing nothing{doubt}"
            )
    if not outcomes:
        return "Alarms: not measured, since no test clip has a class that the costs name."
    return f"Alarms {listing(outcomes, limit=2, separator='; ')}."


def _range(values: list[Any]) -> Cell:
    """Of a setting over the folds. A stored run has None for infinity."""
    ordered = sorted(math.inf if value is None or math.isnan(value) else value for value in values)
    ends = ("never" if math.isinf(end) else f"{end:.2f}" for end in (ordered[0], ordered[-1]))
    return Cell(" to ".join(dict.fromkeys(ends)))


def _alarms(reading: Reading, stakes: dict[str, Stakes]) -> Iterator[Item]:
    if not stakes:
        return
    rows = []
    for label, own in stakes.items():
        costs = f"a false alarm costs {own.false_alarm:g} and a miss {own.miss:g}"
        rows.append(Row(label, detail=f"{costs}; {percent(own.prevalence)}% of clips in use"))
        key = {"condition": THRESHOLD, "label": label}
        for system in reading.systems:
            metrics = ("miss_rate", "false_alarm_rate", "expected_cost")
            chosen = reading.table("alarm_thresholds", system=system, **{"class": label})
            cells = [_range([row["threshold"] for row in chosen])]
            cells += [score_cell(reading.score(system, metric, **key)) for metric in metrics]
            cells.append(gap_cell(reading.gap(system, "expected_cost", "system", **key)))
            rows.append(Row(system, cells))
        for name, missed, cost in (
            ("Doing nothing", 1, own.doing_nothing),
            ("Flagging all", 0, own.flagging_all),
        ):
            texts = ("", percent(missed), percent(1 - missed), number(cost, "expected_cost"), "")
            rows.append(Row(name, list(map(Cell, texts)), is_reference=True))
    yield Heading("Raising an alarm")
    yield (
        "An alarm is raised when the class's probability reaches a threshold. Each fold chose the "
        "cheapest threshold on its training speakers, and paid on its test speakers. The cost is "
        f"at the stated prevalence, and holds for clean speech like this corpus's. {BOLD}"
    )
    headings = ["Threshold", "Missed %", "False alarms %", "Cost per clip", "Against doing nothing"]
    yield Grid(["System", *headings], rows)


def _temperature(reading: Reading) -> Iterator[Item]:
    rows = []
    for system in reading.systems:
        if chosen := reading.table("temperatures", system=system):
            cells = [_range([row["temperature"] for row in chosen])]
            cells += [
                score_cell(reading.score(system, metric, condition=condition))
                for metric in ("ece", "log_loss")
                for condition in ("none", TEMPERATURE)
            ]
            floor = reading.score(system, "ece_if_calibrated", condition=TEMPERATURE)
            cells[2] = cells[2]._replace(under=f"{percent(floor.value)} if calibrated")
            rows.append(Row(system, cells))
    if rows:
        yield Heading("Temperature scaling")
        yield (
            "One number, fitted on each fold's training speakers, softens the probabilities (above "
            "1) or sharpens them. No answer changes. A probe is already calibrated in that way, so "
            "its temperature is near 1. Lower ECE and log loss are better."
        )
        headings = [
            "Temperature",
            "ECE % before",
            "ECE % after",
            "Log loss before",
            "Log loss after",
        ]
        yield Grid(["System", *headings], rows)


def _handing_over(reading: Reading) -> Iterator[Item]:
    scores = reading.record.scores
    kept = scores[scores["metric"] == "share_kept"]
    if kept.empty:
        return
    parts, systems = (
        list(kept["slice"].unique()),
        [s for s in reading.systems if s in set(kept["system"])],
    )
    shares, risks = (
        {
            system: [reading.score(system, metric, slice=part) for part in parts]
            for system in systems
        }
        for metric in ("share_kept", "selective_risk")
    )
    rows = []
    for system in systems:
        rows.append(Row(system))
        shown = list(zip(parts, shares[system], risks[system], strict=True))[:-2:2]
        rows += [
            Row(part.partition(":")[2], [score_cell(s), score_cell(r)]) for part, s, r in shown
        ]
    yield Heading("Handing unsure clips to a person")
    line = (
        "The system keeps the clips that it is surest of. Each cut-off was set to keep a share of "
        "the training speakers' clips, and was then applied to the test speakers."
    )
    if (half := reading.score(systems[0], "selective_risk", slice="surest:50%")) and risks[
        systems[0]
    ][0]:
        whole = amount(risks[systems[0]][0])
        line += (
            f" Keeping about half takes the errors of {systems[0]} from {whole} to {amount(half)}."
        )
    yield line
    draw = partial(charts.curves, shares, risks, ("Clips kept", "Errors among the kept"))
    picture = Picture(draw, "Errors against the share of clips kept")
    yield Columns([picture, Grid(["Meant to keep", "Kept %", "Errors among them %"], rows)])
