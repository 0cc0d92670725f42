"""The scores that need no judge: valid replies, styles, errors in words, and how replies sound."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tonebench.corpora.corpus import samples_of
from tonebench.corpora.locate import CorpusSource
from tonebench.evaluation.measures import measure_table, score_measures
from tonebench.evaluation.recogniser import (
    Recogniser,
    make_recogniser,
    recognise,
    score_recognition,
)
from tonebench.evaluation.replies import Replies, clips_of, text_of
from tonebench.labels import label_key
from tonebench.metrics import declare
from tonebench.metrics.transcripts import count_errors, is_chinese
from tonebench.models.normaliser import normalise_english
from tonebench.records import Record, combine
from tonebench.systems.acoustic import median_pitch
from tonebench.systems.registry import SystemSource
from tonebench.wording import count, listing

EMOTIONS = ["angry", "happy", "neutral", "sad"]
PITCHES = ["low", "normal", "high"]
# For each metric, the name of its score by EMOVA's own rule, which leaves out an unusable reply.
BY_EMOVA_RULE: dict[str, str] = {}

_FOLDED = {"surprised": "happy", "fearful": "sad", "disgusted": "angry", "medium": "normal"}
_PITCH_SEMITONES = 1.5  # from a voice's normal pitch, to count as low or high


def declare_by_both_rules(
    name: str, title: str, unit: str = "fraction", higher_is_better: bool = True
) -> None:
    """Declare a metric that counts an unusable reply, and its twin by EMOVA's rule."""
    BY_EMOVA_RULE[name] = f"emova_{name}"
    declare(name, title, unit=unit, higher_is_better=higher_is_better)
    declare(BY_EMOVA_RULE[name], title, unit=unit, higher_is_better=higher_is_better)


declare("parse_rate", "Valid replies")
declare_by_both_rules("emotion_matched", "Emotion matched")
declare_by_both_rules("pitch_matched", "Pitch matched")
declare_by_both_rules("question_wer", "WER of the question", higher_is_better=False)
declare_by_both_rules("question_cer", "CER of the question", higher_is_better=False)
declare_by_both_rules("speech_wer", "WER of the speech", higher_is_better=False)
declare_by_both_rules("speech_cer", "CER of the speech", higher_is_better=False)
declare("emotion_control", "Emotion as requested")
declare("pitch_control", "Pitch as requested")


def score_by_both_rules(exchanges: Replies, tables: list[pd.DataFrame]) -> Record:
    # A system's speech is measured against words of its own, so no two are paired on that.
    unranked = ("speech_wer", "speech_cer")
    return score_measures(exchanges, tables, list(exchanges.replies), unranked, BY_EMOVA_RULE)


def _standard_styles(cells: pd.Series) -> pd.Series:
    """Spell each style one way, with EMOVA's seven emotions folded into its four."""
    return cells.map(lambda cell: _FOLDED.get(label_key(cell), label_key(cell))).astype("str")


def compare_texts(exchanges: Replies) -> Record:
    """Score valid replies, styles that match the reference's, and errors in hearing and speaking.

    Args:
        exchanges: What `transcribe` returns.

    Returns:
        Those of `parse_rate`, `emotion_matched`, `pitch_matched`, and the word and character error
        rates of question and speech, for which the replies have the columns.

    Example:
        ```python
        words = emova.compare_texts(exchanges)
        words.table("parse_rate", "question_wer", intervals=True)
        ```
    """
    items = exchanges.references.rows
    tables = []
    findings = []
    for system, rows in exchanges.replies.items():
        status = rows["status"]
        is_valid = status == "ok"
        valid = is_valid.astype(float)
        tables.append(measure_table(exchanges, system, "parse_rate", valid, status))
        for style, known in (("emotion", EMOTIONS), ("pitch", PITCHES)):
            if style in rows and exchanges.references.has(style):
                matched = _match_style(exchanges, system, style, known)
                tables.append(matched.measures)
                findings += matched.findings
        if "heard" in rows:
            questions = items["question"]
            tables += _error_rates(exchanges, system, "question", questions, rows["heard"], status)
        text = text_of(rows)
        if "transcript" in rows and text is not None:
            status = status.mask(is_valid & rows["audio_hash"].isna(), "missing")
            tables += _error_rates(exchanges, system, "speech", text, rows["transcript"], status)
    return replace(score_by_both_rules(exchanges, tables), findings=findings)


def _match_style(exchanges: Replies, system: str, style: str, known: list[str]) -> Record:
    rows = exchanges.replies[system]
    chosen = _standard_styles(rows[style])
    true = _standard_styles(exchanges.references.rows[style])
    same = (chosen == true).astype(float).where(true != "")
    is_unknown = (rows["status"] == "ok") & ~chosen.isin([*known, *true[true != ""]])
    status = rows["status"].mask(is_unknown, "unparsed")
    table = measure_table(exchanges, system, f"{style}_matched", same, status, detail=rows[style])
    unknown = rows[style][is_unknown & (chosen != "")]
    if unknown.empty:
        return Record(measures=table)
    replies = count(len(unknown), "reply", "replies")
    message = f"{system} names an unknown {style} in {replies}: {listing(unknown.unique())}."
    return Record(measures=table, findings=[exchanges.finding("unknown_class", message)])


def _error_rates(
    exchanges: Replies,
    system: str,
    subject: str,
    texts: pd.Series,
    transcripts: pd.Series,
    status: pd.Series,
) -> Iterator[pd.DataFrame]:
    """Weight each rate by its text's length, so that the mean is all edits over all words."""
    pairs = zip(texts, transcripts, strict=True)
    errors = [count_errors(text, transcript, normalise_english) for text, transcript in pairs]
    counts = pd.DataFrame(errors, texts.index, ["edits", "length"])
    chinese = texts.map(is_chinese).astype(bool)
    for metric, in_language in ((f"{subject}_wer", ~chinese), (f"{subject}_cer", chinese)):
        scored = counts[in_language & (counts["length"] > 0)]
        if len(scored):
            rates = scored["edits"] / scored["length"]
            columns = {"weight": scored["length"], "detail": transcripts}
            yield measure_table(exchanges, system, metric, rates, status, **columns)


def open_recogniser(
    system: SystemSource | None,
    corpus: CorpusSource | None,
    *,
    seed: int = 0,
    skip_unreadable: bool = False,
) -> Recogniser | None:
    """Open the system that recognises a reply's emotion, and audit its corpus.

    Args:
        system: Any tonebench system, or None to leave emotion unmeasured.
        corpus: Labelled speech of all four emotions. It trains a system that learns, and gives any
            recogniser a score of its own.
        seed: The seed of the corpus's folds.
        skip_unreadable: Whether to leave the corpus's unreadable files out, and go on.

    Returns:
        The recogniser, not yet trained, or None without a system.

    Example:
        ```python
        recogniser = emova.open_recogniser("acoustic", "demo")
        ```
    """
    if system is None:
        return None
    return make_recogniser(system, corpus, EMOTIONS, len(EMOTIONS), seed, skip_unreadable)


def emotion_control(exchanges: Replies, recogniser: Recogniser | None, *, seed: int = 0) -> Record:
    """Compare each spoken reply's requested emotion with the recogniser's choice among the four.

    Args:
        exchanges: What `check` or `run_live` returns.
        recogniser: What `open_recogniser` returns.
        seed: The seed of the recogniser's training.

    Returns:
        Each system's `emotion_control`, which is a UAR, and the recogniser's UAR on its corpus.

    Example:
        ```python
        emotion = emova.emotion_control(exchanges, recogniser)
        ```
    """
    requested = _requested(exchanges, "emotion", EMOTIONS)
    if recogniser is None or not requested:
        return Record()
    predicted, record = recognise(recogniser, requested, exchanges.references.name, seed)
    for system, rows in requested.items():
        record += _score_control(exchanges, system, "emotion", rows["label"], predicted[system])
    return record


def pitch_control(exchanges: Replies) -> Record:
    """Compare each spoken reply's requested pitch with its median F0.

    A reply is low or high from 1.5 semitones off its voice's replies at normal pitch.

    Args:
        exchanges: What `check` or `run_live` returns.

    Returns:
        Each system's `pitch_control`, which is a UAR.

    Example:
        ```python
        pitch = emova.pitch_control(exchanges)
        ```
    """
    records = []
    for system, rows in _requested(exchanges, "pitch", PITCHES).items():
        predicted = _classify_pitch(clips_of(rows))
        records.append(_score_control(exchanges, system, "pitch", rows["label"], predicted))
        if "voice" not in rows:
            message = (
                f"Pitch is measured as if {system} had one voice. If it has several, add a "
                "voice column."
            )
            records.append(Record(findings=[exchanges.finding("one_voice", message, "info")]))
    return combine(records)


def _classify_pitch(clips: pd.DataFrame) -> pd.Series:
    hertz = [median_pitch(samples_of(clip)) for clip in clips.itertuples()]
    semitones = 12 * np.log2(pd.Series(hertz, clips.index, float))
    voices = clips.get("voice", pd.Series("", clips.index))
    normal = semitones.where(clips["label"] == "normal").groupby(voices).transform("median")
    normal = normal.fillna(semitones.groupby(voices).transform("median"))
    shift = (semitones - normal).dropna()
    levels = np.searchsorted([-_PITCH_SEMITONES, _PITCH_SEMITONES], shift)
    return pd.Series(np.array(PITCHES)[levels], shift.index, "str")


def _requested(exchanges: Replies, style: str, known: list[str]) -> dict[str, pd.DataFrame]:
    """Label spoken replies with the style that the system chose, or else with the reference's."""
    requested = {}
    for system, rows in exchanges.replies.items():
        labels = _standard_styles(rows.get(style, exchanges.references.rows[style]))
        rows = rows.assign(label=labels)[labels.isin(known)]
        if "audio" in rows and rows["label"].nunique() > 1:
            requested[system] = rows
    return requested


def _score_control(
    exchanges: Replies, system: str, style: str, labels: pd.Series, predicted: pd.Series
) -> Record:
    metric = f"{style}_control"
    record = score_recognition(exchanges, system, labels, predicted, uar=metric, hit=metric)
    pairs = labels.to_frame().assign(prediction=predicted).fillna({"prediction": "(none)"})
    counts = pairs.groupby(["label", "prediction"]).size().reset_index(name="clips")
    return replace(record, tables={"controls": counts.assign(system=system, style=style)})
