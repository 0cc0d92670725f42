"""The audit's checks. Each looks at inspected clips, or at their folds, and yields findings."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from tonebench.corpora.corpus import Corpus, class_table, grouped_by, groups_of, is_synthetic
from tonebench.corpora.folds import Fold
from tonebench.corpora.inspection import CLIPPED_SHARE, SILENCE_DBFS
from tonebench.records import Finding, Severity
from tonebench.wording import count, listing

# How far from the commonest class towards a perfect score a speaker's name alone may get.
_CONFOUND_LIMIT = 0.5


def unreadable(
    name: str, broken: pd.DataFrame, absent: list[str], skipped: bool
) -> Iterator[Finding]:
    reasons = [f"{Path(clip.path).name} ({clip.problem})" for clip in broken.itertuples()]
    reasons += [f"{file} (in the split's manifests but not in the corpus)" for file in absent]
    if not reasons:
        return
    ids = (*broken["id"], *(Path(file).stem for file in absent))
    files = count(len(reasons), "file")
    message = f"Cannot read {files}: {listing(reasons, limit=10, separator='; ')}."
    yield Finding("unreadable", "warning" if skipped else "error", name, message, ids)
    if skipped:
        message = f"Left out on request: {count(len(reasons), 'unreadable file')}."
        yield Finding("not_comparable", "warning", name, message, ids)


def synthetic(name: str, clips: pd.DataFrame) -> Iterator[Finding]:
    if is_synthetic(clips):
        message = "The speech is synthetic, so the scores say nothing about real speakers."
        yield Finding("not_comparable", "warning", name, message)


def check_clips(corpus: Corpus, clips: pd.DataFrame) -> Iterator[Finding]:
    name = corpus.name
    yield from synthetic(name, clips)
    yield from _duplicates(name, clips)
    if silent := list(clips["id"][clips["silent"]]):
        message = (
            f"Silent (below {SILENCE_DBFS} dBFS), but kept and scored: "
            f"{count(len(silent), 'clip')}, {listing(silent, limit=3)}."
        )
        yield Finding("silent", "warning", name, message, tuple(silent))
    if clipped := list(clips["id"][clips["clipped"]]):
        message = (
            f"Clipped (over {CLIPPED_SHARE:.1%} of samples at full scale), but kept and scored: "
            f"{count(len(clipped), 'clip')}, {listing(clipped, limit=3)}."
        )
        yield Finding("clipped", "warning", name, message, tuple(clipped))
    if corpus.entry and not corpus.entry.layout.video and (lossy := int(clips["lossy"].sum())):
        message = (
            f"This copy stores {count(lossy, 'clip')} in a lossy format, "
            "so scores may differ from those on the official files."
        )
        yield Finding("lossy_audio", "warning", name, message)
    if clips["label"].nunique() == 1:
        message = (
            f"Every clip has the label {clips['label'].iloc[0]!r}. "
            "An evaluation needs at least two classes."
        )
        yield Finding("one_class", "error", name, message)
    else:
        for column in ["speaker", "sentence" if "sentence" in clips else "text"]:
            yield from confound(name, clips, column) if column in clips else ()
    if "speaker" not in clips:
        message = (
            "There is no speaker column, so one voice may be in both training and test. "
            "Scores may be too high, and intervals too narrow."
        )
        yield Finding("speakers_unknown", "warning", name, message)


def _duplicates(name: str, clips: pd.DataFrame) -> Iterator[Finding]:
    heard = clips[~clips["silent"]]
    for column, what in {
        "audio_hash": "Identical audio",
        "recording": "Re-encoded, resampled or edited copies",
    }.items():
        repeated = heard[heard[column].duplicated(keep=False)]
        sets = [same for _, same in repeated.groupby(column, sort=False)]
        if column == "recording":
            sets = [same for same in sets if same["audio_hash"].nunique() > 1]
        if sets:
            yield _same_audio(name, what, sets)


def _same_audio(name: str, what: str, sets: list[pd.DataFrame]) -> Finding:
    size = "pair" if all(len(same) == 2 for same in sets) else "set"
    examples = listing((listing(same["id"], 3, " = ") for same in sets), limit=3, separator="; ")
    message = f"{what} in {count(len(sets), size)} of clips: {examples}."
    for column in ("label", "speaker"):
        if column in sets[0] and (differing := sum(same[column].nunique() > 1 for same in sets)):
            message += f" The {column}s differ in {count(differing, size)}."
    message += " All are kept, and no copy of a test clip is trained on."
    ids = tuple(clip for same in sets for clip in same["id"])
    return Finding("duplicate_audio", "warning", name, message, ids)


def confound(name: str, clips: pd.DataFrame, column: str = "speaker") -> Iterator[Finding]:
    """Whether the speaker, or the sentence, gives the label away."""
    unit, cue = ("speaker", "voice") if column == "speaker" else ("sentence", "words")
    counts = clips[clips[column] != ""].groupby([column, "label"]).size().unstack(fill_value=0)
    counts = counts[counts.sum(axis="columns") > 1]
    if len(counts) < 2 or 2 * counts.to_numpy().sum() < len(clips):
        return
    # The chance that two clips share a label: two of one speaker, against any two.
    sizes, totals = counts.sum(axis="columns"), clips["label"].value_counts(normalize=True)
    within = ((counts * (counts - 1)).sum(axis="columns") / (sizes - 1)).sum() / sizes.sum()
    overall = (totals**2).sum()
    if within - overall > _CONFOUND_LIMIT * (1 - overall):
        single = int(((counts > 0).sum(axis="columns") == 1).sum())
        message = (
            f"The label can be read from the {cue}: two clips of one {unit} share their label "
            f"{within:.0%} of the time, against {overall:.0%} for any two, and {single} of "
            f"{len(counts)} {unit}s have only one class."
        )
        yield Finding(f"{unit}_label_confound", "warning", name, message)


def check_folds(name: str, clips: pd.DataFrame, folds: list[Fold]) -> Iterator[Finding]:
    sides = [(clips[clips["id"].isin(f.train)], clips[clips["id"].isin(f.test)]) for f in folds]
    tested = pd.concat(test for _, test in sides)
    for fold, (train, test) in zip(folds, sides, strict=True):
        if test.empty or train["label"].nunique() < 2:
            fault = "no test clips" if test.empty else "fewer than two classes to train on"
            yield Finding("unusable_split", "error", name, f"Fold {fold.name} has {fault}.")
            return
    if tested["label"].nunique() < 2:
        message = f"Every test clip has the label {tested['label'].iloc[0]!r}."
        yield Finding("unusable_split", "error", name, message)
        return
    for unit in filter(clips.__contains__, ("speaker", "dialogue")):
        yield from _overlap(name, unit, sides, tested)
    yield from _class_coverage(name, sides, tested)
    yield from groups_for_intervals(name, tested)
    if len(tested) < len(clips):
        unused = len(clips) - len(frozenset().union(*(f.train | f.test for f in folds)))
        message = f"The split tests {len(tested):,} of the {len(clips):,} clips."
        if unused:
            message += f" It leaves {unused:,} out of training too, such as a validation set."
        yield Finding("untested_clips", "info", name, message)


Sides = list[tuple[pd.DataFrame, pd.DataFrame]]


def _overlap(name: str, unit: str, sides: Sides, tested: pd.DataFrame) -> Iterator[Finding]:
    leaked = pd.concat(test[test[unit].isin(train[unit])] for train, test in sides)
    if len(leaked):
        shared = sorted(set(leaked[unit]))
        message = (
            f"{len(shared):,} of {count(tested[unit].nunique(), f'test {unit}')} also in training "
            f"({listing(shared, limit=4)}), affecting {len(leaked):,} of {len(tested):,} test "
            f"clips. The scores are not {unit}-independent."
        )
        severity: Severity = "error" if unit == grouped_by(tested) else "warning"
        yield Finding(f"{unit}_overlap", severity, name, message, tuple(leaked["id"]))


def _class_coverage(name: str, sides: Sides, tested: pd.DataFrame) -> Iterator[Finding]:
    unseen = pd.concat(test[~test["label"].isin(train["label"])] for train, test in sides)
    if len(unseen):
        message = (
            f"{count(len(unseen), 'test clip')} cannot be got right, because that fold trains on "
            f"no clip of the class: {listing(sorted(set(unseen['label'])))}."
        )
        yield Finding("class_not_trained", "warning", name, message, tuple(unseen["id"]))
    trained = {label for train, _ in sides for label in train["label"].unique()}
    if untested := sorted(trained - set(tested["label"])):
        message = f"Trained on but never tested, and so in no class average: {listing(untested)}."
        yield Finding("class_not_tested", "warning", name, message)


def groups_for_intervals(
    name: str, tested: pd.DataFrame, multilabel: bool = False
) -> Iterator[Finding]:
    unit, holders = grouped_by(tested), class_table(tested, multilabel).set_index("class")["groups"]
    if groups_of(tested).nunique() == 1:
        message = f"Only one {unit} is tested, so there is no interval and no comparison."
        yield Finding("no_interval", "warning", name, message)
    elif lone := list(holders.index[holders == 1]):
        message = (
            f"One {unit} holds all test clips of {listing(map(repr, lone))}, "
            "so UAR and macro-F1 have no interval."
        )
        yield Finding("no_interval", "warning", name, message)
