"""Several corpora cut down to the classes that they share, for a test across them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import pandas as pd

from tonebench.corpora import checks
from tonebench.corpora.audit import Audit, audit_corpus, overlap_between
from tonebench.corpora.copies import recording_ids
from tonebench.corpora.corpus import Corpus, grouped_by, groups_of, has_unknown_speaker, relabel
from tonebench.corpora.folds import Fold, linked_groups
from tonebench.corpora.scales import on_first_scale
from tonebench.corpora.targets import can_learn_from
from tonebench.errors import InputError
from tonebench.labels import class_number, label_key
from tonebench.records import Finding, Json
from tonebench.wording import count, listing

_FOLDS = 5


@dataclass(frozen=True, eq=False, repr=False)
class AlignedCorpora:
    """Audited corpora with the same classes, or with the same targets on one scale.

    The first is the one under study. One without a split is too small for folds. `pairs` has, if
    they were asked for, each two corpora that share more classes than all do.
    """

    corpora: list[Audit]
    classes: list[str]
    findings: list[Finding]
    pairs: list["AlignedCorpora"] = field(default_factory=list)

    def __repr__(self) -> str:
        sizes = [f"{a.corpus.name} ({count(len(a.clips), 'clip')})" for a in self.corpora]
        shared = self.classes or self.corpora[0].corpus.targets
        return f"{listing(sizes, limit=20)} share {listing(shared, limit=20)}"

    def provenance(self) -> Json:
        corpora = []
        for audit in self.corpora:
            provenance: Json = audit.provenance()
            corpora.append(provenance["corpus"] | {"split": provenance.get("split")})
        described: Json = {"classes": self.classes, "corpora": corpora}
        if self.pairs:
            described["pairs"] = [pair.provenance() for pair in self.pairs]
        return described


def align(
    home: Audit, others: Sequence[Corpus], seed: int, skip_unreadable: bool, pairs: bool = False
) -> AlignedCorpora:
    """Cut all corpora to their shared classes, audit the others, and look for shared audio.

    With `pairs`, do the same for each two of them that share more classes.
    """
    if home.corpus.targets:
        classes = []
        audits = [home]
        restricted = on_first_scale([home.corpus, *others])[1:]
    else:
        classes = shared_classes([home.corpus, *others])
        audits = [_restrict_audit(home, classes)]
        restricted = [_restrict_corpus(corpus, classes) for corpus in others]
    findings = []
    for corpus in restricted:
        audit = _audit_with_folds(corpus, seed, skip_unreadable)
        audits.append(audit)
        findings += audit.findings
    findings += _left_out([home.corpus, *others], classes)
    for first, second in combinations(audits, 2):
        findings += _overlap(second, first)

    # One name for a recording across all corpora, so that copies can be kept out of training.
    recordings = recording_ids(pd.concat([a.clips for a in audits], keys=range(len(audits))))
    for number, audit in enumerate(audits):
        audits[number] = replace(audit, clips=audit.clips.assign(recording=recordings[number]))
    richer: list[AlignedCorpora] = []
    if pairs and classes:
        richer += _align_pairs(home, others, len(classes), seed, skip_unreadable)
    return AlignedCorpora(audits, classes, findings, richer)


def _align_pairs(
    home: Audit, others: Sequence[Corpus], common: int, seed: int, skip_unreadable: bool
) -> Iterator[AlignedCorpora]:
    for first, second in combinations([home.corpus, *others], 2):
        classes = shared_classes([first, second])
        if len(classes) > common:
            audit = home
            if first is not home.corpus:
                audit = _audit_with_folds(_restrict_corpus(first, classes), seed, skip_unreadable)
            yield align(audit, [second], seed, skip_unreadable)


def training_clips(source: Audit, target: Audit) -> pd.DataFrame:
    """Return the source's clips, less its copies of the target's audio."""
    tested = target.clips["recording"][~target.clips["silent"]]
    clips = source.clips[~source.clips["recording"].isin(tested)]
    if not can_learn_from(clips):
        raise InputError(
            f"{target.corpus.name} holds the recordings of {source.corpus.name}, so nothing is "
            "left to train on. To test on degraded copies, use conditions."
        )
    return clips


def shared_classes(corpora: Sequence[Corpus]) -> list[str]:
    """List the classes that all corpora have, as the first spells them. There must be two."""
    for corpus in corpora:
        corpus.require_one_label()
        if all(map(class_number, corpus.class_counts)):
            raise InputError(
                f"{corpus.name} numbers its classes, and a number may mean another class in "
                "another corpus. Replace the numbers with names."
            )
    keys = set.intersection(*(set(map(label_key, corpus.class_counts)) for corpus in corpora))
    if len(keys) < 2:
        shared = f"only {listing(keys)}" if keys else "no shared classes"
        each = [f"{c.name} has {listing(sorted(c.class_counts), limit=12)}" for c in corpora]
        raise InputError(
            f"A test across corpora needs two shared classes, and these have {shared}: "
            f"{'; '.join(each)}."
        )
    return sorted(name for name in corpora[0].class_counts if label_key(name) in keys)


def to_shared_classes(corpora: Sequence[Corpus]) -> list[Corpus]:
    """Cut corpora to the classes that all have. Each gains a finding that counts what it loses."""
    classes = shared_classes(corpora)
    restricted = []
    for corpus in corpora:
        findings = corpus.findings
        if lost := _lost_classes(corpus, classes):
            message = f"Left out, since not every corpus has them: {listing(lost, limit=12)}."
            findings += (Finding("classes_left_out", "info", corpus.name, message),)
        restricted.append(replace(_restrict_corpus(corpus, classes), findings=findings))
    return restricted


def _restrict_corpus(corpus: Corpus, classes: list[str]) -> Corpus:
    spellings = {label_key(name): name for name in classes}
    names = {label: spellings.get(label_key(label)) for label in corpus.class_counts}
    clips = corpus.clips.assign(label=relabel(corpus.clips["label"], names, multilabel=False))
    return replace(corpus, clips=clips.dropna(subset="label").reset_index(drop=True))


def _restrict_audit(audit: Audit, classes: list[str]) -> Audit:
    """Keep its own folds, so that its score is the holdout's if no class is lost."""
    clips = audit.clips[audit.clips["label"].isin(classes)]
    restricted = replace(audit, corpus=_restrict_corpus(audit.corpus, classes), clips=clips)
    if audit.split is None:
        return restricted
    kept = set(clips["id"])
    folds = []
    for fold in audit.split.folds:
        if fold.test & kept:
            folds.append(Fold(fold.name, fold.train & kept, fold.test & kept))
    if not folds or _is_unusable(list(checks.check_folds(audit.corpus.name, clips, folds))):
        return replace(restricted, split=None)
    return replace(restricted, split=replace(audit.split, folds=folds))


def _audit_with_folds(corpus: Corpus, seed: int, skip_unreadable: bool) -> Audit:
    """Audit a corpus, with speaker folds if it has enough speakers for them."""
    audit = audit_corpus(corpus, None, seed, skip_unreadable)
    audit.require_usable()
    named = audit.clips[~has_unknown_speaker(audit.clips)]
    groups = len(set(linked_groups(named, groups_of(named))))
    if groups > 1 and grouped_by(audit.clips) != "clip":
        folded = audit_corpus(corpus, f"speakers:{min(groups, _FOLDS)}", seed, skip_unreadable)
        if not _is_unusable(folded.findings):
            return folded
    too_few_groups = checks.check_intervals(corpus.name, audit.clips)
    return replace(audit, findings=[*audit.findings, *too_few_groups])


def _is_unusable(findings: list[Finding]) -> bool:
    return any(finding.kind == "unusable_split" for finding in findings)


def _lost_classes(corpus: Corpus, classes: list[str]) -> list[str]:
    """Describe each of a corpus's other classes, such as `calm (192)`."""
    keys = set(map(label_key, classes))
    counts = sorted(corpus.class_counts.items())
    return [f"{name} ({clips:,})" for name, clips in counts if label_key(name) not in keys]


def _left_out(corpora: Sequence[Corpus], classes: list[str]) -> Iterator[Finding]:
    for corpus in corpora:
        if lost := _lost_classes(corpus, classes):
            others = listing(other.name for other in corpora if other is not corpus)
            message = (
                f"The test across corpora with {others} leaves out the classes that are not "
                f"shared: {listing(lost, limit=12)}."
            )
            yield Finding("classes_left_out", "info", corpus.name, message)


def _overlap(audit: Audit, other: Audit) -> Iterator[Finding]:
    for finding in overlap_between(audit, other):
        if finding.kind == "duplicate_overlap":
            message = f"{finding.message} No copy of a test clip is trained on."
            yield replace(finding, severity="warning", message=message)
        elif finding.kind != "overlap_checked":
            yield finding
