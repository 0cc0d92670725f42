"""Metrics of predicted ratings, as functions of a summary.

A summary holds the sums of `terms` over some clips, along its last axis. Summaries add up, so
leaving a speaker out is a subtraction, and a score is always one over all clips. A correlation
with a constant is NaN.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tonebench.metrics.registry import metric

# Shown first. The first ranks systems by default.
RATING_HEADLINE = ("ccc", "pearson", "mae")
RANKABLE = ("ccc", "pearson", "spearman", "mae", "rmse")
WITHIN_SPEAKER = "pearson_within_speaker"

# The parts of a summary. The first three are each six moments: the sums of 1, x, y, x², y² and xy.
_VALUES = slice(0, 6)
_RANKS = slice(6, 12)
_WITHIN_GROUPS = slice(12, 18)
_ABSOLUTE_ERROR = 18
_SQUARED_ERROR = 19
_ROUNDING = 1e-12  # a variance below this share of the mean square is that of a constant


def terms(y_true: np.ndarray, y_pred: np.ndarray, groups: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each entry of a summary, with a value for every clip. Groups are numbered from 0."""
    centre = y_true.mean()  # which keeps the sums of squares from swamping the variances
    yield from moments(y_true - centre, y_pred - centre)
    yield from moments(_ranks(y_true), _ranks(y_pred))
    yield from moments(_less_group_mean(y_true, groups), _less_group_mean(y_pred, groups))
    yield np.abs(y_pred - y_true)
    yield np.square(y_pred - y_true)


def summarise(
    y_true: np.ndarray, y_pred: np.ndarray, groups: np.ndarray | None = None
) -> np.ndarray:
    """Return the summary of all clips."""
    if groups is None:
        groups = np.zeros(len(y_true), int)
    return np.array([term.sum() for term in terms(y_true, y_pred, groups)])


def moments(x: np.ndarray, y: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the first six terms, which are all that CCC and Pearson's r need."""
    yield np.ones(len(x))
    yield x
    yield y
    yield x * x
    yield y * y
    yield x * y


def _ranks(values: np.ndarray) -> np.ndarray:
    return pd.Series(values).rank().to_numpy() - (len(values) + 1) / 2


def _less_group_mean(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    # Taking one of each group's own values off first leaves a constant group exactly 0.
    one_value = np.zeros(groups.max() + 1)
    one_value[groups] = values
    values = values - one_value[groups]
    means = np.bincount(groups, values) / np.maximum(np.bincount(groups), 1)
    return values - means[groups]


def _spreads(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the variances of x and y, their covariance, and the gap between their means."""
    _, x, y, xx, yy, xy = np.moveaxis(sums / sums[..., :1], -1, 0)
    x_variance = np.where(xx - x**2 < _ROUNDING * xx, 0, xx - x**2)
    y_variance = np.where(yy - y**2 < _ROUNDING * yy, 0, yy - y**2)
    covariance = np.where(x_variance * y_variance == 0, 0, xy - x * y)
    return x_variance, y_variance, covariance, x - y


def _correlation(sums: np.ndarray) -> np.ndarray:
    x_variance, y_variance, covariance, _ = _spreads(sums)
    product = x_variance * y_variance
    return np.clip(covariance / np.sqrt(np.where(product > 0, product, np.nan)), -1, 1)


@metric("CCC", "ratings", unit="coefficient")
def ccc(summary: np.ndarray) -> np.ndarray:
    """Lin's concordance: 2 cov(x, y) / (var x + var y + (mean x - mean y)²). A constant has 0.

    >>> ratings = np.array([1.0, 2.0, 3.0])
    >>> round(float(ccc(summarise(ratings, ratings + 1))), 3)
    0.571
    """
    x_variance, y_variance, covariance, gap = _spreads(summary[..., _VALUES])
    total = x_variance + y_variance + gap**2
    return 2 * covariance / np.where(total == 0, 1, total)


@metric("Pearson's r", "ratings", unit="coefficient")
def pearson(summary: np.ndarray) -> np.ndarray:
    """The linear correlation, which no change of scale affects.

    >>> ratings = np.array([1.0, 2.0, 3.0])
    >>> round(float(pearson(summarise(ratings, ratings / 10))), 3)
    1.0
    """
    return _correlation(summary[..., _VALUES])


@metric("Spearman's rho", "ratings", unit="coefficient")
def spearman(summary: np.ndarray) -> np.ndarray:
    """The correlation of the ranks. With a speaker left out, the others keep theirs.

    >>> round(float(spearman(summarise(np.array([1, 2, 3, 4]), np.array([1, 3, 2, 9])))), 2)
    0.8
    """
    return _correlation(summary[..., _RANKS])


@metric("Within-speaker r", "ratings", unit="coefficient")
def pearson_within_speaker(summary: np.ndarray) -> np.ndarray:
    """Pearson's r once each speaker's mean is taken from both sides.

    >>> ratings, answers = np.array([1, 2, 5, 6]), np.array([2, 1, 6, 5])
    >>> float(pearson_within_speaker(summarise(ratings, answers, np.array([0, 0, 1, 1]))))
    -1.0
    """
    return _correlation(summary[..., _WITHIN_GROUPS])


@metric("MAE", "ratings", unit="rating", higher_is_better=False)
def mae(summary: np.ndarray) -> np.ndarray:
    """The mean absolute error, in the ratings' units.

    >>> float(mae(summarise(np.array([1, 2]), np.array([2, 5]))))
    2.0
    """
    return summary[..., _ABSOLUTE_ERROR] / summary[..., 0]


@metric("RMSE", "ratings", unit="rating", higher_is_better=False)
def rmse(summary: np.ndarray) -> np.ndarray:
    """The root of the mean squared error.

    >>> float(rmse(summarise(np.array([1, 2]), np.array([2, 9]))))
    5.0
    """
    return np.sqrt(np.maximum(summary[..., _SQUARED_ERROR], 0) / summary[..., 0])
