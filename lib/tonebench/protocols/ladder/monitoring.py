"""Rung 6: each period of a log against its first periods."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from tonebench.evaluation.scorer import Scorer
from tonebench.evaluation.scoring import calibration_scores, confidence_scores, shared_fields
from tonebench.metrics import METRICS, declare, uncertainty
from tonebench.protocols.ladder.drift import DriftTest
from tonebench.protocols.ladder.log import Log
from tonebench.records import Finding, Json, Record, ScoreRow, combine, score_table
from tonebench.report import figures
from tonebench.report.formatting import metric_heading, percent, score_cell
from tonebench.report.lookup import ScoreLookup
from tonebench.report.panels import Cell, Heading, Item, Plot, ReportTable, Row
from tonebench.wording import count, listing

LOGGED = "logged"  # the condition of a log's scores

_MAX_BASELINE = 4
_MAX_CLASSES = 20
_NO_ANSWER = "(no answer)"

declare("drift", "Drift", higher_is_better=False)


def monitor(history: Log | None) -> Record:
    """Measure each period's drift from the baseline, and flag a significant change.

    Args:
        history: What `read_log` returns.

    Returns:
        Each period's drift and confidence, and where there are labels its accuracy and
        calibration. The table `periods` has each one's verdict. Without a log it is empty.

    Example:
        ```python
        ladder.monitor(history).tables["periods"]
        ```
    """
    if history is None:
        return Record()
    described = {
        "name": history.name,
        "rows": len(history.rows),
        "period": history.period,
        "grouped_by": history.grouped_by,
        "simulated": history.simulated,
    }
    records = [Record(findings=history.findings, provenance={"log": described})]
    all_rows = history.rows.assign(corpus=history.name, condition=LOGGED)
    for system, rows in all_rows.groupby("system", sort=False):
        records.append(_monitor_system(system, rows, history))
    return combine(records)


def _monitor_system(system: str, rows: pd.DataFrame, log: Log) -> Record:
    periods, names = pd.factorize(rows["period"], sort=True)
    baseline = log.baseline or int(np.clip(len(names) // 4, 1, _MAX_BASELINE))
    predicted = rows["prediction"].fillna(_NO_ANSWER)
    common = predicted.value_counts().index[:_MAX_CLASSES]
    predicted = predicted.where(predicted.isin(common), "(rare classes)")

    # Drift is the total variation between a period's predictions and the baseline's.
    shares = pd.crosstab(periods, predicted.to_numpy(), normalize="index")
    usual = predicted[periods < baseline].value_counts(normalize=True)
    drift = shares.sub(usual, axis="columns").fillna(shares).abs().sum(axis="columns") / 2

    tests = _drift_tests(rows, predicted, periods, log.grouped_by)
    fields = shared_fields(rows, log.grouped_by, "undeclared")
    scores = []
    verdicts = []
    for period, members in rows.groupby(periods):
        key = fields | {"slice": f"period:{names[period]}"}
        scores += [key | score for score in _period_scores(members, drift[period])]
        verdict = _verdict(tests, baseline, period)
        verdicts.append({"system": system, "period": names[period], **verdict})
    table = pd.DataFrame(verdicts)

    findings = []
    if flagged := list(table["period"][table["flagged"]]):
        subject = "The predictions" if system == log.name else f"The predictions of {system}"
        tested = count(int(table["p"].notna().sum()), log.period)
        message = (
            f"{subject} differ from their baseline in {len(flagged)} of {tested}: "
            f"{listing(flagged, limit=4)}."
        )
        findings.append(Finding("drift", "warning", log.name, message))
    return Record(scores=score_table(scores), tables={"periods": table}, findings=findings)


def _drift_tests(
    rows: pd.DataFrame, predicted: pd.Series, periods: np.ndarray, grouped_by: str
) -> dict[str, DriftTest]:
    """Set up a test for each quantity that the log has."""
    classes = sorted(predicted.unique())
    if len(classes) == 2:  # two shares are one quantity
        classes = classes[:1]
    correct = (rows["label"] == rows["prediction"]).astype(float).where(rows["label"].notna())
    quantities = {f"share of {name}": predicted == name for name in classes}
    quantities["confidence"] = rows["confidence"]
    quantities["accuracy"] = correct
    quantities["overconfidence"] = rows["confidence"] - correct
    days = pd.factorize(rows["day"])[0]
    groups = None if grouped_by == "clip" else pd.factorize(rows["group"])[0]
    return {
        name: DriftTest(values.to_numpy(float), periods, days, groups)
        for name, values in quantities.items()
        if values.notna().any()
    }


def _verdict(tests: dict[str, DriftTest], baseline: int, period: int) -> dict[str, object]:
    """Test a period. With Bonferroni's correction, a stable one has a 5% risk of any flag."""
    untested = {"status": "untested", "flagged": False, "p": np.nan, "changes": []}
    if period < baseline:
        return untested | {"status": "baseline"}
    changes = {}
    for name, test in tests.items():
        if change := test.compare(baseline, period):
            changes[name] = change
    if not changes:
        return untested
    significant = [
        {"quantity": name, "before": change.before, "after": change.after}
        for name, change in sorted(changes.items(), key=lambda item: item[1].p)
        if change.p * len(changes) < uncertainty.ALPHA
    ]
    p = min(1.0, min(change.p for change in changes.values()) * len(changes))
    status = "changed" if significant else "stable"
    return {"status": status, "flagged": bool(significant), "p": p, "changes": significant}


def _period_scores(rows: pd.DataFrame, drift: float) -> Iterator[ScoreRow]:
    classes = sorted({*rows["label"].dropna().unique(), *rows["prediction"].dropna().unique()})
    scorer = Scorer(rows, classes or [_NO_ANSWER])
    yield scorer.row("drift", drift)
    yield from confidence_scores(scorer)
    has_label = rows["label"].notna().to_numpy()
    if has_label.any():
        labelled = scorer.subset(has_label)
        yield labelled.share("accuracy", labelled.correct)
        yield from calibration_scores(labelled)


def answer(scores: ScoreLookup) -> str:
    """Say how many periods changed."""
    log = scores.provenance.get("log")
    if not log:
        return "Drift: not measured. Supply log: dated predictions from use."
    periods = scores.rows("periods")
    tested = {row["period"] for row in periods if row["status"] in ("stable", "changed")}
    flagged = {row["period"] for row in periods if row["flagged"]}
    source = "the simulated log" if log["simulated"] else "the log"
    if not tested:
        return f"Drift: not tested, since {source} has too few rows or {log['period']}s."
    total = count(len(tested), log["period"])
    if not flagged:
        return f"In {source}, no change was found in {total}."
    return f"In {source}, {len(flagged)} of {total} changed, first {min(flagged)}."


def items(scores: ScoreLookup) -> Iterator[Item]:
    """Show each logged system over time."""
    log = scores.provenance.get("log")
    if not log:
        return
    note = (
        f"Each {log['period']} is tested against the baseline on the share of each answer, on "
        "confidence and, where there are labels, on accuracy and overconfidence. Up to 5% of "
        "stable periods are flagged by chance. Drift is the share of answers that would have to "
        "change class to match the baseline. It is not what is tested: a period with few clips or "
        "few speakers can drift far and still be stable."
    )
    if log["simulated"]:
        note = (
            f"This log is simulated: it shows the method, and says nothing about real use. {note}"
        )
    yield Heading(f"Monitoring: {log['name']}")
    yield note
    for system in dict.fromkeys(row["system"] for row in scores.rows("periods")):
        yield from _system_items(scores, system, log)


def _system_items(scores: ScoreLookup, system: str, log: Json) -> Iterator[Item]:
    verdicts = {row["period"]: row for row in scores.rows("periods", system=system)}
    get = partial(scores.get, system, corpus=log["name"], condition=LOGGED)
    by_metric = {}
    for metric in ("drift", "mean_confidence", "accuracy", "ece"):
        points = [get(metric, slice=f"period:{period}") for period in verdicts]
        if any(points):
            by_metric[metric] = points
    series = {METRICS[m].title: points for m, points in by_metric.items() if m != "ece"}
    flagged = [period for period, verdict in verdicts.items() if verdict["flagged"]]
    draw = partial(figures.timeline, periods=list(verdicts), series=series, shaded=flagged)
    yield Plot(draw, f"Each period of {system}", f"{system} (shaded: changed)")

    drifts = [get("drift", slice=f"period:{period}") for period in flagged]
    lowest_flagged = min((drift.value for drift in drifts if drift), default=np.inf)
    rows = []
    for period, verdict in verdicts.items():
        key = {"corpus": log["name"], "condition": LOGGED, "slice": f"period:{period}"}
        cells = {metric: score_cell(scores.get(system, metric, **key)) for metric in by_metric}
        if floor := scores.get(system, "ece_if_calibrated", **key):
            cells["ece"] = cells["ece"]._replace(note=f"{percent(floor.value)} if calibrated")
        status = Cell(verdict["status"], bold=verdict["flagged"])
        note = count(scores.score(system, "drift", **key).n, "clip")
        if verdict["changes"]:
            changes = map(_describe_change, verdict["changes"])
            note += f"; {listing(changes, limit=2, separator='; ')}"
        drift = scores.score(system, "drift", **key).value
        if verdict["status"] == "stable" and drift >= lowest_flagged:
            note += f"; so much drift can be chance among these clips (p = {verdict['p']:.2f})"
        rows.append(Row(period, [*cells.values(), status], note))
    headings = [log["period"].capitalize(), *map(metric_heading, by_metric), "Verdict"]
    yield ReportTable(headings, rows, system)


def _describe_change(change: Json) -> str:
    return f"{change['quantity']} from {percent(change['before'])} to {percent(change['after'])}%"
