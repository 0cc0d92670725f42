"""The base of finished models that turn a clip into a score for each class, or into ratings."""

from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
import soxr
import torch

from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.batching import split_into_windows
from tonebench.models.checkpoint import Checkpoint
from tonebench.models.hardware import choose_worker_hardware

MAX_WINDOW_SECONDS = 30

_MIN_WINDOW_SECONDS = 0.1


class AudioModel:
    """A `features.Extractor` whose vector has the model's output for each of its `labels`.

    A subclass reads the checkpoint's configuration in `__init__`, where it adds to `recipe`, and
    defines `load` and `run`.

    Attributes:
        labels: The names of the classes or the ratings, in the order of the outputs.
        gives_ratings: Whether the outputs are quantities, such as arousal, and not probabilities.
        sample_rate: The rate of the windows that `run` takes. `load` may change it.
        max_samples: The length of the longest window. `load` may change it.
    """

    batch_seconds = 30
    gives_ratings = False
    sample_rate = SAMPLE_RATE
    max_samples = MAX_WINDOW_SECONDS * SAMPLE_RATE

    def __init__(self, checkpoint: Checkpoint, labels: list[str], mixed_precision: bool) -> None:
        self.checkpoint = checkpoint
        self.labels = labels
        self.hardware = choose_worker_hardware()
        if not mixed_precision:
            self.hardware = replace(self.hardware, precision="float32")
        self.recipe: dict[str, object] = {
            "family": "classifier",
            "revision": checkpoint.revision,
            "device": self.hardware.kind,
            "precision": self.hardware.precision,
        }
        self._is_loaded = False

    def load(self) -> None:
        """Load the weights onto the device, and refuse a checkpoint that would leave any random."""
        raise NotImplementedError

    def run(self, window: np.ndarray) -> torch.Tensor:
        """Return the outputs for one window of samples."""
        raise NotImplementedError

    def assumed_head(self) -> str | None:
        """Describe the head, if the checkpoint does not show all of how it works."""
        return None

    def start(self) -> AbstractContextManager[Executor]:
        """Load the weights, and return the threads to call this from."""
        if not self._is_loaded:
            self.load()
            self._is_loaded = True
        return self.hardware.thread_pool()

    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        with torch.inference_mode(), self.hardware.autocast():
            return [self._mean_over_windows(clip) for clip in clips]

    def _mean_over_windows(self, clip: np.ndarray) -> np.ndarray:
        """Windows run one at a time, since padding changes what these heads pool."""
        if self.sample_rate != SAMPLE_RATE:
            clip = soxr.resample(clip, SAMPLE_RATE, self.sample_rate)
        min_samples = round(_MIN_WINDOW_SECONDS * self.sample_rate)
        windows = split_into_windows(clip, min_samples, self.max_samples)
        outputs = torch.stack([self.run(window) for window in windows]).mean(dim=0)
        if len(outputs) != len(self.labels):
            raise InputError(
                f"{self.checkpoint.name} has {len(outputs)} outputs and {len(self.labels)} labels."
            )
        return outputs.cpu().numpy()
