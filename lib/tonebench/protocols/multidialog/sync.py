"""Whether the lips keep time with the sound."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tonebench.cache import Cache, hash_of
from tonebench.corpora.inspection import SILENCE_DBFS, each_file
from tonebench.evaluation.exchanges import Exchanges
from tonebench.evaluation.measures import measure
from tonebench.keys import OTHER_SOUND, REFERENCE
from tonebench.media import faces, video
from tonebench.media.audio import DECODER, SAMPLE_RATE, Audio, AudioError, read_audio
from tonebench.protocols.multidialog.lip_sync import MIN_SECONDS, lip_sync_errors, offset
from tonebench.protocols.multidialog.scoring import (
    attempted,
    not_measured,
    partners,
    scored,
    systems_of,
)
from tonebench.protocols.part import Part, joined
from tonebench.records import Finding

OFFSET, LSE = ("av_offset_ms", "av_error_ms", "av_confidence"), ("lse_c", "lse_d")

_RECIPE = {"rules": [faces.RULES, video.RULES]}


class _Unscored(Exception):
    """The message is the reason."""


@dataclass(frozen=True)
class _Shot:
    path: Path
    video_hash: str
    track: np.ndarray
    samples: np.ndarray
    sound_starts: float


def _remembered(kind: str, recipe: Any, key: str, compute: Callable[[], Any]) -> np.ndarray:
    cache = Cache(kind, recipe)
    if (found := cache.get_array(key)) is None:
        cache.put_array(key, found := np.asarray(compute(), float))
    return found


def _shot(row: Any) -> _Shot:
    if pd.isna(row.video_hash):
        raise _Unscored("no video")
    try:
        samples = read_audio(Path(row.sound)).samples if row.sound else np.zeros(1)
    except AudioError as error:
        raise _Unscored("unreadable sound") from error
    if np.std(samples) < 10 ** (SILENCE_DBFS / 20):
        raise _Unscored("no sound")
    if min(row.seconds, len(samples) / SAMPLE_RATE) < MIN_SECONDS:
        raise _Unscored(f"under {MIN_SECONDS:g} s")
    path = Path(row.video)
    if not len(
        track := _remembered("faces", _RECIPE, row.video_hash, partial(faces.face_track, path))
    ):
        raise _Unscored("no face")
    return _Shot(path, row.video_hash, track, samples, row.sound_starts)


def _offset(shot: _Shot) -> tuple[float, ...]:
    moving = partial(faces.mouth_opening, shot.path, shot.track)
    opening = _remembered("mouths", _RECIPE, shot.video_hash, moving)
    late, confidence = offset(opening, shot.samples, shot.sound_starts)
    if np.isnan(late):
        raise _Unscored("no motion")
    return late, abs(late), confidence


def _lip_sync_errors(network: Any, shot: _Shot) -> tuple[float, ...]:
    def compute() -> tuple[float, float]:
        lips, sounds = network.embeddings(shot.path, shot.track, shot.samples, shot.sound_starts)
        if not len(lips):
            raise _Unscored("no sound")
        return lip_sync_errors(lips, sounds)

    sound = Audio(shot.samples, lossy=False).content_hash
    key = hash_of([shot.video_hash, sound, shot.sound_starts])
    return tuple(_remembered("lip-sync", network.recipe | {"decoder": DECODER}, key, compute))


def _sides(turns: Exchanges, seed: int) -> dict[str, pd.DataFrame]:
    """A video's own track is what a viewer hears. Separate audio starts with the first frame."""
    sides = {}
    for name, rows in turns.replies.items():
        if "video" in rows:
            apart = rows["audio"].where(rows["audio_hash"].notna(), "") if "audio" in rows else ""
            sound = rows["video"].where(rows["sound_starts"].notna(), apart)
            starts = rows["sound_starts"].astype(float).fillna(0)
            sides[name] = rows.assign(sound=sound, sound_starts=starts)
    if (true := sides.get(REFERENCE)) is not None:
        whole = true["video_hash"].notna() & (true["sound"] != "")
        if len(other := partners(turns.references.rows[whole], seed).sort_index()):
            sides[OTHER_SOUND] = true.loc[other.index].assign(sound=true["sound"][other].to_numpy())
    return sides


def _measured(
    turns: Exchanges,
    sides: dict[str, pd.DataFrame],
    metrics: tuple[str, ...],
    score: Callable[[_Shot], tuple[float, ...]],
) -> Part:
    def one(row: Any) -> tuple[Any, ...]:
        try:
            return (*score(_shot(row)), "")
        except _Unscored as reason:
            return (*[np.nan] * len(metrics), str(reason))

    tables, findings = [], []
    for name, rows in sides.items():
        found = pd.DataFrame(each_file(one, rows, f"Lips of {name}"), rows.index, [*metrics, "why"])
        status = found["why"].eq("").map({True: "ok", False: "missing"})
        for metric in metrics:
            table = measure(turns, name, metric, found[metric], status, detail=found["why"])
            tables.append(table.loc[rows.index])
        if name != OTHER_SOUND and len(left := found["why"][found["why"] != ""]):
            reasons = ", ".join(f"{why} ({n:,})" for why, n in Counter(left).most_common())
            message = (
                f"Sync is not scored for {len(left):,} of {len(rows):,} turns of {name}: {reasons}."
            )
            ids = tuple(rows["id"][left.index])
            findings.append(Finding("unscored", "warning", turns.references.name, message, ids))
    return replace(scored(turns, tables), findings=findings)


def sync(turns: Exchanges, syncnet: Any = None, *, seed: int = 0) -> Part:
    """A clip with no face or no sound is counted, and not scored."""
    unseen = [name for name in systems_of(turns) if "video" not in turns.replies[name]]
    if len(unseen) == len(systems_of(turns)):
        return not_measured((*OFFSET, *LSE), "No reply has video.")
    sides = _sides(turns, seed)

    def with_weights() -> Part:
        if syncnet is None:
            return not_measured(LSE, "Set syncnet to its authors' file, syncnet_v2.model.")
        from tonebench.models.syncnet import SyncNet

        network = SyncNet(syncnet)
        part = _measured(turns, sides, LSE, partial(_lip_sync_errors, network))
        return replace(part, provenance={"syncnet": {"model": network.title} | network.recipe})

    return joined(
        [
            _measured(turns, sides, OFFSET, _offset),
            attempted(turns, LSE, "SyncNet's figures", with_weights),
            not_measured((*OFFSET, *LSE), "It has no video.", unseen),
            Part(provenance={"faces": {"face_detector": faces.DETECTOR} | _RECIPE}),
        ]
    )
