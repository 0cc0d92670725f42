"""DeepDialogue's XTTS turns: their transcripts, the authors' lists, and the hub's index of them."""

import json
from functools import cache
from pathlib import Path, PurePosixPath

import pandas as pd

from tonebench.corpora.catalogue import catalogue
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


def read_scripts(clips: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Add each segment's `dialogue`, and its `text` from the script beside that dialogue."""
    read_script = cache(_read_script)
    texts = []
    for clip in clips.itertuples():
        script = read_script(Path(clip.path).parents[1])
        from_this_turn = script[int(clip.turn) - 1 :]
        role, text = from_this_turn[0] if from_this_turn else ("", "")
        texts.append(text if role == clip.role else "")
    return _with_dialogues(clips).assign(text=texts)


def _read_script(dialogue: Path) -> list[tuple[str, str]]:
    """Return the role and the text of each turn.

    No score needs the words, so a dialogue without a readable script just has none.
    """
    try:
        with dialogue.with_name(f"{dialogue.name}.json").open("rb") as file:
            script = json.loads(file.read(_MAX_JSON_BYTES))
        return [(str(turn["speaker"]), str(turn["text"])) for turn in script["conversation"]]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return []


def _with_dialogues(clips: pd.DataFrame) -> pd.DataFrame:
    """Add `dialogue`, which is the unit of independence because the voices are not named."""
    dialogue = clips["models"] + "/" + clips["conversation"]
    return clips.drop(columns="conversation").assign(dialogue=dialogue, synthetic="true")


def _parse_path(path: str) -> dict[str, str] | None:
    """Return the columns that a segment's path encodes, or None if it is not a segment's."""
    return catalogue()[NAME].layout.parse(PurePosixPath(path.replace("\\", "/")))


def _example_path() -> str:
    return f"{catalogue()[NAME].layout.example}.wav"


def read_present(folder: Path) -> pd.DataFrame:
    """Return the segments whose audio is in the folder, each once, with its `path`."""
    files = audio_files(folder) if folder.is_dir() else []
    segments = []
    for file in files:
        path = str(file.absolute())
        if columns := _parse_path(path):
            segments.append(columns | {"path": path})
    if not segments:
        return pd.DataFrame()
    return _with_dialogues(pd.DataFrame(segments).drop_duplicates("id"))


def read_index(folder: Path) -> pd.DataFrame | None:
    """Return every segment of the whole corpus, or None if the folder lacks the hub's index."""
    index = find_table(folder, PurePosixPath(INDEX).name)
    if index is None:
        return None
    try:
        paths = pd.read_parquet(index, columns=["segment_audio_path"]).iloc[:, 0].dropna()
    except (OSError, ValueError, LookupError) as error:
        raise InputError(
            f"Cannot read segment_audio_path in {index}: {first_line(error)}."
        ) from error
    segments = [columns for columns in map(_parse_path, paths.tolist()) if columns]
    if not segments:
        raise InputError(f"{index} lists no segment named like {_example_path()}.")
    return _with_dialogues(pd.DataFrame(segments).drop_duplicates("id"))


def read_lists(folder: Path) -> pd.DataFrame:
    """Return the segments of train.csv, val.csv and test.csv, with their `split`."""
    lists = [_read_list(folder, name).assign(split=split) for split, name in LISTS.items()]
    clips = pd.concat(lists, ignore_index=True)
    repeated = clips["id"][clips["id"].duplicated()]
    if len(repeated):
        raise InputError(f"The lists in {folder} name {repeated.iloc[0]} twice.")
    return _with_dialogues(clips)


def _read_list(folder: Path, name: str) -> pd.DataFrame:
    path = find_table(folder, name)
    if path is None:
        raise InputError(f"{folder} lacks {name}, one of DeepDialogue's three lists.")
    table = read_table(path, {"segment_id": (), "emotion": ["label"]})
    table.require("segment_id")
    table = table.subset(~table.rows.duplicated())
    parsed = table.rows["segment_id"].map(_parse_path)
    table.refuse(parsed.isna(), f"the segment_id is not like {_example_path()}.")
    segments = pd.DataFrame(parsed.tolist(), table.rows.index)
    if "emotion" in table.rows:
        differs = table.rows["emotion"].map(label_key) != segments["label"].map(label_key)
        table.refuse(differs, "the emotion is not the one in the segment's name.")
    return segments


def hub_file(clip: str) -> str:
    """Return the path in the hub's repository of the segment with this id."""
    return f"data/{clip}.wav"
