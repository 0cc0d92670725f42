"""The steps of VoxEmo's protocol, which `notebooks/voxemo.ipynb` joins."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tonebench.corpora import alignment
from tonebench.corpora.corpus import Corpus
from tonebench.errors import InputError
from tonebench.protocols.part import Part, record_of
from tonebench.protocols.transfer import cross
from tonebench.protocols.voxemo import replies as tables
from tonebench.protocols.voxemo.asking import predict
from tonebench.protocols.voxemo.grading import score
from tonebench.protocols.voxemo.listeners import against_listeners
from tonebench.protocols.voxemo.material import Material, audit, load
from tonebench.protocols.voxemo.replies import Replies
from tonebench.records import Finding, Record
from tonebench.systems import registry
from tonebench.systems.cascade import Cascade
from tonebench.systems.prompted import Prompted
from tonebench.systems.prompts import Prompt, read_prompts
from tonebench.systems.system import System

__all__ = [
    "across_corpora",
    "against_listeners",
    "audit",
    "defaults",
    "load",
    "open_systems",
    "predict",
    "read_prompts",
    "read_replies",
    "record",
    "score",
]

_CASCADE, _PROBE = "cascade:HuggingFaceTB/SmolLM2-135M-Instruct", "probe:openai/whisper-tiny"
_DEMO_LIMIT, _DEMO_TOKENS = 8, 24


def defaults(corpora: Any, systems: Any, limit: int | None, replies: Any) -> tuple[Any, int | None]:
    """With neither systems nor replies, a cascade that any laptop runs, beside a probe."""
    if systems is not None or replies is not None:
        return systems, limit
    if isinstance(corpora, list | str) and corpora in ("demo", ["demo"]):
        return [f"{_CASCADE}+tokens={_DEMO_TOKENS}", _PROBE], limit or _DEMO_LIMIT
    return [_CASCADE, _PROBE], limit


def open_systems(systems: Any) -> list[System]:
    """There may be none, where there are replies. No weights are loaded yet."""
    return registry.open_systems(systems) if systems else []


def read_replies(
    replies: Any, corpora: Sequence[Corpus], prompts: Sequence[Prompt]
) -> Replies | None:
    return (
        None
        if replies is None
        else tables.read_replies(replies, corpora, [p.name for p in prompts])
    )


def across_corpora(
    systems: Sequence[System], materials: Sequence[Material], wanted: bool, *, seed: int = 0
) -> Part:
    """Each system that learns, trained on each corpus and tested on each."""
    if not wanted:
        return Part()
    learners = [system for system in systems if system.learns]
    if not learners or len(materials) < 2:
        raise InputError(
            "cross_corpus needs two corpora, and a system that learns, such as llm:MODEL+lora."
        )
    assert materials[0].audit
    aligned = alignment.align(
        materials[0].audit, [m.corpus for m in materials[1:]], seed, skip_unreadable=True
    )
    tested = {material.corpus.name: set(material.clips["id"]) for material in materials}
    part = cross(learners, aligned, seed, both_ways=True, home_slice="all", tested=tested)
    return replace(part, provenance={"transfer": aligned.provenance()})


def record(
    systems: Sequence[System],
    materials: Sequence[Material],
    prompts: Sequence[Prompt],
    replies: Replies | None,
    parts: Iterable[Part],
    *,
    parameters: Mapping[str, Any],
) -> Record:
    """Gather the steps' results with their provenance. `parameters` are the notebook's."""
    findings, home = list(replies.findings if replies else []), materials[0].corpus.name
    for material in materials:
        for system in systems:
            assert material.audit
            findings += system.findings(material.audit, material.clips)
    worded = {}
    if any(isinstance(system, Prompted) for system in systems):
        worded = {prompt.name: {"text": prompt.template, "hash": prompt.hash} for prompt in prompts}
        message = "The prompts are not in the paper's words."
        if any(isinstance(system, Cascade) for system in systems):
            message += " A cascade reads about a clip, and is a stand-in for a speech LLM."
        findings.append(Finding("not_comparable", "warning", home, message))
    corpora = [material.provenance() for material in materials]
    facts: dict[str, Any] = {"corpus": corpora[0], "evaluated": corpora, "prompts": worded}
    facts["systems"] = {system.name: system.provenance() for system in systems}
    return record_of("voxemo", [*parts, Part(findings=findings, provenance=facts)], parameters)
