"""A speech encoder under the head of a probe, so that fine-tuning starts where the probe ends."""

import numpy as np
import torch
from torch import nn

from tonebench.media.speech import trim_silence
from tonebench.models.encoder import Encoder
from tonebench.models.encoder_classifier import EncoderClassifier

_EPSILON = 1e-8  # keeps the gradient of a square root finite


class _Standardise(nn.Module):
    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return (features - self.mean) / self.scale


class ProbeClassifier(EncoderClassifier):
    """A linear head on the mean and deviation of the encoder's layers from its `first_layer` up."""

    def __init__(self, encoder: Encoder, classes: int, seconds: float, seed: int = 0) -> None:
        super().__init__(encoder, classes, seconds, seed)
        layers = len(self._network.layers) + 1 - encoder.first_layer
        width = 2 * layers * self._network.width
        self.head = nn.Sequential(_Standardise(width), nn.Linear(width, classes))
        self.to(encoder.hardware.device).eval()

    def start_from(self, weights: np.ndarray, features: np.ndarray) -> None:
        """Take a probe's weights, whose last row is the biases, and its training features."""
        mean = features.mean(axis=0, dtype=float)
        scale = features.std(axis=0, dtype=float).clip(min=_EPSILON)
        state = {
            "0.mean": mean,
            "0.scale": scale,
            "1.weight": (weights[:-1] * scale[:, None]).T,
            "1.bias": weights[-1] + mean @ weights[:-1],
        }
        self.head.load_state_dict({name: torch.tensor(array) for name, array in state.items()})

    def forward(self, clips: list[np.ndarray]) -> torch.Tensor:
        return super().forward([trim_silence(clip) for clip in clips])

    def _pool_windows(self, windows: list[np.ndarray]) -> torch.Tensor:
        hidden, pool = self._network.last_layer(windows, pool_lower_layers=True)
        pool.add(hidden)
        return pool.stacked()[:, :, self._encoder.first_layer :]

    def _combine(self, pooled: torch.Tensor) -> torch.Tensor:
        means, variances = pooled.unbind(dim=1)
        mean = means.mean(dim=0)
        variance = (variances + (means - mean) ** 2).mean(dim=0)
        return torch.stack([mean, (variance + _EPSILON).sqrt()], dim=1).flatten()
