"""The report's figures, as SVG images narrow enough to read on a phone."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import seaborn
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tonebench.keys import METRICS
from tonebench.report.view import View
from tonebench.wording import printable

MAX_CLASSES = 20  # past this, a confusion matrix cannot be read

_MAX_OTHER_ANSWERS = 3
_WIDTH_INCHES = 4.4
GREY = "#5b6470"
_STYLE: dict[Any, Any] = {
    **seaborn.axes_style("whitegrid"),
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10,
    "grid.color": "#e6e9ed",
    "svg.fonttype": "none",  # the browser has the glyphs for any script
    "svg.hashsalt": "tonebench",
    "text.parse_math": False,  # a $ in a name is text
    "text.usetex": False,
}


@contextmanager
def axes_for(height: float) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure(figsize=(_WIDTH_INCHES, height), layout="constrained").subplots()


def image(axes: Any) -> str:
    svg = io.BytesIO()
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    axes.figure.savefig(svg, format="svg", metadata=unsigned)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _colours(view: View) -> dict[str, Any]:
    return dict(
        zip(view.systems, seaborn.color_palette("colorblind", len(view.systems)), strict=True)
    )


def name_rows(axes: Axes, names: list[str]) -> None:
    """Write each row's name above it, which leaves the whole width to the data."""
    for row, name in enumerate(names):
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 2}
        axes.text(0.012, row - 0.33, clipped(name, 55), va="center", bbox=backing, zorder=4)
    axes.set(xlim=(0, 1.01), ylim=(len(names) - 0.55, -0.65), yticks=[], ylabel="")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    seaborn.despine(ax=axes, left=True)


def clipped(name: str, most: int) -> str:
    name = printable(name)
    return name if len(name) <= most else name[: most - 1] + "…"


def scores(view: View) -> str:
    with axes_for(0.75 + 0.55 * len(view.systems)) as axes:
        for row, (name, colour) in enumerate(_colours(view).items()):
            score = view.score(name)
            axes.plot([score.low, score.high], [row, row], color=colour, linewidth=3)
            seaborn.scatterplot(x=[score.value], y=[row], color=colour, s=90, zorder=3, ax=axes)
        axes.axvline(view.chance, color=GREY, linestyle="--", linewidth=1)
        name_rows(axes, view.systems)
        axes.set_xlabel(
            f"{METRICS[view.metric].title} with its 95% interval (dashed: {view.guessing})"
        )
        return image(axes)


def confusion(view: View, system: str) -> str:
    table = view.record.tables["confusions"]
    table = table[table["system"] == system]
    outside = table["prediction"].notna() & ~table["prediction"].isin(view.classes)
    said = table["prediction"].astype(object).fillna("(no answer)")
    if said[outside].nunique() > _MAX_OTHER_ANSWERS:
        said = said.mask(outside, "(any other)")
    counts = table["clips"].groupby([table["label"], said]).sum().unstack()
    answers = [*view.classes, *counts.columns.difference(view.classes)]
    counts = counts.reindex(index=view.classes, columns=answers).fillna(0)
    with axes_for(_WIDTH_INCHES * 0.92) as axes:
        seaborn.heatmap(
            100 * counts.to_numpy() / counts.to_numpy().sum(axis=1, keepdims=True),
            vmin=0,
            vmax=100,
            cmap="Blues",
            cbar=False,
            annot=True,
            fmt=".0f",
            annot_kws={"size": min(10, 120 / len(answers))},
            linewidths=0.5,
            xticklabels=[clipped(name, 16) for name in answers],
            yticklabels=[clipped(name, 16) for name in view.classes],
            ax=axes,
        )
        for label in axes.get_xticklabels():
            label.set(rotation=40, ha="right", rotation_mode="anchor")
        axes.tick_params(axis="y", rotation=0)
        axes.set(xlabel="Predicted", ylabel="Label")
        return image(axes)


def reliability(view: View, system: str) -> str:
    table = view.record.tables["reliability"]
    bins, colour = table[table["system"] == system], _colours(view)[system]
    with axes_for(3.2) as axes:
        axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
        axes.plot(bins["confidence"], bins["accuracy"], color=colour, linewidth=1)
        areas = 10 + 900 * bins["clips"].to_numpy() / bins["clips"].sum()
        seaborn.scatterplot(
            bins,
            x="confidence",
            y="accuracy",
            s=areas,
            color=colour,
            clip_on=False,
            zorder=3,
            ax=axes,
        )
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Confidence", ylabel="Share right")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        return image(axes)


def speakers(view: View) -> str:
    table = view.record.tables["speakers"]
    with axes_for(0.75 + 0.7 * len(view.systems)) as axes:
        for row, (name, colour) in enumerate(_colours(view).items()):
            accuracy = table["accuracy"][table["system"] == name].to_numpy()
            rows = row + np.random.RandomState(0).uniform(-0.13, 0.2, len(accuracy))
            seaborn.scatterplot(
                x=accuracy, y=rows, color=colour, alpha=0.75, clip_on=False, ax=axes
            )
        name_rows(axes, view.systems)
        axes.set_xlabel("Accuracy (a dot for each speaker)")
        return image(axes)


def learning(view: View, system: str) -> str:
    """Each fit's accuracy by epoch, with a dot on the epoch that was kept."""
    with axes_for(3.0) as axes:
        colours = seaborn.color_palette("colorblind", 2)
        for number, fit in enumerate(view.facts(system)["fits"]):
            epochs = np.arange(1, len(fit["curve"]) + 1)
            for side, colour in zip(("train", "validation"), colours, strict=True):
                values = [row[f"{side}_accuracy"] for row in fit["curve"]]
                axes.plot(epochs, values, ".-", color=colour, label=None if number else side)
            axes.plot(fit["best_epoch"], values[fit["best_epoch"] - 1], "o", color="black")
        axes.set(ylim=(0, 1.02), xlabel="Epoch (black: the one kept)", ylabel="Accuracy")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(loc="lower right")
        return image(axes)
