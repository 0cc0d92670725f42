"""Decode each clip once, and remember what it holds by the hash of its file."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from tonebench.cache import Cache, hash_file, hash_of
from tonebench.corpora.corpus import span_of
from tonebench.media import video
from tonebench.media.audio import DECODER, SAMPLE_RATE, AudioError, read_audio, unopenable
from tonebench.media.fingerprint import fingerprint
from tonebench.progress import Bar

SILENCE_DBFS = -90  # a lossy codec decodes zeros to almost zeros
CLIPPED_SHARE = 0.005

_FULL_SCALE = 0.98  # resampling rounds off a flat top
_COLUMNS = ["problem", "duration", "audio_hash", "silent", "lossy", "clipped", "fingerprint"]
_VIDEO_COLUMNS = ["problem", "seconds", "size", "sound_starts", "video_hash"]
_MAX_THREADS = 4  # bounds how many long clips are in memory at once
_QUEUED = 500

_Found = TypeVar("_Found")


def inspect_clips(clips: pd.DataFrame) -> pd.DataFrame:
    """A row for each clip. `problem` is the reason it cannot be used, or empty."""
    cache = Cache("inspections", DECODER | {"silence": SILENCE_DBFS, "columns": _COLUMNS})
    hashed = lru_cache(maxsize=_QUEUED)(hash_file)  # a long recording has many clips
    rows = clips.filter(["path", "start", "end"]).sort_values("path", kind="stable")
    facts = each_file(lambda clip: _inspect(clip, cache, hashed), rows, "Checking audio")
    return pd.DataFrame(facts, index=rows.index, columns=_COLUMNS).reindex(clips.index)


def inspect_videos(files: pd.DataFrame) -> pd.DataFrame:
    cache = Cache("videos", {"rules": video.RULES})
    facts = each_file(lambda row: _inspect_video(Path(row.path), cache), files, "Checking video")
    return pd.DataFrame(facts, index=files.index, columns=_VIDEO_COLUMNS)


def each_file(work: Callable[[Any], _Found], rows: pd.DataFrame, title: str) -> list[_Found]:
    """On a few threads, in the rows' order."""
    pool = ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1))

    def done() -> Iterator[_Found]:
        waiting = rows.itertuples()
        while batch := list(islice(waiting, _QUEUED)):
            yield from pool.map(work, batch)

    try:
        return list(Bar(done(), total=len(rows), desc=title, delay=1))
    finally:
        pool.shutdown(cancel_futures=True)


def _inspect_video(path: Path, cache: Cache) -> dict[str, Any]:
    try:
        if path.exists() and not path.is_file():
            raise video.VideoError("a folder or device, not a file")
        if (facts := cache.get_json(key := hash_file(path))) is None:
            cache.put_json(key, facts := video.describe(path))
    except video.VideoError as error:
        return {"problem": str(error)}
    except OSError as error:
        return {"problem": unopenable(error)}
    return facts | {"problem": "", "video_hash": key}


def _inspect(clip: Any, cache: Cache, hashed: Callable[[Path], str]) -> dict[str, Any]:
    path, span = Path(clip.path), span_of(clip)
    try:
        if path.exists() and not path.is_file():
            raise AudioError("a folder or device, not a file")
        key = hash_of([hashed(path), span])
        if (known := cache.get_json(key)) is not None:
            return known
        audio = read_audio(path, span)
    except AudioError as error:
        return {"problem": str(error)}
    except OSError as error:
        return {"problem": unopenable(error)}
    facts = {
        "problem": "",
        "duration": len(audio.samples) / SAMPLE_RATE,
        "audio_hash": audio.content_hash,
        "silent": bool(np.std(audio.samples) < 10 ** (SILENCE_DBFS / 20)),
        "lossy": audio.lossy,
        "clipped": bool(np.mean(np.abs(audio.samples) >= _FULL_SCALE) > CLIPPED_SHARE),
        "fingerprint": fingerprint(audio.samples).hex(),
    }
    cache.put_json(key, facts)
    return facts
