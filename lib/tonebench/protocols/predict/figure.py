"""A recording's waveform above the probabilities of its classes, or its ratings, over time."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tonebench.cache import hash_file
from tonebench.corpora.corpus import span_of
from tonebench.corpora.unlabelled import AudioSource, open_audio
from tonebench.errors import InputError
from tonebench.evaluation.predictions import probability_columns
from tonebench.media.audio import AudioError, Span
from tonebench.models.voice_activity import FRAME_SECONDS, detect_speech
from tonebench.protocols.predict.columns import targets_in
from tonebench.report import figures, rating_figures
from tonebench.wording import listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TABLE = "timelines"
MAX_ON_PAGE = 6  # recordings or channels

_RATING = "rating_"  # before a target's name, in the table of steps
_STEPS_ON_PAGE = 1000
_STEPS_IN_FIGURE = 2000


def peaks_of(path: Path, span: Span | None, channel: int | None) -> pd.Series:
    """Return the largest sample of each frame, by its time in the file. Channels count from 1."""
    try:
        activity = detect_speech(path, hash_file(path), span, bool(channel), lambda _: None)
    except (AudioError, OSError) as error:
        raise InputError(f"Cannot draw the waveform of {path}: {error}.") from error
    if channel and channel > activity.peak.shape[1]:
        raise InputError(f"{path} has no channel {channel}.")
    peaks = activity.peak[:, channel - 1 if channel else 0]
    offset = span[0] if span else 0
    return pd.Series(peaks, offset + FRAME_SECONDS * np.arange(len(peaks)))


def over_time(rows: pd.DataFrame, peaks: pd.Series, steps: int) -> pd.DataFrame:
    """Divide the time that the peaks cover into equal steps, so that any length can be drawn.

    Each step has its `start`, `end` and `peak`. Its `p_<class>` and `out_of_distribution` are the
    means of the answers in it, weighted by their overlap with it, or 0 if it has none. So is
    its `rating_<target>`, but that is NaN without an answer.
    """
    steps = min(steps, len(peaks))
    edges = np.linspace(peaks.index[0], peaks.index[-1] + FRAME_SECONDS, steps + 1)
    first_frames = np.arange(steps) * len(peaks) // steps

    answered = rows[rows["status"] == "ok"]
    values = answered[list(probability_columns(answered).values())]
    if targets := targets_in(rows):
        values = answered[targets].add_prefix(_RATING)
    elif values.empty or values.isna().any(axis=None):  # a system may give only a label
        values = pd.get_dummies(answered["prediction"], prefix="p")
    values = values.assign(out_of_distribution=answered.get("out_of_distribution", False))

    totals = np.zeros((steps, values.shape[1]))
    weights = np.zeros((steps, 1))
    for start, end, row in zip(
        answered["start"], answered["end"], values.to_numpy(float), strict=True
    ):
        overlaps = np.diff(edges.clip(start, end))[:, None]
        totals += overlaps * row
        weights += overlaps
    table = pd.DataFrame({"start": edges[:-1], "end": edges[1:]})
    table["peak"] = np.maximum.reduceat(peaks.to_numpy(float), first_frames)
    table[values.columns] = np.divide(totals, weights, out=totals, where=weights > 0)
    table.loc[weights[:, 0] == 0, table.columns.str.startswith(_RATING)] = np.nan
    return table


def page_tables(rows: pd.DataFrame, recordings: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return what the page needs to draw the first few recordings or channels that have speech."""
    keys = rows.filter(["recording", "channel"])[rows["status"] == "ok"].drop_duplicates()
    tables = []
    for key in keys[:MAX_ON_PAGE].to_dict("records"):
        [recording] = recordings[recordings["id"] == key["recording"]].itertuples()
        peaks = peaks_of(Path(recording.path), span_of(recording), key.get("channel"))
        own_rows = rows[rows[list(key)].eq(pd.Series(key)).all(axis="columns")]
        tables.append(over_time(own_rows, peaks, _STEPS_ON_PAGE).round(4).assign(**key))
    if not tables:
        return {}
    table = pd.concat(tables, ignore_index=True)
    return {TABLE: table.fillna(dict.fromkeys(table.filter(regex="^p_"), 0))}


def steps_to_draw(
    rows: pd.DataFrame,
    recording: str | None,
    channel: int | None,
    start: float,
    end: float | None,
    audio: AudioSource | None,
) -> pd.DataFrame:
    """Return the table of `over_time` for the part of a timeline that a user asks for."""
    needed = {"recording", "path", "start", "end", "status"}
    if not isinstance(rows, pd.DataFrame) or not needed <= set(rows.columns) or rows.empty:
        raise InputError("This draws the rows that tonebench.predict gives with timeline=True.")
    rows = _keep_one(rows, "recording", recording)
    if "channel" in rows or channel is not None:
        rows = _keep_one(rows, "channel", channel)
        channel = int(rows["channel"].iloc[0])
    source = rows["path"].iloc[0] if audio is None else audio
    if audio is None and not (isinstance(source, str) and Path(source).is_file()):
        raise InputError("The column path does not lead to the recording. Give it as audio.")

    with open_audio(source) as corpus:
        if len(corpus.clips) > 1:
            raise InputError(f"audio is one recording, and this is {len(corpus.clips):,}.")
        peaks = peaks_of(Path(corpus.clips["path"].iloc[0]), None, channel)
    shown = peaks.loc[start:end]
    if shown.empty:
        raise InputError(f"Nothing lies between start and end. It lasts {peaks.index[-1]:.1f} s.")
    return over_time(rows, shown, _STEPS_IN_FIGURE)


def _keep_one(rows: pd.DataFrame, column: str, value: str | int | None) -> pd.DataFrame:
    """Keep the rows with this value, or without one, insist that they all have the same."""
    values = rows[column].dropna().unique().tolist() if column in rows else []
    if value is None and len(values) == 1:
        value = values[0]
    if value not in values:
        raise InputError(f"Choose the {column}. These rows have: {listing(values) or 'none'}.")
    return rows[rows[column] == value]


def draw_timeline(axes: "Axes", steps: pd.DataFrame) -> float:
    """Draw a table from `over_time`, and return the height in inches that suits it."""
    edges = np.append(steps["start"], steps["end"].iloc[-1])
    probabilities = steps.filter(regex="^p_").sort_index(axis="columns")
    probabilities = probabilities.rename(columns=lambda name: name.removeprefix("p_"))
    is_flagged = steps["out_of_distribution"].to_numpy() >= 0.5
    peaks = steps["peak"].to_numpy()
    ratings = steps.filter(regex=f"^{_RATING}").astype(float)
    if len(ratings.columns):
        ratings = ratings.rename(columns=lambda name: name.removeprefix(_RATING))
        return rating_figures.waveform_and_ratings(axes, edges, peaks, ratings, is_flagged)
    return figures.waveform_and_probabilities(axes, edges, peaks, probabilities, is_flagged)
