"""Rung 6: alarms, temperature and handing over, each set on training speakers and then tested."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict

import numpy as np
import pandas as pd
from scipy import special

from tonebench.evaluation.predictions import scored_classes
from tonebench.evaluation.scoring import (
    calibration_figures,
    confidence_figures,
    score_fields,
    tabulate,
)
from tonebench.keys import NOTHING, TEMPERATURE, THRESHOLD
from tonebench.metrics import calibration, classification, uncertainty
from tonebench.metrics.outcomes import Outcomes
from tonebench.protocols.ladder.costs import Stakes, best_threshold
from tonebench.protocols.ladder.speakers import Base
from tonebench.protocols.part import Part, joined
from tonebench.records import comparison_table, score_table
from tonebench.tables import positions

KEPT_PERCENT = range(100, 0, -10)

_MIN_PROBABILITY = 1e-12

# Each fold's name, its out-of-fold predictions for training speakers, and those for its test clips.
Folds = list[tuple[str, pd.DataFrame, pd.DataFrame]]


def decisions(base: Base, stakes: Mapping[str, Stakes]) -> Part:
    """Thresholds need `stakes`. Temperature and the risk-coverage curve need probabilities."""
    parts = [Part(provenance={"costs": {name: asdict(own) for name, own in stakes.items()}})]
    for name, fitted in base.fitted.items():
        rows = base.rows(name)
        if not stakes and not scored_classes(rows):
            continue
        folds = [
            (f.fold, f.held_out(base.audit), rows[rows["id"].isin(f.test["id"])]) for f in fitted
        ]
        parts += [alarms(folds, label, own, base.how, len(stakes)) for label, own in stakes.items()]
        if scored_classes(rows) and all(calibration.confidence_of(f[1]).count() for f in folds):
            parts += [_temperature(folds, base), _handing_over(folds, base)]
    return joined(parts)


def _evidence(rows: pd.DataFrame, label: str) -> np.ndarray:
    """The class's probability. A bare answer is certain, and no answer is no evidence."""
    said = (rows["prediction"] == label).astype(float)
    return rows.get(f"p_{label}", said).fillna(said).to_numpy(float)


def alarms(folds: Folds, label: str, stakes: Stakes, how: tuple[str, str], tests: int) -> Part:
    thresholds = [
        best_threshold(_evidence(train, label), (train["label"] == label).to_numpy(), stakes)
        for _, train, _ in folds
    ]
    rows = pd.concat(test for _, _, test in folds)
    flagged = _evidence(rows, label) >= np.repeat(thresholds, [len(test) for _, _, test in folds])
    sides = {"label": rows["label"] == label, "prediction": flagged}
    binary = rows.assign(**{name: np.where(side, "yes", "no") for name, side in sides.items()})
    outcomes = Outcomes(binary, ["yes", "no"], multilabel=False)
    fields = score_fields(rows, *how) | {"condition": THRESHOLD, "class": label}
    hits, support, _ = outcomes.tallies.sum(axis=0)
    recall, low, high = outcomes.rate("recall", support)
    scores = [
        outcomes.figure(metric, uncertainty.Interval(1 - recall[n], 1 - high[n], 1 - low[n]))
        for n, metric in enumerate(("miss_rate", "false_alarm_rate"))
    ]

    # As a share of the cost of always being wrong, the cost is a rate like any other.
    weights = np.array([stakes.doing_nothing, stakes.flagging_all])
    worst, weights = weights.sum(), weights / weights.sum()
    cost = uncertainty.jackknife(
        lambda tallies: (1 - classification.recall(tallies)) @ weights,
        outcomes.tallies,
        outcomes.folds,
    )
    clip_error = float(np.sqrt(weights**2 @ uncertainty.rate_variance(hits, support)))
    value, least, most, _ = uncertainty.paired_test(cost, clip_error, 1)
    interval = uncertainty.Interval(*(worst * np.array([value, np.maximum(least, 0), most])))
    scores.append(outcomes.figure("expected_cost", interval))
    saving = uncertainty.paired_test(
        cost._replace(value=cost.value - weights[0]), clip_error, tests
    )
    gap = {name: worst * getattr(saving, name) for name in ("difference", "low", "high")}
    gap |= {"p": saving.p, "significant": saving.p < uncertainty.ALPHA}
    versus = {"metric": "expected_cost", "versus": {"system": NOTHING}}
    chosen = {"system": fields["system"], "class": label, "fold": [name for name, _, _ in folds]}
    return Part(
        score_table(fields | figure for figure in scores),
        comparison_table([fields | versus | gap]),
        tables={"alarm_thresholds": pd.DataFrame(chosen | {"threshold": thresholds})},
    )


def _temperature(folds: Folds, base: Base) -> Part:
    classes = scored_classes(pd.concat(rows for _, *sides in folds for rows in sides))
    columns, scaled, temperatures = [f"p_{name}" for name in classes], [], []

    def logits(rows: pd.DataFrame) -> np.ndarray:
        values = rows.reindex(columns=columns).fillna(0).to_numpy(float)
        return np.log(np.maximum(values, _MIN_PROBABILITY))

    for _, train, test in folds:
        # No temperature can help on a class that the system does not have.
        train = train[train["label"].isin(classes) & calibration.confidence_of(train).notna()]
        gold, factor = positions(train["label"], classes), 1.0
        if len(train):
            factor = calibration.fit_softmax(logits(train), gold, np.ones(len(gold)))[0]
        test = test[calibration.confidence_of(test).notna()]
        values = special.softmax(factor * logits(test), axis=1)
        scaled.append(
            test.assign(condition=TEMPERATURE, **dict(zip(columns, values.T, strict=True)))
        )
        temperatures.append(1 / factor)
    rows = pd.concat(scaled)
    table = {"system": rows["system"].iloc[0], "fold": [name for name, _, _ in folds]}
    return Part(
        tabulate(rows, base.classes, *base.how, [calibration_figures, confidence_figures]),
        tables={"temperatures": pd.DataFrame(table | {"temperature": temperatures})},
    )


def _handing_over(folds: Folds, base: Base) -> Part:
    """Keep the clips above the confidence that keeps a given share of the training speakers'."""
    rows = pd.concat(test for _, _, test in folds)
    outcomes = Outcomes(rows, base.classes, multilabel=False)
    sureness = [[calibration.confidence_of(s).fillna(0) for s in sides] for _, *sides in folds]

    def figures(percent: int) -> Iterator[dict]:
        kept = np.concatenate(
            [
                test >= (np.percentile(train, 100 - percent) if percent < 100 else 0)
                for train, test in sureness
            ]
        )
        yield outcomes.figure("share_kept", outcomes.share(kept))
        if kept.any():
            part = outcomes.part(kept)
            yield part.figure("selective_risk", part.share(~part.correct))

    fields = score_fields(rows, *base.how)
    return Part(
        score_table(
            fields | figure | {"slice": f"surest:{percent}%"}
            for percent in KEPT_PERCENT
            for figure in figures(percent)
        )
    )
