"""Any audio file as 16 kHz mono float32, read by its content and not by its extension."""

import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile
import soxr

from tonebench.wording import first_line

SAMPLE_RATE = 16_000
MAX_SECONDS = 30 * 60
MIN_SOURCE_RATE = 1000

# Best copy first, for corpora that ship a clip in several formats.
SUFFIXES = (
    *(".wav", ".wave", ".flac", ".aiff", ".aif", ".sph", ".au", ".caf"),
    *(".opus", ".ogg", ".oga", ".m4a", ".aac", ".mp3", ".wma", ".webm"),
)
VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".avi", ".flv", ".mpg")
# Everything that can change the samples decoded from the same bytes.
DECODER = {"rules": 1, "libsndfile": soundfile.__libsndfile_version__, "soxr": soxr.__version__}

_BLOCK_FRAMES = 1 << 18
_OVERRUN_SECONDS = 0.1  # annotations are rounded
_LOSSLESS_CODECS = ("pcm", "float", "double", "flac", "alac")
# No playlist formats: they would make the decoder open other files and addresses.
CONTAINERS = "aac,aiff,amr,asf,avi,caf,flac,flv,matroska,mov,mp3,mpeg,mpegts,ogg,w64,wav"
_NOT_AUDIO = (
    (b"version https://git-lfs", "a Git LFS pointer, not audio: run `git lfs pull`"),
    (b"<!doctype html", "a web page, not audio: the download probably failed"),
    (b"<html", "a web page, not audio: the download probably failed"),
    (b"pk\x03\x04", "a zip archive, not audio"),
    (b"\x00\x05\x16\x07", "macOS metadata, not audio"),
)

Span = tuple[float, float]  # start and end, in seconds


class AudioError(Exception):
    """The file has no usable audio. The message is the reason, without the file's name."""


@dataclass(frozen=True)
class Audio:
    samples: np.ndarray
    lossy: bool

    @property
    def content_hash(self) -> str:
        """The same for the same sound, whatever the file's name, tags or lossless container."""
        return hashlib.sha256(self.samples.data).hexdigest()


def read_audio(path: Path, span: Span | None = None) -> Audio:
    try:
        with path.open("rb", buffering=0) as file:
            refuse_other_content(file.read(64))
            file.seek(0)
            try:
                # By descriptor, decoding needs no interpreter lock and threads can share the work.
                sound = soundfile.SoundFile(os.dup(file.fileno()) if os.name == "posix" else file)
            except soundfile.LibsndfileError:
                file.seek(0)
                return _read_container(file, span)
            with sound:
                return _read_sound_file(sound, span)
    except OSError as error:
        raise AudioError(unopenable(error)) from error


def unopenable(error: OSError) -> str:
    return "no such file" if isinstance(error, FileNotFoundError) else str(error.strerror).lower()


def to_mp3(samples: np.ndarray) -> bytes:
    """Small enough to embed in a page, and playable in every browser."""
    encoded = io.BytesIO()
    soundfile.write(encoded, np.clip(samples, -1, 1), SAMPLE_RATE, format="MP3")
    return encoded.getvalue()


def refuse_other_content(head: bytes) -> None:
    if not head:
        raise AudioError("an empty file")
    for start, reason in _NOT_AUDIO:
        if head.lstrip().lower().startswith(start):
            raise AudioError(reason)


def _read_sound_file(sound: soundfile.SoundFile, span: Span | None) -> Audio:
    if _ends_early(sound.extra_info):
        raise AudioError("cut short: the file ends before its audio does")

    def blocks() -> Iterator[np.ndarray]:
        while len(block := sound.read(_BLOCK_FRAMES, dtype="float32", always_2d=True)):
            yield block[:, 0] if sound.channels == 1 else block.mean(axis=1)

    try:
        skipped = 0
        if span and sound.seekable():
            skipped = sound.seek(min(round(span[0] * sound.samplerate), sound.frames))
        samples = _resample(_within(blocks(), sound.samplerate, span, skipped), sound.samplerate)
    except soundfile.LibsndfileError as error:
        raise AudioError(f"damaged or cut short ({error.error_string.strip('. ')})") from error
    # An MP3's length can be an estimate, so only a plain shortfall counts.
    if not span and len(samples) / SAMPLE_RATE < 0.9 * sound.frames / sound.samplerate - 0.1:
        raise AudioError("cut short: the file ends before its audio does")
    lossy = not sound.subtype.lower().startswith(_LOSSLESS_CODECS)
    return Audio(samples, lossy)


def _ends_early(log: str) -> bool:
    """libsndfile reads a cut-off file without complaint, and says so only in its log."""
    if "lacks an end-of-stream bit" in log and "Junk after the last page" in log:
        return True
    sizes = re.search(r"(?:data|SSND|Data Size|Riff size) *: (\d+) \(should be (\d+)\)", log)
    if not sizes:
        return False
    declared, present = int(sizes[1]), int(sizes[2])
    streamed = declared >= 0x7F000000  # written to a pipe, with the largest size as a placeholder
    return declared > present + 1 and not streamed


def _read_container(file: BinaryIO, span: Span | None) -> Audio:
    import av

    def blocks(frames: Iterable[Any], rate: int) -> Iterator[np.ndarray]:
        to_float = av.AudioResampler(format="flt", rate=rate)
        for frame in chain(frames, [None]):  # None flushes
            for converted in to_float.resample(frame):
                yield converted.to_ndarray().reshape(converted.samples, -1).mean(axis=1)

    try:
        with av.open(file, "r", container_options={"format_whitelist": CONTAINERS}) as container:
            if not container.streams.audio:
                raise AudioError("a file with no audio track")
            stream = container.streams.audio[0]
            if stream.codec_context is None:
                raise AudioError("audio in an unknown codec")
            decoded = blocks(container.decode(stream), stream.rate)
            samples = _resample(_within(decoded, stream.rate, span), stream.rate)
            lossy = not stream.codec_context.name.startswith(_LOSSLESS_CODECS)
            return Audio(samples, lossy)
    except (av.FFmpegError, ValueError, OSError) as error:
        detail = getattr(error, "strerror", None) or first_line(error)
        raise AudioError(f"not audio in a known format, or damaged ({detail.lower()})") from error


def _within(
    blocks: Iterator[np.ndarray], rate: int, span: Span | None, position: int = 0
) -> Iterator[np.ndarray]:
    """The part of a stream that lies in the span. `position` is the frame at which it begins."""
    if span is None:
        yield from blocks
        return
    start, end = span
    first, last = round(start * rate), round(end * rate)
    for block in blocks:
        if position + len(block) > first:
            yield np.ascontiguousarray(block[max(first - position, 0) : last - position])
        if (position := position + len(block)) >= last:
            return
    if position <= first or end > position / rate + _OVERRUN_SECONDS:
        raise AudioError(
            f"the segment from {start:g} to {end:g} s lies past the end at {position / rate:.2f} "
            "s; times are in seconds, and files that are already cut need none"
        )


def _resample(blocks: Iterator[np.ndarray], rate: int) -> np.ndarray:
    if rate < MIN_SOURCE_RATE:
        raise AudioError(f"its header gives a sample rate of {rate} Hz")
    stream = None if rate == SAMPLE_RATE else soxr.ResampleStream(rate, SAMPLE_RATE, 1)
    parts, frames = [], 0
    for block in blocks:
        frames += len(block)
        if frames > MAX_SECONDS * rate:
            raise AudioError(f"longer than {MAX_SECONDS // 60} minutes, the limit for a clip")
        if not np.isfinite(block).all():
            raise AudioError("some samples are not numbers")
        parts.append(block if stream is None else stream.resample_chunk(block))
    if stream is not None:
        parts.append(stream.resample_chunk(np.zeros(0, np.float32), last=True))
    if not sum(map(len, parts)):
        raise AudioError("no audio frames")
    return np.concatenate(parts)
