"""Folds, and how to deal clips into them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


@dataclass(frozen=True)
class Fold:
    """The ids of the clips to train on, and of those to test on."""

    name: str
    train: frozenset[str]
    test: frozenset[str]


def linked_groups(clips: pd.DataFrame, groups: pd.Series) -> np.ndarray:
    """Number each clip's group, giving one number to groups that share a recording."""
    group_nodes, names = pd.factorize(groups, sort=True)
    audible = ~clips["silent"].to_numpy(bool)  # equal silences say nothing about who spoke
    recording_numbers, _ = pd.factorize(clips["recording"][audible])
    # In this graph, each clip is an edge between its group and its recording.
    recording_nodes = len(names) + recording_numbers
    edges = (group_nodes[audible], recording_nodes)
    size = len(names) + len(clips)
    graph = coo_array((np.ones(len(recording_nodes)), edges), shape=(size, size))
    _, components = connected_components(graph, directed=False)
    _, numbers = np.unique(components[group_nodes], return_inverse=True)
    return numbers


def assign_folds(units: np.ndarray, labels: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Give each clip a fold number, keeping each unit whole and spreading each class evenly.

    scikit-learn's StratifiedGroupKFold can leave a fold empty, and its folds for a given seed
    differ between versions.

    >>> assign_folds(np.array([0, 0, 1, 1]), np.array(list("abab")), folds=2, seed=0).tolist()
    [1, 1, 0, 0]
    """
    _, unit_of_clip = np.unique(units, return_inverse=True)
    _, class_of_clip = np.unique(labels, return_inverse=True)
    counts = np.zeros((unit_of_clip.max() + 1, class_of_clip.max() + 1))
    np.add.at(counts, (unit_of_clip, class_of_clip), 1)
    unit_shares = counts / counts.sum(axis=0)  # how much of each class each unit holds

    # Large units go first, as they are the hardest to place. The jitter lets the seed matter.
    jitter = np.random.RandomState(seed).uniform(0.5, 1.5, len(unit_shares))
    sizes = unit_shares.sum(axis=1) * jitter
    fold_shares = np.zeros((folds, unit_shares.shape[1]))
    fold_of_unit = np.zeros(len(unit_shares), int)
    for unit in np.argsort(-sizes, kind="stable"):
        shares = unit_shares[unit]
        # The unit goes to the fold with least of its classes, and in a tie to the smallest.
        crowding = (fold_shares * shares).sum(axis=1) / shares.sum()
        fold_sizes = fold_shares.sum(axis=1)
        fold = np.lexsort((fold_sizes.round(12), crowding.round(12)))[0]
        fold_shares[fold] += shares
        fold_of_unit[unit] = fold
    return fold_of_unit[unit_of_clip]
