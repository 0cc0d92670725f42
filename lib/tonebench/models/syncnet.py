"""SyncNet (Chung and Zisserman 2016), laid out so that its authors' weights file fits."""

import os
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import nn

from tonebench.cache import hash_file
from tonebench.errors import InputError, require_extra
from tonebench.media import faces, video
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.batching import batched
from tonebench.models.checkpoint import find_weights_file, read_weights_file
from tonebench.models.hardware import choose_hardware

_RULES = 1  # raise this with any change that alters an embedding
_BATCH_SIZE = 8
_CROP_PIXELS = 224
_WINDOW_FRAMES = 5
_MFCC_COLUMNS_PER_FRAME = 4
_SAMPLES_PER_FRAME = SAMPLE_RATE // faces.FPS


def build_network() -> nn.ModuleDict:
    """Build an untrained SyncNet, whose modules have the names and positions of the file's."""
    audio_tower = nn.Sequential(
        *_audio_block(1, 64),
        nn.Identity(),
        *_audio_block(64, 192),
        nn.MaxPool2d(3, (1, 2)),
        *_audio_block(192, 384),
        *_audio_block(384, 256),
        *_audio_block(256, 256),
        nn.MaxPool2d(3, 2),
        *_audio_block(256, 512, kernel=(5, 4), padding=0),
    )
    lip_tower = nn.Sequential(
        *_lip_block(3, 96, kernel=7, stride=2, frames=_WINDOW_FRAMES),
        _lip_pool(),
        *_lip_block(96, 256, kernel=5, stride=2, padding=1),
        _lip_pool(padding=1),
        *_lip_block(256, 256, kernel=3, padding=1),
        *_lip_block(256, 256, kernel=3, padding=1),
        *_lip_block(256, 256, kernel=3, padding=1),
        _lip_pool(),
        *_lip_block(256, 512, kernel=6),
    )
    return nn.ModuleDict(
        {"netcnnaud": audio_tower, "netcnnlip": lip_tower, "netfcaud": _head(), "netfclip": _head()}
    )


def _audio_block(
    inputs: int, outputs: int, kernel: tuple[int, int] = (3, 3), padding: int = 1
) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, padding=padding), nn.BatchNorm2d(outputs), nn.ReLU()]


def _lip_block(
    inputs: int, outputs: int, kernel: int, stride: int = 1, padding: int = 0, frames: int = 1
) -> list[nn.Module]:
    convolution = nn.Conv3d(
        inputs,
        outputs,
        kernel_size=(frames, kernel, kernel),
        stride=(1, stride, stride),
        padding=(0, padding, padding),
    )
    return [convolution, nn.BatchNorm3d(outputs), nn.ReLU()]


def _lip_pool(padding: int = 0) -> nn.Module:
    return nn.MaxPool3d(kernel_size=(1, 3, 3), stride=(1, 2, 2), padding=(0, padding, padding))


def _head() -> nn.Module:
    return nn.Sequential(nn.Linear(512, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 1024))


def _load_weights(module: nn.Module, path: Path) -> None:
    """Fill the network from a file, which must hold every weight, or some would be random."""
    state = read_weights_file(path)
    for name, tensor in module.state_dict().items():
        if name.endswith("num_batches_tracked"):  # which files from early versions lack
            state[name] = tensor
        elif name not in state or state[name].shape != tensor.shape:
            raise InputError(
                f"{path.name} does not hold SyncNet's weights: {name} is absent or misshapen."
            )
    module.load_state_dict(state, strict=False)


class SyncNet:
    """Embeds moving lips and sound in one space, where they lie close if they are in sync."""

    def __init__(self, weights: str | os.PathLike[str]) -> None:
        require_extra("faces", "python_speech_features")
        path = find_weights_file(weights)
        self.title = path.name
        self._device = choose_hardware().device
        self._network = build_network()
        _load_weights(self._network, path)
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
        """Embed the lips and the sound, for each window of five frames that has both.

        Args:
            path: The video.
            track: Where the face is in each frame.
            samples: The sound.
            sound_starts: The seconds from the first frame to the first sample, perhaps negative.
        """
        delay = round(sound_starts * SAMPLE_RATE)
        samples = np.pad(samples, (delay, 0)) if delay >= 0 else samples[-delay:]
        n_frames = min(len(track), len(samples) // _SAMPLES_PER_FRAME)
        n_windows = n_frames - _WINDOW_FRAMES
        if n_windows < 1:
            return np.zeros((0, 1)), np.zeros((0, 1))
        lips = self._embed("lip", islice(_lip_windows(path, track), n_windows))
        sounds = self._embed("aud", _mfcc_windows(samples, n_windows))
        return lips, sounds

    def _embed(self, modality: str, windows: Iterator[np.ndarray]) -> np.ndarray:
        tower = self._network[f"netcnn{modality}"]
        head = self._network[f"netfc{modality}"]
        parts = []
        for batch in batched(windows, _BATCH_SIZE):
            inputs = torch.from_numpy(np.stack(batch)).to(self._device, torch.float32)
            parts.append(head(tower(inputs).flatten(1)).cpu().numpy())
        return np.concatenate(parts)


def _lip_windows(path: Path, track: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each run of five face crops, by colour (blue, green, red), frame, row and column."""
    recent: deque[np.ndarray] = deque(maxlen=_WINDOW_FRAMES)
    for crop in faces.face_crops(path, track, _CROP_PIXELS):
        recent.append(crop[..., ::-1])
        if len(recent) == _WINDOW_FRAMES:
            yield np.stack(recent).transpose(3, 0, 1, 2)


def _mfcc_windows(samples: np.ndarray, n_windows: int) -> Iterator[np.ndarray]:
    """Yield the MFCCs under each run of five frames, of shape 1 × coefficients × columns."""
    from python_speech_features import mfcc

    pcm = np.clip(np.rint(samples * 2**15), -(2**15), 2**15 - 1).astype(np.int16)
    columns = mfcc(pcm, SAMPLE_RATE).T[None]
    width = _WINDOW_FRAMES * _MFCC_COLUMNS_PER_FRAME
    for frame in range(n_windows):
        start = frame * _MFCC_COLUMNS_PER_FRAME
        yield columns[..., start : start + width]
