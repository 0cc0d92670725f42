"""A frozen speech encoder as a feature extractor: every layer, pooled, from one pass."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from importlib.metadata import version

import numpy as np
import torch

from tonebench.engine.batching import batches_by_length, windows
from tonebench.engine.hardware import choose_hardware
from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.checkpoint import open_checkpoint
from tonebench.models.pooling import Moments, clip_vector
from tonebench.models.wav2vec import Wav2VecNetwork
from tonebench.models.whisper import WhisperNetwork

FAMILIES = ("whisper", "wav2vec2", "hubert", "wavlm")
SHORTEST_SAMPLES = 400  # what one frame of any of these encoders spans
_RULES = 1  # raise this with any change that alters the features


class Encoder:
    def __init__(self, model: str, padded: bool = False, revision: str | None = None) -> None:
        self.checkpoint = open_checkpoint(model, revision)
        config = self.checkpoint.config()
        self._family = config.get("model_type")
        if self._family not in FAMILIES:
            raise InputError(
                f"{model} is a model of type {self._family!r}. This needs a speech encoder: "
                f"{', '.join(FAMILIES)}."
            )
        if padded and self._family != "whisper":
            raise InputError(f"Only Whisper pads its input, so +padded does not apply to {model}.")
        self._padded = padded
        self._normalise = self._family != "whisper" and self._expects_normalised_audio()
        self.hardware = choose_hardware()
        self._network: WhisperNetwork | Wav2VecNetwork | None = None
        self.batch_seconds = self.hardware.batch_seconds
        self.recipe = {
            "family": self._family,
            "revision": self.checkpoint.revision,
            "padded": padded,
            "normalised": self._normalise,
            "device": self.hardware.kind,
            "precision": self.hardware.precision,
            "transformers": version("transformers"),
            "rules": _RULES,
        }

    def _expects_normalised_audio(self) -> bool:
        settings, name = self.checkpoint.preprocessor(), self.checkpoint.name
        if not settings:
            raise InputError(
                f"Found no preprocessor_config.json for {name}, so it is unknown whether the model "
                "expects normalised audio. Save the feature extractor beside the model."
            )
        if (rate := settings.get("sampling_rate", SAMPLE_RATE)) != SAMPLE_RATE:
            raise InputError(f"{name} expects audio at {rate} Hz. Only 16 kHz models can be used.")
        return bool(settings.get("do_normalize", True))

    def start(self) -> AbstractContextManager[Executor]:
        self.network()
        return self.hardware.workers()

    def network(self) -> WhisperNetwork | Wav2VecNetwork:
        if self._network is None and self._family == "whisper":
            self._network = WhisperNetwork(self.checkpoint, self.hardware, self._padded)
        elif self._network is None:
            self._network = Wav2VecNetwork(self.checkpoint, self.hardware, self._normalise)
        return self._network

    def batches(self, pieces: list[np.ndarray]) -> Iterator[list[int]]:
        network = self.network()
        costs = [network.batch_cost(len(piece)) for piece in pieces]
        return batches_by_length(costs, self.batch_seconds * SAMPLE_RATE * network.can_pad)

    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        network = self.network()
        per_clip = [windows(clip, SHORTEST_SAMPLES, network.window_samples) for clip in clips]
        pieces = [window for clip in per_clip for window in clip]
        pooled: dict[int, Moments] = {}
        with torch.inference_mode():
            for batch in self.batches(pieces):
                hidden, pool = network.last_layer([pieces[i] for i in batch], pooling=True)
                pool.add(hidden)
                pooled.update(zip(batch, pool.moments(), strict=True))
        in_order = (pooled[position] for position in range(len(pieces)))
        return [clip_vector([next(in_order) for _ in clip]) for clip in per_clip]
