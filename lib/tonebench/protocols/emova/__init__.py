"""The steps of EMOVA's protocol, which `notebooks/emova.ipynb` joins.

The examples build on each other, in the notebook's order.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from rapidfuzz import fuzz, process

from tonebench.about import DEMO
from tonebench.corpora.corpus import is_synthetic, samples_of
from tonebench.corpora.inspection import inspect_clips
from tonebench.corpora.locate import CorpusSource
from tonebench.corpora.references import References, audio_by_id, read_references
from tonebench.errors import InputError
from tonebench.evaluation.replies import (
    Replies,
    check,
    clips_of,
    record_replies,
    require_distinct,
    transcribe,
)
from tonebench.evaluation.reply_files import ReplySources, TableSource, read_replies
from tonebench.media.audio import SAMPLE_RATE, to_mp3
from tonebench.metrics.transcripts import normalise
from tonebench.protocols.emova.judge import open_judges
from tonebench.protocols.emova.judge_checks import check_judges
from tonebench.protocols.emova.judging import judge_replies, worst_measures
from tonebench.protocols.emova.scoring import (
    compare_texts,
    emotion_control,
    open_recogniser,
    pitch_control,
)
from tonebench.protocols.emova.voice import open_voice
from tonebench.records import Finding, Json, Record, combine
from tonebench.systems.assistant import ASSISTANTS, Assistant
from tonebench.systems.registry import Systems, SystemSource, open_all
from tonebench.wording import count, listing

__all__ = [
    "check",
    "check_judges",
    "choose_asr",
    "compare_texts",
    "emotion_control",
    "judge_replies",
    "near_duplicates",
    "open_assistants",
    "open_judges",
    "open_recogniser",
    "pitch_control",
    "read_references",
    "read_replies",
    "record",
    "run_live",
    "stand_ins",
    "transcribe",
]

_PROTOCOL_JUDGE = "gpt-4o"
_PROTOCOL_ASR = "openai/whisper-large-v3"
_DEMO_JUDGE = "HuggingFaceTB/SmolLM2-135M-Instruct+tokens=32"
_MIN_SIMILARITY = 90  # percent of characters, for two questions to be near-duplicates
_EXCERPT_SECONDS = 30


def stand_ins(
    references: TableSource,
    replies: ReplySources,
    systems: Systems | None,
    judge: str | Sequence[str] | None,
    recognizer: SystemSource | None,
    corpus: CorpusSource | None,
) -> tuple[
    TableSource, ReplySources, str | Sequence[str] | None, SystemSource | None, CorpusSource | None
]:
    """Fill in the demo's replies, judge and recogniser, wherever none is given.

    Args:
        references: `demo`. With any others, nothing is filled in.
        replies: The tables of replies, or None.
        systems: The systems to run live. With any, the demo's replies are not added.
        judge: The judges, or None.
        recognizer: The system that recognises emotion, or None.
        corpus: The recogniser's corpus, or None.

    Returns:
        The references, replies, judge, recognizer and corpus to use.

    Example:
        ```python
        references, replies, judge, recognizer, corpus = emova.stand_ins(
            "demo", None, None, None, None, None
        )
        ```
    """
    if isinstance(references, str) and references == "demo":
        references = DEMO / "dialogues" / "demo-dialogues.csv"
        if replies is None and not systems:
            replies = DEMO / "dialogues" / "replies.csv"
        if judge is None:
            judge = [_DEMO_JUDGE]
        if recognizer is None:
            recognizer = "acoustic"
            corpus = "demo" if corpus is None else corpus
    return references, replies, judge, recognizer, corpus


def near_duplicates(references: References, training: References | None) -> Record:
    """Find the test questions that are nearly the same as a training question.

    Args:
        references: What `read_references` returns for the test items.
        training: The same for the training items, or None to skip the check.

    Returns:
        Their number in its provenance, and a finding that names them.

    Example:
        ```python
        leakage = emova.near_duplicates(items, emova.read_references("training.csv"))
        ```
    """
    if training is None:
        return Record()
    trained = sorted(set(map(normalise, training.rows["question"])) - {""})
    items = references.rows[references.rows["question"] != ""]
    if not trained or items.empty:
        raise InputError(f"Both {references.name} and {training.name} need a question column.")
    ids = []
    for item in items.itertuples():
        question = normalise(item.question)
        if process.extractOne(question, trained, scorer=fuzz.ratio, score_cutoff=_MIN_SIMILARITY):
            ids.append(item.id)
    findings = []
    if ids:
        message = (
            f"{len(ids):,} of {count(len(items), 'test question')} nearly repeat one in "
            f"{training.name}: {listing(ids, limit=4)}."
        )
        findings.append(Finding("near_duplicates", "warning", references.name, message, tuple(ids)))
    provenance = {"name": training.name, "questions": len(trained), "near_duplicates": len(ids)}
    return Record(findings=findings, provenance={"training": provenance})


def open_assistants(systems: Systems | None) -> list[Assistant]:
    """Open the assistants that are to run live. None is asked anything yet.

    Args:
        systems: None, one, a list or a mapping from names. Each is `api:MODEL@URL`,
            `python:module.function`, or a function of the keywords `question`, `audio` and `image`.

    Returns:
        The assistants, in the order given.

    Example:
        ```python
        assistants = emova.open_assistants({"terse": lambda question, audio, image: "Yes."})
        ```
    """
    return open_all(systems or [], ASSISTANTS)


def run_live(
    exchanges: Replies,
    assistants: Sequence[Assistant],
    question_audio: str | os.PathLike[str] | None,
    voice: SystemSource | None,
    *,
    skip_unreadable: bool = False,
) -> Replies:
    """Put each question to each assistant, in writing and, where there is audio, in speech.

    Args:
        exchanges: What `check` returns.
        assistants: What `open_assistants` returns.
        question_audio: A folder of spoken questions, named by id, or None.
        voice: What speaks the questions that have no audio: `espeak`, a function, or None.
        skip_unreadable: Whether to count unreadable audio in a reply as no reply, and go on.

    Returns:
        The same items, with the assistants' replies added.

    Example:
        ```python
        exchanges = emova.run_live(exchanges, assistants, question_audio=None, voice=None)
        ```
    """
    if not assistants:
        if not exchanges.replies:
            raise InputError("Give replies, or systems to run.")
        return exchanges
    require_distinct([*exchanges.replies, *(assistant.name for assistant in assistants)])
    findings = list(exchanges.findings)
    items = exchanges.references.rows.copy()
    if question_audio is not None:
        items["question_audio"] = audio_by_id(question_audio, items["id"])
    if voice is not None:
        unspoken = items["question"][(items["question_audio"] == "") & (items["question"] != "")]
        items.loc[unspoken.index, "question_audio"] = unspoken.map(open_voice(voice))
        if len(unspoken):
            questions = count(len(unspoken), "question")
            message = f"A synthetic voice stands in for the speaker of {questions}."
            findings.append(exchanges.finding("not_comparable", message))
    if faults := list(_faulty_questions(items)):
        questions = count(len(faults), "question")
        raise InputError(f"Cannot ask {questions}: {listing(faults, 10, '; ')}.")
    tables = {assistant.name: assistant.replies(items) for assistant in assistants}
    for assistant in assistants:
        findings += assistant.findings(exchanges.references.name)
    live = check(exchanges.references, tables, skip_unreadable=skip_unreadable)
    return Replies(exchanges.references, exchanges.replies | live.replies, findings + live.findings)


def _faulty_questions(items: pd.DataFrame) -> Iterator[str]:
    is_spoken = items["question_audio"] != ""
    problems = inspect_clips(items["question_audio"][is_spoken].to_frame("path"))["problem"]
    yield from (f"{items['id'][row]} ({problem})" for row, problem in problems.items() if problem)
    unspoken = items[~is_spoken]
    if is_spoken.any():
        yield from unspoken["id"] + " (no audio)"
    yield from unspoken["id"][unspoken["question"] == ""] + " (no question)"
    for item in items.itertuples():
        if item.image and not Path(item.image).is_file():
            yield f"{item.id} (no image file)"


def choose_asr(asr: str | None, references: References) -> str:
    """Choose the Whisper model that transcribes spoken replies.

    Args:
        asr: A hub id or folder, or None for the default.
        references: What `read_references` returns.

    Returns:
        By default the protocol's large-v3 on EMOVA's test set, and otherwise base, for a laptop.

    Example:
        ```python
        asr = emova.choose_asr(None, items)
        ```
    """
    return asr or (_PROTOCOL_ASR if references.is_emova else "openai/whisper-base")


def record(
    exchanges: Replies,
    assistants: Iterable[Assistant],
    parts: Iterable[Record],
    *,
    parameters: Mapping[str, object],
) -> Record:
    """Gather the run with its findings and provenance.

    Args:
        exchanges: What `transcribe` returns.
        assistants: What `open_assistants` returns.
        parts: The records that the other steps return.
        parameters: The notebook's. `listen` and `aggregates_only` decide what the report holds.

    Returns:
        The record from which `tonebench.Result` makes the report.

    Example:
        ```python
        steps = [leakage, transcription, words, emotion, pitch, judged, judge_checks]
        tonebench.Result(emova.record(exchanges, assistants, steps, parameters={}))
        ```
    """
    systems: Json = {name: {} for name in exchanges.replies}
    systems |= {assistant.name: assistant.provenance() for assistant in assistants}
    steps = combine(parts)
    departures = " ".join(_departures(exchanges.references, steps.provenance))
    findings = [exchanges.finding("not_comparable", departures)] if departures else []
    run = record_replies("emova", exchanges, systems, steps, findings, parameters)
    if not parameters.get("listen"):
        return run
    return replace(run, audio=_worst_audio(exchanges, run.measures))


def _departures(references: References, provenance: Json) -> Iterator[str]:
    """Say how the run differs from the paper's."""
    if is_synthetic(references.rows):
        yield "The items and replies are synthetic."
    elif not references.is_emova:
        yield "These are not EMOVA's test items."
    if judges := provenance.get("judges"):
        model = next(iter(judges.values()))["model"]
        if model == _PROTOCOL_JUDGE:
            yield "The rubrics are not in the paper's words."
        else:
            yield f"{model} stands in for {_PROTOCOL_JUDGE} as the judge."
    if "asr" in provenance and provenance["asr"]["model"] != _PROTOCOL_ASR:
        yield f"{provenance['asr']['model']} stands in for {_PROTOCOL_ASR}."


def _worst_audio(exchanges: Replies, measures: pd.DataFrame) -> dict[tuple[str, str], bytes]:
    """Encode the worst replies for the page. A run of aggregates has no measures, so gets none."""
    audio = {}
    for worst in worst_measures(measures).itertuples():
        rows = exchanges.replies[worst.system]
        if "audio" in rows:
            for clip in clips_of(rows[rows["id"] == worst.id]).itertuples():
                samples = samples_of(clip)[: _EXCERPT_SECONDS * SAMPLE_RATE]
                audio[worst.system, worst.id] = to_mp3(samples)
    return audio
