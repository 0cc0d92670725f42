"""MSP-Podcast's tables: the consensus label, speaker and partition, and each worker's vote."""

from pathlib import Path

import pandas as pd

from tonebench.corpora.catalogue import CatalogueEntry
from tonebench.corpora.corpus import VOTES
from tonebench.corpora.files import find_table
from tonebench.errors import NotNative
from tonebench.labels import fold_text, label_key
from tonebench.tables import map_distinct, read_table

_COLUMNS = {
    "id": ["FileName"],
    "label": ["EmoClass"],
    "speaker": ["SpkrID"],
    "sex": ["Gender"],
    "split": ["Split_Set"],
}
_CLASSES = {
    **{"A": "angry", "C": "contempt", "D": "disgusted", "F": "fearful", "H": "happy"},
    **{"N": "neutral", "O": "other", "S": "sad", "U": "surprised", "X": None},  # X: no agreement
}


def annotate(entry: CatalogueEntry, clips: pd.DataFrame, folder: Path) -> pd.DataFrame:
    path = find_table(folder, "labels_consensus.csv") or find_table(folder, "labels_concensus.csv")
    if path is None:
        raise NotNative(f"{folder} lacks MSP-Podcast's labels, in Labels/labels_consensus.csv.")
    table = read_table(path, _COLUMNS)
    for column in _COLUMNS:
        table.require(column)
    rows = table.rows[list(_COLUMNS)].assign(id=table.rows["id"].str.removesuffix(".wav"))
    table.refuse(~rows["label"].isin(list(_CLASSES)), f"the class is none of {''.join(_CLASSES)}.")
    table.refuse(rows["id"].duplicated(), "this clip is listed twice.")
    rows = rows.assign(label=rows["label"].map(_CLASSES), sex=rows["sex"].map(fold_text))
    clips = clips.merge(rows, on="id")
    detailed = find_table(folder, "labels_detailed.csv")
    return clips.join(_votes(detailed), on="id") if detailed else clips


def _votes(path: Path) -> pd.DataFrame:
    """By release, a cell holds the primary emotion alone, or `worker; primary; secondary; ...`."""
    table = read_table(path, {"id": ["FileName"], "detail": ["EmoDetail", "EmoClass_Major"]})
    table.require("id")
    table.require("detail")
    primary = table.rows["detail"].str.extract(r"^(?:WORKER[^;]*;)?\s*([A-Za-z]+)", expand=False)
    table.refuse(primary.isna(), "no primary emotion.")
    votes = primary.groupby(
        [table.rows["id"].str.removesuffix(".wav"), map_distinct(primary, label_key)]
    )
    return votes.size().unstack(fill_value=0).add_prefix(VOTES)
