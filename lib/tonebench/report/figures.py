"""The figures of the report and of `tonebench.plot`.

Each draws on an Axes, and returns the height in inches that suits it. Colours and fonts come from
matplotlib's current style. seaborn takes a second to import, so it is imported only when needed.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from tonebench.records import Json
from tonebench.report.lookup import Score
from tonebench.report.text import _escape as escape_latex
from tonebench.wording import printable

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.typing import ColorType
    from numpy.typing import ArrayLike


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
    is_crowded = len(names) > MAX_NAMED_GROUPS
    size = _marker_size() * (0.5 if is_crowded else 1)
    handles: list[Artist] = []
    for offset, scores, (colour, marker) in zip(
        offsets, series.values(), _styles(axes, len(series)), strict=True
    ):
        columns = np.arange(len(names)) + offset
        values, low, high = _as_arrays(scores)
        _upright_intervals(axes, columns, low, high, colour)
        handles += axes.plot(
            columns, values, linestyle="", color=colour, marker=marker, ms=size, clip_on=False
        )
    if is_crowded:
        axes.set_xticks([])
    else:
        _name_columns(axes, names)
    axes.set(xlim=(-0.6, len(names) - 0.4), xlabel=as_label(x_label), ylabel=as_label(y_label))
    if is_rate:
        axes.set_ylim(0, 1.02)
        _in_percent(axes.yaxis)
    _legend(axes, handles, series)
    turned = [label.get_text() for label in axes.get_xticklabels() if label.get_rotation()]
    return 3.2 + 0.05 * max(map(len, turned), default=0)


def speaker_accuracies(axes: "Axes", accuracies: Mapping[str, Sequence[float]]) -> float:
    """A row for each system, with a dot for each speaker. It suits many systems."""
    colours = _colours(axes, len(accuracies))
    edge = _background(axes)
    for row, (values, colour) in enumerate(zip(accuracies.values(), colours, strict=True)):
        jittered = row + np.random.RandomState(0).uniform(-0.13, 0.2, len(values))
        axes.scatter(values, jittered, color=colour, edgecolor=edge, alpha=0.75, clip_on=False)
    _name_rows(axes, list(accuracies))
    axes.set_xlabel("Accuracy (a dot for each speaker)")
    return 0.75 + 0.7 * len(accuracies)


def confusion(axes: "Axes", counts: pd.DataFrame, percent: bool = True) -> float:
    """A confusion matrix of labels by predictions, in percent of each row or else in clips."""
    if percent:
        _heatmap(axes, 100 * counts.div(counts.sum(axis="columns"), axis="index"), ".0f", 100)
    else:
        _heatmap(axes, counts, ".0f", counts.max(axis=None))
    _slant_column_names(axes)
    axes.set(
        xlabel=as_label("Predicted (% of each row)" if percent else "Predicted"), ylabel="Label"
    )
    return 4.05


def matrix(
    axes: "Axes", rates: pd.DataFrame, x_label: str, y_label: str, is_rate: bool = True
) -> float:
    """A small table of rates in percent, or of correlations. A missing one stays blank."""
    if is_rate:
        _heatmap(axes, 100 * rates, ".1f", 100)
    else:
        _heatmap(axes, rates, ".3f", 1)
    axes.tick_params(axis="x", rotation=0 if len(rates.columns) < 4 else 90)
    axes.set(xlabel=as_label(x_label), ylabel=as_label(y_label))
    return 1.1 + 0.55 * len(rates)


def reliability(axes: "Axes", bins: Mapping[str, pd.DataFrame], skipped_colours: int = 0) -> float:
    """Each system's accuracy against its confidence, with a dot for each bin."""
    axes.plot([0, 1], [0, 1], marker="", color=GREY, linestyle="--", linewidth=1)
    colours = _colours(axes, skipped_colours + len(bins))[skipped_colours:]
    edge = _background(axes)
    alpha = 1 if len(bins) == 1 else 0.7
    handles: list[Artist] = []
    for table, colour in zip(bins.values(), colours, strict=True):
        areas = 10 + 900 * table["clips"].to_numpy() / table["clips"].sum()
        points = table["confidence"], table["accuracy"]
        handles += axes.plot(*points, marker="", color=colour, linewidth=1)
        axes.scatter(
            *points, s=areas, color=colour, edgecolor=edge, alpha=alpha, clip_on=False, zorder=3
        )
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Confidence", ylabel="Share right")
    _in_percent(axes.xaxis)
    _in_percent(axes.yaxis)
    if len(bins) > 1:
        _legend(axes, handles, bins)
    return 3.2


def noise_levels(
    axes: "Axes",
    curves: Mapping[tuple[str, str], Mapping[float, Point]],
    y_label: str,
    is_rate: bool,
) -> float:
    """Scores by signal-to-noise ratio: a colour for each system, a line style for each noise."""
    systems = list(dict.fromkeys(system for system, _ in curves))
    noises = list(dict.fromkeys(noise for _, noise in curves))
    styles = dict(zip(systems, _styles(axes, len(systems)), strict=True))
    levels = sorted({level for curve in curves.values() for level in curve} - {CLEAN})
    clean_at = levels[-1] + max(5, (levels[-1] - levels[0]) / 4)

    handles: list[Artist] = []
    for (system, noise), curve in curves.items():
        colour, marker = styles[system]
        x = sorted(curve.keys() - {CLEAN})
        values, low, high = _as_arrays([curve[level] for level in x])
        line_style = _LINE_STYLES[noises.index(noise) % len(_LINE_STYLES)]
        handles += axes.plot(x, values, color=colour, marker=marker, linestyle=line_style)
        if len(x) > 1:
            axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
        else:
            _upright_intervals(axes, x, low, high, colour)

    # Clean speech has no ratio, so no line leads to it.
    clean = {system: curve[CLEAN] for (system, _), curve in curves.items() if CLEAN in curve}
    spread = min(0.1 * (len(clean) - 1), 0.3) * (clean_at - levels[-1])
    for offset, system in zip(np.linspace(-spread, spread, len(clean)), clean, strict=True):
        colour, marker = styles[system]
        value, low, high = _as_arrays([clean[system]])
        _upright_intervals(axes, [clean_at + offset], low, high, colour)
        axes.plot(clean_at + offset, value, color=colour, marker=marker)

    shown = levels[:: math.ceil(len(levels) / 10)]
    ticks = {level: as_label(f"{level:g}".replace("-", "−")) for level in shown}
    ticks |= {clean_at: "clean"} if clean else {}
    axes.set_xticks(list(ticks), list(ticks.values()))
    x_label = "Signal-to-noise ratio (dB)" + (f": {noises[0]}" if len(noises) == 1 else "")
    axes.set(xlabel=as_label(x_label), ylabel=as_label(y_label))
    if is_rate:
        axes.set_ylim(0, 1.02)
        _in_percent(axes.yaxis)
    names = [system if len(noises) == 1 else f"{system}, {noise}" for system, noise in curves]
    _legend(axes, handles, names)
    return 3.2


def feature_map(axes: "Axes", points: np.ndarray, names: np.ndarray, legend: bool = True) -> float:
    """A dot for each clip, in the colour of its name. Many names get no legend."""
    import seaborn

    order = sorted(set(names))
    colours = _colours(axes, len(order))
    if len(set(map(str, colours))) < len(order):  # the style has too few
        colours = seaborn.color_palette("husl", len(order))
    size = 0.4 * _marker_size() ** 2
    handles: list[Artist] = []
    for name, colour in zip(order, colours, strict=True):
        x, y = points[names == name].T
        handles.append(axes.scatter(x, y, s=size, color=colour, alpha=0.8, linewidths=0))
    if legend and len(order) <= _MAX_LEGEND_ENTRIES:
        labels = [as_label(name, 30) for name in order]
        axes.legend(handles, labels, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.set(xticks=[], yticks=[])
    return 3.4


def learning_curves(axes: "Axes", fits: Sequence[Json]) -> float:
    """Each fit's accuracy or CCC by epoch, with a dot on the epoch that was kept."""
    metric = "ccc" if "validation_ccc" in fits[0]["curve"][0] else "accuracy"
    colours = _colours(axes, 2)
    for number, fit in enumerate(fits):
        curve = pd.DataFrame(fit["curve"], index=range(1, len(fit["curve"]) + 1))
        for side, colour in zip(("train", "validation"), colours, strict=True):
            label = side if number == 0 else None
            axes.plot(curve[f"{side}_{metric}"], ".-", color=colour, label=label)
        best = fit["best_epoch"]
        axes.plot(best, curve[f"validation_{metric}"][best], "o", color="black")
    axes.set(xlabel="Epoch (black: the one kept)", ylabel="CCC")
    axes.locator_params("x", integer=True, min_n_ticks=1)
    if metric == "accuracy":
        axes.set(ylim=(0, 1.02), ylabel="Accuracy")
        _in_percent(axes.yaxis)
    axes.legend(loc="lower right")
    return 3.0


def curves(axes: "Axes", x: Series, y: Series, x_label: str, y_label: str) -> float:
    """One rate against another, with the interval of the second as a band."""
    _lines(axes, {name: _as_arrays(scores)[0] for name, scores in x.items()}, y)
    axes.set(xlim=(0, 1.02), xlabel=x_label, ylabel=y_label)
    _in_percent(axes.xaxis)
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


def _marker_size() -> float:
    import matplotlib

    return matplotlib.rcParams["lines.markersize"]


def waveform_and_probabilities(
    axes: "Axes",
    edges: np.ndarray,
    peaks: np.ndarray,
    probabilities: pd.DataFrame,
    is_flagged: np.ndarray,
) -> float:
    """A waveform above stacked probabilities. Each has a value for every step between the edges."""
    half_height = 0.22 * peaks / max(peaks.max(), 1e-9)
    axes.stairs(1.3 + half_height, edges, baseline=1.3 - half_height, fill=True, color=GREY)

    handles: list[Artist] = []
    below = np.zeros(len(peaks))
    colours = _colours(axes, len(probabilities.columns))
    for (_, values), colour in zip(probabilities.items(), colours, strict=True):
        above = below + values.to_numpy(float)
        handles.append(axes.stairs(above, edges, baseline=below, fill=True, color=colour))
        below = above
    names = list(probabilities.columns)
    if is_flagged.any():
        bar = axes.stairs(1.02 + 0.04 * is_flagged, edges, baseline=1.02, fill=True, color="black")
        handles.append(bar)
        names.append("out of distribution")
    if handles:
        labels = [as_label(name, 28) for name in reversed(names)]
        axes.legend(handles[::-1], labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

    axes.set(xlim=edges[[0, -1]], ylim=(0, 1.55), yticks=[0, 0.5, 1], ylabel="Probability")
    _in_percent(axes.yaxis)
    label_time_axis(axes, edges)
    return 3.0


def label_time_axis(axes: "Axes", edges: np.ndarray) -> None:
    """Show seconds, or for over five minutes, the time as on a clock."""
    from matplotlib.ticker import FuncFormatter, MaxNLocator

    axes.grid(visible=False)
    if edges[-1] - edges[0] < 300:
        axes.set_xlabel("Time (s)")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(steps=[1, 3, 6, 10]))
        axes.xaxis.set_major_formatter(FuncFormatter(_as_clock))
        axes.set_xlabel("Time (h:mm:ss)")


def _as_clock(seconds: float, _position: int | None) -> str:
    return str(timedelta(seconds=round(seconds)))


def _colours(axes: "Axes", number: int) -> list["ColorType"]:
    """Take the next colours of the Axes' own cycle, as any call of `plot` would."""
    colours = []
    for _ in range(number):
        [line] = axes.plot([], [], scalex=False, scaley=False)
        colours.append(line.get_color())
        line.remove()
    return colours


def _styles(axes: "Axes", number: int) -> list[tuple["ColorType", str]]:
    colours = _colours(axes, number)
    return [(colour, _MARKERS[n % len(_MARKERS)]) for n, colour in enumerate(colours)]


def _background(axes: "Axes") -> "ColorType":
    return axes.get_facecolor()


def _as_arrays(scores: Points) -> np.ndarray:
    """Return three rows: the values, and the low and high ends of their intervals."""
    rows = [(s.value, s.low, s.high) if s else (np.nan, np.nan, np.nan) for s in scores]
    return np.array(rows).reshape(-1, 3).T


def _upright_intervals(
    axes: "Axes", x: "ArrayLike", low: np.ndarray, high: np.ndarray, colour: "ColorType"
) -> None:
    """Draw them as one broken line, which a legend keeps clear of. It ignores those of `vlines`."""
    y = np.column_stack([low, high, np.full(len(low), np.nan)]).ravel()
    axes.plot(np.repeat(x, 3), y, color=colour, linestyle="-", marker="")


def as_label(text: str, limit: int = 200) -> str:
    """Shorten a text, and keep it from being read as mathematics or as LaTeX."""
    import matplotlib

    text = printable(text)
    if len(text) > limit:  # names often differ only at their ends
        text = f"{text[: limit // 2]}…{text[-(limit - 1 - limit // 2) :]}"
    if matplotlib.rcParams["text.usetex"]:
        return escape_latex(text)
    return text.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else text


def _in_percent(axis: "Axis") -> None:
    from matplotlib.ticker import PercentFormatter

    axis.set_major_formatter(PercentFormatter(1))


def _width(axes: "Axes") -> float:
    """Return the width in points."""
    return 72 * axes.bbox.width / axes.figure.dpi


def _name_rows(axes: "Axes", names: Sequence[str], is_rate: bool = True) -> None:
    """Write each row's name above it, which leaves the whole width to the data."""
    background = {"facecolor": _background(axes), "edgecolor": "none", "pad": 2}
    at_left = axes.get_yaxis_transform()
    for row, name in enumerate(names):
        text = as_label(name, 55)
        axes.text(
            0.012, row - 0.33, text, transform=at_left, va="center", bbox=background, zorder=4
        )
    axes.set(ylim=(len(names) - 0.55, -0.65), yticks=[], ylabel="")
    if is_rate:
        axes.set_xlim(0, 1.01)
        _in_percent(axes.xaxis)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _name_columns(axes: "Axes", names: Sequence[str]) -> None:
    """Write each column's name under it: level if there is room, else slanted, else upright.

    The figure's layout may yet narrow the Axes, so some room is kept spare.
    """
    labels = [as_label(name, 28) for name in names]
    axes.set_xticks(range(len(names)), labels)
    axes.tick_params(axis="x", which="minor", bottom=False, top=False)
    room = _width(axes) / len(names)
    size = float(axes.get_xticklabels()[0].get_fontsize())
    if room > 0.8 * size * max(map(len, labels)):
        return
    if room > 2.5 * size:
        _slant_column_names(axes)
    else:
        axes.tick_params(axis="x", rotation=90, labelsize=min(size, 0.8 * room))


def _slant_column_names(axes: "Axes") -> None:
    for label in axes.get_xticklabels():
        label.set(rotation=40, ha="right", rotation_mode="anchor")


def _legend(axes: "Axes", handles: Sequence["Artist"], names: Iterable[str]) -> None:
    """Add to the Axes' legend, which may be that of another result on the same Axes."""
    for handle, name in zip(handles, names, strict=True):
        text = as_label(name, 55)
        handle.set_label(f" {text}" if text.startswith("_") else text)  # which would be left out
    axes.legend()


def _legend_above(axes: "Axes", handles: Sequence["Artist"], names: Iterable[str]) -> None:
    labels = [as_label(name, 40) for name in names]
    columns = 3 if sum(map(len, labels)) < 45 else 1
    axes.figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)


def _lines(axes: "Axes", x: Mapping[str, np.ndarray], series: Series) -> None:
    handles: list[Artist] = []
    styles = _styles(axes, len(series))
    for (name, scores), (colour, marker) in zip(series.items(), styles, strict=True):
        values, low, high = _as_arrays(scores)
        handles += axes.plot(x[name], values, markersize=4, color=colour, marker=marker)
        axes.fill_between(x[name], low, high, color=colour, alpha=0.15, linewidth=0)
    axes.set_ylim(bottom=0)
    _in_percent(axes.yaxis)
    _legend_above(axes, handles, series)


def _heatmap(axes: "Axes", values: pd.DataFrame, number_format: str, highest: float) -> None:
    """Draw what `seaborn.heatmap` would, without its import and its trial drawing."""
    import matplotlib

    digits = len(format(highest, number_format))
    fitting_size = 1.1 * _width(axes) / (len(values.columns) * digits)
    size = min(matplotlib.rcParams["font.size"], fitting_size)
    numbers = values.to_numpy(float)
    edges = _background(axes)
    mesh = axes.pcolormesh(numbers, vmin=0, vmax=highest, edgecolors=edges, linewidth=0.5)
    brightness = mesh.to_rgba(numbers)[..., :3] @ (0.2126, 0.7152, 0.0722)
    for row, column in np.argwhere(~np.isnan(numbers)):
        colour = "0.15" if brightness[row, column] > 0.55 else "white"
        text = format(numbers[row, column], number_format)
        axes.text(column + 0.5, row + 0.5, text, color=colour, size=size, ha="center", va="center")

    for axis, names in ((axes.xaxis, values.columns), (axes.yaxis, values.index)):
        axis.set_ticks(np.arange(len(names)) + 0.5, [as_label(name, 20) for name in names])
    axes.set_ylim(len(values), 0)
    axes.spines[:].set_visible(False)
    axes.grid(visible=False)
