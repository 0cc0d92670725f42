"""Any tonebench system as the recogniser that says which emotion a spoken reply sounds like."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tonebench.corpora.audit import Audit, audit_corpus
from tonebench.corpora.copies import has_copy_in
from tonebench.corpora.corpus import Corpus, grouped_by
from tonebench.corpora.inspection import inspect_clips
from tonebench.corpora.locate import CorpusSource, load_corpus
from tonebench.errors import InputError
from tonebench.evaluation.fitting import fit_and_predict, fit_folds, single_fold
from tonebench.evaluation.measures import measure_table
from tonebench.evaluation.predictions import restrict_to_classes
from tonebench.evaluation.replies import Replies, clips_of
from tonebench.evaluation.scorer import Scorer
from tonebench.evaluation.scoring import shared_fields
from tonebench.records import Record, combine, score_table
from tonebench.systems.registry import SystemSource, open_systems
from tonebench.systems.system import System
from tonebench.wording import listing

RECOGNISER = "recogniser"  # the condition of its score on labelled speech, and its provenance's key


@dataclass(frozen=True, eq=False, repr=False)
class Recogniser:
    """A system, the classes that it chooses among, and any labelled speech of those classes."""

    system: System
    speech: Audit | None
    classes: list[str]

    def __repr__(self) -> str:
        return self.system.name + (f" on {self.speech.corpus.name}" if self.speech else "")


def make_recogniser(
    source: SystemSource,
    corpus: CorpusSource | None,
    wanted: list[str],
    min_classes: int,
    seed: int,
    skip_unreadable: bool,
) -> Recogniser:
    """Open a system that chooses among those of the wanted classes that the corpus has."""
    [system] = open_systems([source])
    if corpus is None and system.learns:
        raise InputError(
            f"The recognizer {system.name} has to be trained. Set recognizer_corpus, such as "
            "crema-d."
        )
    if corpus is None:
        return Recogniser(system, None, wanted)
    whole = load_corpus(corpus)
    if whole.targets:
        whole.require_one_label()
    classes = [name for name in wanted if name in whole.class_counts]
    if len(classes) < min_classes:
        lacking = listing(name for name in wanted if name not in classes)
        how_many = f"{min_classes} of " if min_classes < len(wanted) else ""
        raise InputError(
            f"{whole.name} lacks {lacking}, and the recognizer needs {how_many}{listing(wanted)}."
        )
    kept = replace(whole, clips=whole.clips[whole.clips["label"].isin(classes)])
    speech = audit_corpus(kept, "speakers:5" if system.learns else None, seed, skip_unreadable)
    speech.require_usable()
    system.check(speech)
    return Recogniser(system, speech, classes)


def recognise(
    recogniser: Recogniser, replies: Mapping[str, pd.DataFrame], corpus: str, seed: int
) -> tuple[dict[str, pd.Series], Record]:
    """Predict the class of each system's audible replies, and record how good the recogniser is."""
    system = recogniser.system
    speech = recogniser.speech
    audible = {name: _audible_clips(rows) for name, rows in replies.items()}
    training = _training_set(recogniser, audible)
    records = [_score_on_speech(system, speech, recogniser.classes, seed)] if speech else []
    fold = single_fold(training.clips, test=training.clips[:0])
    [model] = fit_folds(system, training, fold, seed=seed)

    predicted = {}
    for name, clips in audible.items():
        predicted[name] = pd.Series(dtype="str")
        if len(clips):
            audit = _unaudited(corpus, clips)
            predictions = restrict_to_classes(model.predict(audit, clips), recogniser.classes)
            predicted[name] = predictions["prediction"]
            records.append(Record(findings=list(system.findings(audit, clips))))
    provenance = {"name": system.name, "corpus": speech.provenance()["corpus"] if speech else None}
    records.append(Record(provenance={RECOGNISER: provenance | system.provenance()}))
    return predicted, combine(records)


def _audible_clips(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the replies that have sound, with the fingerprints by which copies are found."""
    clips = clips_of(rows).astype({"silent": bool})
    clips = clips[~clips["silent"]]
    inspected = inspect_clips(clips[["path"]])
    changed = clips["path"][inspected["audio_hash"] != clips["audio_hash"]]
    if len(changed):
        raise InputError(f"{changed.iloc[0]} has changed since it was checked. Check it again.")
    return clips.assign(fingerprint=inspected["fingerprint"])


def _unaudited(name: str, clips: pd.DataFrame) -> Audit:
    return Audit(Corpus(name, clips), clips, None, [])


def _training_set(recogniser: Recogniser, replies: Mapping[str, pd.DataFrame]) -> Audit:
    """Return the speech less any copy of a reply, or for a finished model only the class names."""
    speech = recogniser.speech
    classes = recogniser.classes
    if speech is None or not recogniser.system.learns:
        return _unaudited("classes", pd.DataFrame({"id": classes, "label": classes}))
    train = speech.clips[~has_copy_in(speech.clips, pd.concat(replies.values()))]
    if set(train["label"]) != set(classes):
        raise InputError(
            f"The replies are the clips of {speech.corpus.name}, so the recognizer cannot be "
            "trained on it."
        )
    return replace(speech, clips=train)


def _score_on_speech(system: System, speech: Audit, classes: list[str], seed: int) -> Record:
    """Score the recogniser itself: over speaker folds if it learns, and otherwise in one pass."""
    folds = speech.split.folds if speech.split else single_fold(speech.clips, speech.clips)
    predictions = fit_and_predict([system], speech, folds, seed=seed).predictions
    rows = restrict_to_classes(predictions, classes).assign(condition=RECOGNISER)
    uar = shared_fields(rows, grouped_by(speech.clips)) | Scorer(rows, classes).score("uar")
    findings = [
        finding
        for finding in speech.findings
        if finding.severity == "error" or finding.kind in ("lossy_audio", "not_comparable")
    ]
    findings += system.findings(speech, speech.clips)
    return Record(scores=score_table([uar]), findings=findings)


def score_recognition(
    turns: Replies, system: str, labels: pd.Series, predicted: pd.Series, uar: str, hit: str
) -> Record:
    """Score the UAR of a system's replies, and measure each one's hit, under these two names.

    A reply without sound or without a prediction is a miss.
    """
    predicted = predicted.reindex(labels.index)
    rows = turns.references.rows.loc[labels.index].assign(label=labels, prediction=predicted)
    score = Scorer(rows, sorted(set(labels))).score("uar") | turns.key(system, uar)
    hits = (labels == predicted).astype(float)
    status = np.where(predicted.isna(), "missing", "ok")
    measures = measure_table(turns, system, hit, hits, status, detail=predicted)
    return Record(scores=score_table([score]), measures=measures)
