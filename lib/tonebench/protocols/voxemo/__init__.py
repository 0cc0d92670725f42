"""The steps of VoxEmo's protocol, which `notebooks/voxemo.ipynb` joins.

It asks language models for each clip's label with several prompts, and scores each prompt and their
ensemble. The examples build on each other, in the notebook's order.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from tonebench.corpora.alignment import align
from tonebench.errors import InputError
from tonebench.evaluation.recording import record_run, record_systems
from tonebench.evaluation.sources import Corpora
from tonebench.evaluation.transfer import evaluate_transfer
from tonebench.protocols.voxemo.predicting import predict
from tonebench.protocols.voxemo.replies import ReplySource, ReplyTable, read_replies
from tonebench.protocols.voxemo.samples import SampledCorpus, audit, load
from tonebench.protocols.voxemo.scoring import against_listeners, score
from tonebench.records import Finding, Record
from tonebench.systems import registry
from tonebench.systems.cascade import Cascade
from tonebench.systems.prompted import Prompted
from tonebench.systems.prompts import Prompt, read_prompts
from tonebench.systems.registry import Systems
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

_CASCADE = "cascade:HuggingFaceTB/SmolLM2-135M-Instruct"
_PROBE = "probe:openai/whisper-tiny"
_DEMO_CLIPS = 8
_DEMO_TOKENS = 24


def defaults(
    corpora: Corpora, systems: Systems | None, limit: int | None, replies: ReplySource | None
) -> tuple[Systems | None, int | None]:
    """With neither systems nor replies, choose a cascade that any laptop runs, and a probe.

    Args:
        corpora: As for `load`. On the demo, the chosen systems get few clips and short replies.
        systems: As for `open_systems`.
        limit: As for `audit`.
        replies: As for `read_replies`.

    Returns:
        The systems and the limit.

    Example:
        ```python
        systems, limit = voxemo.defaults("demo", None, None, None)
        ```
    """
    if systems is not None or replies is not None:
        return systems, limit
    if isinstance(corpora, list | str) and corpora in ("demo", ["demo"]):
        return [f"{_CASCADE}+tokens={_DEMO_TOKENS}", _PROBE], limit or _DEMO_CLIPS
    return [_CASCADE, _PROBE], limit


def open_systems(systems: Systems | None) -> list[System]:
    """Open the systems that are to be evaluated. No weights are loaded yet.

    Args:
        systems: One system such as `llm:MODEL`, a list of them, or a mapping from names to them.
            There may be none, if only replies from elsewhere are scored.

    Returns:
        The systems, in the order given.

    Example:
        ```python
        systems = voxemo.open_systems(systems)
        ```
    """
    return registry.open_systems(systems) if systems else []


def across_corpora(
    systems: Sequence[System], materials: Sequence[SampledCorpus], wanted: bool, *, seed: int = 0
) -> Record:
    """Train each system that learns on each corpus, and test it on each.

    Args:
        systems: What `open_systems` returns.
        materials: What `audit` returns.
        wanted: Whether to do it at all.
        seed: The seed of the folds and of every fit.

    Returns:
        The scores of each pair of corpora over the classes that all share, or an empty record.

    Example:
        ```python
        matrix = voxemo.across_corpora(systems, samples, len(samples) > 1)
        ```
    """
    if not wanted:
        return Record()
    learners = [system for system in systems if system.learns]
    if not learners or len(materials) < 2:
        raise InputError(
            "cross_corpus needs two corpora, and a system that learns, such as llm:MODEL+lora."
        )
    first, *others = materials
    assert first.audit
    aligned = align(first.audit, [sample.corpus for sample in others], seed, skip_unreadable=True)
    test_ids = {sample.corpus.name: set(sample.clips["id"]) for sample in materials}
    matrix = evaluate_transfer(
        learners, aligned, seed, both_ways=True, home_slice="all", test_ids=test_ids
    )
    return replace(matrix, provenance={"transfer": aligned.provenance()})


def record(
    systems: Sequence[System],
    materials: Sequence[SampledCorpus],
    prompts: Sequence[Prompt],
    replies: ReplyTable | None,
    parts: Iterable[Record],
    *,
    parameters: Mapping[str, object],
) -> Record:
    """Gather the steps' results with their findings and provenance.

    Args:
        systems: What `open_systems` returns.
        materials: What `audit` returns.
        prompts: What `read_prompts` returns.
        replies: What `read_replies` returns.
        parts: What `score`, `against_listeners` and `across_corpora` return.
        parameters: The notebook's.

    Returns:
        The record from which `tonebench.Result` makes the report.

    Example:
        ```python
        record = voxemo.record(systems, samples, prompts, replies, [hard, soft], parameters={})
        tonebench.Result(record).save("reports/mine")
        ```
    """
    findings = list(replies.findings) if replies else []
    for sample in materials:
        for system in systems:
            assert sample.audit
            findings += system.findings(sample.audit, sample.clips)

    texts = {}
    if any(isinstance(system, Prompted) for system in systems):
        texts = {prompt.name: {"text": prompt.template, "hash": prompt.hash} for prompt in prompts}
        message = "The prompts are not in the paper's words."
        if any(isinstance(system, Cascade) for system in systems):
            message += " A cascade reads about a clip, and is a stand-in for a speech LLM."
        findings.append(Finding("not_comparable", "warning", materials[0].corpus.name, message))

    corpora = [sample.provenance() for sample in materials]
    provenance = {"corpus": corpora[0], "evaluated": corpora, "prompts": texts}
    steps = [*parts, Record(findings=findings, provenance=provenance), record_systems(systems)]
    return record_run("voxemo", steps, parameters)
