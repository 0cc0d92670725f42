"""The one evaluation: fit each system in each fold, and predict that fold's test clips.

A holdout, a transfer to another corpus, a degraded test set and DeepDialogue's training are all
`fit_and_predict`, with other folds or other test audio.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import Corpus, check_class_count, grouped_by, groups_of, merge_columns
from tonebench.corpora.folds import Fold
from tonebench.corpora.notations import ClassMatcher, letter_codes
from tonebench.corpora.scales import (
    CORPUS_OPTION,
    OPTION,
    Scales,
    answers_on_scale,
    assign_scales,
    read_scales,
    require_corpus_scales,
)
from tonebench.corpora.splits import SplitSpec, make_split
from tonebench.corpora.targets import can_learn_from, ratings_of, without_truth
from tonebench.errors import InputError
from tonebench.evaluation.predictions import BASELINE, TRUE, classes_of, probability_columns
from tonebench.labels import class_names, class_number, is_known
from tonebench.progress import Bar
from tonebench.records import stack_predictions
from tonebench.systems.pretrained import LEGEND_ADVICE
from tonebench.systems.system import Predictor, System
from tonebench.systems.user_errors import in_fold
from tonebench.tables import map_distinct
from tonebench.wording import listing

RANDOM_SPLIT = "split:random"  # the condition of scores on `random_folds`
_MAX_RANDOM_FOLDS = 10


@dataclass(frozen=True, eq=False, repr=False)
class FoldModel:
    """A system as it was fitted in one fold, with that fold's clips."""

    system: System
    predictor: Predictor
    fold: str  # empty for a single fit that needs no name
    train: pd.DataFrame
    test: pd.DataFrame

    def predict(self, audit: Audit, clips: pd.DataFrame) -> pd.DataFrame:
        """Predict clips of the audited corpus. The system never sees their labels or ratings."""
        with in_fold(self.system.name, self.fold):
            output = self.predictor.predict(without_truth(clips))
        return self._as_predictions(output, audit, clips)

    def predict_held_out(self, audit: Audit) -> pd.DataFrame:
        """Return out-of-fold predictions for training clips, on which thresholds may be tuned."""
        with in_fold(self.system.name, self.fold):
            output = self.predictor.predict_held_out()
        return self._as_predictions(output, audit, self.train.loc[output.index])

    def _as_predictions(
        self, output: pd.DataFrame, audit: Audit, clips: pd.DataFrame
    ) -> pd.DataFrame:
        corpus = audit.corpus
        if corpus.targets:
            answers, further = self._read_ratings(output, corpus, clips)
        else:
            answers, further = self._read_classes(output, corpus, clips)
        rows = {
            "system": self.system.name,
            "corpus": corpus.name,
            "id": clips["id"],
            "condition": "none",
            **answers,
            "group": groups_of(clips),
            "status": output["status"],
        }
        if not self.system.learns:
            rows["exposure"] = self.system.exposure(audit)
        elif self.fold:
            rows["fold"] = self.fold
        return pd.DataFrame(rows).join(output.filter(["reply"])).join(further)

    def _read_classes(
        self, output: pd.DataFrame, corpus: Corpus, clips: pd.DataFrame
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the labels beside the answers, and the probabilities."""
        classes = sorted({*self.train["label"], *corpus.class_counts})
        names = _match_class_names(output, classes, self.system.name, corpus)
        predicted = map_distinct(output["prediction"], names.__getitem__)
        answers = clips[["label"]].assign(prediction=predicted)
        return answers, _probabilities(output, names, classes).add_prefix("p_")

    def _read_ratings(
        self, output: pd.DataFrame, corpus: Corpus, clips: pd.DataFrame
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the ratings beside the answers, and a trained system's mean training ratings."""
        predicted = output[corpus.targets].astype(float)
        predicted = answers_on_scale(predicted, self.system.scales, corpus)
        means = ratings_of(self.train).mean().to_dict() if self.system.learns else {}
        baselines = pd.DataFrame(means, clips.index).add_prefix(BASELINE)
        return ratings_of(clips).add_prefix(TRUE).join(predicted), baselines


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Systems fitted over folds, with their predictions for the test clips."""

    audit: Audit  # of the corpus that is tested
    systems: Sequence[System]
    models: dict[str, list[FoldModel]]  # by the system's name
    predictions: pd.DataFrame
    seed: int

    def __repr__(self) -> str:
        return f"<{', '.join(self.models)} on {self.audit.corpus.name}>"

    @property
    def grouped_by(self) -> str:
        return grouped_by(self.audit.clips)

    @property
    def classes(self) -> list[str]:
        return classes_of(self.predictions)

    def predictions_of(self, system: str) -> pd.DataFrame:
        return self.predictions[self.predictions["system"] == system]

    def predict_versions(self, system: System, clips: pd.DataFrame) -> pd.DataFrame:
        """Predict other versions of test clips, such as noisy ones, each with its fold's model."""
        system.prepare(without_truth(clips))
        return _predict_folds(self.models[system.name], self.audit, clips)


def fit_and_predict(
    systems: Sequence[System],
    audit: Audit,
    folds: Sequence[Fold] | None = None,
    *,
    seed: int,
    train_on: Audit | None = None,
    validation: pd.DataFrame | None = None,
) -> Evaluation:
    """Fit each system on each fold's training clips, and predict its test clips.

    Args:
        systems: What to evaluate.
        audit: The corpus that holds the test clips.
        folds: The ids on each side. By default, those of the audit's split.
        seed: The seed of every fit.
        train_on: The corpus that holds the training clips, if it is another one.
        validation: Clips on which a system may decide when to stop training.

    Returns:
        The fitted models, and a table with a row for each system and test clip.
    """
    if folds is None:
        assert audit.split
        folds = audit.split.folds
    models = {}
    tables = []
    for system in systems:
        fitted = fit_folds(
            system, audit, folds, seed=seed, train_on=train_on, validation=validation
        )
        models[system.name] = fitted
        tables.append(_predict_folds(fitted, audit, audit.clips))
    return Evaluation(audit, systems, models, stack_predictions(tables), seed)


def fit_folds(
    system: System,
    audit: Audit,
    folds: Sequence[Fold],
    *,
    seed: int,
    train_on: Audit | None = None,
    validation: pd.DataFrame | None = None,
) -> list[FoldModel]:
    """The first half of `fit_and_predict`, for one system. Nothing else fits one to test it."""
    if len(folds) > 1:  # work that the folds share, such as features, is done once
        needed = set().union(*(fold.test for fold in folds))
        if system.learns:
            needed = needed.union(*(fold.train for fold in folds))
        system.prepare(without_truth(_with_ids(audit.clips, needed)))
    models = []
    for fold in Bar(folds, desc=f"{system.name} folds", delay=1) if len(folds) > 1 else folds:
        train = _with_ids((train_on or audit).clips, fold.train)
        test = _with_ids(audit.clips, fold.test)
        with in_fold(system.name, fold.name):
            predictor = system.fit(train, seed, validation)
        models.append(FoldModel(system, predictor, fold.name, train, test))
    return models


def check_systems(systems: Sequence[System], audit: Audit) -> None:
    """Let each system refuse a corpus that it cannot be scored on, before any is fitted."""
    for system in systems:
        require_task(system, audit.corpus.targets)
        system.check(audit)


def require_task(system: System, targets: Sequence[str]) -> None:
    """Refuse to ask a system for ratings if it only knows classes."""
    if targets and not system.can_rate:
        raise InputError(f"{system.name} answers with classes, and cannot give ratings.")


def declare_scales(systems: Sequence[System], scale: Scales, corpora: Sequence[Corpus]) -> None:
    """Tell finished systems the scales of their answers. A trained one answers on the corpus's."""
    finished = {system.name: system for system in systems if not system.learns}
    declared = assign_scales(scale, OPTION, list(finished), corpora[0].targets)
    if read_scales(scale, OPTION) and not finished:
        raise InputError(
            f"{OPTION} is that of a finished system's answers, and these are all trained here. "
            f"The ratings' own is {CORPUS_OPTION}."
        )
    for name, system in finished.items():
        for corpus in corpora:
            require_corpus_scales(name, declared[name], corpus)
        system.scales = {**system.scales, **declared[name]}


def single_fold(train: pd.DataFrame, test: pd.DataFrame, name: str = "") -> list[Fold]:
    """The folds of an evaluation that fits once, on these clips."""
    return [Fold(name, frozenset(train["id"]), frozenset(test["id"]))]


def random_folds(audit: Audit, seed: int) -> list[Fold]:
    """Split the audit's clips again, ignoring speakers, to show how much that inflates a score.

    The same clips are tested, with training sets of about the same size. The list is empty where
    there are no speakers to ignore, or too few clips.
    """
    assert audit.split
    if grouped_by(audit.clips) == "clip":
        return []
    tested = set(audit.tested_clips()["id"])
    clips = _with_ids(audit.clips, tested.union(*(fold.train for fold in audit.split.folds)))
    number = len(audit.split.folds)
    if number == 1:
        number = max(2, round(len(clips) / len(tested)))
    number = min(number, _MAX_RANDOM_FOLDS, clips["recording"].nunique())

    folds = []
    for fold in make_split(SplitSpec("random", number), audit.corpus, clips, seed).folds:
        if fold.test & tested:
            folds.append(Fold(fold.name, fold.train, fold.test & tested))
    if not all(can_learn_from(_with_ids(clips, fold.train)) for fold in folds):
        return []
    return folds


def _with_ids(clips: pd.DataFrame, ids: set[str] | frozenset[str] | pd.Series) -> pd.DataFrame:
    return clips[clips["id"].isin(ids)]


def _predict_folds(models: list[FoldModel], audit: Audit, clips: pd.DataFrame) -> pd.DataFrame:
    tables = []
    for model in models:
        test = _with_ids(clips, model.test["id"])
        if len(test):
            tables.append(model.predict(audit, test))
    return stack_predictions(tables)


def _match_class_names(
    output: pd.DataFrame, classes: list[str], system: str, corpus: Corpus
) -> dict[str, str]:
    """Map a system's labels to the corpus's spelling. One that is no class keeps its name."""
    labels = Counter(dict.fromkeys(probability_columns(output), 0))
    labels.update(output["prediction"].value_counts().to_dict())
    check_class_count(labels, system)
    matcher = ClassMatcher(classes, letter_codes(corpus))
    standard = class_names(labels)
    names = {label: matcher.find(label) or standard[label] for label in labels}
    if labels and not any(name in classes or is_known(name) for name in names.values()):
        advice = (
            LEGEND_ADVICE if any(map(class_number, labels)) else "Use the same names on both sides."
        )
        raise InputError(
            f"None of the answers of {system} ({listing(sorted(labels))}) is a class of "
            f"{corpus.name} ({listing(classes)}). {advice}"
        )
    return names


def _probabilities(output: pd.DataFrame, names: dict[str, str], classes: list[str]) -> pd.DataFrame:
    """Return a column for each class, with 0 for a class that the system does not have."""
    columns = probability_columns(output)
    if not columns:
        return pd.DataFrame(index=output.index)
    raw = output[list(columns.values())].set_axis(list(columns), axis="columns")
    merged = merge_columns(raw.fillna(0), names)
    merged = merged.reindex(columns=sorted({*classes, *merged}), fill_value=0.0)
    return merged.where(raw.notna().any(axis="columns"), axis="index")
