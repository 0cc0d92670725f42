"""The steps of DeepDialogue's protocol, which `notebooks/deepdialogue.ipynb` joins.

It trains on one corpus, and tests there and on other corpora, the targets. The examples build on
each other, in the notebook's order.
"""

from collections.abc import Iterable, Iterator, Mapping

from tonebench.about import DEMO
from tonebench.corpora import deepdialogue as native
from tonebench.errors import InputError
from tonebench.evaluation.recording import record_run, record_systems
from tonebench.evaluation.sources import Corpora
from tonebench.protocols.deepdialogue.data import audit, is_published
from tonebench.protocols.deepdialogue.subset import Subset, choose
from tonebench.protocols.deepdialogue.training import (
    TrainedSystems,
    baseline,
    fit,
    held_out,
    save_best,
    transfer,
)
from tonebench.records import Finding, Record
from tonebench.systems.finetune import DEFAULT_SETTINGS
from tonebench.systems.registry import Systems, open_systems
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

_ENCODERS = ("facebook/wav2vec2-base", "microsoft/wavlm-base-plus", "facebook/hubert-base-ls960")
_SMALL_ENCODER = "openai/whisper-tiny"
_RAVDESS_CLASSES = 8
_RAVDESS_NORMAL_CLIPS = 768


def defaults(
    subset: Subset, systems: Systems | None, target: Corpora | None
) -> tuple[Systems, Corpora]:
    """Fill in the systems and the target, where they are None.

    Args:
        subset: What `choose` returns.
        systems: By default, the paper's encoders for DeepDialogue, and otherwise one that a laptop
            can train.
        target: By default RAVDESS, or for the demo a second synthetic corpus.

    Returns:
        The systems and the target.

    Example:
        ```python
        systems, target = deepdialogue.defaults(subset, ["acoustic"], None)
        ```
    """
    is_demo = subset.corpus.name == "demo"
    if systems is None and subset.folder:
        systems = [f"finetune:{model}" for model in _ENCODERS]
    elif systems is None:
        schedule = "+epochs=4+rate=1e-4+batch=16" if is_demo else ""
        systems = [f"probe:{_SMALL_ENCODER}", f"finetune:{_SMALL_ENCODER}{schedule}"]
    if target is None:
        target = [DEMO / "demo-phone" if is_demo else "ravdess"]
    return systems, target


def open_probe(probe: str) -> System:
    """Open the system that `baseline` trains on each target.

    Args:
        probe: Any system that learns.

    Returns:
        The system, with no weights loaded yet.

    Example:
        ```python
        probe = deepdialogue.open_probe("probe:openai/whisper-tiny")
        ```
    """
    [system] = open_systems([probe])
    if not system.learns:
        raise InputError(f"The probe is trained on the target, and {system.name} does not learn.")
    return system


def record(
    trained: TrainedSystems, parts: Iterable[Record], *, parameters: Mapping[str, object]
) -> Record:
    """Gather the steps' results beside the paper's, with what keeps the two from being comparable.

    Args:
        trained: What `fit` returns.
        parts: What `held_out`, `transfer` and `baseline` return.
        parameters: The notebook's.

    Returns:
        The record from which `tonebench.Result` makes the report.

    Example:
        ```python
        record = deepdialogue.record(trained, [held_out, zero_shot, baseline], parameters={})
        tonebench.Result(record).save("reports/mine")
        ```
    """
    steps = [*parts, record_systems(trained.evaluation.systems), _published(trained)]
    return record_run("deepdialogue", steps, parameters)


def _published(trained: TrainedSystems) -> Record:
    """Record the accuracies of Koudounas et al. 2025. The first is given there as about 90%."""
    in_training = list(_training_differences(trained))
    in_target = list(_target_differences(trained))
    in_probe = [*in_target, "the paper's folds are unknown"]
    figures = [
        {"figure": "held_out", "value": 0.90, "differences": in_training},
        {"figure": "zero_shot", "value": 0.566, "differences": in_training + in_target},
        {"figure": "probe", "value": 0.653, "differences": in_probe},
    ]
    findings = []
    if reasons := "; ".join(in_training + in_target):
        message = f"{reasons[0].upper()}{reasons[1:]}."
        findings = [Finding("not_comparable", "warning", trained.data.audit.corpus.name, message)]
    return Record(findings=findings, provenance={"published": figures})


def _training_differences(trained: TrainedSystems) -> Iterator[str]:
    subset = trained.data.subset
    if subset.corpus.name != native.NAME or not subset.folder:
        yield f"the training corpus is {subset.corpus.title}, in place of DeepDialogue"
    elif not subset.is_official or len(trained.data.audit.clips) < len(subset.corpus.clips):
        yield "the turns are not those of the authors' lists"

    system = trained.best.system.provenance()
    settings = system.get("settings")
    if system.get("model") not in _ENCODERS or not isinstance(settings, dict):
        yield "the system is not one of the paper's three fine-tuned encoders"
    elif settings | {"accumulate": 1} != DEFAULT_SETTINGS:
        yield "the training settings are not the paper's"


def _target_differences(trained: TrainedSystems) -> Iterator[str]:
    targets = [pair.corpora[1] for pair in trained.data.targets]
    ravdess = next((target for target in targets if is_published(target, "ravdess")), None)
    if ravdess is None:
        yield "the target is not RAVDESS"
        return
    classes = ravdess.clips["label"].nunique()
    if classes < _RAVDESS_CLASSES:
        yield f"{classes} of RAVDESS's {_RAVDESS_CLASSES} classes are shared"
    elif ravdess.clips["intensity"].eq("normal").sum() != _RAVDESS_NORMAL_CLIPS:
        yield "this copy of RAVDESS is not whole"
