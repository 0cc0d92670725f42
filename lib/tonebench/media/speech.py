"""A clip without the silence at its two ends."""

import numpy as np

_FRAME = 320  # 20 ms
_MARGIN_FRAMES = 15  # of silence kept: with 5, UAR fell by a point on CREMA-D and EMO-DB
_RANGE_DB, _ABOVE_NOISE_DB, _MIN_RANGE_DB = 40, 6, 15


def trim_silence(samples: np.ndarray) -> np.ndarray:
    """Silence is 40 dB below the peak, or near the clip's noise floor, so noise is trimmed too.

    >>> len(trim_silence(np.pad(np.sin(np.arange(16_000)), 16_000))) / 16_000
    1.6
    """
    if (frames := len(samples) // _FRAME) <= 2 * _MARGIN_FRAMES:
        return samples
    levels = 10 * np.log10(samples[: frames * _FRAME].reshape(frames, -1).var(axis=1) + 1e-12)
    peak, floor = levels.max(), np.sort(levels)[frames // 10]
    threshold = min(max(peak - _RANGE_DB, floor + _ABOVE_NOISE_DB), peak - _MIN_RANGE_DB)
    first, last = np.flatnonzero(levels >= threshold)[[0, -1]]
    return samples[max(first - _MARGIN_FRAMES, 0) * _FRAME : (last + 1 + _MARGIN_FRAMES) * _FRAME]
