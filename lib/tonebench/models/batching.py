"""Cutting long clips into windows, and grouping items into batches."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np

_BATCHES_SORTED_TOGETHER = 4

_Item = TypeVar("_Item")


def split_into_windows(samples: np.ndarray, min_length: int, max_length: int) -> list[np.ndarray]:
    """Cut a clip into equal windows that cover all of it. A very short clip is padded with zeros.

    >>> [len(window) for window in split_into_windows(np.ones(25), min_length=4, max_length=10)]
    [9, 8, 8]
    >>> split_into_windows(np.ones(2), min_length=4, max_length=10)
    [array([1., 1., 0., 0.])]
    """
    if len(samples) < min_length:
        samples = np.pad(samples, (0, min_length - len(samples)))
    return np.array_split(samples, math.ceil(len(samples) / max_length))


def batched(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    """Yield the items in order, `size` at a time.

    >>> list(batched("abc", 2))
    [['a', 'b'], ['c']]
    """
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def batches_by_length(lengths: Sequence[float], budget: float) -> Iterator[list[int]]:
    """Yield positions, longest first, in batches whose padded size stays within the budget.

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
    lengths: Sequence[float], size: int, rng: np.random.RandomState
) -> list[list[int]]:
    """Return one epoch's training batches: every position once, beside others of similar length.

    Only a few batches are sorted together, since length often goes with the class.

    >>> sorted(shuffled_batches([1, 9, 2, 8], 2, np.random.RandomState(0)))
    [[0, 2], [3, 1]]
    """
    order = rng.permutation(len(lengths)).tolist()
    batches: list[list[int]] = []
    for pool in batched(order, _BATCHES_SORTED_TOGETHER * size):
        pool.sort(key=lambda position: lengths[position])
        batches.extend(batched(pool, size))
    return [batches[number] for number in rng.permutation(len(batches))]
