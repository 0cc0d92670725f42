"""Tell that two files hold one recording, though one was re-encoded, resampled or padded."""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from tonebench.media.audio import SAMPLE_RATE

BITS = 256
MAX_DIFFERING_BITS = 70  # unrelated clips differ in about 128, but fewer if they share a room
MIN_CORRELATION = 0.8

_MAX_SAMPLES = 60 * SAMPLE_RATE  # only a clip's first minute is compared
_BAND_EDGES_HZ = 100 + 4.0 * np.arange(BITS + 3)
_TELEPHONE_LOW_HZ = 100
_TELEPHONE_HIGH_HZ = 3400
_SORTING_ROUNDS = 200
_NEIGHBOURS = 3


def fingerprint(samples: np.ndarray) -> bytes:
    """Return a bit for each narrow band of the clip's spectrum: is it above its two neighbours?

    That detail ignores level, delay and added silence. It differs between two takes of a sentence.
    """
    samples = samples[:_MAX_SAMPLES]
    fft_size = 2 ** max(15, (2 * len(samples)).bit_length())
    edges = _BAND_EDGES_HZ * fft_size / SAMPLE_RATE  # in bins
    spectrum = fft.rfft(samples, fft_size)[: int(edges[-1]) + 2]
    power = np.abs(spectrum).astype(float) ** 2
    bands = np.diff(np.interp(edges, np.arange(len(power)), np.cumsum(power)))
    is_above_neighbours = bands[1:-1] ** 2 > bands[:-2] * bands[2:]  # their geometric mean
    return np.packbits(is_above_neighbours).tobytes()


def similar_pairs(fingerprints: np.ndarray) -> Iterator[tuple[int, int]]:
    """Find the rows of a matrix of fingerprints that are alike, without comparing every pair.

    Rows are sorted by a sample of their bits, many times over, and only neighbours are compared.
    """
    bits = np.unpackbits(fingerprints, axis=1)
    words = fingerprints.view(np.uint64)
    rng = np.random.RandomState(0)
    pairs: set[tuple[int, int]] = set()
    for _ in range(_SORTING_ROUNDS):
        sampled_bytes = np.packbits(bits[:, rng.permutation(BITS)[:32]], axis=1)
        sort_keys = np.ascontiguousarray(sampled_bytes).view(">u4")[:, 0]
        order = np.argsort(sort_keys, kind="stable")
        ordered = words[order]
        for offset in range(1, _NEIGHBOURS + 1):
            differing_bits = np.bitwise_count(ordered[offset:] ^ ordered[:-offset]).sum(axis=1)
            close = np.flatnonzero(differing_bits <= MAX_DIFFERING_BITS)
            earlier, later = np.sort([order[close], order[close + offset]], axis=0).tolist()
            pairs.update(zip(earlier, later, strict=True))
    return iter(sorted(pairs))


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return two waveforms' correlation in the telephone band, at the best delay and phase.

    >>> noise = np.random.RandomState(0).normal(size=(2, 8000))
    >>> round(correlation(noise[0], np.pad(-noise[0], 99)), 2), correlation(*noise) < 0.1
    (1.0, True)
    """
    first = first[:_MAX_SAMPLES]
    second = second[:_MAX_SAMPLES]
    fft_size = fft.next_fast_len(len(first) + len(second))
    low_bin = _TELEPHONE_LOW_HZ * fft_size // SAMPLE_RATE
    high_bin = _TELEPHONE_HIGH_HZ * fft_size // SAMPLE_RATE
    first_band = fft.rfft(first, fft_size)[low_bin:high_bin]
    second_band = fft.rfft(second, fft_size)[low_bin:high_bin]
    peak = np.abs(fft.ifft(first_band * second_band.conj(), fft_size, norm="forward")).max()
    return float(peak / max(np.linalg.norm(first_band) * np.linalg.norm(second_band), 1e-30))
