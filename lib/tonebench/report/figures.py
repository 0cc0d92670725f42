"""The figures of the report and of `tonebench.plot`.

Each draws on an Axes, and returns the height in inches that suits it. Colours and fonts come from
matplotlib's current style. seaborn takes a second to import, so it is imported only when needed.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from tonebench.report.lookup import Score

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes


class Point(NamedTuple):
    """A value to draw, and the ends of its interval if it has one."""

    value: float
    low: float = math.nan
    high: float = math.nan


Points: TypeAlias = Sequence[Score | Point | None]  # a score for each position
Series: TypeAlias = Mapping[str, Points]  # by name

CLEAN = math.inf  # the signal-to-noise ratio of clean speech
MAX_NAMED_GROUPS = 30

GREY = "#5b6470"
_MARKERS = "oDs^v"
_LINE_STYLES = ("-", "--", ":", "-.")
_MAX_TICKS = 6
_MAX_LEGEND_ENTRIES = 12


def intervals(
    axes: "Axes", scores: Sequence[Score], chance: float, label: str, is_rate: bool = True
) -> float:
    """Each system's score with its interval, under its name, and a dashed line at chance."""
    _interval_rows(axes, scores, chance, label)
    _name_rows(axes, [score.system for score in scores], is_rate)
    return 0.75 + 0.55 * len(scores)


def intervals_beside_names(
    axes: "Axes", scores: Mapping[str, Point], chance: float | None, label: str, is_rate: bool
) -> float:
    """The same with the names as tick labels, for any metric."""
    _interval_rows(axes, list(scores.values()), chance, label)
    axes.set_yticks(range(len(scores)), [as_label(name, 55) for name in scores])
    axes.set_ylim(len(scores) - 0.5, -0.5)
    if is_rate:
        axes.set_xlim(0, 1.01)
        _in_percent(axes.xaxis)
    return 0.9 + 0.35 * len(scores)


def _interval_rows(
    axes: "Axes", scores: Sequence[Score | Point], chance: float | None, label: str
) -> None:
    for row, (score, colour) in enumerate(zip(scores, _colours(axes, len(scores)), strict=True)):
        axes.plot([score.low, score.high], [row, row], "-", marker="", color=colour, linewidth=3)
        axes.scatter(score.value, row, color=colour, edgecolor=_background(axes), s=90, zorder=3)
    if chance is not None:
        axes.axvline(chance, color=GREY, linestyle="--", linewidth=1)
    axes.set_xlabel(as_label(label))


def dots(
    axes: "Axes", names: Sequence[str], series: Series, label: str, is_rate: bool = True
) -> float:
    """A row for each name, with a dot and an interval for each series."""
    offsets = np.linspace(-0.02, 0.2, len(series)) if len(series) > 1 else [0]
    handles: list[Artist] = []
    for offset, scores, (colour, marker) in zip(
        offsets, series.values(), _styles(axes, len(series)), strict=True
    ):
        rows = np.arange(len(names)) + offset
        values, low, high = _as_arrays(scores)
        axes.hlines(rows, low, high, color=colour, linewidth=2)
        handles += axes.plot(values, rows, linewidth=0, zorder=5, color=colour, marker=marker)
    _name_rows(axes, names, is_rate)
    axes.set_xlabel(as_label(label))
    if len(series) > 1:
        _legend_above(axes, handles, series)
    return 1.0 + 0.48 * len(names)


def groups(
    axes: "Axes",
    names: Sequence[str],
    series: Series,
    x_label: str,
    y_label: str,
    is_rate: bool = True,
) -> float:
    """A column for each name, such as a speaker, with a dot and an interval for each series."""
    spread = min(0.1 * (len(series) - 1), 0.3)
    offsets = np.linspace(-spread, spread, len(series))
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns)
    axes.set_yticks(np.arange(len(values)) + 0.5, [as_label(name, 20) for name in values.index])
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.grid(visible=False)
