"""Whether a reply is in the reference's voice, and has the emotion of the reference's label."""

import numpy as np
import pandas as pd
from scipy import stats

from tonebench.corpora.locate import CorpusSource
from tonebench.corpora.multidialog import GOLD_ACTORS
from tonebench.errors import InputError
from tonebench.evaluation.measures import measure_table
from tonebench.evaluation.recogniser import (
    Recogniser,
    make_recogniser,
    recognise,
    score_recognition,
)
from tonebench.evaluation.recognition import check_collapse
from tonebench.evaluation.replies import Replies, clips_of
from tonebench.labels import label_key
from tonebench.metrics import declare
from tonebench.protocols.multidialog.scoring import (
    OFF,
    OTHER_SPEAKER,
    REFERENCE,
    SAME_SPEAKER,
    draw_partners,
    not_measured,
    score_tables,
    systems_of,
    systems_without,
    unavailable,
)
from tonebench.records import Finding, Record, combine, score_table
from tonebench.systems.registry import SystemSource
from tonebench.wording import count, listing

SIMILARITY = declare("speaker_similarity", "Speaker similarity", unit="similarity").name
declare("speaker_auc", "Same speaker ranked first")
declare("emotion_uar", "UAR")
declare("emotion_accuracy", "Accuracy")
EMOTION = ("emotion_uar", "emotion_accuracy")

_MIN_SECONDS = 0.35  # an x-vector's layers need 16 frames
_MIN_AUC = 0.6


def voice(turns: Replies, speaker_model: str, *, seed: int = 0) -> Record:
    """Score the cosine between the voices of each reply and its reference.

    Args:
        turns: What `check` returns.
        speaker_model: A speaker-verification model, `ENCODER+layer=N`, or `off`.
        seed: The seed that draws real pairs of one speaker and of two, as anchors.

    Returns:
        `speaker_similarity` for each system and anchor, and the anchors' `speaker_auc`.

    Example:
        ```python
        voice = multidialog.voice(turns, parameters["speaker_model"])
        ```
    """
    mute = systems_without(turns, "audio")
    true = turns.replies[REFERENCE]
    if mute == systems_of(turns):
        return not_measured([SIMILARITY], "No reply has speech.")
    if "audio" not in true or len(_usable_clips(true)) < 2:
        return not_measured([SIMILARITY], "Fewer than two references have speech.")
    if speaker_model == OFF:
        return not_measured([SIMILARITY], "speaker_model is off.")
    try:
        record = _compare_voices(turns, speaker_model, seed)
    except InputError as error:
        record = unavailable(turns, [SIMILARITY], "the voice", error)
    return not_measured([SIMILARITY], "It has no speech.", mute) + record


def _usable_clips(rows: pd.DataFrame) -> pd.DataFrame:
    clips = clips_of(rows)
    return clips[~clips["silent"].astype(bool) & (clips["duration"] >= _MIN_SECONDS)]


def _compare_voices(turns: Replies, model: str, seed: int) -> Record:
    from tonebench.models.speaker import SpeakerEncoder

    encoder = SpeakerEncoder(model)
    items = turns.references.rows
    clips = {name: _usable_clips(rows) for name, rows in turns.replies.items() if "audio" in rows}
    vectors = {}
    for name, rows in clips.items():
        if len(rows):
            vectors[name] = pd.DataFrame(encoder.embed(rows), rows.index)
    if encoder.layer is not None:  # what all speech shares would put every cosine near 1
        centre = vectors[REFERENCE].mean()
        spread = vectors[REFERENCE].std().replace(0, 1)
        vectors = {name: (rows - centre) / spread for name, rows in vectors.items()}
    true = vectors.pop(REFERENCE)

    def measure(name: str, candidates: pd.DataFrame) -> pd.DataFrame:
        values = _cosines(candidates, true).reindex(items.index)
        status = np.where(values.isna(), "missing", "ok")
        return measure_table(turns, name, SIMILARITY, values, status)

    tables = {}
    unscored = []
    for name in clips:
        if name != REFERENCE:
            tables[name] = measure(name, vectors.get(name, true[:0]))
            if missing := int(tables[name]["value"].isna().sum()):
                unscored.append(f"{count(missing, 'reply', 'replies')} of {name}")
    with_speaker = items.loc[true.index].query("speaker != ''")
    for anchor in (SAME_SPEAKER, OTHER_SPEAKER):
        partners = draw_partners(with_speaker, seed, same_speaker=anchor == SAME_SPEAKER)
        if len(partners):
            tables[anchor] = measure(anchor, true.loc[partners].set_axis(partners.index))
    findings = []
    if unscored:
        message = (
            f"The voice is not scored for {', '.join(unscored)}: the reply or its reference is "
            f"missing, silent or under {_MIN_SECONDS} s."
        )
        findings.append(turns.finding("unscored", message))
    record = score_tables(turns, list(tables.values())) + _separation(turns, tables)
    return record + Record(findings=findings, provenance={"speaker_model": encoder.provenance()})


def _cosines(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    first, second = first.align(second, "inner", axis=0)
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return ((first * second).sum(axis="columns") / lengths).clip(-1, 1)


def _separation(turns: Replies, tables: dict[str, pd.DataFrame]) -> Record:
    """Score the AUC of the two anchors, which says whether the model tells these voices apart."""
    if SAME_SPEAKER not in tables or OTHER_SPEAKER not in tables:
        return not_measured(["speaker_auc"], "The references do not name two speakers, one twice.")
    same = tables[SAME_SPEAKER].dropna(subset="value")
    other = tables[OTHER_SPEAKER].dropna(subset="value")
    auc = stats.mannwhitneyu(same["value"], other["value"]).statistic / len(same) / len(other)
    score = {"value": auc, "n": len(same), "groups": same["group"].nunique()}
    message = f"The speaker model hardly tells these speakers apart: its AUC is {auc:.2f}."
    return Record(
        scores=score_table([turns.key(REFERENCE, "speaker_auc") | score]),
        findings=[turns.finding("poor_speaker_model", message)] if auc < _MIN_AUC else [],
    )


def emotion(
    turns: Replies,
    recognizer: SystemSource | None,
    corpus: CorpusSource | None,
    *,
    seed: int = 0,
    skip_unreadable: bool = False,
) -> Record:
    """Score how often a reply is recognised as its reference's label. A silent one is a miss.

    Args:
        turns: What `check` returns.
        recognizer: Any tonebench system, or None to leave emotion unmeasured.
        corpus: Labelled speech. It trains a system that learns, and gives any a score of its own.
        seed: The seed of the recogniser's folds and training.
        skip_unreadable: Whether to leave the corpus's unreadable files out, and go on.

    Returns:
        `emotion_uar` and `emotion_accuracy` for each system and for the references' own speech.

    Example:
        ```python
        emotion = multidialog.emotion(turns, "acoustic", "demo")
        ```
    """
    labels, findings = _emotion_labels(turns)
    mute = systems_without(turns, "audio")
    if mute == systems_of(turns):
        return not_measured(EMOTION, "No reply has speech.")
    if labels.nunique() < 2:
        return not_measured(EMOTION, "The references have fewer than two emotions.")
    if recognizer is None:
        return not_measured(EMOTION, "Set recognizer to any tonebench system.")
    classes = sorted(set(labels))
    try:
        recogniser = make_recogniser(
            recognizer, corpus, classes, min_classes=2, seed=seed, skip_unreadable=skip_unreadable
        )
        record = Record(findings=findings) + _score_emotion(turns, recogniser, labels, seed)
    except InputError as error:
        record = unavailable(turns, EMOTION, "emotion", error)
    return record + not_measured(EMOTION, "It has no speech.", mute)


def _emotion_labels(turns: Replies) -> tuple[pd.Series, list[Finding]]:
    """Return the references' labels. MultiDialog's own are chosen and merged as in its paper."""
    items = turns.references.rows
    labels = items["emotion"][items["emotion"] != ""].map(label_key)
    if turns.references.entry is None:
        return labels, []
    findings = []
    kept = labels[items["speaker"].isin(GOLD_ACTORS)]
    if len(kept) < len(labels):
        message = f"Emotion is scored on the {count(len(kept), 'turn')} of the gold-emotion actors."
        findings.append(turns.finding("labels_read", message, "info"))
    if curious := int(kept.eq("curious").sum()):
        message = f"As in the paper, curious is merged into neutral ({curious:,})."
        findings.append(turns.finding("label_merge", message))
    return kept.replace("curious", "neutral"), findings


def _score_emotion(turns: Replies, recogniser: Recogniser, labels: pd.Series, seed: int) -> Record:
    known = labels[labels.isin(recogniser.classes)]
    spoken = {}
    for name, rows in turns.replies.items():
        if "audio" in rows:
            rows = rows.loc[known.index].assign(label=known)
            if name == REFERENCE:
                rows = rows.dropna(subset="audio_hash")
            if len(rows):
                spoken[name] = rows
    predicted, of_recogniser = recognise(recogniser, spoken, turns.references.name, seed)
    of_systems = [
        score_recognition(turns, name, rows["label"], predicted[name], *EMOTION)
        for name, rows in spoken.items()
    ]
    accuracies = score_tables(turns, [record.measures for record in of_systems])
    uars = [Record(scores=record.scores) for record in of_systems]

    findings: list[Finding] = []
    for name, rows in spoken.items():
        findings += check_collapse(turns, name, rows["label"], predicted[name])
    unknown = labels.drop(known.index)
    if len(unknown):
        message = (
            f"Emotion is not scored for {count(len(unknown), 'turn')}, whose label the recogniser "
            f"lacks: {listing(sorted(set(unknown)))}."
        )
        findings.append(turns.finding("unscored", message))
    commonest = known.value_counts(normalize=True).max()
    provenance = {"emotion": {"classes": recogniser.classes, "commonest": commonest}}
    of_labels = Record(findings=findings, provenance=provenance)
    return combine([*uars, accuracies, of_recogniser, of_labels])
