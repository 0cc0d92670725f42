"""The steps of a speaker-independent holdout, which `notebooks/holdout.ipynb` joins."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from tonebench.answers.checks import check_fixed
from tonebench.corpora.audit import Audit, audit_corpus
from tonebench.corpora.corpus import Corpus, grouped_by, samples_of, slices_of
from tonebench.corpora.folds import Fold
from tonebench.corpora.splits import SplitSpec, make_split
from tonebench.media.audio import SAMPLE_RATE, to_mp3
from tonebench.metrics.breakdowns import breakdowns
from tonebench.metrics.calibration import confidence_of
from tonebench.metrics.comparison import compare_predictions
from tonebench.metrics.scoring import score_predictions
from tonebench.protocols.provenance import software, stored_parameters
from tonebench.records import Finding, Mistake, Record, by_severity
from tonebench.systems.predictions import fit_folds, stacked
from tonebench.systems.registry import open_systems
from tonebench.systems.system import System

__all__ = ["audit", "compare", "open_systems", "predict", "record", "score"]

_MISTAKES_PER_SYSTEM = 4
_MISTAKE_SECONDS = 15
_MAX_RANDOM_FOLDS = 10


def audit(
    corpus: Corpus, split: str | os.PathLike[str], *, seed: int = 0, skip_unreadable: bool = False
) -> Audit:
    """Check the audio and the split, and refuse what cannot be evaluated."""
    checked = audit_corpus(corpus, split, seed, skip_unreadable)
    checked.require_usable()
    return checked


def predict(systems: Sequence[System], checked: Audit, *, seed: int = 0) -> pd.DataFrame:
    """Train each system in each fold, and answer for that fold's test clips."""
    assert checked.split
    for system in systems:
        system.check(checked)
    tables = [
        fitted.predict(checked)
        for system in systems
        for fitted in fit_folds(system, checked.clips, checked.split.folds, seed)
    ]
    return stacked(tables)


def score(predictions: pd.DataFrame, checked: Audit) -> pd.DataFrame:
    """Every metric with its interval: overall, per class, and by sex and language where known."""
    clips = checked.clips
    return score_predictions(predictions, grouped_by(clips), "in-distribution", slices_of(clips))


def compare(predictions: pd.DataFrame) -> pd.DataFrame:
    """Paired differences between all systems, corrected for the number of pairs."""
    return compare_predictions(predictions)


def record(
    checked: Audit,
    systems: Sequence[System],
    predictions: pd.DataFrame,
    scores: pd.DataFrame,
    comparisons: pd.DataFrame,
    *,
    parameters: Mapping[str, Any],
) -> Record:
    """Gather the run with its provenance. `parameters` are the notebook's."""
    tables = checked.tables() | breakdowns(predictions, grouped_by(checked.clips))
    provenance = checked.provenance() | {
        "systems": {system.name: system.provenance() for system in systems},
        "seed": parameters.get("seed"),
    }
    findings = by_severity([*checked.findings, *system_findings(systems, checked, predictions)])
    mistakes = []
    if parameters.get("listen") and not parameters.get("aggregates_only"):
        entry = checked.corpus.entry
        if entry is None or entry.audio_may_be_shared:
            mistakes = _surest_mistakes(predictions, checked.clips)
        else:
            message = f"The licence of {entry.title} does not allow its audio in a report."
            findings.append(Finding("audio_withheld", "info", entry.name, message))
    return Record(
        benchmark="holdout",
        parameters=stored_parameters(parameters),
        provenance=provenance | software(),
        findings=findings,
        scores=scores,
        comparisons=comparisons,
        tables=tables,
        predictions=predictions,
        mistakes=mistakes,
    )


def system_findings(
    systems: Sequence[System], checked: Audit, predictions: pd.DataFrame
) -> Iterator[Finding]:
    for system in systems:
        rows = predictions[predictions["system"] == system.name]
        yield from system.findings(checked, checked.clips[checked.clips["id"].isin(rows["id"])])
        if not system.learns:
            yield from check_fixed(system.name, checked.corpus.name, rows)


def random_folds(checked: Audit, seed: int) -> list[Fold]:
    """Over the same clips, with training sets of about the same size, testing the same clips."""
    assert checked.split
    if grouped_by(checked.clips) == "clip":
        return []
    own, tested = checked.split.folds, set(checked.tested_clips()["id"])
    clips = checked.clips[checked.clips["id"].isin(tested.union(*(fold.train for fold in own)))]
    number = len(own) if len(own) > 1 else max(2, round(len(clips) / len(tested)))
    number = min(number, _MAX_RANDOM_FOLDS, clips["recording"].nunique())
    folds = make_split(SplitSpec("random", number), checked.corpus, clips, seed).folds
    folds = [Fold(f.name, f.train, f.test & tested) for f in folds if f.test & tested]
    trainable = (clips["label"][clips["id"].isin(f.train)].nunique() > 1 for f in folds)
    return folds if all(trainable) else []


def _surest_mistakes(predictions: pd.DataFrame, clips: pd.DataFrame) -> list[Mistake]:
    rated = predictions.assign(confidence=confidence_of(predictions))
    wrong = rated[rated["label"] != rated["prediction"]].dropna(subset="prediction")
    wrong = wrong.sort_values("confidence", ascending=False)
    clips = clips.set_index("id")
    mistakes = []
    for _, rows in wrong.groupby("system"):
        for row in rows.head(_MISTAKES_PER_SYSTEM).itertuples():
            samples = samples_of(clips.loc[row.id])[: _MISTAKE_SECONDS * SAMPLE_RATE]
            mp3 = to_mp3(samples)
            mistakes.append(
                Mistake(row.system, row.id, row.label, row.prediction, row.confidence, mp3)
            )
    return mistakes
