"""Whether thresholds reach the known optimum, and how often the monitor flags a period.

    python -m benchmarks.decisions [--runs 100]

Both go through the code that scores real runs.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from tonebench.protocols import ladder
from tonebench.protocols.ladder.costs import Costs
from tonebench.protocols.ladder.decision_rules import FoldPredictions, score_alarms

CLASSES = np.array(["angry", "happy", "neutral", "sad"])
COSTS = (Costs(1, 1, 0.5), Costs(1, 10, 0.05), Costs(1, 5, 0.3), Costs(5, 1, 0.2))

_SEPARATION = 2.0  # between the scores of the class and of the rest, in standard deviations
_FOLDS = 5


def true_cost(cut: float | np.ndarray, costs: Costs) -> np.ndarray:
    """The cost per clip of flagging scores above a cut, from their known distributions."""
    return costs.per_clip(special.ndtr(cut - _SEPARATION), special.ndtr(-cut))


def optimal_cost(costs: Costs) -> float:
    """For two normal distributions, the best cut is where the costs' ratio is the likelihoods'."""
    cut = _SEPARATION / 2 + np.log(costs.flagging_all / costs.doing_nothing) / _SEPARATION
    return float(true_cost(cut, costs))


def simulate_alarms(costs: Costs, clips: int, seed: int) -> dict[str, float]:
    """Compare the cost of the chosen thresholds, and the cost that is reported, with the optimum.

    A quarter of the clips have the class, and the probabilities are not calibrated.
    """
    rng = np.random.default_rng(seed)
    positive = rng.random(clips) < 0.25
    probability = special.expit(rng.normal(_SEPARATION * positive))
    speaker = np.arange(clips) % 40
    rows = pd.DataFrame({"label": np.where(positive, "angry", "sad"), "p_angry": probability})
    rows = rows.assign(system="s", corpus="c", prediction="sad", group=speaker.astype(str))
    rows["fold"] = (speaker % _FOLDS).astype(str)
    folds = []
    for name, test in rows.groupby("fold"):
        folds.append(FoldPredictions(name, rows[rows["fold"] != name], test))

    record = score_alarms(folds, "angry", costs, "speaker", tests=1)
    thresholds = record.tables["alarm_thresholds"]["threshold"].to_numpy()
    cuts = special.logit(np.minimum(thresholds, 1))
    paid = float(true_cost(cuts, costs).mean())
    reported = record.scores.set_index("metric").loc["expected_cost"]
    return {
        "true cost / optimum": paid / optimal_cost(costs),
        "reported / optimum": reported["value"] / optimal_cost(costs),
        "covered": reported["low"] <= paid <= reported["high"],
    }


@dataclass(frozen=True)
class Traffic:
    """Who calls a simulated service."""

    callers_a_day: int = 20
    clips_a_call: int = 3
    voice: float = 0.0  # how much callers differ
    days: float = 0.0  # how much days differ
    regulars: int | None = None  # with a number, the same callers keep coming back


TRAFFIC = {
    "independent clips": Traffic(60, 1),
    "callers differ": Traffic(voice=1),
    "few regular callers": Traffic(voice=1, regulars=12),
    "days differ": Traffic(voice=0.5, days=0.3),
    "little traffic": Traffic(3, 2, voice=1),
}


def weekly_log(traffic: Traffic, seed: int, shift: float = 0.0, weeks: int = 12) -> pd.DataFrame:
    """Simulate a log with a third of its labels. In the last week angry's logit gains `shift`."""
    rng = np.random.default_rng(seed)
    calls = 7 * weeks * traffic.callers_a_day
    call = np.arange(calls).repeat(traffic.clips_a_call)
    day = call // traffic.callers_a_day
    caller = rng.integers(traffic.regulars, size=calls)[call] if traffic.regulars else call
    label = rng.choice(len(CLASSES), len(call), p=[0.1, 0.15, 0.6, 0.15])
    logits = 2.0 * np.eye(len(CLASSES))[label] + rng.normal(size=(len(call), len(CLASSES)))
    logits += rng.normal(0, traffic.voice, (calls, len(CLASSES)))[caller]
    logits += rng.normal(0, traffic.days, (7 * weeks, len(CLASSES)))[day]
    logits[day >= 7 * (weeks - 1), 0] += shift
    columns = {
        "date": (np.datetime64("2026-01-05") + day).astype(str),
        "speaker": caller,
        "prediction": CLASSES[logits.argmax(axis=1)],
        "confidence": special.softmax(logits, axis=1).max(axis=1),
        "label": np.where(rng.random(len(call)) < 1 / 3, CLASSES[label], ""),
    }
    return pd.DataFrame(columns)


def flag_rates(traffic: Traffic, runs: int, shift: float = 1.5) -> dict[str, float]:
    """Measure how often the monitor flags a stable week, and the last week, which is shifted."""
    flags = []
    for seed in range(runs):
        log = ladder.read_log(weekly_log(traffic, seed, shift))
        periods = ladder.monitor(log).tables["periods"]
        flags.append(periods["flagged"][periods["status"] != "baseline"].to_numpy())
    table = np.array(flags)
    return {"stable weeks flagged": table[:, :-1].mean(), "shift flagged": table[:, -1].mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = parser.parse_args().runs
    alarms = {}
    for costs in COSTS:
        for clips in (500, 5000):
            results = [simulate_alarms(costs, clips, seed) for seed in range(runs)]
            alarms[str(costs), clips] = pd.DataFrame(results).mean()
    print(pd.DataFrame(alarms).T.round(3).to_string())
    flags = {name: flag_rates(traffic, runs) for name, traffic in TRAFFIC.items()}
    print(pd.DataFrame(flags).T.round(3).to_string())


if __name__ == "__main__":
    main()
