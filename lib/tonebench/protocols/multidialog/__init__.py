"""The steps of MultiDialog's protocol, which `notebooks/multidialog.ipynb` joins.

The examples build on each other, in the notebook's order.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from tonebench.about import DEMO
from tonebench.cache import hash_file
from tonebench.corpora.catalogue import catalogue, corpus_key
from tonebench.corpora.corpus import is_synthetic
from tonebench.corpora.multidialog import GOLD_ACTORS, NAME, metadata_in, read_turns
from tonebench.corpora.places import find_named, searched_folders
from tonebench.corpora.references import References, as_source
from tonebench.corpora.references import read_references as read_reference_table
from tonebench.errors import InputError
from tonebench.evaluation.replies import (
    Replies,
    match_ids,
    open_media,
    record_replies,
    require_distinct,
)
from tonebench.evaluation.replies import check as check_replies
from tonebench.evaluation.reply_files import TableSource, read_replies
from tonebench.protocols.multidialog.frames import picture
from tonebench.protocols.multidialog.lip_sync import sync
from tonebench.protocols.multidialog.scoring import REFERENCE, systems_of
from tonebench.protocols.multidialog.speech import emotion, voice
from tonebench.protocols.multidialog.text import meaning, transcribe
from tonebench.records import Json, Record, combine
from tonebench.systems.assistant import DIALOGUE_FUNCTIONS, Call, DialogueFunction
from tonebench.systems.registry import Systems, open_all
from tonebench.tables.text import to_numbers
from tonebench.wording import listing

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

_PROTOCOL_MODELS = {
    "asr": "openai/whisper-small",
    "language_model": "microsoft/DialoGPT-medium",
    "speaker_model": "microsoft/wavlm-base-sv",
    "image_model": "inception",
}
_DEMO_MODELS = {
    "asr": "openai/whisper-base",
    "language_model": "distilbert/distilgpt2",
    "speaker_model": "facebook/wav2vec2-base-960h+layer=2",
    "image_model": "facebook/dinov2-small",
}
_TURN_FIELDS = ("speaker", "text", "audio", "video", "emotion")
_MEDIA = ("audio", "video")

_History: TypeAlias = list[dict[str, str | None]]  # the earlier turns, oldest first


def with_defaults(parameters: Mapping[str, object]) -> Json:
    """Fill in the protocol's model wherever none is named.

    Args:
        parameters: The notebook's. Where `references` is `demo`, small models stand in, and the
            demo's replies and recogniser are added unless you name your own.

    Returns:
        The parameters to use.

    Example:
        ```python
        parameters = multidialog.with_defaults({"references": "demo", "asr": None})
        ```
    """
    chosen = {name: value for name, value in parameters.items() if value is not None}
    references = chosen.get("references")
    if not (isinstance(references, str) and references == "demo"):
        return {**parameters, **_PROTOCOL_MODELS, **chosen}
    chosen["references"] = DEMO / "faces" / "demo-faces.csv"
    defaults: dict[str, object] = dict(_DEMO_MODELS)
    if "systems" not in chosen:
        defaults["replies"] = DEMO / "faces" / "replies.csv"
    if "recognizer" not in chosen:
        defaults |= {"recognizer": "acoustic", "recognizer_corpus": "demo"}
    return {**parameters, **defaults, **chosen}


def read_references(
    source: TableSource,
    split: str = "test_freq",
    *,
    gold_emotion: bool = False,
    dialogues: int | None = None,
    seed: int = 0,
) -> References:
    """Read the turns to reply to, with what the real speaker said.

    Args:
        source: `multidialog`, its folder, or a table of `id`, `text`, `audio` and `video`.
        split: Which of MultiDialog's splits to read. A table has none.
        gold_emotion: Whether to keep only the turns of MultiDialog's gold-emotion actors.
        dialogues: How many dialogues to sample, or None for all.
        seed: The seed of that sample.

    Returns:
        The turns to score in `.rows`, and those with all their history in `.turns`.

    Example:
        ```python
        items = multidialog.read_references(parameters["references"])
        ```
    """
    if isinstance(source, str) and corpus_key(source) == NAME:
        source = find_named(source) or Path(source)
        if not source.is_dir():
            home = catalogue()[NAME].source
            raise InputError(f"MultiDialog is not in {searched_folders()}. It is at {home}")
    path = as_source(source)
    if isinstance(path, Path) and os.path.isdir(path) and metadata_in(path):  # noqa: PTH112 - never raises
        references = read_turns(path, split)
    else:
        references = read_reference_table(source)
    rows = references.rows
    if gold_emotion:
        if references.entry is None:
            raise InputError(
                "gold_emotion chooses among MultiDialog's actors, and this is a table."
            )
        rows = rows[rows["speaker"].isin(GOLD_ACTORS)]
    if dialogues is not None:
        if dialogues < 1:
            raise InputError(f"dialogues must be 1 or more, not {dialogues}.")
        drawn = np.random.RandomState(seed).permutation(sorted(set(rows["group"])))[:dialogues]
        rows = rows[rows["group"].isin(drawn)]
    if rows.empty:
        raise InputError(f"{references.name} has no turn to reply to.")
    return replace(references, chosen=frozenset(rows["id"]))


def open_functions(systems: Systems | None) -> list[DialogueFunction]:
    """Open the systems that are to run live. None is called yet.

    Args:
        systems: None, one, a list or a mapping from names. Each is `python:module.function`, or a
            function from the list of earlier turns to a reply.

    Returns:
        The systems, in the order given.

    Example:
        ```python
        functions = multidialog.open_functions({"dull": lambda history: "I see."})
        ```
    """
    return open_all(systems or [], DIALOGUE_FUNCTIONS)


def check(
    items: References,
    replies: Mapping[str, pd.DataFrame],
    functions: list[DialogueFunction],
    *,
    shared_turns: bool = False,
    skip_unreadable: bool = False,
) -> Replies:
    """Join the replies to the turns by id, open every file, and then run the functions.

    Args:
        items: What `read_references` returns.
        replies: What `read_replies` returns.
        functions: What `open_functions` returns.
        shared_turns: Whether to keep only the turns that every table replies to.
        skip_unreadable: Whether to count an unreadable file as no reply, and go on.

    Returns:
        The turns with each system's replies, and with the true ones under `(reference)`.

    Example:
        ```python
        tables = multidialog.read_replies(parameters["replies"])
        turns = multidialog.check(items, tables, functions)
        ```
    """
    if not replies and not functions:
        raise InputError("Give replies, or systems to run.")
    require_distinct([REFERENCE, *replies, *(function.name for function in functions)])
    if shared_turns:
        answered = [match_ids(rows["id"], items) for rows in replies.values()]
        items = replace(items, chosen=frozenset(items.rows["id"]).intersection(*answered))
        if not items.chosen:
            raise InputError("No turn has a reply from every system.")
    true = items.rows[["id", "text", *filter(items.has, _MEDIA)]].assign(status="ok")
    true, findings = open_media(
        "the references", true, items.name, skip_unreadable, if_missing="which are passed over"
    )
    from_files = check_replies(items, replies, skip_unreadable=skip_unreadable)
    tables = {}
    for function in functions:
        rows = function.replies(_calls(items), len(true))
        tables[function.name] = pd.DataFrame(rows).assign(id=true["id"])
    live = check_replies(items, tables, skip_unreadable=skip_unreadable)
    findings += from_files.findings + live.findings
    return Replies(items, from_files.replies | live.replies | {REFERENCE: true}, findings)


def _calls(items: References) -> Iterator[Call]:
    """Yield a call for each turn to reply to, which passes a copy of the turn's history."""

    @cache
    def file_hash(path: str | None) -> str | None:
        return hash_file(Path(path)) if path and os.path.isfile(path) else None  # noqa: PTH113 - never raises

    def invoke(history: _History, function: Callable[..., object]) -> object:
        return function([turn.copy() for turn in history])

    histories = _histories(items.turns)
    for turn_id in items.rows["id"]:
        history = histories[turn_id]
        content = [turn | {kind: file_hash(turn[kind]) for kind in _MEDIA} for turn in history]
        yield Call(turn_id, [turn_id, content], partial(invoke, history))


def _histories(turns: pd.DataFrame) -> dict[str, _History]:
    """List what was said before each turn. A row's question comes before its reply."""
    _require_an_order(turns)
    histories = {}
    for _, dialogue in turns.sort_values("position").groupby("group"):
        history: _History = []
        for row in dialogue.to_dict("records"):
            if row["question"] or row["question_audio"]:
                question = {"text": row["question"], "audio": row["question_audio"]}
                history.append({name: question.get(name) or None for name in _TURN_FIELDS})
            histories[row["id"]] = history.copy()
            history.append({name: row[name] or None for name in _TURN_FIELDS})
    return histories


def _require_an_order(turns: pd.DataFrame) -> None:
    """Refuse a turn without a number, since in the wrong place it would give away later ones."""
    cells = turns["turn"].astype("str")
    numbers, _ = to_numbers(cells)
    is_numbered = (cells != "").groupby(turns["group"]).transform("any")
    has_others = turns["group"].duplicated(keep=False)
    unplaced = turns["id"][is_numbered & has_others & ~np.isfinite(numbers)]
    if len(unplaced):
        raise InputError(
            f"The turn of {listing(unplaced)} is not a number, so the history has no order. Number "
            "every turn, or remove that column to use the file's order."
        )


def record(
    turns: Replies,
    functions: Iterable[DialogueFunction],
    parts: Iterable[Record],
    *,
    parameters: Mapping[str, object],
) -> Record:
    """Gather the run with its findings and provenance.

    Args:
        turns: What `transcribe` returns.
        functions: What `open_functions` returns.
        parts: The records that the other steps return.
        parameters: What `with_defaults` returns. `aggregates_only` leaves out the per-turn rows.

    Returns:
        The record from which `tonebench.Result` makes the report.

    Example:
        ```python
        steps = [transcription, meaning, voice, picture, sync, emotion]
        tonebench.Result(multidialog.record(turns, functions, steps, parameters=parameters))
        ```
    """
    live = {function.name: function.provenance() for function in functions}
    modalities = {name: _modality(turns.replies[name]) for name in systems_of(turns)}
    systems = {name: {"modality": kind, **live.get(name, {})} for name, kind in modalities.items()}
    steps = combine(parts)
    if speaker_model := steps.provenance.get("speaker_model"):
        speaker_model["is_sim"] = speaker_model["model"] == _PROTOCOL_MODELS["speaker_model"]
    departures = " ".join(_departures(turns.references, steps.provenance, parameters))
    findings = [turns.finding("not_comparable", departures)]
    if len(set(modalities.values())) > 1:
        listed = "; ".join(f"{name} is {kind}" for name, kind in modalities.items())
        message = f"Systems of different kinds are compared: {listed}."
        if "text" in modalities.values():
            message += " Only speech has to get through a transcript."
        findings.append(turns.finding("mixed_modalities", message))
    return record_replies("multidialog", turns, systems, steps, findings, parameters)


def _modality(rows: pd.DataFrame) -> str:
    if "audio" not in rows:
        return "text"
    return "audio-visual" if "video" in rows else "audio"


def _departures(
    references: References, provenance: Json, parameters: Mapping[str, object]
) -> Iterator[str]:
    """Say how the run differs from the paper's."""
    if is_synthetic(references.rows):
        yield "The turns and replies are synthetic."
    elif references.entry is None:
        yield "These are not MultiDialog's turns."
    if any(map(parameters.get, ("dialogues", "gold_emotion", "shared_turns"))):
        yield f"This is a subset: {len(references.rows):,} of {len(references.turns):,} turns."
    in_paper = _PROTOCOL_MODELS | {"asr": "the paper's recogniser of Shi et al. 2021"}
    for role, model in in_paper.items():
        if role in provenance and provenance[role]["model"] != model:
            yield f"{provenance[role]['model']} stands in for {model}."
    if "syncnet" in provenance:
        yield f"Faces are found by {provenance['syncnet']['face_detector']}, and not by S3FD."
    yield "The paper does not give its metrics' settings."
