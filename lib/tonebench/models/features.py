"""One feature vector per clip, computed once and kept in the cache."""

from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager, closing
from typing import Any, Protocol

import numpy as np
import pandas as pd

from tonebench.cache import Cache
from tonebench.corpora.corpus import samples_of
from tonebench.errors import InputError
from tonebench.models.batching import batches_by_length
from tonebench.models.cluster import each_batch
from tonebench.progress import Bar, say
from tonebench.wording import count

_MIN_SECONDS = 0.25  # what a tiny clip counts as, so that a batch never holds thousands


class Extractor(Protocol):
    """It is sent to Dask's workers before it has loaded anything, unless it `stays_here`."""

    @property
    def recipe(self) -> Mapping[str, object]:
        """Everything but the audio that can change a vector."""

    @property
    def batch_seconds(self) -> float: ...

    def start(self) -> AbstractContextManager[Executor]:
        """Load weights, and give the threads to call this from. Skipped if all is in the cache."""

    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        """A vector for each clip, which does not depend on the other clips."""


class Features:
    """An extractor's vectors, of which those of one set of clips are held in memory."""

    def __init__(self, extractor: Extractor, title: str) -> None:
        self._extractor, self._title = extractor, title
        self._held: dict[str, np.ndarray] = {}  # by audio hash
        self._used: set[str] = set()
        self._computed = 0

    def hold(self, clips: pd.DataFrame) -> None:
        self._held = self._vectors(clips)

    def matrix(self, clips: pd.DataFrame) -> np.ndarray:
        return np.stack(self.vectors(clips))

    def vectors(self, clips: pd.DataFrame) -> list[np.ndarray]:
        """Without a copy."""
        vectors = self._vectors(clips)
        return [vectors[audio_hash] for audio_hash in clips["audio_hash"].tolist()]

    def provenance(self) -> dict[str, object]:
        work = {"encoded": self._computed, "from_cache": len(self._used) - self._computed}
        return {**self._extractor.recipe, **work}

    def _vectors(self, clips: pd.DataFrame) -> dict[str, np.ndarray]:
        sounds = clips["audio_hash"].tolist()
        vectors = {sound: self._held[sound] for sound in sounds if sound in self._held}
        if len(others := clips[[sound not in vectors for sound in sounds]]):
            found, computed = _extract(self._extractor, others, self._title)
            vectors |= found
            self._used.update(found)
            self._computed += computed
        return vectors


def _extract(
    extractor: Extractor, clips: pd.DataFrame, title: str
) -> tuple[dict[str, np.ndarray], int]:
    """Vectors by audio hash, and how many were not in the cache.

    Each batch is stored as it ends, so a killed run resumes.
    """
    cache = Cache("features", extractor.recipe)
    sounds = clips.drop_duplicates("audio_hash")
    stored = {key: cache.get_array(key) for key in sounds["audio_hash"]}
    vectors = {key: vector for key, vector in stored.items() if vector is not None}
    todo = list(sounds[~sounds["audio_hash"].isin(list(vectors))].itertuples())
    if not todo:
        return vectors, 0
    if vectors:
        say(f"{title}: features of {count(len(vectors), 'recording')} are in the cache")

    seconds = [max(clip.duration, _MIN_SECONDS) for clip in todo]
    batches = [
        [todo[n] for n in own] for own in batches_by_length(seconds, extractor.batch_seconds)
    ]
    spreads = not getattr(extractor, "stays_here", False)
    with (
        Bar(total=len(todo), desc=title, delay=1) as bar,
        closing(each_batch(extractor, _encoded, batches, spreads)) as results,
    ):
        for batch, found in results:
            for clip, vector in zip(batch, found, strict=True):
                if not np.isfinite(vector).all():
                    raise InputError(
                        f"{title} gave features that are not numbers for {clip.path}. "
                        "If it ran in half precision, set TONEBENCH_PRECISION=float32."
                    )
                vectors[clip.audio_hash] = vector
                cache.put_array(clip.audio_hash, vector)
            bar.update(len(batch))
    return vectors, len(todo)


def _encoded(extractor: Extractor, batch: list[Any]) -> list[np.ndarray]:
    """Decoding, and any degrading, happen here: on the thread or the worker that encodes."""
    return [vector.astype(np.float32) for vector in extractor(list(map(samples_of, batch)))]
