"""Cutting long clips into windows, and grouping clips of like length."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

_SORTED_TOGETHER = 4


def windows(samples: np.ndarray, shortest: int, longest: int) -> list[np.ndarray]:
    """Equal windows that cover the whole clip. A very short clip is padded with zeros.

    >>> [len(window) for window in windows(np.ones(25), shortest=4, longest=10)]
    [9, 8, 8]
    >>> windows(np.ones(2), shortest=4, longest=10)
    [array([1., 1., 0., 0.])]
    """
    if len(samples) < shortest:
        samples = np.pad(samples, (0, shortest - len(samples)))
    return np.array_split(samples, math.ceil(len(samples) / longest))


def batches_by_length(lengths: Sequence[float], budget: float) -> Iterator[list[int]]:
    """Positions, longest first, in batches whose padded size stays within the budget.

    >>> list(batches_by_length([1, 9, 2, 2], budget=6))
    [[1], [2, 3, 0]]
    """
    order = sorted(range(len(lengths)), key=lambda position: -lengths[position])
    start = 0
    while start < len(order):
        size = max(1, int(budget / lengths[order[start]]))
        yield order[start : start + size]
        start += size


def shuffled_batches(
    lengths: Sequence[float], size: int, chance: np.random.RandomState
) -> list[list[int]]:
    """Every position once, in batches of like length for training.

    Only a few batches are sorted together, since length often goes with the class.

    >>> sorted(shuffled_batches([1, 9, 2, 8], 2, np.random.RandomState(0)))
    [[0, 2], [3, 1]]
    """
    order, batches = chance.permutation(len(lengths)).tolist(), []
    for start in range(0, len(order), _SORTED_TOGETHER * size):
        pool = sorted(order[start : start + _SORTED_TOGETHER * size], key=lengths.__getitem__)
        batches += [pool[first : first + size] for first in range(0, len(pool), size)]
    return [batches[number] for number in chance.permutation(len(batches))]
