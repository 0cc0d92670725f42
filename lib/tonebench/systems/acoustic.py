"""Pitch, energy and spectral statistics: a baseline that needs no weights."""

from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from tonebench.media.audio import SAMPLE_RATE

_FRAME, _HOP, _FFT = 640, 160, 1024  # 40 ms, every 10 ms
FRAME_SECONDS = _HOP / SAMPLE_RATE
_FRAMES_AT_ONCE = 32  # few enough to stay in the processor's cache
_SHORTEST_LAG, _LONGEST_LAG = SAMPLE_RATE // 600, SAMPLE_RATE // 60
VOICED_PERIODICITY = 0.5
MIN_VOICED = 5
_OCTAVE_COST = 0.05
_ACTIVE_RANGE_DB = 35
_TINY = 1e-12

_WINDOW = np.hanning(_FRAME)
_WINDOW_CORRELATION = fft.irfft(np.abs(fft.rfft(_WINDOW, _FFT)) ** 2)[: _LONGEST_LAG + 2]
_HERTZ = fft.rfftfreq(_FFT, 1 / SAMPLE_RATE)
_MEL_EDGES = np.geomspace(700 + 50, 700 + SAMPLE_RATE / 2, 28) - 700
_MEL_BANDS = np.array([np.interp(_HERTZ, _MEL_EDGES[i : i + 3], [0, 1, 0]) for i in range(26)])


class AcousticFeatures:
    recipe: Mapping[str, object] = MappingProxyType({"family": "acoustic", "rules": 1})
    batch_seconds = 60

    def start(self) -> Executor:
        return ThreadPoolExecutor(1)  # many small array operations, which more threads only slow

    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        return [_clip_statistics(clip) for clip in clips]


def contours(samples: np.ndarray) -> dict[str, np.ndarray]:
    """For each frame that is not a pause: its `index`, `level` in dB, `pitch` in Hz,
    `periodicity` and the spectrum's `shape`."""
    samples = np.pad(samples, (0, max(0, _FRAME - len(samples))))
    frames = sliding_window_view(samples, _FRAME)[::_HOP]
    variance = [frames[chunk].var(axis=1, dtype=float) for chunk in _chunks(np.arange(len(frames)))]
    level = 10 * np.log10(np.concatenate(variance) + _TINY)
    active = np.flatnonzero(level > level.max() - _ACTIVE_RANGE_DB)
    parts = [_frame_measures(frames[chunk].astype(float)) for chunk in _chunks(active)]
    measures = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return measures | {"index": active, "level": level[active]}


def median_pitch(samples: np.ndarray) -> float:
    """In Hz; NaN where hardly a frame is voiced."""
    frames = contours(samples)
    voiced = frames["pitch"][frames["periodicity"] > VOICED_PERIODICITY]
    return float(np.median(voiced)) if len(voiced) >= MIN_VOICED else np.nan


def _chunks(indices: np.ndarray) -> list[np.ndarray]:
    return np.split(indices, range(_FRAMES_AT_ONCE, len(indices), _FRAMES_AT_ONCE))


def _frame_measures(frames: np.ndarray) -> dict[str, np.ndarray]:
    frames = frames - frames.mean(axis=1, keepdims=True)
    spectrum = fft.rfft(frames * _WINDOW, _FFT)
    power = spectrum.real**2 + spectrum.imag**2 + _TINY
    pitch, periodicity = _pitch(power)
    shares = power / power.sum(axis=1, keepdims=True)
    centroid = shares @ _HERTZ
    shape = [
        centroid,
        np.sqrt(np.maximum(shares @ _HERTZ**2 - centroid**2, 0)),
        np.log(shares).mean(axis=1),  # flatness
        np.log(shares[:, _HERTZ > 1000].sum(axis=1)),  # rises with vocal effort
        *fft.dct(np.log(power @ _MEL_BANDS.T), norm="ortho")[:, 1:14].T,  # cepstrum
    ]
    return {"pitch": pitch, "periodicity": periodicity, "shape": np.stack(shape, axis=1)}


def _pitch(power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best peak of each frame's autocorrelation, corrected for the window's own."""
    correlation = fft.irfft(power)[:, : _LONGEST_LAG + 2] / _WINDOW_CORRELATION
    correlation /= correlation[:, :1]
    lags = np.arange(_SHORTEST_LAG, _LONGEST_LAG + 1)
    before, here, after = (correlation[:, lags + step] for step in (-1, 0, 1))
    is_peak = (here > before) & (here >= after)
    # Multiples of the period correlate as well as the period does, so longer lags pay a cost.
    best = np.where(is_peak, here - _OCTAVE_COST * np.log2(lags), -np.inf).argmax(axis=1)
    before, here, after, is_peak = (
        values[np.arange(len(best)), best] for values in (before, here, after, is_peak)
    )
    vertex = 0.5 * (after - before) / np.maximum(2 * here - before - after, _TINY)
    return SAMPLE_RATE / (lags[best] + vertex * is_peak), np.clip(here, 0, 1) * is_peak


def _clip_statistics(samples: np.ndarray) -> np.ndarray:
    frames = contours(samples)
    active, shape = frames["index"], frames["shape"]
    voiced = frames["periodicity"] > VOICED_PERIODICITY
    spoken_frames = active[-1] - active[0] + 1
    seconds = spoken_frames * _HOP / SAMPLE_RATE
    voiced_stretches = np.count_nonzero(np.diff(active[voiced], prepend=-2) > 1)
    movement = np.abs(np.diff(shape, axis=0)).sum(axis=0) / len(shape)
    return np.concatenate(
        [
            _contour_statistics(12 * np.log2(frames["pitch"][voiced] / 100)),  # semitones
            _contour_statistics(frames["level"]),
            _contour_statistics(frames["periodicity"]),
            [np.log(seconds), len(active) / spoken_frames, voiced.mean()],
            [voiced_stretches / seconds],
            shape.mean(axis=0),
            shape.std(axis=0),
            movement,
        ]
    )


def _contour_statistics(contour: np.ndarray) -> np.ndarray:
    """Mean, spread, percentiles, range, typical step and trend; zeros where there is no contour."""
    if len(contour) < 2:
        contour = np.resize(contour, 2)
    low, middle, high = np.percentile(contour, [10, 50, 90])
    step = np.median(np.abs(np.diff(contour)))
    trend = contour[len(contour) // 2 :].mean() - contour[: len(contour) // 2].mean()
    return np.array([contour.mean(), contour.std(), low, middle, high, high - low, step, trend])
