"""Rung 6: alarms, temperature and handing over, each set on training speakers and then tested."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from tonebench.evaluation import scoring
from tonebench.evaluation.fitting import Evaluation
from tonebench.evaluation.predictions import confidence_of, scored_classes
from tonebench.evaluation.scorer import Scorer
from tonebench.metrics import calibration, classification, declare, uncertainty
from tonebench.metrics.uncertainty import Interval
from tonebench.protocols.ladder.costs import Costs, best_threshold
from tonebench.records import Record, ScoreRow, combine, comparison_table, score_table
from tonebench.report import figures, formatting
from tonebench.report.formatting import format_number, format_value, percent, score_cell
from tonebench.report.lookup import ScoreLookup
from tonebench.report.panels import Cell, Columns, Heading, Item, Plot, ReportTable, Row
from tonebench.tables import positions
from tonebench.wording import listing

THRESHOLD = "decision:threshold"  # the condition of an alarm's scores
TEMPERATURE = "calibration:temperature"  # and that of scores after temperature scaling
NOTHING = "(doing nothing)"  # the system with which an alarm's cost is compared
KEPT_SLICES = {kept: f"surest:{kept}%" for kept in range(100, 0, -10)}

_MIN_PROBABILITY = 1e-12

declare("miss_rate", "Missed", higher_is_better=False)
declare("false_alarm_rate", "False alarms", higher_is_better=False)
declare("expected_cost", "Cost per clip", unit="cost", higher_is_better=False)
declare("share_kept", "Kept")
declare("selective_risk", "Errors among the kept", higher_is_better=False)


class FoldPredictions(NamedTuple):
    """One system's predictions in one fold."""

    name: str
    train: pd.DataFrame  # out-of-fold predictions for its training speakers
    test: pd.DataFrame


def decisions(base: Evaluation, stakes: Mapping[str, Costs]) -> Record:
    """Set decision rules on each fold's training speakers, and test them on its test speakers.

    Args:
        base: What `fit` returns.
        stakes: What `read_costs` returns.

    Returns:
        For each class with costs, the error rates and cost of an alarm. For each system with
        probabilities, its calibration after temperature scaling, and its risk-coverage curve. For
        ratings it is empty.

    Example:
        ```python
        decisions = ladder.decisions(base, costs_by_class)
        decisions.table("miss_rate", "false_alarm_rate", "expected_cost", intervals=True)
        ```
    """
    if base.audit.corpus.targets:
        return Record()
    stored = {label: asdict(costs) for label, costs in stakes.items()}
    records = [Record(provenance={"costs": stored})]
    for system, models in base.models.items():
        rows = base.predictions_of(system)
        has_probabilities = bool(scored_classes(rows))
        if not stakes and not has_probabilities:
            continue
        folds = []
        for model in models:
            test = rows[rows["id"].isin(model.test["id"])]
            folds.append(FoldPredictions(model.fold, model.predict_held_out(base.audit), test))
        for label, costs in stakes.items():
            records.append(score_alarms(folds, label, costs, base.grouped_by, tests=len(stakes)))
        if has_probabilities and all(confidence_of(fold.train).count() for fold in folds):
            records += [_score_temperature(folds, base), _score_handing_over(folds, base)]
    return combine(records)


def score_alarms(
    folds: list[FoldPredictions], label: str, costs: Costs, grouped_by: str, tests: int
) -> Record:
    """Choose each fold's cheapest threshold for one class, and score the alarms that it raises."""
    thresholds = []
    flags = []
    for fold in folds:
        positive = (fold.train["label"] == label).to_numpy()
        threshold = best_threshold(_probability_of(fold.train, label), positive, costs)
        thresholds.append(threshold)
        flags.append(_probability_of(fold.test, label) >= threshold)
    rows = pd.concat(fold.test for fold in folds)
    y_true = np.where(rows["label"] == label, "yes", "no")
    y_pred = np.where(np.concatenate(flags), "yes", "no")
    scorer = Scorer(rows.assign(label=y_true, prediction=y_pred), ["yes", "no"])

    recall, low, high = scorer.interval("recall", scorer.support)
    cost, saving = _expected_cost(scorer, costs, tests)
    scores = [
        scorer.row("miss_rate", Interval(1 - recall[0], 1 - high[0], 1 - low[0])),
        scorer.row("false_alarm_rate", Interval(1 - recall[1], 1 - high[1], 1 - low[1])),
        scorer.row("expected_cost", cost),
    ]
    fields = scoring.shared_fields(rows, grouped_by) | {"condition": THRESHOLD, "class": label}
    versus = {"metric": "expected_cost", "versus": {"system": NOTHING}}
    table = {"system": fields["system"], "class": label, "fold": [fold.name for fold in folds]}
    return Record(
        scores=score_table(fields | score for score in scores),
        comparisons=comparison_table([fields | versus | saving]),
        tables={"alarm_thresholds": pd.DataFrame(table).assign(threshold=thresholds)},
    )


def _probability_of(rows: pd.DataFrame, label: str) -> np.ndarray:
    """A class's probability. A bare prediction is certain, and a missing one gives zero."""
    predicted = (rows["prediction"] == label).astype(float)
    return rows.get(f"p_{label}", predicted).fillna(predicted).to_numpy(float)


def _expected_cost(scorer: Scorer, costs: Costs, tests: int) -> tuple[Interval, ScoreRow]:
    """Return the cost per clip, and its tested difference from that of doing nothing."""
    # As a share of the cost of always being wrong, the cost is a rate like any other.
    worst = costs.doing_nothing + costs.flagging_all
    weights = np.array([costs.doing_nothing, costs.flagging_all]) / worst
    hits, support, _ = scorer.tallies.sum(axis=0)

    def share_of_worst(tally: np.ndarray) -> np.ndarray:
        return (1 - classification.recall(tally)) @ weights

    sizes = scorer.block_sizes("recall") @ (weights / np.maximum(support, 1))
    rate = uncertainty.jackknife(share_of_worst, scorer.tallies, sizes, scorer.folds)
    clip_error = float(np.sqrt(weights**2 @ uncertainty.rate_variance(hits, support)))
    value, low, high, _ = uncertainty.paired_test(rate, clip_error, 1)
    cost = Interval(*(worst * np.array([value, np.maximum(low, 0), high])))

    against_nothing = rate._replace(value=rate.value - weights[0])
    gap, low, high, p = uncertainty.paired_test(against_nothing, clip_error, tests)
    return cost, uncertainty.Difference(worst * gap, worst * low, worst * high, p).as_row()


def _score_temperature(folds: list[FoldPredictions], base: Evaluation) -> Record:
    classes = scored_classes(pd.concat(pd.concat([fold.train, fold.test]) for fold in folds))
    columns = [f"p_{name}" for name in classes]

    def logits(rows: pd.DataFrame) -> np.ndarray:
        probabilities = rows.reindex(columns=columns).fillna(0).to_numpy(float)
        return np.log(np.maximum(probabilities, _MIN_PROBABILITY))

    scaled = []
    temperatures = []
    for name, train, test in folds:
        # No temperature can help on a class that the system does not have.
        train = train[train["label"].isin(classes) & confidence_of(train).notna()]
        factor = 1.0
        if len(train):
            y_true = positions(train["label"], classes)
            factor, _ = calibration.fit_softmax(logits(train), y_true, np.ones(len(train)))
        test = test[confidence_of(test).notna()].assign(condition=TEMPERATURE)
        test[columns] = special.softmax(factor * logits(test), axis=1)
        scaled.append(test)
        temperatures.append({"fold": name, "temperature": 1 / factor})
    rows = pd.concat(scaled)
    table = pd.DataFrame(temperatures)
    table.insert(0, "system", rows["system"].iloc[0])
    functions = [scoring.calibration_scores, scoring.confidence_scores]
    scores = scoring.score_systems(rows, functions, base.grouped_by, classes=base.classes)
    return Record(scores=scores, tables={"temperatures": table})


def _score_handing_over(folds: list[FoldPredictions], base: Evaluation) -> Record:
    """Keep the clips above the confidence that keeps a given share of the training speakers'."""
    rows = pd.concat(fold.test for fold in folds)
    scorer = Scorer(rows, base.classes)
    train_confidences = [confidence_of(fold.train).fillna(0) for fold in folds]
    test_confidences = [confidence_of(fold.test).fillna(0) for fold in folds]
    scores = []
    for kept_percent, name in KEPT_SLICES.items():
        masks = []
        for train, test in zip(train_confidences, test_confidences, strict=True):
            cutoff = np.percentile(train, 100 - kept_percent) if kept_percent < 100 else 0
            masks.append(test >= cutoff)
        is_kept = np.concatenate(masks)
        fields = scoring.shared_fields(rows, base.grouped_by) | {"slice": name}
        scores.append(fields | scorer.share("share_kept", is_kept))
        if is_kept.any():
            kept = scorer.subset(is_kept)
            scores.append(fields | kept.share("selective_risk", ~kept.correct))
    return Record(scores=score_table(scores))


def answer(scores: ScoreLookup, system: str) -> str:
    """Say what a system's alarms cost, against doing nothing."""
    if scores.target:
        return "Alarms and confidence do not apply to ratings: they need classes."
    costs_by_class = _stored_costs(scores)
    if not costs_by_class:
        return (
            "Alarms: not measured. Supply costs: of a false alarm and a miss, with the prevalence."
        )
    outcomes = []
    for label, costs in costs_by_class.items():
        if cost := scores.get(system, "expected_cost", condition=THRESHOLD, label=label):
            gap = scores.gap(system, "expected_cost", "system", condition=THRESHOLD, label=label)
            doubt = "" if gap and gap.significant else ", which is not clearly different"
            outcomes.append(
                f"for {label} cost {formatting.format_score(cost)} a clip, against "
                f"{format_number(costs.doing_nothing, 'expected_cost')} for doing nothing{doubt}"
            )
    if not outcomes:
        return "Alarms: not measured, since no test clip has a class that the costs name."
    return f"Alarms {listing(outcomes, limit=2, separator='; ')}."


def items(scores: ScoreLookup, systems: list[str]) -> Iterator[Item]:
    """Show each of the three rules, for the systems that have it."""
    if costs_by_class := _stored_costs(scores):
        yield from _alarm_items(scores, systems, costs_by_class)
    if scaled := [system for system in systems if scores.rows("temperatures", system=system)]:
        yield from _temperature_items(scores, scaled)
    if selective := [s for s in systems if scores.get(s, "share_kept", slice=KEPT_SLICES[100])]:
        yield from _handing_over_items(scores, selective)


def _stored_costs(scores: ScoreLookup) -> dict[str, Costs]:
    return {label: Costs(**fields) for label, fields in scores.provenance.get("costs", {}).items()}


def _range_cell(settings: list[float | None]) -> Cell:
    """Show the range of a setting over the folds. A stored run has None for infinity."""
    values = [math.inf if value is None or math.isnan(value) else value for value in settings]
    ends = ["never" if math.isinf(end) else f"{end:.2f}" for end in (min(values), max(values))]
    return Cell(" to ".join(dict.fromkeys(ends)))


def _alarm_items(
    scores: ScoreLookup, systems: list[str], costs_by_class: dict[str, Costs]
) -> Iterator[Item]:
    metrics = ("miss_rate", "false_alarm_rate", "expected_cost")
    rows = []
    for label, costs in costs_by_class.items():
        prices = f"a false alarm costs {costs.false_alarm:g} and a miss {costs.miss:g}"
        rows.append(Row(label, note=f"{prices}; {percent(costs.prevalence)}% of clips in use"))
        key = {"condition": THRESHOLD, "label": label}
        for system in systems:
            folds = scores.rows("alarm_thresholds", system=system, **{"class": label})
            cells = [_range_cell([fold["threshold"] for fold in folds])]
            cells += [score_cell(scores.get(system, metric, **key)) for metric in metrics]
            cells.append(formatting.gap_cell(scores.gap(system, "expected_cost", "system", **key)))
            rows.append(Row(system, cells))
        rows.append(_constant_rule_row("Doing nothing", 1, costs.doing_nothing))
        rows.append(_constant_rule_row("Flagging all", 0, costs.flagging_all))
    yield Heading("Raising an alarm")
    yield (
        "An alarm is raised when the class's probability reaches a threshold. Each fold chose the "
        "cheapest threshold on its training speakers, and paid on its test speakers. The cost is "
        "at the stated prevalence, and holds for clean speech like this corpus's. "
        f"{formatting.BOLD_NOTE}"
    )
    headings = map(formatting.metric_heading, metrics)
    yield ReportTable(["System", "Threshold", *headings, "Against doing nothing"], rows)


def _constant_rule_row(name: str, miss_rate: float, cost: float) -> Row:
    numbers = [percent(miss_rate), percent(1 - miss_rate), format_number(cost, "expected_cost")]
    return Row(name, [Cell(""), *map(Cell, numbers), Cell("")], is_reference=True)


def _temperature_items(scores: ScoreLookup, systems: list[str]) -> Iterator[Item]:
    rows = []
    for system in systems:
        folds = scores.rows("temperatures", system=system)
        ece_after = score_cell(scores.get(system, "ece", condition=TEMPERATURE))
        floor = scores.score(system, "ece_if_calibrated", condition=TEMPERATURE)
        cells = [
            _range_cell([fold["temperature"] for fold in folds]),
            score_cell(scores.get(system, "ece")),
            ece_after._replace(note=f"{percent(floor.value)} if calibrated"),
            score_cell(scores.get(system, "log_loss")),
            score_cell(scores.get(system, "log_loss", condition=TEMPERATURE)),
        ]
        rows.append(Row(system, cells))
    yield Heading("Temperature scaling")
    yield (
        "One number, fitted on each fold's training speakers, softens the probabilities (above 1) "
        "or sharpens them. No answer changes. A probe is already calibrated in that way, so its "
        "temperature is near 1. Lower ECE and log loss are better."
    )
    headings = ["ECE % before", "ECE % after", "Log loss before", "Log loss after"]
    yield ReportTable(["System", "Temperature", *headings], rows)


def _handing_over_items(scores: ScoreLookup, systems: list[str]) -> Iterator[Item]:
    slices = KEPT_SLICES.values()
    shares = {}
    risks = {}
    rows = []
    for system in systems:
        shares[system] = [scores.get(system, "share_kept", slice=name) for name in slices]
        risks[system] = [scores.get(system, "selective_risk", slice=name) for name in slices]
        rows.append(Row(system))
        for kept, share, risk in zip(KEPT_SLICES, shares[system], risks[system], strict=True):
            if kept in (100, 80, 60, 40):
                rows.append(Row(f"{kept}%", [score_cell(share), score_cell(risk)]))
    note = (
        "The system keeps the clips that it is surest of. Each cut-off was set to keep a share of "
        "the training speakers' clips, and was then applied to the test speakers."
    )
    whole = scores.get(systems[0], "selective_risk", slice=KEPT_SLICES[100])
    half = scores.get(systems[0], "selective_risk", slice=KEPT_SLICES[50])
    if whole and half:
        note += (
            f" Keeping about half takes the errors of {systems[0]} from {format_value(whole)} to "
            f"{format_value(half)}."
        )
    draw = partial(
        figures.curves, x=shares, y=risks, x_label="Clips kept", y_label="Errors among the kept"
    )
    table = ReportTable(["Meant to keep", "Kept %", "Errors among them %"], rows)
    yield Heading("Handing unsure clips to a person")
    yield note
    yield Columns([Plot(draw, "Errors against the share of clips kept"), table])
