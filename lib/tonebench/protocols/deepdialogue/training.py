"""Train each system once, and score it: on held-out turns, and the best one on each target."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from tonebench.corpora.alignment import AlignedCorpora
from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import grouped_by
from tonebench.evaluation.comparison import (
    Versus,
    compare_paired,
    compare_predictions,
    compare_unpaired,
)
from tonebench.evaluation.fitting import (
    RANDOM_SPLIT,
    Evaluation,
    FoldModel,
    check_systems,
    fit_and_predict,
    random_folds,
    single_fold,
)
from tonebench.evaluation.predictions import classes_of, restrict_to_classes
from tonebench.evaluation.recording import record_predictions
from tonebench.evaluation.scorer import Scorer
from tonebench.evaluation.scoring import label_scores, score_predictions, score_systems
from tonebench.evaluation.transfer import exposure_between
from tonebench.metrics import METRICS, uncertainty
from tonebench.protocols.deepdialogue.data import TransferData
from tonebench.records import Record, ScoreRow, combine, comparison_table, stack_predictions
from tonebench.systems import saved
from tonebench.systems.system import System

# The slices of this benchmark's scores.
VALIDATION = "split:validation"
NATURAL_BALANCE = "balance:natural"  # the test clips, reweighted to the whole corpus's classes
NORMAL_INTENSITY = "intensity:normal"  # the clips of RAVDESS that the paper tests on
SHARED_WITH = "classes:"  # before a target's name: the test clips of the classes that it has too


@dataclass(frozen=True, eq=False, repr=False)
class TrainedSystems:
    """The systems after their one fit, with their predictions on the training corpus."""

    data: TransferData
    evaluation: Evaluation  # on the test clips
    validated: pd.DataFrame  # the predictions for the validation clips

    def __repr__(self) -> str:
        names = ", ".join(self.evaluation.models)
        return f"<{names}; best on validation: {self.best.system.name}>"

    @property
    def best(self) -> FoldModel:
        """The model with the best validation accuracy, and of equals the first named."""
        correct = self.validated["label"] == self.validated["prediction"]
        accuracy = correct.groupby(self.validated["system"], sort=False).mean()
        return self.evaluation.models[accuracy.idxmax()][0]


def fit(
    systems: Sequence[System],
    study: TransferData,
    *,
    seed: int = 0,
    save: str | os.PathLike[str] | None = None,
) -> TrainedSystems:
    """Train each system once, and predict the validation and test clips.

    Args:
        systems: What `open_systems` returns.
        study: What `audit` returns.
        seed: The seed of every fit, here and in `baseline`.
        save: The folder that `save_best` will get. If saving there would fail, nothing is trained.

    Returns:
        The trained systems, of which the `best` is chosen by validation accuracy.

    Example:
        ```python
        trained = deepdialogue.fit(deepdialogue.open_systems(systems), data)
        ```
    """
    if save is not None:
        saved.SYSTEM_FOLDER.check(save)
        learners = [system for system in systems if system.learns]
        for system in learners or systems:  # finished ones may stand beside them for comparison
            system.check_saveable()
    audit = study.audit
    check_systems(systems, audit)
    folds = single_fold(study.train, audit.tested_clips(), "1")
    evaluation = fit_and_predict(systems, audit, folds, seed=seed, validation=study.validation)
    validated = [model.predict(audit, study.validation) for [model] in evaluation.models.values()]
    return TrainedSystems(study, evaluation, stack_predictions(validated).assign(slice=VALIDATION))


def save_best(trained: TrainedSystems, out: str | os.PathLike[str] | None) -> None:
    """Save the system that is best on validation.

    Args:
        trained: What `fit` returns.
        out: A folder, which can then be named wherever a system can. With None, nothing is saved.

    Example:
        ```python
        deepdialogue.save_best(trained, "systems/best")
        ```
    """
    if out is not None:
        data = trained.data
        seed = trained.evaluation.seed
        files = trained.best.system.saved_files(data.train, seed, data.validation)
        saved.save(out, files, data.training_set, seed)


def held_out(trained: TrainedSystems) -> Record:
    """Score every system on the test turns: as sampled, and at the corpus's natural class balance.

    Args:
        trained: What `fit` returns.

    Returns:
        Those scores, the ones on validation, and the comparisons between the systems.

    Example:
        ```python
        held_out = deepdialogue.held_out(trained)
        held_out.table("accuracy", intervals=True)
        ```
    """
    data = trained.data
    predictions = trained.evaluation.predictions
    classes = classes_of(data.train)
    natural = {name: data.subset.natural.get(name, 0) for name in classes}
    unit = grouped_by(data.audit.clips)
    score = partial(score_systems, grouped_by=unit, classes=classes)

    tested = record_predictions(data.audit, trained.evaluation.systems, predictions)
    tested.tables["folds"]["train_clips"] = len(data.train)  # which has lost any copies
    tested.provenance["study"] = {
        "best": trained.best.system.name,
        "natural": natural,
        "official": data.subset.is_official,
        "validation_clips": len(data.validation),
    }
    scores = [
        score_predictions(predictions, unit),
        score(predictions.assign(slice=NATURAL_BALANCE), [partial(_reweighted_scores, natural)]),
        # Their predictions are not recorded, since `tonebench.score` would take them for a test's.
        score(trained.validated, [label_scores]),
    ]
    return tested + Record(scores=pd.concat(scores), comparisons=compare_predictions(predictions))


def _reweighted_scores(class_counts: Mapping[str, int], scorer: Scorer) -> Iterator[ScoreRow]:
    """The accuracy and macro-F1 that a system would get if the classes had these sizes."""
    classes = len(scorer.classes)
    shares = np.array([class_counts[name] for name in scorer.classes]) / sum(class_counts.values())
    confusions = np.zeros((scorer.blocks.max() + 1, classes, classes + 1))
    np.add.at(confusions, (scorer.blocks, scorer.y_true, scorer.y_pred), 1)
    effective_clips = 1 / (shares**2 / np.maximum(scorer.support, 1)).sum()
    sizes = scorer.block_sizes("recall") @ (shares / np.maximum(scorer.support, 1))
    for metric in ("accuracy", "macro_f1"):
        statistic = partial(_at_balance, metric, shares)
        estimate = uncertainty.jackknife(statistic, confusions, sizes, scorer.folds)
        yield scorer.row(metric, uncertainty.rate_interval(estimate, effective_clips))


def _at_balance(metric: str, shares: np.ndarray, confusions: np.ndarray) -> np.ndarray:
    """Score confusion matrices of labels by predictions, with each row scaled to its share.

    A last column holds the predictions that are no class.

    >>> confusions = np.array([[1, 1, 0], [0, 4, 0]])
    >>> _at_balance("precision", np.array([0.8, 0.2]), confusions).round(2).tolist()
    [1.0, 0.33]
    """
    support = confusions.sum(axis=-1, keepdims=True)
    scaled = confusions * shares[:, None] / np.where(support > 0, support, np.nan)
    hits = np.diagonal(scaled, axis1=-2, axis2=-1)
    tally = np.stack([hits, scaled.sum(axis=-1), scaled.sum(axis=-2)[..., :-1]], axis=-2)
    return METRICS[metric](tally)


def transfer(trained: TrainedSystems) -> Record:
    """Score the best system on each target, with no training there, among the shared classes.

    Args:
        trained: What `fit` returns.

    Returns:
        Its scores on each target and on the same classes of the test turns, and each class's gap
        in recall between the two.

    Example:
        ```python
        zero_shot = deepdialogue.transfer(trained)
        zero_shot.table("uar", intervals=True)
        ```
    """
    pairs = trained.data.targets
    record = combine(_transfer_to(trained, pair) for pair in pairs)
    return record + Record(provenance={"targets": [pair.provenance() for pair in pairs]})


def _transfer_to(trained: TrainedSystems, pair: AlignedCorpora) -> Record:
    best = trained.best
    source = trained.data.audit
    target = pair.corpora[1]
    on_target = _predict_target(trained, pair)

    shared_slice = SHARED_WITH + target.corpus.name
    on_source = best.predict(source, best.test[best.test["label"].isin(pair.classes)])
    on_source = restrict_to_classes(on_source, pair.classes).assign(slice=shared_slice)
    versus = {"corpus": source.corpus.name, "trained_on": None, "slice": shared_slice}
    system = best.system
    exposure = exposure_between(*pair.corpora) if system.learns else system.exposure(target)
    scores = [
        _score_target(on_target, target, exposure),
        score_predictions(on_source, grouped_by(source.clips)),
    ]
    return Record(
        scores=pd.concat(scores),
        comparisons=comparison_table(_compare_recalls(on_target, on_source, versus)),
        predictions=on_target,
        clips={target.corpus.name: target.corpus.clips},
        findings=[*pair.findings, *best.system.findings(target, target.clips)],
    )


def _predict_target(trained: TrainedSystems, pair: AlignedCorpora) -> pd.DataFrame:
    best = trained.best
    source, target = pair.corpora
    rows = restrict_to_classes(best.predict(target, target.clips), pair.classes)
    trained_on = source.corpus.name if best.system.learns else None
    return rows.drop(columns="fold", errors="ignore").assign(trained_on=trained_on)


def _score_target(predictions: pd.DataFrame, target: Audit, exposure: str) -> pd.DataFrame:
    """Score all clips and, where a published corpus marks them, those of normal intensity."""
    slices = target.clips.set_index("id").filter(["intensity"]) if target.corpus.entry else None
    scores = score_predictions(predictions, grouped_by(target.clips), exposure, slices=slices)
    return scores[scores["slice"].isin(["all", NORMAL_INTENSITY])]


def _compare_recalls(
    first: pd.DataFrame, second: pd.DataFrame, versus: Versus
) -> Iterator[ScoreRow]:
    """Compare each class's recall on two sets of clips, which both have every class."""
    classes = classes_of(first)
    for name in classes:
        in_first = first[first["label"] == name]
        in_second = second[second["label"] == name]
        for row in compare_unpaired(in_first, in_second, [name], versus, len(classes)):
            if row["metric"] == "accuracy":  # on the clips of one class, that is its recall
                yield row | {"metric": "recall", "class": name}


def baseline(trained: TrainedSystems, probe: System) -> Record:
    """Train a probe on each target's own labels, in speaker folds and in random ones.

    Args:
        trained: What `fit` returns.
        probe: What `open_probe` returns.

    Returns:
        The probe's scores, and how the best system compares with it on the speaker folds. A target
        that is too small for folds is left out.

    Example:
        ```python
        baseline = deepdialogue.baseline(trained, probe)
        baseline.table("uar", intervals=True)
        ```
    """
    seed = trained.evaluation.seed
    records = []
    for pair in trained.data.targets:
        target = pair.corpora[1]
        if target.split is None:
            continue
        splits = {"none": target.split.folds, RANDOM_SPLIT: random_folds(target, seed)}
        for condition, folds in splits.items():
            if not folds:
                continue
            rows = fit_and_predict([probe], target, folds, seed=seed).predictions
            rows = rows.assign(trained_on=target.corpus.name, condition=condition)
            scores = _score_target(rows, target, "in-distribution")
            records.append(Record(scores=scores, predictions=rows))
            if condition == "none":
                versus = {"trained_on": target.corpus.name, "system": probe.name}
                gaps = compare_paired(_predict_target(trained, pair), rows, versus)
                records.append(Record(comparisons=comparison_table(gaps)))
    records.append(Record(provenance={"baseline": {"name": probe.name, **probe.provenance()}}))
    return combine(records)
