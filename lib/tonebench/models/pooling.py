"""Means and standard deviations over time, which ignore padding and add up across windows."""

from typing import NamedTuple

import numpy as np
import torch


class Moments(NamedTuple):
    frames: int
    mean: np.ndarray  # layers × width
    variance: np.ndarray


class LayerPool:
    """Pools each layer of a padded batch as it is computed, so that no layer has to be kept."""

    def __init__(self, frames: list[int], device: torch.device) -> None:
        self._frames = frames
        lengths = torch.tensor(frames, device=device)[:, None]
        self.mask = torch.arange(max(frames), device=device) < lengths
        self._weights = (self.mask / lengths)[:, None, :]
        self._layers: list[torch.Tensor] = []

    def mean(self, hidden: torch.Tensor) -> torch.Tensor:
        with torch.autocast(hidden.device.type, enabled=False):
            return self._weights @ hidden[:, : self.mask.shape[1]].float()

    def add(self, hidden: torch.Tensor) -> None:
        mean = self.mean(hidden)
        variance = self.mean((hidden - mean).square_())
        self._layers.append(torch.cat([mean, variance], dim=1))

    def moments(self) -> list[Moments]:
        pooled = torch.stack(self._layers, dim=2).cpu().numpy()
        return [Moments(n, *clip) for n, clip in zip(self._frames, pooled, strict=True)]


def clip_vector(windows: list[Moments], first_layer: int = 0) -> np.ndarray:
    """Each layer's mean and standard deviation over all frames of a clip's windows."""
    weights = [window.frames for window in windows]
    mean = np.average([window.mean for window in windows], axis=0, weights=weights)
    spreads = [window.variance + (window.mean - mean) ** 2 for window in windows]
    deviation = np.sqrt(np.average(spreads, axis=0, weights=weights))
    return np.stack([mean, deviation], axis=1)[first_layer:].ravel()
