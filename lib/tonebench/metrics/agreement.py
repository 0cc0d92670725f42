"""How far listeners agree, from a matrix of vote counts with a row for each clip."""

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
