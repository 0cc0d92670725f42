"""Reading dialogue systems' replies from a plain table, or from EMOVA's prediction files."""

import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import pandas as pd

from tonebench.corpora.columns import without_repeats
from tonebench.corpora.own_table import resolve_path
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
from tonebench.folders import expand_user
from tonebench.records import without_paths
from tonebench.tables import Table, map_distinct, read_table
from tonebench.wording import listing

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame
ReplySources: TypeAlias = TableSource | Sequence[TableSource] | Mapping[str, TableSource] | None

_COLUMNS = SHARED_COLUMNS | {
    "system": ["model"],
    "text": ["reply", "response", "answer"],
    "pred": ["prediction"],
    "heard": [],
    "text_from_text": [],
    "voice": ["speaker"],
    "rating": ["human rating"],
}


def read_replies(
    sources: ReplySources,
    written: ReplySources = None,
    audio: str | os.PathLike[str] | None = None,
) -> dict[str, pd.DataFrame]:
    """Read the replies that systems have already given. No audio or video is opened yet.

    Args:
        sources: Files or DataFrames: one, a list, a mapping from systems' names, or None. Each has
            an `id` column, and may have a `system` column.
        written: In the same forms, the plain text of replies to the written questions.
        audio: A folder of spoken replies named by id, with a subfolder for each of several systems.

    Returns:
        A table for each system: `id`, `status`, and the fields that it gives, such as `text`,
        `audio`, `video`, `emotion` and `rating`.

    Example:
        ```python
        tables = emova.read_replies(["mine=replies.csv"])
        ```
    """
    systems = _read_systems(sources)
    from_text = _read_systems(written, needs_text=True)
    if len(systems) == len(from_text) == 1:  # they are of one system, whatever their names
        from_text = dict(zip(systems, from_text.values(), strict=True))
    for name, rows in from_text.items():
        if sources is not None and name not in systems:
            raise InputError(
                f"The written replies are of {name!r}, and the replies of "
                f"{listing(systems)}. Write NAME=FILE."
            )
        texts = rows.filter(["id", "text"]).rename(columns={"text": "text_from_text"})
        spoken = systems.get(name, rows[["id"]].assign(status="ok"))
        spoken = spoken.drop(columns="text_from_text", errors="ignore")
        systems[name] = spoken.merge(texts, "outer", on="id").fillna({"status": "missing"})
    if audio is None:
        return systems
    for name, rows in systems.items():
        subfolder = expand_user(audio) / name
        if not subfolder.is_dir() and len(systems) > 1:
            raise InputError(
                f"With several systems, {audio} needs a folder for each, and lacks {name}."
            )
        folder = subfolder if subfolder.is_dir() else audio
        systems[name] = rows.assign(audio=audio_by_id(folder, rows["id"]))
    return systems


def _read_systems(sources: ReplySources, needs_text: bool = False) -> dict[str, pd.DataFrame]:
    systems: dict[str, pd.DataFrame] = {}
    if sources is None:
        return systems
    for name, source in named_sources(sources, on_disk):
        source = as_source(source)
        table = read_table(source, _COLUMNS, name="The replies")
        rows = _read_rows(table, needs_text)
        stem = "replies" if isinstance(source, pd.DataFrame) else source.stem
        names = table.rows.get("system", pd.Series("", rows.index))
        names = map_distinct(names, without_paths).replace("", name or stem)
        for system, replies in rows.groupby(names, sort=False):
            if name and names.nunique() == 1:
                system = name
            if system in systems or len(systems) == MAX_SYSTEMS:
                raise InputError(
                    f"Two systems are named {system!r}, or there are over {MAX_SYSTEMS}. "
                    "Write NAME=FILE."
                )
            replies, _ = without_repeats(table, replies, "replies")
            if replies["status"].eq("ok").all():  # an empty column is then another system's
                fields = replies.columns.intersection(FIELDS)
                replies = replies.drop(columns=[f for f in fields if replies[f].eq("").all()])
            systems[system] = replies
    return systems


def _read_rows(table: Table, needs_text: bool) -> pd.DataFrame:
    """Return a table's replies, with EMOVA's JSON unpacked and whole paths to files."""
    cells = table.rows
    table.require("id")
    table.refuse(cells["id"] == "", "no id. Fill it in, or remove the row.")
    rows = cells.filter(["id", *FIELDS]).assign(status="ok")
    text = cells.get("pred", cells.get("text"))
    # A file may hold EMOVA's object itself, and not a string of its JSON. Columns then end in keys.
    by_key = {name.rpartition(".")[2]: cells[name] for name in cells}
    nested = {field: by_key[key] for field, key in EMOVA_FIELDS.items() if key in by_key}
    if nested:
        rows = rows.assign(**nested)
    elif text is not None and text.str.contains(EMOVA_FIELDS["text"], regex=False).any():
        parsed = pd.DataFrame(list(map(from_emova, text)), cells.index)
        parsed = parsed.reindex(columns=[*EMOVA_FIELDS, "status"], fill_value="")
        rows = rows.assign(**parsed.fillna(""))
    elif text is not None:
        rows["text"] = text

    if needs_text and "text" not in rows:
        table.require("text")
    if rows.columns.intersection(FIELDS).empty:
        table.require("text", "audio", "video", "pred")
    for kind in rows.columns.intersection(["audio", "video"]):
        rows[kind] = rows[kind].map(lambda cell: resolve_path(cell, table.folder) if cell else "")
    return rows.assign(rating=table.numbers("rating")) if "rating" in cells else rows
