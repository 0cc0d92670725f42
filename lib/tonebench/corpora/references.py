"""Questions with their true replies: a plain table, or EMOVA's own test set."""

import ast
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from tonebench.cache import hash_of
from tonebench.corpora import columns, huggingface, own_table
from tonebench.corpora.catalogue import CatalogueEntry
from tonebench.corpora.corpus import is_synthetic, join_group_spellings
from tonebench.corpora.files import audio_files, by_stem, is_clutter
from tonebench.errors import InputError
from tonebench.folders import expand_user
from tonebench.records import Finding
from tonebench.tables import Table, read_table
from tonebench.tables.documents import extract_json_object
from tonebench.tables.text import to_numbers
from tonebench.wording import count, listing, well_formed

# The fields of a reply, and the keys that EMOVA's JSON has for some of them.
FIELDS = ("text", "audio", "video", "emotion", "pitch", "heard", "text_from_text", "voice")
EMOVA_FIELDS = {
    "heard": "user question text",
    "text": "assistant response text",
    "emotion": "assistant response emotion",
    "pitch": "assistant response pitch",
}
# The columns that tables of references and of replies share, with the other names that they go by.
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
    "conversations": ["conversations.value"],  # EMOVA's question and reply, in one cell
    "synthetic": [],
}
_FILE_COLUMNS = ("question_audio", "image", "audio", "video")
_PARSE_ERRORS = (
    ValueError,
    SyntaxError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
    MemoryError,
)


@dataclass(frozen=True, eq=False, repr=False)
class References:
    """The items that a dialogue system is asked, with the replies that they really got.

    Attributes:
        name: What findings and reports call the set.
        turns: A row for each turn, as `arrange_turns` gives them.
        is_emova: Whether the source is in the format of EMOVA's test set.
        entry: The catalogue's entry, for a published corpus.
        chosen: The ids to score, or None for all. The other turns are only history.
        findings: What reading them brought up, such as spellings that were joined.
    """

    name: str
    turns: pd.DataFrame
    is_emova: bool = False
    entry: CatalogueEntry | None = None
    chosen: frozenset[str] | None = None
    findings: tuple[Finding, ...] = ()

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The turns to score."""
        if self.chosen is None:
            return self.turns
        return self.turns[self.turns["id"].isin(self.chosen)].reset_index(drop=True)

    def __repr__(self) -> str:
        return f"{self.name}: {count(len(self.rows), 'item')}"

    def has(self, column: str) -> bool:
        """Tell whether any turn to score has a value in the column."""
        return bool(self.rows[column].ne("").any())

    @property
    def grouped_by(self) -> str:
        """The unit of independence."""
        return "dialogue" if self.has("dialogue") else "item"

    def provenance(self) -> dict[str, object]:
        """Describe the turns to score for results.json, with a hash of what they hold."""
        licence = None
        credit = None
        if self.entry:
            licence = self.entry.licence
            credit = self.entry.credit
        elif self.is_emova:
            licence = "see its source"
            credit = "EMOVA, arXiv:2409.18042"
        content = self.rows[["id", "question", "text", "emotion", "pitch"]].to_numpy().tolist()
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


def as_source(source: object) -> Path | pd.DataFrame:
    """Check that a user gave a DataFrame or a path for a table, and expand `~` in a path."""
    if isinstance(source, str | os.PathLike):
        return expand_user(source)
    if isinstance(source, pd.DataFrame):
        return source
    raise InputError(f"A table is a file or a DataFrame, not a {type(source).__name__}.")


def read_references(source: object, with_images: bool = False) -> References:
    """Read the questions with their true replies.

    Args:
        source: A file or DataFrame with `id`, `question` and `text`, or EMOVA's test set, which may
            be a folder of Parquet shards.
        with_images: Whether to copy the pictures inside a Parquet file into the cache, as systems
            that run live need.

    Returns:
        The items, with a row for each in `.rows`.

    Example:
        ```python
        items = emova.read_references("questions.csv")
        ```
    """
    source = as_source(source)
    name, parts = _name_and_parts(source)
    tables = [read_table(part, _COLUMNS, name="The references") for part in parts]
    rows = pd.concat(
        _read_rows(table, part, with_images) for table, part in zip(tables, parts, strict=True)
    )
    repeated = rows["id"][rows["id"].duplicated()]
    if len(repeated):
        raise InputError(f"{source} has the id {repeated.iloc[0]!r} in two files.")
    rows, findings = join_group_spellings(name, rows)
    is_emova = "conversations" in tables[0].rows
    return References(name, arrange_turns(rows), is_emova, findings=tuple(findings))


def _name_and_parts(source: Path | pd.DataFrame) -> tuple[str, list[Path | pd.DataFrame]]:
    """Return the name of a set of references, and the tables that it is made of."""
    if not isinstance(source, Path):
        return "references", [source]
    if not os.path.isdir(source):  # noqa: PTH112 - never raises
        return source.stem, [source]
    shards = [path for path in sorted(source.glob("*.parquet")) if not is_clutter(path.name)]
    if not shards:
        raise InputError(f"{source} holds no Parquet files. Name the table of references.")
    return source.resolve().name, shards


def arrange_turns(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort turns by id, and give them every column, with "" for what is not known.

    Two are added. `group` is the dialogue, or else the item itself. `position` is the order in
    time: that of `turn`, and otherwise the one in which the rows came.
    """
    names = [name for name in _COLUMNS if name != "conversations"]
    rows = rows.reindex(columns=names, fill_value="").reset_index(drop=True)
    turn_numbers, _ = to_numbers(rows["turn"].astype("str"))
    position = pd.Series(turn_numbers).fillna(-1).rank(method="first")
    group = rows["dialogue"].where(rows["dialogue"] != "", "item " + rows["id"])
    return rows.assign(group=group, position=position).sort_values("id", ignore_index=True)


def _read_rows(table: Table, source: Path | pd.DataFrame, with_images: bool) -> pd.DataFrame:
    """Return one table's references, with EMOVA's replies unpacked and whole paths to files."""
    table.require("id")
    table.refuse(table.rows["id"] == "", "no id. Fill it in, or remove the row.")
    rows = table.rows.reindex(columns=list(_COLUMNS), fill_value="")
    if "conversations" in table.rows:
        replies = rows["conversations"].map(_true_reply)
        table.refuse(replies.isna(), "the second turn of conversations is not EMOVA's JSON reply.")
        for field, key in EMOVA_FIELDS.items():
            column = "question" if field == "heard" else field
            rows[column] = [well_formed(str(reply.get(key) or "")).strip() for reply in replies]

    def resolve(cell: str) -> str:
        return own_table.resolve_path(cell, table.folder) if cell else ""

    for column in _FILE_COLUMNS:
        rows[column] = rows[column].map(resolve)
    if with_images and isinstance(source, Path) and huggingface.has_bytes(source, "image"):
        images = pd.Series(list(huggingface.extract_files(source, "image")), dtype="str")
        rows["image"] = images.to_numpy()[rows.index - 1]  # a table numbers its rows from 1
    rows, _ = columns.without_repeats(table, rows.drop(columns="conversations"), "values")
    return rows


def _true_reply(cell: str) -> Mapping[str, object] | None:
    """Return the JSON reply that is the second turn of one of EMOVA's conversations, or None.

    The table reader gives a list as JSON, with each mapping in it as Python prints it.
    """
    try:
        turns = json.loads(cell) if cell.startswith(('["', '[{"')) else ast.literal_eval(cell)
        turn = turns[1]
        if isinstance(turn, str) and turn.startswith("{'"):
            turn = ast.literal_eval(turn)
        reply = extract_json_object(turn["value"] if isinstance(turn, dict) else turn)
    except _PARSE_ERRORS:
        return None
    return reply if reply and EMOVA_FIELDS["text"] in reply else None


def from_emova(text: str) -> dict[str, str]:
    """Parse a system's reply in EMOVA's JSON into its fields and a `status`."""
    reply = extract_json_object(text) or {}
    if not isinstance(reply.get(EMOVA_FIELDS["text"]), str):
        return {"status": "unparsed" if text.strip() else "missing"}
    fields = {}
    for field, key in EMOVA_FIELDS.items():
        value = reply.get(key)
        if isinstance(value, str):
            fields[field] = well_formed(value).strip()
    return fields | {"status": "ok"}


def audio_by_id(folder: str | os.PathLike[str], ids: pd.Series) -> pd.Series:
    """Return the audio file under a folder that is named after each id, or ""."""
    path = expand_user(folder)
    if not os.path.isdir(path):  # noqa: PTH112 - never raises
        raise InputError(f"{folder} is not a folder of audio.")
    files = by_stem(audio_files(path.absolute()))
    for item in ids:
        if len({file.parent for file in files.get(item, [])}) > 1:
            raise InputError(
                f"The audio of {item!r} could be any of {listing(files[item], limit=3)}."
            )
    audio = ids.map(lambda item: str(files[item][0]) if item in files else "")
    if not audio.any():
        raise InputError(
            f"No audio file in {folder} is named after an id, such as {ids.iloc[0]}.wav."
        )
    return audio
