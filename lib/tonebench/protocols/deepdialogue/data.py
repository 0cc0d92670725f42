"""Auditing the training corpus and its targets, and cutting their clips as the protocol does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd

from tonebench.corpora import checks
from tonebench.corpora import deepdialogue as native
from tonebench.corpora.alignment import AlignedCorpora, align, shared_classes, training_clips
from tonebench.corpora.audit import Audit, audit_corpus
from tonebench.corpora.catalogue import corpus_key
from tonebench.corpora.degradation import first_seconds
from tonebench.corpora.own_table import LoadOptions
from tonebench.errors import InputError
from tonebench.evaluation.sources import Corpora, load_corpora
from tonebench.protocols.deepdialogue.subset import Subset
from tonebench.records import Finding
from tonebench.systems.fits import require_trained
from tonebench.systems.training_set import TrainingSet
from tonebench.wording import count, listing

_TRAINING_CORPUS_SECONDS = 8
_RAVDESS_SECONDS = 5


@dataclass(frozen=True, eq=False, repr=False)
class TransferData:
    """The audited clips to train, validate and test on."""

    subset: Subset
    audit: Audit  # of the training corpus, whose only fold holds the test clips
    train: pd.DataFrame
    validation: pd.DataFrame
    targets: list[AlignedCorpora]  # each a pair: the training corpus, and then a target
    training_set: TrainingSet  # for a saved system to remember

    def __repr__(self) -> str:
        return "\n".join(map(repr, [self.audit, *self.targets]))


def audit(
    subset: Subset,
    target: Corpora,
    *,
    seed: int = 0,
    download: bool = False,
    skip_unreadable: bool = False,
) -> TransferData:
    """Fetch and check the audio. No copy of a validation, test or target clip is trained on.

    Args:
        subset: What `choose` returns.
        target: The other corpora to test on: one, a list, or a mapping from names to them.
        seed: The seed of each target's speaker folds.
        download: Whether to fetch the segments that are needed, and an open target.
        skip_unreadable: Whether to leave unreadable files out, with a finding, and go on.

    Returns:
        The clips of the training corpus and of each target, with the findings about them.

    Example:
        ```python
        data = deepdialogue.audit(subset, target)
        ```
    """
    taken = {corpus_key(subset.corpus.name)}
    targets = load_corpora(target, "target", taken, LoadOptions(download=download))
    if not targets:
        raise InputError("Name at least one target, such as ravdess.")
    for corpus in targets:
        shared_classes([subset.corpus, corpus])  # refuses an unfit target before a long download
    subset.fetch_segments(download, skip_unreadable)

    uncut = audit_corpus(subset.corpus, "column", seed, skip_unreadable)
    uncut.require_usable()
    assert uncut.split
    pairs = [align(uncut, [corpus], seed, skip_unreadable) for corpus in targets]
    split = replace(uncut.split, description=subset.description)
    source = replace(uncut, findings=list(_findings(uncut, pairs)), split=split)
    source = _cut(source, _TRAINING_CORPUS_SECONDS)

    train, validation = _train_and_validation(source, pairs)
    _require_every_class(source, train, validation)
    training_set = TrainingSet.of(source, uncut.clips.loc[[*train.index, *validation.index]])
    pairs = [_cut_target(pair) for pair in pairs]
    return TransferData(subset, source, train, validation, pairs, training_set)


def is_published(audit: Audit, name: str) -> bool:
    """Whether this is the catalogue's corpus of that name, whatever the user has called it."""
    return audit.corpus.entry is not None and audit.corpus.entry.name == name


def _findings(source: Audit, pairs: list[AlignedCorpora]) -> Iterator[Finding]:
    """Gather all findings. Synthetic speech and a validation set are the point here, not faults."""
    synthetic = list(checks.synthetic(source.corpus.name, source.clips))
    for finding in source.findings:
        if finding in synthetic:
            message = (
                "The training speech is synthetic. Only the target says anything about people."
            )
            yield replace(finding, kind="synthetic", severity="info", message=message)
        elif finding.kind != "untested_clips":
            yield finding
    for pair in pairs:
        yield from pair.findings
        if is_published(source, native.NAME) and is_published(pair.corpora[1], "ravdess"):
            message = (
                "The XTTS voices were reportedly cloned from RAVDESS recordings, so the transfer "
                "to RAVDESS is not to new speakers. For an independent test, add a second target, "
                "as in ravdess,crema-d."
            )
            yield Finding("voices_from_target", "warning", source.corpus.name, message)


def _train_and_validation(
    source: Audit, pairs: list[AlignedCorpora]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the two sets, less any copy of a clip that a system will be scored on."""
    assert source.split
    clips = source.clips
    for pair in pairs:
        shared, target = pair.corpora
        copies = set(shared.clips["id"]) - set(training_clips(shared, target)["id"])
        clips = clips[~clips["id"].isin(copies)]
    validation = clips[clips["split"] == "valid"]
    validation = validation[~validation["recording"].isin(source.tested_clips()["recording"])]
    train = clips[clips["id"].isin(source.split.folds[0].train)]
    train = train[~train["recording"].isin(validation["recording"])]
    return train, validation


def _require_every_class(source: Audit, train: pd.DataFrame, validation: pd.DataFrame) -> None:
    classes = set(source.corpus.class_counts)
    require_trained(classes, train, "a system")
    if untested := sorted(classes - set(source.tested_clips()["label"])):
        raise InputError(
            f"There are no test clips of {listing(map(repr, untested))}, and macro-F1 is over all "
            f"{len(classes)} classes. Add clips of other speakers, or leave the class out."
        )
    if validation.empty:
        raise InputError(f"{source.corpus.name} has no usable validation clips.")


def _cut_target(pair: AlignedCorpora) -> AlignedCorpora:
    """Cut RAVDESS's clips. Any finding but that one is already with the training corpus's."""
    source, target = pair.corpora
    target = replace(target, findings=[])
    if is_published(target, "ravdess"):
        target = _cut(target, _RAVDESS_SECONDS)
    return replace(pair, corpora=[source, target], findings=target.findings)


def _cut(audit: Audit, seconds: int) -> Audit:
    longer = int((audit.clips["duration"] > seconds).sum())
    if not longer:
        return audit
    message = (
        f"As the protocol says, {count(longer, 'clip')} are heard only for the first {seconds} s."
    )
    findings = [*audit.findings, Finding("clips_cut", "info", audit.corpus.name, message)]
    return replace(audit, clips=first_seconds(audit.clips, seconds), findings=findings)
