"""Auditing one corpus for a holdout, and predicting its test clips."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from tonebench.corpora import checks
from tonebench.corpora.audit import Audit, audit_corpus, lacks_audio
from tonebench.corpora.corpus import Corpus, merge_columns, relabel
from tonebench.corpora.folds import Fold
from tonebench.corpora.schemes import OWN, LabelScheme
from tonebench.corpora.splits import Split, parse_split
from tonebench.corpora.targets import can_learn_from
from tonebench.errors import InputError
from tonebench.evaluation.fitting import check_systems, fit_and_predict, single_fold
from tonebench.evaluation.predictions import probability_columns, without_probabilities
from tonebench.protocols.holdout.arguments import Needs
from tonebench.records import Finding, by_severity, stack_predictions
from tonebench.systems.system import System
from tonebench.wording import listing

_NO_FOLDS = "no folds, since no system is trained here"


def audit_one(
    corpus: Corpus, split: str | None, seed: int, skip_unreadable: bool, needs: Needs
) -> Audit:
    """Audit a corpus with its folds. If no system needs them, it is tested even without any."""
    audio = needs.audio or not lacks_audio(corpus)
    try:
        audit = audit_corpus(corpus, split, seed, skip_unreadable, audio)
    except InputError:
        # These two splits fail only for want of speakers or clips.
        if needs.folds or not split or parse_split(split, seed).kind not in ("speakers", "random"):
            raise
        audit = audit_corpus(corpus, None, seed, skip_unreadable, audio)
    cannot_train = any(finding.kind == "unusable_split" for finding in audit.findings)
    if audit.split is None or (cannot_train and not needs.folds):
        audit = _without_folds(audit)
    audit.require_usable()
    return audit


def _without_folds(audit: Audit) -> Audit:
    """Test the same clips at once, and train on none."""
    tested = audit.tested_clips()
    if not can_learn_from(tested):
        return audit  # a finding says why it cannot be used
    findings = [finding for finding in audit.findings if finding.kind != "unusable_split"]
    findings += checks.check_intervals(audit.corpus.name, tested)
    fold = Fold("1", train=frozenset(), test=frozenset(tested["id"]))
    return replace(audit, split=Split(_NO_FOLDS, [fold]), findings=by_severity(findings))


def predict_one(
    systems: Sequence[System], audit: Audit, seed: int, scheme: LabelScheme
) -> pd.DataFrame:
    """Fit each system in each of the audit's folds, and predict that fold's test clips."""
    assert audit.split
    folds = audit.split.folds
    if not any(fold.train for fold in folds):
        refuse_learners(systems)
        folds = single_fold(audit.clips, audit.clips)  # such a fit only learns the classes' names
    check_systems(systems, audit)
    predictions = fit_and_predict(systems, audit, folds, seed=seed).predictions
    return _in_scheme(predictions, scheme)


def refuse_learners(systems: Sequence[System]) -> None:
    """Refuse systems that need training, after an audit that was told that none does."""
    if learners := [system.name for system in systems if system.learns]:
        raise InputError(
            f"This audit has no training clips for {listing(learners)}. Audit again with the "
            "same systems."
        )


def _in_scheme(predictions: pd.DataFrame, scheme: LabelScheme) -> pd.DataFrame:
    """Merge the answers of finished models as the labels were. One outside the scheme is wrong."""
    if scheme is OWN:
        return predictions
    tables = []
    for _, rows in predictions.groupby("system", sort=False):
        columns = probability_columns(rows)
        answers = {*rows["prediction"].dropna(), *columns}
        names = {answer: scheme.class_of(answer) or answer for answer in answers}
        probabilities = rows[list(columns.values())].set_axis(list(columns), axis="columns")
        merged = merge_columns(probabilities, names).add_prefix("p_")
        prediction = relabel(rows["prediction"], names, multilabel=False)
        rows = without_probabilities(rows).assign(prediction=prediction, scheme=scheme.name)
        tables.append(rows.join(merged))
    return stack_predictions(tables)


def scheme_findings(
    systems: Sequence[System], corpus: str, scheme: LabelScheme
) -> Iterator[Finding]:
    """Say that a scheme's merges also apply to the systems that were not trained on its classes."""
    finished = [system.name for system in systems if not system.learns]
    merges = [f"{' or '.join(old)} as {new}" for new, old in scheme.classes().items() if old]
    if finished and merges:
        message = (
            f"The scheme {scheme.name} also counts an answer of {listing(merges, separator='; ')} "
            f"for {listing(finished)}."
        )
        yield Finding("label_merge", "info", corpus, message)
