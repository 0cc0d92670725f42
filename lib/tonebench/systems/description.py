"""A clip's delivery in words, from measurements, for a model that reads and cannot hear."""

import numpy as np

from tonebench.systems.acoustic import FRAME_SECONDS, MIN_VOICED, VOICED_PERIODICITY, contours

_PAUSE_SECONDS = 0.25


def _graded(value: float, low: float, high: float, words: str) -> str:
    """The bounds are rough conventions for adult speech, and are fitted to no corpus."""
    return words.split("|")[int(np.searchsorted([low, high], value))]


def describe(samples: np.ndarray, transcript: str) -> str:
    frames = contours(samples)
    voiced, level = (
        frames["periodicity"] > VOICED_PERIODICITY,
        float(np.percentile(frames["level"], 75)),
    )
    if level < -90:
        return "silence"
    seconds = (np.ptp(frames["index"]) + 1) * FRAME_SECONDS
    pauses = int((np.diff(frames["index"]) * FRAME_SECONDS > _PAUSE_SECONDS).sum())
    parts = [f"{_graded(level, -35, -20, 'quiet|moderately loud|loud')} ({level:.0f} dBFS)"]
    if voiced.sum() >= MIN_VOICED:
        low, middle, high = np.percentile(frames["pitch"][voiced], [10, 50, 90])
        spread, clarity = 12 * np.log2(high / low), float(frames["periodicity"][voiced].mean())
        parts += [
            f"{_graded(middle, 120, 230, 'low|medium|high')} pitch ({middle:.0f} Hz)",
            f"{_graded(spread, 3, 8, 'flat|ordinary|lively')} intonation ({spread:.0f} semitones)",
            f"{_graded(clarity, 0.75, 0.9, 'rough or breathy|ordinary|clear')} voice",
        ]
    else:
        parts.append("no measurable pitch")
    if (words := len(transcript.split())) > 1:
        rate = words / seconds
        parts.append(
            f"{_graded(rate, 2, 3.5, 'slow|ordinary|fast')} pace ({rate:.1f} words a second)"
        )
    return "; ".join([*parts, f"pauses: {pauses}"])
