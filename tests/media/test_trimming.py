"""The trimming of silence that comes before a probe's encoder."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.support import tone
from tonebench.about import DEMO
from tonebench.media.audio import read_audio
from tonebench.media.speech import trim_silence

SPEECH = [read_audio(path).samples for path in sorted((DEMO / "audio").iterdir())[::40]]


@given(
    st.integers(0, 5), st.integers(0, 100), st.integers(0, 100), st.sampled_from([0, 0.001, 0.01])
)
def test_trimming_keeps_all_the_speech_and_drops_silence_even_under_noise(
    number, before, after, noise
):
    speech = SPEECH[number] * 0.1 / SPEECH[number].std()
    clip = np.pad(speech, (320 * before, 320 * after))
    clip = clip + np.random.default_rng(0).normal(0, noise, len(clip))
    kept = trim_silence(clip)
    start = (kept.ctypes.data - clip.ctypes.data) // clip.itemsize
    loud = np.flatnonzero(np.abs(speech) > 0.1)[[0, -1]] + 320 * before
    assert start <= loud[0] < loud[1] < start + len(kept)
    assert len(kept) <= len(speech) + 2 * 16 * 320


def test_silence_and_steady_sound_are_left_whole():
    for clip in (np.zeros(32_000), tone(seconds=2), tone(seconds=0.001)):
        assert len(trim_silence(clip)) == len(clip)
