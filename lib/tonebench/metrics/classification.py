"""Classification metrics, as functions of a tally.

A tally has the shape (..., 3, classes): for each class its hits, its support (clips that have it as
their label) and how often it was predicted. Tallies add up, so leaving a speaker out is a
subtraction. The class set is the tally's own; a metric that needs a class without support is NaN.
"""

import numpy as np

from tonebench.metrics.registry import declare, metric

OUTSIDE = -1  # a prediction that is none of the classes, and so is wrong

# Shown first, and compared between systems. The first of each ranks systems by default.
HEADLINE = ("uar", "accuracy", "macro_f1")
MULTILABEL_HEADLINE = ("macro_f1", "micro_f1")

declare("coverage", "Coverage")


def headline_metrics(multilabel: bool) -> tuple[str, ...]:
    return MULTILABEL_HEADLINE if multilabel else HEADLINE


def tally(y_true: np.ndarray, y_pred: np.ndarray, classes: int, groups: np.ndarray) -> np.ndarray:
    """Count one tally for each group. Classes and groups are numbered from 0.

    >>> tally(np.array([0, 0, 1]), np.array([0, 1, OUTSIDE]), 2, np.zeros(3, int)).tolist()
    [[[1, 0], [2, 1], [1, 1]]]
    """
    cells = (int(groups.max()) + 1) * classes

    def count(labels: np.ndarray, counted: np.ndarray) -> np.ndarray:
        cell = (groups * classes + labels)[counted]
        return np.bincount(cell, minlength=cells).reshape(-1, classes)

    hits = count(y_true, y_true == y_pred)
    support = count(y_true, np.ones(len(y_true), bool))
    predicted = count(y_pred, y_pred != OUTSIDE)
    return np.stack([hits, support, predicted], axis=1)


def tally_flags(y_true: np.ndarray, y_pred: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Count tallies for several labels a clip, given as boolean matrices of clips by classes.

    >>> tally_flags(np.array([[True, True]]), np.array([[True, False]]), np.zeros(1, int)).tolist()
    [[[1, 0], [1, 1], [1, 0]]]
    """
    size = int(groups.max()) + 1
    counts = []
    for flags in (y_true & y_pred, y_true, y_pred):
        counts.append([np.bincount(groups[column], minlength=size) for column in flags.T])
    return np.moveaxis(np.array(counts), -1, 0)


def unpack(counts: np.ndarray) -> np.ndarray:
    """Split a tally into its hits, its support and its predictions, each by class."""
    return np.moveaxis(np.asarray(counts), -2, 0)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)


@metric("Recall", "class")
def recall(counts: np.ndarray) -> np.ndarray:
    """Per class, hits / support.

    >>> recall(np.array([[3, 1], [4, 2], [4, 2]])).tolist()
    [0.75, 0.5]
    """
    hits, support, _ = unpack(counts)
    return _ratio(hits, support)


@metric("Precision", "class")
def precision(counts: np.ndarray) -> np.ndarray:
    """Per class, hits / times predicted; NaN for a class that was never predicted.

    >>> precision(np.array([[3, 0], [3, 1], [4, 0]])).tolist()
    [0.75, nan]
    """
    hits, _, predicted = unpack(counts)
    return _ratio(hits, predicted)


@metric("F1", "class")
def f1(counts: np.ndarray) -> np.ndarray:
    """Per class, 2 hits / (support + times predicted).

    >>> f1(np.array([[3, 0], [3, 2], [5, 0]])).tolist()
    [0.75, 0.0]
    """
    hits, support, predicted = unpack(counts)
    return _ratio(2 * hits, np.where(support > 0, support + predicted, 0))


@metric("UAR", "label", class_averaged=True)
def uar(counts: np.ndarray) -> np.ndarray:
    """Unweighted average recall: the mean of the classes' recalls.

    >>> float(uar(np.array([[3, 0], [3, 2], [5, 0]])))
    0.5
    """
    return recall(counts).mean(axis=-1)


@metric("Accuracy", "label")
def accuracy(counts: np.ndarray) -> np.ndarray:
    """All hits / all clips.

    >>> float(accuracy(np.array([[3, 0], [3, 2], [5, 0]])))
    0.6
    """
    hits, support, _ = unpack(counts)
    return _ratio(hits.sum(axis=-1), support.sum(axis=-1))


@metric("Macro-F1", "label", "labels", class_averaged=True)
def macro_f1(counts: np.ndarray) -> np.ndarray:
    """The mean of the classes' F1.

    >>> float(macro_f1(np.array([[3, 0], [3, 2], [5, 0]])))
    0.375
    """
    return f1(counts).mean(axis=-1)


@metric("Weighted F1", "label")
def weighted_f1(counts: np.ndarray) -> np.ndarray:
    """The mean of the classes' F1, weighted by support.

    >>> float(weighted_f1(np.array([[3, 0], [3, 2], [5, 0]])))
    0.45
    """
    _, support, _ = unpack(counts)
    return _ratio(np.nansum(f1(counts) * support, axis=-1), support.sum(axis=-1))


@metric("Micro-F1", "labels")
def micro_f1(counts: np.ndarray) -> np.ndarray:
    """The F1 of all classes' counts added up.

    >>> float(micro_f1(np.array([[3, 0], [3, 2], [5, 2]])))
    0.5
    """
    return f1(np.asarray(counts).sum(axis=-1, keepdims=True))[..., 0]
