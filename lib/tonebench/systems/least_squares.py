"""Ridge regression under many penalties and folds, from one Gram matrix.

The results are those of scikit-learn's `Ridge` on standardised features. It would copy the
features twice in float64 and multiply them out again for every fit.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import linalg

Vectors = Sequence[np.ndarray] | np.ndarray

_ROWS_AT_ONCE = 2048


def in_blocks(vectors: Vectors, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some of those rows at a time, with a copy of their vectors in float64."""
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = rows[start : start + _ROWS_AT_ONCE]
        yield block, np.array([vectors[row] for row in block], float)


def _solved(gram: np.ndarray, diagonal: np.ndarray, right: np.ndarray) -> np.ndarray:
    system = gram.copy()
    system.flat[:: len(gram) + 1] += diagonal
    factor = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, right, check_finite=False)


class LeastSquares:
    """It works among the clips or among the features, whichever are fewer."""

    def __init__(self, vectors: Vectors, targets: np.ndarray, weights: np.ndarray) -> None:
        self._vectors, self._targets, self._weights = vectors, targets, weights
        self._all, self.width = np.arange(len(vectors)), len(vectors[0])
        first, total, squares = vectors[0].astype(float), np.zeros(self.width), np.zeros(self.width)
        for _, block in in_blocks(vectors, self._all):
            block -= first  # which leaves a constant feature exactly zero
            total += block.sum(axis=0)
            squares += np.einsum("ij,ij->j", block, block)
        variance = squares / len(vectors) - (total / len(vectors)) ** 2
        self._centre = first + total / len(vectors)
        self._spread = np.sqrt(np.where(variance > 0, variance, 1))
        self._by_clip = len(vectors) < self.width
        if self._by_clip:
            self._rows = np.empty((len(vectors), self.width))
            for rows, block in self._standardised(self._all):
                self._rows[rows] = block[:, :-1]
            self._gram = self._rows @ self._rows.T
        else:
            self._gram, self._moments = self._products(self._all)

    def _standardised(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """With a last column of ones."""
        for own, block in in_blocks(self._vectors, rows):
            block -= self._centre
            block /= self._spread
            yield own, np.column_stack([block, np.ones(len(own))])

    def _products(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gram = np.zeros((self.width + 1,) * 2)
        moments = np.zeros((self.width + 1, self._targets.shape[1]))
        for own, block in self._standardised(rows):
            block *= (roots := np.sqrt(self._weights[own])[:, None])
            gram += block.T @ block
            moments += block.T @ (self._targets[own] * roots)
        return gram, moments

    def _among_clips(
        self, gram: np.ndarray, rows: np.ndarray, penalty: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each clip's coefficients, and the biases, which are not penalised."""
        right = np.column_stack([self._targets[rows], np.ones(len(rows))])
        solved = _solved(gram, penalty / self._weights[rows], right)
        biases = solved[:, :-1].sum(axis=0) / solved[:, -1].sum()
        return solved[:, :-1] - solved[:, -1:] * biases, biases

    def _penalised(self, penalty: float) -> np.ndarray:
        return np.append(np.full(self.width, penalty), 0)

    def held_out(self, held: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """By penalty, the scores of the held clips from a fit to the others."""
        if self._by_clip:
            gram, across = (self._gram[np.ix_(side, ~held)] for side in (~held, held))
            fits = (self._among_clips(gram, self._all[~held], penalty) for penalty in penalties)
            return np.array([across @ coefficients + biases for coefficients, biases in fits])
        gram, moments = self._products(self._all[held])
        np.subtract(self._gram, gram, out=gram)
        weights = np.array(
            [_solved(gram, self._penalised(p), self._moments - moments) for p in penalties]
        )
        return np.concatenate([b @ weights for _, b in self._standardised(self._all[held])], axis=1)

    def weights(self, penalty: float) -> np.ndarray:
        """For features as they came, with the biases as a last row."""
        if self._by_clip:
            coefficients, biases = self._among_clips(self._gram, self._all, penalty)
            slopes = self._rows.T @ coefficients
        else:
            solved = _solved(self._gram, self._penalised(penalty), self._moments)
            slopes, biases = solved[:-1], solved[-1]
        slopes = slopes / self._spread[:, None]
        return np.vstack([slopes, biases - self._centre @ slopes])
