"""A data folder of Kaldi or ESPnet, whose files each give one fact about every utterance."""

from pathlib import Path

import pandas as pd

from tonebench.corpora.corpus import Corpus
from tonebench.corpora.notations import names_an_emotion
from tonebench.corpora.own_table import LoadOptions, corpus_from_table, resolve_path
from tonebench.corpora.splits import ROLES
from tonebench.errors import InputError
from tonebench.tables import Table
from tonebench.tables.formats import read_text
from tonebench.tables.grid import check_size
from tonebench.wording import count, listing

_RECORDINGS = "wav.scp"
_LABEL_FILES = ("utt2emo", "utt2emotion", "utt2label", "utt2class", "utt2category")
_OTHER_FILES = {"utt2spk": "speaker", "utt2lang": "language", "text": "text"}
_SEXES = {"f": "female", "m": "male"}
_MAX_LEVELS_UP = 4  # at which the recipe's folder is looked for


def data_folders(folder: Path) -> list[Path]:
    """List the folder itself if it is Kaldi's, or else such folders in it, one for each split."""
    if (folder / _RECORDINGS).is_file():
        return [folder]
    inside = sorted(path.parent for path in folder.glob(f"*/{_RECORDINGS}"))
    return [path for path in inside if path.name.casefold() in ROLES]


def read_corpus(folders: list[Path], name: str, options: LoadOptions) -> Corpus:
    """Read what `data_folders` found. --corpus-column label=FILE names the file of labels."""
    parts = [_read_folder(folder, options) for folder in folders]
    if len(folders) > 1:
        parts = [part.assign(split=path.name) for part, path in zip(parts, folders, strict=True)]
    rows = pd.concat(parts).rename_axis("id").reset_index().fillna("").astype("str")
    headers = {role: role for role in rows}
    source = f"{name} (its utterances, in order)"
    table = Table(rows.set_axis(rows.index + 1), source, Path.cwd(), headers=headers)
    return corpus_from_table(table, name, options)


def _read_folder(folder: Path, options: LoadOptions) -> pd.DataFrame:
    """Return a row for each labelled utterance, indexed by its id."""
    label_file = _label_file(folder, options.columns.get("label"))
    rows = _read_pairs(label_file).to_frame("label")
    recordings = pd.Series(rows.index, rows.index)
    if (folder / "segments").is_file():
        fields = _look_up(folder / "segments", recordings).str.split(expand=True)
        if fields.shape[1] != 3:
            raise InputError(f"{folder / 'segments'} needs an id, a recording, a start and an end.")
        recordings = fields[0]
        rows = rows.assign(start=fields[1], end=fields[2])

    files = _look_up(folder / _RECORDINGS, recordings)
    is_command = files.str.endswith("|")
    if options.audio and is_command.any():
        raise InputError(
            f"{folder / _RECORDINGS} gives a command for {recordings[is_command].iloc[0]}, and "
            "tonebench runs none. Write the audio to files, and list those."
        )
    base = _recipe_folder(folder, files.iloc[0])
    rows["path"] = files.map(lambda cell: resolve_path(cell, base)).mask(is_command, recordings)

    for file_name, column in _OTHER_FILES.items():
        if (folder / file_name).is_file() and folder / file_name != label_file:
            rows[column] = _read_pairs(folder / file_name)
    if "speaker" in rows and (rows["speaker"] == rows.index).all():  # Kaldi's way to name nobody
        rows = rows.drop(columns="speaker")
    if "speaker" in rows and (folder / "spk2gender").is_file():
        rows["sex"] = rows["speaker"].map(_read_pairs(folder / "spk2gender").replace(_SEXES))
    return rows


def _label_file(folder: Path, wanted: str | None) -> Path:
    names = [wanted] if wanted else _LABEL_FILES
    found = [folder / name for name in names if (folder / name).is_file()]
    text = folder / "text"  # where ESPnet's recipes keep the class
    if not (found or wanted) and text.is_file():
        labels = _read_pairs(text)[:1000]
        found = [text] if labels.map(names_an_emotion).mean() > 0.5 else []
    if len(found) != 1:
        raise InputError(
            f"{folder} is a Kaldi folder, and needs exactly one file of labels: {listing(names)}."
        )
    return found[0]


def _read_pairs(path: Path) -> pd.Series:
    """Read a file whose lines are each a key, then spaces, then a value."""
    try:
        check_size(str(path), size=path.stat().st_size)
        lines = read_text(path.read_bytes(), str(path)).splitlines()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    check_size(str(path), rows=len(lines))
    values: dict[str, str] = {}
    for number, line in enumerate(lines, start=1):
        if line.strip():
            key, value, *_ = [*line.strip().split(maxsplit=1), ""]
            if values.setdefault(key, value) != value:
                raise InputError(f"{path}, row {number}: {key!r} is given two different values.")
    if not values:
        raise InputError(f"{path} is empty.")
    return pd.Series(values, dtype="str")


def _look_up(path: Path, keys: pd.Series) -> pd.Series:
    values = keys.map(_read_pairs(path))
    if lacking := keys[values.isna()].unique().tolist():
        raise InputError(f"{path} lacks {count(len(lacking), 'id')}: {listing(lacking)}.")
    return values


def _recipe_folder(folder: Path, file: str) -> Path:
    """Paths are relative to where the recipe runs, which is above its data folders."""
    candidates = [folder.absolute(), *folder.resolve().parents[:_MAX_LEVELS_UP]]
    found = (base for base in candidates if Path(resolve_path(file[:255], base)).is_file())
    return next(found, Path.cwd())
