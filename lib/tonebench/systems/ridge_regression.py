"""The probe's model of ratings: ridge regression, tuned and rescaled across training speakers."""

from typing import Self

import numpy as np
import pandas as pd

from tonebench.corpora.targets import quartiles
from tonebench.systems.ridge import PENALTIES, LeastSquares, Vectors, apply_weights, inner_folds

DESCRIPTION = "ridge regression, with its spread corrected on held-out training speakers,"


class TunedRidgeRegression:
    """Ridge regression on standardised features, with a penalty of its own for each target.

    Ridge shrinks its answers towards the mean, which costs CCC. So they are stretched until those
    for held-out groups of the training data vary as much as the ratings do.

    Attributes:
        weights_: The whole model as one matrix of features × targets, with the biases as a last
            row.
        held_out_: Each training clip's answers from a fit without its group, or NaN where it has no
            rating.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def fit(self, features: Vectors, ratings: np.ndarray, groups: np.ndarray) -> Self:
        """Fit to a vector and a row of ratings for each clip, where NaN is no rating.

        Sets of altered copies may follow the clips' vectors, in the same order.
        """
        copies = len(features) // len(ratings)
        self.weights_ = np.zeros((len(features[0]) + 1, ratings.shape[1]))
        self.held_out_ = np.full(ratings.shape, np.nan)
        # Targets that are rated for the same clips share the costly part of the work.
        masks, mask_of_target = np.unique(~np.isnan(ratings), axis=1, return_inverse=True)
        for number, is_rated in enumerate(masks.T):
            targets = np.flatnonzero(mask_of_target.ravel() == number)
            vectors = [features[row] for row in np.flatnonzero(np.tile(is_rated, copies))]
            cells = np.ix_(is_rated, targets)
            weights, held_out = self._fit_complete(vectors, ratings[cells], groups[is_rated])
            self.weights_[:, targets] = weights
            self.held_out_[cells] = held_out
        return self

    def predict(self, features: Vectors) -> np.ndarray:
        return apply_weights(features, self.weights_)

    def _fit_complete(
        self, vectors: Vectors, ratings: np.ndarray, groups: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and the held-out answers, for clips that have every rating."""
        copies = len(vectors) // len(ratings)
        problem = LeastSquares(vectors, np.tile(ratings, (copies, 1)), np.ones(len(vectors)))
        penalties = PENALTIES * problem.width
        if len(set(groups)) < 2:  # hold out clips instead
            groups = np.arange(len(ratings))
        folds = inner_folds(groups, quartiles(pd.Series(ratings[:, 0])), self.seed)
        answers = np.zeros((len(penalties), *ratings.shape))
        for fold in np.unique(folds):
            held = folds == fold
            answers[:, held] = problem.held_out(np.tile(held, copies), penalties)[:, : held.sum()]

        best = np.square(answers - ratings).sum(axis=1).argmin(axis=0)
        fits = {choice: problem.weights(penalties[choice]) for choice in set(best)}
        weights = []
        held_out = []
        for target, choice in enumerate(best):
            own_answers = answers[choice, :, target]
            mean = ratings[:, target].mean()
            stretch = _stretch(ratings[:, target], own_answers)
            own_weights = stretch * fits[choice][:, target]
            own_weights[-1] += (1 - stretch) * mean
            weights.append(own_weights)
            held_out.append(mean + stretch * (own_answers - mean))
        return np.column_stack(weights), np.column_stack(held_out)


def _stretch(ratings: np.ndarray, answers: np.ndarray) -> float:
    """Return the factor that gives the answers the ratings' spread, which is best for CCC.

    Answers that do not rise with the ratings are only noise, and stay as they are.
    """
    if not np.ptp(ratings):
        return 0.0
    if np.cov(ratings, answers)[0, 1] <= 0:
        return 1.0
    return float(ratings.std() / answers.std())
