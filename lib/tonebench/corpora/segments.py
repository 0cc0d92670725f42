"""Clips that are stretches of longer recordings: their times, and files of labels beside audio."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from tonebench.media.audio import stated_seconds
from tonebench.tables import Table, map_distinct, name_key

# Each column of times, with the other names that it goes by. ELAN's headers end in their format.
# fmt: off
COLUMNS = {
    "start": [
        "start time", "start s", "start sec", "start seconds", "start ms", "begin", "begin time",
        "begin time ss msec", "onset", "offset", "tmin", "xmin",
    ],
    "end": [
        "end time", "end s", "end sec", "end seconds", "end ms", "stop", "end time ss msec",
        "tmax", "xmax",
    ],
}
# fmt: on

# h:mm:ss or m:ss, perhaps after the days of a pandas Timedelta
_CLOCK = re.compile(r"(?:(\d+) days?,? ?)?(?:(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?))?")
_SAMPLED_FILES = 50
_CUT_TOLERANCE_SECONDS = 0.5


def read_times(table: Table) -> dict[str, np.ndarray]:
    """Return the `start` and `end` of each row in seconds, or nothing if the table has neither.

    Both are NaN where a row means its whole file. Without an end column, `duration` gives the end.
    """
    times = {name: _read_seconds(table, name) for name in COLUMNS if name in table.rows}
    if not times:
        return times
    table.require("start")
    if "end" not in times and table.rows["start"].isin(["0 days", "0 days 00:00:00"]).all():
        return {}
    if "end" not in times:
        durations = table.named(["duration"])
        if not durations:
            table.require("end", "duration")
        times["end"] = times["start"] + _read_seconds(table, durations[0])
    end = times["end"]
    start = np.where((times["start"] == 0) & np.isnan(end), np.nan, times["start"])
    table.refuse(np.isnan(start) != np.isnan(end), "give both a start and an end, or neither.")
    table.refuse((start < 0) | (end <= start) | np.isinf(end), "the end must come after the start.")
    return {"start": start, "end": end}


def _read_seconds(table: Table, column: str) -> np.ndarray:
    cells = map_distinct(table.rows[column], _clock_to_seconds).to_frame()
    numbers = Table(cells, table.source, table.folder).numbers(column)
    are_milliseconds = name_key(table.headers.get(column, column)) in ("startms", "endms")
    return numbers / 1000 if are_milliseconds else numbers


def _clock_to_seconds(cell: str) -> str:
    """Rewrite a time as seconds, and leave any other cell as it is.

    >>> list(map(_clock_to_seconds, ["1:02,5", "0 days 00:00:01.250000", "0 days", "NaT", "7"]))
    ['62.5', '1.25', '0.0', '', '7']
    """
    clock = _CLOCK.fullmatch(cell)
    if cell in ("", "NaT"):
        return ""
    if not clock:
        return cell
    days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
    return str(3600 * (24 * days + hours) + 60 * minutes + seconds)


def are_already_cut(paths: pd.Series, times: dict[str, np.ndarray]) -> bool:
    """Tell whether each file is one clip, so that the times are those in the source recording."""
    if not times or not paths.is_unique:
        return False
    later = np.flatnonzero(times["start"] > _CUT_TOLERANCE_SECONDS)[:_SAMPLED_FILES]
    file_seconds = np.array([stated_seconds(Path(path)) for path in paths.iloc[later]])
    clip_seconds = (times["end"] - times["start"])[later]
    fits = np.abs(file_seconds - clip_seconds) < _CUT_TOLERANCE_SECONDS
    return bool(file_seconds.any() and fits[file_seconds > 0].mean() > 0.9)
