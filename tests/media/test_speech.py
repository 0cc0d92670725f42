import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import tone
from tonebench.about import DEMO
from tonebench.media.audio import read_audio
from tonebench.media.speech import frame_levels, is_speech, speech_mask, trim_silence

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


def test_a_background_hum_does_not_count_as_speech():
    half_silent = np.pad(tone(200, seconds=1) / 4, (16_000, 0))
    hum = np.random.default_rng(0).normal(0, 0.004, 32_000)
    assert speech_mask(half_silent + hum).mean() == 0.5


def test_a_background_hum_is_trimmed_but_for_the_margin():
    clip = np.pad(tone(200, seconds=1) / 4, 16_000)
    hum = np.random.default_rng(0).normal(0, 0.004, len(clip))
    assert len(trim_silence(clip + hum)) == 1.6 * 16_000


def test_a_clip_without_pauses_is_all_speech():
    levels = np.array([-20.0, -21, -25, -20])
    assert is_speech(levels, 35, noise_floor=levels.min()).all()


def test_each_whole_frame_has_a_level_that_ignores_an_offset():
    levels = frame_levels(0.5 + np.resize([0.1, -0.1], 16_100), frame=640, hop=160)
    assert levels.tolist() == pytest.approx([-20] * 97)
