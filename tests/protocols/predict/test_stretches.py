"""Properties of cutting a recording."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tonebench.models.voice_activity import FRAME_SECONDS
from tonebench.protocols.predict import stretches
from tonebench.protocols.predict.timeline import cut_stream

seeded = settings(derandomize=True, max_examples=150, deadline=None)
runs = st.lists(
    st.tuples(st.sampled_from([0, 0.2, 0.4, 0.6, 1]), st.integers(1, 200)), min_size=1, max_size=12
)


@seeded
@given(runs, st.floats(3, 10))
def test_stretches_are_ordered_bounded_and_hold_the_speech_but_no_pause(runs, max_seconds):
    levels, lengths = zip(*runs, strict=True)
    found = stretches.find_stretches(np.repeat(levels, lengths).astype(float), max_seconds)
    spans = np.array(found).reshape(-1, 2)
    assert (np.diff(spans.ravel()) >= -1e-9).all()
    assert (np.diff(spans) <= max_seconds + 1e-9).all()
    ends = np.cumsum(lengths) * FRAME_SECONDS
    for level, seconds, end in zip(levels, np.multiply(lengths, FRAME_SECONDS), ends, strict=True):
        marked = np.diff(spans.clip(end - seconds, end)).sum()
        if level > 0.5 and seconds >= stretches.MIN_SPEECH_SECONDS:
            assert np.isclose(marked, seconds)
        if level < 0.3 and seconds >= stretches.MIN_PAUSE_SECONDS:
            assert np.isclose(marked, 0)


@seeded
@given(st.floats(0.1, 100), st.floats(0.5, 10), st.floats(0.2, 1))
def test_windows_cover_a_recording_with_none_to_spare(seconds, window, share):
    spans = np.array(stretches.fixed_windows(seconds, window, hop=share * window))
    assert spans[0, 0] == 0
    assert np.isclose(spans[-1, 1], seconds)
    assert (spans[1:, 0] <= spans[:-1, 1] + 1e-9).all()
    assert (spans[:-1, 1] < seconds).all()


@seeded
@given(
    st.lists(st.integers(1, 31_999), unique=True, max_size=20),
    st.lists(st.tuples(st.integers(-4000, 31_999), st.integers(4001, 20_000)), max_size=8),
)
def test_a_stream_is_cut_as_the_whole_would_be(block_ends, starts_and_lengths):
    samples = np.arange(32_000)
    spans = [(start, start + length) for start, length in sorted(starts_and_lengths)]
    stream = iter(np.split(samples, sorted(block_ends)))
    pieces = cut_stream(stream, [(start / 16_000, end / 16_000) for start, end in spans])
    for (start, end), piece in zip(spans, pieces, strict=True):
        np.testing.assert_array_equal(piece, samples[max(start, 0) : end])
