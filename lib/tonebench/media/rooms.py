"""Reverberation, from a measured impulse response or a simulated one."""

import numpy as np

from tonebench.media.audio import SAMPLE_RATE

_FIRST_REFLECTION = SAMPLE_RATE // 200  # 5 ms


def simulated_response(seconds: float, chance: np.random.RandomState) -> np.ndarray:
    """The direct sound, then noise of equal energy that falls by 60 dB in that many seconds."""
    time = np.arange(round(1.2 * seconds * SAMPLE_RATE)) / SAMPLE_RATE
    tail = chance.standard_normal(len(time)) * 10 ** (-3 * time / seconds)
    return np.concatenate([[1], np.zeros(_FIRST_REFLECTION), tail / np.linalg.norm(tail)])


def reverberate(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """At the same level and length, and aligned on the direct sound."""
    from scipy.signal import oaconvolve  # slow to import

    direct = int(np.abs(response).argmax())
    wet = oaconvolve(samples.astype(float), response)[direct : direct + len(samples)]
    return wet * np.linalg.norm(samples) / max(float(np.linalg.norm(wet)), 1e-30)
