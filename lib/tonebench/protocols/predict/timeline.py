"""Turning long recordings into clips: stretches of speech, or fixed windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import TypeAlias

import numpy as np
import pandas as pd

from tonebench.cache import hash_file
from tonebench.corpora.corpus import Clip, span_of
from tonebench.corpora.inspection import each_file, is_silent
from tonebench.errors import InputError
from tonebench.media.audio import (
    NOT_A_FILE,
    SAMPLE_RATE,
    Audio,
    AudioError,
    Span,
    stated_seconds,
    stream_audio,
    why_unopenable,
)
from tonebench.models.voice_activity import Activity, detect_speech
from tonebench.progress import Bar, inner_bars_hidden
from tonebench.protocols.predict import stretches
from tonebench.report.parameters import as_float

WINDOW_LIMITS = (0.5, 60)  # in seconds
MIN_HOP = 0.1
MARGIN_SECONDS = 0.3  # on each side of a stretch, which the system hears too

_BATCH_SECONDS = 300  # how much decoded audio is in memory at once
_COLUMNS = ["recording", "path", "channel", "start", "end", "status", "reason"]

_Row: TypeAlias = dict[str, object]


@dataclass(frozen=True)
class Cutting:
    """How recordings are cut: at pauses, or else into windows that start a `hop` apart."""

    window: float | None = None
    hop: float | None = None
    channels: bool = False  # whether each is taken on its own
    max_seconds: float = 8  # of a stretch between pauses

    @classmethod
    def checked(cls, window: object, hop: object, channels: bool) -> "Cutting":
        """Take a user's options, and refuse any that make no sense."""
        if window is None:
            if hop is not None:
                raise InputError("hop is the step between fixed windows. Give window too.")
            return cls(channels=channels)
        window = as_float("window", window)
        hop = window if hop is None else as_float("hop", hop)
        shortest, longest = WINDOW_LIMITS
        if not shortest <= window <= longest:
            raise InputError(f"window is from {shortest} to {longest} seconds, not {window:g}.")
        if not MIN_HOP <= hop <= window:
            raise InputError(
                f"hop is from {MIN_HOP} seconds to the window's {window:g}, not {hop:g}."
            )
        return cls(window, hop, channels)


def find_clips(recordings: pd.DataFrame, cutting: Cutting) -> pd.DataFrame:
    """Return a row for each stretch or window. Those to predict have the status `ok`.

    A recording that cannot be read, or has no speech, gets one row that says so.
    """
    file_hash = lru_cache(maxsize=100)(hash_file)  # a table may have many spans of one file
    total = sum(each_file(_expected_seconds, recordings, "Opening files"))
    lock = Lock()

    def advance(seconds: float) -> None:
        with lock:
            bar.update(round(seconds))

    def rows_of(recording: Clip) -> list[_Row]:
        path = Path(recording.path)
        span = span_of(recording)
        try:
            if path.exists() and not path.is_file():
                raise AudioError(NOT_A_FILE)
            activity = detect_speech(path, file_hash(path), span, cutting.channels, advance)
            rows = list(_cut(activity, cutting, offset=span[0] if span else 0))
        except (AudioError, OSError) as error:
            reason = why_unopenable(error) if isinstance(error, OSError) else str(error)
            rows = [{"status": "unreadable", "reason": reason}]
        return [row | {"recording": recording.id, "path": recording.path} for row in rows]

    with Bar(total=round(total), desc="Finding speech (s)", delay=1) as bar, inner_bars_hidden():
        rows = [row for rows in each_file(rows_of, recordings, "") for row in rows]
    clips = pd.DataFrame(rows, columns=_COLUMNS)
    clips = clips.astype({"channel": "Int64", "start": float, "end": float, "reason": "str"})
    clips = clips.round({"start": 3, "end": 3})
    return clips.assign(id=[_clip_id(clip, cutting) for _, clip in clips.iterrows()])


def _expected_seconds(recording: Clip) -> float:
    span = span_of(recording)
    return span[1] - span[0] if span else stated_seconds(Path(recording.path))


def _cut(activity: Activity, cutting: Cutting, offset: float) -> Iterator[_Row]:
    """Yield one recording's rows in order of time. It begins `offset` seconds into its file."""
    found = []
    for channel, probabilities in enumerate(activity.speech.T):
        if cutting.window and cutting.hop:
            is_speech = stretches.speech_frames(probabilities)
            spans = stretches.fixed_windows(activity.seconds, cutting.window, cutting.hop)
            statuses = ["ok" if stretches.has_speech(is_speech, s) else "no_speech" for s in spans]
        else:
            spans = stretches.find_stretches(probabilities, cutting.max_seconds)
            statuses = ["ok"] * len(spans)
        if not spans:
            spans = [(0, activity.seconds)]
            statuses = ["no_speech"]
        found += [(span, channel, status) for span, status in zip(spans, statuses, strict=True)]

    for (start, end), channel, status in sorted(found):
        yield {
            "channel": channel + 1,
            "start": offset + start,
            "end": offset + min(end, activity.seconds),
            "status": status,
        }


def _clip_id(clip: pd.Series, cutting: Cutting) -> str:
    if clip["status"] == "unreadable":
        return clip["recording"]
    channel = f"_ch{clip['channel']}" if cutting.channels else ""
    return f"{clip['recording']}{channel}_{clip['start']:.3f}_{clip['end']:.3f}"


def with_audio(
    clips: pd.DataFrame, recordings: pd.DataFrame, cutting: Cutting
) -> Iterator[pd.DataFrame]:
    """Yield rows of `find_clips` some minutes at a time, with what a system needs to hear them."""
    batch = {}
    seconds = 0.0
    for index, samples in _decode(clips, recordings, cutting):
        batch[index] = {
            "duration": len(samples) / SAMPLE_RATE,
            "audio_hash": Audio(samples, lossy=False).content_hash,
            "silent": is_silent(samples),
            "render": partial(np.copy, samples),
        }
        seconds += len(samples) / SAMPLE_RATE
        if seconds >= _BATCH_SECONDS:
            yield clips.loc[list(batch)].join(pd.DataFrame.from_dict(batch, orient="index"))
            batch = {}
            seconds = 0
    if batch:
        yield clips.loc[list(batch)].join(pd.DataFrame.from_dict(batch, orient="index"))


def _decode(
    clips: pd.DataFrame, recordings: pd.DataFrame, cutting: Cutting
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each row's index and samples, going through each recording once."""
    by_id = {recording.id: recording for recording in recordings.itertuples()}
    margin = 0 if cutting.window else MARGIN_SECONDS
    for name, rows in clips.groupby("recording", sort=False):
        recording = by_id[name]
        span = span_of(recording)
        offset = span[0] if span else 0
        starts = rows["start"] - offset - margin
        ends = rows["end"] - offset + margin
        stream = stream_audio(Path(recording.path), span, cutting.channels)
        pieces = cut_stream(stream, list(zip(starts, ends, strict=True)))
        try:
            for index, channel, piece in zip(rows.index, rows["channel"], pieces, strict=True):
                yield index, piece[:, channel - 1].copy()
        except AudioError as error:
            raise InputError(f"{recording.path} can no longer be read: {error}.") from error


def cut_stream(stream: Iterator[np.ndarray], spans: Sequence[Span]) -> Iterator[np.ndarray]:
    """Yield the samples of each span, keeping no more than it needs. Spans are in order of start.

    >>> blocks = iter(np.arange(32_000).reshape(4, -1))
    >>> [(int(piece[0]), len(piece)) for piece in cut_stream(blocks, [(-1, 1), (0.75, 3)])]
    [(0, 16000), (12000, 20000)]
    """
    kept = next(stream)
    position = 0  # of the first sample that is kept
    for start_seconds, end_seconds in spans:
        start = max(round(start_seconds * SAMPLE_RATE), 0)
        stop = round(end_seconds * SAMPLE_RATE)
        blocks = [kept]
        end_of_blocks = position + len(kept)
        while end_of_blocks < stop and (block := next(stream, None)) is not None:
            if end_of_blocks <= start:
                blocks = []
                position = end_of_blocks
            blocks.append(block)
            end_of_blocks += len(block)
        kept = np.concatenate(blocks)[start - position :]
        position = start
        yield kept[: stop - start]
