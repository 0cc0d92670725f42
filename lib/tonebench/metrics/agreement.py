"""How far listeners agree, from each clip's counts of votes, or the spread of its ratings."""

from typing import NamedTuple

import numpy as np

from tonebench.metrics.registry import metric


def alpha_summary(votes: np.ndarray) -> np.ndarray:
    """Summarise each clip with two votes or more: its agreeing pairs, weighted, then its votes.

    Summaries add up, so leaving a speaker out is a subtraction.
    """
    agreeing = (votes * (votes - 1)).sum(axis=1) / (votes.sum(axis=1) - 1)
    return np.column_stack([agreeing, votes])


@metric("Krippendorff's alpha", unit="agreement")
def krippendorff_alpha(summary: np.ndarray) -> np.ndarray:
    """1 - observed / expected disagreement, for unordered classes, from added-up summaries.

    >>> votes = np.array([[2, 0], [0, 2], [1, 1]])
    >>> round(float(krippendorff_alpha(alpha_summary(votes).sum(axis=0))), 3)
    0.444
    """
    agreeing = summary[..., 0]
    class_totals = summary[..., 1:]
    votes = class_totals.sum(axis=-1)
    unlike_pairs = votes**2 - (class_totals**2).sum(axis=-1)
    return 1 - (votes - 1) * (votes - agreeing) / np.where(unlike_pairs > 0, unlike_pairs, np.nan)


def held_out_listener(votes: np.ndarray) -> np.ndarray:
    """Tally, for each clip, one listener drawn at random against the plurality of the others.

    A tally is each class's hits, targets and predictions, as in `metrics.classification`. This is
    its exact expectation. Classes that tie share the target, and every clip weighs 1.

    >>> held_out_listener(np.array([[3, 1]])).tolist()
    [[[0.75, 0.0], [1.0, 0.0], [0.75, 0.25]]]
    """
    shares = votes / votes.sum(axis=1, keepdims=True)
    hits = np.zeros_like(shares)
    targets = np.zeros_like(shares)
    for choice, held_out_vote in enumerate(np.eye(votes.shape[1])):
        others = votes - held_out_vote
        leaders = others == others.max(axis=1, keepdims=True)
        target = shares[:, [choice]] * leaders / leaders.sum(axis=1, keepdims=True)
        targets += target
        hits[:, choice] = target[:, choice]
    return np.stack([hits, targets, shares], axis=1)


def against_same_targets(listener: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """Tally each clip's predicted class number against the targets in the listener's tallies."""
    targets = listener[:, 1]
    predicted = y_pred[:, None] == np.arange(targets.shape[1])
    return np.stack([targets * predicted, targets, predicted], axis=1)


class Raters(NamedTuple):
    """For each clip, how many rated it, their mean, and their sample standard deviation."""

    number: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray


def spread_summary(raters: Raters) -> np.ndarray:
    """Summarise each clip with two ratings or more, for `interval_alpha`. Summaries add up."""
    count, mean, deviation = raters
    squares = (count - 1) * deviation**2 + count * mean**2
    return np.column_stack([count, count * mean, squares, count * deviation**2])


def interval_alpha(summary: np.ndarray) -> np.ndarray:
    """Krippendorff's alpha for ratings: 1 - the variance within clips / that of all ratings.

    >>> raters = Raters(np.array([2, 2]), np.array([1.5, 3.5]), np.sqrt([0.5, 0.5]))
    >>> round(float(interval_alpha(spread_summary(raters).sum(axis=0))), 2)
    0.7
    """
    count, total, squares, within = np.moveaxis(summary, -1, 0)
    variance = (squares - total**2 / count) / (count - 1)
    return 1 - within / count / np.where(variance > 0, variance, np.nan)


def held_out_rater(raters: Raters) -> np.ndarray:
    """Return, for each clip, the expected moments of the others' mean and one rater's rating.

    The moments are those of `metrics.ratings`, and the rater is drawn at random.
    """
    count, mean, deviation = raters
    variance = deviation**2 * (count - 1) / count
    moments = against_other_raters(raters, mean)
    moments[:, 4] += variance
    moments[:, 5] -= variance / (count - 1)
    return moments


def against_other_raters(raters: Raters, y_pred: np.ndarray) -> np.ndarray:
    """Return the expected moments of that same mean of the others, and of a system's answers."""
    count, mean, deviation = raters
    others_square = mean**2 + deviation**2 / (count * (count - 1))
    ones = np.ones(len(mean))
    return np.column_stack([ones, mean, y_pred, others_square, y_pred**2, mean * y_pred])
