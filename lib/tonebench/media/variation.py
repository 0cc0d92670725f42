"""Degrade a clip at random, so that a system that is trained on it holds up in other recordings."""

import numpy as np
import soxr
from numpy.random import RandomState
from scipy import fft

from tonebench.media import mixing
from tonebench.media.audio import SAMPLE_RATE

RULES = 1  # raise this with any change that alters the samples
KINDS = ("gain", "noise", "reverb")  # of the ladder's conditions, which this resembles
DESCRIPTION = "random noise at 0 to 25 dB, and at random a room, 8 kHz sampling, speed and gain"

_SNR_DB = (0, 25)
_SPEEDS = (0.9, 1.1)
_RT60_SECONDS = (0.2, 0.8)
_GAIN_DB = (-15, 5)
_NARROW_RATE = 8000
_BAND_EDGES_HZ = np.geomspace(60, SAMPLE_RATE / 2, 12)
_MIN_SAMPLES = 400


def vary(samples: np.ndarray, rng: RandomState) -> np.ndarray:
    """Return a copy with noise, and with each other degradation or not."""
    samples = np.pad(samples, (0, max(0, _MIN_SAMPLES - len(samples))))
    if rng.rand() < 0.5:
        samples = soxr.resample(samples, SAMPLE_RATE * rng.uniform(*_SPEEDS), SAMPLE_RATE)
    if rng.rand() < 0.3:
        room = mixing.simulate_room(rng.uniform(*_RT60_SECONDS), rng)
        samples = mixing.reverberate(samples, room)
    samples = mixing.add_noise(samples, _random_noise(len(samples), rng), rng.uniform(*_SNR_DB))
    if rng.rand() < 0.2:
        narrow = soxr.resample(samples, SAMPLE_RATE, _NARROW_RATE)
        samples = soxr.resample(narrow, _NARROW_RATE, SAMPLE_RATE)
    if rng.rand() < 0.5:
        samples = samples * 10 ** (rng.uniform(*_GAIN_DB) / 20)
    return mixing.avoid_clipping(samples).astype(np.float32)


def _random_noise(length: int, rng: RandomState) -> np.ndarray:
    """Return noise from white to brown, perhaps with peaks, whose level may come and go."""
    size = fft.next_fast_len(length, real=True)
    decibels = -rng.uniform(0, 20) * np.log10(_BAND_EDGES_HZ)
    if rng.rand() < 0.5:
        decibels += rng.normal(0, 8, len(decibels))
    spectrum_db = np.interp(fft.rfftfreq(size, 1 / SAMPLE_RATE), _BAND_EDGES_HZ, decibels)
    noise = fft.irfft(fft.rfft(rng.standard_normal(size)) * 10 ** (spectrum_db / 20), size)
    noise = noise[:length]
    if rng.rand() < 0.5:
        changes = 2 + round(length / SAMPLE_RATE * rng.uniform(1, 12))
        levels_db = rng.normal(0, rng.uniform(4, 14), changes)
        noise *= 10 ** (np.interp(range(length), np.linspace(0, length, changes), levels_db) / 20)
    return noise
