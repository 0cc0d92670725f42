"""DeepDialogue's XTTS turns: their transcripts, the authors' lists, and the hub's index of them."""

import json
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from tonebench.corpora.catalogue import CatalogueEntry, catalogue
from tonebench.corpora.files import audio_files, find_table
from tonebench.errors import InputError
from tonebench.labels import label_key
from tonebench.tables import read_table
from tonebench.wording import first_line

NAME = "deepdialogue"
REPOSITORY = "SALT-Research/DeepDialogue-xtts"
INDEX = "data/train-00000-of-00001.parquet"
LISTS = {"train": "train.csv", "valid": "val.csv", "test": "test.csv"}
LIST_SIZES = (6217, 311, 1428)
LISTS_URL = (
    "https://raw.githubusercontent.com/SALT-Research/DeepDialogue-code/"
    "8eaad4f6ced07844c16203f62a95b0eed06abe11/ser/data"
)

_MAX_JSON_BYTES = 1_000_000


def annotate(entry: CatalogueEntry, clips: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """The voices are not named, so the dialogue is the unit of independence."""
    turns = cache(_turns)

    def text(clip: Any) -> str:
        said = turns(Path(clip.path).parents[1])[int(clip.turn) - 1 :][:1]
        return said[0][1] if said and said[0][0] == clip.role else ""

    return _with_dialogues(clips).assign(text=list(map(text, clips.itertuples())))


def _with_dialogues(clips: pd.DataFrame) -> pd.DataFrame:
    dialogue = clips["models"] + "/" + clips["conversation"]
    return clips.drop(columns="conversation").assign(dialogue=dialogue, synthetic="true")


def _turns(dialogue: Path) -> list[tuple[str, str]]:
    """No score needs the words, so a dialogue without a readable script just has none."""
    try:
        with dialogue.with_name(f"{dialogue.name}.json").open("rb") as file:
            script = json.loads(file.read(_MAX_JSON_BYTES))
        return [(str(turn["speaker"]), str(turn["text"])) for turn in script["conversation"]]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return []


def _parsed(paths: pd.Series) -> list[dict[str, str] | None]:
    layout = catalogue()[NAME].layout
    return [layout.parse(PurePosixPath(path.replace("\\", "/"))) for path in paths.tolist()]


def present(folder: Path) -> pd.DataFrame:
    """The segments in the folder, each once, with its path."""
    files = pd.Series(
        [str(path.absolute()) for path in audio_files(folder)] if folder.is_dir() else []
    )
    rows = [row | {"path": path} for row, path in zip(_parsed(files), files, strict=True) if row]
    return _with_dialogues(pd.DataFrame(rows).drop_duplicates("id")) if rows else pd.DataFrame()


def indexed(folder: Path) -> pd.DataFrame | None:
    """Every segment of the whole corpus, if the folder has the hub's index."""
    if (path := find_table(folder, PurePosixPath(INDEX).name)) is None:
        return None
    try:
        paths = pd.read_parquet(path, columns=["segment_audio_path"]).iloc[:, 0].dropna()
    except (OSError, ValueError, LookupError) as error:
        raise InputError(
            f"Cannot read segment_audio_path in {path}: {first_line(error)}."
        ) from error
    if not (rows := list(filter(None, _parsed(paths)))):
        raise InputError(
            f"{path} lists no segment named like {catalogue()[NAME].layout.example}.wav."
        )
    return _with_dialogues(pd.DataFrame(rows).drop_duplicates("id"))


def listed(folder: Path) -> pd.DataFrame:
    """The turns of train.csv, val.csv and test.csv, with their `split`."""
    parts = []
    for split, name in LISTS.items():
        if (path := find_table(folder, name)) is None:
            raise InputError(f"{folder} lacks {name}, one of DeepDialogue's three lists.")
        table = read_table(path, {"segment_id": (), "emotion": ["label"]})
        table.require("segment_id")
        table = table.part(~table.rows.duplicated())
        parsed = pd.Series(_parsed(table.rows["segment_id"]), table.rows.index, object)
        example = catalogue()[NAME].layout.example
        table.refuse(parsed.isna(), f"the segment_id is not like {example}.wav.")
        rows = pd.DataFrame(parsed.tolist(), table.rows.index)
        if "emotion" in table.rows:
            differs = table.rows["emotion"].map(label_key) != rows["label"].map(label_key)
            table.refuse(differs, "the emotion is not the one in the segment's name.")
        parts.append(rows.assign(split=split))
    clips = pd.concat(parts, ignore_index=True)
    if (twice := clips["id"].duplicated()).any():
        raise InputError(f"The lists in {folder} name {clips['id'][twice].iloc[0]} twice.")
    return _with_dialogues(clips)


def hub_file(clip: str) -> str:
    return f"data/{clip}.wav"
