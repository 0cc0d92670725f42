import numpy as np

from tonebench.media.signature import PEAK_BYTES, is_same_recording, signature


def as_row(samples):
    return np.frombuffer(signature(samples), np.uint8)[np.newaxis]


def test_equal_levels_do_not_make_a_copy():
    rng = np.random.default_rng(0)
    half_seconds = rng.normal(size=(8, 8000))
    # This keeps their sum, and so the spectrum at every second hertz.
    changes = rng.normal(0, 3, size=(8, 8000))
    first = as_row(half_seconds.ravel())
    second = as_row((half_seconds + changes - changes.mean(axis=0)).ravel())
    assert (first[:, PEAK_BYTES:] == second[:, PEAK_BYTES:]).all()
    assert not is_same_recording(first, second).any()


def test_clips_whose_first_minute_is_silent_are_not_copies():
    silent_start = as_row(np.pad(np.ones(100), (61 * 16_000, 0)))
    assert not is_same_recording(silent_start, silent_start).any()
