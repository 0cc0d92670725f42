"""Read any audio file as 16 kHz mono float32, by its content and not by its extension."""

import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np
import soundfile
import soxr

from tonebench.wording import first_line

if TYPE_CHECKING:
    from av import AudioFrame

SAMPLE_RATE = 16_000
MAX_SECONDS = 30 * 60
MAX_STREAM_SECONDS = 48 * 3600
MIN_SOURCE_RATE = 1000
NOT_A_FILE = "a folder or device, not a file"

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
TOO_LONG_FOR_A_CLIP = f"longer than {MAX_SECONDS // 60} minutes, the limit for a clip"
_TOO_LONG_FOR_A_STREAM = f"longer than {MAX_STREAM_SECONDS // 3600} hours, the limit for a timeline"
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


class _OpenFile(NamedTuple):
    """A file that is being decoded."""

    rate: int
    lossy: bool
    seconds: float  # by its header, which may be an estimate, or 0
    blocks: Iterator[np.ndarray]  # each of samples × channels


def read_audio(path: Path, span: Span | None = None) -> Audio:
    """Decode a file or a span of it: with libsndfile if that knows the format, or else FFmpeg."""
    with _open(path, span) as file:
        blocks = _at_most(file.blocks, file.rate, MAX_SECONDS, TOO_LONG_FOR_A_CLIP)
        samples = np.concatenate(list(_resample(map(_to_mono, blocks), file.rate)))
        return Audio(samples, file.lossy)


def stream_audio(
    path: Path, span: Span | None = None, channels: bool = False
) -> Iterator[np.ndarray]:
    """Decode as `read_audio` does, a little at a time, so that a long recording fits in memory.

    Each block is samples × channels. Without `channels`, they are mixed down to one.
    """
    with _open(path, span) as file:
        blocks = _at_most(file.blocks, file.rate, MAX_STREAM_SECONDS, _TOO_LONG_FOR_A_STREAM)
        if not channels:
            blocks = (_to_mono(block)[:, None] for block in blocks)
        yield from _resample(blocks, file.rate)


def stated_seconds(path: Path) -> float:
    """Return a file's length by its header, without decoding it, or 0 if that does not say."""
    try:
        with _open(path, None) as file:
            return min(file.seconds, MAX_STREAM_SECONDS)
    except AudioError:
        return 0


@contextmanager
def _open(path: Path, span: Span | None) -> Iterator[_OpenFile]:
    """Open a file, and turn every fault in reading it into an `AudioError`."""
    try:
        if path.exists() and not path.is_file():
            raise AudioError(NOT_A_FILE)
        with path.open("rb", buffering=0) as file:
            if reason := why_not_media(file, "audio"):
                raise AudioError(reason)
            try:
                # By descriptor, decoding needs no interpreter lock and threads can share the work.
                sound = soundfile.SoundFile(os.dup(file.fileno()) if os.name == "posix" else file)
                decoder = _open_with_libsndfile(sound, span)
            except soundfile.LibsndfileError:
                file.seek(0)
                decoder = _open_with_ffmpeg(file, span)
            with decoder as opened:
                if opened.rate < MIN_SOURCE_RATE:
                    raise AudioError(f"its header gives a sample rate of {opened.rate} Hz")
                yield opened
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


@contextmanager
def _open_with_libsndfile(sound: soundfile.SoundFile, span: Span | None) -> Iterator[_OpenFile]:
    with sound:
        if _ends_early(sound.extra_info):
            raise AudioError(_CUT_SHORT)
        rate = sound.samplerate
        lossy = not sound.subtype.lower().startswith(_LOSSLESS_CODECS)
        try:
            position = 0
            if span and sound.seekable():
                position = sound.seek(min(round(span[0] * rate), sound.frames))
            blocks = _cut_to_span(
                _libsndfile_blocks(sound, is_whole=not span), rate, span, position
            )
            yield _OpenFile(rate, lossy, sound.frames / rate, blocks)
        except soundfile.LibsndfileError as error:
            raise AudioError(f"damaged or cut short ({error.error_string.strip('. ')})") from error


def _libsndfile_blocks(sound: soundfile.SoundFile, is_whole: bool) -> Iterator[np.ndarray]:
    """Yield the rest of the file."""
    frames = 0
    while len(block := sound.read(_BLOCK_FRAMES, dtype="float32", always_2d=True)):
        frames += len(block)
        yield block
    # An MP3's length can be an estimate, so only a plain shortfall counts.
    if is_whole and 0 < frames < 0.9 * sound.frames - 0.1 * sound.samplerate:
        raise AudioError(_CUT_SHORT)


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


@contextmanager
def _open_with_ffmpeg(file: BinaryIO, span: Span | None) -> Iterator[_OpenFile]:
    import av

    try:
        with av.open(file, "r", container_options={"format_whitelist": CONTAINERS}) as container:
            if not container.streams.audio:
                raise AudioError("a file with no audio track")
            stream = container.streams.audio[0]
            if stream.codec_context is None:
                raise AudioError("audio in an unknown codec")
            lossy = not stream.codec_context.name.startswith(_LOSSLESS_CODECS)
            seconds = (container.duration or 0) / av.time_base
            blocks = _ffmpeg_blocks(container.decode(stream), stream.rate)
            yield _OpenFile(stream.rate, lossy, seconds, _cut_to_span(blocks, stream.rate, span))
    except (av.FFmpegError, ValueError, OSError) as error:
        detail = getattr(error, "strerror", None) or first_line(error)
        raise AudioError(f"not audio in a known format, or damaged ({detail.lower()})") from error


def _ffmpeg_blocks(frames: Iterable["AudioFrame"], rate: int) -> Iterator[np.ndarray]:
    """Yield decoded frames as blocks of float samples."""
    import av

    to_float = av.AudioResampler(format="flt", rate=rate)
    for frame in chain(frames, [None]):  # None flushes
        for converted in to_float.resample(frame):
            yield converted.to_ndarray().reshape(converted.samples, -1)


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


def _at_most(
    blocks: Iterator[np.ndarray], rate: int, seconds: int, reason: str
) -> Iterator[np.ndarray]:
    """Pass blocks on, and refuse the file once they are longer than the limit."""
    samples = 0
    for block in blocks:
        samples += len(block)
        if samples > seconds * rate:
            raise AudioError(reason)
        yield block


def _to_mono(block: np.ndarray) -> np.ndarray:
    return block[:, 0] if block.shape[1] == 1 else block.mean(axis=1)


def _resample(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """Yield blocks at 16 kHz. Refuse audio that is empty or not finite."""
    resampler = None
    samples = 0
    for block in blocks:
        if not np.isfinite(block).all():
            raise AudioError("some samples are not numbers")
        if rate != SAMPLE_RATE:
            channels = 1 if block.ndim == 1 else block.shape[1]
            resampler = resampler or soxr.ResampleStream(rate, SAMPLE_RATE, channels)
            block = resampler.resample_chunk(block)
        samples += len(block)
        yield block
    if resampler:
        block = resampler.resample_chunk(block[:0], last=True)
        samples += len(block)
        yield block
    if not samples:
        raise AudioError("no audio frames")
