"""Whether the lips keep time with the sound."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import ndimage

from tonebench.cache import Cache, hash_of
from tonebench.corpora.inspection import SILENCE_DBFS, each_file
from tonebench.errors import InputError
from tonebench.evaluation.measures import measure_table
from tonebench.evaluation.replies import Replies
from tonebench.media import faces, video
from tonebench.media.audio import DECODER, SAMPLE_RATE, Audio, AudioError, read_audio
from tonebench.metrics import declare
from tonebench.protocols.multidialog.scoring import (
    OTHER_SOUND,
    REFERENCE,
    draw_partners,
    not_measured,
    score_tables,
    systems_of,
    systems_without,
    unavailable,
)
from tonebench.records import Record

if TYPE_CHECKING:
    from tonebench.models.syncnet import SyncNet

declare("av_offset_ms", "Sound late by, ms", unit="ms", higher_is_better=False)
declare("av_error_ms", "Off either way, ms", unit="absolute ms", higher_is_better=False)
declare("av_confidence", "Confidence", unit="correlation")
declare("lse_c", "LSE-C", unit="distance")
declare("lse_d", "LSE-D", unit="distance", higher_is_better=False)

OFFSET = ("av_offset_ms", "av_error_ms", "av_confidence")
LSE = ("lse_c", "lse_d")

_RECIPE = {"rules": [faces.RULES, video.RULES]}
_MAX_SHIFT_FRAMES = 15
_MIN_SECONDS = 1.0  # of picture, and of sound
_STEP_MS = 10
_RANGE_DB = 40  # anything quieter than this below the peak is silence


class _UnscorableError(Exception):
    """A clip cannot be scored, for the reason that is the message."""


class _VideoRow(Protocol):
    """A row of `_videos_with_sound`, as `DataFrame.itertuples` gives it."""

    video: str
    video_hash: str
    seconds: float
    sound: str
    sound_starts: float


class _TalkingFace(NamedTuple):
    """A video with its face's track, and a sound that starts so long after its first frame."""

    path: Path
    video_hash: str
    track: np.ndarray
    samples: np.ndarray
    sound_starts: float


def sync(turns: Replies, syncnet: str | os.PathLike[str] | None = None, *, seed: int = 0) -> Record:
    """Score the offset between lips and sound. A clip with no face or sound is only counted.

    Args:
        turns: What `check` returns.
        syncnet: The file `syncnet_v2.model`, or None to leave LSE-C and LSE-D unmeasured.
        seed: The seed that gives each real video another turn's sound, as a floor.

    Returns:
        The offset in milliseconds, its size and its confidence, and SyncNet's two figures.

    Example:
        ```python
        sync = multidialog.sync(turns)
        sync.table("av_offset_ms", "av_confidence", intervals=True)
        ```
    """
    unseen = systems_without(turns, "video")
    if unseen == systems_of(turns):
        return not_measured((*OFFSET, *LSE), "No reply has video.")
    videos = _videos_with_sound(turns, seed)
    record = _score_videos(turns, videos, OFFSET, _measure_offset)
    if syncnet is None:
        record += not_measured(LSE, "Set syncnet to its authors' file, syncnet_v2.model.")
    else:
        try:
            from tonebench.models.syncnet import SyncNet

            network = SyncNet(syncnet)
            record += _score_videos(turns, videos, LSE, partial(_measure_lse, network))
            record += Record(provenance={"syncnet": {"model": network.title, **network.recipe}})
        except InputError as error:
            record += unavailable(turns, LSE, "SyncNet's figures", error)
    record += not_measured((*OFFSET, *LSE), "It has no video.", unseen)
    return record + Record(provenance={"faces": {"face_detector": faces.DETECTOR, **_RECIPE}})


def _videos_with_sound(turns: Replies, seed: int) -> dict[str, pd.DataFrame]:
    """Add `sound`: a video's own track, as a viewer hears, or else audio from its first frame."""
    videos = {}
    for name, rows in turns.replies.items():
        if "video" in rows:
            audio = rows["audio"].where(rows["audio_hash"].notna(), "") if "audio" in rows else ""
            sound = rows["video"].where(rows["sound_starts"].notna(), audio)
            starts = rows["sound_starts"].astype(float).fillna(0)
            videos[name] = rows.assign(sound=sound, sound_starts=starts)
    if REFERENCE in videos:
        true = videos[REFERENCE]
        has_both = true["video_hash"].notna() & (true["sound"] != "")
        partners = draw_partners(turns.references.rows[has_both], seed).sort_index()
        if len(partners):
            sounds = true["sound"][partners].to_numpy()
            videos[OTHER_SOUND] = true.loc[partners.index].assign(sound=sounds)
    return videos


def _score_videos(
    turns: Replies,
    videos: dict[str, pd.DataFrame],
    metrics: tuple[str, ...],
    measure: Callable[[_TalkingFace], tuple[float, ...]],
) -> Record:
    def measure_row(row: _VideoRow) -> dict[str, object]:
        try:
            return dict(zip(metrics, measure(_find_face(row)), strict=True), reason="")
        except _UnscorableError as error:
            return dict.fromkeys(metrics, np.nan) | {"reason": str(error)}

    tables = []
    findings = []
    for name, rows in videos.items():
        values = pd.DataFrame(each_file(measure_row, rows, f"Lips of {name}"), rows.index)
        reasons = values["reason"]
        status = np.where(reasons == "", "ok", "missing")
        for metric in metrics:
            table = measure_table(turns, name, metric, values[metric], status, detail=reasons)
            tables.append(table)
        unscored = reasons[reasons != ""]
        if name != OTHER_SOUND and len(unscored):
            listed = ", ".join(f"{reason} ({n:,})" for reason, n in Counter(unscored).most_common())
            share = f"{len(unscored):,} of {len(rows):,}"
            message = f"Sync is not scored for {share} turns of {name}: {listed}."
            findings.append(turns.finding("unscored", message, ids=rows["id"][unscored.index]))
    return replace(score_tables(turns, tables), findings=findings)


def _cached(cache: Cache, key: str, compute: Callable[[], ArrayLike]) -> np.ndarray:
    array = cache.get_array(key)
    if array is None:
        array = np.asarray(compute(), float)
        cache.put_array(key, array)
    return array


def _find_face(row: _VideoRow) -> _TalkingFace:
    if pd.isna(row.video_hash):
        raise _UnscorableError("no video")
    try:
        samples = read_audio(Path(row.sound)).samples if row.sound else np.zeros(1)
    except AudioError as error:
        raise _UnscorableError("unreadable sound") from error
    if np.std(samples) < 10 ** (SILENCE_DBFS / 20):
        raise _UnscorableError("no sound")
    if min(row.seconds, len(samples) / SAMPLE_RATE) < _MIN_SECONDS:
        raise _UnscorableError(f"under {_MIN_SECONDS:g} s")
    path = Path(row.video)
    track = _cached(Cache("faces", _RECIPE), row.video_hash, partial(faces.face_track, path))
    if not len(track):
        raise _UnscorableError("no face")
    return _TalkingFace(path, row.video_hash, track, samples, row.sound_starts)


def _measure_offset(face: _TalkingFace) -> tuple[float, float, float]:
    """Find the lag at which the mouth's opening best correlates with the rise in loudness.

    Return it in milliseconds, positive when the sound is late, then its size and that correlation.
    """
    compute = partial(faces.mouth_opening, face.path, face.track)
    opening = _cached(Cache("mouths", _RECIPE), face.video_hash, compute)  # between each two frames
    motion = opening - opening.mean()
    frame_times = np.arange(len(opening) + 1) / faces.FPS
    loudness = _loudness(face.samples)
    sound_times = face.sound_starts + (np.arange(len(loudness)) + 0.5) * _STEP_MS / 1000
    max_lag = _MAX_SHIFT_FRAMES * 1000 // faces.FPS
    lags = np.arange(-max_lag, max_lag + 1, _STEP_MS)
    correlations = np.full(len(lags), -np.inf)
    for number, lag in enumerate(lags):
        rise = np.diff(np.interp(frame_times + lag / 1000, sound_times, loudness))
        scale = np.linalg.norm(motion) * np.linalg.norm(rise - rise.mean())
        if scale > 1e-9:
            correlations[number] = motion @ rise / scale
    best = correlations.argmax()
    if np.isinf(correlations[best]):  # nothing moves, or nothing changes
        raise _UnscorableError("no motion")
    return float(lags[best]), float(abs(lags[best])), float(correlations[best])


def _loudness(samples: np.ndarray) -> np.ndarray:
    """Return the logarithm of the smoothed power in each step."""
    step = SAMPLE_RATE * _STEP_MS // 1000
    power = samples[: len(samples) // step * step].reshape(-1, step).astype(float).var(axis=1)
    power = ndimage.uniform_filter1d(power, 5)
    return np.log(np.maximum(power, 0) + power.max() * 10 ** (-_RANGE_DB / 10) + 1e-20)


def _measure_lse(network: "SyncNet", face: _TalkingFace) -> tuple[float, ...]:
    def compute() -> tuple[float, float]:
        lips, sounds = network.embeddings(face.path, face.track, face.samples, face.sound_starts)
        if not len(lips):
            raise _UnscorableError("no sound")
        return lip_sync_errors(lips, sounds)

    cache = Cache("lip-sync", network.recipe | {"decoder": DECODER})
    sound_hash = Audio(face.samples, lossy=False).content_hash
    key = hash_of([face.video_hash, sound_hash, face.sound_starts])
    return tuple(_cached(cache, key, compute))


def lip_sync_errors(lips: np.ndarray, sounds: np.ndarray) -> tuple[float, float]:
    """LSE-C and LSE-D from SyncNet's embeddings of each window. Beyond the ends, sound is zeros.

    >>> lip_sync_errors(np.eye(40), np.eye(40))[1]
    0.0
    """
    padded = np.pad(sounds, ((_MAX_SHIFT_FRAMES, _MAX_SHIFT_FRAMES), (0, 0)))
    distances = [
        np.linalg.norm(lips - padded[shift : shift + len(lips)], axis=1).mean()
        for shift in range(2 * _MAX_SHIFT_FRAMES + 1)
    ]
    return float(np.median(distances) - min(distances)), float(min(distances))
