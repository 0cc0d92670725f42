"""The steps of MultiDialog's protocol, which `notebooks/multidialog.ipynb` joins."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from tonebench.about import DEMO
from tonebench.corpora.references import References
from tonebench.evaluation.exchanges import Exchanges
from tonebench.evaluation.reply_files import read_spoken as read_replies
from tonebench.protocols.multidialog.emotion import emotion
from tonebench.protocols.multidialog.meaning import meaning, transcribe
from tonebench.protocols.multidialog.picture import picture
from tonebench.protocols.multidialog.scoring import systems_of
from tonebench.protocols.multidialog.sync import sync
from tonebench.protocols.multidialog.turns import check, modality, open_functions, read_references
from tonebench.protocols.multidialog.voice import voice
from tonebench.protocols.part import Part, record_of
from tonebench.records import Finding, Record, by_severity
from tonebench.systems.assistant import DialogueFunction

__all__ = [
    "check",
    "emotion",
    "meaning",
    "open_functions",
    "picture",
    "read_references",
    "read_replies",
    "record",
    "sync",
    "transcribe",
    "voice",
    "with_defaults",
]

_PROTOCOL = {
    "asr": "openai/whisper-small",
    "language_model": "microsoft/DialoGPT-medium",
    "speaker_model": "microsoft/wavlm-base-sv",
    "image_model": "inception",
}
_DEMO = {
    "references": DEMO / "faces" / "demo-faces.csv",
    "asr": "openai/whisper-base",
    "language_model": "distilbert/distilgpt2",
    "speaker_model": "facebook/wav2vec2-base-960h+layer=2",
    "image_model": "facebook/dinov2-small",
}


def with_defaults(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The protocol's model wherever none is named. The demo has small stand-ins, and replies."""
    given = {name: value for name, value in parameters.items() if value is not None}
    if not (isinstance(given.get("references"), str) and given["references"] == "demo"):
        return dict(parameters) | _PROTOCOL | given
    demo = _DEMO | ({} if "systems" in given else {"replies": DEMO / "faces" / "replies.csv"})
    if "recognizer" not in given:
        demo |= {"recognizer": "acoustic", "recognizer_corpus": "demo"}
    return dict(parameters) | demo | given | {"references": _DEMO["references"]}


def record(
    turns: Exchanges,
    functions: Iterable[DialogueFunction],
    parts: Iterable[Part],
    *,
    parameters: Mapping[str, Any],
) -> Record:
    """Gather the steps' results with their provenance. `parameters` are the notebook's."""
    references, run = turns.references, {f.name: f.provenance() for f in functions}
    kinds = {name: modality(turns.replies[name]) for name in systems_of(turns)}
    systems = {name: {"modality": kind} | run.get(name, {}) for name, kind in kinds.items()}
    facts = {"corpus": references.provenance(), "systems": systems}
    whole = record_of(
        "multidialog", [Part(findings=turns.findings, provenance=facts), *parts], parameters
    )
    provenance = whole.provenance
    if voices := provenance.get("speaker_model"):
        voices["is_sim"] = voices["model"] == _PROTOCOL["speaker_model"]
    departures = " ".join(_departures(references, provenance, parameters))
    findings = [Finding("not_comparable", "warning", references.name, departures)]
    if len(set(kinds.values())) > 1:
        message = (
            "Systems of different kinds are compared: "
            f"{'; '.join(f'{n} is {k}' for n, k in kinds.items())}."
            + " Only speech has to get through a transcript."
            * ("text" in kinds.values())
        )
        findings.append(Finding("mixed_modalities", "warning", references.name, message))
    measures = pd.DataFrame() if whole.aggregates_only else whole.measures
    return replace(whole, findings=by_severity(findings + whole.findings), measures=measures)


def _departures(
    references: References, provenance: Mapping[str, Any], parameters: Mapping[str, Any]
) -> Iterator[str]:
    if provenance["corpus"]["synthetic"]:
        yield "The turns and replies are synthetic."
    elif references.entry is None:
        yield "These are not MultiDialog's turns."
    if any(map(parameters.get, ("dialogues", "gold_emotion", "shared_turns"))):
        yield f"This is a subset: {len(references.rows):,} of {len(references.turns):,} turns."
    theirs = _PROTOCOL | {"asr": "the paper's recogniser of Shi et al. 2021"}
    for role, model in theirs.items():
        if (used := provenance.get(role, {}).get("model", model)) != model:
            yield f"{used} stands in for {model}."
    if "syncnet" in provenance:
        yield f"Faces are found by {provenance['syncnet']['face_detector']}, and not by S3FD."
    yield "The paper does not give its metrics' settings."
