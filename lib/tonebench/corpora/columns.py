"""What users' tables have in common: the usual column names, one row for an id, and times."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.tables import UNNAMED, Table, map_distinct, name_key, read_table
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
    "audio", "audio path", "audio file",
)
LABEL = ("label", "labels", "emotion", "emotions", "emo", "emotion label", "class", "category")
PREDICTION = (
    "predictions", "predicted", "pred", "preds", "y pred", "y hat", "hypothesis",
    "predicted label", "predicted labels", "predicted emotion", "predicted emotions",
    "predicted emo", "predicted class",
    "pred label", "pred labels", "pred emotion", "pred emotions", "pred emo", "pred class",
    "label pred", "emotion pred", "emotion predicted", "prediction label",
)
CONFIDENCE = ("confidence", "conf", "probability", "prob", "score", "max prob", "pred prob")
TRUTH = (
    "true", "truth", "true label", "true labels", "true class", "true emotion", "y true",
    "gold", "gold label", "ground truth", "gt", "actual", "actual label",
)
# fmt: on

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")  # h:mm:ss or m:ss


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


def with_vague_id(table: Table) -> Table:
    """In a table without a path or an id, take a vaguely named or an unnamed column as the id."""
    if "path" in table.rows:
        return table
    table = table.find("id", VAGUE_ID)
    if "id" in table.rows or UNNAMED not in table.rows or _counts_rows(table.rows[UNNAMED]):
        return table
    return table.find("id", [UNNAMED])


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


def read_times(table: Table) -> dict[str, np.ndarray]:
    """Return the `start` and `end` of each row in seconds, or nothing if the table has neither.

    Both are NaN where a row means its whole file. Without an end column, `duration` gives the end.
    """
    times = {name: _read_seconds(table, name) for name in ("start", "end") if name in table.rows}
    if not times:
        return times
    table.require("start")
    if "end" not in times:
        durations = table.named(["duration"])
        if not durations:
            table.require("end", "duration")
        times["end"] = times["start"] + _read_seconds(table, durations[0])
    start = times["start"]
    end = times["end"]
    table.refuse(np.isnan(start) != np.isnan(end), "give both a start and an end, or neither.")
    table.refuse((start < 0) | (end <= start) | np.isinf(end), "the end must come after the start.")
    return times


def _read_seconds(table: Table, column: str) -> np.ndarray:
    cells = map_distinct(table.rows[column], _clock_to_seconds).to_frame()
    return Table(cells, table.source, table.folder).numbers(column)


def _clock_to_seconds(cell: str) -> str:
    """Rewrite a time such as 1:02,5 as 62.5, and leave any other cell as it is."""
    clock = _CLOCK.fullmatch(cell)
    if not clock:
        return cell
    hours, minutes, seconds = clock.groups("0")
    return str(3600 * float(hours) + 60 * float(minutes) + float(seconds.replace(",", ".")))
