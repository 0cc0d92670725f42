"""Folds, and how to deal clips into them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


@dataclass(frozen=True)
class Fold:
    """Clip ids on each side."""

    name: str
    train: frozenset[str]
    test: frozenset[str]


def linked_groups(clips: pd.DataFrame, groups: pd.Series) -> np.ndarray:
    """Number the groups, giving one number to those that share a recording."""
    group, names = pd.factorize(groups, sort=True)
    heard = ~clips["silent"].to_numpy(bool)  # equal silences say nothing about who spoke
    sound = len(names) + pd.factorize(clips["recording"][heard])[0]
    nodes = len(names) + len(clips)
    links = coo_array((np.ones(len(sound)), (group[heard], sound)), shape=(nodes, nodes))
    _, components = connected_components(links, directed=False)
    return np.unique(components[group], return_inverse=True)[1]


def assign_folds(units: np.ndarray, labels: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """A fold number for each clip: a unit stays whole, and each class is spread evenly.

    scikit-learn's StratifiedGroupKFold can leave a fold empty, and its folds for a given seed
    differ between versions.

    >>> assign_folds(np.array([0, 0, 1, 1]), np.array(list("abab")), folds=2, seed=0).tolist()
    [1, 1, 0, 0]
    """
    unit = np.unique(units, return_inverse=True)[1]
    label = np.unique(labels, return_inverse=True)[1]
    counts = np.zeros((unit.max() + 1, label.max() + 1))
    np.add.at(counts, (unit, label), 1)
    shares = counts / counts.sum(axis=0)
    # Large units go first, as they are the hardest to place. The jitter lets the seed matter.
    sizes = shares.sum(axis=1) * np.random.RandomState(seed).uniform(0.5, 1.5, len(shares))
    held, fold_of = np.zeros((folds, shares.shape[1])), np.zeros(len(shares), int)
    for index in np.argsort(-sizes, kind="stable"):
        crowding = (held * shares[index]).sum(axis=1) / shares[index].sum()
        emptiest = np.lexsort((held.sum(axis=1).round(12), crowding.round(12)))[0]
        held[emptiest] += shares[index]
        fold_of[index] = emptiest
    return fold_of[unit]
