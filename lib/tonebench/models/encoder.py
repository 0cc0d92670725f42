"""A frozen speech encoder as a feature extractor: every layer, pooled, from one pass.

torch is imported only once a clip has to be encoded, so a run from the cache does without it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib.metadata import version
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE
from tonebench.media.speech import trim_silence
from tonebench.models.batching import batches_by_length, split_into_windows
from tonebench.models.checkpoint import open_checkpoint
from tonebench.models.hardware import Hardware, choose_hardware, run_with_oom_retry
from tonebench.models.int8 import INT8_RECIPE, supports_int8
from tonebench.models.moments import Moments, combine_moments

if TYPE_CHECKING:
    from tonebench.models.networks import Wav2VecNetwork, WhisperNetwork

FAMILIES = ("whisper", "wav2vec2", "hubert", "wavlm")
MIN_SAMPLES = 400  # what one frame of any of these encoders spans

_RULES = 1  # raise this with any change that alters the features


class Encoder:
    """A `features.Extractor` whose vector is each layer's mean and standard deviation over time.

    By default it is exact: every layer of the whole clip, on this machine and not in int8.

    Args:
        model: A hub id or a folder.
        padded: Run Whisper on its usual 30 s of padding.
        revision: The hub's commit, if not the newest.
        hardware: Where to run. Only an encoder that is given this may go to Dask's workers.
        trim: Cut the silence from each clip's edges first.
        first_layer: The lowest layer in the vector. None leaves out Whisper's lowest third.
        depth: Layers above this one never run.
    """

    def __init__(
        self,
        model: str,
        padded: bool = False,
        revision: str | None = None,
        *,
        hardware: Hardware | None = None,
        trim: bool = False,
        first_layer: int | None = 0,
        depth: int | None = None,
    ) -> None:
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
        if first_layer is None:
            first_layer = config.get("encoder_layers", 0) // 3

        self._padded = padded
        self._trim = trim
        self.first_layer = first_layer
        self._depth = depth
        self._normalise = self._family != "whisper" and self._expects_normalised_audio()
        self.local_only = hardware is None
        self.hardware = hardware or replace(choose_hardware(), int8=False)
        self.batch_seconds = self.hardware.batch_seconds
        self._is_int8 = self.hardware.int8 and not padded and supports_int8(config)
        self.recipe = self._make_recipe()
        self._network: WhisperNetwork | Wav2VecNetwork | None = None
        self._pool_in_int8: Callable[[np.ndarray], Moments] | None = None
        self._window_samples = 0  # until it is loaded

    def _expects_normalised_audio(self) -> bool:
        name = self.checkpoint.name
        settings = self.checkpoint.preprocessor()
        if not settings:
            raise InputError(
                f"Found no preprocessor_config.json for {name}, so it is unknown whether the model "
                "expects normalised audio. Save the feature extractor beside the model."
            )
        rate = settings.get("sampling_rate", SAMPLE_RATE)
        if rate != SAMPLE_RATE:
            raise InputError(f"{name} expects audio at {rate} Hz. Only 16 kHz models can be used.")
        return bool(settings.get("do_normalize", True))

    def _make_recipe(self) -> dict[str, object]:
        recipe: dict[str, object] = {
            "family": self._family,
            "revision": self.checkpoint.revision,
            "padded": self._padded,
            "normalised": self._normalise,
            "device": self.hardware.kind,
            "precision": self.hardware.precision,
            "transformers": version("transformers"),
            "rules": _RULES,
        }
        if self._trim:
            recipe["trimmed"] = True
        if self.first_layer:
            recipe["first_layer"] = self.first_layer
        if self._depth:
            recipe["depth"] = self._depth
        if self._is_int8:
            recipe |= INT8_RECIPE
        return recipe

    def start(self) -> AbstractContextManager[Executor]:
        """Load the weights, and return the threads to call this from."""
        self._load()
        return self.hardware.thread_pool(one_per_core=self._is_int8)

    def _load(self) -> None:
        if self._window_samples:
            return
        if self._is_int8 and self._family == "whisper":
            from tonebench.models.whisper_graph import Int8Whisper

            self._pool_in_int8 = Int8Whisper(self.checkpoint, self.hardware)
            self._window_samples = self._pool_in_int8.window_samples
            return
        network = self.network()
        if self._is_int8 and hasattr(network, "quantise"):
            self._pool_in_int8 = network.quantise()
        self._window_samples = network.window_samples

    def network(self) -> WhisperNetwork | Wav2VecNetwork:
        """Return the PyTorch network, which is loaded on first use."""
        from tonebench.models.networks import Wav2VecNetwork, WhisperNetwork

        if self._network is not None:
            return self._network
        if self._family == "whisper":
            self._network = WhisperNetwork(self.checkpoint, self.hardware, self._padded)
        else:
            self._network = Wav2VecNetwork(self.checkpoint, self.hardware, self._normalise)
        if self._depth:
            del self._network.layers[self._depth :]
        return self._network

    def batches(self, windows: list[np.ndarray]) -> Iterator[list[int]]:
        """Yield the windows' positions in batches, or singly if the network cannot take padding."""
        network = self.network()
        costs = [network.batch_cost(len(window)) for window in windows]
        budget = self.batch_seconds * SAMPLE_RATE if network.can_pad else 0
        return batches_by_length(costs, budget)

    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        import torch

        self._load()
        if self._trim:
            clips = [trim_silence(clip) for clip in clips]
        max_samples = self._window_samples
        windows_by_clip = [split_into_windows(clip, MIN_SAMPLES, max_samples) for clip in clips]
        with torch.inference_mode():
            moments = self._pool([window for windows in windows_by_clip for window in windows])
        vectors = []
        for windows in windows_by_clip:
            clip_moments = list(islice(moments, len(windows)))
            vectors.append(combine_moments(clip_moments, self.first_layer))
        return vectors

    def _pool(self, windows: list[np.ndarray]) -> Iterator[Moments]:
        """Return each window's moments, in order."""
        if self._pool_in_int8:
            return iter([self._pool_in_int8(window) for window in windows])
        moments: dict[int, Moments] = {}
        for positions in self.batches(windows):
            batch = [windows[position] for position in positions]
            batch_moments = run_with_oom_retry(self._pool_batch, batch)
            moments.update(zip(positions, batch_moments, strict=True))
        return (moments[position] for position in range(len(windows)))

    def _pool_batch(self, batch: list[np.ndarray]) -> list[Moments]:
        hidden, pool = self.network().last_layer(batch, pool_lower_layers=True)
        pool.add(hidden)
        return pool.moments()
