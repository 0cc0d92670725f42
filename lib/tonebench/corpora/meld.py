"""MELD's three tables: each utterance's speaker, words and emotion."""

from pathlib import Path

import pandas as pd

from tonebench.corpora.catalogue import CatalogueEntry
from tonebench.corpora.files import find_table
from tonebench.errors import NotNative
from tonebench.metrics.transcripts import WINDOWS_PUNCTUATION
from tonebench.tables import read_table

_COLUMNS = {
    "text": ["Utterance"],
    "speaker": [],
    "label": ["Emotion"],
    "number": ["Dialogue_ID"],
    "turn": ["Utterance_ID"],
}


def annotate(entry: CatalogueEntry, clips: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """A listed clip that has no file stays, so that the audit names it."""
    listed = pd.concat(_split(folder, split) for split in clips["split"].unique())
    paths = listed["id"].map(clips.set_index("id")["path"])
    return listed.assign(path=paths.fillna(f"{folder.absolute()}/" + listed["id"] + ".mp4"))


def _split(folder: Path, split: str) -> pd.DataFrame:
    path = find_table(folder, f"{split}_sent_emo.csv")
    if path is None:
        raise NotNative(f"{folder} has MELD's {split} clips, but not {split}_sent_emo.csv.")
    table = read_table(path, _COLUMNS)
    for column in _COLUMNS:
        table.require(column)
    rows = table.rows
    dialogue = f"{split}_dia" + rows["number"]
    ids = dialogue + "_utt" + rows["turn"]
    table.refuse(ids.duplicated(), "this utterance is listed twice.")
    text = rows["text"].str.translate(WINDOWS_PUNCTUATION)
    return rows[["speaker", "label"]].assign(id=ids, dialogue=dialogue, split=split, text=text)
