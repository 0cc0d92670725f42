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
from tonebench.protocols.ladder.acting import alarms
from tonebench.protocols.ladder.costs import Stakes

CLASSES = np.array(["angry", "happy", "neutral", "sad"])
STAKES = (Stakes(1, 1, 0.5), Stakes(1, 10, 0.05), Stakes(1, 5, 0.3), Stakes(5, 1, 0.2))

_SEPARATION = 2.0  # between the scores of the class and of the rest, in standard deviations
_FOLDS = 5


def true_cost(cut: float | np.ndarray, stakes: Stakes) -> np.ndarray:
    return stakes.cost(special.ndtr(cut - _SEPARATION), special.ndtr(-cut))


def least_cost(stakes: Stakes) -> float:
    """For two normal distributions, the best cut is where the costs' ratio is the likelihoods'."""
    cut = _SEPARATION / 2 + np.log(stakes.flagging_all / stakes.doing_nothing) / _SEPARATION
    return float(true_cost(cut, stakes))


def thresholds(stakes: Stakes, clips: int, seed: int) -> dict[str, float]:
    """A quarter of the clips have the class, and the probabilities are not calibrated."""
    chance = np.random.default_rng(seed)
    positive, speaker = chance.random(clips) < 0.25, np.arange(clips) % 40
    probability = special.expit(chance.normal(_SEPARATION * positive))
    rows = pd.DataFrame({"label": np.where(positive, "angry", "sad"), "p_angry": probability})
    rows = rows.assign(system="s", corpus="c", prediction="sad", group=speaker.astype(str))
    rows["fold"] = (speaker % _FOLDS).astype(str)
    folds = [(str(name), rows[rows["fold"] != name], test) for name, test in rows.groupby("fold")]
    part = alarms(folds, "angry", stakes, ("speaker", "in-distribution"), 1)
    cuts = special.logit(np.minimum(part.tables["alarm_thresholds"]["threshold"].to_numpy(), 1))
    paid, best = float(true_cost(cuts, stakes).mean()), least_cost(stakes)
    reported = part.scores.set_index("metric").loc["expected_cost"]
    return {
        "true cost / optimum": paid / best,
        "reported / optimum": reported["value"] / best,
        "covered": reported["low"] <= paid <= reported["high"],
    }


@dataclass(frozen=True)
class Traffic:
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
    """In the last week, `shift` is added to the logit of angry. A third of the rows have labels."""
    chance, calls = np.random.default_rng(seed), 7 * weeks * traffic.callers_a_day
    call = np.arange(calls).repeat(traffic.clips_a_call)
    day = call // traffic.callers_a_day
    caller = chance.integers(traffic.regulars, size=calls)[call] if traffic.regulars else call
    label = chance.choice(len(CLASSES), len(call), p=[0.1, 0.15, 0.6, 0.15])
    logits = 2.0 * np.eye(len(CLASSES))[label] + chance.normal(size=(len(call), len(CLASSES)))
    logits += chance.normal(0, traffic.voice, (calls, len(CLASSES)))[caller]
    logits += chance.normal(0, traffic.days, (7 * weeks, len(CLASSES)))[day]
    logits[day >= 7 * (weeks - 1), 0] += shift
    columns = {
        "date": (np.datetime64("2026-01-05") + day).astype(str),
        "speaker": caller,
        "prediction": CLASSES[logits.argmax(axis=1)],
        "confidence": special.softmax(logits, axis=1).max(axis=1),
        "label": np.where(chance.random(len(call)) < 1 / 3, CLASSES[label], ""),
    }
    return pd.DataFrame(columns)


def monitored(traffic: Traffic, runs: int, shift: float = 1.5) -> dict[str, float]:
    flags = []
    for seed in range(runs):
        periods = ladder.monitor(ladder.read_log(weekly_log(traffic, seed, shift))).tables[
            "periods"
        ]
        flags.append(periods["flagged"][periods["status"] != "baseline"].to_numpy())
    table = np.array(flags)
    return {"stable weeks flagged": table[:, :-1].mean(), "shift flagged": table[:, -1].mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = parser.parse_args().runs
    costs = {
        (str(stakes), clips): pd.DataFrame(thresholds(stakes, clips, s) for s in range(runs)).mean()
        for stakes in STAKES
        for clips in (500, 5000)
    }
    print(pd.DataFrame(costs).T.round(3).to_string())
    flags = {name: monitored(traffic, runs) for name, traffic in TRAFFIC.items()}
    print(pd.DataFrame(flags).T.round(3).to_string())


if __name__ == "__main__":
    main()
