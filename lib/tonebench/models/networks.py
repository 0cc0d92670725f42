"""The networks behind `Encoder`: Whisper, and wav2vec 2.0 with its relatives HuBERT and WavLM.

Both classes offer the same attributes and methods. Each runs a padded batch without letting the
padding change a clip, and pools its layers over time as they are computed.
"""

from __future__ import annotations

import math
import threading
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.checkpoint import Checkpoint
from tonebench.models.graph import Graph, TransformerLayer
from tonebench.models.hardware import Hardware
from tonebench.models.log_mel import SAMPLES_PER_FRAME, LogMel
from tonebench.models.moments import Moments

_PROJECTIONS = ("q_proj", "k_proj", "v_proj", "out_proj")
_WAV2VEC_PARTS = ("feature_extractor", "feature_projection", "encoder")

_Masking = Callable[[torch.Tensor], torch.Tensor]  # of a batch × features × time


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
        from transformers import WhisperModel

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
        self._log_mel = LogMel(model.config.num_mel_bins, hardware)

    def batch_cost(self, samples: int) -> int:
        """Return how many samples a window of this length takes up in a batch."""
        return self.window_samples if self._padded else samples

    def last_layer(
        self, windows: list[np.ndarray], pool_lower_layers: bool = False
    ) -> tuple[torch.Tensor, LayerPool]:
        """Run a batch, and return its last hidden state with a pool that knows its padding."""
        encoder = self._encoder
        frames = [math.ceil(len(window) / SAMPLES_PER_FRAME) for window in windows]
        pool = LayerPool(frames, torch.device(self._hardware.device))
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
                projections=[getattr(layer.attention, name) for name in _PROJECTIONS],
                heads=layer.attention.num_heads,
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
