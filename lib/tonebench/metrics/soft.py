"""How close a system's probabilities are to the shares of listeners' votes, clip by clip.

Both arguments of each metric are matrices of clips by classes, whose rows add up to 1.
"""

import numpy as np
from scipy import special

from tonebench.metrics.registry import declare, metric, metrics_for

KL_FLOOR = 1e-6

declare("kl_floored", "Clips at the KL floor", higher_is_better=False)


def to_shares(counts: np.ndarray) -> np.ndarray:
    """Scale each row to add up to 1."""
    return counts / counts.sum(axis=1, keepdims=True)


@metric("KL divergence", "votes", unit="nats", higher_is_better=False)
def kl_divergence(votes: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The sum of v ln(v / p) in nats, a voted p raised to KL_FLOOR and all scaled to sum to 1.

    >>> kl_divergence(np.array([[0.5, 0.5]]), np.array([[1.0, 0.0]])).round(2).tolist()
    [6.21]
    """
    floored = np.maximum(predicted, KL_FLOOR * (votes > 0))
    return special.rel_entr(votes, to_shares(floored)).sum(axis=1).clip(0)


@metric("JS divergence", "votes", unit="bits", higher_is_better=False, limits=(0, 1))
def js_divergence(votes: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The mean of each side's KL divergence to their average, in bits, from 0 to 1.

    >>> js_divergence(np.array([[1.0, 0.0]]), np.array([[0.0, 1.0]])).tolist()
    [1.0]
    """
    middle = (votes + predicted) / 2
    from_votes = special.rel_entr(votes, middle).sum(axis=1)
    from_predicted = special.rel_entr(predicted, middle).sum(axis=1)
    nats = (from_votes + from_predicted) / 2
    return np.clip(nats / np.log(2), 0, 1)


@metric("Total variation", "votes", higher_is_better=False)
def total_variation(votes: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Half the sum of |v - p|.

    >>> total_variation(np.array([[0.5, 0.5]]), np.array([[1.0, 0.0]])).tolist()
    [0.5]
    """
    return np.abs(votes - predicted).sum(axis=1) / 2


@metric("Cosine", "votes", unit="similarity", limits=(0, 1))
def cosine(votes: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """v·p / (|v| |p|).

    >>> cosine(np.array([[0.5, 0.5]]), np.array([[1.0, 0.0]])).round(3).tolist()
    [0.707]
    """
    lengths = np.linalg.norm(votes, axis=1) * np.linalg.norm(predicted, axis=1)
    return (votes * predicted).sum(axis=1) / lengths


@metric("MSE", "votes", unit="squared error", higher_is_better=False)
def mse(votes: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The sum of (v - p)², which `distances` divides by the number of classes.

    >>> mse(np.array([[0.5, 0.5]]), np.array([[1.0, 0.0]])).tolist()
    [0.5]
    """
    return ((votes - predicted) ** 2).sum(axis=1)


def distances(votes: np.ndarray, predicted: np.ndarray, classes: int) -> dict[str, np.ndarray]:
    """Compute every metric above. `classes` counts the columns that listeners could vote for."""
    values = {declared.name: declared(votes, predicted) for declared in metrics_for("votes")}
    values["mse"] = values["mse"] / classes
    return values
