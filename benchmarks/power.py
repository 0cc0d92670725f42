"""How often a study finds a true gap with the number of speakers that a pilot asks for.

    python -m benchmarks.power [--runs 500]

Each run draws a pilot, asks how many speakers would find the true gap in UAR, draws a study of that
many, and tests the gap as a real run does. The aim is 80%.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeClassifier

from tonebench.evaluation.comparison import compare_predictions
from tonebench.evaluation.power import groups_needed, measure_pilot
from tonebench.evaluation.scorer import Scorer

CLASSES = ["angry", "happy", "neutral", "sad"]
GAP = 0.05
FOLDS = 5

Draw = Callable[[int, np.random.Generator], pd.DataFrame]


def fixed_systems(
    speakers: int, chance: np.random.Generator, spread: float = 0.06, unevenness: float = 0.0
) -> pd.DataFrame:
    """Two systems GAP apart. Each suits some speakers, by `spread`, and they share hard clips."""
    takes = np.ceil(5.5 * chance.lognormal(0, unevenness, speakers)).astype(int)
    speaker = np.repeat(np.arange(speakers), len(CLASSES) * takes)
    gold = np.arange(len(speaker)) % len(CLASSES)
    ease = chance.normal(0.6, 0.08, speakers)
    difficulty = chance.random(len(gold))
    predicted = []
    for lead in (GAP, 0):
        accuracy = ease + lead + chance.normal(0, spread, speakers)
        luck = np.where(chance.random(len(gold)) < 0.7, difficulty, chance.random(len(gold)))
        wrong = (gold + chance.integers(1, len(CLASSES), len(gold))) % len(CLASSES)
        predicted.append(np.where(luck < accuracy[speaker], gold, wrong))
    return _as_predictions(speaker, gold, predicted)


def retrained_systems(speakers: int, chance: np.random.Generator) -> pd.DataFrame:
    """Two ridge classifiers, cross-validated over speakers. The first has clearer features."""
    speaker = np.repeat(np.arange(speakers), 24)
    gold = np.arange(len(speaker)) % len(CLASSES)
    fold = speaker % FOLDS
    predicted = []
    for strength in (1.8, 1.55):
        voices = chance.normal(0, 0.5, (speakers, 12))
        acting = chance.normal(0, 0.4, (speakers, len(CLASSES), 12))
        features = chance.normal(size=(len(gold), 12)) + voices[speaker] + acting[speaker, gold]
        features[np.arange(len(gold)), gold] += strength
        answers = np.zeros_like(gold)
        for test in (fold == number for number in np.unique(fold)):
            model = RidgeClassifier().fit(features[~test], gold[~test])
            answers[test] = model.predict(features[test])
        predicted.append(answers)
    return _as_predictions(speaker, gold, predicted, fold=fold.astype(str))


def _as_predictions(
    speaker: np.ndarray, gold: np.ndarray, predicted: list[np.ndarray], **columns: np.ndarray
) -> pd.DataFrame:
    names = np.array(CLASSES)
    clips = pd.DataFrame({"id": np.arange(len(gold)), "label": names[gold], "group": speaker})
    return pd.concat(
        clips.assign(system=system, prediction=names[answers], **columns)
        for system, answers in zip(("better", "worse"), predicted, strict=True)
    )


def simulate(draw: Draw, pilot_speakers: int, runs: int, gap: float = GAP) -> tuple[float, float]:
    """Return the median number of speakers asked for, and how often the gap is found."""
    chance = np.random.default_rng(0)
    asked = []
    found = 0
    for _ in range(runs):
        pilot = draw(pilot_speakers, chance)
        first, second = (Scorer(rows, CLASSES) for _, rows in pilot.groupby("system"))
        speakers = groups_needed(measure_pilot(first, second, "uar"), gap, tests=1)
        assert speakers
        asked.append(speakers)
        test = compare_predictions(draw(speakers, chance)).query("metric == 'uar'").iloc[0]
        found += test["significant"] and test["system"] == "better"
    return float(np.median(asked)), found / runs


def mean_gap(draw: Draw, speakers: int, runs: int) -> float:
    """Measure the true gap of retrained systems. Classes are equal, so accuracy is UAR."""
    chance = np.random.default_rng(1)
    rows = pd.concat(draw(speakers, chance) for _ in range(runs))
    accuracy = rows["label"].eq(rows["prediction"]).groupby(rows["system"].array).mean()
    return float(accuracy["better"] - accuracy["worse"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    runs = parser.parse_args().runs
    worlds: dict[str, tuple[Draw, float]] = {
        "Speakers differ in which system suits them": (fixed_systems, GAP),
        "They do not": (partial(fixed_systems, spread=0), GAP),
        "They differ, and have unequal numbers of clips": (
            partial(fixed_systems, unevenness=0.7),
            GAP,
        ),
        f"Retrained in {FOLDS} folds": (retrained_systems, mean_gap(retrained_systems, 60, 100)),
    }
    print("| Systems | Gap | Pilot | Median asked for | Found |\n|---|---|---|---|---|")
    for name, (draw, gap) in worlds.items():
        for pilot in (10, 24):
            asked, power = simulate(draw, pilot, runs, gap)
            print(f"| {name} | {100 * gap:.1f} | {pilot} | {asked:.0f} | {power:.0%} |", flush=True)


if __name__ == "__main__":
    main()
