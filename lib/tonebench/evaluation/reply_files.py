"""A spoken assistant's replies: a plain table, or EMOVA's prediction files."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from tonebench.corpora import columns, own_table
from tonebench.corpora.references import (
    EMOVA_FIELDS,
    FIELDS,
    SHARED_COLUMNS,
    as_source,
    audio_by_id,
    from_emova,
)
from tonebench.errors import InputError
from tonebench.evaluation.prediction_files import MAX_SYSTEMS
from tonebench.evaluation.sources import named_sources, on_disk
from tonebench.records import without_paths
from tonebench.tables import Table, map_distinct, read_table
from tonebench.wording import listing

_COLUMNS = SHARED_COLUMNS | {
    "system": ["model"],
    "text": ["reply", "response", "answer"],
    "pred": ["prediction"],
    "heard": [],
    "text_from_text": [],
    "voice": ["speaker"],
    "rating": ["human rating"],
}


def read_spoken(sources: Any, written: Any = None, audio: Any = None) -> dict[str, pd.DataFrame]:
    """By system: `id`, `status`, `rating`, and those of `FIELDS` that it gives.

    `written` holds plain replies to the written questions, and `audio` files named by id.
    """
    systems = dict(_systems(sources))
    if written is not None:
        for name, rows in (given := dict(_systems(written, plain=True))).items():
            name = next(iter(systems)) if len(systems) == len(given) == 1 else name
            if sources is not None and name not in systems:
                raise InputError(
                    f"The written replies are of {name!r}, and the replies of "
                    f"{listing(systems)}. Write NAME=FILE."
                )
            rows = rows.filter(["id", "text"]).rename(columns={"text": "text_from_text"})
            before = systems.get(name, rows[["id"]].assign(status="ok")).drop(
                columns="text_from_text", errors="ignore"
            )
            systems[name] = before.merge(rows, "outer", on="id").fillna({"status": "missing"})
    if audio is not None:
        for name, rows in systems.items():
            own = Path(os.path.expanduser(audio), name)  # noqa: PTH111 - never raises
            if not own.is_dir() and len(systems) > 1:
                raise InputError(
                    f"With several systems, {audio} needs a folder for each, and lacks {name}."
                )
            systems[name] = rows.assign(
                audio=audio_by_id(own if own.is_dir() else audio, rows["id"])
            )
    return systems


def _systems(sources: Any, plain: bool = False) -> Iterator[tuple[str, pd.DataFrame]]:
    taken: list[str] = []
    for given, source in [] if sources is None else named_sources(sources, on_disk):
        path = as_source(source)
        table = read_table(path, _COLUMNS, name="The replies")
        table.require("id")
        table.refuse(table.rows["id"] == "", "no id. Fill it in, or remove the row.")
        rows, name = (
            _rows(table, plain),
            given or ("replies" if isinstance(path, pd.DataFrame) else path.stem),
        )
        names = table.rows.get("system", pd.Series("", rows.index))
        names = map_distinct(names, lambda text, name=name: without_paths(text) or name)  # type: ignore[misc]
        for system, own in rows.groupby(names, sort=False):
            system = given if given and names.nunique() == 1 else system
            if system in taken or len(taken) == MAX_SYSTEMS:
                raise InputError(
                    f"Two systems are named {system!r}, or there are over {MAX_SYSTEMS}. "
                    "Write NAME=FILE."
                )
            taken.append(system)
            own = columns.without_repeats(table, own, "replies")[0]
            unused = [
                c
                for c in FIELDS
                if c in own and own[c].eq("").all() and own["status"].eq("ok").all()
            ]
            yield system, own.drop(columns=unused)


def _rows(table: Table, plain: bool) -> pd.DataFrame:
    cells = table.rows
    rows = cells.filter(["id", *FIELDS]).assign(status="ok")
    said = cells.get("pred", cells.get("text"))
    nested = {
        field: name
        for field, key in EMOVA_FIELDS.items()
        for name in cells
        if name.rpartition(".")[2] == key
    }
    if nested:  # the object itself, where EMOVA has a string
        rows = rows.assign(**{field: cells[name] for field, name in nested.items()})
    elif said is not None and said.str.contains(EMOVA_FIELDS["text"], regex=False).any():
        parsed = pd.DataFrame(list(map(from_emova, said)), cells.index)
        rows = rows.assign(**parsed.reindex(columns=[*EMOVA_FIELDS, "status"]).fillna(""))
    elif said is not None:
        rows["text"] = said
    if rows.columns.intersection(["text"] if plain else FIELDS).empty:
        table.require(*(["text"] if plain else ["text", "audio", "video", "pred"]))
    for kind in rows.columns.intersection(["audio", "video"]):
        rows[kind] = rows[kind].map(
            lambda cell: cell and own_table.resolve_path(cell, table.folder)
        )
    return rows.assign(rating=table.numbers("rating")) if "rating" in cells else rows
