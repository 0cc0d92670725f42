"""Telling that two files hold one recording, though one was re-encoded, resampled or padded."""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from tonebench.media.audio import SAMPLE_RATE

BITS = 256
MAX_DIFFERING_BITS = 70  # unrelated clips differ in about 128, but fewer if they share a room
MIN_CORRELATION = 0.8

_SECONDS = 60
_BAND_EDGES_HZ = 100 + 4.0 * np.arange(BITS + 3)
_TELEPHONE_HZ = (100, 3400)
_TABLES = 200
_NEIGHBOURS = 3


def fingerprint(samples: np.ndarray) -> bytes:
    """For each narrow band of the whole clip's spectrum, whether it stands above its neighbours.

    That detail ignores level, delay and added silence. It differs between two takes of a sentence.
    """
    samples = samples[: _SECONDS * SAMPLE_RATE]
    size = 1 << max(15, (2 * len(samples)).bit_length())
    edges = _BAND_EDGES_HZ * size / SAMPLE_RATE
    power = np.abs(fft.rfft(samples, size)[: int(edges[-1]) + 2]).astype(float) ** 2
    bands = np.diff(np.interp(edges, np.arange(len(power)), np.cumsum(power)))
    return np.packbits(bands[1:-1] ** 2 > bands[:-2] * bands[2:]).tobytes()


def similar_pairs(prints: np.ndarray) -> Iterator[tuple[int, int]]:
    """The rows of a matrix of fingerprints that are alike, without comparing every pair.

    Rows are sorted by a sample of their bits, many times over, and only neighbours are compared.
    """
    bits, words = np.unpackbits(prints, axis=1), prints.view(np.uint64)
    chance, found = np.random.RandomState(0), set[tuple[int, int]]()
    for _ in range(_TABLES):
        keys = np.packbits(bits[:, chance.permutation(BITS)[:32]], axis=1)
        order = np.argsort(np.ascontiguousarray(keys).view(">u4")[:, 0], kind="stable")
        ordered = words[order]
        for step in range(1, _NEIGHBOURS + 1):
            differing = np.bitwise_count(ordered[step:] ^ ordered[:-step]).sum(axis=1)
            close = np.flatnonzero(differing <= MAX_DIFFERING_BITS)
            pairs = np.sort([order[close], order[close + step]], axis=0)
            found.update(zip(*pairs.tolist(), strict=True))
    return iter(sorted(found))


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """The waveforms' correlation in the telephone band, at the best delay and phase.

    >>> noise = np.random.RandomState(0).normal(size=(2, 8000))
    >>> round(correlation(noise[0], np.pad(-noise[0], 99)), 2), correlation(*noise) < 0.1
    (1.0, True)
    """
    sides = [side[: _SECONDS * SAMPLE_RATE] for side in (first, second)]
    size = fft.next_fast_len(sum(map(len, sides)))
    low, high = (hertz * size // SAMPLE_RATE for hertz in _TELEPHONE_HZ)
    one, other = (fft.rfft(side, size)[low:high] for side in sides)
    peak = np.abs(fft.ifft(one * other.conj(), size, norm="forward")).max()
    return float(peak / max(np.linalg.norm(one) * np.linalg.norm(other), 1e-30))
