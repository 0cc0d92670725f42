"""The audit's checks. Each looks at inspected clips, or at their folds, and yields findings.

Throughout, `name` is the name of the corpus that the findings are about.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from tonebench.corpora.corpus import Corpus, class_table, grouped_by, groups_of, is_synthetic
from tonebench.corpora.folds import Fold
from tonebench.corpora.groups import is_among
from tonebench.corpora.inspection import CLIPPED_SHARE, SILENCE_DBFS
from tonebench.corpora.targets import can_learn_from, ratings_of, targets_of
from tonebench.records import Finding, Severity
from tonebench.wording import count, listing

# How far from the commonest class towards a perfect score a speaker's name alone may get.
_CONFOUND_LIMIT = 0.5

_TrainTest: TypeAlias = tuple[pd.DataFrame, pd.DataFrame]  # the clips of one fold


def check_readable(
    name: str, unreadable: pd.DataFrame, missing_files: list[str], skipped: bool
) -> Iterator[Finding]:
    """Report clips that cannot be decoded, and files that only the split's manifests have."""
    reasons = [f"{Path(clip.path).name} ({clip.problem})" for clip in unreadable.itertuples()]
    for file in missing_files:
        reasons.append(f"{file} (in the split's manifests but not in the corpus)")
    if not reasons:
        return
    ids = (*unreadable["id"], *(Path(file).stem for file in missing_files))
    files = count(len(reasons), "file")
    message = f"Cannot read {files}: {listing(reasons, limit=10, separator='; ')}."
    yield Finding("unreadable", "warning" if skipped else "error", name, message, ids)
    if skipped:
        message = f"Left out on request: {count(len(reasons), 'unreadable file')}."
        yield Finding("not_comparable", "warning", name, message, ids)


def check_clips(corpus: Corpus, clips: pd.DataFrame) -> Iterator[Finding]:
    """Run every check that needs no folds."""
    name = corpus.name
    yield from synthetic(name, clips)
    yield from _check_duplicates(name, clips)
    yield from _check_audio_quality(corpus, clips)
    if corpus.targets:
        yield from check_rated(name, clips)
    elif clips["label"].nunique() == 1:
        message = (
            f"Every clip has the label {clips['label'].iloc[0]!r}. "
            "An evaluation needs at least two classes."
        )
        yield Finding("one_class", "error", name, message)
    else:
        words = "sentence" if "sentence" in clips else "text"
        for column in ("speaker", words):
            if column in clips:
                yield from check_confound(name, clips, column)
    if "speaker" not in clips:
        message = (
            "There is no speaker column, so one voice may be in both training and test. "
            "Scores may be too high, and intervals too narrow."
        )
        yield Finding("speakers_unknown", "warning", name, message)


def synthetic(name: str, clips: pd.DataFrame) -> Iterator[Finding]:
    """Report that the speech is synthetic, if it is."""
    if is_synthetic(clips):
        message = "The speech is synthetic, so the scores say nothing about real speakers."
        yield Finding("not_comparable", "warning", name, message)


def _check_duplicates(name: str, clips: pd.DataFrame) -> Iterator[Finding]:
    """Report clips with identical audio, and then those that are copies but not identical."""
    audible = clips[~clips["silent"]]
    if identical := _sets_sharing(audible, "audio_hash"):
        yield _duplicates_finding(name, "Identical audio", identical)
    copies = _sets_sharing(audible, "recording")
    if edited := [same for same in copies if same["audio_hash"].nunique() > 1]:
        yield _duplicates_finding(name, "Re-encoded, resampled or edited copies", edited)


def _sets_sharing(clips: pd.DataFrame, column: str) -> list[pd.DataFrame]:
    """Return each set of two or more clips that have one value in the column."""
    repeated = clips[clips[column].duplicated(keep=False)]
    return [same for _, same in repeated.groupby(column, sort=False)]


def _duplicates_finding(name: str, subject: str, sets: list[pd.DataFrame]) -> Finding:
    noun = "pair" if all(len(same) == 2 for same in sets) else "set"
    each_set = [listing(same["id"], limit=3, separator=" = ") for same in sets]
    examples = listing(each_set, limit=3, separator="; ")
    message = f"{subject} in {count(len(sets), noun)} of clips: {examples}."
    for column in ("label", "speaker"):
        if column not in sets[0]:
            continue
        if differing := sum(same[column].nunique() > 1 for same in sets):
            message += f" The {column}s differ in {count(differing, noun)}."
    message += " All are kept, and no copy of a test clip is trained on."
    ids = tuple(clip for same in sets for clip in same["id"])
    return Finding("duplicate_audio", "warning", name, message, ids)


def _check_audio_quality(corpus: Corpus, clips: pd.DataFrame) -> Iterator[Finding]:
    """Report silent and clipped audio, and a lossy copy of a published corpus."""
    if silent := list(clips["id"][clips["silent"]]):
        message = (
            f"Silent (below {SILENCE_DBFS} dBFS), but kept and scored: "
            f"{count(len(silent), 'clip')}, {listing(silent, limit=3)}."
        )
        yield Finding("silent", "warning", corpus.name, message, tuple(silent))
    if clipped := list(clips["id"][clips["clipped"]]):
        message = (
            f"Clipped (over {CLIPPED_SHARE:.1%} of samples at full scale), but kept and scored: "
            f"{count(len(clipped), 'clip')}, {listing(clipped, limit=3)}."
        )
        yield Finding("clipped", "warning", corpus.name, message, tuple(clipped))
    lossy = int(clips["lossy"].sum())
    if lossy and corpus.entry and not corpus.entry.layout.video:
        message = (
            f"This copy stores {count(lossy, 'clip')} in a lossy format, "
            "so scores may differ from those on the official files."
        )
        yield Finding("lossy_audio", "warning", corpus.name, message)


def check_confound(name: str, clips: pd.DataFrame, column: str = "speaker") -> Iterator[Finding]:
    """Report that the speaker, or the sentence, gives the label away, if it does."""
    counts = clips[clips[column] != ""].groupby([column, "label"]).size().unstack(fill_value=0)
    counts = counts[counts.sum(axis="columns") > 1]
    sizes = counts.sum(axis="columns")
    if len(counts) < 2 or 2 * sizes.sum() < len(clips):
        return
    # The chance that two clips share a label: two of one speaker, against any two.
    agreeing_pairs = (counts * (counts - 1)).sum(axis="columns")
    within = (agreeing_pairs / (sizes - 1)).sum() / sizes.sum()
    overall = (clips["label"].value_counts(normalize=True) ** 2).sum()
    if within - overall > _CONFOUND_LIMIT * (1 - overall):
        unit = "speaker" if column == "speaker" else "sentence"
        cue = "voice" if column == "speaker" else "words"
        classes_each = (counts > 0).sum(axis="columns")
        with_one_class = int((classes_each == 1).sum())
        message = (
            f"The label can be read from the {cue}: two clips of one {unit} share their label "
            f"{within:.0%} of the time, against {overall:.0%} for any two, and {with_one_class} of "
            f"{len(counts)} {unit}s have only one class."
        )
        yield Finding(f"{unit}_label_confound", "warning", name, message)


def check_rated(name: str, clips: pd.DataFrame) -> Iterator[Finding]:
    """Report a target with too few ratings, and one that the speaker gives away."""
    for target, ratings in ratings_of(clips).items():
        if ratings.count() < 2 and len(clips):
            message = f"Fewer than two readable clips have a rating of {target}."
            yield Finding("one_class", "error", name, message)
        elif "speaker" in clips:
            by_speaker = ratings.groupby(clips["speaker"])
            freedom = ratings.count() - by_speaker.count().gt(0).sum()
            within = np.square(ratings - by_speaker.transform("mean")).sum() / max(freedom, 1)
            if 2 * freedom >= ratings.count() and within < (1 - _CONFOUND_LIMIT) * ratings.var():
                message = (
                    f"The {target} can be read from the voice: {1 - within / ratings.var():.0%} of "
                    "its variance is between speakers. See the correlation within speakers."
                )
                yield Finding("speaker_label_confound", "warning", name, message)


def check_folds(name: str, clips: pd.DataFrame, folds: list[Fold]) -> Iterator[Finding]:
    """Run every check of the folds. If they cannot be used at all, report only that."""
    is_rated = bool(targets_of(clips))
    needed = "ratings of a target" if is_rated else "classes"
    fold_clips = []
    for fold in folds:
        train = clips[clips["id"].isin(fold.train)]
        test = clips[clips["id"].isin(fold.test)]
        if test.empty or not can_learn_from(train):
            fault = "no test clips" if test.empty else f"fewer than two {needed} to train on"
            yield Finding("unusable_split", "error", name, f"Fold {fold.name} has {fault}.")
            return
        fold_clips.append((train, test))
    tested = pd.concat(test for _, test in fold_clips)
    if not is_rated and tested["label"].nunique() < 2:
        message = f"Every test clip has the label {tested['label'].iloc[0]!r}."
        yield Finding("unusable_split", "error", name, message)
        return

    for unit in ("speaker", "dialogue"):
        if unit in clips:
            yield from _check_overlap(name, unit, fold_clips, tested)
    if not is_rated:
        yield from _check_class_coverage(name, fold_clips, tested)
    yield from check_intervals(name, tested)
    if len(tested) < len(clips):
        used = {clip for fold in folds for clip in fold.train | fold.test}
        message = f"The split tests {len(tested):,} of the {len(clips):,} clips."
        if unused := len(clips) - len(used):
            message += f" It leaves {unused:,} out of training too, such as a validation set."
        yield Finding("untested_clips", "info", name, message)


def _check_overlap(
    name: str, unit: str, fold_clips: list[_TrainTest], tested: pd.DataFrame
) -> Iterator[Finding]:
    """Report speakers, or dialogues, that a fold both trains and tests on."""
    leaked = pd.concat(test[is_among(test[unit], train[unit])] for train, test in fold_clips)
    if len(leaked):
        shared = sorted(set(leaked[unit]))
        message = (
            f"{len(shared):,} of {count(tested[unit].nunique(), f'test {unit}')} also in training "
            f"({listing(shared, limit=4)}), affecting {len(leaked):,} of {len(tested):,} test "
            f"clips. The scores are not {unit}-independent."
        )
        severity: Severity = "error" if unit == grouped_by(tested) else "warning"
        yield Finding(f"{unit}_overlap", severity, name, message, tuple(leaked["id"]))


def _check_class_coverage(
    name: str, fold_clips: list[_TrainTest], tested: pd.DataFrame
) -> Iterator[Finding]:
    """Report classes that are tested but not trained on, or trained on but never tested."""
    unseen = pd.concat(test[~test["label"].isin(train["label"])] for train, test in fold_clips)
    if len(unseen):
        message = (
            f"{count(len(unseen), 'test clip')} cannot be got right, because that fold trains on "
            f"no clip of the class: {listing(sorted(set(unseen['label'])))}."
        )
        yield Finding("class_not_trained", "warning", name, message, tuple(unseen["id"]))
    trained = {label for train, _ in fold_clips for label in train["label"].unique()}
    if untested := sorted(trained - set(tested["label"])):
        message = f"Trained on but never tested, and so in no class average: {listing(untested)}."
        yield Finding("class_not_tested", "warning", name, message)


def check_intervals(name: str, tested: pd.DataFrame, multilabel: bool = False) -> Iterator[Finding]:
    """Report that there can be no interval, if one group holds all test clips or a whole class."""
    unit = grouped_by(tested)
    if groups_of(tested).nunique() == 1:
        message = f"Only one {unit} is tested, so there is no interval and no comparison."
        yield Finding("no_interval", "warning", name, message)
        return
    classes = class_table(tested, multilabel)
    if in_one_group := list(classes["class"][classes["groups"] == 1]):
        affected = "its scores" if targets_of(tested) else "UAR and macro-F1"
        message = (
            f"One {unit} holds all test clips of {listing(map(repr, in_one_group))}, "
            f"so {affected} have no interval."
        )
        yield Finding("no_interval", "warning", name, message)
