"""Rung 6: each period of a log against its first periods."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.evaluation.scoring import calibration_figures, confidence_figures, score_fields
from tonebench.keys import LOGGED
from tonebench.metrics import uncertainty
from tonebench.metrics.outcomes import Figure, Outcomes
from tonebench.protocols.ladder import log as logs
from tonebench.protocols.ladder.drift import Change, Series
from tonebench.protocols.part import Part, joined
from tonebench.records import Finding, score_table
from tonebench.wording import count, listing, suggestion

MAX_PERIODS = 400

# Each with pandas' code for it, and the longest log, in days, for which it is the default.
_PERIODS = {"day": ("D", 20), "week": ("W", 370), "month": ("M", 3000), "quarter": ("Q", np.inf)}
_MAX_BASELINE = 4
_MAX_CLASSES = 20
_NO_ANSWER, _RARE = "(no answer)", "(rare classes)"


@dataclass(frozen=True, eq=False, repr=False)
class History:
    log: logs.Log
    period: str
    baseline: int | None
    names: pd.Series  # each row's period

    def __repr__(self) -> str:
        rows, periods = count(len(self.names), "prediction"), self.names.nunique()
        return f"{self.log.name}: {rows} in {count(periods, self.period)}"


def read_log(
    source: logs.LogSource | None, period: str | None = None, baseline: int | None = None
) -> History | None:
    """`baseline` is how many of the first periods are the reference: by default, up to four."""
    if period is not None and period not in _PERIODS:
        raise InputError(
            f"The period {period!r} is not one of {listing(_PERIODS)}."
            + suggestion(period, _PERIODS)
        )
    if source is None:
        return None
    log = logs.read_log(source)
    days = log.rows["day"]
    span = (days.max() - days.min()).days
    period = period or next(name for name, (_, most) in _PERIODS.items() if span <= most)
    starts = days.dt.to_period(_PERIODS[period][0]).dt.start_time
    if (periods := starts.nunique()) > MAX_PERIODS:
        raise InputError(
            f"{log.name} has {periods:,} {period}s, and the limit is {MAX_PERIODS}. "
            "Choose a longer period."
        )
    if baseline is not None and not 0 < baseline < periods:
        raise InputError(
            f"The baseline must be at least 1 and leave a {period} to test. It is {baseline}, and "
            f"{log.name} has {count(periods, period)}."
        )
    codes, distinct = pd.factorize(starts)
    names = distinct.strftime("%Y-%m-%d" if period in ("day", "week") else "%Y-%m")
    return History(log, period, baseline, pd.Series(names.take(codes)))


def monitor(history: History | None) -> Part:
    """Drift in each period, calibration where there are labels, and a flag on a real change."""
    if history is None:
        return Part()
    log = history.log
    rows = log.rows.assign(corpus=log.name, condition=LOGGED, period=history.names)
    facts = {"name": log.name, "rows": len(rows), "period": history.period}
    facts |= {"grouped_by": log.grouped_by, "simulated": log.simulated}
    parts = [_system(own, history) for _, own in rows.groupby("system", sort=False)]
    read = Part(findings=log.findings, provenance={"log": facts})
    return joined([read, *parts])


def _system(rows: pd.DataFrame, history: History) -> Part:
    numbers, names = pd.factorize(rows["period"], sort=True)
    baseline = history.baseline or int(np.clip(len(names) // 4, 1, _MAX_BASELINE))
    said = rows["prediction"].fillna(_NO_ANSWER)
    said = said.where(said.isin(said.value_counts().index[:_MAX_CLASSES]), _RARE)
    shares = pd.crosstab(numbers, said.to_numpy(), normalize="index")
    usual = said[numbers < baseline].value_counts(normalize=True)
    drift = shares.sub(usual, axis="columns").fillna(shares).abs().sum(axis="columns") / 2
    series = _series(rows, said, numbers, history.log.grouped_by != "clip")
    fields = score_fields(rows, history.log.grouped_by, "undeclared")
    scores, periods = [], []
    for number, own in rows.groupby(numbers):
        name, is_baseline = names[number], number < baseline
        scores += [fields | f | {"slice": f"period:{name}"} for f in _figures(own, drift[number])]
        tests = {} if is_baseline else {q: s.change(baseline, number) for q, s in series.items()}
        verdict = _verdict({quantity: change for quantity, change in tests.items() if change})
        state = {"status": "baseline"} if is_baseline else {}
        periods.append({"system": fields["system"], "period": name} | verdict | state)
    table, findings = pd.DataFrame(periods), []
    if flagged := list(table["period"][table["flagged"]]):
        tested = count(int(table["p"].notna().sum()), history.period)
        whose = f" of {fields['system']}" * (fields["system"] != history.log.name)
        message = (
            f"The predictions{whose} differ from their baseline in {len(flagged)} of {tested}: "
            f"{listing(flagged, limit=4)}."
        )
        findings.append(Finding("drift", "warning", history.log.name, message))
    return Part(score_table(scores), tables={"periods": table}, findings=findings)


def _series(
    rows: pd.DataFrame, said: pd.Series, periods: np.ndarray, grouped: bool
) -> dict[str, Series]:
    right = (rows["label"] == rows["prediction"]).astype(float).where(rows["label"].notna())
    classes = sorted(set(said.unique()))
    tested = classes[:1] if len(classes) == 2 else classes  # two shares are one quantity
    quantities = {f"share of {name}": said == name for name in tested} | {
        "confidence": rows["confidence"],
        "accuracy": right,
        "overconfidence": rows["confidence"] - right,
    }
    days = pd.factorize(rows["day"])[0]
    groups = pd.factorize(rows["group"])[0] if grouped else None
    return {
        name: Series(values.to_numpy(float), periods, days, groups)
        for name, values in quantities.items()
        if values.notna().any()
    }


def _verdict(changes: dict[str, Change]) -> dict[str, Any]:
    """With Bonferroni's correction for the quantities, so a stable period has a 5% risk in all."""
    if not changes:
        return {"status": "untested", "flagged": False, "p": np.nan, "changes": []}
    ordered = sorted(changes.items(), key=lambda item: item[1].p)
    real = [
        {"quantity": name, "before": change.before, "after": change.after}
        for name, change in ordered
        if change.p * len(changes) < uncertainty.ALPHA
    ]
    p = min(1.0, ordered[0][1].p * len(changes))
    return {
        "status": "changed" if real else "stable",
        "flagged": bool(real),
        "p": p,
        "changes": real,
    }


def _figures(rows: pd.DataFrame, drift: float) -> Iterator[Figure]:
    classes = sorted({*rows["label"].dropna().unique(), *rows["prediction"].dropna().unique()})
    outcomes = Outcomes(rows, classes or [_NO_ANSWER], multilabel=False)
    yield outcomes.figure("drift", drift)
    yield from confidence_figures(outcomes)
    if (labelled := rows["label"].notna().to_numpy()).any():
        checked = outcomes.part(labelled)
        yield checked.figure("accuracy", checked.share(checked.correct))
        yield from calibration_figures(checked)
