"""The scores that a system would get if the classes came in other proportions."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from tonebench.evaluation.scoring import Figures
from tonebench.metrics import classification, uncertainty
from tonebench.metrics.outcomes import Figure, Outcomes


def at_balance(confusions: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The tally of confusion matrices, labels by answers, with each row scaled to its share.

    A last column holds the answers that are no class.

    >>> at_balance(np.array([[1, 1, 0], [0, 4, 0]]), np.array([0.8, 0.2])).round(2).tolist()
    [[0.4, 0.2], [0.8, 0.2], [0.4, 0.6]]
    """
    support = confusions.sum(axis=-1, keepdims=True)
    scaled = confusions * shares[:, None] / np.where(support > 0, support, np.nan)
    hits = np.diagonal(scaled, axis1=-2, axis2=-1)
    return np.stack([hits, scaled.sum(axis=-1), scaled.sum(axis=-2)[..., :-1]], axis=-2)


def reweighted(counts: Mapping[str, int]) -> Figures:
    def figures(outcomes: Outcomes) -> Iterator[Figure]:
        classes = len(outcomes.classes)
        shares = np.array([counts[name] for name in outcomes.classes]) / sum(counts.values())
        confusions = np.zeros((outcomes.blocks.max() + 1, classes, classes + 1))
        np.add.at(confusions, (outcomes.blocks, outcomes.gold, outcomes.predicted), 1)
        clips = 1 / (shares**2 / np.maximum(confusions.sum(axis=(0, 2)), 1)).sum()
        for metric in ("accuracy", "macro_f1"):
            statistic = partial(_scored, metric, shares)
            estimate = uncertainty.jackknife(statistic, confusions, outcomes.folds)
            yield outcomes.figure(metric, uncertainty.rate_interval(estimate, clips))

    return figures


def _scored(metric: str, shares: np.ndarray, confusions: np.ndarray) -> np.ndarray:
    return getattr(classification, metric)(at_balance(confusions, shares))
