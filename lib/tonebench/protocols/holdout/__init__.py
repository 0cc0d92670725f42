"""The steps of a speaker-independent holdout, which `notebooks/holdout.ipynb` joins.

The examples build on each other, in the notebook's order.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from tonebench.corpora.audit import Audit, audit_corpus
from tonebench.corpora.corpus import Corpus, grouped_by, samples_of, slices_of
from tonebench.evaluation.comparison import compare_predictions
from tonebench.evaluation.fitting import check_systems, fit_and_predict
from tonebench.evaluation.predictions import confidence_of
from tonebench.evaluation.recording import record_predictions, record_run, record_systems
from tonebench.evaluation.scoring import score_predictions
from tonebench.media.audio import SAMPLE_RATE, to_mp3
from tonebench.records import Finding, Record
from tonebench.systems.registry import open_systems
from tonebench.systems.system import System

__all__ = ["audit", "compare", "open_systems", "predict", "record", "score"]

_MISTAKES_PER_SYSTEM = 4
_MISTAKE_SECONDS = 15


def audit(
    corpus: Corpus, split: str | os.PathLike[str], *, seed: int = 0, skip_unreadable: bool = False
) -> Audit:
    """Decode every clip and make the folds, and refuse what cannot be evaluated.

    Args:
        corpus: What `tonebench.load` returns.
        split: `speakers:K`, `speakers:all`, `random:K`, `column`, `emobox`, or an EmoBox folder.
        seed: The seed of the folds.
        skip_unreadable: Whether to leave unreadable files out, with a finding, and go on.

    Returns:
        The readable clips with their folds, and the findings about them.

    Example:
        ```python
        audit = holdout.audit(tonebench.load("demo"), "speakers:5")
        ```
    """
    result = audit_corpus(corpus, split, seed, skip_unreadable)
    result.require_usable()
    return result


def predict(systems: Sequence[System], checked: Audit, *, seed: int = 0) -> pd.DataFrame:
    """Train each system in each fold, and predict that fold's test clips.

    Args:
        systems: What `open_systems` returns.
        checked: What `audit` returns.
        seed: The seed of every fit.

    Returns:
        A row for each system and test clip, with its `label`, `prediction` and `p_<class>`.

    Example:
        ```python
        systems = holdout.open_systems(["acoustic", "probe:openai/whisper-tiny"])
        predictions = holdout.predict(systems, audit)
        ```
    """
    check_systems(systems, checked)
    return fit_and_predict(systems, checked, seed=seed).predictions


def score(predictions: pd.DataFrame, checked: Audit) -> pd.DataFrame:
    """Compute every metric: overall, per class, and by sex, language and source where known.

    Args:
        predictions: What `predict` returns.
        checked: What `audit` returns.

    Returns:
        A row for each score, with its `value` and the ends of its 95% interval, `low` and `high`.

    Example:
        ```python
        scores = holdout.score(predictions, audit)
        scores.query("metric == 'uar' and slice == 'all'")
        ```
    """
    clips = checked.clips
    return score_predictions(predictions, grouped_by(clips), slices=slices_of(clips))


def compare(predictions: pd.DataFrame) -> pd.DataFrame:
    """Test the paired differences between all systems, corrected for the number of pairs.

    Args:
        predictions: What `predict` returns.

    Returns:
        A row for each pair and headline metric, with its `difference`, interval and `p`.

    Example:
        ```python
        comparisons = holdout.compare(predictions)
        ```
    """
    return compare_predictions(predictions)


def record(
    checked: Audit,
    systems: Sequence[System],
    predictions: pd.DataFrame,
    scores: pd.DataFrame,
    comparisons: pd.DataFrame,
    *,
    parameters: Mapping[str, object],
) -> Record:
    """Gather the run with its findings and provenance.

    Args:
        checked: What `audit` returns.
        systems: What `open_systems` returns.
        predictions: What `predict` returns.
        scores: What `score` returns.
        comparisons: What `compare` returns.
        parameters: The notebook's. `listen` and `aggregates_only` decide what the report holds.

    Returns:
        The record from which `tonebench.Result` makes the report.

    Example:
        ```python
        record = holdout.record(audit, systems, predictions, scores, comparisons, parameters={})
        tonebench.Result(record).save("reports/mine")
        ```
    """
    steps = [
        record_predictions(checked, systems, predictions),
        Record(scores=scores, comparisons=comparisons),
        record_systems(systems),
    ]
    if parameters.get("listen") and not parameters.get("aggregates_only"):
        steps.append(_audible_mistakes(predictions, checked))
    # The caller's own tables are kept as they are, with any column that was added to them.
    run = record_run("holdout", steps, parameters)
    return replace(run, scores=scores, comparisons=comparisons, predictions=predictions)


def _audible_mistakes(predictions: pd.DataFrame, checked: Audit) -> Record:
    """Encode each system's most confident mistakes for the page, if the licence allows."""
    entry = checked.corpus.entry
    if entry is not None and not entry.audio_may_be_shared:
        message = f"The licence of {entry.title} does not allow its audio in a report."
        return Record(findings=[Finding("audio_withheld", "info", entry.name, message)])

    rows = predictions.assign(confidence=confidence_of(predictions)).dropna(subset="prediction")
    mistakes = rows[rows["label"] != rows["prediction"]].sort_values("confidence", ascending=False)
    clips = checked.clips.set_index("id")
    audio = {}
    for mistake in mistakes.groupby("system").head(_MISTAKES_PER_SYSTEM).itertuples():
        samples = samples_of(clips.loc[mistake.id])
        audio[mistake.system, mistake.id] = to_mp3(samples[: _MISTAKE_SECONDS * SAMPLE_RATE])
    return Record(audio=audio)
