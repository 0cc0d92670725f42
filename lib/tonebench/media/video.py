"""Read any video file as a stream of upright frames at a chosen rate. None is ever held whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict

import numpy as np

from tonebench.media.audio import CONTAINERS, MAX_SECONDS, why_not_media, why_unopenable
from tonebench.wording import first_line

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

RULES = 1  # raise this with any change that alters the frames or their times
MAX_PIXELS = 7680 * 4320

_MIN_DECODED_SHARE = 0.9  # of the frames or the seconds that a file's index lists
_ROUNDING_SECONDS = 0.001  # Matroska keeps times in milliseconds


class VideoError(Exception):
    """The file has no usable video. The message is the reason, without the file's name."""


class VideoDescription(TypedDict):
    """What decoding a whole video shows about it."""

    seconds: float
    size: str  # width×height, as a player shows it
    sound_starts: float | None  # in seconds after the first frame; None without sound


class _TimedFrame(NamedTuple):
    """A frame, with when it starts and ends in seconds on the container's clock."""

    start: float
    end: float
    frame: "VideoFrame"


def describe(path: Path) -> VideoDescription:
    """Decode a whole video once, to measure it and to refuse one that is empty or cut short."""
    with _open_video(path) as container:
        stream = _picture_stream(container)
        timed_frames = _decode_frames(container, stream)
        first = next(timed_frames, None)
        if first is None:
            raise VideoError("no video frames")
        height, width, _ = _upright_pixels(first.frame, stream).shape
        frame_count = 1
        last = first
        for timed in timed_frames:
            frame_count += 1
            last = timed
        seconds = last.end - first.start

        listed_seconds = float(stream.duration * stream.time_base) if stream.duration else 0
        lacks_frames = frame_count < _MIN_DECODED_SHARE * stream.frames
        if lacks_frames and seconds < _MIN_DECODED_SHARE * listed_seconds:
            raise VideoError("cut short: the file ends before its video does")
    return {
        "seconds": seconds,
        "size": f"{width}×{height}",
        "sound_starts": _sound_delay(path, first.start),
    }


def frames_at(path: Path, rate: float) -> Iterator[np.ndarray]:
    """Yield `rate` RGB frames a second: at each tick, the one whose start is nearest.

    Ticks count from the start of the first frame.
    """
    with _open_video(path) as container:
        stream = _picture_stream(container)
        timed_frames = _decode_frames(container, stream)
        current = next(timed_frames, None)
        if current is None:
            return
        origin = current.start
        tick = 0
        while current is not None:
            following = next(timed_frames, None)
            if following is None:
                shown_until = current.end - _ROUNDING_SECONDS
            else:
                shown_until = (current.start + following.start) / 2
            pixels = None  # converted only if a tick falls on this frame
            while tick == 0 or origin + tick / rate < shown_until:
                if pixels is None:
                    pixels = _upright_pixels(current.frame, stream)
                yield pixels
                tick += 1
            current = following


@contextmanager
def _open_video(path: Path) -> Iterator["InputContainer"]:
    """Open a file with FFmpeg. A failure to open or to decode it becomes a `VideoError`."""
    import av

    options = {"format_whitelist": f"{CONTAINERS},gif"}
    try:
        with path.open("rb") as file:
            if reason := why_not_media(file, "video"):
                raise VideoError(reason)
            with av.open(file, "r", container_options=options, metadata_errors="ignore") as opened:
                yield opened
    except (av.FFmpegError, ValueError) as error:
        detail = getattr(error, "strerror", None) or first_line(error)
        raise VideoError(f"not video in a known format, or damaged ({detail.lower()})") from error
    except OSError as error:
        raise VideoError(why_unopenable(error)) from error


def _picture_stream(container: "InputContainer") -> "VideoStream":
    """Return the first video stream that is not an album's cover."""
    from av.stream import Disposition

    for stream in container.streams.video:
        if stream.disposition & Disposition.attached_pic:
            continue
        if stream.codec_context is None:
            raise VideoError("video in an unknown codec")
        if stream.width * stream.height > MAX_PIXELS:
            raise VideoError("larger than 8K, the limit for a frame")
        return stream
    raise VideoError("a file with no video track")


def _decode_frames(container: "InputContainer", stream: "VideoStream") -> Iterator[_TimedFrame]:
    """Yield each frame with its times, inferring those that are missing or out of order."""
    frame_seconds = 1 / float(stream.guessed_rate or stream.average_rate or 25)
    first_start = 0.0
    previous_start = None
    for frame in container.decode(stream):
        start = frame.time
        if previous_start is None:
            if start is None:
                start = 0.0
            first_start = start
        elif start is None or start <= previous_start:  # as in some AVI files
            start = previous_start + frame_seconds
        if start - first_start > MAX_SECONDS:
            raise VideoError(f"longer than {MAX_SECONDS // 60} minutes, the limit for a clip")
        yield _TimedFrame(start, start + frame_seconds, frame)
        previous_start = start


def _sound_delay(path: Path, picture_start: float) -> float | None:
    """Return how many seconds after the picture the sound starts, or None if there is none."""
    with _open_video(path) as container:
        if not container.streams.audio:
            return None
        first = next(container.decode(audio=0), None)
        if first is None:
            return None
        return 0.0 if first.time is None else first.time - picture_start


def _upright_pixels(frame: "VideoFrame", stream: "VideoStream") -> np.ndarray:
    """Return a frame as a player shows it: with square pixels, and turned as its metadata says."""
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    pixels = frame.to_ndarray(format="rgb24", width=width, height=frame.height)
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
