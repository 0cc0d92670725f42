"""CREMA-D's tables: who the actors are, and what listeners heard."""

from pathlib import Path

import pandas as pd

from tonebench.corpora.catalogue import CatalogueEntry
from tonebench.corpora.files import find_table
from tonebench.tables import read_table

_VOTED = {
    "A": "angry",
    "D": "disgusted",
    "F": "fearful",
    "H": "happy",
    "N": "neutral",
    "S": "sad",
}


def annotate(entry: CatalogueEntry, clips: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Add the columns of whichever tables this copy has."""
    if path := find_table(folder, "VideoDemographics.csv"):
        clips = clips.join(_actors(path), on="speaker")
    if path := find_table(folder, "processedResults/tabulatedVotes.csv"):
        names = clips["id"].replace({clip: name for name, clip in entry.layout.also_called.items()})
        clips = clips.join(_voice_votes(path).reindex(names).set_axis(clips.index))
    return clips


def _actors(path: Path) -> pd.DataFrame:
    table = read_table(path, {"speaker": ["ActorID"], "age": [], "sex": []})
    for column in ("speaker", "age", "sex"):
        table.require(column)
    table.refuse(table.rows["speaker"].duplicated(), "this actor is listed twice.")
    rows = table.rows.set_index("speaker")
    age = pd.to_numeric(rows["age"], errors="coerce")
    return pd.DataFrame({"sex": rows["sex"].str.casefold(), "age": age})


def _voice_votes(path: Path) -> pd.DataFrame:
    table = read_table(path, {"id": ["fileName"], **{letter: [] for letter in _VOTED}})
    for column in ("id", *_VOTED):
        table.require(column)
    # The first digit of the unnamed first column is 1 for voice, 2 for face and 3 for both.
    voice = table.rows.iloc[:, 0].str.fullmatch(r"1\d{5}")
    votes = table.rows[list(_VOTED)].apply(pd.to_numeric, errors="coerce")
    table.refuse(voice & votes.isna().any(axis="columns"), "a vote count is not a number.")
    table.refuse(voice & table.rows["id"].where(voice).duplicated(), "this clip is listed twice.")
    votes = votes.set_axis([f"votes_{name}" for name in _VOTED.values()], axis="columns")
    return votes[voice].set_axis(table.rows["id"][voice])
