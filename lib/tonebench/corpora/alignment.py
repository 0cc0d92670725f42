"""Several corpora cut down to the classes that they share, for a test across them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import pandas as pd

from tonebench.corpora import audit, checks
from tonebench.corpora.audit import Audit, audit_corpus
from tonebench.corpora.copies import recording_ids
from tonebench.corpora.corpus import Corpus, grouped_by, groups_of, relabel
from tonebench.corpora.folds import Fold, linked_groups
from tonebench.errors import InputError
from tonebench.labels import class_number, label_key
from tonebench.records import Finding
from tonebench.wording import count, listing

_FOLDS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Aligned:
    """`corpora` starts with the one under study. One without a split is too small for folds."""

    corpora: list[Audit]
    classes: list[str]
    findings: list[Finding]

    def __repr__(self) -> str:
        sizes = (f"{a.corpus.name} ({count(len(a.clips), 'clip')})" for a in self.corpora)
        return f"{listing(sizes, limit=20)} share {listing(self.classes, limit=20)}"

    def provenance(self) -> dict[str, Any]:
        described = [checked.provenance() for checked in self.corpora]
        corpora = [facts["corpus"] | {"split": facts.get("split")} for facts in described]
        return {"classes": self.classes, "corpora": corpora}


def align(home: Audit, others: Sequence[Corpus], seed: int, skip_unreadable: bool) -> Aligned:
    classes = shared_classes([home.corpus, *others])
    corpora = [_restricted(home, classes)]
    corpora += [_audited(_with_classes(c, classes), seed, skip_unreadable) for c in others]
    findings = [f for checked in corpora[1:] for f in checked.findings]
    findings += _left_out([home.corpus, *others], classes)
    for first, second in combinations(corpora, 2):
        findings += _overlap(second, first)
    # One name for a recording across all corpora, so that copies can be kept out of training.
    names = recording_ids(pd.concat(dict(enumerate(checked.clips for checked in corpora))))
    corpora = [replace(a, clips=a.clips.assign(recording=names[n])) for n, a in enumerate(corpora)]
    return Aligned(corpora, classes, findings)


def training_clips(source: Audit, target: Audit) -> pd.DataFrame:
    """All of the source but its copies of the target's audio."""
    tested = target.clips["recording"][~target.clips["silent"]]
    clips = source.clips[~source.clips["recording"].isin(tested)]
    if clips["label"].nunique() < 2:
        raise InputError(
            f"{target.corpus.name} holds the recordings of {source.corpus.name}, so nothing is "
            "left to train on. To test on degraded copies, use conditions."
        )
    return clips


def shared_classes(corpora: Sequence[Corpus]) -> list[str]:
    for corpus in corpora:
        corpus.require_one_label()
        if all(map(class_number, corpus.class_counts)):
            raise InputError(
                f"{corpus.name} numbers its classes, and a number may mean another class in "
                "another corpus. Replace the numbers with names."
            )
    keys = set.intersection(*(set(map(label_key, corpus.class_counts)) for corpus in corpora))
    if len(keys) < 2:
        each = (f"{c.name} has {listing(sorted(c.class_counts), limit=12)}" for c in corpora)
        raise InputError(
            f"A test across corpora needs two shared classes, and these have "
            f"{'only ' + listing(keys) if keys else 'no shared classes'}: {'; '.join(each)}."
        )
    return sorted(name for name in corpora[0].class_counts if label_key(name) in keys)


def _with_classes(corpus: Corpus, classes: list[str]) -> Corpus:
    spelt = {label_key(name): name for name in classes}
    names = {label: spelt.get(label_key(label)) for label in corpus.class_counts}
    clips = corpus.clips.assign(label=relabel(corpus.clips["label"], names, multilabel=False))
    return replace(corpus, clips=clips.dropna(subset="label").reset_index(drop=True))


def _restricted(home: Audit, classes: list[str]) -> Audit:
    """With its own folds, so that its score is the holdout's if no class is lost."""
    clips = home.clips[home.clips["label"].isin(classes)]
    checked = replace(home, corpus=_with_classes(home.corpus, classes), clips=clips)
    if home.split is None:
        return checked
    kept = set(clips["id"])
    folds = [Fold(f.name, f.train & kept, f.test & kept) for f in home.split.folds if f.test & kept]
    faults = checks.check_folds(home.corpus.name, clips, folds) if folds else None
    usable = faults is not None and all(finding.kind != "unusable_split" for finding in faults)
    return replace(checked, split=replace(home.split, folds=folds) if usable else None)


def _audited(corpus: Corpus, seed: int, skip_unreadable: bool) -> Audit:
    checked = audit_corpus(corpus, None, seed, skip_unreadable)
    checked.require_usable()
    groups = len(set(linked_groups(checked.clips, groups_of(checked.clips))))
    if groups > 1 and grouped_by(checked.clips) != "clip":
        folded = audit_corpus(corpus, f"speakers:{min(groups, _FOLDS)}", seed, skip_unreadable)
        if all(finding.kind != "unusable_split" for finding in folded.findings):
            return folded
    lacking = checks.groups_for_intervals(corpus.name, checked.clips)
    return replace(checked, findings=[*checked.findings, *lacking])


def _left_out(corpora: Sequence[Corpus], classes: list[str]) -> Iterator[Finding]:
    keys = set(map(label_key, classes))
    for corpus in corpora:
        lost = {c: n for c, n in sorted(corpus.class_counts.items()) if label_key(c) not in keys}
        if lost:
            others = listing(other.name for other in corpora if other is not corpus)
            message = (
                f"The test across corpora with {others} leaves out the classes that are not "
                f"shared: {listing((f'{name} ({n:,})' for name, n in lost.items()), limit=12)}."
            )
            yield Finding("classes_left_out", "info", corpus.name, message)


def _overlap(checked: Audit, other: Audit) -> Iterator[Finding]:
    for finding in audit.overlap_between(checked, other):
        if finding.kind == "duplicate_overlap":
            message = f"{finding.message} No copy of a test clip is trained on."
            yield replace(finding, severity="warning", message=message)
        elif finding.kind != "overlap_checked":
            yield finding
