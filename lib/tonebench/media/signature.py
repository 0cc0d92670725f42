"""Tell that a clip is a copy of a recording whose samples are not at hand.

A signature describes the magnitude spectrum of a whole clip between 100 and 1,124 Hz. It has no
phase and no timing, so it cannot be played. Saved systems store signatures, so a change to how one
is made needs a new `systems.saved.FORMAT`.
"""

import numpy as np
from scipy import fft

from tonebench.media.audio import SAMPLE_RATE
from tonebench.media.fingerprint import MAX_SAMPLES

_PEAK_BITS = 1024  # one for each hertz
_LEVELS = 512  # one for every second hertz, in half a byte
PEAK_BYTES = _PEAK_BITS // 8
BYTES = PEAK_BYTES + _LEVELS // 2

MAX_DIFFERING_PEAKS = 358  # other takes of the same words differ in about 512
MIN_LEVEL_SIMILARITY = 0.85

_BINS_PER_HZ = 2
_LOW_HZ = 100
_TOP_LEVEL = 15


def signature(samples: np.ndarray) -> bytes:
    """Return where the clip's spectrum has peaks, and then how strong it is.

    A peak is a frequency that is stronger than those half a hertz away. A voice or a room shapes
    the spectrum only more coarsely than that, so peaks belong to one recording. Levels show whether
    the loud parts agree, where peaks alone would match two clips with the same faint background.
    """
    magnitudes = _magnitudes(samples[:MAX_SAMPLES])
    centres = magnitudes[1::2]
    is_peak = centres**2 > magnitudes[:-1:2] * magnitudes[2::2]

    sampled = magnitudes[:-1:4]
    relative = sampled / max(sampled.max(), 1e-30)
    levels = np.round(_TOP_LEVEL * np.sqrt(relative)).astype(np.uint8)
    packed_levels = levels[::2] << 4 | levels[1::2]
    return np.packbits(is_peak).tobytes() + packed_levels.tobytes()


def is_same_recording(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compare two matrices of signatures, row by row.

    >>> noise = np.random.RandomState(0).normal(size=(2, 24_000))
    >>> clips = [noise[0], noise[0][500:] / 3, noise[1]]
    >>> rows = np.array([list(signature(clip)) for clip in clips], np.uint8)
    >>> is_same_recording(rows[[0, 0]], rows[[1, 2]]).tolist()
    [True, False]
    """
    differing = np.bitwise_count(first[:, :PEAK_BYTES] ^ second[:, :PEAK_BYTES]).sum(axis=1)
    is_same = differing <= MAX_DIFFERING_PEAKS
    similarity = (_unit_spectra(first[is_same]) * _unit_spectra(second[is_same])).sum(axis=1)
    is_same[is_same] = similarity >= MIN_LEVEL_SIMILARITY
    return is_same


def _magnitudes(samples: np.ndarray) -> np.ndarray:
    """Return the spectrum at every half hertz of the signature's band, with both its ends."""
    fft_size = _BINS_PER_HZ * SAMPLE_RATE
    padded = np.pad(samples.astype(float), (0, -len(samples) % fft_size))
    folded = padded.reshape(-1, fft_size).sum(axis=0)  # has the same spectrum at those frequencies
    low_bin = _LOW_HZ * _BINS_PER_HZ
    high_bin = low_bin + _PEAK_BITS * _BINS_PER_HZ
    return np.abs(fft.rfft(folded)[low_bin : high_bin + 1])


def _unit_spectra(signatures: np.ndarray) -> np.ndarray:
    """Return the magnitudes that the signatures' levels stand for, with each row of length 1."""
    packed_levels = signatures[:, PEAK_BYTES:]
    levels = np.hstack([packed_levels >> 4, packed_levels & _TOP_LEVEL])
    magnitudes = levels.astype(np.float32) ** 2
    return magnitudes / np.linalg.norm(magnitudes, axis=1, keepdims=True).clip(min=1)
