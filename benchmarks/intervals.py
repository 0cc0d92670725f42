"""How often 95% intervals hold the truth, and how often equal systems get a winner.

    python -m benchmarks.intervals [--runs 500]

Both simulations go through the code that scores real runs, and the retrained one through the real
probe and the real folds. Each system sees features of its own, from one distribution, so the two
are equal. The truth is the score on many new speakers; for a retrained probe, it is averaged over
many training sets of the folds' size.
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from sklearn import metrics
from threadpoolctl import threadpool_limits

from tonebench.corpora.folds import assign_folds
from tonebench.evaluation.comparison import compare_predictions
from tonebench.evaluation.scoring import score_predictions
from tonebench.metrics.classification import HEADLINE
from tonebench.systems.ridge import TunedRidge

CLASSES = np.array(["angry", "happy", "neutral", "sad"])


@dataclass(frozen=True)
class World:
    """Speakers differ in their voice, in how they act each class, and in how clearly they do."""

    clips_per_class: tuple[int, ...]
    voice: float
    acting: float
    clarity: float
    width: int = 12

    def clips(self, speakers: int, chance: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
        """Clips, and for each of two systems their features."""
        gold = np.tile(np.repeat(np.arange(len(CLASSES)), self.clips_per_class), speakers)
        speaker = np.repeat(np.arange(speakers), sum(self.clips_per_class))
        strength = 1.8 * chance.lognormal(0, self.clarity, speakers)
        features = (
            strength[speaker, None] * np.eye(self.width)[gold]
            + chance.normal(0, self.voice, (2, speakers, self.width))[:, speaker]
            + chance.normal(0, self.acting, (2, speakers, len(CLASSES), self.width))[
                :, speaker, gold
            ]
            + chance.normal(0, 1, (2, len(gold), self.width))
        )
        table = {"id": np.arange(len(gold)), "label": CLASSES[gold], "group": speaker}
        return pd.DataFrame(table), features


WORLDS = {
    "balanced": World((15, 15, 15, 15), voice=0.5, acting=0.4, clarity=0.25),
    "skewed": World((6, 9, 33, 12), voice=0.5, acting=0.4, clarity=0.25),
    "alike speakers": World((15, 15, 15, 15), voice=0.2, acting=0.15, clarity=0.1),
    "many features": World((6, 6, 6, 6), voice=0.5, acting=0.4, clarity=0.25, width=100),
}

Predictor = Callable[[pd.DataFrame, np.ndarray], pd.DataFrame]


def fixed(clips: pd.DataFrame, features: np.ndarray) -> pd.DataFrame:
    return clips.assign(prediction=CLASSES[features[:, : len(CLASSES)].argmax(axis=1)])


def retrained(clips: pd.DataFrame, features: np.ndarray) -> pd.DataFrame:
    speakers, labels = clips["group"].to_numpy(), clips["label"].to_numpy(str)
    fold = assign_folds(speakers, labels, min(5, speakers.max() + 1), seed=0)
    predicted = labels.copy()
    for test in (fold == number for number in np.unique(fold)):
        probe = TunedRidge().fit(features[~test], labels[~test], speakers[~test])
        predicted[test] = probe.predict(features[test])
    return clips.assign(prediction=predicted, fold=fold)


def _scikit_learn_scores(answers: pd.DataFrame) -> dict[str, float]:
    pair = answers["label"], answers["prediction"]
    return {
        "uar": metrics.balanced_accuracy_score(*pair),
        "accuracy": metrics.accuracy_score(*pair),
        "macro_f1": metrics.f1_score(*pair, average="macro"),
    }


def _truth(world: World, predictor: Predictor, speakers: int, draws: int) -> dict[str, float]:
    chance = np.random.default_rng(1)
    folds, answers = min(5, speakers), []
    for draw in range(draws):
        test, test_features = world.clips(20, chance)
        if predictor is fixed:
            answers.append(fixed(test, test_features[0]))
            continue
        held_out = len(range(draw % folds, speakers, folds))
        train, features = world.clips(speakers - held_out, chance)
        probe = TunedRidge().fit(features[0], train["label"].to_numpy(), train["group"].to_numpy())
        answers.append(test.assign(prediction=probe.predict(test_features[0])))
    return _scikit_learn_scores(pd.concat(answers))


def simulate(world: World, predictor: Predictor, speakers: int, runs: int) -> dict[str, float]:
    """Per metric, the share of intervals that cover; and the largest share of false winners."""
    chance = np.random.default_rng(speakers)
    with threadpool_limits(1):
        truth = _truth(world, predictor, speakers, draws=max(200, runs // 2))
        scores, comparisons = [], []
        for _ in range(runs):
            clips, features = world.clips(speakers, chance)
            both = [
                predictor(clips, features[i]).assign(system=name) for i, name in enumerate("ab")
            ]
            predictions = pd.concat(both, ignore_index=True)
            scores.append(score_predictions(predictions, "speaker", "in-distribution"))
            comparisons.append(compare_predictions(predictions))
    found = pd.concat(scores).query("metric in @HEADLINE")
    true = found["metric"].map(truth)
    covered = ((found["low"] <= true) & (true <= found["high"])).groupby(found["metric"]).mean()
    winners = pd.concat(comparisons).groupby("metric")["significant"].mean()
    return {metric: covered[metric] for metric in HEADLINE} | {"false_winner": winners.max()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Simulate the coverage of intervals.")
    parser.add_argument("--runs", type=int, default=500, help="and four times as many if fixed")
    runs = parser.parse_args().runs
    cells = list(product(WORLDS, (fixed, retrained), (4, 8, 24)))
    print("| World | Predictions | Speakers | UAR | Accuracy | Macro-F1 | False winner |")
    print("|---|---|---|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        jobs = [
            pool.submit(simulate, WORLDS[name], how, speakers, runs * (4 if how is fixed else 1))
            for name, how, speakers in cells
        ]
        for (name, how, speakers), job in zip(cells, jobs, strict=True):
            shares = " | ".join(f"{share:.1%}" for share in job.result().values())
            print(f"| {name} | {how.__name__} | {speakers} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
