"""SyncNet (Chung and Zisserman 2016), laid out so that its authors' weights file fits."""

import os
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from tonebench.cache import hash_file
from tonebench.errors import require_extra
from tonebench.media import faces, video
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.hardware import choose_hardware
from tonebench.models.weights import fill, weights_file

_RULES = 1  # raise this with any change that alters an embedding
_PIXELS, _WINDOW_FRAMES, _COLUMNS_A_FRAME, _AT_ONCE = 224, 5, 4, 8
_SAMPLES_A_FRAME = SAMPLE_RATE // faces.FPS


def _sound(inputs: int, outputs: int, kernel: Any = 3, padding: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, padding=padding), nn.BatchNorm2d(outputs), nn.ReLU()]


def _lips(
    inputs: int, outputs: int, kernel: int, stride: int = 1, padding: int = 0, frames: int = 1
) -> list[nn.Module]:
    shape = (frames, kernel, kernel), (1, stride, stride), (0, padding, padding)
    return [nn.Conv3d(inputs, outputs, *shape), nn.BatchNorm3d(outputs), nn.ReLU()]


def _halved(padding: int = 0) -> nn.Module:
    return nn.MaxPool3d((1, 3, 3), (1, 2, 2), (0, padding, padding))


def _head() -> nn.Module:
    return nn.Sequential(nn.Linear(512, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 1024))


def network() -> nn.ModuleDict:
    """The names and positions are those of the file's weights."""
    ear = [*_sound(1, 64), nn.Identity(), *_sound(64, 192), nn.MaxPool2d(3, (1, 2))]
    ear += [*_sound(192, 384), *_sound(384, 256), *_sound(256, 256), nn.MaxPool2d(3, 2)]
    ear += _sound(256, 512, (5, 4), 0)
    eye = [*_lips(3, 96, 7, 2, frames=_WINDOW_FRAMES), _halved(), *_lips(96, 256, 5, 2, 1)]
    eye += [_halved(1), *(layer for _ in range(3) for layer in _lips(256, 256, 3, padding=1))]
    eye += [_halved(), *_lips(256, 512, 6)]
    towers = {"netcnnaud": nn.Sequential(*ear), "netcnnlip": nn.Sequential(*eye)}
    return nn.ModuleDict(towers | {"netfcaud": _head(), "netfclip": _head()})


class SyncNet:
    def __init__(self, weights: str | os.PathLike[str]) -> None:
        require_extra("faces", "python_speech_features")
        path, self._device = weights_file(weights), choose_hardware().device
        self._network, self.title = network(), path.name
        fill(self._network, path, "SyncNet's weights")
        self._network.to(self._device).eval()
        self.recipe = {
            "revision": f"sha256:{hash_file(path)}",
            "face_detector": faces.DETECTOR,
            "rules": [_RULES, faces.RULES, video.RULES],
        }

    @torch.inference_mode()
    def embeddings(
        self, path: Path, track: np.ndarray, samples: np.ndarray, sound_starts: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of the lips and of the sound, for each window of five frames that has both."""
        from python_speech_features import mfcc

        lead = round(sound_starts * SAMPLE_RATE)
        samples = np.pad(samples, (max(lead, 0), 0))[max(-lead, 0) :]
        total = min(len(track), len(samples) // _SAMPLES_A_FRAME) - _WINDOW_FRAMES
        if total < 1:
            return np.zeros((0, 1)), np.zeros((0, 1))
        whole = np.clip(np.rint(samples * 2**15), -(2**15), 2**15 - 1).astype(np.int16)
        columns, width = mfcc(whole, SAMPLE_RATE).T[None], _WINDOW_FRAMES * _COLUMNS_A_FRAME
        sounds = (columns[..., _COLUMNS_A_FRAME * t :][..., :width] for t in range(total))
        return self._run("lip", islice(_windows(path, track), total)), self._run("aud", sounds)

    def _run(self, side: str, inputs: Iterator[np.ndarray]) -> np.ndarray:
        tower, head, parts = self._network[f"netcnn{side}"], self._network[f"netfc{side}"], []
        while batch := list(islice(inputs, _AT_ONCE)):
            given = torch.from_numpy(np.stack(batch)).to(self._device, torch.float32)
            parts.append(head(tower(given).flatten(1)).cpu().numpy())
        return np.concatenate(parts)


def _windows(path: Path, track: np.ndarray) -> Iterator[np.ndarray]:
    """Blue, green and red, by frame, row and column."""
    recent: deque[np.ndarray] = deque(maxlen=_WINDOW_FRAMES)
    for crop in faces.face_crops(path, track, _PIXELS):
        recent.append(crop[..., ::-1])
        if len(recent) == _WINDOW_FRAMES:
            yield np.stack(recent).transpose(3, 0, 1, 2)
