"""Whisper's encoder, run on a clip's own frames and not on 30 s of padding."""

import math

import numpy as np
import torch
from torch.nn import functional

from tonebench.engine.hardware import Hardware
from tonebench.models.checkpoint import Checkpoint
from tonebench.models.pooling import LayerPool

_FFT, _HOP, _SAMPLES_PER_FRAME = 400, 160, 320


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

    def _log_mel(self, windows: list[np.ndarray], mel_mask: torch.Tensor) -> torch.Tensor:
        """The frames that Whisper's own front end gives for each clip followed by silence."""
        frames = mel_mask.shape[-1]
        audio = np.zeros((len(windows), frames * _HOP + _FFT), np.float32)
        for row, window in zip(audio, windows, strict=True):
            row[: len(window)] = window
        samples = torch.from_numpy(audio).to(self._hann.device)
        spectrum = torch.stft(samples, _FFT, _HOP, window=self._hann, return_complex=True)
        power = spectrum.real.square() + spectrum.imag.square()
        mel = (self._filters @ power[..., :frames]).clamp(min=1e-10).log10()
        loudest = mel.masked_fill(~mel_mask, -10).amax(dim=(1, 2), keepdim=True)
        return (torch.maximum(mel, loudest - 8) + 4) / 4
