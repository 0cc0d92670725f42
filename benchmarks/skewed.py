"""Worlds of skewed scores and unequal groups, which `benchmarks.intervals` runs.

Each simulation goes through the code that scores real runs.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from tonebench.evaluation.measures import compare_gaps, paired_gaps, score_measure
from tonebench.evaluation.scoring import score_against_votes
from tonebench.metrics import language, soft
from tonebench.protocols.emova.judging import ANSWERS

Sizes = Callable[[int], np.ndarray]  # from a number of speakers to how many takes each has

MARKS = np.arange(11)
JUDGE_SCORE = next(iter(ANSWERS))
CLASSES = ["angry", "happy", "neutral", "sad"]

_CLIPS_A_TAKE = 20
_LISTENERS = 10
# As in Topical-Chat, where each turn is answered with the one before it.
_WORDS_A_DIALOGUE = 470
_PRECISIONS = np.array([0.167, 0.0177, 0.0038, 0.001])
_ECHO_SHAPES = np.array([100, 10, 2, 1])  # the longer the n-grams, the more they cluster


def equal(speakers: int) -> np.ndarray:
    return np.ones(speakers, int)


def dominant(speakers: int) -> np.ndarray:
    """The first speaker has four fifths of the clips."""
    return np.append(4 * (speakers - 1), equal(speakers - 1))


def zipf(speakers: int) -> np.ndarray:
    """A speaker's clips fall with their rank to the power of 1.5."""
    return np.ceil(2 * speakers / np.arange(1, speakers + 1) ** 1.5).astype(int)


def _high_with_failures(high: Mapping[int, float], failing: float) -> np.ndarray:
    """Return each mark's probability, where a failed answer gets 0, 1 or 2."""
    probabilities = np.where(MARKS <= 2, failing / 3, 0)
    probabilities[list(high)] = (1 - failing) * np.array(list(high.values()))
    return probabilities


JUDGES = {
    "9 and 10, 6% very low": _high_with_failures({9: 0.45, 10: 0.55}, 0.06),
    "9 and 10, 2% very low": _high_with_failures({9: 0.45, 10: 0.55}, 0.02),
    "8 and 9, 6% very low": _high_with_failures({8: 0.5, 9: 0.5}, 0.06),
    "0 and 1, 6% very high": _high_with_failures({9: 0.45, 10: 0.55}, 0.06)[::-1],
    "bell around 5": stats.binom.pmf(MARKS, 10, 0.5),
    "bell around 7": stats.binom.pmf(MARKS, 10, 0.7),
}


class VoteWorld(NamedTuple):
    """How many clips speakers have, and the spread of the logarithm of how hard they are."""

    sizes: Sizes
    spread: float


VOTES = {
    "equal speakers": VoteWorld(equal, 0.3),
    "equal speakers, some very hard": VoteWorld(equal, 0.4),
    "one dominant speaker": VoteWorld(dominant, 0.4),
    "Zipf-sized speakers": VoteWorld(zipf, 0.4),
}


def summarise(
    scores: pd.DataFrame, truth: Mapping[str, float], comparisons: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return a row for each metric in `truth`. A withheld interval counts as one that misses."""
    scores = scores[scores["metric"].isin(list(truth))].reset_index(drop=True)
    true = scores["metric"].map(truth)
    figures = pd.DataFrame(
        {
            "covered": true.between(scores["low"], scores["high"]),
            "withheld": scores["low"].isna(),
            "width": scores["high"] - scores["low"],
        }
    )
    table = figures.groupby(scores["metric"], sort=False).mean()
    if comparisons is None:
        return table.assign(false_winner=np.nan)
    return table.assign(false_winner=comparisons.groupby("metric")["significant"].mean())


def simulate_judge(probabilities: np.ndarray, items: int, runs: int, seed: int = 0) -> pd.DataFrame:
    """Score marks with these probabilities, and compare them with a steady system's.

    The steady system has the same true mean, from only the two marks beside it.
    """
    rng = np.random.default_rng([seed, items])
    truth = float(MARKS @ probabilities)
    rows = pd.DataFrame({"id": range(items), "group": range(items)})
    scores = []
    comparisons = []
    for _ in range(runs):
        marks = rows.assign(value=rng.choice(MARKS, items, p=probabilities).astype(float))
        steady = rows.assign(value=np.floor(truth + rng.random(items)))
        scores.append(score_measure(marks, JUDGE_SCORE))
        comparisons.append(compare_gaps(paired_gaps(marks, steady), JUDGE_SCORE, tests=1))
    return _summarise_one("judge", scores, truth, comparisons)


def _summarise_one(
    metric: str, scores: list[dict[str, object]], truth: float, comparisons: list[dict[str, object]]
) -> pd.DataFrame:
    tested = pd.DataFrame(comparisons).assign(metric=metric)
    return summarise(pd.DataFrame(scores).assign(metric=metric), {metric: truth}, tested)


def draw_votes(
    takes: np.ndarray, spread: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw each clip's speaker, votes and probabilities. A few speakers are much harder."""
    speaker = np.repeat(np.arange(len(takes)), takes * _CLIPS_A_TAKE)
    logits = rng.normal(0, 1.5, (len(speaker), len(CLASSES)))
    votes = rng.multinomial(_LISTENERS, special.softmax(logits, axis=1))
    difficulty = rng.lognormal(0, spread, len(takes))
    heard = logits + difficulty[speaker, None] * rng.normal(size=logits.shape)
    return speaker, votes, special.softmax(heard, axis=1)


def simulate_votes(world: VoteWorld, speakers: int, runs: int, seed: int = 0) -> pd.DataFrame:
    """Score probabilities against listeners' votes. The truth is that on 50,000 speakers."""
    _, votes, predicted = draw_votes(equal(50_000), world.spread, np.random.default_rng(1))
    distances = soft.distances(soft.to_shares(votes), predicted, len(CLASSES))
    truth = {metric: distances[metric].mean() for metric in ("kl_divergence", "js_divergence")}

    rng = np.random.default_rng([seed, speakers])
    scores = []
    for _ in range(runs):
        speaker, votes, predicted = draw_votes(world.sizes(speakers), world.spread, rng)
        rows = pd.DataFrame(predicted, columns=[f"p_{name}" for name in CLASSES])
        rows = rows.assign(system="s", id=rows.index, label="sad", prediction="sad", group=speaker)
        scores.append(score_against_votes(rows, pd.DataFrame(votes, columns=CLASSES), "speaker"))
    return summarise(pd.concat(scores), truth)


def draw_bleu_counts(dialogues: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a row of `language.bleu_counts` for each dialogue. Some echo the reference more."""
    quantiles = rng.random((dialogues, 1))
    echo = special.gammaincinv(_ECHO_SHAPES, quantiles) / _ECHO_SHAPES
    matched = rng.poisson(_WORDS_A_DIALOGUE * _PRECISIONS * echo)
    return np.hstack([matched, np.full((dialogues, 6), _WORDS_A_DIALOGUE)]).astype(float)


def simulate_bleu(dialogues: int, runs: int, seed: int = 0) -> pd.DataFrame:
    """Score BLEU, and compare two equal systems."""
    rng = np.random.default_rng([seed, dialogues])
    groups = pd.Series(range(dialogues))
    scores = []
    comparisons = []
    for _ in range(runs):
        first = draw_bleu_counts(dialogues, rng)
        second = draw_bleu_counts(dialogues, rng)
        scores.append(language.score_bleu(first, groups))
        comparisons.append(language.compare_bleu(first, second, groups, tests=1))
    return _summarise_one("bleu", scores, float(stats.gmean(_PRECISIONS)), comparisons)
