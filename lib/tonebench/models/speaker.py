"""A vector for the voice in a clip: a speaker-verification model's, or one layer of an encoder."""

from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import torch

from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.batching import windows
from tonebench.models.checkpoint import Checkpoint, open_checkpoint
from tonebench.models.encoder import Encoder
from tonebench.models.features import Features
from tonebench.models.hardware import workers_hardware

_RULES = 1  # raise this with any change that alters an x-vector
_WINDOW_SAMPLES = 30 * SAMPLE_RATE
_DEFAULT_LAYER = 2  # later layers learn the words, and lose the voice


class XVectors:
    batch_seconds = 30

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self._hardware = checkpoint, workers_hardware()
        self._loaded: tuple[Any, Any] | None = None
        self.recipe = {
            "family": "x-vector",
            "revision": checkpoint.revision,
            "precision": "float32",
            "transformers": version("transformers"),
            "rules": _RULES,
        }

    def start(self) -> AbstractContextManager[Executor]:
        from transformers import AutoModelForAudioXVector

        if self._loaded is None:
            needed = ("wav", "unispeech", "data2vec", "projector", "tdnn", "feature_extractor")
            model = self._checkpoint.load(AutoModelForAudioXVector, needed)
            self._loaded = model.to(self._hardware.device), self._checkpoint.load_front_end(False)
        return self._hardware.workers()

    @torch.inference_mode()
    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        """One window at a time, since group norm would take in any padding."""
        return [
            np.mean([self._embedded(w) for w in windows(clip, 0, _WINDOW_SAMPLES)], axis=0)
            for clip in clips
        ]

    def _embedded(self, window: np.ndarray) -> np.ndarray:
        assert self._loaded
        model, front_end = self._loaded
        samples = front_end(window, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_values
        return model(samples.to(self._hardware.device)).embeddings[0].cpu().numpy()


class SpeakerEncoder:
    """From `MODEL`, or `MODEL+layer=N`."""

    def __init__(self, written: str) -> None:
        model, has_layer, layer = written.partition("+layer=")
        checkpoint = open_checkpoint(model)
        config, self.title = checkpoint.config(), checkpoint.title
        self.layer: int | None = None
        if not has_layer and str(config.get("architectures")).count("ForXVector"):
            self._features = Features(XVectors(checkpoint), "SpeakerEncoder")
            return
        layers = config.get("encoder_layers") or config.get("num_hidden_layers", 0)
        if has_layer and not (layer.isdecimal() and int(layer) <= layers):
            raise InputError(f"{self.title} has the layers 0 to {layers}, and not {layer!r}.")
        self.layer = int(layer) if has_layer else min(_DEFAULT_LAYER, layers)
        self.title, self._depth = f"{self.title}+layer={self.layer}", min(self.layer + 1, layers)
        hardware = replace(workers_hardware(), int8=False)
        encoder = Encoder(model, hardware=hardware, trims=True, depth=self._depth)
        self._features = Features(encoder, "SpeakerEncoder")

    def embed(self, clips: pd.DataFrame) -> np.ndarray:
        vectors = self._features.matrix(clips).astype(float)
        if self.layer is None:
            return vectors
        return vectors.reshape(len(clips), self._depth + 1, 2, -1)[:, self.layer, 0].copy()

    def provenance(self) -> dict[str, Any]:
        return {"model": self.title} | self._features.provenance()
