"""Distances between two sets of frames, from a network's features of each frame."""

from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from tonebench.metrics.uncertainty import Estimate, from_replicates, least_certain

_ROWS_AT_ONCE = 512


class Gaussian:
    """The mean and covariance of however many frames, in memory that does not grow with them."""

    def __init__(self, width: int) -> None:
        self.frames = 0
        self.mean = np.zeros(width)
        self._scatter = np.zeros((width, width))
        self._waiting: list[np.ndarray] = []

    def add(self, features: np.ndarray) -> "Gaussian":
        self._waiting.append(features)
        self.frames += len(features)
        self.__dict__.pop("root", None)  # forget the cached property
        if sum(map(len, self._waiting)) >= _ROWS_AT_ONCE:
            self._absorb()
        return self

    def _absorb(self) -> None:
        """Merge the waiting frames into the mean and the scatter matrix."""
        if not self._waiting:
            return
        new = np.concatenate(self._waiting, dtype=float)
        self._waiting = []
        shift = new.mean(axis=0) - self.mean
        share = len(new) / self.frames
        new -= new.mean(axis=0)
        self._scatter += new.T @ new
        self._scatter += np.outer(shift, shift * (self.frames - len(new)) * share)
        self.mean += shift * share

    @cached_property
    def root(self) -> np.ndarray:
        """R, where R Rᵀ is the covariance over n - 1, without directions that are only rounding."""
        self._absorb()
        values, vectors = linalg.eigh(self._scatter / (self.frames - 1))
        real = values > max(values[-1], 0) * len(values) * np.finfo(float).eps
        return vectors[:, real] * np.sqrt(values[real])


def frechet_distance(first: Gaussian, second: Gaussian) -> float:
    """|m1 - m2|² + tr(C1 + C2 - 2 (C1 C2)^½), which stays real with fewer frames than features.

    >>> wide = Gaussian(1).add(np.array([[0], [2]]))
    >>> narrow = Gaussian(1).add(np.ones((2, 1)))
    >>> round(frechet_distance(wide, narrow), 6)
    2.0
    """
    if min(first.frames, second.frames) < 2:
        return np.nan
    product = first.root.T @ second.root
    shared = linalg.svdvals(product).sum() if product.size else 0
    spread = np.square(first.root).sum() + np.square(second.root).sum() - 2 * shared
    return max(0.0, float(np.square(first.mean - second.mean).sum() + spread))


def kernel_distance(
    first: np.ndarray,
    first_groups: np.ndarray,
    second: np.ndarray,
    second_groups: np.ndarray,
    groups: int,
) -> tuple[Estimate, np.ndarray]:
    """Squared MMD under KID's kernel, (x·y / d + 1)³; and its value without each group in turn.

    Groups are numbered from 0. Frames of one group are alike, so only pairs from two groups count,
    which keeps the estimate unbiased.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        within_first = _mean_kernel(first, first_groups, first, first_groups, groups)
        within_second = _mean_kernel(second, second_groups, second, second_groups, groups)
        between = _mean_kernel(first, first_groups, second, second_groups, groups)
    values = within_first + within_second - 2 * between
    sizes = least_certain(np.bincount(first_groups), np.bincount(second_groups))
    return from_replicates(values[0], values[1:], sizes), values[1:]


def _mean_kernel(
    x: np.ndarray, x_groups: np.ndarray, y: np.ndarray, y_groups: np.ndarray, groups: int
) -> np.ndarray:
    """Average the kernel over pairs of frames: of all groups, and then without each group."""
    y = y.astype(float)
    sums = np.zeros((groups, groups))
    by_group = sparse.csr_array((np.ones(len(y)), (np.arange(len(y)), y_groups)), (len(y), groups))
    for start in range(0, len(x), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        np.add.at(sums, x_groups[rows], (x[rows] @ y.T / x.shape[1] + 1) ** 3 @ by_group)
    x_sizes = np.bincount(x_groups, minlength=groups)
    y_sizes = np.bincount(y_groups, minlength=groups)
    pairs = _sums_off_diagonal(np.outer(x_sizes, y_sizes))
    return np.where(pairs > 0, _sums_off_diagonal(sums) / pairs, np.nan)


def _sums_off_diagonal(table: np.ndarray) -> np.ndarray:
    """Add up a table of groups by groups: whole, and then without each group's row and column."""
    np.fill_diagonal(table, 0)
    return table.sum() - np.append(0, table.sum(axis=0) + table.sum(axis=1))
