"""The ways to divide a corpus into training and test clips."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from tonebench.corpora import emobox
from tonebench.corpora.corpus import Corpus, grouped_by, groups_of
from tonebench.corpora.folds import Fold, assign_folds, linked_groups
from tonebench.corpora.places import manifests_of
from tonebench.errors import InputError
from tonebench.records import Finding
from tonebench.wording import count, listing, suggestion

DEFAULT = "speakers:5"
MAX_SEED = 2**32 - 1

_FORMS = ("speakers:5", "speakers:all", "random:5", "column", "emobox")
ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing", "test1"), "test"),
    **dict.fromkeys(("test2", "test3"), "valid"),  # MSP-Podcast's further test sets go unused
    **dict.fromkeys(("val", "valid", "validation", "dev", "devel", "development"), "valid"),
}


@dataclass(frozen=True)
class SplitSpec:
    kind: str  # speakers, random, column or emobox
    folds: int | None = None  # None: as many as there are speakers
    folder: Path | None = None  # None: where downloaded manifests are kept


@dataclass(frozen=True)
class Split:
    description: str
    folds: list[Fold]
    findings: list[Finding] = field(default_factory=list)
    missing_files: list[str] = field(default_factory=list)  # in manifests but not in the corpus


def check_seed(seed: int) -> None:
    if not 0 <= seed <= MAX_SEED:
        raise InputError(f"The seed must be between 0 and {MAX_SEED}, not {seed}.")


def parse_split(split: str | os.PathLike[str], seed: int) -> SplitSpec:
    check_seed(seed)
    text = os.fspath(split)
    if text in ("column", "speakers:all", "emobox"):
        return SplitSpec(text.partition(":")[0])
    if counted := re.fullmatch(r"(speakers|random):(\d{1,9})", text):
        if int(counted[2]) < 2:
            raise InputError(f"The split {text} needs at least 2 folds.")
        return SplitSpec(counted[1], int(counted[2]))
    if os.path.isdir(folder := os.path.expanduser(text)):  # noqa: PTH111, PTH112 - never raise
        return SplitSpec("emobox", folder=Path(folder))
    raise InputError(
        f"The split {text!r} is not one of {', '.join(_FORMS)} or a folder of EmoBox manifests."
        + suggestion(text, _FORMS)
    )


def make_split(scheme: SplitSpec, corpus: Corpus, clips: pd.DataFrame, seed: int) -> Split:
    """Split `clips`, the corpus's readable ones, so that no recording is on both sides."""
    if scheme.kind == "emobox":
        manifests = scheme.folder or manifests_of(corpus.entry, corpus.name)
        folds, missing, findings = emobox.read_folds(manifests, corpus)
        split = Split(f"{count(len(folds), 'fold')} from EmoBox", folds, findings, missing)
    elif scheme.kind == "column":
        split = _by_column(corpus.name, clips)
    elif scheme.kind == "random":
        units = pd.factorize(clips["recording"])[0]
        split = _dealt(corpus.name, clips, units, "clip", scheme.folds, seed)
    else:
        units = linked_groups(clips, groups_of(clips))
        split = _dealt(corpus.name, clips, units, grouped_by(clips), scheme.folds, seed)
    return _made_safe(split, corpus.name, clips)


def _dealt(
    name: str, clips: pd.DataFrame, units: np.ndarray, unit: str, folds: int | None, seed: int
) -> Split:
    available = len(set(units))
    if folds is None and unit == "clip":
        raise InputError(f"{name} has no speaker column, so no speaker can be left out.")
    if available < (folds or 2):
        named = len(clips) if unit == "clip" else clips[unit].nunique()
        joined = f" ({available} once those with identical audio are joined)" * (available < named)
        advice = (
            "Use --split speakers:all, which leaves out one at a time."
            if available > 1 and unit != "clip"
            else "Add more, or use --split random:K for a score that is not speaker-independent."
        )
        raise InputError(
            f"{name} has {count(named, unit)}{joined}, too few for {folds or 2} folds. {advice}"
        )
    if folds is None:
        return Split(f"leave one {unit} out, {available} folds", _folds_from(clips, units + 1))
    numbers = assign_folds(units, clips["label"].to_numpy(), folds, seed) + 1
    kind = "random folds" if unit == "clip" else f"{unit} folds"
    return Split(f"{folds} stratified {kind}, seed {seed}", _folds_from(clips, numbers))


def _folds_from(clips: pd.DataFrame, numbers: np.ndarray) -> list[Fold]:
    ids = clips["id"].to_numpy(object)
    return [
        Fold(str(number), frozenset(ids[numbers != number]), frozenset(ids[numbers == number]))
        for number in np.unique(numbers)
    ]


def _by_column(name: str, clips: pd.DataFrame) -> Split:
    if "split" not in clips:
        raise InputError(f"{name} has no split column, which --split column needs.")
    values = clips["split"].str.casefold()
    numbers = values.str.extract(r"^(?:fold[ _-]?)?(\d{1,9})$")[0]
    if numbers.notna().all():
        folds = _folds_from(clips, numbers.astype(int).to_numpy())
        return Split(f"the table's own {count(len(folds), 'fold')}", folds)
    roles = values.map(ROLES)
    if roles.isna().any():
        first = clips[roles.isna()].iloc[0]
        raise InputError(
            f"{name}: clip {first['id']!r} has the split {first['split']!r}. The column must hold "
            "train, valid and test, or a fold number for every clip."
        )
    train, test = (frozenset(clips["id"][roles == role]) for role in ("train", "test"))
    return Split("the table's own training and test sets", [Fold("1", train, test)])


def _made_safe(split: Split, name: str, clips: pd.DataFrame) -> Split:
    """Keep readable clips only, and take copies of a fold's test audio out of its training side."""
    sound = dict(zip(clips["id"], clips["recording"], strict=True))
    folds, withheld = [], set[str]()
    for fold in split.folds:
        train, test = fold.train.intersection(sound), fold.test.intersection(sound)
        tested = {sound[clip] for clip in test}
        copies = {clip for clip in train if sound[clip] in tested}
        withheld |= copies
        folds.append(Fold(fold.name, train - copies, test))
    times_tested = Counter(clip for fold in folds for clip in fold.test)
    if twice := sorted(clip for clip, times in times_tested.items() if times > 1):
        raise InputError(
            f"The split tests {count(len(twice), 'clip')} in more than one fold "
            f"({listing(twice, limit=3)}), which would count them twice. Run one fold at a time."
        )
    findings = list(split.findings)
    if withheld:
        message = (
            f"Kept {count(len(withheld), 'clip')} out of training, because the split put the same "
            f"audio in the test set: {listing(sorted(withheld), limit=3)}."
        )
        findings.append(
            Finding("duplicate_overlap", "warning", name, message, (*sorted(withheld),))
        )
    return Split(split.description, folds, findings, split.missing_files)
