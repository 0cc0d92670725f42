"""What it costs to raise an alarm on a score, and the threshold that costs least."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Stakes:
    """For detecting one class among all others."""

    false_alarm: float
    miss: float
    prevalence: float

    @property
    def doing_nothing(self) -> float:
        return self.prevalence * self.miss

    @property
    def flagging_all(self) -> float:
        return (1 - self.prevalence) * self.false_alarm

    def cost(self, miss_rate: np.ndarray, false_alarm_rate: np.ndarray) -> np.ndarray:
        """Per clip, at the stated prevalence, whatever it was where the rates were measured.

        >>> Stakes(false_alarm=1, miss=10, prevalence=0.25).cost(0.5, 0.5)
        1.625
        """
        return self.doing_nothing * miss_rate + self.flagging_all * false_alarm_rate


def best_threshold(scores: np.ndarray, positive: np.ndarray, stakes: Stakes) -> float:
    """Flag scores from this value up. It lies midway between two scores, and is inf for never.

    >>> best_threshold(np.array([0.125, 0.25, 0.75]), np.array([0, 0, 1], bool), Stakes(1, 1, 0.5))
    0.5
    """
    if positive.all() or not positive.any():
        return np.inf
    values, place = np.unique(scores, return_inverse=True)
    below = [
        np.append(0, np.bincount(place, side).cumsum() / side.sum())
        for side in (positive, ~positive)
    ]
    costs = stakes.cost(below[0], 1 - below[1])
    thresholds = np.concatenate([[0], (values[:-1] + values[1:]) / 2, [np.inf]])
    return float(thresholds[np.flatnonzero(np.isclose(costs, costs.min(), atol=0))[-1]])
