"""The networks behind `Encoder`: Whisper, and wav2vec 2.0 with its relatives HuBERT and WavLM.

Both classes offer the same attributes and methods. Each runs a padded batch without letting the
padding change a clip, and pools its layers over time as they are computed.
"""

from __future__ import annotations

import math
import threading
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.checkpoint import Checkpoint
from tonebench.models.graph import Graph, TransformerLayer
from tonebench.models.hardware import Hardware

if TYPE_CHECKING:
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

SAMPLES_PER_FRAME = 320  # of Whisper's encoder, whose frame is two of the spectrogram's

_FFT_SAMPLES = 400
_HOP_SAMPLES = 160
_WAV2VEC_PARTS = ("feature_extractor", "feature_projection", "encoder")

_Masking = Callable[[torch.Tensor], torch.Tensor]  # of a batch × features × time


class Moments(NamedTuple):
    """Each layer's mean and variance over the frames of one window."""

    frames: int
    mean: np.ndarray  # layers × width
    variance: np.ndarray


class LayerPool:
    """Pools each layer of a padded batch as it is computed, so that no layer has to be kept."""

    def __init__(self, frames: list[int], device: torch.device) -> None:
        """`frames` is each window's length before padding."""
        self._frames = frames
        lengths = torch.tensor(frames, device=device)[:, None]
        self.mask = torch.arange(max(frames), device=device) < lengths  # false for padding
        self._weights = (self.mask / lengths)[:, None, :]
        self._layers: list[torch.Tensor] = []

    def mean(self, hidden: torch.Tensor) -> torch.Tensor:
        """Average over time without the padding, in float32: windows × 1 × width."""
        with torch.autocast(hidden.device.type, enabled=False):
            return self._weights @ hidden[:, : self.mask.shape[1]].float()

    def add(self, hidden: torch.Tensor) -> None:
        """Record the mean and the variance of the next layer."""
        mean = self.mean(hidden)
        variance = self.mean((hidden - mean).square_())
        self._layers.append(torch.cat([mean, variance], dim=1))

    def stacked(self) -> torch.Tensor:
        """Return what was recorded, by window, mean or variance, layer and width."""
        return torch.stack(self._layers, dim=2)

    def moments(self) -> list[Moments]:
        """Return each window's moments in all the layers that were added."""
        pooled = self.stacked().cpu().numpy()
        return [
            Moments(frames, mean, variance)
            for frames, (mean, variance) in zip(self._frames, pooled, strict=True)
        ]


class WhisperNetwork:
    """Whisper's encoder, run on a clip's frames alone or, if `padded`, on the usual 30 s."""

    can_pad = True
    mask_input: _Masking | None = None  # set while it is trained with masks

    def __init__(self, checkpoint: Checkpoint, hardware: Hardware, padded: bool) -> None:
        from transformers import WhisperFeatureExtractor, WhisperModel

        model = checkpoint.load(WhisperModel, needed=("encoder.",), decoder_layers=0)
        self._encoder = model.encoder.to(hardware.device)
        self._encoder.embed_positions.requires_grad_(requires_grad=False)  # fixed sinusoids
        self._hardware = hardware
        self._padded = padded
        self.body = torch.nn.ModuleDict({"encoder": self._encoder})
        self.front_end = [self._encoder.conv1, self._encoder.conv2]
        self.layers = self._encoder.layers
        self.width = model.config.d_model
        self.window_samples = model.config.max_source_positions * SAMPLES_PER_FRAME
        filters = WhisperFeatureExtractor(feature_size=model.config.num_mel_bins).mel_filters
        self._mel_filters = torch.tensor(filters.T, dtype=torch.float32, device=hardware.device)
        self._hann = torch.hann_window(_FFT_SAMPLES, device=hardware.device)

    def batch_cost(self, samples: int) -> int:
        """Return how many samples a window of this length takes up in a batch."""
        return self.window_samples if self._padded else samples

    def last_layer(
        self, windows: list[np.ndarray], pool_lower_layers: bool = False
    ) -> tuple[torch.Tensor, LayerPool]:
        """Run a batch, and return its last hidden state with a pool that knows its padding."""
        encoder = self._encoder
        frames = [math.ceil(len(window) / SAMPLES_PER_FRAME) for window in windows]
        pool = LayerPool(frames, self._hann.device)
        mask = pool.mask
        if self._padded:
            mask = mask.new_ones(len(windows), self.window_samples // SAMPLES_PER_FRAME)
        mel_mask = mask.repeat_interleave(2, dim=1)[:, None, :]
        mel = self._log_mel(windows, mel_mask)
        if self.mask_input:
            mel = self.mask_input(mel)
        attention_mask = None if mask.all() else mask[:, None, None, :]
        with self._hardware.autocast():
            # Zeroing the padding before each convolution gives a clip the edge it has alone.
            hidden = functional.gelu(encoder.conv1(mel * mel_mask)) * mel_mask
            hidden = functional.gelu(encoder.conv2(hidden)).transpose(1, 2).contiguous()
            hidden = hidden + encoder.embed_positions.weight[: hidden.shape[1]]
            for layer in encoder.layers:
                if pool_lower_layers:
                    pool.add(hidden)
                hidden = layer(hidden, attention_mask)
            return encoder.layer_norm(hidden), pool

    def quantise(self) -> Callable[[np.ndarray], Moments]:
        """Return a function that pools one window in int8, and free the PyTorch layers."""
        graph = Graph()
        hidden_states = add_whisper_encoder(graph, self._encoder)
        session = graph.session(graph.moments(hidden_states))
        del self._encoder, self.body, self.layers, self.front_end  # the graph has its own weights

        def pool_window(window: np.ndarray) -> Moments:
            frames = math.ceil(len(window) / SAMPLES_PER_FRAME)
            mel = self._log_mel([window], torch.ones(1, 1, 2 * frames, dtype=torch.bool))
            mean, variance = session.run(None, {Graph.INPUT: mel.numpy()})
            return Moments(frames, mean[0], variance[0])

        return pool_window

    def _log_mel(self, windows: list[np.ndarray], mel_mask: torch.Tensor) -> torch.Tensor:
        """Compute the frames that Whisper's front end gives for each window followed by silence."""
        frames = mel_mask.shape[-1]
        audio = np.zeros((len(windows), frames * _HOP_SAMPLES + _FFT_SAMPLES), np.float32)
        for row, window in zip(audio, windows, strict=True):
            row[: len(window)] = window
        samples = self._hardware.to_device(audio)
        spectrum = torch.stft(
            samples, _FFT_SAMPLES, _HOP_SAMPLES, window=self._hann, return_complex=True
        )
        power = spectrum.real.square() + spectrum.imag.square()
        mel = (self._mel_filters @ power[..., :frames]).clamp(min=1e-10).log10()
        loudest = mel.masked_fill(~mel_mask, -10).amax(dim=(1, 2), keepdim=True)
        return (torch.maximum(mel, loudest - 8) + 4) / 4


def add_whisper_encoder(
    graph: Graph,
    encoder: WhisperEncoder,
    kept_frames: str | None = None,
    attention_bias: str | None = None,
) -> list[str]:
    """Add Whisper's encoder to a graph, and return its hidden states.

    The graph's input is a log-mel spectrogram of any length up to 30 s. `kept_frames` names an
    input with the positions of the only frames that the transformer is to see.
    """
    x = graph.INPUT
    for conv in (encoder.conv1, encoder.conv2):
        x = graph.node("Conv", x, conv.weight, conv.bias, pads=[1, 1], strides=conv.stride)
        x = graph.node("Gelu", x)
    x = graph.node("Transpose", x, perm=[0, 2, 1])
    frames = graph.node("Shape", x, start=1, end=2)
    positions = graph.node("Slice", encoder.embed_positions.weight, [0], frames)
    x = graph.node("Add", x, positions)
    if kept_frames:
        x = graph.node("Gather", x, kept_frames, axis=1)
    layers = [
        TransformerLayer(
            attention=layer.self_attn,
            attention_norm=layer.self_attn_layer_norm,
            feed_forward_in=layer.fc1,
            feed_forward_out=layer.fc2,
            feed_forward_norm=layer.final_layer_norm,
        )
        for layer in encoder.layers
    ]
    hidden_states = graph.transformer(x, layers, norm_first=True, attention_bias=attention_bias)
    hidden_states[-1] = graph.layer_norm(hidden_states[-1], encoder.layer_norm)
    return hidden_states


class Wav2VecNetwork:
    """The encoder of wav2vec 2.0, HuBERT or WavLM."""

    window_samples = 30 * SAMPLE_RATE
    mask_input: _Masking | None = None

    def __init__(self, checkpoint: Checkpoint, hardware: Hardware, normalise: bool) -> None:
        from transformers import AutoModel

        model = checkpoint.load(AutoModel, needed=_WAV2VEC_PARTS).to(hardware.device)
        self._model = model
        self._hardware = hardware
        self._normalise = normalise
        self.body = torch.nn.ModuleDict({name: getattr(model, name) for name in _WAV2VEC_PARTS})
        self.front_end = [model.feature_extractor]
        self.layers = model.encoder.layers
        self.width = model.config.hidden_size
        # Batch norm turns zeroed padding into something, which the next convolution would spread.
        self.can_pad = not getattr(model.config, "conv_pos_batch_norm", False)

        per_thread = threading.local()  # each thread pools its own batch

        def pool_layer_input(_: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
            if per_thread.pool is not None:
                per_thread.pool.add(inputs[0])

        self._per_thread = per_thread
        for layer in self.layers:
            layer.register_forward_pre_hook(pool_layer_input)
        # WavLM's attention warns about its masks on every padded batch.
        warnings.filterwarnings("ignore", "Support for mismatched key_padding_mask")

    def batch_cost(self, samples: int) -> int:
        """Return how many samples a window of this length takes up in a batch."""
        return samples

    def last_layer(
        self, windows: list[np.ndarray], pool_lower_layers: bool = False
    ) -> tuple[torch.Tensor, LayerPool]:
        """Run a batch, and return its last hidden state with a pool that knows its padding."""
        with self._hardware.autocast():
            sequences = [self._run_front_end(window) for window in windows]
            pool = LayerPool([len(frames) for frames in sequences], sequences[0].device)
            hidden = pad_sequence(sequences, batch_first=True).float()
            if self.mask_input:
                hidden = self.mask_input(hidden.mT).mT.contiguous()
            attention_mask = None if pool.mask.all() else pool.mask
            if pool_lower_layers:  # training would skip layers at random
                self._model.config.layerdrop = 0.0
            self._per_thread.pool = pool if pool_lower_layers else None
            return self._model.encoder(hidden, attention_mask)[0], pool

    def quantise(self) -> Callable[[np.ndarray], Moments]:
        """Return a function that pools one window in int8, and free the PyTorch layers.

        The convolutions stay in PyTorch, in float32.
        """
        encoder = self._model.encoder
        layers = [
            TransformerLayer(
                attention=layer.attention,
                attention_norm=layer.layer_norm,
                feed_forward_in=layer.feed_forward.intermediate_dense,
                feed_forward_out=layer.feed_forward.output_dense,
                feed_forward_norm=layer.final_layer_norm,
            )
            for layer in self.layers
        ]
        graph = Graph()
        if self._model.config.do_stable_layer_norm:
            hidden_states = graph.transformer(graph.INPUT, layers, norm_first=True)
            hidden_states[-1] = graph.layer_norm(hidden_states[-1], encoder.layer_norm)
        else:
            normalised = graph.layer_norm(graph.INPUT, encoder.layer_norm)
            hidden_states = graph.transformer(normalised, layers, norm_first=False)
        session = graph.session(graph.moments(hidden_states))
        del self.layers[:]  # the graph has its own weights

        def pool_window(window: np.ndarray) -> Moments:
            frames = self._run_front_end(window)[None]
            with_positions = (frames + encoder.pos_conv_embed(frames)).contiguous()
            mean, variance = session.run(None, {Graph.INPUT: with_positions.numpy()})
            return Moments(frames.shape[1], mean[0], variance[0])

        return pool_window

    def _run_front_end(self, window: np.ndarray) -> torch.Tensor:
        """Convolve one window into frames × width.

        This is never batched, since group norm takes its statistics over padding, mask or no mask.
        """
        if self._normalise:
            window = (window - window.mean()) / np.sqrt(window.var() + 1e-7)
        samples = self._hardware.to_device(window[None])
        convolved = self._model.feature_extractor(samples).transpose(1, 2)
        projected = self._model.feature_projection(convolved)
        if isinstance(projected, tuple):
            projected = projected[0]
        return projected[0]
