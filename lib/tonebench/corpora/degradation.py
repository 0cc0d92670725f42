"""Test clips under a condition: described now, and rendered only when a system needs the sound."""

import os
from collections.abc import Iterable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
import soxr
from cachetools import LRUCache, cached

from tonebench.cache import hash_of
from tonebench.corpora.corpus import grouped_by, groups_of, samples_of
from tonebench.corpora.files import audio_files
from tonebench.corpora.inspection import inspect_clips
from tonebench.corpora.places import find_named, searched_folders
from tonebench.errors import InputError
from tonebench.media.audio import DECODER, SAMPLE_RATE
from tonebench.media.conditions import RULES, Condition, Step, parse_condition
from tonebench.wording import count, listing

MAX_CONDITIONS = 100

_KEPT_SAMPLES = 100_000_000  # of interfering sound, which is 400 MB


class Degradation:
    def __init__(self, condition: Condition) -> None:
        self.condition, self.name = condition, condition.name
        self._folders = {s.folder: _recordings_in(s.folder) for s in condition.steps if s.folder}

    def __repr__(self) -> str:
        return f"{self.name}: {self.condition.description}"

    def provenance(self) -> dict[str, Any]:
        sounds = [sound.audio_hash for folder in self._folders.values() for sound in folder]
        facts = {"recordings": len(sounds), "hash": hash_of(sounds)} if sounds else {}
        return {"description": self.condition.description} | facts

    def applied(self, clips: pd.DataFrame, talkers: pd.DataFrame, seed: int) -> pd.DataFrame:
        """The clips with the `audio_hash` of their degraded sound, and a way to `render` it.

        Any interfering speech comes from `talkers`, and never from the clip's own speaker.
        """
        recipe = {"rules": RULES, "decoder": DECODER, "av": version("av"), "seed": seed}
        talkers = talkers[~talkers["silent"]].sort_values(["audio_hash", "id"])
        pool, voices = _sounds(talkers), groups_of(talkers).to_numpy(object)
        takes = talkers["recording"].to_numpy(object)
        needs_talkers = any(step.recordings and not step.folder for step in self.condition.steps)
        hashes, renders = [], []
        for clip, group in zip(clips.itertuples(), groups_of(clips), strict=True):
            others = (
                np.flatnonzero((voices != group) & (takes != clip.recording))
                if needs_talkers
                else np.zeros(0, int)
            )
            if needs_talkers and not len(others):
                unit = grouped_by(clips)
                raise InputError(
                    f"The condition {self.name} needs another {unit} who is tested with {group} "
                    f"and is not trained on, and this split has none. Use fewer folds, or name "
                    "a folder of other speech, as in overlap:5:FOLDER."
                )
            plan = list(self._plan(clip.audio_hash, pool, others, seed))
            steps = [
                (step.kind, step.amount, step.codec, [sound.audio_hash for sound in sounds])
                for step, sounds, _ in plan
            ]
            hashes.append(hash_of([recipe, clip.audio_hash, steps]))
            renders.append(partial(self._render, clip, plan))
        return clips.assign(audio_hash=hashes, render=renders)

    def _plan(
        self, audio_hash: str, pool: list[Any], others: np.ndarray, seed: int
    ) -> Iterable[tuple[Step, list[Any], int]]:
        """Seeded by the sound and the kind of step, so that noise:10 and noise:20 differ only in
        level, and no clip depends on which others are run."""
        kinds: list[str] = []
        for step in self.condition.steps:
            own_seed = int(hash_of([seed, audio_hash, step.kind, kinds.count(step.kind)])[:8], 16)
            kinds.append(step.kind)
            source = self._folders.get(step.folder, pool)
            allowed = np.arange(len(source)) if step.folder else others
            chosen = np.random.RandomState(own_seed).choice(
                allowed, step.recordings, replace=len(allowed) < step.recordings
            )
            yield step, [source[position] for position in chosen], own_seed

    def _render(self, clip: Any, plan: list[tuple[Step, list[Any], int]]) -> np.ndarray:
        samples = samples_of(clip)
        for step, sounds, seed in plan:
            chance = np.random.RandomState([seed, 1])
            samples = step.apply(samples, list(map(_interfering, sounds)), chance)
        return samples


@cached(LRUCache(_KEPT_SAMPLES, getsizeof=len), key=lambda sound: sound.audio_hash, lock=Lock())
def _interfering(sound: Any) -> np.ndarray:
    return samples_of(sound)


def open_conditions(texts: str | Iterable[str]) -> list[Degradation]:
    conditions = list(map(parse_condition, [texts] if isinstance(texts, str) else texts))
    if len(conditions) > MAX_CONDITIONS:
        raise InputError(f"There are {len(conditions)} conditions; the limit is {MAX_CONDITIONS}.")
    names = [condition.name for condition in conditions]
    if len(set(names)) < len(names):
        raise InputError(f"Two conditions are named {max(names, key=names.count)!r}.")
    return list(map(Degradation, conditions))


def first_seconds(clips: pd.DataFrame, seconds: float) -> pd.DataFrame:
    """Audited clips, with each longer one cut short."""
    longer = clips["duration"] > seconds
    length = round(seconds * SAMPLE_RATE)
    renders = [partial(_start_of, clip, length) for clip in clips[longer].itertuples()]
    hashes = clips["audio_hash"][longer].map(lambda sound: hash_of([sound, "first", length]))
    return clips.assign(
        audio_hash=clips["audio_hash"].mask(longer, hashes),
        duration=clips["duration"].clip(upper=seconds),
        render=pd.Series(renders, hashes.index, object),
    )


def at_speed(clips: pd.DataFrame, speed: float) -> pd.DataFrame:
    """Audited clips played faster or slower, which moves pitch and formants like a new voice."""
    return clips.assign(
        audio_hash=clips["audio_hash"].map(lambda sound: hash_of([sound, "speed", speed, DECODER])),
        duration=clips["duration"] / speed,
        render=[partial(_played, clip, speed) for clip in clips.itertuples()],
    )


def _played(clip: Any, speed: float) -> np.ndarray:
    return soxr.resample(samples_of(clip), SAMPLE_RATE * speed, SAMPLE_RATE)


def _start_of(clip: Any, length: int) -> np.ndarray:
    return samples_of(clip)[:length]


def _sounds(clips: pd.DataFrame) -> list[Any]:
    return list(clips.filter(["path", "start", "end", "audio_hash"]).itertuples(index=False))


def _recordings_in(typed: str) -> list[Any]:
    """In an order that their names do not decide."""
    path = Path(os.path.expanduser(typed))  # noqa: PTH111 - never raises
    found = path if os.path.exists(path) else find_named(typed)  # noqa: PTH110 - never raises
    if found is None:
        raise InputError(
            f"A condition needs the folder {typed}, not found here or in {searched_folders()}."
        )
    files = audio_files(found) if found.is_dir() else [found]
    facts = pd.DataFrame({"path": [str(file.absolute()) for file in files]}, dtype="str")
    facts = facts.join(inspect_clips(facts))
    if len(broken := facts[facts["problem"] != ""]):
        reasons = (f"{Path(row.path).name} ({row.problem})" for row in broken.itertuples())
        raise InputError(
            f"Cannot read {count(len(broken), 'file')} in {typed}: {listing(reasons, 3, '; ')}."
        )
    if (audible := facts[~facts["silent"].astype(bool)]).empty:
        raise InputError(f"{typed} holds no audible recording for a condition to use.")
    return _sounds(audible.drop_duplicates("audio_hash").sort_values("audio_hash"))
