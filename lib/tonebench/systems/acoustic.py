"""The kind `acoustic`: a probe on pitch, energy and spectral statistics, which needs no weights."""

from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import product
from types import MappingProxyType

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from tonebench.media.audio import SAMPLE_RATE
from tonebench.media.speech import frame_levels, is_speech
from tonebench.systems.probe import handcrafted_kind

_FRAME = 640  # samples: 40 ms
_HOP = 160  # samples: 10 ms
_FFT_SIZE = 1024
FRAME_SECONDS = _HOP / SAMPLE_RATE
_FRAMES_AT_ONCE = 32  # few enough to stay in the processor's cache

_MIN_LAG = SAMPLE_RATE // 600  # the period of the highest pitch, in samples
_MAX_LAG = SAMPLE_RATE // 60
_OCTAVE_COST = 0.05
VOICED_PERIODICITY = 0.5  # a frame is voiced above this
MIN_VOICED = 5  # frames, for a clip to have a pitch
_ACTIVE_RANGE_DB = 35  # a frame that is further below the loudest is a pause
_TINY = 1e-12

_WINDOW = np.hanning(_FRAME)
_WINDOW_CORRELATION = fft.irfft(np.abs(fft.rfft(_WINDOW, _FFT_SIZE)) ** 2)[: _MAX_LAG + 2]
_HERTZ = fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
_MEL_EDGES = np.geomspace(700 + 50, 700 + SAMPLE_RATE / 2, 28) - 700
_MEL_BANDS = np.array([np.interp(_HERTZ, _MEL_EDGES[i : i + 3], [0, 1, 0]) for i in range(26)])


class AcousticFeatures:
    """An `Extractor` whose vector holds statistics of a clip's `contours`."""

    recipe: Mapping[str, object] = MappingProxyType({"family": "acoustic", "rules": 1})
    method = "pitch, energy and spectral statistics"
    batch_seconds = 60

    def columns(self) -> list[str]:
        statistics = ("mean", "std", "p10", "median", "p90", "range", "step", "trend")
        of_contours = product(("pitch", "level", "periodicity"), statistics)
        timing = ["log_seconds", "active_share", "voiced_share", "voiced_stretches_per_second"]
        cepstrum = [f"mfcc{number}" for number in range(1, 14)]
        shape = ["centroid", "bandwidth", "flatness", "high_band", *cepstrum]
        of_shape = product(("mean", "std", "movement"), shape)
        return [
            *(f"{name}_{statistic}" for name, statistic in of_contours),
            *timing,
            *(f"{name}_{statistic}" for statistic, name in of_shape),
        ]

    def start(self) -> Executor:
        return ThreadPoolExecutor(1)  # many small array operations, which more threads only slow

    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        return [_clip_statistics(clip) for clip in clips]


def contours(samples: np.ndarray) -> dict[str, np.ndarray]:
    """Measure each frame of a clip that is not a pause.

    The arrays are the frame's `index`, its `level` in dB, its `pitch` in Hz, its `periodicity` from
    0 to 1, and a row of numbers for the `shape` of its spectrum.
    """
    samples = np.pad(samples, (0, max(0, _FRAME - len(samples))))
    frames = sliding_window_view(samples, _FRAME)[::_HOP]
    level = frame_levels(samples, _FRAME, _HOP, dtype=float)
    active = np.flatnonzero(is_speech(level, _ACTIVE_RANGE_DB))
    parts = [_measure_frames(frames[chunk].astype(float)) for chunk in _chunks(active)]
    measures = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return measures | {"index": active, "level": level[active]}


def median_pitch(samples: np.ndarray) -> float:
    """Return a clip's median pitch in Hz, or NaN if hardly a frame is voiced."""
    frames = contours(samples)
    voiced = frames["pitch"][frames["periodicity"] > VOICED_PERIODICITY]
    return float(np.median(voiced)) if len(voiced) >= MIN_VOICED else np.nan


def _chunks(indices: np.ndarray) -> list[np.ndarray]:
    return np.split(indices, range(_FRAMES_AT_ONCE, len(indices), _FRAMES_AT_ONCE))


def _measure_frames(frames: np.ndarray) -> dict[str, np.ndarray]:
    frames = frames - frames.mean(axis=1, keepdims=True)
    spectrum = fft.rfft(frames * _WINDOW, _FFT_SIZE)
    power = spectrum.real**2 + spectrum.imag**2 + _TINY
    pitch, periodicity = _estimate_pitch(power)
    return {"pitch": pitch, "periodicity": periodicity, "shape": _spectral_shape(power)}


def _spectral_shape(power: np.ndarray) -> np.ndarray:
    """Return a row of 17 numbers for each frame's power spectrum."""
    shares = power / power.sum(axis=1, keepdims=True)
    centroid = shares @ _HERTZ
    bandwidth = np.sqrt(np.maximum(shares @ _HERTZ**2 - centroid**2, 0))
    flatness = np.log(shares).mean(axis=1)
    high_band = np.log(shares[:, _HERTZ > 1000].sum(axis=1))  # rises with vocal effort
    cepstrum = fft.dct(np.log(power @ _MEL_BANDS.T), norm="ortho")[:, 1:14]
    return np.stack([centroid, bandwidth, flatness, high_band, *cepstrum.T], axis=1)


def _estimate_pitch(power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's pitch and periodicity, from the best peak of its autocorrelation."""
    correlation = fft.irfft(power)[:, : _MAX_LAG + 2] / _WINDOW_CORRELATION  # undo the window's own
    correlation /= correlation[:, :1]

    lags = np.arange(_MIN_LAG, _MAX_LAG + 1)
    heights = correlation[:, lags]
    is_peak = (heights > correlation[:, lags - 1]) & (heights >= correlation[:, lags + 1])
    # Multiples of the period correlate as well as the period does, so longer lags pay a cost.
    best = np.where(is_peak, heights - _OCTAVE_COST * np.log2(lags), -np.inf).argmax(axis=1)

    # A parabola through the peak and its two neighbours places it between whole lags.
    rows = np.arange(len(best))
    lag = lags[best]
    before = correlation[rows, lag - 1]
    peak = correlation[rows, lag]
    after = correlation[rows, lag + 1]
    offset = 0.5 * (after - before) / np.maximum(2 * peak - before - after, _TINY)

    has_peak = is_peak[rows, best]
    pitch = SAMPLE_RATE / (lag + offset * has_peak)
    periodicity = np.clip(peak, 0, 1) * has_peak
    return pitch, periodicity


def _clip_statistics(samples: np.ndarray) -> np.ndarray:
    frames = contours(samples)
    active = frames["index"]
    shape = frames["shape"]
    voiced = frames["periodicity"] > VOICED_PERIODICITY
    semitones = 12 * np.log2(frames["pitch"][voiced] / 100)
    spoken_frames = active[-1] - active[0] + 1
    seconds = spoken_frames * _HOP / SAMPLE_RATE
    voiced_stretches = np.count_nonzero(np.diff(active[voiced], prepend=-2) > 1)
    movement = np.abs(np.diff(shape, axis=0)).sum(axis=0) / len(shape)
    return np.concatenate(
        [
            _contour_statistics(semitones),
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
    """Return the mean, spread, percentiles, range, typical step and trend; zeros for no contour."""
    if len(contour) < 2:
        contour = np.resize(contour, 2)
    low, median, high = np.percentile(contour, [10, 50, 90])
    step = np.median(np.abs(np.diff(contour)))
    half = len(contour) // 2
    trend = contour[half:].mean() - contour[:half].mean()
    return np.array([contour.mean(), contour.std(), low, median, high, high - low, step, trend])


KIND = handcrafted_kind(
    "acoustic", "pitch, energy and spectral statistics; no weights", AcousticFeatures
)
