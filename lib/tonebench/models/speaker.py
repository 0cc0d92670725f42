"""A vector for the voice in a clip: a speaker-verification model's, or one layer of an encoder."""

from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pandas as pd
import torch

from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.batching import split_into_windows
from tonebench.models.checkpoint import Checkpoint, count_layers, open_checkpoint
from tonebench.models.encoder import Encoder
from tonebench.models.features import Features
from tonebench.models.hardware import choose_worker_hardware

_RULES = 1  # raise this with any change that alters an x-vector
_WINDOW_SAMPLES = 30 * SAMPLE_RATE
_MIN_SAMPLES = 5600  # what its time-delay layers need to give a few frames
_DEFAULT_LAYER = 2  # later layers learn the words, and lose the voice
_XVECTOR_WEIGHTS = ("wav", "unispeech", "data2vec", "projector", "tdnn", "feature_extractor")
_PROGRESS_TITLE = "Voices"


class XVectors:
    """A `features.Extractor` whose vector is a speaker-verification model's embedding."""

    batch_seconds = 30

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._hardware = choose_worker_hardware()
        self._is_loaded = False
        self.recipe = {
            "family": "x-vector",
            "revision": checkpoint.revision,
            "precision": "float32",
            "transformers": version("transformers"),
            "rules": _RULES,
        }

    def start(self) -> AbstractContextManager[Executor]:
        """Load the weights, and return the threads to call this from."""
        from transformers import AutoModelForAudioXVector

        if not self._is_loaded:
            model = self._checkpoint.load(AutoModelForAudioXVector, needed=_XVECTOR_WEIGHTS)
            self._feature_extractor = self._checkpoint.load_feature_extractor()
            self._model = model.to(self._hardware.device)
            self._is_loaded = True
        return self._hardware.thread_pool()

    @torch.inference_mode()
    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        vectors = []
        for clip in clips:
            windows = split_into_windows(clip, _MIN_SAMPLES, _WINDOW_SAMPLES)
            vectors.append(np.mean([self._embed(window) for window in windows], axis=0))
        return vectors

    def _embed(self, window: np.ndarray) -> np.ndarray:
        """Embed one window. This is never batched, since group norm would take in any padding."""
        inputs = self._feature_extractor(window, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        output = self._model(inputs.input_values.to(self._hardware.device))
        return output.embeddings[0].cpu().numpy()


class SpeakerEncoder:
    """Embeds voices with the model that `spec` names, as `MODEL` or `MODEL+layer=N`.

    A speaker-verification model gives its x-vector, and `layer` is then None. Any other encoder,
    or one whose layer is named, gives that layer's mean over time.
    """

    def __init__(self, spec: str) -> None:
        model, has_layer, layer = spec.partition("+layer=")
        checkpoint = open_checkpoint(model)
        config = checkpoint.config()
        self.title = checkpoint.title
        self.layer: int | None = None
        if not has_layer and "ForXVector" in str(config.get("architectures")):
            self._features = Features(XVectors(checkpoint), _PROGRESS_TITLE)
            return

        n_layers = count_layers(config)
        if has_layer and not (layer.isdecimal() and int(layer) <= n_layers):
            raise InputError(f"{self.title} has the layers 0 to {n_layers}, and not {layer!r}.")
        self.layer = int(layer) if has_layer else min(_DEFAULT_LAYER, n_layers)
        self.title += f"+layer={self.layer}"
        self._depth = min(self.layer + 1, n_layers)
        hardware = replace(choose_worker_hardware(), int8=False)
        encoder = Encoder(model, hardware=hardware, trim=True, depth=self._depth)
        self._features = Features(encoder, _PROGRESS_TITLE)

    def embed(self, clips: pd.DataFrame) -> np.ndarray:
        """Return a row for the voice in each clip."""
        vectors = self._features.matrix(clips).astype(float)
        if self.layer is None:
            return vectors
        # By clip, layer, mean or standard deviation, and width.
        statistics = vectors.reshape(len(clips), self._depth + 1, 2, -1)
        return statistics[:, self.layer, 0].copy()

    def provenance(self) -> dict[str, object]:
        """Return the model's title, with the provenance of its features."""
        return {"model": self.title, **self._features.provenance()}
