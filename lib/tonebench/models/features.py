"""One feature vector per clip, computed once and kept in the cache."""

from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager, closing
from typing import Protocol

import numpy as np
import pandas as pd

from tonebench.cache import Cache
from tonebench.corpora.corpus import Clip, samples_of
from tonebench.errors import InputError
from tonebench.models.batching import batches_by_length
from tonebench.models.cluster import map_batches
from tonebench.progress import Bar, say
from tonebench.wording import count

_MIN_SECONDS = 0.25  # what a tiny clip counts as, so that a batch never holds thousands


class Extractor(Protocol):
    """Anything that turns a clip's samples into a vector.

    It is sent to Dask's workers before it has loaded anything, unless it has a true attribute
    `local_only`.
    """

    @property
    def recipe(self) -> Mapping[str, object]:
        """Everything but the audio that can change a vector."""

    @property
    def batch_seconds(self) -> float:
        """How much audio to give it in one call."""

    def start(self) -> AbstractContextManager[Executor]:
        """Load weights, and return the threads to call this from. Skipped if all is cached."""

    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        """Return a vector for each clip, which does not depend on the other clips."""


class Features:
    """An extractor's vectors, read from memory or the cache, and computed only if in neither."""

    def __init__(self, extractor: Extractor, title: str) -> None:
        self._extractor = extractor
        self._title = title
        self._in_memory: dict[str, np.ndarray] = {}  # by audio hash
        self._used_hashes: set[str] = set()
        self._n_computed = 0

    def keep_in_memory(self, clips: pd.DataFrame) -> None:
        """Keep these clips' vectors in memory, in place of any that were kept before."""
        self._in_memory = self._vectors_by_hash(clips)

    def matrix(self, clips: pd.DataFrame) -> np.ndarray:
        """Return the clips' vectors as the rows of a new array."""
        return np.stack(self.vectors(clips))

    def vectors(self, clips: pd.DataFrame) -> list[np.ndarray]:
        """Return each clip's vector, without copying those that are held in memory."""
        vectors = self._vectors_by_hash(clips)
        return [vectors[audio_hash] for audio_hash in clips["audio_hash"].tolist()]

    def provenance(self) -> dict[str, object]:
        """Return the recipe, and how many recordings were computed or read from the cache."""
        return {
            **self._extractor.recipe,
            "encoded": self._n_computed,
            "from_cache": len(self._used_hashes) - self._n_computed,
        }

    def _vectors_by_hash(self, clips: pd.DataFrame) -> dict[str, np.ndarray]:
        hashes = clips["audio_hash"].tolist()
        vectors = {key: self._in_memory[key] for key in hashes if key in self._in_memory}
        remaining = clips[[key not in vectors for key in hashes]]
        if len(remaining):
            vectors |= self._read_or_compute(remaining)
        return vectors

    def _read_or_compute(self, clips: pd.DataFrame) -> dict[str, np.ndarray]:
        cache = Cache("features", self._extractor.recipe)
        recordings = clips.drop_duplicates("audio_hash")
        stored = {key: cache.get_array(key) for key in recordings["audio_hash"]}
        vectors = {key: vector for key, vector in stored.items() if vector is not None}
        is_cached = recordings["audio_hash"].isin(list(vectors))
        pending = list(recordings[~is_cached].itertuples())
        if pending:
            if vectors:
                cached = count(len(vectors), "recording")
                say(f"{self._title}: features of {cached} are in the cache")
            vectors |= self._compute(pending, cache)
        self._used_hashes.update(vectors)
        self._n_computed += len(pending)
        return vectors

    def _compute(self, clips: list[Clip], cache: Cache) -> dict[str, np.ndarray]:
        """Run the extractor. Each batch is cached as it ends, so that a killed run resumes."""
        seconds = [max(clip.duration, _MIN_SECONDS) for clip in clips]
        batches = [
            [clips[position] for position in positions]
            for positions in batches_by_length(seconds, self._extractor.batch_seconds)
        ]
        use_cluster = not getattr(self._extractor, "local_only", False)
        vectors = {}
        with (
            Bar(total=len(clips), desc=self._title, delay=1) as bar,
            closing(map_batches(self._extractor, _extract, batches, use_cluster)) as finished,
        ):
            for batch, batch_vectors in finished:
                for clip, vector in zip(batch, batch_vectors, strict=True):
                    if not np.isfinite(vector).all():
                        raise InputError(
                            f"{self._title} gave features that are not numbers for {clip.path}. "
                            "If it ran in half precision, set TONEBENCH_PRECISION=float32."
                        )
                    vectors[clip.audio_hash] = vector
                    cache.put_array(clip.audio_hash, vector)
                bar.update(len(batch))
        return vectors


def _extract(extractor: Extractor, batch: list[Clip]) -> list[np.ndarray]:
    """Decode a batch, with any degradation, on the thread or the worker that then encodes it."""
    audio = [samples_of(clip) for clip in batch]
    return [vector.astype(np.float32) for vector in extractor(audio)]
