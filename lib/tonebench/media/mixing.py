"""Add noise to speech, at a ratio that pauses do not dilute, or add a room's reverberation."""

import numpy as np

from tonebench.media.audio import SAMPLE_RATE
from tonebench.media.speech import speech_mask

_FIRST_REFLECTION = SAMPLE_RATE // 200  # 5 ms


def random_excerpt(recording: np.ndarray, length: int, rng: np.random.RandomState) -> np.ndarray:
    """Return a stretch of a recording at unit level, without its silences, looped if too short."""
    sound = recording[speech_mask(recording)].astype(float)
    sound -= sound.mean()
    possible_starts = len(sound) - length + 1 if len(sound) >= length else len(sound)
    start = rng.randint(possible_starts)
    return np.take(sound, range(start, start + length), mode="wrap") / max(sound.std(), 1e-12)


def add_noise(samples: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    """Add noise, measuring both levels only where there is speech. The sum may clip."""
    mask = speech_mask(samples)
    speech_power = np.mean(np.square(samples[mask] - samples.mean(), dtype=float))
    noise_power = max(float(np.mean(np.square(noise[mask], dtype=float))), 1e-30)
    return samples + noise * np.sqrt(speech_power / noise_power / 10 ** (snr_db / 10))


def avoid_clipping(samples: np.ndarray) -> np.ndarray:
    """Turn a clip down as a whole if it exceeds full scale, which keeps every ratio."""
    return samples / max(1.0, float(np.abs(samples).max()))


def simulate_room(rt60_seconds: float, rng: np.random.RandomState) -> np.ndarray:
    """Return an impulse response: the direct sound, then noise of equal energy that decays."""
    time = np.arange(round(1.2 * rt60_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    tail = rng.standard_normal(len(time)) * 10 ** (-3 * time / rt60_seconds)
    return np.concatenate([[1], np.zeros(_FIRST_REFLECTION), tail / np.linalg.norm(tail)])


def reverberate(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Apply an impulse response, keeping the level and length, aligned on the direct sound."""
    from scipy.signal import oaconvolve  # slow to import

    direct = int(np.abs(response).argmax())
    wet = oaconvolve(samples.astype(float), response)[direct : direct + len(samples)]
    return wet * np.linalg.norm(samples) / max(float(np.linalg.norm(wet)), 1e-30)
