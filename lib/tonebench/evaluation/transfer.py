"""Training on one corpus and testing on another, over the classes that they share."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from tonebench.corpora.alignment import AlignedCorpora, training_clips
from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import grouped_by
from tonebench.evaluation.checks import system_findings
from tonebench.evaluation.comparison import Versus, compare_paired, compare_unpaired
from tonebench.evaluation.fitting import FoldModel, fit_and_predict, single_fold
from tonebench.evaluation.predictions import classes_of, key_of, restrict_to_classes
from tonebench.evaluation.scoring import confidence_scores, score_predictions
from tonebench.evaluation.training_spread import SPREAD, training_spread
from tonebench.records import Record, ScoreRow, combine, comparison_table
from tonebench.systems.system import System

# One system's predictions, by the corpora that it was trained on (None if on none) and tested on.
_Matrix = dict[tuple[str | None, str], pd.DataFrame]


def evaluate_transfer(
    systems: Sequence[System],
    aligned: AlignedCorpora,
    seed: int,
    *,
    both_ways: bool,
    home_slice: str,
    test_ids: Mapping[str, Collection[str]] | None = None,
    with_spread: bool = False,
) -> Record:
    """Test each system on held-out speakers of its training corpus, and on the other corpora.

    Args:
        systems: What to evaluate.
        aligned: The corpora. The first, called home, is the one under study.
        seed: The seed of every fit.
        both_ways: Whether to train on each corpus for the others, and not only on the first.
        home_slice: The slice that marks the score at home, wherever it would otherwise have the
            key of a score on other classes.
        test_ids: By corpus, the only clips to predict.
        with_spread: Whether the models of each corpus's folds are also tested on the others.

    Returns:
        The scores of each pair of corpora, and each one's drop.
    """
    audits = {audit.corpus.name: audit for audit in aligned.corpora}
    home = aligned.corpora[0].corpus.name
    clips = {name: audit.corpus.clips for name, audit in audits.items()}
    records = [Record(findings=aligned.findings, clips=clips)]
    for system in systems:
        if system.learns:
            matrix, models = _train_and_test(system, aligned, seed, both_ways, test_ids or {})
            if with_spread:
                records += _spreads(matrix, models, audits)
        else:
            matrix = _test_only(system, aligned, seed, test_ids or {})
        at_home = (home if system.learns else None, home)
        if at_home in matrix and not (system.learns and both_ways):
            matrix[at_home] = matrix[at_home].assign(slice=home_slice)

        for (source, target), rows in matrix.items():
            audit = audits[target]
            findings = [] if target == home else list(system_findings([system], audit, rows))
            exposure = exposure_between(audits[source], audit) if source else system.exposure(audit)
            unit = grouped_by(audit.clips)
            scores = score_predictions(rows, unit, exposure, extra=[confidence_scores])
            records.append(Record(scores=scores, predictions=rows, findings=findings))
        records.append(Record(comparisons=comparison_table(_drops(matrix, home))))
    return combine(records)


def exposure_between(source: Audit, target: Audit) -> str:
    """Two corpora differ, as the user says, unless they share a catalogue entry or audio."""
    entry = source.corpus.entry
    if source is target or (entry and entry == target.corpus.entry):
        return "in-distribution"
    audible = target.clips[~target.clips["silent"]]
    shares_audio = audible["recording"].isin(source.clips["recording"]).any()
    return "in-distribution" if shares_audio else "cross-corpus"


def _test_clips(
    audit: Audit, clips: pd.DataFrame, test_ids: Mapping[str, Collection[str]]
) -> pd.DataFrame:
    ids = test_ids.get(audit.corpus.name)
    return clips if ids is None else clips[clips["id"].isin(ids)]


def _test_only(
    system: System, aligned: AlignedCorpora, seed: int, test_ids: Mapping[str, Collection[str]]
) -> _Matrix:
    home = aligned.corpora[0]
    matrix: _Matrix = {}
    for target in aligned.corpora:
        folds = single_fold(home.clips, _test_clips(target, target.tested_clips(), test_ids))
        rows = fit_and_predict([system], target, folds, seed=seed, train_on=home).predictions
        matrix[None, target.corpus.name] = restrict_to_classes(rows, aligned.classes)
    return matrix


def _train_and_test(
    system: System,
    aligned: AlignedCorpora,
    seed: int,
    both_ways: bool,
    test_ids: Mapping[str, Collection[str]],
) -> tuple[_Matrix, dict[str, list[FoldModel]]]:
    """Return the predictions, and by corpus the models of its folds."""
    matrix: _Matrix = {}
    models = {}
    for source in aligned.corpora:
        name = source.corpus.name
        if source.split:
            tested = frozenset(_test_clips(source, source.clips, test_ids)["id"])
            folds = [replace(fold, test=fold.test & tested) for fold in source.split.folds]
            evaluation = fit_and_predict([system], source, folds, seed=seed)
            matrix[name, name] = evaluation.predictions.assign(trained_on=name)
            models[name] = evaluation.models[system.name]
        if not both_ways and source is not aligned.corpora[0]:
            continue
        for target in aligned.corpora:
            if target is not source:
                test = _test_clips(target, target.clips, test_ids)
                folds = single_fold(training_clips(source, target), test)
                evaluation = fit_and_predict([system], target, folds, seed=seed, train_on=source)
                matrix[name, target.corpus.name] = evaluation.predictions.assign(trained_on=name)
    return matrix, models


def _spreads(
    matrix: _Matrix, models: Mapping[str, list[FoldModel]], audits: Mapping[str, Audit]
) -> Iterator[Record]:
    """Measure each transfer's spread, unless a fold model may have heard the test audio."""
    for (source, target), rows in matrix.items():
        if source is None or source == target or len(models.get(source, [])) < 2:
            continue
        audit = audits[target]
        if exposure_between(audits[source], audit) == "cross-corpus":
            clips = audit.clips[audit.clips["id"].isin(rows["id"])]
            spread = training_spread(models[source], audit, clips)
            key = {"system": rows["system"].iloc[0], "trained_on": source, "corpus": target}
            yield Record(tables={SPREAD: spread.assign(**key)})


def _drops(matrix: _Matrix, home: str) -> Iterator[ScoreRow]:
    """Compare each transfer with the same system on its own corpus, and trained on the target."""
    transfers = [(source, target) for source, target in matrix if target != (source or home)]
    for source, target in transfers:
        rows = matrix[source, target]
        on_source = matrix.get((source, source or home))
        if on_source is not None and classes_of(on_source) == classes_of(rows):
            versus = _differing(rows, corpus=source or home, slice=key_of(on_source)["slice"])
            yield from compare_unpaired(rows, on_source, classes_of(rows), versus, len(transfers))
        in_domain = matrix.get((target, target))
        if in_domain is not None:
            versus = _differing(rows, trained_on=target, slice=key_of(in_domain)["slice"])
            same_clips = rows[rows["id"].isin(in_domain["id"])]
            yield from compare_paired(same_clips, in_domain, versus, len(transfers))


def _differing(rows: pd.DataFrame, **other_key: str | None) -> Versus:
    key = key_of(rows)
    return {name: value for name, value in other_key.items() if value != key[name]}
