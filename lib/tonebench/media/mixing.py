"""Adding noise to speech, at a ratio that pauses do not dilute."""

import numpy as np

from tonebench.media.audio import SAMPLE_RATE

FRAME = SAMPLE_RATE // 50

_RANGE_DB = 35  # below the loudest frame, nothing is speech
_ABOVE_FLOOR_DB = 6
_MIN_RANGE_DB = 15  # a clip without pauses has no floor to find


def active(samples: np.ndarray) -> np.ndarray:
    """Which samples lie in 20 ms frames that are near the loudest and above the background.

    >>> tone = np.sin(np.arange(SAMPLE_RATE))
    >>> float(active(np.concatenate([tone, 0 * tone])).mean())
    0.5
    """
    starts = np.arange(0, len(samples), FRAME)
    sizes = np.diff(starts, append=len(samples))
    power = np.add.reduceat(np.square(samples - samples.mean(), dtype=float), starts) / sizes
    level = 10 * np.log10(power + 1e-20)
    loudest = level.max()
    above_floor = min(np.percentile(level, 10) + _ABOVE_FLOOR_DB, loudest - _MIN_RANGE_DB)
    return np.repeat(level >= max(loudest - _RANGE_DB, above_floor), sizes)


def speech_span(samples: np.ndarray) -> slice:
    """From the first active frame to the last."""
    positions = np.flatnonzero(active(samples))
    return slice(positions[0], positions[-1] + 1)


def excerpt(sound: np.ndarray, length: int, chance: np.random.RandomState) -> np.ndarray:
    """A stretch of a recording at unit level, without its silences, and looped if it is short."""
    sound = sound[active(sound)].astype(float)
    sound -= sound.mean()
    start = chance.randint(len(sound) - length + 1 if len(sound) >= length else len(sound))
    return np.take(sound, range(start, start + length), mode="wrap") / max(sound.std(), 1e-12)


def mix(speech: np.ndarray, noise: np.ndarray, decibels: float) -> np.ndarray:
    """Both levels are taken where the speech is active. The sum may exceed full scale."""
    heard = active(speech)
    speech_power = np.mean(np.square(speech[heard] - speech.mean(), dtype=float))
    noise_power = max(float(np.mean(np.square(noise[heard], dtype=float))), 1e-30)
    return speech + noise * np.sqrt(speech_power / noise_power / 10 ** (decibels / 10))


def within_full_scale(samples: np.ndarray) -> np.ndarray:
    """Turned down as a whole if it would clip, which keeps every ratio."""
    return samples / max(1.0, float(np.abs(samples).max()))
