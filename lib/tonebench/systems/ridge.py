"""The probe's classifier: ridge regression, tuned and calibrated across training speakers."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from tonebench.corpora.folds import deal
from tonebench.metrics.calibration import fit_softmax

PENALTIES = np.geomspace(0.01, 10, 7)  # per feature, so that one grid suits any width
INNER_FOLDS = 5
RULES = 1  # raise this with any change that alters a fit, since fits are cached


class TunedRidge(ClassifierMixin, BaseEstimator):
    """Class-balanced ridge on standardised features, with a softmax at a fitted temperature.

    The penalty and the temperature minimise the log loss of predictions for held-out groups of the
    training data, so confidence is that for a new speaker and not for a familiar one.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def fit(self, features: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> "TunedRidge":
        self.classes_, gold = np.unique(labels, return_inverse=True)
        scores, usable = self._held_out_scores(features, gold, groups)
        if not usable.any():  # no class spans two groups, so hold out clips instead
            scores, usable = self._held_out_scores(features, gold, np.arange(len(gold)))
        best, sharpness = len(PENALTIES) // 2, 1.0
        if usable.any():
            held, held_gold = scores[:, usable], gold[usable]
            best = int(
                np.argmin([fit_softmax(s, held_gold, _balanced(held_gold))[1] for s in held])
            )
            sharpness = fit_softmax(held[best], held_gold, np.ones(len(held_gold)))[0]
        self.held_out_ = special.softmax(sharpness * scores[best], axis=1)
        self.held_out_[~usable] = np.nan
        scaler = StandardScaler().fit(features)
        ridge = Ridge(PENALTIES[best] * features.shape[1], solver="cholesky", copy_X=False).fit(
            scaler.transform(features.astype(np.float64), copy=False),
            _targets(gold, len(self.classes_)),
            sample_weight=_balanced(gold),
        )
        # The scaling and the temperature are folded in, and the biases are the last row.
        slopes = ridge.coef_.T / scaler.scale_[:, None]
        self.weights_ = sharpness * np.vstack([slopes, ridge.intercept_ - scaler.mean_ @ slopes])
        return self

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        return probabilities_of(features, self.weights_)

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(features).argmax(axis=1)]

    def _held_out_scores(
        self, features: np.ndarray, gold: np.ndarray, groups: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores by penalty, clip and class; and which clips' class their fold could learn."""
        scores = np.zeros((len(PENALTIES), len(gold), len(self.classes_)))
        usable = np.zeros(len(gold), bool)
        fold_of = deal(groups, gold, min(INNER_FOLDS, len(set(groups))), self.seed)
        for fold in np.unique(fold_of):
            held = fold_of == fold
            if len(set(gold[~held])) > 1:
                path = ridge_path(features[~held], gold[~held], features[held], len(self.classes_))
                scores[:, held] = list(path)
                usable[held] = np.isin(gold[held], gold[~held])
        return scores, usable


def probabilities_of(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return special.softmax(features @ weights[:-1] + weights[-1], axis=1)


def _balanced(gold: np.ndarray) -> np.ndarray:
    """Clip weights that give every class the same total, and average 1."""
    counts = np.bincount(gold)
    return len(gold) / (np.count_nonzero(counts) * counts[gold])


def _targets(gold: np.ndarray, classes: int) -> np.ndarray:
    return np.where(gold[:, None] == np.arange(classes), 1.0, -1.0)


def ridge_path(
    train: np.ndarray, gold: np.ndarray, test: np.ndarray, classes: int
) -> Iterator[np.ndarray]:
    """Test scores under each penalty: those of scikit-learn's Ridge, from one Gram matrix."""
    train, test = train.astype(float), test.astype(float)
    spread = np.where(np.ptp(train, axis=0) > 0, train.std(axis=0), 1)
    train /= spread
    test /= spread
    weights = _balanced(gold)
    targets = _targets(gold, classes)
    centre, intercept = weights @ train / weights.sum(), weights @ targets / weights.sum()
    train -= centre
    test -= centre
    train *= np.sqrt(weights)[:, None]
    targets = (targets - intercept) * np.sqrt(weights)[:, None]
    if len(train) < train.shape[1]:  # solve in whichever space is smaller
        gram, test = train @ train.T, test @ train.T
    else:
        gram, targets = train.T @ train, train.T @ targets
    for penalty in PENALTIES * train.shape[1]:
        system = gram.copy()
        system.flat[:: len(gram) + 1] += penalty
        factor = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
        yield test @ linalg.cho_solve(factor, targets, check_finite=False) + intercept
