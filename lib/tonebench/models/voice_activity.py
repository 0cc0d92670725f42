"""How likely each 32 ms of a recording is to be speech, by Silero's voice activity detector."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tonebench.cache import Cache, hash_file, hash_of
from tonebench.errors import InputError
from tonebench.media.audio import DECODER, SAMPLE_RATE, AudioError, Span, stream_audio

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

FRAME = 512  # samples
FRAME_SECONDS = FRAME / SAMPLE_RATE
MAX_CHANNELS = 8

_RULES = 1  # raise this with any change that alters the result, since it is cached
_CONTEXT = 64  # samples of the frame before, which the network hears too
_STATE_SHAPE = (1, 1, 128)
_BLOCK = 256 * FRAME
# The network misses very quiet speech, so each block is turned up towards this peak.
_TARGET_PEAK = 0.3
_MAX_GAIN = 30


class Activity(NamedTuple):
    """What each frame of a recording holds. Both arrays are frames × channels."""

    speech: np.ndarray  # the probability of speech
    peak: np.ndarray  # the largest absolute sample
    seconds: float  # the recording's length


def detect_speech(
    path: Path,
    file_hash: str,
    span: Span | None,
    channels: bool,
    advance: Callable[[float], object],
) -> Activity:
    """Run the detector over a file or a span of it, or read its result from the cache.

    Without `channels`, they are mixed down. `advance` is told of each further length of audio that
    is done, in seconds. An unreadable file raises `AudioError`.
    """
    store = Cache("voice-activity", recipe())
    keys = [hash_of([file_hash, span, channels, name]) for name in Activity._fields]
    speech, peak, seconds = (store.get_array(key) for key in keys)
    if speech is not None and peak is not None and seconds is not None:
        advance(float(seconds))
        return Activity(speech, peak, float(seconds))

    activity = _run(stream_audio(path, span, channels), advance)
    for key, values in zip(keys, activity, strict=True):
        store.put_array(key, np.asarray(values))
    return activity


@cache
def recipe() -> dict[str, object]:
    """Return everything but the audio that can change the result."""
    return {"weights": hash_file(_weights()), "rules": _RULES, "decoder": DECODER}


def _run(stream: Iterable[np.ndarray], advance: Callable[[float], object]) -> Activity:
    detectors: list[_Detector] = []
    speech = []
    peaks = []
    samples = 0
    for block in _equal_blocks(stream):
        channels = block.shape[1]
        if channels > MAX_CHANNELS:
            raise AudioError(f"{channels} channels, and at most {MAX_CHANNELS} are taken apart")
        detectors = detectors or [_Detector() for _ in range(channels)]
        samples += len(block)
        advance(len(block) / SAMPLE_RATE)

        whole_frames = np.pad(block.T, [(0, 0), (0, -len(block) % FRAME)])
        peak = np.abs(whole_frames).reshape(channels, -1, FRAME).max(axis=2)
        peaks.append(peak.T)
        # The channels share a gain, so that one's faint echo in another stays faint.
        gain = max(1, _TARGET_PEAK / max(float(peak.max()), _TARGET_PEAK / _MAX_GAIN))
        pairs = zip(detectors, gain * whole_frames, strict=True)
        speech.append(np.column_stack([detect(channel) for detect, channel in pairs]))
    return Activity(np.concatenate(speech), np.concatenate(peaks), samples / SAMPLE_RATE)


def _equal_blocks(stream: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Regroup a stream into blocks of one length, so that no result depends on the decoder's."""
    waiting = []
    samples = 0
    for piece in stream:
        waiting.append(piece)
        samples += len(piece)
        if samples >= _BLOCK:
            *blocks, rest = np.split(np.concatenate(waiting), range(_BLOCK, samples + 1, _BLOCK))
            yield from blocks
            waiting = [rest]
            samples = len(rest)
    if samples:
        yield np.concatenate(waiting)


class _Detector:
    """The network on one channel. It remembers what it has heard from one call to the next."""

    def __init__(self) -> None:
        self._context = np.zeros(_CONTEXT, np.float32)
        self._hidden = np.zeros(_STATE_SHAPE, np.float32)
        self._cell = np.zeros(_STATE_SHAPE, np.float32)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Return the probability of speech in each of a whole number of frames."""
        with_context = np.concatenate([self._context, samples])
        frames = sliding_window_view(with_context, _CONTEXT + FRAME)[::FRAME]
        inputs = {"input": np.ascontiguousarray(frames), "h": self._hidden, "c": self._cell}
        speech, self._hidden, self._cell = _session().run(["speech_probs", "hn", "cn"], inputs)
        self._context = samples[-_CONTEXT:]
        return speech.ravel()


@cache
def _session() -> "InferenceSession":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(_weights(), options, providers=["CPUExecutionProvider"])


def _weights() -> Path:
    """Find the network in its package. Importing that would limit torch to one thread."""
    package = find_spec("silero_vad")
    if package and package.origin:
        path = Path(package.origin).parent / "data" / "silero_vad_16k_sequence.onnx"
        if path.is_file():
            return path
    raise InputError("Finding speech needs silero-vad. Run: pip install 'silero-vad>=6.3,<7'")
