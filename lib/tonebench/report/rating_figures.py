"""The figures of ratings. Like those of `figures`, each returns the height that suits it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tonebench.report import figures
from tonebench.report.figure_data import GroupScores, as_series
from tonebench.report.figures import Point

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Limits = tuple[float, float]

_LARGEST_DOT = 130  # its area, in points


def against_ratings(axes: "Axes", cells: pd.DataFrame, target: str) -> float:
    """A system's answers against the ratings, with the line on which they are equal."""
    _dots(axes, cells["rated"], cells["predicted"], cells["clips"])
    limits = _limits(cells[["rated", "predicted"]].to_numpy())
    axes.plot(limits, limits, marker="", color=figures.GREY, linestyle="--", linewidth=1)
    axes.set(xlim=limits, ylim=limits)
    axes.set_xlabel(figures.as_label(f"Rated {target}"))
    axes.set_ylabel(figures.as_label(f"Predicted {target}"))
    return 4.0


def plane_limits(cells: pd.DataFrame) -> tuple[Limits, Limits]:
    return _limits(cells["valence"].to_numpy()), _limits(cells["arousal"].to_numpy())


def plane(axes: "Axes", cells: pd.DataFrame, limits: tuple[Limits, Limits]) -> float:
    """Where the clips lie over valence and arousal."""
    _dots(axes, cells["valence"], cells["arousal"], cells["clips"])
    axes.set(xlim=limits[0], ylim=limits[1], xlabel="Valence", ylabel="Arousal")
    return 4.0


def speaker_errors(axes: "Axes", speakers: pd.DataFrame, systems: Sequence[str]) -> float:
    """Each speaker's mean answer less their mean rating."""
    errors: GroupScores = {system: {} for system in systems}
    for row in speakers[speakers["system"].isin(systems)].itertuples():
        errors[row.system][row.speaker] = Point(row.bias)
    names, series = as_series(errors, by_score=True)
    axes.axhline(0, color=figures.GREY, linestyle="--", linewidth=1)
    x_label = "Speakers, in order of error"
    return figures.groups(axes, names, series, x_label, "Mean answer less rating", is_rate=False)


def waveform_and_ratings(
    axes: "Axes",
    edges: np.ndarray,
    peaks: np.ndarray,
    ratings: pd.DataFrame,
    is_flagged: np.ndarray,
) -> float:
    """A waveform above a line for each rating, which breaks off where there is no answer."""
    values = ratings.to_numpy(float)
    low, high = _limits(values[~np.isnan(values)]) if ratings.notna().any(axis=None) else (0, 1)
    span = high - low
    middle = high + 0.3 * span
    half_height = 0.22 * span * peaks / max(peaks.max(), 1e-9)
    axes.stairs(
        middle + half_height, edges, baseline=middle - half_height, fill=True, color=figures.GREY
    )
    handles = []
    for column in values.T:
        handles += axes.plot(np.repeat(edges, 2)[1:-1], np.repeat(column, 2), marker="", lw=2)
    names = [figures.as_label(name, 28) for name in ratings]
    if is_flagged.any():
        flags = np.where(np.repeat(is_flagged, 2), high + 0.03 * span, np.nan)
        handles += axes.plot(np.repeat(edges, 2)[1:-1], flags, marker="", color="black", lw=4)
        names.append("out of distribution")
    axes.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes.set(xlim=edges[[0, -1]], ylim=(low, high + 0.55 * span), ylabel="Rating")
    axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= high])
    figures.label_time_axis(axes, edges)
    return 3.0


def _dots(axes: "Axes", x: pd.Series, y: pd.Series, clips: pd.Series) -> None:
    axes.scatter(x, y, s=4 + _LARGEST_DOT * clips / clips.max(), alpha=0.7, linewidths=0)


def _limits(values: np.ndarray) -> Limits:
    margin = 0.06 * (np.ptp(values) or 1)
    return float(values.min() - margin), float(values.max() + margin)
