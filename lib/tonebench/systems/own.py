"""A user's own system: any object with `fit(train)` and `predict(test)`, which get a `Corpus`."""

import copy
import inspect
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol, TypeGuard

import numpy as np
import pandas as pd
import soundfile

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import Corpus, samples_of
from tonebench.corpora.targets import targets_of
from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE
from tonebench.records import Finding, function_name
from tonebench.systems.function import describe_error
from tonebench.systems.function_hash import OpaqueValue, hash_function
from tonebench.systems.learner import Learner, Predict, read_answers, read_ratings, seeded
from tonebench.systems.system import Predictor
from tonebench.systems.user_errors import ModelError, calling

# All that a system is told of a test clip. Any other column might be a label or a rating.
TEST_COLUMNS = (
    *("id", "path", "start", "end", "duration", "speaker", "dialogue"),
    *("sex", "age", "language", "source", "text", "transcript", "sentence"),
)
DEGRADED = "~degraded"  # after a clip's id, so that nothing that is kept by id answers for it

_AUDIT_COLUMNS = ["audio_hash", "silent", "lossy", "clipped", "fingerprint", "recording"]
_WATCHED_CLIPS = 32
_TOLERANCE = 1e-3  # of a probability, since a GPU need not round alike twice


class Trainable(Protocol):
    """What a user writes."""

    def fit(self, train: Corpus, /) -> object:
        """Learn from `train.audio(clip_id)`, and `train.clips["label"]` or `train.targets`."""

    def predict(self, test: Corpus, /) -> object:
        """Return an answer for each clip in order, or a DataFrame by class or by target."""


def is_trainable(source: object) -> TypeGuard[Trainable | type[Trainable]]:
    """Tell whether an object or its class has `predict`, and a `fit` that takes one argument."""
    fit = getattr(source, "fit", None)
    if not (callable(fit) and callable(getattr(source, "predict", None))):
        return False
    if hasattr(source, "get_params") and "y" in inspect.signature(fit).parameters:
        return False  # a scikit-learn estimator, which takes features
    arguments = ("self", "train") if isinstance(source, type) else ("train",)
    try:
        inspect.signature(fit).bind(*arguments)
    except TypeError:
        return False
    return True


class OwnSystem(Learner):
    """Trains a deep copy of a user's object in each fold, or a new instance of their class.

    A copy cannot hold what lives in a global or a class attribute. So the first fit's answers for
    a few clips are asked for again after each later fit, which must not have changed them.
    """

    def __init__(self, name: str, source: Trainable | type[Trainable]) -> None:
        self.name = name
        self._source = source
        self._prepared = pd.DataFrame()
        self._watched: tuple[Predict, pd.DataFrame, pd.DataFrame] | None = None
        self._fits = 0
        self._changes_outside = False
        try:
            self._fresh_copy()
        except Exception as error:
            raise InputError(
                f"{name} cannot be made afresh for each fold ({describe_error(error)}). Pass an "
                "instance that copy.deepcopy can copy, and open files or models in fit."
            ) from error

    def _fresh_copy(self) -> Trainable:
        return self._source() if isinstance(self._source, type) else copy.deepcopy(self._source)

    def prepare(self, clips: pd.DataFrame) -> None:
        self._prepared = clips

    def fit(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> Predictor:
        self._fits += 1
        if self._fits > 1:
            predictor = super().fit(clips, seed)
            self._check_watched()
            return predictor
        before = self._hash_outside()
        predictor = super().fit(clips, seed)
        self._changes_outside = self._hash_outside() != before
        self._watch(predictor.predict, clips)
        return predictor

    def train(self, clips: pd.DataFrame, seed: int) -> Predict:
        table = clips.drop(columns=_AUDIT_COLUMNS, errors="ignore").reset_index(drop=True)
        with seeded(seed), calling("fit"):
            model = self._fresh_copy()
            model.fit(Corpus("train", table))
        if targets := targets_of(clips):
            return partial(_predict, model, partial(read_ratings, targets=targets), seed)
        classes = sorted(set(clips["label"]))
        return partial(_predict, model, partial(read_answers, classes=classes), seed)

    def _hash_outside(self) -> str | None:
        """Hash the original, which is never fitted, with the globals that its code reads."""
        try:
            return hash_function(self._source.fit)
        except OpaqueValue:
            return None

    def _watch(self, predict: Predict, train: pd.DataFrame) -> None:
        """Keep the answers for some clips outside training, unless they vary by themselves."""
        if self._prepared.empty:
            return
        others = self._prepared[~self._prepared["id"].isin(train["id"])]
        clips = others[:: len(others) // _WATCHED_CLIPS + 1]
        if len(clips):
            answers = predict(clips)
            if _are_alike(answers, predict(clips)):
                self._watched = (predict, clips, answers)

    def _check_watched(self) -> None:
        if self._watched is None:
            return
        predict, clips, answers = self._watched
        if not _are_alike(answers, predict(clips)):
            raise ModelError(
                "training it changed the answers of the first fold's model, so the folds share "
                "what they learn, and test clips would have been trained on. Keep the model in "
                "self, and not in a global or a class attribute."
            )

    def findings(self, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        if self._changes_outside and self._fits > 1:
            message = (
                f"Training {self.name} changes a global or a class attribute. If a later fold "
                "starts from weights or labels that are kept there, the scores are too high."
            )
            yield Finding("shared_state", "warning", audit.corpus.name, message)

    def provenance(self) -> dict[str, object]:
        version = getattr(self._source, "version", None)
        return {
            "method": f"the Python class {function_name(self._source)}, made afresh for each fit",
            "family": "python",
            "version": None if version is None else str(version),
        }


def _are_alike(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    numbers = first.select_dtypes(float)  # probabilities or ratings
    if numbers.columns.empty:
        return first["prediction"].equals(second["prediction"])
    return np.allclose(numbers, second.reindex(columns=numbers.columns), atol=_TOLERANCE)


def _predict(
    model: Trainable,
    read: Callable[[object, pd.DataFrame], pd.DataFrame],
    seed: int,
    clips: pd.DataFrame,
) -> pd.DataFrame:
    with _as_files(clips) as files:
        table = files.filter(TEST_COLUMNS).reset_index(drop=True)
        with seeded(seed), calling("predict"):
            returned = model.predict(Corpus("test", table))
    return read(returned, files)


@contextmanager
def _as_files(clips: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Write degraded clips to files, so that a system that opens `path` hears them degraded."""
    if "render" not in clips:
        yield clips
        return
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"{number}.wav")) for number in range(len(clips))]
        for clip, path in zip(clips.itertuples(), paths, strict=True):
            soundfile.write(path, samples_of(clip), SAMPLE_RATE, subtype="FLOAT")
        whole = {name: np.nan for name in ("start", "end") if name in clips}
        yield clips.assign(id=clips["id"] + DEGRADED, path=paths, **whole)
