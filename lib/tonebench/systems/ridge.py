"""The probe's classifier: ridge regression, tuned and calibrated across training speakers."""

import numpy as np
from scipy import special

from tonebench.corpora.folds import assign_folds
from tonebench.metrics.calibration import fit_softmax
from tonebench.systems.least_squares import LeastSquares, Vectors, in_blocks

PENALTIES = np.geomspace(0.01, 10, 7)  # per feature, so that one grid suits any width
INNER_FOLDS = 5
RULES = 3  # raise this with any change that alters a fit, since fits are cached

# From less, the discriminant varies so much between training sets that intervals are too narrow.
_UNMIX_GROUPS, _UNMIX_CLIPS_A_CLASS = 15, 60
_SHRINKAGE = 0.05


class TunedRidge:
    """Class-balanced ridge on standardised features, with a softmax at a fitted temperature.

    The penalty, the unmixing and the temperature come from predictions for held-out groups of the
    training data, so confidence is that for a new speaker and not for a familiar one.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def fit(self, features: Vectors, labels: np.ndarray, groups: np.ndarray) -> "TunedRidge":
        """The clips' features may be followed by sets of altered copies, in the same order."""
        self.classes_, gold = np.unique(labels, return_inverse=True)
        copies, classes = len(features) // len(gold), len(self.classes_)
        targets = np.tile(2 * np.eye(classes)[gold] - 1, (copies, 1))
        problem = LeastSquares(features, targets, np.tile(_balanced(gold), copies))
        scores, usable = self._held_out_scores(problem, copies, gold, groups)
        if not usable.any():  # no class spans two groups, so hold out clips instead
            scores, usable = self._held_out_scores(problem, copies, gold, np.arange(len(gold)))
        best, final = len(PENALTIES) // 2, np.eye(classes + 1, classes)
        if usable.any():
            held, true = scores[:, usable], gold[usable]
            is_enough = len(set(groups)) >= _UNMIX_GROUPS and (
                np.bincount(true, minlength=classes).min() >= _UNMIX_CLIPS_A_CLASS
            )
            maps = [_unmixing(own, true) if is_enough else final for own in held]
            unmixed = [_applied(own, chosen) for own, chosen in zip(held, maps, strict=True)]
            best = int(np.argmin([fit_softmax(own, true, _balanced(true))[1] for own in unmixed]))
            final = maps[best] * fit_softmax(unmixed[best], true, np.ones(len(true)))[0]
        self.held_out_ = special.softmax(_applied(scores[best], final), axis=1)
        self.held_out_[~usable] = np.nan
        self.weights_ = problem.weights(PENALTIES[best] * problem.width) @ final[:-1]
        self.weights_[-1] += final[-1]
        return self

    def predict_proba(self, features: Vectors) -> np.ndarray:
        return probabilities_of(features, self.weights_)

    def predict(self, features: Vectors) -> np.ndarray:
        return self.classes_[self.predict_proba(features).argmax(axis=1)]

    def _held_out_scores(
        self, problem: LeastSquares, copies: int, gold: np.ndarray, groups: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores by penalty, clip and class; and which clips' class their fold could learn."""
        scores = np.zeros((len(PENALTIES), len(gold), len(self.classes_)))
        usable = np.zeros(len(gold), bool)
        fold_of = assign_folds(groups, gold, min(INNER_FOLDS, len(set(groups))), self.seed)
        for fold in np.unique(fold_of):
            held = fold_of == fold
            if len(set(gold[~held])) > 1:
                found = problem.held_out(np.tile(held, copies), PENALTIES * problem.width)
                scores[:, held] = found[:, : held.sum()]
                usable[held] = np.isin(gold[held], gold[~held])
        return scores, usable


def probabilities_of(features: Vectors, weights: np.ndarray) -> np.ndarray:
    blocks = in_blocks(features, np.arange(len(features)))
    return special.softmax(np.concatenate([_applied(own, weights) for _, own in blocks]), axis=1)


def _applied(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values @ weights[:-1] + weights[-1]


def _unmixing(scores: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Linear discriminants of held-out scores, with equal priors and the biases as a last row.

    Least squares alone gives too little to a class that lies between two others.
    """
    classes = scores.shape[1]
    means = np.array([scores[gold == number].mean(axis=0) for number in range(classes)])
    within = np.cov((scores - means[gold]).T, aweights=_balanced(gold))
    within += (_SHRINKAGE * np.trace(within) / classes + 1e-9) * np.eye(classes)
    slopes = np.linalg.solve(within, (means - means.mean(axis=0)).T)
    return np.vstack([slopes, -np.einsum("kj,jk->k", means + means.mean(axis=0), slopes) / 2])


def _balanced(gold: np.ndarray) -> np.ndarray:
    """Clip weights that give every class the same total, and average 1."""
    counts = np.bincount(gold)
    return len(gold) / (np.count_nonzero(counts) * counts[gold])
