"""Decode each clip once, and remember what it holds by the hash of its file."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from tonebench.cache import Cache, hash_file, hash_of
from tonebench.corpora.corpus import Clip, span_of
from tonebench.media import video
from tonebench.media.audio import (
    DECODER,
    NOT_A_FILE,
    SAMPLE_RATE,
    AudioError,
    read_audio,
    why_unopenable,
)
from tonebench.media.fingerprint import fingerprint
from tonebench.progress import Bar

SILENCE_DBFS = -90  # a lossy codec decodes zeros to almost zeros
CLIPPED_SHARE = 0.005

_FULL_SCALE = 0.98  # resampling rounds off a flat top
_COLUMNS = ["problem", "duration", "audio_hash", "silent", "lossy", "clipped", "fingerprint"]
_VIDEO_COLUMNS = ["problem", "seconds", "size", "sound_starts", "video_hash"]
_MAX_THREADS = 4  # bounds how many long clips are in memory at once
_MAX_QUEUED = 500

_Row = TypeVar("_Row")
_Result = TypeVar("_Result")


def inspect_clips(clips: pd.DataFrame) -> pd.DataFrame:
    """Describe the audio of each row, in the columns that `Audit` documents.

    A further column, `problem`, is the reason why a clip cannot be used, or empty.
    """
    cache = Cache("inspections", DECODER | {"silence": SILENCE_DBFS, "columns": _COLUMNS})
    file_hash = lru_cache(maxsize=_MAX_QUEUED)(hash_file)  # a long recording has many clips
    rows = clips.filter(["path", "start", "end"]).sort_values("path", kind="stable")

    def inspect(clip: Clip) -> Mapping[str, object]:
        return _inspect_clip(clip, cache, file_hash)

    inspections = each_file(inspect, rows, "Checking audio")
    return pd.DataFrame(inspections, index=rows.index, columns=_COLUMNS).reindex(clips.index)


def _inspect_clip(
    clip: Clip, cache: Cache, file_hash: Callable[[Path], str]
) -> Mapping[str, object]:
    path = Path(clip.path)
    span = span_of(clip)
    try:
        if path.exists() and not path.is_file():
            return {"problem": NOT_A_FILE}
        key = hash_of([file_hash(path), span])
        cached = cache.get_json(key)
        if cached is not None:
            return cached
        audio = read_audio(path, span)
    except AudioError as error:
        return {"problem": str(error)}
    except OSError as error:
        return {"problem": why_unopenable(error)}
    inspection = {
        "problem": "",
        "duration": len(audio.samples) / SAMPLE_RATE,
        "audio_hash": audio.content_hash,
        "silent": is_silent(audio.samples),
        "lossy": audio.lossy,
        "clipped": bool(np.mean(np.abs(audio.samples) >= _FULL_SCALE) > CLIPPED_SHARE),
        "fingerprint": fingerprint(audio.samples).hex(),
    }
    cache.put_json(key, inspection)
    return inspection


def is_silent(samples: np.ndarray) -> bool:
    return bool(np.std(samples) < 10 ** (SILENCE_DBFS / 20))


def inspect_videos(files: pd.DataFrame) -> pd.DataFrame:
    """Describe the video at each row's `path`, with a `problem` as `inspect_clips` gives."""
    cache = Cache("videos", {"rules": video.RULES})

    def inspect(clip: Clip) -> Mapping[str, object]:
        return _inspect_video(Path(clip.path), cache)

    inspections = each_file(inspect, files, "Checking video")
    return pd.DataFrame(inspections, index=files.index, columns=_VIDEO_COLUMNS)


def _inspect_video(path: Path, cache: Cache) -> Mapping[str, object]:
    try:
        if path.exists() and not path.is_file():
            return {"problem": NOT_A_FILE}
        key = hash_file(path)
        description = cache.get_json(key)
        if description is None:
            description = video.describe(path)
            cache.put_json(key, description)
    except video.VideoError as error:
        return {"problem": str(error)}
    except OSError as error:
        return {"problem": why_unopenable(error)}
    return {**description, "problem": "", "video_hash": key}


def each_file(work: Callable[[_Row], _Result], rows: pd.DataFrame, title: str) -> list[_Result]:
    """Call `work` with each row on a few threads, under a progress bar. Results keep the order."""
    pool = ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1))

    def results() -> Iterator[_Result]:
        waiting = rows.itertuples()
        while batch := list(islice(waiting, _MAX_QUEUED)):
            yield from pool.map(work, batch)

    try:
        return list(Bar(results(), total=len(rows), desc=title, delay=1))
    finally:
        pool.shutdown(cancel_futures=True)
