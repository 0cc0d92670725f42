"""Read any audio file as 16 kHz mono float32, by its content and not by its extension."""

import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import soundfile
import soxr

from tonebench.wording import first_line

if TYPE_CHECKING:
    from av import AudioFrame

SAMPLE_RATE = 16_000
MAX_SECONDS = 30 * 60
MIN_SOURCE_RATE = 1000

# Best copy first, for corpora that ship a clip in several formats.
_LOSSLESS_SUFFIXES = (".wav", ".wave", ".flac", ".aiff", ".aif", ".sph", ".au", ".caf")
_LOSSY_SUFFIXES = (".opus", ".ogg", ".oga", ".m4a", ".aac", ".mp3", ".wma", ".webm")
SUFFIXES = _LOSSLESS_SUFFIXES + _LOSSY_SUFFIXES
VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".avi", ".flv", ".mpg")
# Everything that can change the samples decoded from the same bytes.
DECODER = {"rules": 1, "libsndfile": soundfile.__libsndfile_version__, "soxr": soxr.__version__}
# What FFmpeg may open. No playlist formats: they would make it open other files and addresses.
CONTAINERS = "aac,aiff,amr,asf,avi,caf,flac,flv,matroska,mov,mp3,mpeg,mpegts,ogg,w64,wav"

_BLOCK_FRAMES = 2**18
_OVERRUN_SECONDS = 0.1  # by which a span may pass the end, since annotations are rounded
_LOSSLESS_CODECS = ("pcm", "float", "double", "flac", "alac")
_CUT_SHORT = "cut short: the file ends before its audio does"
# How files start that often stand in the place of a clip, in lower case.
_NOT_MEDIA = {
    b"version https://git-lfs": "a Git LFS pointer, not {medium}: run `git lfs pull`",
    b"<!doctype html": "a web page, not {medium}: the download probably failed",
    b"<html": "a web page, not {medium}: the download probably failed",
    b"pk\x03\x04": "a zip archive, not {medium}",
    b"\x00\x05\x16\x07": "macOS metadata, not {medium}",
}

Span = tuple[float, float]  # start and end, in seconds


class AudioError(Exception):
    """The file has no usable audio. The message is the reason, without the file's name."""


@dataclass(frozen=True)
class Audio:
    """A decoded clip, and whether its file was in a lossy format."""

    samples: np.ndarray
    lossy: bool

    @property
    def content_hash(self) -> str:
        """A hash of the sound, whatever the file's name, tags or lossless container."""
        return hashlib.sha256(self.samples.data).hexdigest()


def read_audio(path: Path, span: Span | None = None) -> Audio:
    """Decode a file or a span of it: with libsndfile if that knows the format, or else FFmpeg."""
    try:
        with path.open("rb", buffering=0) as file:
            if reason := why_not_media(file, "audio"):
                raise AudioError(reason)
            try:
                # By descriptor, decoding needs no interpreter lock and threads can share the work.
                sound = soundfile.SoundFile(os.dup(file.fileno()) if os.name == "posix" else file)
            except soundfile.LibsndfileError:
                file.seek(0)
                return _read_with_ffmpeg(file, span)
            with sound:
                return _read_with_libsndfile(sound, span)
    except OSError as error:
        raise AudioError(why_unopenable(error)) from error


def to_mp3(samples: np.ndarray) -> bytes:
    """Encode a clip as MP3, which is small enough to embed in a page and plays in any browser."""
    encoded = io.BytesIO()
    soundfile.write(encoded, np.clip(samples, -1, 1), SAMPLE_RATE, format="MP3")
    return encoded.getvalue()


def why_unopenable(error: OSError) -> str:
    """Say why a file could not be opened, without its name."""
    return "no such file" if isinstance(error, FileNotFoundError) else str(error.strerror).lower()


def why_not_media(file: BinaryIO, medium: str) -> str | None:
    """Say what a file is, if its first bytes show that it is no audio or video. Rewinds it."""
    head = file.read(64)
    if not head:
        return "an empty file"
    for signature, reason in _NOT_MEDIA.items():
        if head.lstrip().lower().startswith(signature):
            return reason.format(medium=medium)
    file.seek(0)
    return None


def _read_with_libsndfile(sound: soundfile.SoundFile, span: Span | None) -> Audio:
    if _ends_early(sound.extra_info):
        raise AudioError(_CUT_SHORT)
    rate = sound.samplerate
    try:
        position = 0
        if span and sound.seekable():
            position = sound.seek(min(round(span[0] * rate), sound.frames))
        blocks = _libsndfile_blocks(sound)
        samples = _resample(_cut_to_span(blocks, rate, span, position), rate)
    except soundfile.LibsndfileError as error:
        raise AudioError(f"damaged or cut short ({error.error_string.strip('. ')})") from error
    # An MP3's length can be an estimate, so only a plain shortfall counts.
    if not span and len(samples) / SAMPLE_RATE < 0.9 * sound.frames / rate - 0.1:
        raise AudioError(_CUT_SHORT)
    return Audio(samples, lossy=not sound.subtype.lower().startswith(_LOSSLESS_CODECS))


def _libsndfile_blocks(sound: soundfile.SoundFile) -> Iterator[np.ndarray]:
    """Yield the rest of the file as blocks of mono samples."""
    while True:
        block = sound.read(_BLOCK_FRAMES, dtype="float32", always_2d=True)
        if not len(block):
            return
        yield block[:, 0] if sound.channels == 1 else block.mean(axis=1)


def _ends_early(log: str) -> bool:
    """Tell whether a file is cut off. libsndfile reads one anyway, and says so only in its log."""
    if "lacks an end-of-stream bit" in log and "Junk after the last page" in log:
        return True
    sizes = re.search(r"(?:data|SSND|Data Size|Riff size) *: (\d+) \(should be (\d+)\)", log)
    if not sizes:
        return False
    declared = int(sizes[1])
    present = int(sizes[2])
    is_streamed = declared >= 0x7F000000  # written to a pipe, with a placeholder for its size
    return declared > present + 1 and not is_streamed


def _read_with_ffmpeg(file: BinaryIO, span: Span | None) -> Audio:
    import av

    try:
        with av.open(file, "r", container_options={"format_whitelist": CONTAINERS}) as container:
            if not container.streams.audio:
                raise AudioError("a file with no audio track")
            stream = container.streams.audio[0]
            if stream.codec_context is None:
                raise AudioError("audio in an unknown codec")
            blocks = _ffmpeg_blocks(container.decode(stream), stream.rate)
            samples = _resample(_cut_to_span(blocks, stream.rate, span), stream.rate)
            return Audio(samples, lossy=not stream.codec_context.name.startswith(_LOSSLESS_CODECS))
    except (av.FFmpegError, ValueError, OSError) as error:
        detail = getattr(error, "strerror", None) or first_line(error)
        raise AudioError(f"not audio in a known format, or damaged ({detail.lower()})") from error


def _ffmpeg_blocks(frames: Iterable["AudioFrame"], rate: int) -> Iterator[np.ndarray]:
    """Yield decoded frames as blocks of mono samples."""
    import av

    to_float = av.AudioResampler(format="flt", rate=rate)
    for frame in chain(frames, [None]):  # None flushes
        for converted in to_float.resample(frame):
            yield converted.to_ndarray().reshape(converted.samples, -1).mean(axis=1)


def _cut_to_span(
    blocks: Iterator[np.ndarray], rate: int, span: Span | None, position: int = 0
) -> Iterator[np.ndarray]:
    """Yield what lies in the span. `position` is the sample at which the blocks begin."""
    if span is None:
        yield from blocks
        return
    start_seconds, end_seconds = span
    start = round(start_seconds * rate)
    stop = round(end_seconds * rate)
    for block in blocks:
        if position + len(block) > start:
            yield np.ascontiguousarray(block[max(start - position, 0) : stop - position])
        position += len(block)
        if position >= stop:
            return
    file_seconds = position / rate
    if position <= start or end_seconds > file_seconds + _OVERRUN_SECONDS:
        raise AudioError(
            f"the segment from {start_seconds:g} to {end_seconds:g} s lies past the end at "
            f"{file_seconds:.2f} s; times are in seconds, and files that are already cut need none"
        )


def _resample(blocks: Iterator[np.ndarray], rate: int) -> np.ndarray:
    """Join blocks into one clip at 16 kHz. Refuse one that is empty, too long or not finite."""
    if rate < MIN_SOURCE_RATE:
        raise AudioError(f"its header gives a sample rate of {rate} Hz")
    resampler = None if rate == SAMPLE_RATE else soxr.ResampleStream(rate, SAMPLE_RATE, 1)
    resampled = []
    samples_read = 0
    for block in blocks:
        samples_read += len(block)
        if samples_read > MAX_SECONDS * rate:
            raise AudioError(f"longer than {MAX_SECONDS // 60} minutes, the limit for a clip")
        if not np.isfinite(block).all():
            raise AudioError("some samples are not numbers")
        resampled.append(block if resampler is None else resampler.resample_chunk(block))
    if resampler is not None:
        resampled.append(resampler.resample_chunk(np.zeros(0, np.float32), last=True))
    if not any(len(block) for block in resampled):
        raise AudioError("no audio frames")
    return np.concatenate(resampled)
