"""Where to cut a recording, given how likely each frame is to be speech."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.ndimage import label, uniform_filter1d

from tonebench.media.audio import Span
from tonebench.models.voice_activity import FRAME_SECONDS

MIN_PAUSE_SECONDS = 0.5  # a shorter one is part of the speech around it
MIN_SPEECH_SECONDS = 0.25
MIN_SPEECH_SHARE = 0.25  # of a fixed window

# Silero's own defaults: speech must reach the first probability, and lasts while above the second.
_ONSET = 0.5
_OFFSET = 0.35
_SMOOTHING_FRAMES = 9  # so that a longer pause is a better place to cut than a shorter one


def speech_frames(probabilities: np.ndarray) -> np.ndarray:
    """Mark the frames that are speech.

    >>> speech_frames(np.array([0.4, 0.9, 0.4, 0.1, 0.4])).tolist()
    [True, True, True, False, False]
    """
    runs, _ = label(probabilities >= _OFFSET)
    return np.isin(runs, runs[probabilities >= _ONSET])


def find_stretches(probabilities: np.ndarray, max_seconds: float) -> list[Span]:
    """Return the stretches of speech between pauses, in order and none longer than the limit.

    >>> probabilities = np.repeat([0, 1, 0, 1, 0, 1], [25, 25, 5, 20, 50, 25])
    >>> np.round(find_stretches(probabilities, max_seconds=8), 1).tolist()
    [[0.8, 2.4], [4.0, 4.8]]
    """
    frames = np.flatnonzero(speech_frames(probabilities))
    pauses = (np.diff(frames) - 1) * FRAME_SECONDS
    smoothed = uniform_filter1d(probabilities, _SMOOTHING_FRAMES, output=float)
    max_frames = int(max_seconds / FRAME_SECONDS)
    stretches = []
    for passage in np.split(frames, np.flatnonzero(pauses >= MIN_PAUSE_SECONDS) + 1):
        if len(passage) * FRAME_SECONDS < MIN_SPEECH_SECONDS:
            continue
        for part in _split_long(passage, smoothed, max_frames):
            stretches.append((part[0] * FRAME_SECONDS, (part[-1] + 1) * FRAME_SECONDS))
    return stretches


def _split_long(frames: np.ndarray, smoothed: np.ndarray, max_frames: int) -> Iterator[np.ndarray]:
    """Split a passage's frames where it is least like speech, but not close to a part's start."""
    shortest = max_frames // 3
    while frames[-1] - frames[0] >= max_frames:
        earliest = frames[0] + shortest
        latest = min(frames[0] + max_frames, frames[-1] - shortest)
        cut = earliest + np.argmin(smoothed[earliest : latest + 1])
        part, frames = np.split(frames, [np.searchsorted(frames, cut)])
        yield part
    yield frames


def fixed_windows(seconds: float, window: float, hop: float) -> list[Span]:
    """Return windows that cover a recording. The last one is cut off at its end.

    >>> fixed_windows(5, window=3, hop=1.5)
    [(0.0, 3.0), (1.5, 4.5), (3.0, 5)]
    """
    later_windows = math.ceil(round(max(seconds - window, 0) / hop, 6))
    starts = [number * hop for number in range(later_windows + 1)]
    return [(start, min(start + window, seconds)) for start in starts]


def has_speech(is_speech: np.ndarray, window: Span) -> bool:
    """Tell whether enough of a window's frames are speech for a system to be asked about it."""
    first, last = (round(seconds / FRAME_SECONDS) for seconds in window)
    frames = int(is_speech[first:last].sum())
    is_long_enough = frames * FRAME_SECONDS >= MIN_SPEECH_SECONDS
    return is_long_enough and frames >= MIN_SPEECH_SHARE * (last - first)
