"""Whisper's input: a log-mel spectrogram, of only as many frames as are needed."""

import numpy as np
import torch
from transformers.audio_utils import mel_filter_bank

from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.hardware import Hardware

SAMPLES_PER_FRAME = 320  # of Whisper's encoder, whose frame is two of the spectrogram's

_FFT_SAMPLES = 400
_HOP_SAMPLES = 160


class LogMel:
    """Computes the frames that Whisper's front end gives for each window followed by silence."""

    def __init__(self, bands: int, hardware: Hardware) -> None:
        bins = 1 + _FFT_SAMPLES // 2
        filters = mel_filter_bank(bins, bands, 0, SAMPLE_RATE / 2, SAMPLE_RATE, "slaney", "slaney")
        self._filters = torch.tensor(filters.T, dtype=torch.float32, device=hardware.device)
        self._hann = torch.hann_window(_FFT_SAMPLES, device=hardware.device)
        self._hardware = hardware

    def __call__(self, windows: list[np.ndarray], mask: torch.Tensor) -> torch.Tensor:
        """`mask` is windows × 1 × frames, and false for the padding of a batch."""
        frames = mask.shape[-1]
        audio = np.zeros((len(windows), frames * _HOP_SAMPLES + _FFT_SAMPLES), np.float32)
        for row, window in zip(audio, windows, strict=True):
            row[: len(window)] = window
        samples = self._hardware.to_device(audio)
        spectrum = torch.stft(
            samples, _FFT_SAMPLES, _HOP_SAMPLES, window=self._hann, return_complex=True
        )
        power = spectrum.real.square() + spectrum.imag.square()
        mel = (self._filters @ power[..., :frames]).clamp(min=1e-10).log10()
        loudest = mel.masked_fill(~mask, -10).amax(dim=(1, 2), keepdim=True)
        return (torch.maximum(mel, loudest - 8) + 4) / 4
