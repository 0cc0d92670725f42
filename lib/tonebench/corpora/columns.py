"""What users' tables have in common: the usual column names, and one row for an id."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from tonebench.errors import InputError
from tonebench.tables import UNNAMED, Table, name_key, read_table
from tonebench.tables.documents import Pairs, read_pairs
from tonebench.wording import listing, suggestion

# fmt: off
ID = ("clip id", "utterance id", "utt id", "key")
# Taken only where a table has nothing better: "name" or "utterance" may also be a person or words.
VAGUE_ID = (
    "ids", "uid", "clip", "clip name", "utterance", "utt", "name", "stem", "sample", "sample id",
    "segment", "segment id", "audio id", "file id", "recording", "recording id", "item",
)
PATH = (
    "file", "file name", "file path", "fname", "wav", "wav path", "wav file",
    "audio", "audio path", "audio file", "audio filepath", "audio filename", "audio url",
)
DIALOGUE = ("dialogue id", "dialog", "dialog id", "conversation", "conversation id")
_TURN = (
    "turn", "turn id", "turn index", "turn idx", "turn number",
    "utterance index", "utterance idx", "utterance number", "utt idx", "utt index",
)
LABEL = (
    "label", "labels", "emotion", "emotions", "emo", "emotion label", "class", "category",
    "emo class", "discrete",
)
PREDICTION = (
    "predictions", "predicted", "pred", "preds", "y pred", "y hat", "hypothesis",
    "predicted label", "predicted labels", "predicted emotion", "predicted emotions",
    "predicted emo", "predicted class",
    "pred label", "pred labels", "pred emotion", "pred emotions", "pred emo", "pred class",
    "label pred", "emotion pred", "emotion predicted", "prediction label", "model prediction",
)
CONFIDENCE = ("confidence", "conf", "probability", "prob", "score", "max prob", "pred prob")
TRUTH = (
    "true", "truth", "true label", "true labels", "true class", "true emotion", "y true",
    "gold", "gold label", "ground truth", "gt", "actual", "actual label",
)
# fmt: on


def read_required(path: Path, columns: Mapping[str, Sequence[str]]) -> Table:
    """Read a table as `read_table` does, and refuse it unless it has every one of the columns."""
    table = read_table(path, columns)
    for column in columns:
        table.require(column)
    return table


def read_column_names(value: Pairs, option: str, roles: Collection[str]) -> dict[str, str]:
    """Parse the ROLE=NAME pairs with which a user says what each column is."""
    pairs = read_pairs(value, option)
    for role, name in pairs:
        if role not in roles or not name:
            typed = f"{role}={name}" if role else name
            raise InputError(
                f"{option} takes ROLE=NAME, and {typed!r} is not that. "
                f"The roles are: {listing(roles, limit=20)}.{suggestion(role, roles)}"
            )
    return dict(pairs)


def was_used(table: Table, role: str, header: str) -> bool:
    """Tell whether the column with this header is the one that was taken for the role."""
    return role in table.headers and name_key(table.headers[role]) == name_key(header)


def with_id(table: Table) -> Table:
    """Without a path or an id, take a dialogue with its turn, or a vague or an unnamed column."""
    if "path" in table.rows and "id" not in table.rows:
        return table
    table = _with_turn_ids(table)
    if "path" in table.rows:
        return table
    table = table.find("id", VAGUE_ID)
    if "id" in table.rows or UNNAMED not in table.rows or _counts_rows(table.rows[UNNAMED]):
        return table
    return table.find("id", [UNNAMED])


def _with_turn_ids(table: Table) -> Table:
    """Where turns count from the start of each dialogue, name clips as MELD's files are named."""
    rows = table.rows
    dialogues = ["dialogue"] if "dialogue" in rows else table.named(DIALOGUE)
    turns = ["id"] if "id" in rows else table.named(_TURN)
    if not (dialogues and turns):
        return table
    dialogue = rows[dialogues[0]]
    turn = rows[turns[0]]
    if "id" in rows and (turn.is_unique or dialogue.groupby(turn).nunique().max() == 1):
        return table
    table.refuse(dialogue.eq("") | turn.eq(""), "no dialogue or no turn.")
    is_numbered = dialogue.str.fullmatch(r"\d+")
    ids = ("dia" + dialogue + "_utt" + turn).where(is_numbered, dialogue + "_" + turn)
    header = " and ".join(table.headers.get(name, name) for name in (dialogues[0], turns[0]))
    table = replace(table, rows=rows.assign(id=ids), headers=table.headers | {"id": header})
    return table.noting(f"A clip is named by its {header}, as in {ids.iloc[0]}.")


def _counts_rows(column: pd.Series) -> bool:
    """Tell whether a column only counts the rows from 0 or 1, as a written-out index does."""
    numbers = pd.Series(range(len(column)), column.index)
    return any(column.eq((numbers + first).astype("str")).all() for first in (0, 1))


def without_repeats(table: Table, rows: pd.DataFrame, what: str) -> tuple[pd.DataFrame, int]:
    """Return `rows` with each id once, and how many rows were dropped.

    An id whose rows differ is refused, as having "different `what`".
    """
    repeated = rows["id"].duplicated(keep=False).to_numpy()
    if not repeated.any():
        return rows, 0
    ids = rows[repeated].drop_duplicates()["id"]
    clashing = ids[ids.duplicated()]
    if len(clashing):
        clip = clashing.iloc[0]
        raise InputError(
            f"{table.source}, rows {listing(rows.index[rows['id'] == clip])}: clip {clip!r} is "
            f"listed more than once, with different {what}."
        )
    kept = rows.drop_duplicates("id")
    return kept, len(rows) - len(kept)
