"""`Probe`: any scikit-learn classifier or regressor on any features."""

import os
import re
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import groups_of
from tonebench.corpora.folds import linked_groups
from tonebench.corpora.targets import quartiles, ratings_of, targets_of
from tonebench.errors import InputError
from tonebench.systems import probe, ridge, ridge_regression
from tonebench.systems.feature_tables import (
    HANDCRAFTED,
    FeatureSource,
    GivenFeatures,
    Layers,
    check_features,
    open_features,
    title_of,
)
from tonebench.systems.function import without_folders
from tonebench.systems.learner import (
    Learner,
    Predict,
    inner_folds,
    read_answers,
    read_ratings,
    seeded,
)
from tonebench.systems.specification import Specification
from tonebench.systems.system import System
from tonebench.systems.user_errors import ModelError, calling
from tonebench.wording import count, listing

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


@dataclass(frozen=True, eq=False, repr=False)
class Probe:
    """A classifier on fixed features, to be given wherever a system can.

    Args:
        features: What `tonebench.features` takes: a hub id or folder, `acoustic`, `mfcc`,
            `egemaps`, a function from samples to a vector, or a DataFrame indexed by clip id.
        classifier: A scikit-learn estimator or pipeline. Each fold fits a fresh clone, in which
            every `cv` is made of whole speakers. For ratings it is a regressor, and each target
            gets a clone. By default, the tuned ridge of `probe:MODEL`.
        layers: Which of an encoder's layers to use, as in `tonebench.features`.

    Example:
        ```python
        svm = tonebench.Probe("mfcc", make_pipeline(StandardScaler(), SVC()))
        tonebench.evaluate("demo", {"svm": svm})
        ```
    """

    features: FeatureSource
    classifier: "BaseEstimator | None" = None
    _: KW_ONLY
    layers: Layers = None

    def __post_init__(self) -> None:
        classifier = self.classifier
        if isinstance(classifier, type):
            raise InputError(f"Give a classifier and not its class: {classifier.__name__}().")
        methods = ("fit", "predict", "get_params")
        if classifier is not None and not all(hasattr(classifier, name) for name in methods):
            raise InputError(
                f"A classifier has scikit-learn's {listing(methods)}, and {classifier!r:.60} "
                "does not."
            )
        check_features(self.features, self.layers)

    def __repr__(self) -> str:
        name = "ridge" if self.classifier is None else type(_last_step(self.classifier)).__name__
        layers = "" if self.layers is None else f", layers {self.layers}"
        return f"{name} on {title_of(self.features)}{layers}"


def _last_step(classifier: "BaseEstimator") -> "BaseEstimator":
    return classifier.steps[-1][1] if hasattr(classifier, "steps") else classifier


def open_probe(name: str, given: Probe) -> System:
    """Build the system. With named features and nothing else, it is the built-in one."""
    features = given.features
    is_plain = given.classifier is None and given.layers is None
    if not (is_plain and isinstance(features, str | os.PathLike)):
        return EstimatorProbe(name, given)
    if isinstance(features, str) and features in HANDCRAFTED:
        extractor = HANDCRAFTED[features]()
        return probe.RidgeProbe(name, extractor, extractor.method)
    return probe.KIND.build(Specification("probe", os.fspath(features), given_name=name))


class EstimatorProbe(Learner):
    """A fresh clone of a user's classifier in each fold, on features that it gets unchanged."""

    def __init__(self, name: str, given: Probe) -> None:
        self.name = name
        self._features = open_features(given.features, given.layers)
        self._estimator = given.classifier
        self.needs_audio = not isinstance(self._features, GivenFeatures)
        self.classifier = probe.RidgeProbe.classifier
        if given.classifier is not None:
            self.classifier = f"scikit-learn {_describe(given.classifier)}"

    def check(self, audit: Audit) -> None:
        if audit.corpus.targets and self._estimator is None:
            self.classifier = ridge_regression.DESCRIPTION
        elif audit.corpus.targets and hasattr(self._estimator, "__sklearn_tags__"):
            from sklearn.base import is_classifier  # slow to import

            if is_classifier(self._estimator):
                raise InputError(f"{self.name} is a classifier. Ratings need a regressor.")
        if not self.needs_audio:
            self._features.frame(audit.tested_clips())

    def prepare(self, clips: pd.DataFrame) -> None:
        self._features.frame(clips)

    def train(self, clips: pd.DataFrame, seed: int) -> Predict:
        if targets_of(clips):
            return self._train_on_ratings(clips, seed)
        features = self._features.frame(clips)
        labels = pd.Series(clips["label"].to_numpy(object))  # its index is each clip's position
        groups = linked_groups(clips, groups_of(clips))
        if self._estimator is None:
            model = ridge.TunedRidge(seed).fit(_finite(features), labels.to_numpy(), groups)
        else:
            with seeded(seed), calling("fit"):
                model = _fresh_clone(self._estimator, groups, seed)
                model.fit(features, labels)
        return partial(self._predict, model, sorted(set(labels)), seed)

    def _predict(
        self, model: "BaseEstimator", classes: list[str], seed: int, clips: pd.DataFrame
    ) -> pd.DataFrame:
        frame = self._features.frame(clips)
        features = _finite(frame) if self._estimator is None else frame
        shares = None
        with seeded(seed), calling("predict"):
            labels = np.ravel(model.predict(features))
            if hasattr(model, "predict_proba"):
                shares = pd.DataFrame(model.predict_proba(features), columns=model.classes_)
        predictions = read_answers(labels, clips, classes)
        if shares is None:
            return predictions
        return predictions.join(read_answers(shares, clips, classes).filter(regex="^p_"))

    def _train_on_ratings(self, clips: pd.DataFrame, seed: int) -> Predict:
        features = self._features.frame(clips)
        ratings = ratings_of(clips).reset_index(drop=True)  # its index is each clip's position
        groups = linked_groups(clips, groups_of(clips))
        if self._estimator is None:
            model = probe.tuned_ridge(True, seed).fit(_finite(features), ratings.to_numpy(), groups)
            return partial(self._predict_ratings, [model], list(ratings), seed)
        models = []
        for _, y_true in ratings.items():
            with seeded(seed), calling("fit"):
                models.append(_fresh_clone(self._estimator, groups, seed))
                models[-1].fit(features[y_true.notna().to_numpy()], y_true.dropna())
        return partial(self._predict_ratings, models, list(ratings), seed)

    def _predict_ratings(
        self, models: list["BaseEstimator"], targets: list[str], seed: int, clips: pd.DataFrame
    ) -> pd.DataFrame:
        frame = self._features.frame(clips)
        features = _finite(frame) if self._estimator is None else frame
        with seeded(seed), calling("predict"):
            answers = np.column_stack([model.predict(features) for model in models])
        return read_ratings(answers, clips, targets)

    def provenance(self) -> dict[str, object]:
        return {**self._features.provenance(), "method": self._features.method}


def _describe(classifier: "BaseEstimator") -> str:
    """Write a classifier with its settings on one line, without addresses or folders."""
    steps = [step for _, step in classifier.steps] if hasattr(classifier, "steps") else [classifier]
    text = " + ".join(map(repr, steps))
    return without_folders(re.sub(r" at 0x[0-9a-fA-F]+", "", text))


def _finite(features: pd.DataFrame) -> np.ndarray:
    values = features.to_numpy(float, na_value=np.nan)
    if ids := list(features.index[~np.isfinite(values).all(axis=1)]):
        clips = count(len(ids), "clip")
        raise ModelError(f"its features are NaN or infinite for {clips}: {listing(ids)}.")
    return values


def _fresh_clone(estimator: "BaseEstimator", groups: np.ndarray, seed: int) -> "BaseEstimator":
    """Clone an estimator, seed each part that has no seed, and give each search speaker folds."""
    from sklearn.base import clone  # slow to import

    model = clone(estimator)
    changes: dict[str, object] = {}
    for path, value in model.get_params().items():
        name = path.rpartition("__")[2]
        if name == "random_state" and value is None:
            changes[path] = seed
        elif name == "cv" and not isinstance(value, str):  # "prefit" splits nothing
            folds = value if isinstance(value, int) else getattr(value, "n_splits", None)
            changes[path] = SpeakerFolds(groups, folds or ridge.INNER_FOLDS, seed)
    return model.set_params(**changes)


class SpeakerFolds:
    """A scikit-learn splitter that knows the speaker of each training clip, and keeps them whole.

    scikit-learn's own need `groups`, which a pipeline or an outer search does not pass on.
    """

    def __init__(self, groups: np.ndarray, folds: int, seed: int) -> None:
        self._groups = groups
        self._folds = folds
        self._seed = seed

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        known = self._groups if y is None else self._groups_of(np.asarray(y), y)
        return min(self._folds, len(set(known)))

    def split(
        self, X: object, y: object = None, groups: object = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        labels = np.zeros(len(self._groups)) if y is None else np.asarray(y)
        speakers = self._groups_of(labels, y)
        if len(set(speakers)) < 2:
            raise ValueError("A search for settings needs two or more training speakers.")
        if labels.dtype.kind == "f":  # ratings
            labels = quartiles(pd.Series(labels))
        return inner_folds(speakers, labels, self._folds, self._seed)

    def _groups_of(self, labels: np.ndarray, y: object) -> np.ndarray:
        """Find the groups of the rows that are being split. An outer search hands over a part."""
        if isinstance(y, pd.Series):
            return self._groups[y.index]
        if len(labels) != len(self._groups):
            raise ValueError(
                "A step with a cv of its own got only some of the clips, so their speakers are "
                "unknown. Use one search, such as GridSearchCV, around the whole pipeline."
            )
        return self._groups
