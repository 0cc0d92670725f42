"""Clips with altered audio, which is rendered only when a system needs the sound.

An altered clip has a new `audio_hash`, and a function in its `render` column for `samples_of`.
"""

import os
from collections import Counter
from collections.abc import Iterable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
import pandas as pd
import soxr
from cachetools import LRUCache, cached

from tonebench.cache import hash_of
from tonebench.corpora.corpus import Clip, grouped_by, groups_of, samples_of
from tonebench.corpora.files import audio_files
from tonebench.corpora.inspection import inspect_clips
from tonebench.corpora.places import find_named, searched_folders
from tonebench.errors import InputError
from tonebench.folders import expand_user
from tonebench.media import variation
from tonebench.media.audio import DECODER, SAMPLE_RATE
from tonebench.media.conditions import RULES, Condition, Step, parse_condition
from tonebench.wording import count, listing

MAX_CONDITIONS = 100

_MAX_CACHED_SAMPLES = 100_000_000  # of interfering sound, which is 400 MB


class _PlannedStep(NamedTuple):
    """One step of a condition, with the random choices that were made for one clip."""

    step: Step
    sounds: list[Clip]  # the recordings that it mixes in
    seed: int


class Degradation:
    """A condition such as `noise:10`, with the recordings in any folders that it names."""

    def __init__(self, condition: Condition) -> None:
        self.condition = condition
        self.name = condition.name
        self._sounds_in = {
            step.folder: _read_sounds(step.folder) for step in condition.steps if step.folder
        }

    def __repr__(self) -> str:
        return f"{self.name}: {self.condition.description}"

    def provenance(self) -> dict[str, object]:
        """Describe the condition for results.json, with a hash of any folders' recordings."""
        provenance: dict[str, object] = {"description": self.condition.description}
        hashes = [sound.audio_hash for sounds in self._sounds_in.values() for sound in sounds]
        if hashes:
            provenance |= {"recordings": len(hashes), "hash": hash_of(hashes)}
        return provenance

    def apply(self, clips: pd.DataFrame, talkers: pd.DataFrame, seed: int) -> pd.DataFrame:
        """Return audited clips under this condition.

        Any interfering speech comes from `talkers`, and never from the clip's own speaker.
        """
        recipe = {"rules": RULES, "decoder": DECODER, "av": version("av"), "seed": seed}
        needs_talkers = any(step.recordings and not step.folder for step in self.condition.steps)
        talkers = talkers[~talkers["silent"]].sort_values(["audio_hash", "id"])
        talker_sounds = _as_sounds(talkers)
        talker_groups = groups_of(talkers).to_numpy(object)
        talker_recordings = talkers["recording"].to_numpy(object)

        hashes = []
        renders = []
        for clip, group in zip(clips.itertuples(), groups_of(clips), strict=True):
            allowed = np.zeros(0, int)
            if needs_talkers:
                is_other = (talker_groups != group) & (talker_recordings != clip.recording)
                allowed = np.flatnonzero(is_other)
                if not len(allowed):
                    raise InputError(
                        f"The condition {self.name} needs another {grouped_by(clips)} who is "
                        f"tested with {group} and is not trained on, and this split has none. Use "
                        "fewer folds, or name a folder of other speech, as in overlap:5:FOLDER."
                    )
            plan = self._plan(clip, talker_sounds, allowed, seed)
            steps = [
                (step.kind, step.amount, step.codec, [sound.audio_hash for sound in sounds])
                for step, sounds, _ in plan
            ]
            hashes.append(hash_of([recipe, clip.audio_hash, steps]))
            renders.append(partial(_render_plan, clip, plan))
        return clips.assign(audio_hash=hashes, render=renders)

    def _plan(
        self, clip: Clip, talkers: list[Clip], allowed_talkers: np.ndarray, seed: int
    ) -> list[_PlannedStep]:
        """Choose each step's recordings, from its folder or else from the allowed talkers.

        A step is seeded by the clip's sound and the kind of step, so that noise:10 and noise:20
        differ only in level, and no clip depends on which others are run.
        """
        plan = []
        earlier: Counter[str] = Counter()
        for step in self.condition.steps:
            digest = hash_of([seed, clip.audio_hash, step.kind, earlier[step.kind]])
            step_seed = int(digest[:8], 16)
            earlier[step.kind] += 1
            sounds = self._sounds_in[step.folder] if step.folder else talkers
            allowed = np.arange(len(sounds)) if step.folder else allowed_talkers
            rng = np.random.RandomState(step_seed)
            chosen = rng.choice(allowed, step.recordings, replace=len(allowed) < step.recordings)
            plan.append(_PlannedStep(step, [sounds[position] for position in chosen], step_seed))
        return plan


def _render_plan(clip: Clip, plan: list[_PlannedStep]) -> np.ndarray:
    samples = samples_of(clip)
    for step, sounds, seed in plan:
        rng = np.random.RandomState([seed, 1])
        samples = step.apply(samples, [_interfering(sound) for sound in sounds], rng)
    return samples


@cached(
    LRUCache(_MAX_CACHED_SAMPLES, getsizeof=len), key=lambda sound: sound.audio_hash, lock=Lock()
)
def _interfering(sound: Clip) -> np.ndarray:
    """Return the samples of a recording that is mixed in. Many clips use it, so they are kept."""
    return samples_of(sound)


def _as_sounds(clips: pd.DataFrame) -> list[Clip]:
    """Return the rows with only the columns that `samples_of` reads."""
    return list(clips.filter(["path", "start", "end", "audio_hash"]).itertuples(index=False))


def _read_sounds(folder: str) -> list[Clip]:
    """Return the distinct audible recordings in a folder, in an order that ignores their names."""
    typed = expand_user(folder)
    path = typed if os.path.exists(typed) else find_named(folder)  # noqa: PTH110 - never raises
    if path is None:
        raise InputError(
            f"A condition needs the folder {folder}, not found here or in {searched_folders()}."
        )
    files = audio_files(path) if path.is_dir() else [path]
    sounds = pd.DataFrame({"path": [str(file.absolute()) for file in files]}, dtype="str")
    sounds = sounds.join(inspect_clips(sounds))
    unreadable = sounds[sounds["problem"] != ""]
    if len(unreadable):
        reasons = [f"{Path(row.path).name} ({row.problem})" for row in unreadable.itertuples()]
        raise InputError(
            f"Cannot read {count(len(unreadable), 'file')} in {folder}: "
            f"{listing(reasons, limit=3, separator='; ')}."
        )
    audible = sounds[~sounds["silent"].astype(bool)]
    if audible.empty:
        raise InputError(f"{folder} holds no audible recording for a condition to use.")
    return _as_sounds(audible.drop_duplicates("audio_hash").sort_values("audio_hash"))


def open_conditions(texts: str | Iterable[str]) -> list[Degradation]:
    """Parse one or more conditions, and read the folders of recordings that they name.

    Args:
        texts: Such as `noise:10` or `reverb+codec:gsm`, as docs/conditions.md describes them.

    Returns:
        The degradations, in the order given.

    Example:
        >>> len(open_conditions(["noise:10", "reverb+codec:gsm"]))
        2
    """
    if isinstance(texts, str):
        texts = [texts]
    conditions = [parse_condition(text) for text in texts]
    if len(conditions) > MAX_CONDITIONS:
        raise InputError(f"There are {len(conditions)} conditions; the limit is {MAX_CONDITIONS}.")
    names = [condition.name for condition in conditions]
    if len(set(names)) < len(names):
        raise InputError(f"Two conditions are named {max(names, key=names.count)!r}.")
    return [Degradation(condition) for condition in conditions]


def first_seconds(clips: pd.DataFrame, seconds: float) -> pd.DataFrame:
    """Cut each audited clip that is longer than `seconds` down to its start."""
    is_longer = clips["duration"] > seconds
    length = round(seconds * SAMPLE_RATE)
    longer = clips[is_longer]
    renders = [partial(_render_start, clip, length) for clip in longer.itertuples()]
    hashes = longer["audio_hash"].map(lambda audio_hash: hash_of([audio_hash, "first", length]))
    return clips.assign(
        audio_hash=clips["audio_hash"].mask(is_longer, hashes),
        duration=clips["duration"].clip(upper=seconds),
        render=pd.Series(renders, longer.index, object),
    )


def _render_start(clip: Clip, length: int) -> np.ndarray:
    return samples_of(clip)[:length]


def at_speed(clips: pd.DataFrame, speed: float) -> pd.DataFrame:
    """Play audited clips faster or slower, which moves pitch and formants like a new voice."""
    hashes = clips["audio_hash"].map(lambda old: hash_of([old, "speed", speed, DECODER]))
    return clips.assign(
        audio_hash=hashes,
        duration=clips["duration"] / speed,
        render=[partial(_render_at_speed, clip, speed) for clip in clips.itertuples()],
    )


def _render_at_speed(clip: Clip, speed: float) -> np.ndarray:
    return soxr.resample(samples_of(clip), SAMPLE_RATE * speed, SAMPLE_RATE)


def varied(clips: pd.DataFrame, seed: int, number: int) -> pd.DataFrame:
    """Degrade each audited clip in a random way of its own. Each `number` gives another copy."""
    recipe = ["varied", variation.RULES, DECODER, seed, number]
    hashes = [hash_of([audio_hash, recipe]) for audio_hash in clips["audio_hash"]]
    pairs = zip(clips.itertuples(), hashes, strict=True)
    renders = [partial(_render_varied, clip, int(digest[:8], 16)) for clip, digest in pairs]
    return clips.assign(audio_hash=hashes, render=renders)


def _render_varied(clip: Clip, seed: int) -> np.ndarray:
    return variation.vary(samples_of(clip), np.random.RandomState(seed))
