"""Writing predictions to a file: as a table, as Audacity's labels, or as a TextGrid for Praat."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

import pandas as pd

from tonebench.cache import write_whole
from tonebench.errors import InputError
from tonebench.folders import expand_user, writing
from tonebench.protocols.predict.columns import FIRST_COLUMNS, LAST_COLUMNS, targets_in
from tonebench.tables import read_table, to_csv
from tonebench.wording import listing

EACH_RECORDING = "{id}"  # in a file's name

_PathLike: TypeAlias = str | os.PathLike[str]
Destinations: TypeAlias = _PathLike | Iterable[_PathLike] | None


def save(rows: pd.DataFrame, out: Destinations) -> list[Path]:
    """Write predictions, in the format that each file's extension names.

    Args:
        rows: What `tonebench.predict` returns.
        out: A file or several: `.csv`, `.parquet`, `.jsonl`, `.txt` for Audacity, or `.TextGrid`.
            The last two hold one recording. For several, put `{id}` in the name.

    Returns:
        The files that were written.

    Example:
        ```python
        predict.save(rows, ["timeline.csv", "praat/{id}.TextGrid"])
        ```
    """
    recordings = _recordings_of(rows)
    planned = plan_files(out, recordings.unique(), targets_in(rows))
    by_recording = rows.groupby(recordings)
    for path, recording in planned.items():
        part = rows if recording is None else by_recording.get_group(recording)
        if part["end"].isna().all() and path.suffix.lower() in _ANNOTATIONS:
            continue  # it could not be read, so it has no times
        content = _WRITERS[path.suffix.lower()](part)
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, content)
    return [path for path in planned if path.exists()]


def _recordings_of(rows: pd.DataFrame) -> pd.Series:
    return rows["recording" if "recording" in rows else "id"]


def plan_files(
    out: Destinations, recordings: Iterable[str], targets: Sequence[str]
) -> dict[Path, str | None]:
    """Map each file to write to its recording, or to None for all. Refuse any that cannot be."""
    if out is None:
        return {}
    recordings = list(recordings)
    planned: dict[Path, str | None] = {}
    for destination in [out] if isinstance(out, str | os.PathLike) else out:
        name = os.fspath(destination)
        suffix = Path(name).suffix.lower()
        if suffix not in _WRITERS:
            raise InputError(
                f"{name} must end in .csv, .parquet, .jsonl, .txt (Audacity's labels) or .TextGrid."
            )
        if EACH_RECORDING in name:
            planned |= _file_for_each(name, recordings)
        elif suffix in _ANNOTATIONS and len(recordings) > 1:
            raise InputError(
                f"{name} can describe one recording, and there are {len(recordings):,}. Put "
                f"{EACH_RECORDING} in the name, as in 'labels/{EACH_RECORDING}{Path(name).suffix}'."
            )
        else:
            planned[expand_user(name)] = None
    for path in planned:
        _check_file(path, targets)
    return planned


def _file_for_each(name: str, recordings: list[str]) -> dict[Path, str | None]:
    files: dict[Path, str | None] = {}
    taken: dict[str, str] = {}
    for recording in recordings:
        # An id may hold a path, which must not lead out of the folder that the user named.
        stem = re.sub(r'^\.|[\\/:*?"<>|\x00-\x1f]', "_", recording)
        if (other := taken.setdefault(stem.casefold(), recording)) != recording:
            raise InputError(f"{listing([other, recording])} would share a file. Rename one.")
        files[expand_user(name.replace(EACH_RECORDING, stem))] = recording
    return files


def _check_file(path: Path, targets: Sequence[str]) -> None:
    try:
        nearest = next(parent for parent in path.absolute().parents if parent.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(
                f"Cannot write {path}: {nearest} is not a folder that you can write to."
            )
        if not path.exists():
            return
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    if path.suffix.lower() in _ANNOTATIONS:
        raise InputError(
            f"{path} is there already, and may have been corrected by hand, so it is left alone. "
            "Delete it, or name another file."
        )
    if not _holds_only_predictions(path, targets):
        raise InputError(
            f"{path} holds something other than earlier predictions, so it is left alone. "
            "Name another file."
        )


def _holds_only_predictions(path: Path, targets: Sequence[str]) -> bool:
    try:
        columns = read_table(path, {"id": [], "status": []}).rows.columns
    except InputError:
        return False
    others = columns.difference([*FIRST_COLUMNS, *LAST_COLUMNS, *targets])
    return {"id", "status"} <= set(columns) and all(name.startswith("p_") for name in others)


def _to_parquet(rows: pd.DataFrame) -> bytes:
    return rows.to_parquet(index=False)


def _to_json_lines(rows: pd.DataFrame) -> bytes:
    return rows.to_json(orient="records", lines=True, double_precision=15).encode()


def _labelled(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows with an answer, and give each a `label`. A ? marks one that is not trusted."""
    rows = rows[rows["status"] == "ok"].sort_values("start")
    if targets := targets_in(rows):
        parts = [
            f"{target} " + rows[target].map("{:.3g}".format).astype("str") for target in targets
        ]
        labels = parts[0].str.cat(parts[1:], sep=", ") if parts[1:] else parts[0]
    else:
        labels = rows["prediction"]
    labels = labels.str.replace(r"\s+", " ", regex=True)
    if "out_of_distribution" in rows:
        labels = labels.mask(rows["out_of_distribution"], labels + "?")
    return rows.assign(label=labels)


def _to_audacity(rows: pd.DataFrame) -> bytes:
    lines = []
    for row in _labelled(rows).itertuples():
        channel = f"channel {row.channel}: " if "channel" in rows else ""
        lines.append(f"{row.start:.6f}\t{row.end:.6f}\t{channel}{row.label}\n")
    return "".join(lines).encode()


def _to_textgrid(rows: pd.DataFrame) -> bytes:
    from praatio import textgrid

    end = float(rows["end"].max())
    grid = textgrid.Textgrid(0, end)
    tiers = [("emotion", rows)]
    if "channel" in rows:
        tiers = [(f"emotion {channel}", part) for channel, part in rows.groupby("channel")]
    for name, part in tiers:
        labelled = _labelled(without_overlaps(part))
        intervals = list(zip(labelled["start"], labelled["end"], labelled["label"], strict=True))
        grid.addTier(textgrid.IntervalTier(name, intervals, 0, end))
    with TemporaryDirectory() as folder:
        path = Path(folder, "out.TextGrid")
        grid.save(str(path), format="long_textgrid", includeBlankSpaces=True)
        return path.read_bytes()


def without_overlaps(rows: pd.DataFrame) -> pd.DataFrame:
    """Let windows that overlap meet in the middle, since a tier's intervals may not.

    >>> without_overlaps(pd.DataFrame({"start": [0.0, 1], "end": [3.0, 4]})).to_numpy().tolist()
    [[0.0, 2.0], [2.0, 4.0]]
    """
    rows = rows.sort_values("start")
    next_start = rows["start"].shift(-1)
    meeting = ((next_start + rows["end"]) / 2).where(next_start < rows["end"])
    return rows.assign(
        start=meeting.shift(1).fillna(rows["start"]), end=meeting.fillna(rows["end"])
    )


_ANNOTATIONS = (".txt", ".textgrid")
_WRITERS: dict[str, Callable[[pd.DataFrame], bytes]] = {
    ".csv": to_csv,
    ".parquet": _to_parquet,
    ".jsonl": _to_json_lines,
    ".txt": _to_audacity,
    ".textgrid": _to_textgrid,
}
