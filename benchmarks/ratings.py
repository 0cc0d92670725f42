"""Measure the scoring of ratings.

python -m benchmarks.ratings coverage   how often CCC's 95% interval holds the truth
python -m benchmarks.ratings crema-d    listeners' intensity, as rated and shuffled

The simulation is that of `benchmarks.intervals`, with a rating in place of a class.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import tonebench
from benchmarks.skewed import summarise
from tonebench.corpora.folds import assign_folds
from tonebench.corpora.targets import quartiles
from tonebench.evaluation.comparison import compare_predictions
from tonebench.evaluation.rating_scores import rating_scores
from tonebench.metrics import ratings
from tonebench.systems.ridge_regression import TunedRidgeRegression

WIDTH = 12


@dataclass(frozen=True)
class World:
    """Speakers differ in their mean rating, in their voice, and in how clearly a rating shows."""

    level: float
    voice: float
    clarity: float
    clips_each: int = 40

    def clips(self, speakers: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
        """Return clips, and for each of two equal systems their features."""
        speaker = np.repeat(np.arange(speakers), self.clips_each)
        rating = rng.normal(0, self.level, speakers)[speaker] + rng.normal(size=len(speaker))
        features = rng.normal(size=(2, len(speaker), WIDTH))
        features += rng.normal(0, self.voice, (2, speakers, WIDTH))[:, speaker]
        features[..., 0] += rating * rng.lognormal(0, self.clarity, speakers)[speaker]
        table = {"id": np.arange(len(speaker)), "true_arousal": rating, "group": speaker}
        return pd.DataFrame(table), features


WORLDS = {
    "unlike speakers": World(level=0.5, voice=0.5, clarity=0.25),
    "alike speakers": World(level=0.15, voice=0.2, clarity=0.1),
}


def _fit(clips: pd.DataFrame, features: np.ndarray) -> TunedRidgeRegression:
    y_true = clips[["true_arousal"]].to_numpy()
    return TunedRidgeRegression().fit(features, y_true, clips["group"].to_numpy())


def _predict(clips: pd.DataFrame, features: np.ndarray, retrained: bool) -> pd.DataFrame:
    if not retrained:
        return clips.assign(arousal=0.7 * features[:, 0])
    speakers = clips["group"].to_numpy()
    folds = assign_folds(speakers, quartiles(clips["true_arousal"]), min(5, speakers.max() + 1), 0)
    predicted = np.zeros(len(clips))
    for fold in np.unique(folds):
        test = folds == fold
        predicted[test] = _fit(clips[~test], features[~test]).predict(features[test]).ravel()
    return clips.assign(arousal=predicted, fold=folds)


def _truth(world: World, retrained: bool, speakers: int, draws: int) -> float:
    """Return the CCC on many new speakers, pooled over training sets of the folds' size."""
    rng = np.random.default_rng(1)
    folds = min(5, speakers)
    answers = []
    for draw in range(draws):
        test, test_features = world.clips(20, rng)
        answers.append(_predict(test, test_features[0], retrained=False))
        if retrained:
            held_out = len(range(draw % folds, speakers, folds))
            train, features = world.clips(speakers - held_out, rng)
            answers[-1]["arousal"] = _fit(train, features[0]).predict(test_features[0])
    y_true, y_pred = pd.concat(answers)[["true_arousal", "arousal"]].to_numpy().T
    return float(ratings.ccc(ratings.summarise(y_true, y_pred)))


def simulate(world: World, retrained: bool, speakers: int, runs: int) -> pd.DataFrame:
    """Return what `skewed.summarise` does, for CCC."""
    rng = np.random.default_rng([0, speakers])
    scores = []
    comparisons = []
    with threadpool_limits(1):
        truth = _truth(world, retrained, speakers, draws=200)
        for _ in range(runs):
            clips, features = world.clips(speakers, rng)
            systems = [
                _predict(clips, own, retrained).assign(system=name)
                for name, own in zip("ab", features, strict=True)
            ]
            scores += [score for rows in systems for score in rating_scores(rows, "speaker", [])]
            comparisons.append(compare_predictions(pd.concat(systems, ignore_index=True)))
    return summarise(pd.DataFrame(scores), {"ccc": truth}, pd.concat(comparisons))


def coverage(runs: int = 300) -> None:
    cells = list(product(WORLDS, (False, True), (4, 8, 24)))
    with ProcessPoolExecutor() as pool:
        jobs = [
            pool.submit(simulate, WORLDS[name], retrained, speakers, runs)
            for name, retrained, speakers in cells
        ]
        figures = pd.concat([job.result() for job in jobs], keys=cells)
    print(figures.rename_axis(["world", "retrained", "speakers", "metric"]).round(3).to_string())


def crema_d() -> None:
    clips = tonebench.load("crema-d", target="intensity").clips
    clips = clips[["id", "path", "speaker", "intensity"]]
    shuffled = np.random.default_rng(0).permutation(clips["intensity"])
    for table in (clips, clips.assign(intensity=shuffled)):
        print(tonebench.evaluate(table, target="intensity"))


if __name__ == "__main__":
    {"coverage": coverage, "crema-d": crema_d}[sys.argv[1]]()
