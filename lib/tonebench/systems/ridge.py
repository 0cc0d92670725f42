"""The probe's classifier: ridge regression, tuned and calibrated across training speakers."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Self, TypeAlias

import numpy as np
from scipy import linalg, special
from threadpoolctl import ThreadpoolController

from tonebench.corpora.folds import assign_folds
from tonebench.metrics.calibration import fit_softmax

PENALTIES = np.geomspace(0.01, 10, 7)  # per feature, so that one grid suits any width
INNER_FOLDS = 5
RULES = 3  # raise this with any change that alters a fit, since fits are cached

# With less data, the discriminant varies so much between training sets that intervals are too
# narrow.
_MIN_GROUPS_FOR_LDA = 15
_MIN_CLIPS_PER_CLASS_FOR_LDA = 60
_SHRINKAGE = 0.05
_ROWS_AT_ONCE = 2048
_MIN_ROWS_FOR_THREADS = 1500  # a smaller matrix is factorised sooner by one

_thread_pools = cache(ThreadpoolController)

Vectors: TypeAlias = Sequence[np.ndarray] | np.ndarray  # a row of features for each clip


class TunedRidge:
    """Class-balanced ridge on standardised features, with a softmax at a fitted temperature.

    Given enough data, a linear discriminant (LDA) comes between the two. The penalty, the
    discriminant and the temperature are fitted to the scores of held-out groups of the training
    data, so confidence is that for a new speaker and not for a familiar one.

    Args:
        seed: That of the inner folds.
        tunes_on_copies: Whether the held-out scores of altered copies count too.

    Attributes:
        classes_: The sorted labels.
        weights_: The whole model as one matrix of features × classes, with the biases as a last
            row.
        held_out_: Each training clip's probabilities from a fit without its group, or NaN if that
            fit could not learn its class.
    """

    def __init__(self, seed: int = 0, tunes_on_copies: bool = False) -> None:
        self.seed = seed
        self.tunes_on_copies = tunes_on_copies

    def fit(self, features: Vectors, labels: np.ndarray, groups: np.ndarray) -> Self:
        """Fit to a vector for each clip. Sets of altered copies may follow, in the same order."""
        self.classes_, y_true = np.unique(labels, return_inverse=True)
        copies = len(features) // len(y_true)
        signs = 2 * np.eye(len(self.classes_))[y_true] - 1
        targets = np.tile(signs, (copies, 1))
        sample_weights = np.tile(_balanced_weights(y_true), copies)
        problem = LeastSquares(features, targets, sample_weights)

        scores, usable = self._cross_validate(problem, copies, y_true, groups)
        if not usable.any():  # no class spans two groups, so hold out clips instead
            scores, usable = self._cross_validate(problem, copies, y_true, np.arange(len(y_true)))
        sets = copies if self.tunes_on_copies else 1
        rows = np.flatnonzero(np.tile(usable, sets))
        best, to_logits = _tune(scores[:, rows], np.tile(y_true, sets)[rows], len(set(groups)))

        self.held_out_ = special.softmax(_affine(scores[best, : len(y_true)], to_logits), axis=1)
        self.held_out_[~usable] = np.nan
        self.weights_ = problem.weights(PENALTIES[best] * problem.width) @ to_logits[:-1]
        self.weights_[-1] += to_logits[-1]
        return self

    def predict_proba(self, features: Vectors) -> np.ndarray:
        return predict_probabilities(features, self.weights_)

    def predict(self, features: Vectors) -> np.ndarray:
        return self.classes_[self.predict_proba(features).argmax(axis=1)]

    def _cross_validate(
        self, problem: "LeastSquares", copies: int, y_true: np.ndarray, groups: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return held-out scores by penalty, vector and class, and which clips' scores are usable.

        A clip's are usable if the other folds hold its class, and at least one more.
        """
        scores = np.zeros((len(PENALTIES), copies * len(y_true), len(self.classes_)))
        usable = np.zeros(len(y_true), bool)
        folds = inner_folds(groups, y_true, self.seed)
        for fold in np.unique(folds):
            held = folds == fold
            if len(set(y_true[~held])) > 1:
                with_copies = np.tile(held, copies)
                scores[:, with_copies] = problem.held_out(with_copies, PENALTIES * problem.width)
                usable[held] = np.isin(y_true[held], y_true[~held])
        return scores, usable


def inner_folds(groups: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """Give each training clip the number of the fold in which its group is held out."""
    return assign_folds(groups, labels, min(INNER_FOLDS, len(set(groups))), seed)


def predict_probabilities(features: Vectors, weights: np.ndarray) -> np.ndarray:
    """Return each clip's class probabilities under the `weights_` of a `TunedRidge`."""
    return special.softmax(apply_weights(features, weights), axis=1)


def apply_weights(features: Vectors, weights: np.ndarray) -> np.ndarray:
    """Return each clip's outputs under weights whose last row is the biases."""
    blocks = _in_blocks(features, np.arange(len(features)))
    return np.concatenate([_affine(block, weights) for _, block in blocks])


def _tune(scores: np.ndarray, y_true: np.ndarray, group_count: int) -> tuple[int, np.ndarray]:
    """Return the index of the best penalty, and the map from its held-out scores to logits."""
    class_count = scores.shape[2]
    identity = np.eye(class_count + 1, class_count)
    if not len(y_true):
        return len(PENALTIES) // 2, identity

    smallest_class = np.bincount(y_true, minlength=class_count).min()
    if group_count >= _MIN_GROUPS_FOR_LDA and smallest_class >= _MIN_CLIPS_PER_CLASS_FOR_LDA:
        maps = [_fit_lda(penalty_scores, y_true) for penalty_scores in scores]
    else:
        maps = [identity] * len(scores)
    mapped = [_affine(*pair) for pair in zip(scores, maps, strict=True)]

    losses = [fit_softmax(logits, y_true, _balanced_weights(y_true))[1] for logits in mapped]
    best = int(np.argmin(losses))
    inverse_temperature, _ = fit_softmax(mapped[best], y_true, np.ones(len(y_true)))
    return best, maps[best] * inverse_temperature


def _fit_lda(scores: np.ndarray, y_true: np.ndarray) -> np.ndarray:
    """Return linear discriminants of scores, with equal priors and the biases as a last row.

    Least squares alone gives too little to a class that lies between two others.
    """
    class_count = scores.shape[1]
    means = np.array([scores[y_true == number].mean(axis=0) for number in range(class_count)])
    within = np.cov((scores - means[y_true]).T, aweights=_balanced_weights(y_true))
    within += (_SHRINKAGE * np.trace(within) / class_count + 1e-9) * np.eye(class_count)
    centre = means.mean(axis=0)
    slopes = np.linalg.solve(within, (means - centre).T)
    biases = -np.einsum("kj,jk->k", means + centre, slopes) / 2
    return np.vstack([slopes, biases])


def _affine(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Apply weights whose last row is the biases."""
    return values @ weights[:-1] + weights[-1]


def _balanced_weights(y_true: np.ndarray) -> np.ndarray:
    """Return clip weights that give every class the same total, and that average 1."""
    counts = np.bincount(y_true)
    return len(y_true) / (np.count_nonzero(counts) * counts[y_true])


class LeastSquares:
    """Weighted ridge regression under many penalties and folds, from one Gram matrix.

    The results are those of scikit-learn's `Ridge` on standardised features, which would copy the
    features twice in float64 and multiply them out again for every fit. The Gram matrix is that of
    the clips (the dual form) or of the features (the primal form), whichever are fewer.
    """

    def __init__(self, vectors: Vectors, targets: np.ndarray, sample_weights: np.ndarray) -> None:
        self.width = len(vectors[0])
        self._vectors = vectors
        self._targets = targets
        self._sample_weights = sample_weights
        self._all_rows = np.arange(len(vectors))
        self._mean, self._scale = _mean_and_scale(vectors)

        self._is_dual = len(vectors) < self.width
        if self._is_dual:
            self._standardised = np.empty((len(vectors), self.width))
            for rows, block in self._design_blocks(self._all_rows):
                self._standardised[rows] = block[:, :-1]
            self._gram = self._standardised @ self._standardised.T
        else:
            self._gram, self._moments = self._normal_equations(self._all_rows)

    def weights(self, penalty: float) -> np.ndarray:
        """Fit to all clips. Return weights for unscaled features, with the biases as a last row."""
        if self._is_dual:
            coefficients, biases = self._solve_dual(self._gram, self._all_rows, penalty)
            slopes = self._standardised.T @ coefficients
        else:
            solution = self._solve_primal(self._gram, self._moments, penalty)
            slopes = solution[:-1]
            biases = solution[-1]
        slopes = slopes / self._scale[:, None]
        return np.vstack([slopes, biases - self._mean @ slopes])

    def held_out(self, held: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """For each penalty, return the scores of the `held` clips from a fit to the others."""
        if not self._is_dual:
            return self._held_out_primal(held, penalties)
        with _thread_pools().limit(limits=1 if len(held) < _MIN_ROWS_FOR_THREADS else None):
            return self._held_out_dual(held, penalties)

    def _held_out_dual(self, held: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        gram = self._gram[np.ix_(~held, ~held)]
        held_by_train = self._gram[np.ix_(held, ~held)]
        scores = []
        for penalty in penalties:
            coefficients, biases = self._solve_dual(gram, self._all_rows[~held], penalty)
            scores.append(held_by_train @ coefficients + biases)
        return np.array(scores)

    def _held_out_primal(self, held: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        held_rows = self._all_rows[held]
        # The sums over the training clips are those over all clips, less those over the held ones.
        gram, moments = self._normal_equations(held_rows)
        np.subtract(self._gram, gram, out=gram)
        moments = self._moments - moments
        weights = np.array([self._solve_primal(gram, moments, penalty) for penalty in penalties])
        scores = [block @ weights for _, block in self._design_blocks(held_rows)]
        return np.concatenate(scores, axis=1)

    def _design_blocks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield some rows at a time, with their standardised vectors and a last column of ones."""
        for block_rows, block in _in_blocks(self._vectors, rows):
            block -= self._mean
            block /= self._scale
            yield block_rows, np.column_stack([block, np.ones(len(block_rows))])

    def _normal_equations(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted products X'X and X'y of these rows."""
        gram = np.zeros((self.width + 1, self.width + 1))
        moments = np.zeros((self.width + 1, self._targets.shape[1]))
        for block_rows, block in self._design_blocks(rows):
            roots = np.sqrt(self._sample_weights[block_rows])[:, None]
            block *= roots
            gram += block.T @ block
            moments += block.T @ (self._targets[block_rows] * roots)
        return gram, moments

    def _solve_primal(self, gram: np.ndarray, moments: np.ndarray, penalty: float) -> np.ndarray:
        """Return each feature's weights, and as a last row the biases, which are not penalised."""
        diagonal = np.append(np.full(self.width, penalty), 0)
        return _solve(gram, diagonal, moments)

    def _solve_dual(
        self, gram: np.ndarray, rows: np.ndarray, penalty: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each clip's coefficients, and the biases, which are not penalised."""
        targets_and_ones = np.column_stack([self._targets[rows], np.ones(len(rows))])
        solution = _solve(gram, penalty / self._sample_weights[rows], targets_and_ones)
        biases = solution[:, :-1].sum(axis=0) / solution[:, -1].sum()
        return solution[:, :-1] - solution[:, -1:] * biases, biases


def _mean_and_scale(vectors: Vectors) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's mean, and its standard deviation or, if it is constant, 1."""
    first = vectors[0].astype(float)
    total = np.zeros(len(first))
    squares = np.zeros(len(first))
    for _, block in _in_blocks(vectors, np.arange(len(vectors))):
        block -= first  # which leaves a constant feature exactly zero
        total += block.sum(axis=0)
        squares += np.einsum("ij,ij->j", block, block)
    variance = squares / len(vectors) - (total / len(vectors)) ** 2
    return first + total / len(vectors), np.sqrt(np.where(variance > 0, variance, 1))


def _in_blocks(vectors: Vectors, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield some of these rows at a time, with a copy of their vectors in float64."""
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block_rows = rows[start : start + _ROWS_AT_ONCE]
        yield block_rows, np.array([vectors[row] for row in block_rows], float)


def _solve(gram: np.ndarray, diagonal: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    """Solve (gram + diag(diagonal)) x = right_side by Cholesky, with one copy of the matrix."""
    matrix = gram.copy()
    matrix.flat[:: len(gram) + 1] += diagonal
    factor = linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, right_side, check_finite=False)
