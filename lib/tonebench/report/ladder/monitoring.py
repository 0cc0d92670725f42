"""Rung 6: each period of a log against its first periods."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from tonebench.keys import LOGGED
from tonebench.report import charts
from tonebench.report.panels import Cell, Grid, Heading, Item, Picture, Row, score_cell
from tonebench.report.reading import Reading
from tonebench.report.view import percent
from tonebench.wording import count, listing

_TESTED = ("stable", "changed")


def answer(reading: Reading) -> str:
    if not (log := reading.provenance.get("log")):
        return "Drift: not measured. Supply log: dated predictions from use."
    periods = reading.table("periods")
    tested = {row["period"] for row in periods if row["status"] in _TESTED}
    flagged = sorted({row["period"] for row in periods if row["flagged"]})
    source = "the simulated log" if log["simulated"] else "the log"
    if not tested:
        return f"Drift: not tested, since {source} has too few rows or {log['period']}s."
    among = count(len(tested), log["period"])
    if not flagged:
        return f"In {source}, no change was found in {among}."
    return f"In {source}, {len(flagged)} of {among} changed, first {flagged[0]}."


def items(reading: Reading) -> Iterator[Item]:
    if not (log := reading.provenance.get("log")):
        return
    yield Heading(f"Monitoring: {log['name']}")
    yield (
        "This log is simulated: it shows the method, and says nothing about real use. "
        * log["simulated"]
        + f"Each {log['period']} is tested against the baseline on the share of each answer, on "
        "confidence and, where there are labels, on accuracy and overconfidence. Up to 5% of "
        "stable periods are flagged by chance. Drift is the share of answers that would have to "
        "change class to match the baseline."
    )
    for system in dict.fromkeys(row["system"] for row in reading.table("periods")):
        yield from _system(reading, system, log)


def _system(reading: Reading, system: str, log: dict[str, Any]) -> Iterator[Item]:
    periods = {row["period"]: row for row in reading.table("periods", system=system)}

    def score(metric: str, period: str) -> Any:
        key = {"corpus": log["name"], "condition": LOGGED, "slice": f"period:{period}"}
        return reading.score(system, metric, **key)

    titles = {
        "drift": "Drift",
        "mean_confidence": "Confidence",
        "accuracy": "Accuracy",
        "ece": "ECE",
    }
    titles = {m: title for m, title in titles.items() if any(score(m, name) for name in periods)}
    series = {titles[m]: [score(m, name) for name in periods] for m in titles if m != "ece"}
    flagged = [name for name, row in periods.items() if row["flagged"]]
    draw = partial(charts.timeline, list(periods), series, flagged)
    yield Picture(draw, f"Each period of {system}", f"{system} (shaded: changed)")
    rows = []
    for name, row in periods.items():
        cells = {metric: score_cell(score(metric, name)) for metric in titles}
        if floor := score("ece_if_calibrated", name):
            cells["ece"] = cells["ece"]._replace(under=f"{percent(floor.value)} if calibrated")
        changes = (
            f"{c['quantity']} from {percent(c['before'])} to {percent(c['after'])}%"
            for c in row["changes"]
        )
        status = Cell(row["status"], marked=row["flagged"])
        detail = "; ".join(
            filter(None, [count(score("drift", name).n, "clip"), listing(changes, 2, "; ")])
        )
        rows.append(Row(name, [*cells.values(), status], detail))
    yield Grid(
        [log["period"].capitalize(), *(f"{t} %" for t in titles.values()), "Verdict"], rows, system
    )
