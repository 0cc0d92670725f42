"""The ways to divide a corpus into training and test clips."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tonebench.corpora import emobox
from tonebench.corpora.corpus import Corpus, grouped_by, groups_of, has_unknown_speaker
from tonebench.corpora.folds import Fold, assign_folds, linked_groups
from tonebench.corpora.places import find_manifests
from tonebench.corpora.targets import strata_of
from tonebench.errors import InputError
from tonebench.folders import expand_user
from tonebench.records import Finding
from tonebench.wording import count, listing, suggestion

DEFAULT = "speakers:5"
MAX_SEED = 2**32 - 1
UNKNOWN_LEFT_OUT = "unknown_speakers_left_out"  # a kind of finding
# What a split column, a folder or a file may call each part of a corpus.
ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing", "test1"), "test"),
    **dict.fromkeys(("test2", "test3"), "valid"),  # MSP-Podcast's further test sets go unused
    **dict.fromkeys(("val", "valid", "validation", "dev", "devel", "development"), "valid"),
}

_FORMS = ("speakers:5", "speakers:all", "random:5", "column", "emobox")


@dataclass(frozen=True)
class SplitSpec:
    """The split that a user asked for."""

    kind: str  # speakers, random, column or emobox
    folds: int | None = None  # None: as many as there are speakers
    folder: Path | None = None  # of EmoBox's manifests. None: where downloaded ones are kept


@dataclass(frozen=True)
class Split:
    """The folds of one corpus, and what came up in making them."""

    description: str
    folds: list[Fold]
    findings: list[Finding] = field(default_factory=list)
    missing_files: list[str] = field(default_factory=list)  # in manifests but not in the corpus


def check_seed(seed: int) -> None:
    if not 0 <= seed <= MAX_SEED:
        raise InputError(f"The seed must be between 0 and {MAX_SEED}, not {seed}.")


def parse_split(split: str | os.PathLike[str], seed: int) -> SplitSpec:
    """Parse --split, such as `speakers:5` or a folder of manifests, and check the seed."""
    check_seed(seed)
    text = os.fspath(split)
    if text in ("column", "emobox"):
        return SplitSpec(text)
    if text == "speakers:all":
        return SplitSpec("speakers")
    if match := re.fullmatch(r"(speakers|random):(\d{1,9})", text):
        folds = int(match[2])
        if folds < 2:
            raise InputError(f"The split {text} needs at least 2 folds.")
        return SplitSpec(match[1], folds)
    folder = expand_user(text)
    if text and os.path.isdir(folder):  # noqa: PTH112 - never raises
        return SplitSpec("emobox", folder=folder)
    raise InputError(
        f"The split {text!r} is not one of {', '.join(_FORMS)} or a folder of EmoBox manifests."
        + suggestion(text, _FORMS)
    )


def make_split(spec: SplitSpec, corpus: Corpus, clips: pd.DataFrame, seed: int) -> Split:
    """Split `clips`, the corpus's readable ones, so that no fold trains on audio that it tests."""
    if spec.kind == "emobox":
        manifests = spec.folder or find_manifests(corpus.entry, corpus.name)
        folds, missing_files, findings = emobox.read_folds(manifests, corpus)
        split = Split(f"{count(len(folds), 'fold')} from EmoBox", folds, findings, missing_files)
    elif spec.kind == "column":
        split = _split_by_column(corpus.name, clips)
    elif spec.kind == "random":
        units, _ = pd.factorize(clips["recording"])
        split = _split_by_unit(corpus.name, clips, units, "clip", spec.folds, seed)
    else:
        split = _split_by_speaker(corpus.name, clips, spec.folds, seed)
    split = _withhold_copies(split, corpus.name, clips)
    _refuse_testing_twice(split)
    return split


def _split_by_speaker(name: str, clips: pd.DataFrame, folds: int | None, seed: int) -> Split:
    """Keep speakers whole. A clip of unknown speaker may be anybody's, so it is on neither side."""
    is_unknown = has_unknown_speaker(clips)
    named = clips[~is_unknown]
    if named.empty:
        raise InputError(
            f"Every speaker of {name} is {clips['speaker'].iloc[0]!r}. Name them, or use "
            "--split random:K for a score that is not speaker-independent."
        )
    units = linked_groups(named, groups_of(named))
    split = _split_by_unit(name, named, units, grouped_by(named), folds, seed)
    unknown = clips[is_unknown]
    if unknown.empty:
        return split
    message = (
        f"The speaker of {len(unknown):,} of {count(len(clips), 'clip')} is "
        f"{unknown['speaker'].iloc[0]!r}. Each may be any other speaker's, so they are neither "
        "trained nor tested on. If that is a real name, rename it."
    )
    finding = Finding(UNKNOWN_LEFT_OUT, "warning", name, message, tuple(unknown["id"]))
    return replace(split, findings=[finding])


def _split_by_unit(
    name: str, clips: pd.DataFrame, units: np.ndarray, unit: str, folds: int | None, seed: int
) -> Split:
    """Deal whole units into stratified folds, or with `folds` None give each a fold to itself.

    `units` numbers each clip's unit from 0, and `unit` says what one is, such as "speaker".
    """
    if folds is None and unit == "clip":
        raise InputError(f"{name} has no speaker column, so no speaker can be left out.")
    available = len(set(units))
    _require_enough_units(name, clips, unit, available, folds or 2)
    if folds is None:
        return Split(f"leave one {unit} out, {available} folds", _numbered_folds(clips, units + 1))
    numbers = assign_folds(units, strata_of(clips), folds, seed) + 1
    kind = "random" if unit == "clip" else unit
    return Split(f"{folds} stratified {kind} folds, seed {seed}", _numbered_folds(clips, numbers))


def _require_enough_units(
    name: str, clips: pd.DataFrame, unit: str, available: int, folds: int
) -> None:
    if available >= folds:
        return
    named = len(clips) if unit == "clip" else clips[unit].nunique()
    how_many = count(named, unit)
    if available < named:
        how_many += f" ({available} once those with identical audio are joined)"
    if available > 1 and unit != "clip":
        advice = "Use --split speakers:all, which leaves out one at a time."
    else:
        advice = "Add more, or use --split random:K for a score that is not speaker-independent."
    raise InputError(f"{name} has {how_many}, too few for {folds} folds. {advice}")


def _numbered_folds(clips: pd.DataFrame, numbers: np.ndarray) -> list[Fold]:
    """Make a fold for each number, which tests the clips that have it and trains on the rest."""
    ids = clips["id"].to_numpy(object)
    return [
        Fold(str(number), frozenset(ids[numbers != number]), frozenset(ids[numbers == number]))
        for number in np.unique(numbers)
    ]


def _split_by_column(name: str, clips: pd.DataFrame) -> Split:
    """Follow the `split` column, which holds either fold numbers or train, valid and test."""
    if "split" not in clips:
        raise InputError(f"{name} has no split column, which --split column needs.")
    values = clips["split"].str.casefold()
    numbers = values.str.extract(r"^(?:fold[ _-]?)?(\d{1,9})(?:\.0+)?$", expand=False)
    if numbers.notna().all():
        folds = _numbered_folds(clips, numbers.astype(int).to_numpy())
        return Split(f"the table's own {count(len(folds), 'fold')}", folds)
    roles = values.map(ROLES)
    if roles.isna().any():
        clip = clips[roles.isna()].iloc[0]
        raise InputError(
            f"{name}: clip {clip['id']!r} has the split {clip['split']!r}. The column must hold "
            "train, valid and test, or a fold number for every clip."
        )
    train = frozenset(clips["id"][roles == "train"])
    test = frozenset(clips["id"][roles == "test"])
    return Split("the table's own training and test sets", [Fold("1", train, test)])


def _withhold_copies(split: Split, name: str, clips: pd.DataFrame) -> Split:
    """Keep only `clips`, and take copies of each fold's test audio out of its training set."""
    recording_of = dict(zip(clips["id"], clips["recording"], strict=True))
    folds = []
    withheld: set[str] = set()
    for fold in split.folds:
        train = fold.train.intersection(recording_of)
        test = fold.test.intersection(recording_of)
        test_recordings = {recording_of[clip] for clip in test}
        copies = {clip for clip in train if recording_of[clip] in test_recordings}
        withheld |= copies
        folds.append(Fold(fold.name, train - copies, test))
    findings = list(split.findings)
    if withheld:
        ids = tuple(sorted(withheld))
        message = (
            f"Kept {count(len(ids), 'clip')} out of training, because the split put the same "
            f"audio in the test set: {listing(ids, limit=3)}."
        )
        findings.append(Finding("duplicate_overlap", "warning", name, message, ids))
    return Split(split.description, folds, findings, split.missing_files)


def _refuse_testing_twice(split: Split) -> None:
    times_tested = Counter(clip for fold in split.folds for clip in fold.test)
    if twice := sorted(clip for clip, times in times_tested.items() if times > 1):
        raise InputError(
            f"The split tests {count(len(twice), 'clip')} in more than one fold "
            f"({listing(twice, limit=3)}), which would count them twice. Run one fold at a time."
        )
