"""A speech encoder under DeepDialogue's classification head, which is trained with it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.batching import batches_by_length, split_into_windows
from tonebench.models.encoder import MIN_SAMPLES, Encoder

_HIDDEN_WIDTH = 128
_DROPOUT = 0.1
_MASKED_SHARE = 0.15
_MIN_SECONDS = 0.1  # what a tiny clip counts as in a batch
_VALIDATION_BATCH_SECONDS = 120
_MAX_SECONDS_IN_MEMORY = 15_000  # about 1 GB; more audio than that is decoded again in each epoch


class EncoderClassifier(nn.Module):
    """An encoder, `body`, and a new `head` on the mean of its last layer.

    Clips are encoded in windows of up to `seconds`. If `masks` is set, training hides random
    bands and moments of the input, as in SpecAugment.
    """

    masks = False

    def __init__(self, encoder: Encoder, classes: int, seconds: float, seed: int = 0) -> None:
        super().__init__()
        self._encoder = encoder
        self._network = encoder.network()
        self.window_samples = round(seconds * SAMPLE_RATE)
        self.body = self._network.body
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            self.head = nn.Sequential(
                *_hidden_layer(self._network.width),
                *_hidden_layer(_HIDDEN_WIDTH),
                nn.Linear(_HIDDEN_WIDTH, classes),
            )
        self.to(encoder.hardware.device).eval()

    def forward(self, clips: list[np.ndarray]) -> torch.Tensor:
        """Return each clip's logits, from what is pooled over all of its frames."""
        self._network.mask_input = _mask if self.masks and self.training else None
        windows_by_clip = [
            split_into_windows(clip, MIN_SAMPLES, self.window_samples) for clip in clips
        ]
        windows = [window for windows in windows_by_clip for window in windows]
        pooled: dict[int, torch.Tensor] = {}
        for positions in self._encoder.batches(windows):
            batch = self._pool_windows([windows[position] for position in positions])
            pooled.update(zip(positions, batch, strict=True))
        in_order = torch.stack([pooled[position] for position in range(len(windows))])
        by_clip = in_order.split([len(windows) for windows in windows_by_clip])
        return self.head(torch.stack([self._combine(own) for own in by_clip]))

    @torch.no_grad()
    def unstandardise(self, mean: np.ndarray, deviation: np.ndarray) -> None:
        """Make a head that was trained on standardised ratings answer in their own units."""
        last = self.head[-1]
        assert isinstance(last, nn.Linear)
        factors = last.bias.new_tensor(deviation)
        last.weight *= factors[:, None]
        last.bias.copy_(last.bias * factors + last.bias.new_tensor(mean))

    def _pool_windows(self, windows: list[np.ndarray]) -> torch.Tensor:
        hidden, pool = self._network.last_layer(windows)
        return pool.mean(hidden)[:, 0]

    def _combine(self, pooled: torch.Tensor) -> torch.Tensor:
        """Pool a clip's windows, which are of equal length, and so of equal weight."""
        return pooled.mean(dim=0)


def _mask(batch: torch.Tensor) -> torch.Tensor:
    """Hide a band and a stretch of time in each input, each up to `_MASKED_SHARE` of it."""
    from torchaudio.functional import mask_along_axis_iid

    for axis in (1, 2):
        widest = round(_MASKED_SHARE * batch.shape[axis])
        batch = mask_along_axis_iid(batch, widest, mask_value=0.0, axis=axis)
    return batch


def _hidden_layer(inputs: int) -> list[nn.Module]:
    return [
        nn.Linear(inputs, _HIDDEN_WIDTH),
        nn.LayerNorm(_HIDDEN_WIDTH),
        nn.GELU(),
        nn.Dropout(_DROPOUT),
    ]


def freeze(encoder: Encoder, layers: int) -> None:
    """Stop training the convolutional front end, and that many transformer layers above it."""
    network = encoder.network()
    for module in (*network.front_end, *network.layers[:layers]):
        module.requires_grad_(requires_grad=False)


class ClipTask:
    """The audio of a `training.Task`. A subclass adds what is to be learnt from it.

    Args:
        module: The network to train. A training clip is cut to one of its windows.
        clips: Each clip's id and seconds.
        read: Gives the samples of the clip at a position.
        training: How many of the first clips are trained on. The rest are for validation.
    """

    def __init__(
        self,
        module: EncoderClassifier,
        clips: Sequence[tuple[str, float]],
        read: Callable[[int], np.ndarray],
        training: int,
    ) -> None:
        self.module: nn.Module = module
        self._max_samples = module.window_samples
        durations = [max(seconds, _MIN_SECONDS) for _, seconds in clips]
        max_seconds = self._max_samples / SAMPLE_RATE
        self.ids: Sequence[str] = [clip_id for clip_id, _ in clips[:training]]
        self.seconds: Sequence[float] = [min(value, max_seconds) for value in durations[:training]]
        self._validation_seconds = durations[training:]
        self._read = cache(read) if sum(durations) < _MAX_SECONDS_IN_MEMORY else read

    def training_audio(self, positions: list[int]) -> list[np.ndarray]:
        return [self._read(position)[: self._max_samples] for position in positions]

    def validation_batches(self) -> Iterator[tuple[list[int], list[np.ndarray]]]:
        """Yield the positions and the whole audio of some validation clips at a time."""
        for batch in batches_by_length(self._validation_seconds, _VALIDATION_BATCH_SECONDS):
            positions = [len(self.ids) + offset for offset in batch]
            yield positions, [self._read(position) for position in positions]


class ClassificationTask(ClipTask):
    """Labelled clips as a `training.Task`. `labels` has each clip's class number."""

    metric = "accuracy"

    def __init__(
        self,
        module: EncoderClassifier,
        clips: Sequence[tuple[str, float]],
        labels: Sequence[int],
        read: Callable[[int], np.ndarray],
        training: int,
    ) -> None:
        super().__init__(module, clips, read, training)
        self._labels = torch.tensor(labels)

    def start_batch(self, passes: list[list[int]]) -> None:
        """Each clip has a loss of its own, so the passes share nothing."""

    def losses(self, positions: list[int]) -> tuple[torch.Tensor, int]:
        """Return the loss of each of these training clips, and how many of them are right."""
        return self._score(self.training_audio(positions), positions)

    def validate(self) -> tuple[float, float]:
        """Return the mean loss and the accuracy on the validation clips, which are not cut."""
        total_loss = 0.0
        total_correct = 0
        for positions, audio in self.validation_batches():
            losses, correct = self._score(audio, positions)
            total_loss += float(losses.sum())
            total_correct += correct
        n_clips = len(self._validation_seconds)
        return total_loss / n_clips, total_correct / n_clips

    def _score(self, audio: list[np.ndarray], positions: list[int]) -> tuple[torch.Tensor, int]:
        logits = self.module(audio)
        labels = self._labels[positions].to(logits.device)
        correct = int((logits.argmax(dim=1) == labels).sum())
        return functional.cross_entropy(logits, labels, reduction="none"), correct
