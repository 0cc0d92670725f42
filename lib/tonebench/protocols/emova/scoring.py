"""The scores that need no judge: valid replies, styles, errors in words, and how replies sound."""

from collections.abc import Iterator, Mapping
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
from tonebench.evaluation.recognition import check_collapse, compare_recognition
from tonebench.evaluation.replies import Replies, clips_of, text_of
from tonebench.labels import is_known, label_key
from tonebench.metrics import declare
from tonebench.metrics.transcripts import count_errors, is_chinese
from tonebench.models.normaliser import normalise_english
from tonebench.records import Finding, Record, combine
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
    true_emotions, findings = _true_styles(exchanges, "emotion", EMOTIONS)
    true_pitches, of_pitches = _true_styles(exchanges, "pitch", PITCHES)
    findings += of_pitches
    styles = (("emotion", true_emotions, EMOTIONS), ("pitch", true_pitches, PITCHES))
    for system, rows in exchanges.replies.items():
        status = rows["status"]
        is_valid = status == "ok"
        valid = is_valid.astype(float)
        tables.append(measure_table(exchanges, system, "parse_rate", valid, status))
        for style, true, known in styles:
            if style in rows and true.ne("").any():
                matched = _match_style(exchanges, system, style, true, known)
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


def _true_styles(
    exchanges: Replies, style: str, known: list[str]
) -> tuple[pd.Series, list[Finding]]:
    """Return the references' styles, with "" for any that no reply could match, as a number."""
    written = exchanges.references.rows[style]
    true = _standard_styles(written)
    possible = {"", *known}
    for rows in exchanges.replies.values():
        if style in rows:
            possible.update(_standard_styles(rows[style]))
    is_strange = ~true.isin(possible) & ~true.map(is_known).astype(bool)
    if not is_strange.any():
        return true, []
    message = (
        f"The references' {style} is not scored for {count(int(is_strange.sum()), 'item')}, where "
        f"it is {listing(map(repr, written[is_strange].unique()))}. Write it as the replies do, "
        f"such as {listing(known)}."
    )
    return true.mask(is_strange, ""), [exchanges.finding("unscored", message)]


def _match_style(
    exchanges: Replies, system: str, style: str, true: pd.Series, known: list[str]
) -> Record:
    rows = exchanges.replies[system]
    chosen = _standard_styles(rows[style])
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
    labels = {system: rows["label"] for system, rows in requested.items()}
    findings: list[Finding] = []
    for system, meant in labels.items():
        findings += check_collapse(exchanges, system, meant, predicted[system])
    return combine(
        [record, Record(findings=findings), _score_control(exchanges, "emotion", labels, predicted)]
    )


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
    labels = {}
    predicted = {}
    findings = []
    for system, rows in _requested(exchanges, "pitch", PITCHES).items():
        labels[system] = rows["label"]
        predicted[system] = _classify_pitch(clips_of(rows))
        if "voice" not in rows:
            message = (
                f"Pitch is measured as if {system} had one voice. If it has several, add a "
                "voice column."
            )
            findings.append(exchanges.finding("one_voice", message, "info"))
    return Record(findings=findings) + _score_control(exchanges, "pitch", labels, predicted)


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
    exchanges: Replies,
    style: str,
    labels: Mapping[str, pd.Series],
    predicted: Mapping[str, pd.Series],
) -> Record:
    """Score each system's requested styles against those that were heard, and compare systems."""
    metric = f"{style}_control"
    records = []
    for system, meant in labels.items():
        heard = predicted[system]
        record = score_recognition(exchanges, system, meant, heard, uar=metric, hit=metric)
        pairs = meant.to_frame().assign(prediction=heard).fillna({"prediction": "(none)"})
        counts = pairs.groupby(["label", "prediction"]).size().reset_index(name="clips")
        counts = counts.assign(system=system, style=style)
        records.append(replace(record, tables={"controls": counts}))
    records.append(Record(comparisons=compare_recognition(exchanges, labels, predicted, metric)))
    return combine(records)
