"""Scores against the number of training speakers, on the same test clips.

It has no notebook and no public steps: `tonebench.learning_curve` calls them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from tonebench.cache import hash_of
from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import has_unknown_speaker
from tonebench.corpora.folds import Fold
from tonebench.errors import InputError
from tonebench.evaluation.checks import system_findings
from tonebench.evaluation.comparison import compare_paired
from tonebench.evaluation.fitting import check_systems, fit_and_predict
from tonebench.evaluation.recording import record_run, record_systems
from tonebench.evaluation.scoring import score_predictions
from tonebench.progress import Bar
from tonebench.records import Finding, Record, comparison_table, stack_predictions
from tonebench.systems.system import System
from tonebench.wording import count, listing

__all__: list[str] = []

CURVE = "learning_curve"  # the name of the benchmark, and of its table of sizes


def condition_of(size: int) -> str:
    return f"train_speakers:{size}"


def nested_folds(audit: Audit, sizes: Sequence[int] | None, seed: int) -> dict[int, list[Fold]]:
    """Cut each fold's training set down to each number of speakers. The test clips stay.

    A fold takes its speakers in one seeded order, so a larger set holds every smaller one. By
    default the sizes double from 2, up to as many speakers as every fold has.
    """
    assert audit.split
    named = audit.clips[~has_unknown_speaker(audit.clips)]
    training = [named[named["id"].isin(fold.train)] for fold in audit.split.folds]
    available = min(clips["speaker"].nunique() for clips in training)
    if sizes is None:
        sizes = _doubling(available)
    if available < 2 or max(sizes) > available:
        raise InputError(
            f"A fold of {audit.corpus.name} has only {count(available, 'training speaker')}, too "
            f"few for a curve up to {max(2, *sizes)}. The split speakers:all leaves the most."
        )

    folds: dict[int, list[Fold]] = {size: [] for size in sizes}
    for fold, clips in zip(audit.split.folds, training, strict=True):
        order = {name: hash_of([seed, fold.name, name]) for name in clips["speaker"].unique()}
        speakers = sorted(order, key=order.__getitem__)
        for size in sizes:
            train = clips[clips["speaker"].isin(speakers[:size])]
            if train["label"].nunique() < 2:
                raise InputError(
                    f"With {count(size, 'training speaker')}, fold {fold.name} has only the class "
                    f"{train['label'].iloc[0]!r} to train on. Give larger sizes."
                )
            folds[size].append(replace(fold, train=frozenset(train["id"])))
    return folds


def _doubling(largest: int) -> list[int]:
    """Count 2, 4, 8 and so on, and end at the largest, without a step so short as to say nothing.

    >>> _doubling(19), _doubling(8), _doubling(3), _doubling(2)
    ([2, 4, 8, 19], [2, 4, 8], [2, 3], [1, 2])
    """
    steps = [2**power for power in range(1, largest.bit_length()) if 2**power <= 0.75 * largest]
    return [*(steps or [1]), largest]


def run_curve(
    systems: Sequence[System],
    audit: Audit,
    folds: Mapping[int, Sequence[Fold]],
    seed: int,
    parameters: Mapping[str, object],
) -> Record:
    """Fit and score the systems at each size, and test each size against the largest."""
    check_systems(systems, audit)
    predictions = {}
    for size in Bar(folds, desc="training sizes", delay=1):
        rows = fit_and_predict(systems, audit, folds[size], seed=seed).predictions
        predictions[size] = rows.assign(condition=condition_of(size))

    findings = [
        *audit.findings,
        *system_findings(systems, audit, predictions[max(folds)]),
        *_check_subsets(audit, folds),
    ]
    steps = [Record(scores=score_predictions(rows, "speaker")) for rows in predictions.values()]
    curve = Record(
        comparisons=_gains(predictions),
        predictions=stack_predictions(predictions.values()),
        findings=findings,
        tables=audit.tables() | {CURVE: _sizes_table(folds)},
        provenance=audit.provenance(),
        clips={audit.corpus.name: audit.corpus.clips},
    )
    return record_run(CURVE, [*steps, curve, record_systems(systems)], parameters)


def _gains(predictions: Mapping[int, pd.DataFrame]) -> pd.DataFrame:
    """Test each system's gain from each size to the largest, corrected for their number."""
    *smaller, largest = predictions
    comparisons = []
    for system, rows in predictions[largest].groupby("system", sort=False):
        for size in smaller:
            fewer = predictions[size][predictions[size]["system"] == system]
            versus = {"condition": condition_of(size)}
            comparisons += compare_paired(rows, fewer, versus, tests=len(smaller))
    return comparison_table(comparisons)


def _sizes_table(folds: Mapping[int, Sequence[Fold]]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "condition": condition_of(size),
            "train_speakers": size,
            "train_clips": sum(len(fold.train) for fold in cut) / len(cut),
        }
        for size, cut in folds.items()
    )


def _check_subsets(audit: Audit, folds: Mapping[int, Sequence[Fold]]) -> Iterator[Finding]:
    name = audit.corpus.name
    label_of = dict(zip(audit.clips["id"], audit.clips["label"], strict=True))
    lacking: dict[int, set[str]] = {}
    for size, cut in folds.items():
        for fold in cut:
            trained = {label_of[clip] for clip in fold.train}
            if untrained := {label_of[clip] for clip in fold.test} - trained:
                lacking.setdefault(size, set()).update(untrained)
    if lacking:
        classes = listing(sorted(set().union(*lacking.values())))
        message = (
            f"With {listing(lacking)} training speakers, a fold tests a class that it has no clip "
            f"of to train on ({classes}). The curve's rise there is partly from gaining classes."
        )
        yield Finding("untrained_class", "warning", name, message)
    if len(next(iter(folds.values()))) == 1:
        message = (
            "The split has one fold, so each size is one draw of training speakers, and the "
            "intervals do not count the luck of that draw. Try other seeds."
        )
        yield Finding("one_draw", "warning", name, message)
