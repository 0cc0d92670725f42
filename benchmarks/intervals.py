"""How often 95% intervals hold the truth, and how often equal systems get a winner.

    python -m benchmarks.intervals [--runs 500] [--seed 0] [--part PART]

Both simulations go through the code that scores real runs, and the retrained one through the real
probe and the real folds. Each system sees features of its own, from one distribution, so the two
are equal. The truth is the score on many new speakers; for a retrained probe, it is averaged over
many training sets of the folds' size. `benchmarks.skewed` has the worlds of other scores.
"""

import argparse
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from sklearn import metrics
from threadpoolctl import threadpool_limits

from benchmarks import skewed
from benchmarks.skewed import Sizes, dominant, equal, summarise, zipf
from tonebench.corpora.folds import assign_folds
from tonebench.evaluation.comparison import compare_predictions
from tonebench.evaluation.scoring import label_scores, score_systems
from tonebench.systems.ridge import TunedRidge

CLASSES = np.array(["angry", "happy", "neutral", "sad"])
PARTS = ("fixed", "retrained", "unequal", "judge", "votes", "bleu")


@dataclass(frozen=True)
class World:
    """Speakers differ in their voice, in how they act each class, and in how clearly they do."""

    clips_per_class: tuple[int, ...]
    voice: float
    acting: float
    clarity: float
    width: int = 12
    sizes: Sizes = equal

    def clips(self, speakers: int, chance: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
        """Clips, and for each of two systems their features."""
        takes = self.sizes(speakers)
        gold = np.tile(np.repeat(np.arange(len(CLASSES)), self.clips_per_class), takes.sum())
        speaker = np.repeat(np.arange(speakers), takes * sum(self.clips_per_class))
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
UNEQUAL_WORLDS = {
    "one dominant speaker": World((3, 3, 3, 3), 0.5, 0.4, 0.25, sizes=dominant),
    "Zipf-sized speakers": World((3, 3, 3, 3), 0.5, 0.4, 0.25, sizes=zipf),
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
    pair = [pd.Categorical(answers[name], CLASSES).codes for name in ("label", "prediction")]
    return {
        "uar": metrics.balanced_accuracy_score(*pair),
        "accuracy": metrics.accuracy_score(*pair),
        "macro_f1": metrics.f1_score(*pair, average="macro"),
    }


def _truth(world: World, predictor: Predictor, speakers: int, draws: int) -> dict[str, float]:
    chance = np.random.default_rng(1)
    folds, answers = min(5, speakers), []
    for draw in range(draws):
        test, test_features = replace(world, sizes=equal).clips(20, chance)
        if predictor is fixed:
            answers.append(fixed(test, test_features[0]))
            continue
        held_out = len(range(draw % folds, speakers, folds))
        train, features = world.clips(speakers - held_out, chance)
        probe = TunedRidge().fit(features[0], train["label"].to_numpy(), train["group"].to_numpy())
        answers.append(test.assign(prediction=probe.predict(test_features[0])))
    return _scikit_learn_scores(pd.concat(answers))


def simulate(
    world: World, predictor: Predictor, speakers: int, runs: int, seed: int = 0
) -> pd.DataFrame:
    """Return what `skewed.summarise` does, for the headline metrics."""
    chance = np.random.default_rng([seed, speakers])
    with threadpool_limits(1):
        truth = _truth(world, predictor, speakers, draws=max(200, runs // 2))
        scores, comparisons = [], []
        for _ in range(runs):
            clips, features = world.clips(speakers, chance)
            both = [
                predictor(clips, features[i]).assign(system=name) for i, name in enumerate("ab")
            ]
            predictions = pd.concat(both, ignore_index=True)
            scores.append(score_systems(predictions, [label_scores], "speaker"))
            comparisons.append(compare_predictions(predictions))
    return summarise(pd.concat(scores), truth, pd.concat(comparisons))


def cells(part: str, runs: int) -> Iterator[tuple[str, int, Callable[..., pd.DataFrame]]]:
    """Yield each world's name, its size, and a function from a seed to its figures."""
    if part in ("fixed", "retrained"):
        predictor = fixed if part == "fixed" else retrained
        runs *= 4 if predictor is fixed else 1
        for (name, world), speakers in product(WORLDS.items(), (4, 8, 24)):
            yield f"{name}, {part}", speakers, partial(simulate, world, predictor, speakers, runs)
    elif part == "unequal":
        for (name, world), speakers in product(UNEQUAL_WORLDS.items(), (4, 8, 24)):
            yield name, speakers, partial(simulate, world, fixed, speakers, 4 * runs)
    elif part == "judge":
        for (name, marks), items in product(skewed.JUDGES.items(), (8, 20, 30, 50, 100)):
            yield name, items, partial(skewed.simulate_judge, marks, items, 4 * runs)
    elif part == "votes":
        for (name, voters), speakers in product(skewed.VOTES.items(), (3, 4, 8, 24)):
            yield name, speakers, partial(skewed.simulate_votes, voters, speakers, 4 * runs)
    else:
        for dialogues in (5, 10, 40):
            yield "dialogues", dialogues, partial(skewed.simulate_bleu, dialogues, 4 * runs)


def main() -> None:
    parser = argparse.ArgumentParser(description="Simulate the coverage of intervals.")
    parser.add_argument("--runs", type=int, default=500, help="if retrained; otherwise 4 times it")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--part", choices=PARTS, action="append", help="by default, all")
    options = parser.parse_args()
    chosen = [cell for part in options.part or PARTS for cell in cells(part, options.runs)]
    print("| World | Size | Metric | Covered | Withheld | Mean width | False winner |")
    print("|---|---|---|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        jobs = [pool.submit(figures, seed=options.seed) for _, _, figures in chosen]
        for (name, size, _), job in zip(chosen, jobs, strict=True):
            for metric, covered, withheld, width, false_winner in job.result().itertuples():
                winner = "" if np.isnan(false_winner) else f"{false_winner:.1%}"
                figures = f"{covered:.1%} | {withheld:.1%} | {width:.4f} | {winner}"
                print(f"| {name} | {size} | {metric} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
