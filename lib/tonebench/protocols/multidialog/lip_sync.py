"""How well sound and lips agree in time."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tonebench.media.audio import SAMPLE_RATE
from tonebench.media.faces import FPS

MAX_SHIFT_FRAMES = 15
MIN_SECONDS = 1.0  # of picture, and of sound

_STEP_MS = 10
_RANGE_DB = 40  # anything quieter than this below the peak is silence


class Offset(NamedTuple):
    milliseconds: float  # positive when the sound is late
    confidence: float  # the correlation there


def offset(opening: np.ndarray, samples: np.ndarray, sound_starts: float = 0) -> Offset:
    """The lag at which a mouth's opening best correlates with the rise in loudness.

    `opening` has a speed between each two frames, and the sound starts that many seconds after the
    first. NaN where nothing moves or nothing changes.
    """
    step = SAMPLE_RATE * _STEP_MS // 1000
    power = samples[: len(samples) // step * step].reshape(-1, step).astype(float).var(axis=1)
    power = ndimage.uniform_filter1d(power, 5)
    loudness = np.log(np.maximum(power, 0) + power.max() * 10 ** (-_RANGE_DB / 10) + 1e-20)
    heard_at = sound_starts + (np.arange(len(power)) + 0.5) * _STEP_MS / 1000
    most = MAX_SHIFT_FRAMES * 1000 // FPS
    lags = np.arange(-most, most + 1, _STEP_MS)
    seen_at, motion = np.arange(len(opening) + 1) / FPS, opening - opening.mean()
    correlations = np.full(len(lags), -np.inf)
    for number, lag in enumerate(lags):
        rise = np.diff(np.interp(seen_at + lag / 1000, heard_at, loudness))
        if (scale := np.linalg.norm(motion) * np.linalg.norm(rise - rise.mean())) > 1e-9:
            correlations[number] = motion @ rise / scale
    if np.isinf(correlations[best := correlations.argmax()]):
        return Offset(np.nan, np.nan)
    return Offset(float(lags[best]), float(correlations[best]))


def lip_sync_errors(lips: np.ndarray, sounds: np.ndarray) -> tuple[float, float]:
    """LSE-C and LSE-D from SyncNet's embeddings of each window. Beyond the ends, sound is zeros.

    >>> lip_sync_errors(np.eye(40), np.eye(40))[1]
    0.0
    """
    padded = np.pad(sounds, ((MAX_SHIFT_FRAMES,) * 2, (0, 0)))
    distances = [
        np.linalg.norm(lips - padded[shift : shift + len(lips)], axis=1).mean()
        for shift in range(2 * MAX_SHIFT_FRAMES + 1)
    ]
    return float(np.median(distances) - min(distances)), float(min(distances))
