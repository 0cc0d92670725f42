"""Whisper's encoder, run on a clip's own frames and not on 30 s of padding."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from tonebench.models.checkpoint import Checkpoint
from tonebench.models.graph import Graph, Layer
from tonebench.models.hardware import Hardware
from tonebench.models.pooling import LayerPool, Moments

_FFT, _HOP, _SAMPLES_PER_FRAME = 400, 160, 320
_WHOLE_PADDING_FRAMES, _STRIDE = 150, 6


def _hidden_states(graph: Graph, encoder: Any, kept: str = "", bias: str = "") -> list[str]:
    """Add the encoder to a graph whose input is a log-mel spectrogram of any length up to 30 s."""
    x = graph.INPUT
    for step in (encoder.conv1, encoder.conv2):
        x = graph.node("Conv", x, step.weight, step.bias, pads=[1, 1], strides=step.stride)
        x = graph.node("Gelu", x)
    x = graph.node("Transpose", x, perm=[0, 2, 1])
    frames = graph.node("Shape", x, start=1, end=2)
    x = graph.node("Add", x, graph.node("Slice", encoder.embed_positions.weight, [0], frames))
    x = graph.node("Gather", x, kept, axis=1) if kept else x
    layers = [
        Layer(own.self_attn, own.self_attn_layer_norm, own.fc1, own.fc2, own.final_layer_norm)
        for own in encoder.layers
    ]
    *below, last = graph.layers(x, layers, norm_first=True, bias=bias)
    return [*below, graph.norm(last, encoder.layer_norm)]


class ThinlyPadded:
    """The encoder's output for all 30 s, in int8, from the speech and a sample of the padding.

    The decoder needs the padding, but its frames are nearly alike. So one in six stands for its
    neighbours: it has their weight in attention, and is repeated in the output.
    """

    def __init__(self, encoder: Any) -> None:
        graph, self._frames = Graph(), len(encoder.embed_positions.weight)
        inputs = graph.given("kept", np.int64), graph.given("bias", np.float32)
        self._session = graph.session(_hidden_states(graph, encoder, *inputs)[-1:])

    def __call__(self, mel: np.ndarray, samples: int) -> np.ndarray:
        whole = min(self._frames, samples // _SAMPLES_PER_FRAME + _WHOLE_PADDING_FRAMES)
        kept = np.append(np.arange(whole), np.arange(self._frames - 1, whole - 1, -_STRIDE)[::-1])
        stands_for = np.diff(kept, prepend=-1)
        bias = np.tile(np.log(stands_for, dtype=np.float32), (1, 1, len(kept), 1))
        [hidden] = self._session.run(None, {Graph.INPUT: mel[None], "kept": kept, "bias": bias})
        return np.repeat(hidden[0], stands_for, axis=0)


class WhisperNetwork:
    can_pad = True

    def __init__(self, checkpoint: Checkpoint, hardware: Hardware, padded: bool) -> None:
        from transformers import WhisperFeatureExtractor, WhisperModel

        model = checkpoint.load(WhisperModel, needed=("encoder.",), decoder_layers=0)
        self._encoder = model.encoder.to(hardware.device)
        self.body = torch.nn.ModuleDict({"encoder": self._encoder})
        self.front_end = [self._encoder.conv1, self._encoder.conv2]
        self.layers, self.width = self._encoder.layers, model.config.d_model
        self._encoder.embed_positions.requires_grad_(requires_grad=False)  # fixed sinusoids
        self._hardware, self._padded = hardware, padded
        self.window_samples = model.config.max_source_positions * _SAMPLES_PER_FRAME
        filters = WhisperFeatureExtractor(feature_size=model.config.num_mel_bins).mel_filters
        self._filters = torch.tensor(filters.T, dtype=torch.float32, device=hardware.device)
        self._hann = torch.hann_window(_FFT, device=hardware.device)

    def batch_cost(self, samples: int) -> int:
        return self.window_samples if self._padded else samples

    def last_layer(
        self, windows: list[np.ndarray], pooling: bool = False
    ) -> tuple[torch.Tensor, LayerPool]:
        """With `pooling`, the pool also holds every layer below."""
        encoder = self._encoder
        own_frames = [math.ceil(len(window) / _SAMPLES_PER_FRAME) for window in windows]
        pool = LayerPool(own_frames, self._hann.device)
        mask = pool.mask
        if self._padded:
            mask = mask.new_ones(len(windows), self.window_samples // _SAMPLES_PER_FRAME)
        mel_mask = mask.repeat_interleave(2, dim=1)[:, None, :]
        mel = self._log_mel(windows, mel_mask)
        attention = None if mask.all() else mask[:, None, None, :]
        with self._hardware.autocast():
            # Zeroing the padding before each convolution gives a clip the edge it has alone.
            hidden = functional.gelu(encoder.conv1(mel * mel_mask)) * mel_mask
            hidden = functional.gelu(encoder.conv2(hidden)).transpose(1, 2).contiguous()
            hidden = hidden + encoder.embed_positions.weight[: hidden.shape[1]]
            for layer in encoder.layers:
                if pooling:
                    pool.add(hidden)
                hidden = layer(hidden, attention)
            return encoder.layer_norm(hidden), pool

    def quantised(self) -> Callable[[np.ndarray], Moments]:
        graph = Graph()
        session = graph.session(graph.moments(_hidden_states(graph, self._encoder)))
        del self._encoder, self.body, self.layers, self.front_end  # the graph has its own weights

        def pooled(window: np.ndarray) -> Moments:
            frames = math.ceil(len(window) / _SAMPLES_PER_FRAME)
            mel = self._log_mel([window], torch.ones(1, 1, 2 * frames, dtype=torch.bool))
            mean, variance = session.run(None, {graph.INPUT: mel.numpy()})
            return Moments(frames, mean[0], variance[0])

        return pooled

    def _log_mel(self, windows: list[np.ndarray], mel_mask: torch.Tensor) -> torch.Tensor:
        """The frames that Whisper's own front end gives for each clip followed by silence."""
        frames = mel_mask.shape[-1]
        audio = np.zeros((len(windows), frames * _HOP + _FFT), np.float32)
        for row, window in zip(audio, windows, strict=True):
            row[: len(window)] = window
        samples = self._hardware.placed(audio)
        spectrum = torch.stft(samples, _FFT, _HOP, window=self._hann, return_complex=True)
        power = spectrum.real.square() + spectrum.imag.square()
        mel = (self._filters @ power[..., :frames]).clamp(min=1e-10).log10()
        loudest = mel.masked_fill(~mel_mask, -10).amax(dim=(1, 2), keepdim=True)
        return (torch.maximum(mel, loudest - 8) + 4) / 4
