"""The steps of DeepDialogue's protocol, which `notebooks/deepdialogue.ipynb` joins."""

from collections.abc import Iterable, Mapping
from typing import Any

from tonebench.about import DEMO
from tonebench.errors import InputError
from tonebench.protocols.deepdialogue.published import ENCODERS, published
from tonebench.protocols.deepdialogue.study import audit
from tonebench.protocols.deepdialogue.subset import Subset, choose
from tonebench.protocols.deepdialogue.targets import baseline, transfer
from tonebench.protocols.deepdialogue.training import Trained, fit, held_out, save_best
from tonebench.protocols.part import Part, record_of
from tonebench.records import Finding, Record
from tonebench.systems.registry import open_systems
from tonebench.systems.system import System

__all__ = [
    "audit",
    "baseline",
    "choose",
    "defaults",
    "fit",
    "held_out",
    "open_probe",
    "open_systems",
    "record",
    "save_best",
    "transfer",
]

_SMALL = "openai/whisper-tiny"


def defaults(subset: Subset, systems: Any, target: Any) -> tuple[Any, Any]:
    """The paper's encoders for DeepDialogue, and otherwise one that a laptop can train."""
    is_demo = subset.corpus.name == "demo"
    if systems is None and subset.folder:
        systems = [f"finetune:{model}" for model in ENCODERS]
    elif systems is None:
        systems = [
            f"probe:{_SMALL}",
            f"finetune:{_SMALL}" + "+epochs=4+rate=1e-4+batch=16" * is_demo,
        ]
    if target is None:
        target = [DEMO / "demo-phone" if is_demo else "ravdess"]
    return systems, target


def open_probe(probe: str) -> System:
    [system] = open_systems([probe])
    if not system.learns:
        raise InputError(f"The probe is trained on the target, and {system.name} does not learn.")
    return system


def record(trained: Trained, parts: Iterable[Part], *, parameters: Mapping[str, Any]) -> Record:
    """Gather the steps' results beside the published figures. `parameters` are the notebook's."""
    figures, findings = published(trained), []
    if differences := figures[1]["differences"]:
        message = "; ".join(differences)
        message = f"{message[0].upper()}{message[1:]}."
        findings.append(
            Finding("not_comparable", "warning", trained.study.audit.corpus.name, message)
        )
    systems = {name: own.system.provenance() for name, own in trained.fitted.items()}
    last = Part(findings=findings, provenance={"systems": systems, "published": figures})
    return record_of("deepdialogue", [*parts, last], parameters)
