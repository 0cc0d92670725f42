"""How far listeners agree, from a matrix of vote counts with a row for each clip."""

import numpy as np


def alpha_summary(votes: np.ndarray) -> np.ndarray:
    """For each clip with two votes or more: its agreeing pairs, weighted, and then its votes.

    Summaries add up, so leaving a speaker out is a subtraction.
    """
    agreeing = (votes * (votes - 1)).sum(axis=1) / (votes.sum(axis=1) - 1)
    return np.column_stack([agreeing, votes])


def krippendorff_alpha(summary: np.ndarray) -> np.ndarray:
    """1 - observed / expected disagreement, for unordered classes, from added-up summaries.

    >>> votes = np.array([[2, 0], [0, 2], [1, 1]])
    >>> round(float(krippendorff_alpha(alpha_summary(votes).sum(axis=0))), 3)
    0.444
    """
    agreeing, totals = summary[..., 0], summary[..., 1:]
    votes = totals.sum(axis=-1)
    unlike_pairs = votes**2 - (totals**2).sum(axis=-1)
    return 1 - (votes - 1) * (votes - agreeing) / np.where(unlike_pairs > 0, unlike_pairs, np.nan)


def held_out_listener(votes: np.ndarray) -> np.ndarray:
    """A tally for each clip: one listener, drawn at random, against the others' plurality.

    It is the exact expectation. Classes that tie share the target, and every clip weighs 1.

    >>> held_out_listener(np.array([[3, 1]])).tolist()
    [[[0.75, 0.0], [1.0, 0.0], [0.75, 0.25]]]
    """
    shares = votes / votes.sum(axis=1, keepdims=True)
    hits, targets = np.zeros_like(shares), np.zeros_like(shares)
    for choice, own_vote in enumerate(np.eye(votes.shape[1])):
        others = votes - own_vote
        leaders = others == others.max(axis=1, keepdims=True)
        target = shares[:, [choice]] * leaders / leaders.sum(axis=1, keepdims=True)
        targets += target
        hits[:, choice] = target[:, choice]
    return np.stack([hits, targets, shares], axis=1)


def against_same_targets(listener: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The tallies of one answer a clip, given as class numbers, against the listener's targets."""
    targets = listener[:, 1]
    said = predicted[:, None] == np.arange(targets.shape[1])
    return np.stack([targets * said, targets, said], axis=1)
