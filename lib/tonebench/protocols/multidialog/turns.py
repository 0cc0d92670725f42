"""The turns to reply to, and each system's reply beside the reference's own."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tonebench.cache import hash_file
from tonebench.corpora import multidialog, references
from tonebench.corpora.catalogue import catalogue, corpus_key
from tonebench.corpora.places import find_named, searched_folders
from tonebench.corpora.references import References
from tonebench.errors import InputError
from tonebench.evaluation import exchanges
from tonebench.evaluation.exchanges import Exchanges
from tonebench.keys import REFERENCE
from tonebench.systems.assistant import DIALOGUE_FUNCTIONS, Call, DialogueFunction
from tonebench.systems.registry import open_all
from tonebench.tables.text import to_numbers
from tonebench.wording import listing

_SAID = ("speaker", "text", "audio", "video", "emotion")
_MEDIA = ("audio", "video")


def read_references(
    source: Any,
    split: str = "test_freq",
    *,
    gold_emotion: bool = False,
    dialogues: int | None = None,
    seed: int = 0,
) -> References:
    """MultiDialog by name or folder, or a table. `dialogues` keeps a sample of that many."""
    if isinstance(source, str) and corpus_key(source) == multidialog.NAME:
        source = find_named(source) or Path(source)
        if not source.is_dir():
            where = catalogue()[multidialog.NAME].source
            raise InputError(f"MultiDialog is not in {searched_folders()}. It is at {where}")
    path = references.as_source(source)
    if isinstance(path, Path) and os.path.isdir(path) and multidialog.metadata_in(path):  # noqa: PTH112 - never raises
        found = multidialog.read_turns(path, split)
    else:
        found = references.read_references(source)
    rows = found.rows
    if gold_emotion:
        if found.entry is None:
            raise InputError(
                "gold_emotion chooses among MultiDialog's actors, and this is a table."
            )
        rows = rows[rows["speaker"].isin(multidialog.GOLD_ACTORS)]
    if dialogues is not None:
        if dialogues < 1:
            raise InputError(f"dialogues must be 1 or more, not {dialogues}.")
        drawn = np.random.RandomState(seed).permutation(sorted(set(rows["group"])))[:dialogues]
        rows = rows[rows["group"].isin(drawn)]
    if rows.empty:
        raise InputError(f"{found.name} has no turn to reply to.")
    return replace(found, chosen=frozenset(rows["id"]))


def open_functions(systems: Any) -> list[DialogueFunction]:
    return open_all(systems or [], DIALOGUE_FUNCTIONS)


def _require_an_order(turns: pd.DataFrame) -> None:
    """A turn in the wrong place would show a system what is said later."""
    written = turns["turn"].astype("str")
    is_needed = (written != "").groupby(turns["group"]).transform("any")
    is_needed &= turns["group"].duplicated(keep=False)
    if len(unplaced := turns["id"][is_needed & ~np.isfinite(to_numbers(written)[0])]):
        raise InputError(
            f"The turn of {listing(unplaced)} is not a number, so the history has no order. Number "
            "every turn, or remove that column to use the file's order."
        )


def _histories(items: References) -> dict[str, list[dict[str, Any]]]:
    """What was said before each turn, oldest first. A row's question comes before its reply."""
    _require_an_order(items.turns)
    before: dict[str, list[dict[str, Any]]] = {}
    for _, dialogue in items.turns.sort_values("position").groupby("group"):
        said: list[dict[str, Any]] = []
        for row in dialogue.to_dict("records"):
            if row["question"] or row["question_audio"]:
                asked = {"text": row["question"], "audio": row["question_audio"]}
                said.append({name: asked.get(name) or None for name in _SAID})
            before[row["id"]] = said.copy()
            said.append({name: row[name] or None for name in _SAID})
    return before


def _calls(items: References) -> Iterator[Call]:
    histories = _histories(items)
    hashed = cache(lambda path: hash_file(Path(path)) if path and os.path.isfile(path) else None)  # noqa: PTH113 - never raises

    def make(history: list[dict[str, Any]], function: Callable[..., Any]) -> Any:
        return function([turn.copy() for turn in history])

    for turn in items.rows["id"]:
        content = [said | {kind: hashed(said[kind]) for kind in _MEDIA} for said in histories[turn]]
        yield Call(turn, [turn, content], partial(make, histories[turn]))


def check(
    items: References,
    replies: Mapping[str, pd.DataFrame],
    functions: list[DialogueFunction],
    *,
    shared_turns: bool = False,
    skip_unreadable: bool = False,
) -> Exchanges:
    """Join by id, open every file, and then run the functions. The references are a side too."""
    if not replies and not functions:
        raise InputError("Give replies, or systems to run.")
    exchanges.require_distinct([REFERENCE, *replies, *(function.name for function in functions)])
    if shared_turns:
        shared = frozenset(items.rows["id"]).intersection(*(r["id"] for r in replies.values()))
        if not (items := replace(items, chosen=shared)).chosen:
            raise InputError("No turn has a reply from every system.")
    own = items.rows[["id", "text", *filter(items.has, _MEDIA)]].assign(status="ok")
    true, absent = exchanges.with_media("the references", own, items.name, skip_unreadable)
    absent = [
        replace(f, message=f.message.replace("count as no reply", "are passed over"))
        for f in absent
    ]
    given = exchanges.check(items, replies, skip_unreadable=skip_unreadable)
    answers = {
        f.name: pd.DataFrame(f.replies(_calls(items), len(own))).assign(id=own["id"])
        for f in functions
    }
    live = exchanges.check(items, answers, skip_unreadable=skip_unreadable)
    sides = given.replies | live.replies | {REFERENCE: true}
    return Exchanges(items, sides, absent + given.findings + live.findings)


def modality(rows: pd.DataFrame) -> str:
    if "audio" not in rows:
        return "text"
    return "audio-visual" if "video" in rows else "audio"
