"""Features as a DataFrame, from whatever a user names: a model, a set, a function or a table."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import product
from typing import Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd

from tonebench.cache import Cache, hash_of
from tonebench.corpora.corpus import Clip, samples_of
from tonebench.errors import InputError
from tonebench.models.checkpoint import count_layers, open_checkpoint, require_checkpoint
from tonebench.models.features import Features
from tonebench.progress import Bar
from tonebench.records import function_name
from tonebench.systems.acoustic import AcousticFeatures
from tonebench.systems.egemaps import EgemapsFeatures
from tonebench.systems.function import UserFunction
from tonebench.systems.mfcc import MfccFeatures
from tonebench.systems.probe import Handcrafted, describe_encoder, open_encoder
from tonebench.systems.specification import Specification
from tonebench.systems.user_errors import error_with_traceback
from tonebench.wording import count, listing, suggestion

FeatureSource: TypeAlias = str | os.PathLike[str] | Callable[[np.ndarray], object] | pd.DataFrame
Layers: TypeAlias = int | Sequence[int] | Literal["all"] | None

HANDCRAFTED: Mapping[str, Callable[[], Handcrafted]] = {
    "acoustic": AcousticFeatures,
    "mfcc": MfccFeatures,
    "egemaps": EgemapsFeatures,
}


class FeatureTable(Protocol):
    """Features that can be had for any audited clips."""

    method: str  # a phrase for the methods paragraph

    def frame(self, clips: pd.DataFrame) -> pd.DataFrame:
        """Return a row for each clip, in order and indexed by id."""

    def provenance(self) -> dict[str, object]:
        """Return what identifies the features."""


def check_features(source: object, layers: Layers) -> None:
    """Refuse what names no features, without importing a model's libraries."""
    is_text = isinstance(source, str | os.PathLike)
    if not (is_text or callable(source) or isinstance(source, pd.DataFrame)):
        raise InputError(
            f"Features are a hub id or folder, one of {listing(HANDCRAFTED)}, a function or a "
            f"DataFrame indexed by id, not a {type(source).__name__}."
        )
    if isinstance(source, str | os.PathLike) and source not in HANDCRAFTED:
        model = os.fspath(source)
        if "/" not in model and not os.path.isdir(model) and suggestion(model, HANDCRAFTED):  # noqa: PTH112
            raise InputError(f"There are no features {model!r}.{suggestion(model, HANDCRAFTED)}")
        require_checkpoint(model)
    elif layers is not None:
        raise InputError("Only a speech encoder has layers to choose from.")


def title_of(source: FeatureSource) -> str:
    """Name features in a few words that may be published."""
    if isinstance(source, pd.DataFrame):
        return "given features"
    if isinstance(source, str | os.PathLike):
        return Specification("probe", os.fspath(source)).title
    return function_name(source)


def open_features(source: FeatureSource, layers: Layers = None) -> FeatureTable:
    """Open the features that a user named. No weights are loaded yet."""
    check_features(source, layers)
    if isinstance(source, pd.DataFrame):
        return GivenFeatures(source)
    if not isinstance(source, str | os.PathLike):
        return FunctionFeatures(source)
    if isinstance(source, str) and source in HANDCRAFTED:
        extractor = HANDCRAFTED[source]()
        return ExtractedFeatures(Features(extractor, source), extractor.method, extractor.columns())
    return _encoder_features(os.fspath(source), layers)


def _as_frame(
    vectors: Sequence[np.ndarray], clips: pd.DataFrame, columns: pd.Index
) -> pd.DataFrame:
    return pd.DataFrame(np.stack(vectors), pd.Index(clips["id"]), columns, copy=False)


class ExtractedFeatures:
    """The cached vectors of one of tonebench's extractors, or the `chosen` of their columns."""

    def __init__(
        self, features: Features, method: str, columns: list[str], chosen: list[str] | None = None
    ) -> None:
        self.method = method
        self._features = features
        self._columns = pd.Index(chosen or columns)
        self._positions = pd.Index(columns).get_indexer(self._columns)

    def frame(self, clips: pd.DataFrame) -> pd.DataFrame:
        vectors = [vector[self._positions] for vector in self._features.vectors(clips)]
        return _as_frame(vectors, clips, self._columns)

    def provenance(self) -> dict[str, object]:
        return self._features.provenance()


def _encoder_features(model: str, layers: Layers) -> ExtractedFeatures:
    """The vectors of `probe:MODEL`, whose cache serves any of their layers too."""
    config = open_checkpoint(model).config()
    top = count_layers(config)
    chosen = None if layers is None else _layer_numbers(layers, top, model)
    encoder = open_encoder(model)
    if chosen and chosen[0] < encoder.first_layer:
        encoder = open_encoder(model, first_layer=0)

    def columns(numbers: Sequence[int]) -> list[str]:
        width = config.get("d_model") or config["hidden_size"]
        names = product(numbers, ("mean", "std"), range(width))
        return [f"layer{layer}_{statistic}_{unit}" for layer, statistic, unit in names]

    title = title_of(model)
    computed = range(encoder.first_layer, top + 1)
    method = describe_encoder(encoder, title, chosen)
    features = Features(encoder, title)
    return ExtractedFeatures(features, method, columns(computed), columns(chosen or computed))


def _layer_numbers(layers: int | Sequence[int] | str, top: int, model: str) -> list[int]:
    """Return the layers in rising order. 0 is the first layer's input, and -1 the last's output."""
    every = range(top + 1)
    if isinstance(layers, str) and layers == "all":
        return list(every)
    try:
        numbers = sorted({every[number] for number in np.atleast_1d(layers).tolist()})
    except (IndexError, TypeError):
        numbers = []
    if not numbers:
        raise InputError(f"{model} has the layers 0 to {top}, or 'all', and not {layers!r}.")
    return numbers


class FunctionFeatures:
    """A user's function from samples to a vector. It is kept on disk only if it has a `version`."""

    def __init__(self, function: Callable[[np.ndarray], object]) -> None:
        self._user = UserFunction(function, function_name(function))
        self.method = f"the vectors of {self._user.method}"
        self._vectors: dict[str, np.ndarray] = {}  # by audio hash

    def frame(self, clips: pd.DataFrame) -> pd.DataFrame:
        distinct = clips.drop_duplicates("audio_hash")
        new = distinct[[key not in self._vectors for key in distinct["audio_hash"]]]
        if len(new):
            with self._open_cache() as cache:
                for clip in Bar(new.itertuples(), total=len(new), desc=self._user.address, delay=1):
                    self._vectors[clip.audio_hash] = self._vector(clip, cache)
        vectors = [self._vectors[key] for key in clips["audio_hash"]]
        return _as_frame(vectors, clips, pd.RangeIndex(len(vectors[0])))

    def _open_cache(self) -> AbstractContextManager[Cache | None]:
        return self._user.cache("features", self._user.address)

    def _vector(self, clip: Clip, cache: Cache | None) -> np.ndarray:
        vector = cache.get_array(clip.audio_hash) if cache else None
        if vector is None:
            vector = self._call(clip)
            if cache:
                cache.put_array(clip.audio_hash, vector)
        earlier = next(iter(self._vectors.values()), vector)
        if len(vector) != len(earlier):
            raise InputError(
                f"{self._user.address} gave {len(vector):,} features for {clip.id}, and "
                f"{len(earlier):,} for another clip. Pool them over time, as with a mean."
            )
        return vector

    def _call(self, clip: Clip) -> np.ndarray:
        samples = samples_of(clip)
        source = f"{self._user.address}, on {clip.id},"
        returned, error = self._user.call(lambda function: function(samples))
        if error is not None:
            raise InputError(f"{source} raised {error_with_traceback(error)}") from error
        try:
            values = returned.tolist() if hasattr(returned, "tolist") else returned
            vector = np.atleast_1d(np.array(values, dtype=float).squeeze())
        except (TypeError, ValueError):
            raise InputError(f"{source} must return numbers, and gave {returned!r:.60}.") from None
        if vector.ndim != 1 or not len(vector):
            raise InputError(f"{source} must return one vector, and gave the shape {vector.shape}.")
        if not np.isfinite(vector).all():
            raise InputError(f"{source} gave NaN or infinity.")
        return vector

    def provenance(self) -> dict[str, object]:
        return {"family": "python", "version": self._user.version, "called": self._user.calls}


class GivenFeatures:
    """A table that was computed elsewhere, with a row for each clip id."""

    def __init__(self, table: pd.DataFrame) -> None:
        if "id" in table:
            table = table.set_index("id")
        elif isinstance(table.index, pd.RangeIndex) and table.index.name is None:
            raise InputError("Index the features by clip id: rows are never matched by position.")
        table = table.set_axis(table.index.astype("str").rename("id"))
        if repeated := list(table.index[table.index.duplicated()].unique()):
            raise InputError(f"The features have several rows for {listing(repeated)}.")
        if others := list(table.select_dtypes(exclude=["number", "bool"])):
            raise InputError(f"Features are numbers. Drop the columns {listing(others)}.")
        if table.empty:
            raise InputError("The table of features is empty.")
        self.method = f"a table of {count(table.shape[1], 'feature')} that was computed elsewhere"
        self._table = table
        self._audio_of: dict[str, str] = {}  # the audio hash that each id was first asked for with

    def frame(self, clips: pd.DataFrame) -> pd.DataFrame:
        ids = pd.Index(clips["id"])
        if missing := list(ids.difference(self._table.index)):
            raise InputError(
                f"The table of features lacks {count(len(missing), 'clip')}: "
                f"{listing(missing, limit=20)}. Its own ids are like {self._table.index[0]!r}."
            )
        for clip, audio_hash in zip(ids, clips["audio_hash"], strict=True):
            if self._audio_of.setdefault(clip, audio_hash) != audio_hash:
                raise InputError(
                    f"The table of features has one row for {clip}, which is asked for with other "
                    "audio: degraded, or of another corpus. Give a function from samples instead."
                )
        return self._table.loc[ids]

    def provenance(self) -> dict[str, object]:
        rows = pd.util.hash_pandas_object(self._table.sort_index())
        return {"family": "table", "hash": hash_of(rows.tolist())}
