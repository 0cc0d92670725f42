"""What tables of clips and of predictions have in common: usual names, and one row for an id."""

from collections.abc import Collection

import pandas as pd

from tonebench.errors import InputError
from tonebench.tables import UNNAMED, Table, name_key
from tonebench.tables.documents import Pairs, read_pairs
from tonebench.wording import listing, suggestion

ID = ("clip id", "utterance id", "utt id", "key")
# Taken only where a table has nothing better: "name" or "utterance" may also be a person or words.
VAGUE_ID = (
    *("ids", "uid", "clip", "clip name", "utterance", "utt", "name", "stem", "sample", "sample id"),
    *("segment", "segment id", "audio id", "file id", "recording", "recording id", "item"),
)
PATH = (
    *("file", "file name", "file path", "fname", "wav", "wav path", "wav file"),
    *("audio", "audio path", "audio file"),
)
LABEL = ("label", "labels", "emotion", "emotions", "emo", "emotion label", "class", "category")
PREDICTION = (
    *("predictions", "predicted", "pred", "preds", "y pred", "y hat", "hypothesis"),
    *(
        f"{kind} {noun}"
        for kind in ("predicted", "pred")
        for noun in ("label", "labels", "emotion", "emotions", "emo", "class")
    ),
    *("label pred", "emotion pred", "emotion predicted", "prediction label"),
)
CONFIDENCE = ("confidence", "conf", "probability", "prob", "score", "max prob", "pred prob")
TRUTH = (
    *("true", "truth", "true label", "true labels", "true class", "true emotion", "y true"),
    *("gold", "gold label", "ground truth", "gt", "actual", "actual label"),
)


def read_column_names(value: Pairs, option: str, roles: Collection[str]) -> dict[str, str]:
    """A user's ROLE=NAME pairs."""
    given = read_pairs(value, option)
    for role, name in given:
        if role not in roles or not name:
            raise InputError(
                f"{option} takes ROLE=NAME, and {f'{role}={name}' if role else name!r} is not "
                f"that. The roles are: {listing(roles, limit=20)}.{suggestion(role, roles)}"
            )
    return dict(given)


def with_vague_id(table: Table) -> Table:
    """An unnamed column is no id if it only counts the rows, as a written-out index does."""
    if "path" in table.rows or "id" in (table := table.find("id", VAGUE_ID)).rows:
        return table
    if UNNAMED not in table.rows:
        return table
    counting = pd.Series(range(len(table.rows)), table.rows.index)
    is_count = any(table.rows[UNNAMED].eq((counting + n).astype("str")).all() for n in (0, 1))
    return table if is_count else table.find("id", [UNNAMED])


def was_used(table: Table, role: str, header: str) -> bool:
    return role in table.headers and name_key(table.headers[role]) == name_key(header)


def without_repeats(table: Table, rows: pd.DataFrame, what: str) -> tuple[pd.DataFrame, int]:
    """`rows` with each id once, and how many were dropped. Ids whose rows differ are refused."""
    repeated = rows["id"].duplicated(keep=False).to_numpy()
    if not repeated.any():
        return rows, 0
    distinct = rows[repeated].drop_duplicates()["id"]
    if (clashing := distinct[distinct.duplicated()]).size:
        clip = clashing.iloc[0]
        raise InputError(
            f"{table.source}, rows {listing(rows.index[rows['id'] == clip])}: clip {clip!r} is "
            f"listed more than once, with different {what}."
        )
    kept = rows.drop_duplicates("id")
    return kept, len(rows) - len(kept)
