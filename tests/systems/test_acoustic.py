import numpy as np
import pytest

from tests.support import tone
from tonebench.systems.acoustic import AcousticFeatures, contours


@pytest.mark.parametrize("hertz", [75, 120, 233, 480])
def test_pitch_is_the_fundamental_even_under_a_stronger_harmonic(hertz):
    voice = tone(hertz) + 1.5 * tone(2 * hertz) + tone(3 * hertz)
    assert np.median(contours(voice)["pitch"]) == pytest.approx(hertz, rel=0.01)


def test_acoustic_features_are_finite_for_silence_noise_and_one_sample():
    noise = np.random.default_rng(0).normal(size=8000).astype(np.float32)
    vectors = AcousticFeatures()([np.zeros(8000, np.float32), noise, noise[:1], tone()])
    assert np.isfinite(np.stack(vectors)).all()
