"""Figures that take plain values, for any benchmark's panels."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import seaborn
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from tonebench.report.figures import axes_for, clipped, image, name_rows

Series = Mapping[str, Sequence[Any]]  # by name, a score or None for each place

_MARKERS = "oDs^v"
_MAX_TICKS = 6


def _numbers(scores: Sequence[Any], field: str = "value") -> np.ndarray:
    return np.array([np.nan if score is None else getattr(score, field) for score in scores])


def _styles(series: Series) -> dict[str, dict[str, Any]]:
    colours = seaborn.color_palette("colorblind", len(series))
    return {
        name: {"color": colours[number], "marker": _MARKERS[number % len(_MARKERS)]}
        for number, name in enumerate(series)
    }


def _legend(axes: Axes, series: Series) -> None:
    names = [clipped(name, 40) for name in series]
    columns = 3 if sum(map(len, names)) < 45 else 1
    marks = [axes.plot([], [], linewidth=0, **style)[0] for style in _styles(series).values()]
    axes.figure.legend(marks, names, loc="outside upper center", ncols=columns, frameon=False)


def matrix(cells: Series, columns: Sequence[str], across: str, down: str) -> str:
    values = 100 * np.array([_numbers(row) for row in cells.values()])
    with axes_for(1.1 + 0.55 * len(cells)) as axes:
        seaborn.heatmap(
            values,
            vmin=0,
            vmax=100,
            cmap="Blues",
            cbar=False,
            annot=True,
            fmt=".1f",
            annot_kws={"size": min(12, 70 / len(columns))},
            linewidths=1,
            xticklabels=[clipped(name, 14) for name in columns],
            yticklabels=[clipped(name, 14) for name in cells],
            ax=axes,
        )
        axes.tick_params(axis="y", rotation=0)
        axes.tick_params(axis="x", rotation=0 if len(columns) < 4 else 90)
        axes.set(xlabel=across, ylabel=down)
        axes.grid(visible=False)
        return image(axes)


def dots(names: Sequence[str], series: Series, label: str) -> str:
    """A row for each name, with a dot and an interval for each series."""
    with axes_for(1.0 + 0.48 * len(names)) as axes:
        offsets = np.linspace(-0.02, 0.2, len(series)) if len(series) > 1 else [0]
        for offset, (name, style) in zip(offsets, _styles(series).items(), strict=True):
            rows, scores = np.arange(len(names)) + offset, series[name]
            low, high = (_numbers(scores, end) for end in ("low", "high"))
            axes.hlines(rows, low, high, color=style["color"], linewidth=2)
            axes.plot(_numbers(scores), rows, linewidth=0, zorder=5, **style)
        name_rows(axes, list(names))
        axes.set_xlabel(label)
        if len(series) > 1:
            _legend(axes, series)
        return image(axes)


def curves(across: Series, up: Series, labels: tuple[str, str]) -> str:
    """One rate against another, with the interval of the second as a band."""
    with axes_for(3.0 + 0.2 * len(up)) as axes:
        for name, style in _styles(up).items():
            _line(axes, _numbers(across[name]), up[name], style)
        axes.set(xlim=(0, 1.02), xlabel=labels[0], ylabel=labels[1])
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        return _finished(axes, up)


def timeline(periods: Sequence[str], series: Series, shaded: Collection[str]) -> str:
    with axes_for(3.2) as axes:
        places = np.arange(len(periods))
        for name, style in _styles(series).items():
            _line(axes, places, series[name], style)
        for place in (place for place, name in enumerate(periods) if name in shaded):
            axes.axvspan(place - 0.5, place + 0.5, color="#ffe2a0", linewidth=0, zorder=0)
        step = -(-len(periods) // _MAX_TICKS)
        axes.set_xticks(places[::step], periods[::step], rotation=30, ha="right")
        return _finished(axes, series)


def _line(axes: Axes, places: np.ndarray, scores: Sequence[Any], style: dict[str, Any]) -> None:
    axes.plot(places, _numbers(scores), markersize=4, **style)
    low, high = (_numbers(scores, end) for end in ("low", "high"))
    axes.fill_between(places, low, high, color=style["color"], alpha=0.15, linewidth=0)


def _finished(axes: Axes, series: Series) -> str:
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _legend(axes, series)
    return image(axes)
