"""A speech encoder under DeepDialogue's head, which is trained with it."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.batching import batches_by_length, windows
from tonebench.models.encoder import SHORTEST_SAMPLES, Encoder

_HIDDEN, _DROPOUT = 128, 0.1
_KEPT_AUDIO_SECONDS = 15_000  # about 1 GB; more than that is decoded again in each epoch


class EncoderClassifier(nn.Module):
    def __init__(self, encoder: Encoder, classes: int, seconds: float, seed: int = 0) -> None:
        super().__init__()
        self._network, self._batches = encoder.network(), encoder.batches
        self.window_samples = round(seconds * SAMPLE_RATE)
        self.body = self._network.body
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            blocks = [
                (nn.Linear(width, _HIDDEN), nn.LayerNorm(_HIDDEN), nn.GELU(), nn.Dropout(_DROPOUT))
                for width in (self._network.width, _HIDDEN)
            ]
            self.head = nn.Sequential(*blocks[0], *blocks[1], nn.Linear(_HIDDEN, classes))
        self.to(encoder.hardware.device).eval()

    def forward(self, clips: list[np.ndarray]) -> torch.Tensor:
        """Logits from the last layer's mean over all of a clip's own frames."""
        per_clip = [windows(clip, SHORTEST_SAMPLES, self.window_samples) for clip in clips]
        pieces = [window for clip in per_clip for window in clip]
        pooled: dict[int, torch.Tensor] = {}
        for batch in self._batches(pieces):
            hidden, pool = self._network.last_layer([pieces[place] for place in batch])
            pooled.update(zip(batch, pool.mean(hidden)[:, 0], strict=True))
        means = torch.stack([pooled[place] for place in range(len(pieces))])
        # A clip's windows are of equal length, and so of equal weight.
        parts = means.split(list(map(len, per_clip)))
        return self.head(torch.stack([part.mean(dim=0) for part in parts]))


def freeze(encoder: Encoder, layers: int) -> None:
    """The convolutional front end, and that many transformer layers above it."""
    network = encoder.network()
    for part in (*network.front_end, *network.layers[:layers]):
        part.requires_grad_(requires_grad=False)


class Examples:
    """Labelled clips as a `training.Task`. The first `training` of them are trained on."""

    def __init__(
        self,
        module: EncoderClassifier,
        clips: Sequence[tuple[str, float, int]],  # each one's id, seconds and class number
        read: Callable[[int], np.ndarray],
        training: int,
    ) -> None:
        self.module: nn.Module = module
        self._longest, self._gold = module.window_samples, torch.tensor([c[2] for c in clips])
        self._all_seconds = [max(seconds, 0.1) for _, seconds, _ in clips]
        self.ids: Sequence[str] = [clip[0] for clip in clips[:training]]
        self.seconds: Sequence[float] = [
            min(seconds, self._longest / SAMPLE_RATE) for seconds in self._all_seconds[:training]
        ]
        self._read = cache(read) if sum(self._all_seconds) < _KEPT_AUDIO_SECONDS else read

    def losses(self, positions: list[int]) -> tuple[torch.Tensor, int]:
        return self._graded([self._read(p)[: self._longest] for p in positions], positions)

    def validate(self) -> tuple[float, float]:
        first, loss, right = len(self.ids), 0.0, 0
        for places in batches_by_length(self._all_seconds[first:], 120):
            positions = [first + place for place in places]
            losses, hits = self._graded(list(map(self._read, positions)), positions)
            loss, right = loss + float(losses.sum()), right + hits
        return loss / (len(self._gold) - first), right / (len(self._gold) - first)

    def _graded(self, audio: list[np.ndarray], positions: list[int]) -> tuple[torch.Tensor, int]:
        logits = self.module(audio)
        gold = self._gold[positions].to(logits.device)
        hits = int((logits.argmax(dim=1) == gold).sum())
        return functional.cross_entropy(logits, gold, reduction="none"), hits
