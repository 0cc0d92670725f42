"""What a reader should know about the systems of a leaderboard, and about its clips."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from tonebench.corpora.checks import check_confound, check_intervals, check_rated, synthetic
from tonebench.corpora.corpus import Corpus, relabel
from tonebench.corpora.groups import is_among
from tonebench.corpora.schemes import OWN, LabelScheme
from tonebench.corpora.splits import ROLES
from tonebench.corpora.targets import has_truth
from tonebench.errors import InputError
from tonebench.evaluation.checks import missing_predictions, require_shared_classes, unknown_classes
from tonebench.evaluation.rating_checks import check_constant, check_scales
from tonebench.evaluation.system_predictions import SystemPredictions
from tonebench.labels import count_labels
from tonebench.records import Finding
from tonebench.tables import map_distinct, positions
from tonebench.wording import count, listing


def require_comparable(
    corpus: str, scheme: LabelScheme, entries: Sequence[SystemPredictions]
) -> None:
    """Refuse systems that share a name, or that differ in their scheme or condition."""
    if not entries:
        raise InputError(f"No prediction is about a clip of {corpus}. Leave that corpus out.")
    [(system, times)] = Counter(entry.system for entry in entries).most_common(1)
    if times > 1:
        raise InputError(f"Two systems on {corpus} are named {system!r}. Rename one: NAME=FILE.")
    for entry in entries:
        if entry.scheme not in (None, OWN.name, scheme.name):
            raise InputError(
                f"{entry.system} was saved under the scheme {entry.scheme}, and this run uses "
                f"{scheme.name}. Different schemes are not ranked together. Pass --scheme "
                f"{entry.scheme}, or give the predictions as the system made them."
            )
    if len({entry.condition for entry in entries}) > 1:
        conditions = listing(f"{entry.system} under {entry.condition}" for entry in entries)
        raise InputError(f"Different conditions are not ranked together: {conditions}.")


def check_copied_labels(
    entry: SystemPredictions, corpus: Corpus, scheme: LabelScheme
) -> Iterator[Finding]:
    """A file that carries the true labels too shows whether it was joined to the right clips."""
    if "truth" not in entry.rows:
        return

    def in_scheme(labels: pd.Series) -> pd.Series:
        counts = count_labels(labels.value_counts(), corpus.multilabel)
        names = {label: scheme.class_of(label) for label in counts}
        return relabel(labels, names, corpus.multilabel).fillna("").reset_index(drop=True)

    rows = entry.rows[entry.rows["truth"].fillna("") != ""]
    y_true = in_scheme(corpus.clips["label"].take(positions(rows["id"], corpus.clips["id"])))
    differs = (in_scheme(rows["truth"]) != y_true) & (y_true != "")
    if ids := rows["id"][differs.to_numpy()].tolist():
        message = (
            f"{entry.system} carries true labels too, and they differ from the corpus's on "
            f"{len(ids):,} of {count(len(rows), 'clip')} ({listing(ids, limit=3)}). "
            "The corpus's are used. Check that the ids mean the same clips."
        )
        yield Finding("labels_differ", "warning", entry.corpus, message, tuple(ids))


def check_system(
    entry: SystemPredictions, corpus: Corpus, classes: list[str], known_classes: list[str]
) -> Iterator[Finding]:
    """Check an aligned system, which can predict `known_classes` of the leaderboard's `classes`."""
    predicted = count_labels(entry.rows["prediction"].value_counts(), corpus.multilabel)
    require_shared_classes(entry.system, entry.corpus, predicted, classes)
    yield from missing_predictions(entry.system, entry.corpus, entry.rows)
    yield from unknown_classes(entry.system, entry.corpus, predicted, classes, corpus.multilabel)
    if lacking := [label for label in classes if label not in known_classes]:
        how = "has no score for" if entry.classes else "never answers"
        message = f"{entry.system} {how} {listing(lacking)}."
        if len(known_classes) > 1:
            message += f" It is ranked on all {len(classes)} classes, and also scored on its own "
            message += f"{len(known_classes)}."
        yield Finding("fewer_classes", "warning", entry.corpus, message)
    if "numbering" in entry.provenance and not corpus.multilabel:
        yield from _check_legend(entry)
    if entry.from_file and "fold" in entry.rows and "speaker" in corpus.clips:
        yield from _check_fold_column(entry)


def check_ratings(entry: SystemPredictions, corpus: Corpus) -> Iterator[Finding]:
    """Check an aligned system that predicts ratings."""
    yield from missing_predictions(entry.system, entry.corpus, entry.rows)
    yield from check_constant(entry.system, entry.corpus, entry.rows)
    if entry.from_file or not entry.provenance.get("learns", True):
        yield from check_scales(entry.system, corpus, entry.rows, entry.scales)
    if entry.from_file and "fold" in entry.rows and "speaker" in corpus.clips:
        yield from _check_fold_column(entry)


def _check_legend(entry: SystemPredictions) -> Iterator[Finding]:
    """A wrong legend shows as a system that would do far better with its classes exchanged."""
    rows = entry.rows[["label", "prediction"]].dropna()
    confusions = rows.groupby(["prediction", "label"]).size().unstack(fill_value=0)
    correct = int((rows["label"] == rows["prediction"]).sum())
    margin = max(0.15 * len(rows), 2 * np.sqrt(len(rows)))
    if confusions.empty or confusions.max(axis="columns").sum() - correct <= margin:
        return
    from scipy.optimize import linear_sum_assignment  # slow to import

    predicted, meant = linear_sum_assignment(confusions.to_numpy(), maximize=True)
    best = confusions.to_numpy()[predicted, meant].sum()
    if best - correct > margin:
        pairs = zip(confusions.index[predicted], confusions.columns[meant], strict=True)
        swaps = listing(f"{old} meant {new}" for old, new in pairs if old != new)
        message = (
            f"{entry.system} is right on {correct / len(rows):.0%} of its answers, and would be "
            f"on {best / len(rows):.0%} if {swaps}. Check the order of the legend."
        )
        yield Finding("legend_doubtful", "error", entry.corpus, message)


def _check_fold_column(entry: SystemPredictions) -> Iterator[Finding]:
    folds = entry.rows["fold"].groupby(entry.rows["group"]).nunique()
    if shared := list(folds.index[folds > 1]):
        message = (
            f"The fold column of {entry.system} puts {len(shared):,} of "
            f"{count(len(folds), 'speaker')} in several folds ({listing(shared, limit=4)}). If it "
            "was trained on the other folds, its scores are not speaker-independent."
        )
        yield Finding("speaker_overlap", "error", entry.corpus, message)


def check_assumed_fixed(corpus: str, entries: Sequence[SystemPredictions]) -> Iterator[Finding]:
    """Name the files that could come from cross-validation, and do not say whether they do."""
    names = [entry.system for entry in entries if _may_hide_folds(entry)]
    if names:
        message = (
            f"No folds are given for {listing(names, limit=3)}, so the intervals assume one model "
            "that was trained on other data. If the predictions come from cross-validation, they "
            "are too narrow: add a fold column, or name yours with --column fold=NAME."
        )
        yield Finding("one_model_assumed", "info", corpus, message)


def _may_hide_folds(entry: SystemPredictions) -> bool:
    has_folds = "fold" in entry.rows and entry.rows["fold"].notna().any()
    is_trained_elsewhere = entry.exposure in ("zero-shot", "cross-corpus")
    return entry.from_file and not has_folds and not is_trained_elsewhere


def check_test_set(
    corpus: Corpus, clips: pd.DataFrame, reported: Collection[str]
) -> Iterator[Finding]:
    """Check the scored clips, but for the kinds of finding that an audit has already `reported`."""
    labelled = clips[has_truth(clips)]
    findings = list(check_intervals(corpus.name, labelled, corpus.multilabel))
    if corpus.targets:
        findings += check_rated(corpus.name, labelled)
    elif not corpus.multilabel and labelled["label"].nunique() == 1:
        label = labelled["label"].iloc[0]
        message = f"Every clip has the label {label!r}, so guessing it is perfect."
        findings.append(Finding("one_class", "warning", corpus.name, message))
    elif not corpus.multilabel and "speaker" in clips:
        findings += check_confound(corpus.name, labelled)
    if "speaker" not in clips:
        message = "There is no speaker column. If voices recur, the intervals are too narrow."
        findings.append(Finding("speakers_unknown", "warning", corpus.name, message))
    if "split" in clips:
        findings += _check_split_column(corpus, clips)
    yield from synthetic(corpus.name, clips)
    yield from (finding for finding in findings if finding.kind not in reported)


def _check_split_column(corpus: Corpus, clips: pd.DataFrame) -> Iterator[Finding]:
    """Report scored clips that are training data, or whose speakers have some."""

    def in_training(table: pd.DataFrame) -> pd.Series:
        return map_distinct(table["split"], lambda name: ROLES.get(name.casefold())) == "train"

    if trained := int(in_training(clips).sum()):
        message = (
            f"The split column marks {trained:,} of these clips as training data, and they are "
            "scored too. To leave them out, pass --subset split=test."
        )
        yield Finding("training_clips", "warning", corpus.name, message)
    elif "speaker" in clips:
        speakers = clips["speaker"].drop_duplicates()
        training_speakers = corpus.clips["speaker"][in_training(corpus.clips)]
        if shared := sorted(speakers[is_among(speakers, training_speakers)]):
            message = (
                f"{len(shared):,} of {count(clips['speaker'].nunique(), 'scored speaker')} also "
                f"have training clips ({listing(shared, limit=4)}). The scores of a system trained "
                "on that split are not speaker-independent."
            )
            yield Finding("speaker_overlap", "error", corpus.name, message)
