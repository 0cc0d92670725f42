"""The audited training corpus and its targets, cut as the protocol cuts them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from tonebench.corpora import alignment
from tonebench.corpora import deepdialogue as native
from tonebench.corpora.alignment import Aligned
from tonebench.corpora.audit import Audit, audit_corpus
from tonebench.corpora.catalogue import corpus_key
from tonebench.corpora.degradation import first_seconds
from tonebench.corpora.own_table import LoadOptions
from tonebench.errors import InputError
from tonebench.protocols.deepdialogue.subset import COLUMN, Subset, fetch_segments
from tonebench.protocols.transfer import load_others
from tonebench.records import Finding
from tonebench.systems.fits import require_trained
from tonebench.systems.training_set import TrainingSet
from tonebench.wording import count, listing

_SECONDS, _RAVDESS_SECONDS = 8, 5


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    subset: Subset
    audit: Audit
    train: pd.DataFrame
    validation: pd.DataFrame
    targets: list[Aligned]  # each with the training corpus first
    heard: TrainingSet  # for a saved system to remember

    def __repr__(self) -> str:
        return "\n".join(map(repr, [self.audit, *self.targets]))

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.train["label"]))


def audit(
    subset: Subset,
    target: Any,
    *,
    seed: int = 0,
    download: bool = False,
    skip_unreadable: bool = False,
) -> Study:
    """Fetch and check the audio. No copy of a validation, test or target clip is trained on."""
    others = load_others(
        target, "target", {corpus_key(subset.corpus.name)}, LoadOptions(download=download)
    )
    if not others:
        raise InputError("Name at least one target, such as ravdess.")
    for other in others:
        alignment.shared_classes([subset.corpus, other])
    fetch_segments(subset, download, skip_unreadable)
    checked = audit_corpus(subset.corpus, COLUMN, seed, skip_unreadable)
    checked.require_usable()
    assert checked.split
    targets = [alignment.align(checked, [other], seed, skip_unreadable) for other in others]
    copies = set[str]()
    for aligned in targets:
        copies |= {*aligned.corpora[0].clips["id"]} - {
            *alignment.training_clips(*aligned.corpora)["id"]
        }
    findings = [
        *_own_findings(checked),
        *(f for aligned in targets for f in _target_findings(checked, aligned)),
    ]
    split = replace(checked.split, description=subset.description)
    uncut = checked.clips
    checked = _cut(replace(checked, findings=findings, split=split), _SECONDS)
    clips, tested = checked.clips[~checked.clips["id"].isin(copies)], checked.tested_clips()
    validation = clips[(clips["split"] == "valid") & ~clips["recording"].isin(tested["recording"])]
    train = clips[clips["id"].isin(split.folds[0].train)]
    train = train[~train["recording"].isin(validation["recording"])]
    _require_every_class(checked, train, validation)
    for number, aligned in enumerate(targets):
        home, away = aligned.corpora
        is_ravdess = away.corpus.entry and away.corpus.entry.name == "ravdess"
        away = (
            _cut(replace(away, findings=[]), _RAVDESS_SECONDS)
            if is_ravdess
            else replace(away, findings=[])
        )
        targets[number] = replace(aligned, corpora=[home, away], findings=away.findings)
    heard = TrainingSet.of(checked, uncut.loc[[*train.index, *validation.index]])
    return Study(subset, checked, train, validation, targets, heard)


def _require_every_class(checked: Audit, train: pd.DataFrame, validation: pd.DataFrame) -> None:
    classes = set(checked.corpus.class_counts)
    require_trained(classes, train, "a system")
    if absent := sorted(classes - set(checked.tested_clips()["label"])):
        raise InputError(
            f"There are no test clips of {listing(map(repr, absent))}, and macro-F1 is over all "
            f"{len(classes)} classes. Add clips of other speakers, or leave the class out."
        )
    if validation.empty:
        raise InputError(f"{checked.corpus.name} has no usable validation clips.")


def _own_findings(checked: Audit) -> Iterator[Finding]:
    """Synthetic speech and a validation set are the point here, and no departure."""
    for finding in checked.findings:
        if finding.kind == "not_comparable" and "synthetic" in finding.message:
            message = (
                "The training speech is synthetic. Only the target says anything about people."
            )
            yield replace(finding, kind="synthetic", severity="info", message=message)
        elif finding.kind != "untested_clips":
            yield finding


def _target_findings(checked: Audit, aligned: Aligned) -> Iterator[Finding]:
    yield from aligned.findings
    entries = [audited.corpus.entry for audited in (checked, aligned.corpora[1])]
    if [entry and entry.name for entry in entries] == [native.NAME, "ravdess"]:
        message = (
            "The XTTS voices were reportedly cloned from RAVDESS recordings, so the transfer to "
            "RAVDESS is not to new speakers. For an independent test, add a second target, as in "
            "ravdess,crema-d."
        )
        yield Finding("voices_from_target", "warning", checked.corpus.name, message)


def _cut(checked: Audit, seconds: int) -> Audit:
    if not (longer := int((checked.clips["duration"] > seconds).sum())):
        return checked
    message = (
        f"As the protocol says, {count(longer, 'clip')} are heard only for the first {seconds} s."
    )
    findings = [*checked.findings, Finding("clips_cut", "info", checked.corpus.name, message)]
    return replace(checked, clips=first_seconds(checked.clips, seconds), findings=findings)
