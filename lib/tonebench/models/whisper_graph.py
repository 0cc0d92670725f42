"""Whisper's encoder in int8, written straight from its weights and kept in the cache.

Neither the decoder nor a float32 copy of the encoder is ever loaded.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from safetensors import safe_open

from tonebench.errors import InputError
from tonebench.models.checkpoint import Checkpoint, read_weights_file
from tonebench.models.graph import Graph, TransformerLayer, cached_session
from tonebench.models.hardware import Hardware
from tonebench.models.int8 import INT8_RECIPE
from tonebench.models.log_mel import SAMPLES_PER_FRAME, LogMel
from tonebench.models.moments import Moments
from tonebench.progress import Bar

_NORM_EPSILON = 1e-5
_PROJECTIONS = ("q", "k", "v", "out")


class _Stored:
    """One module of a checkpoint's encoder. Its weights are read only when they are asked for."""

    eps = _NORM_EPSILON

    def __init__(self, read: Callable[[str], torch.Tensor], name: str) -> None:
        self._read = read
        self._name = name

    @property
    def weight(self) -> torch.Tensor:
        return self._read(f"{self._name}.weight")

    @property
    def bias(self) -> torch.Tensor | None:
        return None if self._name.endswith("k_proj") else self._read(f"{self._name}.bias")


def _weight_reader(checkpoint: Checkpoint) -> Callable[[str], torch.Tensor]:
    """Return a function from a name within the encoder to that tensor in float32."""
    readers: dict[str, Callable[[], torch.Tensor]] = {}
    for path in checkpoint.weights_files():
        if path.suffix == ".safetensors":
            file = safe_open(path, "pt")
            readers |= {name: partial(file.get_tensor, name) for name in list(file.keys())}
        else:
            readers |= {name: tensor.detach for name, tensor in read_weights_file(path).items()}

    def read(name: str) -> torch.Tensor:
        reader = readers.get(f"model.encoder.{name}") or readers.get(f"encoder.{name}")
        if reader is None:
            raise InputError(
                f"The model {checkpoint.name} lacks some of its weights, such as encoder.{name}. "
                "They would be random, so it cannot be scored."
            )
        return reader().float()

    return read


def add_whisper_encoder(
    graph: Graph,
    checkpoint: Checkpoint,
    *,
    kept_frames: str | None = None,
    attention_bias: str | None = None,
) -> list[str]:
    """Add Whisper's encoder to a graph, and return its hidden states.

    The graph's input is a log-mel spectrogram of any length up to 30 s. The options name further
    inputs: the only frames that the transformer is to see, and what is added to the scores of
    attention.
    """
    config = checkpoint.config()
    module = partial(_Stored, _weight_reader(checkpoint))
    x = graph.INPUT
    for name, stride in (("conv1", 1), ("conv2", 2)):
        conv = module(name)
        assert conv.bias is not None
        x = graph.node("Conv", x, conv.weight, conv.bias, pads=[1, 1], strides=[stride])
        x = graph.node("Gelu", x)
    x = graph.node("Transpose", x, perm=[0, 2, 1])
    frames = graph.node("Shape", x, start=1, end=2)
    x = graph.node("Add", x, graph.node("Slice", module("embed_positions").weight, [0], frames))
    if kept_frames:
        x = graph.node("Gather", x, kept_frames, axis=1)

    layers = []
    for number in range(config["encoder_layers"]):
        prefix = f"layers.{number}"
        layers.append(
            TransformerLayer(
                projections=[module(f"{prefix}.self_attn.{name}_proj") for name in _PROJECTIONS],
                heads=config["encoder_attention_heads"],
                attention_norm=module(f"{prefix}.self_attn_layer_norm"),
                feed_forward_in=module(f"{prefix}.fc1"),
                feed_forward_out=module(f"{prefix}.fc2"),
                feed_forward_norm=module(f"{prefix}.final_layer_norm"),
            )
        )
    progress = Bar(layers, desc=f"Preparing {checkpoint.title} in int8", delay=1)
    hidden_states = graph.transformer(x, progress, norm_first=True, attention_bias=attention_bias)
    hidden_states[-1] = graph.layer_norm(hidden_states[-1], module("layer_norm"))
    return hidden_states


class Int8Whisper:
    """Pools the layers of one window at a time, which is run without padding."""

    def __init__(self, checkpoint: Checkpoint, hardware: Hardware) -> None:
        config = checkpoint.config()
        self.window_samples = config.get("max_source_positions", 1500) * SAMPLES_PER_FRAME
        self._log_mel = LogMel(config.get("num_mel_bins", 80), hardware)

        def build(graph: Graph) -> list[str]:
            return graph.moments(add_whisper_encoder(graph, checkpoint))

        with checkpoint.loading():
            self._session = cached_session({"whisper": checkpoint.revision, **INT8_RECIPE}, build)

    def __call__(self, window: np.ndarray) -> Moments:
        frames = math.ceil(len(window) / SAMPLES_PER_FRAME)
        mel = self._log_mel([window], torch.ones(1, 1, 2 * frames, dtype=torch.bool))
        mean, variance = self._session.run(None, {Graph.INPUT: mel.numpy()})
        return Moments(frames, mean[0], variance[0])
