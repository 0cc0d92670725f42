"""A frozen speech encoder as a feature extractor: every layer, pooled, from one pass."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import torch

from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE
from tonebench.media.speech import trim_silence
from tonebench.models.batching import batches_by_length, windows
from tonebench.models.checkpoint import open_checkpoint
from tonebench.models.graph import INT8, can_hold
from tonebench.models.hardware import Hardware, choose_hardware, in_halves
from tonebench.models.pooling import Moments, clip_vector
from tonebench.models.wav2vec import Wav2VecNetwork
from tonebench.models.whisper import WhisperNetwork

FAMILIES = ("whisper", "wav2vec2", "hubert", "wavlm")
SHORTEST_SAMPLES = 400  # what one frame of any of these encoders spans
_RULES = 1  # raise this with any change that alters the features


class Encoder:
    def __init__(
        self,
        model: str,
        padded: bool = False,
        revision: str | None = None,
        *,
        hardware: Hardware | None = None,
        trims: bool = False,
        first_layer: int | None = 0,
        depth: int | None = None,
    ) -> None:
        """By default it is exact: every layer of the whole clip, on this machine and not in int8.

        With `first_layer` None, Whisper's lowest third is left out. Layers above `depth` never run.
        """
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
        self.hardware = hardware or replace(choose_hardware(), int8=False)
        self.stays_here, self._trims, self._depth = hardware is None, trims, depth
        self._is_int8 = self.hardware.int8 and not padded and can_hold(config)
        self._quantised: Callable[[np.ndarray], Moments] | None = None
        self._first_layer = (
            config.get("encoder_layers", 0) // 3 if first_layer is None else first_layer
        )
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
        self.recipe |= {"trimmed": True} if trims else {}
        self.recipe |= {"first_layer": self._first_layer} if self._first_layer else {}
        self.recipe |= {"depth": depth} if depth else {}
        self.recipe |= INT8 if self._is_int8 else {}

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
        self._load()
        return self.hardware.workers(one_a_core=self._is_int8)

    def _load(self) -> None:
        network = self.network()
        if self._is_int8 and self._quantised is None:
            self._quantised = network.quantised()

    def network(self) -> WhisperNetwork | Wav2VecNetwork:
        if self._network is not None:
            return self._network
        if self._family == "whisper":
            self._network = WhisperNetwork(self.checkpoint, self.hardware, self._padded)
        else:
            self._network = Wav2VecNetwork(self.checkpoint, self.hardware, self._normalise)
        if self._depth:
            del self._network.layers[self._depth :]
        return self._network

    def batches(self, pieces: list[np.ndarray]) -> Iterator[list[int]]:
        network = self.network()
        costs = [network.batch_cost(len(piece)) for piece in pieces]
        return batches_by_length(costs, self.batch_seconds * SAMPLE_RATE * network.can_pad)

    @torch.inference_mode()
    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        self._load()
        heard = map(trim_silence, clips) if self._trims else clips
        per_clip = [
            windows(clip, SHORTEST_SAMPLES, self.network().window_samples) for clip in heard
        ]
        pieces = [window for clip in per_clip for window in clip]
        in_order = map(self._quantised, pieces) if self._quantised else self._batched(pieces)
        return [clip_vector([next(in_order) for _ in clip], self._first_layer) for clip in per_clip]

    def _batched(self, pieces: list[np.ndarray]) -> Iterator[Moments]:
        pooled: dict[int, Moments] = {}
        for batch in self.batches(pieces):
            found = in_halves(self._pooled, [pieces[position] for position in batch])
            pooled.update(zip(batch, found, strict=True))
        return (pooled[position] for position in range(len(pieces)))

    def _pooled(self, batch: list[np.ndarray]) -> list[Moments]:
        hidden, pool = self.network().last_layer(batch, pooling=True)
        pool.add(hidden)
        return pool.moments()
