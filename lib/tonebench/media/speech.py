"""Find the speech in a clip: frames that are near its loudest one and above its background."""

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view

from tonebench.media.audio import SAMPLE_RATE

_FRAME = SAMPLE_RATE // 50  # 20 ms
_FRAMES_AT_ONCE = 32  # few enough to stay in the processor's cache
_ABOVE_NOISE_DB = 6
_MIN_RANGE_DB = 15  # always speech, since a clip without pauses has no noise floor to find
_MASK_RANGE_DB = 35
_TRIM_RANGE_DB = 40
_MARGIN_FRAMES = 15  # of silence kept: with 5, UAR fell by a point on CREMA-D and EMO-DB


def frame_levels(
    samples: np.ndarray, frame: int, hop: int, dtype: npt.DTypeLike | None = None
) -> np.ndarray:
    """Return the level in dB of each whole frame. `frame` and `hop` are counts of samples.

    Levels are computed in `dtype`, which by default is that of the samples.
    """
    frames = sliding_window_view(samples, frame)[::hop]
    variances = [
        frames[start : start + _FRAMES_AT_ONCE].var(axis=1, dtype=dtype)
        for start in range(0, len(frames), _FRAMES_AT_ONCE)
    ]
    return 10 * np.log10(np.concatenate(variances) + 1e-12)


def is_speech(levels: np.ndarray, range_db: float, noise_floor: float | None = None) -> np.ndarray:
    """Mark the frames that are within `range_db` of the loudest, and clear of any noise floor.

    >>> levels = np.array([-60, -38, -30, -10])
    >>> is_speech(levels, 35).tolist(), is_speech(levels, 35, noise_floor=-40).tolist()
    ([False, True, True, True], [False, False, True, True])
    """
    peak = levels.max()
    threshold = peak - range_db
    if noise_floor is not None:
        above_noise = min(noise_floor + _ABOVE_NOISE_DB, peak - _MIN_RANGE_DB)
        threshold = max(threshold, above_noise)
    return levels >= threshold


def trim_silence(samples: np.ndarray) -> np.ndarray:
    """Cut the silence or background noise from both ends of a clip, but for a margin.

    >>> len(trim_silence(np.pad(np.sin(np.arange(16_000)), 16_000))) / 16_000
    1.6
    """
    if len(samples) // _FRAME <= 2 * _MARGIN_FRAMES:
        return samples
    levels = frame_levels(samples, _FRAME, hop=_FRAME)
    noise_floor = np.sort(levels)[len(levels) // 10]
    speech_frames = np.flatnonzero(is_speech(levels, _TRIM_RANGE_DB, noise_floor))
    start = max(speech_frames[0] - _MARGIN_FRAMES, 0)
    stop = speech_frames[-1] + 1 + _MARGIN_FRAMES
    return samples[start * _FRAME : stop * _FRAME]


def speech_mask(samples: np.ndarray) -> np.ndarray:
    """Mark each sample that lies in a frame of speech.

    Unlike `frame_levels`, this counts a last partial frame, and measures power around the whole
    clip's mean, as a signal-to-noise ratio does.

    >>> tone = np.sin(np.arange(SAMPLE_RATE))
    >>> float(speech_mask(np.concatenate([tone, 0 * tone])).mean())
    0.5
    """
    starts = np.arange(0, len(samples), _FRAME)
    sizes = np.diff(starts, append=len(samples))
    power = np.add.reduceat(np.square(samples - samples.mean(), dtype=float), starts) / sizes
    levels = 10 * np.log10(power + 1e-20)
    noise_floor = np.percentile(levels, 10)
    return np.repeat(is_speech(levels, _MASK_RANGE_DB, noise_floor), sizes)
