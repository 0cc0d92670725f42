"""Any video file as a stream of upright frames at a chosen rate. No video is ever held whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tonebench.media.audio import (
    CONTAINERS,
    MAX_SECONDS,
    AudioError,
    refuse_other_content,
    unopenable,
)
from tonebench.wording import first_line

RULES = 1  # raise this with any change that alters the frames or their times
MAX_PIXELS = 7680 * 4320

_MIN_SHARE = 0.9  # of the frames that a file's index lists
_ROUNDING_SECONDS = 0.001  # Matroska keeps times in milliseconds


class VideoError(Exception):
    """The file has no usable video. The message is the reason, without the file's name."""


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import av

    try:
        with path.open("rb") as file:
            refuse_other_content(file.read(64))
            file.seek(0)
            formats = {"format_whitelist": f"{CONTAINERS},gif"}
            with av.open(file, "r", container_options=formats, metadata_errors="ignore") as opened:
                yield opened
    except AudioError as error:
        raise VideoError(str(error).replace("audio", "video")) from error
    except (av.FFmpegError, ValueError) as error:
        detail = getattr(error, "strerror", None) or first_line(error)
        raise VideoError(f"not video in a known format, or damaged ({detail.lower()})") from error
    except OSError as error:
        raise VideoError(unopenable(error)) from error


def _picture_stream(container: Any) -> Any:
    """An album's cover is a video stream too, and is passed over."""
    for stream in container.streams.video:
        if not stream.disposition & type(stream.disposition).attached_pic:
            if stream.codec_context is None:
                raise VideoError("video in an unknown codec")
            if stream.width * stream.height > MAX_PIXELS:
                raise VideoError("larger than 8K, the limit for a frame")
            return stream
    raise VideoError("a file with no video track")


def _timed(container: Any, stream: Any) -> Iterator[tuple[float, float, Any]]:
    """Each frame, with when it starts and ends on the container's clock."""
    step = 1 / float(stream.guessed_rate or stream.average_rate or 25)
    first, previous = None, None
    for frame in container.decode(stream):
        start = frame.time
        if start is None or (previous is not None and start <= previous):  # as in some AVI files
            start = 0.0 if previous is None else previous + step
        first, previous = start if first is None else first, start
        if start - first > MAX_SECONDS:
            raise VideoError(f"longer than {MAX_SECONDS // 60} minutes, the limit for a clip")
        yield start, start + step, frame


def describe(path: Path) -> dict[str, Any]:
    """Decode it all once. `sound_starts` is in seconds after the first frame, or None."""
    with _opened(path) as container:
        stream, frames, first, last, size = _picture_stream(container), 0, 0.0, 0.0, ""
        for start, last, frame in _timed(container, stream):  # noqa: B007 - the last one is used
            if not frames:
                first, size = start, "{1}×{0}".format(*_upright(frame, stream).shape)
            frames += 1
        if not frames:
            raise VideoError("no video frames")
        listed = float(stream.duration * stream.time_base) if stream.duration else 0
        if frames < _MIN_SHARE * stream.frames and last - first < _MIN_SHARE * listed:
            raise VideoError("cut short: the file ends before its video does")
    with _opened(path) as container:
        sound = next(container.decode(audio=0), None) if container.streams.audio else None
        starts = None if sound is None else (first if sound.time is None else sound.time) - first
    return {"seconds": last - first, "size": size, "sound_starts": starts}


def _upright(frame: Any, stream: Any) -> np.ndarray:
    """As a player shows it: with square pixels, and turned as a phone's metadata says."""
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    pixels = frame.to_ndarray(format="rgb24", width=width, height=frame.height)
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


def frames_at(path: Path, rate: float) -> Iterator[np.ndarray]:
    """RGB frames: for each tick from the first frame's start, the one whose start is nearest."""
    with _opened(path) as container:
        stream = _picture_stream(container)
        timed = _timed(container, stream)
        if (current := next(timed, None)) is None:
            return
        origin, tick = current[0], 0
        while current is not None:
            start, end, frame = current
            current, pixels = next(timed, None), None
            until = (start + current[0]) / 2 if current else end - _ROUNDING_SECONDS
            while origin + tick / rate < until or not tick:
                pixels = _upright(frame, stream) if pixels is None else pixels
                yield pixels
                tick += 1
