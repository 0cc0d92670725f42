"""The figure of a learning curve."""

from typing import TYPE_CHECKING

import pandas as pd

from tonebench.errors import InputError
from tonebench.metrics import METRICS
from tonebench.protocols.learning_curve import CURVE
from tonebench.records import Record
from tonebench.wording import listing, printable, suggestion

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "oDs^v"


def curve_scores(record: Record, metric: str) -> pd.DataFrame:
    """Return one metric's scores, each with its `train_speakers` and mean `train_clips`."""
    if CURVE not in record.tables:
        raise InputError("This result is no learning curve. `tonebench.learning_curve` makes one.")
    scores = record.scores[record.scores["slice"].eq("all") & record.scores["class"].isna()]
    known = list(scores["metric"].unique())
    if metric not in known:
        raise InputError(
            f"This curve has no metric {metric!r}. It has {listing(known, limit=20)}."
            + suggestion(str(metric), known)
        )
    return scores[scores["metric"] == metric].merge(record.tables[CURVE], on="condition")


def draw_curve(ax: "Axes", scores: pd.DataFrame) -> None:
    """Draw a line for each system, in the current style's colours, over its intervals."""
    from matplotlib.ticker import PercentFormatter

    lines = []
    names = []
    for number, (system, rows) in enumerate(scores.groupby("system", sort=False)):
        speakers = rows["train_speakers"]
        [line] = ax.plot(speakers, rows["value"], marker=_MARKERS[number % len(_MARKERS)])
        ax.fill_between(
            speakers, rows["low"], rows["high"], color=line.get_color(), alpha=0.15, lw=0
        )
        lines.append(line)
        names.append(printable(str(system)))
    for text in ax.legend(lines, names).get_texts():
        text.set(parse_math=False, usetex=False)  # a name is the user's text

    metric = METRICS[scores["metric"].iloc[0]]
    sizes = sorted(scores["train_speakers"].unique())
    ax.set_xscale("log", base=2)
    ax.set_xticks(sizes, [str(size) for size in sizes])
    ax.set_xticks([], minor=True)
    ax.set(xlabel="Training speakers", ylabel=metric.title)
    if metric.unit == "fraction":
        ax.yaxis.set_major_formatter(PercentFormatter(xmax=1))
