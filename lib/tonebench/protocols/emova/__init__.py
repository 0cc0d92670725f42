"""The steps of EMOVA's protocol, which `notebooks/emova.ipynb` joins."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from tonebench.about import DEMO
from tonebench.corpora.corpus import samples_of
from tonebench.corpora.references import References, read_references
from tonebench.evaluation.exchanges import Exchanges, check, clips_of
from tonebench.evaluation.reply_files import read_spoken as read_replies
from tonebench.evaluation.transcripts import transcribe
from tonebench.media.audio import SAMPLE_RATE, to_mp3
from tonebench.protocols.emova.control import emotion_control, open_recogniser, pitch_control
from tonebench.protocols.emova.hearing import compare_texts
from tonebench.protocols.emova.judge import open_judges
from tonebench.protocols.emova.judging import judge_replies
from tonebench.protocols.emova.live import run_live
from tonebench.protocols.emova.trust import check_judges, near_duplicates
from tonebench.protocols.part import Part, record_of
from tonebench.records import Finding, Record, by_severity, worst_measures
from tonebench.systems.assistant import ASSISTANTS, Assistant
from tonebench.systems.registry import open_all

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

_JUDGE, _ASR = "gpt-4o", "openai/whisper-large-v3"  # the protocol's
_DEMO_JUDGE = "HuggingFaceTB/SmolLM2-135M-Instruct+tokens=32"
_HEARD_SECONDS = 30


def stand_ins(
    references: Any, replies: Any, systems: Any, judge: Any, recognizer: Any, corpus: Any
) -> tuple[Any, ...]:
    """The demo brings whichever of replies, a judge and a recogniser is not given."""
    if not (isinstance(references, str) and references == "demo"):
        return references, replies, judge, recognizer, corpus
    folder = DEMO / "dialogues"
    replies = folder / "replies.csv" if replies is None and not systems else replies
    if recognizer is None:
        recognizer, corpus = "acoustic", "demo" if corpus is None else corpus
    return (
        folder / "demo-dialogues.csv",
        replies,
        [_DEMO_JUDGE] if judge is None else judge,
        recognizer,
        corpus,
    )


def choose_asr(asr: str | None, references: References) -> str:
    """The protocol's for its own test set, and otherwise one that a laptop runs."""
    return asr or (_ASR if references.is_emova else "openai/whisper-base")


def open_assistants(systems: Any) -> list[Assistant]:
    return open_all(systems or [], ASSISTANTS)


def record(
    exchanges: Exchanges,
    assistants: Iterable[Assistant],
    parts: Iterable[Part],
    *,
    parameters: Mapping[str, Any],
) -> Record:
    """Gather the steps' results with their provenance. `parameters` are the notebook's."""
    references = exchanges.references
    systems: dict[str, Any] = {name: {} for name in exchanges.replies} | {
        a.name: a.provenance() for a in assistants
    }
    facts = Part(
        findings=exchanges.findings,
        provenance={"corpus": references.provenance(), "systems": systems},
    )
    whole = record_of("emova", [facts, *parts], parameters)
    departure = Finding(
        "not_comparable",
        "warning",
        references.name,
        " ".join(_departures(references, whole.provenance)),
    )
    findings = by_severity([departure] * bool(departure.message) + whole.findings)
    if whole.aggregates_only:
        return replace(whole, findings=findings, measures=pd.DataFrame())
    sounds = dict(_sounds(exchanges, whole.measures)) if parameters.get("listen") else {}
    return replace(whole, findings=findings, sounds=sounds)


def _departures(references: References, provenance: Mapping[str, Any]) -> Iterator[str]:
    if provenance["corpus"]["synthetic"]:
        yield "The items and replies are synthetic."
    elif not references.is_emova:
        yield "These are not EMOVA's test items."
    if judges := provenance.get("judges"):
        model = next(iter(judges.values()))["model"]
        yield (
            f"{model} stands in for {_JUDGE} as the judge."
            if model != _JUDGE
            else "The rubrics are not in the paper's words."
        )
    if (asr := provenance.get("asr", {}).get("model", _ASR)) != _ASR:
        yield f"{asr} stands in for {_ASR}."


def _sounds(
    exchanges: Exchanges, measures: pd.DataFrame
) -> Iterator[tuple[tuple[str, str], bytes]]:
    for worst in worst_measures(measures).itertuples():
        if "audio" in (rows := exchanges.replies[worst.system]):
            for clip in clips_of(rows[rows["id"] == worst.id]).itertuples():
                yield (
                    (worst.system, worst.id),
                    to_mp3(samples_of(clip)[: _HEARD_SECONDS * SAMPLE_RATE]),
                )
