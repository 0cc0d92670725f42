"""What a reader should know about a system's answers, and about the clips that are scored."""

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from tonebench.corpora import checks
from tonebench.corpora.corpus import Corpus, relabel
from tonebench.corpora.schemes import LabelScheme
from tonebench.corpora.splits import ROLES
from tonebench.evaluation.answers import Answers
from tonebench.evaluation.checks import missing_predictions, unknown_classes
from tonebench.labels import count_labels
from tonebench.records import Finding
from tonebench.tables import map_distinct, positions
from tonebench.wording import count, listing


def check_answers(
    entry: Answers,
    rows: pd.DataFrame,
    said: Counter[str],
    classes: list[str],
    known: list[str],
    corpus: Corpus,
) -> Iterator[Finding]:
    yield from missing_predictions(entry.system, entry.corpus, rows)
    yield from unknown_classes(entry.system, entry.corpus, said, classes, corpus.multilabel)
    if lacking := [label for label in classes if label not in known]:
        how = "has no score for" if entry.classes else "never answers"
        message = f"{entry.system} {how} {listing(lacking)}."
        if len(known) > 1:
            message += f" It is ranked on all {len(classes)} classes, and also scored on its own "
            message += f"{len(known)}."
        yield Finding("fewer_classes", "warning", entry.corpus, message)
    if "numbering" in entry.provenance and not corpus.multilabel:
        yield from _misnumbered(entry, rows)
    if "fold" in rows and "speaker" in corpus.clips and not entry.is_live:
        yield from _speakers_across_folds(entry, rows)


def _misnumbered(entry: Answers, rows: pd.DataFrame) -> Iterator[Finding]:
    """A wrong legend shows as a system that would do far better with its classes exchanged."""
    answered = rows[["label", "prediction"]].dropna()
    counts = answered.groupby(["prediction", "label"]).size().unstack(fill_value=0)
    right = int((answered["label"] == answered["prediction"]).sum())
    margin = max(0.15 * len(answered), 2 * np.sqrt(len(answered)))
    if counts.empty or counts.max(axis="columns").sum() - right <= margin:
        return
    from scipy.optimize import linear_sum_assignment  # slow to import

    said, meant = linear_sum_assignment(counts.to_numpy(), maximize=True)
    if (best := counts.to_numpy()[said, meant].sum()) - right > margin:
        pairs = zip(counts.index[said], counts.columns[meant], strict=True)
        message = (
            f"{entry.system} is right on {right / len(answered):.0%} of its answers, and would be "
            f"on {best / len(answered):.0%} if "
            f"{listing(f'{a} meant {b}' for a, b in pairs if a != b)}. Check the order of the "
            "legend."
        )
        yield Finding("legend_doubtful", "error", entry.corpus, message)


def _speakers_across_folds(entry: Answers, rows: pd.DataFrame) -> Iterator[Finding]:
    folds = rows["fold"].groupby(rows["group"]).nunique()
    if shared := list(folds.index[folds > 1]):
        message = (
            f"The fold column of {entry.system} puts {len(shared):,} of "
            f"{count(len(folds), 'speaker')} in several folds ({listing(shared, limit=4)}). If it "
            "was trained on the other folds, its scores are not speaker-independent."
        )
        yield Finding("speaker_overlap", "error", entry.corpus, message)


def copied_labels(entry: Answers, corpus: Corpus, scheme: LabelScheme) -> Iterator[Finding]:
    """A file that carries the true labels too shows whether it was joined to the right clips."""
    if "truth" not in entry.rows:
        return

    def in_scheme(labels: pd.Series) -> pd.Series:
        counts = count_labels(labels.value_counts(), corpus.multilabel)
        names = {label: scheme.class_of(label) for label in counts}
        return relabel(labels, names, corpus.multilabel).fillna("").reset_index(drop=True)

    rows = entry.rows[entry.rows["truth"].fillna("") != ""]
    ours = in_scheme(corpus.clips["label"].take(positions(rows["id"], corpus.clips["id"])))
    differing = rows["id"][((in_scheme(rows["truth"]) != ours) & (ours != "")).to_numpy()].tolist()
    if differing:
        message = (
            f"{entry.system} carries true labels too, and they differ from the corpus's on "
            f"{len(differing):,} of {count(len(rows), 'clip')} ({listing(differing, limit=3)}). "
            "The corpus's are used. Check that the ids mean the same clips."
        )
        yield Finding("labels_differ", "warning", entry.corpus, message, tuple(differing))


def merged_answers(
    entry: Answers, rows: pd.DataFrame, scheme: LabelScheme, multilabel: bool
) -> Iterator[Finding]:
    said = count_labels(rows["prediction"].value_counts(), multilabel)
    if merges := scheme.merges(Counter(dict.fromkeys(entry.classes, 0) | said)):
        message = f"The scheme {scheme.name} merged {entry.system}'s answers of {listing(merges)}."
        yield Finding("label_merge", "warning", entry.corpus, message)


def check_clips(corpus: Corpus, clips: pd.DataFrame, found: Collection[str]) -> Iterator[Finding]:
    """`found` holds the kinds of finding that the audit of a live system has made already."""
    name, labelled = corpus.name, clips.dropna(subset="label")
    findings = [*checks.check_intervals(name, labelled, corpus.multilabel)]
    if not corpus.multilabel and labelled["label"].nunique() == 1:
        message = (
            f"Every clip has the label {labelled['label'].iloc[0]!r}, so guessing it is perfect."
        )
        findings.append(Finding("one_class", "warning", name, message))
    elif "speaker" in clips and not corpus.multilabel:
        findings += checks.check_confound(name, labelled)
    if "speaker" not in clips:
        message = "There is no speaker column. If voices recur, the intervals are too narrow."
        findings.append(Finding("speakers_unknown", "warning", name, message))
    if "split" in clips:
        findings += _training_clips(corpus, clips)
    yield from checks.synthetic(name, clips)
    yield from (finding for finding in findings if finding.kind not in found)


def _training_clips(corpus: Corpus, clips: pd.DataFrame) -> Iterator[Finding]:
    def in_training(table: pd.DataFrame) -> pd.Series:
        return map_distinct(table["split"], lambda name: ROLES.get(name.casefold())) == "train"

    if trained := int(in_training(clips).sum()):
        message = (
            f"The split column marks {trained:,} of these clips as training data, and they are "
            "scored too. To leave them out, pass --subset split=test."
        )
        yield Finding("training_clips", "warning", corpus.name, message)
    elif "speaker" in clips:
        heard = corpus.clips["speaker"][in_training(corpus.clips)].unique()
        if shared := sorted(set(clips["speaker"].unique()) & set(heard)):
            message = (
                f"{len(shared):,} of {count(clips['speaker'].nunique(), 'scored speaker')} also "
                f"have training clips ({listing(shared, limit=4)}). The scores of a system trained "
                "on that split are not speaker-independent."
            )
            yield Finding("speaker_overlap", "error", corpus.name, message)
