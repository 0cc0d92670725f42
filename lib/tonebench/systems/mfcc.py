"""The kind `mfcc`: a probe on statistics of torchaudio's mel-frequency cepstral coefficients."""

from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache
from importlib.metadata import version
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from tonebench.media.audio import SAMPLE_RATE
from tonebench.media.speech import trim_silence
from tonebench.systems.probe import handcrafted_kind

if TYPE_CHECKING:
    from torchaudio.transforms import MFCC

_COEFFICIENTS = 20
_FRAME = 400  # samples: 25 ms
_HOP = 160  # samples: 10 ms


class MfccFeatures:
    """An `Extractor` whose vector is the mean and deviation of 20 MFCCs and of their deltas."""

    method = "the mean and standard deviation of 20 MFCCs and their deltas, without edge silence"
    batch_seconds = 60

    def __init__(self) -> None:
        self.recipe = {"family": "mfcc", "torchaudio": version("torchaudio"), "rules": 1}

    def columns(self) -> list[str]:
        names = product(("mean", "std"), ("mfcc", "delta"), range(_COEFFICIENTS))
        return [f"{kind}{number}_{statistic}" for statistic, kind, number in names]

    def start(self) -> Executor:
        return ThreadPoolExecutor(1)

    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        return [_clip_statistics(clip) for clip in clips]


@cache
def _transform() -> "MFCC":
    from torchaudio.transforms import MFCC

    spectrogram = {"n_fft": _FRAME, "hop_length": _HOP, "n_mels": 40}
    return MFCC(SAMPLE_RATE, _COEFFICIENTS, melkwargs=spectrogram)


def _clip_statistics(samples: np.ndarray) -> np.ndarray:
    import torch
    from torchaudio.functional import compute_deltas

    samples = trim_silence(samples)
    samples = np.pad(samples, (0, max(0, _FRAME - len(samples))))
    coefficients = _transform()(torch.from_numpy(samples))
    contours = torch.cat([coefficients, compute_deltas(coefficients)]).numpy()
    return np.concatenate([contours.mean(axis=1), contours.std(axis=1)])


KIND = handcrafted_kind("mfcc", "statistics of 20 MFCCs and their deltas", MfccFeatures)
