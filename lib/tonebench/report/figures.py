"""Figures. Each draws on an Axes, and returns the height in inches that suits it.

seaborn takes a second to import, so it is imported only when something is drawn.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from tonebench.records import Json
from tonebench.report.lookup import Score
from tonebench.wording import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Series: TypeAlias = Mapping[str, Sequence[Score | None]]  # by name, a score for each position
Colour: TypeAlias = tuple[float, float, float]

_GREY = "#5b6470"
_MARKERS = "oDs^v"
_PERCENT = "{x:.0%}"
_MAX_TICKS = 6


def intervals(axes: "Axes", scores: Sequence[Score], chance: float, label: str) -> float:
    """Each system's score with its interval, and a dashed line at chance."""
    for row, (score, colour) in enumerate(zip(scores, _colours(len(scores)), strict=True)):
        axes.plot([score.low, score.high], [row, row], color=colour, linewidth=3)
        axes.scatter(score.value, row, color=colour, edgecolor="white", s=90, zorder=3)
    axes.axvline(chance, color=_GREY, linestyle="--", linewidth=1)
    _name_rows(axes, [score.system for score in scores])
    axes.set_xlabel(label)
    return 0.75 + 0.55 * len(scores)


def dots(axes: "Axes", names: Sequence[str], series: Series, label: str) -> float:
    """A row for each name, with a dot and an interval for each series."""
    offsets = np.linspace(-0.02, 0.2, len(series)) if len(series) > 1 else [0]
    for offset, scores, (colour, marker) in zip(
        offsets, series.values(), _styles(series), strict=True
    ):
        rows = np.arange(len(names)) + offset
        values, low, high = _as_arrays(scores)
        axes.hlines(rows, low, high, color=colour, linewidth=2)
        axes.plot(values, rows, linewidth=0, zorder=5, color=colour, marker=marker)
    _name_rows(axes, names)
    axes.set_xlabel(label)
    if len(series) > 1:
        _legend(axes, series)
    return 1.0 + 0.48 * len(names)


def speaker_accuracies(axes: "Axes", accuracies: Mapping[str, np.ndarray]) -> float:
    """A row for each system, with a dot for each speaker."""
    colours = _colours(len(accuracies))
    for row, (values, colour) in enumerate(zip(accuracies.values(), colours, strict=True)):
        jittered = row + np.random.RandomState(0).uniform(-0.13, 0.2, len(values))
        axes.scatter(values, jittered, color=colour, edgecolor="white", alpha=0.75, clip_on=False)
    _name_rows(axes, list(accuracies))
    axes.set_xlabel("Accuracy (a dot for each speaker)")
    return 0.75 + 0.7 * len(accuracies)


def confusion(axes: "Axes", counts: pd.DataFrame) -> float:
    """A confusion matrix of labels by predictions, in percent of each row."""
    shares = counts.div(counts.sum(axis="columns"), axis="index")
    _heatmap(axes, shares, ".0f", min(10, 120 / len(counts.columns)))
    for label in axes.get_xticklabels():
        label.set(rotation=40, ha="right", rotation_mode="anchor")
    axes.set(xlabel="Predicted", ylabel="Label")
    return 4.05


def matrix(axes: "Axes", rates: pd.DataFrame, x_label: str, y_label: str) -> float:
    """A small table of rates, in percent. A missing one stays blank."""
    _heatmap(axes, rates, ".1f", min(12, 70 / len(rates.columns)))
    axes.tick_params(axis="x", rotation=0 if len(rates.columns) < 4 else 90)
    axes.set(xlabel=x_label, ylabel=y_label)
    return 1.1 + 0.55 * len(rates)


def reliability(axes: "Axes", bins: pd.DataFrame, system: int = 0, systems: int = 1) -> float:
    """Accuracy against confidence, with a dot for each bin, in the colour of one of the systems."""
    colour = _colours(systems)[system]
    areas = 10 + 900 * bins["clips"].to_numpy() / bins["clips"].sum()
    points = bins["confidence"], bins["accuracy"]
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle="--", linewidth=1)
    axes.plot(*points, color=colour, linewidth=1)
    axes.scatter(*points, s=areas, color=colour, edgecolor="white", clip_on=False, zorder=3)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Confidence", ylabel="Share right")
    axes.xaxis.set_major_formatter(_PERCENT)
    axes.yaxis.set_major_formatter(_PERCENT)
    return 3.2


def learning_curves(axes: "Axes", fits: Sequence[Json]) -> float:
    """Each fit's accuracy by epoch, with a dot on the epoch that was kept."""
    for number, fit in enumerate(fits):
        curve = pd.DataFrame(fit["curve"], index=range(1, len(fit["curve"]) + 1))
        for side, colour in zip(("train", "validation"), _colours(2), strict=True):
            label = side if number == 0 else None
            axes.plot(curve[f"{side}_accuracy"], ".-", color=colour, label=label)
        best = fit["best_epoch"]
        axes.plot(best, curve["validation_accuracy"][best], "o", color="black")
    axes.set(ylim=(0, 1.02), xlabel="Epoch (black: the one kept)", ylabel="Accuracy")
    axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.yaxis.set_major_formatter(_PERCENT)
    axes.legend(loc="lower right")
    return 3.0


def curves(axes: "Axes", x: Series, y: Series, x_label: str, y_label: str) -> float:
    """One rate against another, with the interval of the second as a band."""
    _lines(axes, {name: _as_arrays(scores)[0] for name, scores in x.items()}, y)
    axes.set(xlim=(0, 1.02), xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_formatter(_PERCENT)
    return 3.0 + 0.2 * len(y)


def timeline(
    axes: "Axes", periods: Sequence[str], series: Series, shaded: Collection[str]
) -> float:
    """Rates over time, with their intervals as bands."""
    positions = np.arange(len(periods))
    _lines(axes, dict.fromkeys(series, positions), series)
    for position, period in enumerate(periods):
        if period in shaded:
            axes.axvspan(position - 0.5, position + 0.5, color="#ffe2a0", linewidth=0, zorder=0)
    step = math.ceil(len(periods) / _MAX_TICKS)
    axes.set_xticks(positions[::step], periods[::step], rotation=30, ha="right")
    return 3.2


def _colours(number: int) -> list[Colour]:
    import seaborn

    return list(seaborn.color_palette("colorblind", number))


def _styles(series: Series) -> list[tuple[Colour, str]]:
    colours = _colours(len(series))
    return [(colour, _MARKERS[n % len(_MARKERS)]) for n, colour in enumerate(colours)]


def _as_arrays(scores: Sequence[Score | None]) -> np.ndarray:
    """Return three rows: the values, and the low and high ends of their intervals."""
    rows = [(s.value, s.low, s.high) if s else (np.nan, np.nan, np.nan) for s in scores]
    return np.array(rows).reshape(-1, 3).T


def _shorten(name: str, limit: int) -> str:
    name = printable(name)
    return name if len(name) <= limit else name[: limit - 1] + "…"


def _name_rows(axes: "Axes", names: Sequence[str]) -> None:
    """Write each row's name above it, which leaves the whole width to the data."""
    background = {"facecolor": "white", "edgecolor": "none", "pad": 2}
    for row, name in enumerate(names):
        axes.text(0.012, row - 0.33, _shorten(name, 55), va="center", bbox=background, zorder=4)
    axes.set(xlim=(0, 1.01), ylim=(len(names) - 0.55, -0.65), yticks=[], ylabel="")
    axes.xaxis.set_major_formatter(_PERCENT)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _legend(axes: "Axes", series: Series) -> None:
    names = [_shorten(name, 40) for name in series]
    columns = 3 if sum(map(len, names)) < 45 else 1
    handles = []
    for colour, marker in _styles(series):
        handles += axes.plot([], [], linewidth=0, color=colour, marker=marker)
    axes.figure.legend(handles, names, loc="outside upper center", ncols=columns, frameon=False)


def _lines(axes: "Axes", x: Mapping[str, np.ndarray], series: Series) -> None:
    for (name, scores), (colour, marker) in zip(series.items(), _styles(series), strict=True):
        values, low, high = _as_arrays(scores)
        axes.plot(x[name], values, markersize=4, color=colour, marker=marker)
        axes.fill_between(x[name], low, high, color=colour, alpha=0.15, linewidth=0)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(_PERCENT)
    _legend(axes, series)


def _heatmap(axes: "Axes", rates: pd.DataFrame, number_format: str, font_size: float) -> None:
    import seaborn

    seaborn.heatmap(
        100 * rates.to_numpy(float),
        vmin=0,
        vmax=100,
        cmap="Blues",
        cbar=False,
        annot=True,
        fmt=number_format,
        annot_kws={"size": font_size},
        linewidths=0.5,
        xticklabels=[_shorten(name, 16) for name in rates.columns],
        yticklabels=[_shorten(name, 16) for name in rates.index],
        ax=axes,
    )
    axes.tick_params(axis="y", rotation=0)
    axes.grid(visible=False)
