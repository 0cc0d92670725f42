"""The kind `egemaps`: a probe on openSMILE's eGeMAPS, whose licence is for research only."""

from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

from tonebench.errors import require_extra
from tonebench.media.audio import SAMPLE_RATE
from tonebench.systems.probe import handcrafted_kind

if TYPE_CHECKING:
    from opensmile import Smile

_MIN_SAMPLES = SAMPLE_RATE // 10  # openSMILE gives NaN for much less
_FULL_SCALE = 1 - 2**-15  # it converts to 16 bits, where anything louder wraps around


class EgemapsFeatures:
    """An `Extractor` whose vector is the 88 functionals of eGeMAPS, version 2."""

    method = "the 88 eGeMAPS functionals (Eyben et al., 2016) of openSMILE"
    batch_seconds = 60

    def __init__(self) -> None:
        require_extra("egemaps", "opensmile")
        self.recipe = {"family": "egemaps", "opensmile": version("opensmile"), "rules": 1}

    def columns(self) -> list[str]:
        return list(_smile().feature_names)

    def start(self) -> Executor:
        return ThreadPoolExecutor(1)

    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        return [_functionals(clip) for clip in clips]


@cache
def _smile() -> "Smile":
    from opensmile import FeatureLevel, FeatureSet, Smile

    return Smile(FeatureSet.eGeMAPSv02, FeatureLevel.Functionals)


def _functionals(samples: np.ndarray) -> np.ndarray:
    samples = np.pad(samples, (0, max(0, _MIN_SAMPLES - len(samples))))
    return _smile()(samples.clip(-1, _FULL_SCALE), SAMPLE_RATE).ravel()


KIND = handcrafted_kind("egemaps", "openSMILE's 88 eGeMAPS functionals", EgemapsFeatures)
