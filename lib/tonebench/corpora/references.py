"""Questions with their true replies: a plain table, or EMOVA's own test set."""

import ast
import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from tonebench.cache import hash_of
from tonebench.corpora import columns, embedded, own_table
from tonebench.corpora.catalogue import CatalogueEntry
from tonebench.corpora.corpus import is_synthetic
from tonebench.corpora.files import audio_files, by_stem, is_clutter
from tonebench.errors import InputError
from tonebench.tables import Table, read_table
from tonebench.tables.documents import extract_json_object
from tonebench.tables.text import to_numbers
from tonebench.wording import count, listing

# Of a reply.
FIELDS = ("text", "audio", "video", "emotion", "pitch", "heard", "text_from_text", "voice")
# EMOVA's names for them.
EMOVA_FIELDS = {
    "heard": "user question text",
    "text": "assistant response text",
    "emotion": "assistant response emotion",
    "pitch": "assistant response pitch",
}
SHARED_COLUMNS = {
    "id": [*columns.ID, "question id", "item", "item id"],
    "audio": ["reply audio", "response audio", "audio path", "wav", "path"],
    "video": ["reply video", "response video", "video path"],
    "emotion": ["reply emotion", "response emotion"],
    "pitch": ["reply pitch", "response pitch"],
}
_COLUMNS = SHARED_COLUMNS | {
    "dialogue": own_table.COLUMNS["dialogue"],
    "turn": ["turn number", "turn index"],
    "speaker": ["actor", "speaker id"],
    "question": ["question text", "prompt", "query"],
    "question_audio": [],
    "image": ["image path"],
    "text": ["reference", "answer", "reply", "response"],
    "language": ["lang"],
    "conversations": ["conversations.value"],
    "synthetic": [],
}
_FILES = ("question_audio", "image", "audio", "video")


@dataclass(frozen=True, eq=False, repr=False)
class References:
    """`turns` has every column, with "" for what is not known, `group`, and `position` in time."""

    name: str
    turns: pd.DataFrame
    is_emova: bool = False
    entry: CatalogueEntry | None = None
    chosen: frozenset[str] | None = None  # the ids to score, if not all; the rest are history

    @cached_property
    def rows(self) -> pd.DataFrame:
        if self.chosen is None:
            return self.turns
        return self.turns[self.turns["id"].isin(self.chosen)].reset_index(drop=True)

    def __repr__(self) -> str:
        return f"{self.name}: {count(len(self.rows), 'item')}"

    def has(self, column: str) -> bool:
        return bool(self.rows[column].ne("").any())

    @property
    def grouped_by(self) -> str:
        return "dialogue" if self.has("dialogue") else "item"

    def provenance(self) -> dict[str, Any]:
        content = self.rows[["id", "question", "text", "emotion", "pitch"]].to_numpy().tolist()
        source = ("see its source", "EMOVA, arXiv:2409.18042") if self.is_emova else (None, None)
        licence, credit = (self.entry.licence, self.entry.credit) if self.entry else source
        return {
            "name": self.name,
            "title": self.name,
            "synthetic": is_synthetic(self.rows),
            "items": len(self.rows),
            "groups": self.rows["group"].nunique(),
            "grouped_by": self.grouped_by,
            "licence": licence,
            "credit": credit,
            "hash": hash_of(content),
        }


def from_emova(text: str) -> dict[str, str]:
    """The fields of a reply in EMOVA's JSON, with its `status`."""
    found = extract_json_object(text) or {}
    if not isinstance(found.get(EMOVA_FIELDS["text"]), str):
        return {"status": "unparsed" if text.strip() else "missing"}
    fields = {name: found.get(key) for name, key in EMOVA_FIELDS.items()}
    return {name: v.strip() for name, v in fields.items() if isinstance(v, str)} | {"status": "ok"}


def as_source(source: Any) -> Path | pd.DataFrame:
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        raise InputError(f"A table is a file or a DataFrame, not a {type(source).__name__}.")
    return source if isinstance(source, pd.DataFrame) else Path(os.path.expanduser(source))  # noqa: PTH111 - never raises


def read_references(source: Any, with_images: bool = False) -> References:
    """A file, a DataFrame, or a folder of Parquet shards."""
    sources, name = [path := as_source(source)], "references"
    if isinstance(path, Path) and os.path.isdir(path):  # noqa: PTH112 - never raises
        sources, name = (
            [p for p in sorted(path.glob("*.parquet")) if not is_clutter(p.name)],
            path.resolve().name,
        )
        if not sources:
            raise InputError(f"{path} holds no Parquet files. Name the table of references.")
    elif isinstance(path, Path):
        name = path.stem
    tables = [read_table(own, _COLUMNS, name="The references") for own in sources]
    rows = pd.concat(
        _rows(table, own, with_images) for table, own in zip(tables, sources, strict=True)
    )
    if (twice := rows["id"].duplicated()).any():
        raise InputError(f"{path} has the id {rows['id'][twice].iloc[0]!r} in two files.")
    return References(name, arrange_turns(rows), "conversations" in tables[0].rows)


def arrange_turns(rows: pd.DataFrame) -> pd.DataFrame:
    """By id. Their order in time is that of `turn`, and otherwise the one in which they came."""
    rows = rows.reindex(columns=[c for c in _COLUMNS if c != "conversations"], fill_value="")
    rows = rows.reset_index(drop=True)
    in_time = pd.Series(to_numbers(rows["turn"].astype("str"))[0]).fillna(-1).rank(method="first")
    group = rows["dialogue"].where(rows["dialogue"] != "", "item " + rows["id"])
    return rows.assign(group=group, position=in_time).sort_values("id", ignore_index=True)


def _rows(table: Table, source: Path | pd.DataFrame, with_images: bool) -> pd.DataFrame:
    table.require("id")
    table.refuse(table.rows["id"] == "", "no id. Fill it in, or remove the row.")
    rows = table.rows.reindex(columns=list(_COLUMNS), fill_value="")
    if "conversations" in table.rows:
        replies = rows["conversations"].map(_true_reply)
        table.refuse(replies.isna(), "the second turn of conversations is not EMOVA's JSON reply.")
        for column, key in EMOVA_FIELDS.items():
            values = [str(reply.get(key) or "").strip() for reply in replies]
            rows[column.replace("heard", "question")] = values
    for column in _FILES:
        rows[column] = rows[column].map(lambda cell: cell and own_table.resolve(cell, table.folder))
    if with_images and isinstance(source, Path) and embedded.has_bytes(source, "image"):
        rows["image"] = pd.Series(
            list(embedded.extracted(source, "image")), dtype="str"
        ).to_numpy()[rows.index - 1]
    return columns.without_repeats(table, rows.drop(columns="conversations"), "values")[0]


def _true_reply(cell: str) -> dict[str, Any] | None:
    """The table reader gives a list as JSON, with each mapping in it as Python prints it."""
    try:
        turns = json.loads(cell) if cell.startswith(('["', '[{"')) else ast.literal_eval(cell)
        turn = turns[1]
        turn = ast.literal_eval(turn) if isinstance(turn, str) and turn.startswith("{'") else turn
        reply = extract_json_object(turn["value"] if isinstance(turn, dict) else turn)
    except (
        ValueError,
        SyntaxError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        MemoryError,
    ):
        return None
    return reply if reply and EMOVA_FIELDS["text"] in reply else None


def audio_by_id(folder: str | os.PathLike[str], ids: pd.Series) -> pd.Series:
    """The file that is named after each id, or ""."""
    if not os.path.isdir(path := Path(os.path.expanduser(folder))):  # noqa: PTH111, PTH112 - never raise
        raise InputError(f"{folder} is not a folder of audio.")
    files = by_stem(audio_files(path.absolute()))
    for item in ids:
        if len({file.parent for file in files.get(item, [])}) > 1:
            raise InputError(
                f"The audio of {item!r} could be any of {listing(files[item], limit=3)}."
            )
    if not (found := ids.map(lambda item: str(files[item][0]) if item in files else "")).any():
        raise InputError(
            f"No audio file in {folder} is named after an id, such as {ids.iloc[0]}.wav."
        )
    return found
