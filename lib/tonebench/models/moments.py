"""The mean and the variance over time of an encoder's layers."""

from typing import NamedTuple

import numpy as np


class Moments(NamedTuple):
    """Each layer's mean and variance over the frames of one window."""

    frames: int
    mean: np.ndarray  # layers × width
    variance: np.ndarray


def combine_moments(windows: list[Moments], first_layer: int = 0) -> np.ndarray:
    """Return a clip's vector: each layer's mean and standard deviation over all of its windows."""
    weights = [window.frames for window in windows]
    mean = np.average([window.mean for window in windows], axis=0, weights=weights)
    mean_squares = [window.variance + (window.mean - mean) ** 2 for window in windows]
    deviation = np.sqrt(np.average(mean_squares, axis=0, weights=weights))
    return np.stack([mean, deviation], axis=1)[first_layer:].ravel()
