"""Tell that two files hold one recording, though one was re-encoded, resampled or padded."""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from tonebench.media.audio import SAMPLE_RATE

BITS = 256
BYTES = BITS // 8
MAX_DIFFERING_BITS = 70  # unrelated clips differ in about 128, but fewer if they share a room
MIN_CORRELATION = 0.8
MAX_SAMPLES = 60 * SAMPLE_RATE  # only a clip's first minute is compared

_BAND_EDGES_HZ = 100 + 4.0 * np.arange(BITS + 3)
_TELEPHONE_LOW_HZ = 100
_TELEPHONE_HIGH_HZ = 3400
_SORTING_ROUNDS = 200
_NEIGHBOURS = 3


def fingerprint(samples: np.ndarray) -> bytes:
    """Return a bit for each narrow band of the clip's spectrum: is it above its two neighbours?

    That detail ignores level, delay and added silence. It differs between two takes of a sentence.
    Saved systems store fingerprints, so a change here needs a new `systems.saved.FORMAT`.
    """
    samples = samples[:MAX_SAMPLES]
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
    words = fingerprints.view(np.uint64)
    pairs: set[tuple[int, int]] = set()
    for sort_keys in _sort_keys(fingerprints):
        order = np.argsort(sort_keys, kind="stable")
        ordered = words[order]
        for offset in range(1, _NEIGHBOURS + 1):
            close = _close_rows(ordered[offset:], ordered[:-offset])
            earlier, later = np.sort([order[close], order[close + offset]], axis=0).tolist()
            pairs.update(zip(earlier, later, strict=True))
    return iter(sorted(pairs))


def similar_between(
    first: np.ndarray, second: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Like `similar_pairs`, for rows of one matrix that are like rows of another.

    Yields batches of pairs, as their rows in `first` and their rows in `second`. A row of `first`
    is in a batch at most once, and a pair may come in many batches.
    """
    if not len(first) or not len(second):
        return
    first_words = first.view(np.uint64)
    second_words = second.view(np.uint64)
    for first_keys, second_keys in zip(_sort_keys(first), _sort_keys(second), strict=True):
        order = np.argsort(second_keys, kind="stable")
        places = np.searchsorted(second_keys[order], first_keys)
        for offset in range(-_NEIGHBOURS, _NEIGHBOURS):
            neighbours = order.take(places + offset, mode="clip")
            close = _close_rows(first_words, second_words.take(neighbours, axis=0))
            if len(close):
                yield close, neighbours[close]


def _sort_keys(fingerprints: np.ndarray) -> Iterator[np.ndarray]:
    """Yield 32 of each row's bits as a number, for each round. The rounds are always the same."""
    columns = np.ascontiguousarray(np.unpackbits(fingerprints, axis=1).T)
    rng = np.random.RandomState(0)
    for _ in range(_SORTING_ROUNDS):
        keys = np.zeros(len(fingerprints), np.uint32)
        for bit in rng.permutation(BITS)[:32]:
            keys <<= 1
            keys |= columns[bit]
        yield keys


def _close_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the rows in which two matrices of fingerprints are alike."""
    differing_bits = np.bitwise_count(first ^ second).sum(axis=1)
    return np.flatnonzero(differing_bits <= MAX_DIFFERING_BITS)


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return two waveforms' correlation in the telephone band, at the best delay and phase.

    >>> noise = np.random.RandomState(0).normal(size=(2, 8000))
    >>> round(correlation(noise[0], np.pad(-noise[0], 99)), 2), correlation(*noise) < 0.1
    (1.0, True)
    """
    first = first[:MAX_SAMPLES]
    second = second[:MAX_SAMPLES]
    fft_size = fft.next_fast_len(len(first) + len(second))
    low_bin = _TELEPHONE_LOW_HZ * fft_size // SAMPLE_RATE
    high_bin = _TELEPHONE_HIGH_HZ * fft_size // SAMPLE_RATE
    first_band = fft.rfft(first, fft_size)[low_bin:high_bin]
    second_band = fft.rfft(second, fft_size)[low_bin:high_bin]
    peak = np.abs(fft.ifft(first_band * second_band.conj(), fft_size, norm="forward")).max()
    return float(peak / max(np.linalg.norm(first_band) * np.linalg.norm(second_band), 1e-30))
