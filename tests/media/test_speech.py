import numpy as np
import pytest

from tests.support import tone
from tonebench.media.speech import frame_levels, is_speech, speech_mask, trim_silence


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
