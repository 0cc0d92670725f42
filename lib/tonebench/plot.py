"""Figures for a paper.

Each function draws on `ax`, or on a new figure if there is none, and returns the Axes. Fonts,
colours and the colour map are those of matplotlib's current style, which nothing here changes.

```python
ax = tonebench.plot.confusion(result, system="acoustic")
ax.figure.savefig("confusion.pdf")
```
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from tonebench.corpora.locate import CorpusSource
from tonebench.corpora.unlabelled import AudioSource
from tonebench.errors import InputError
from tonebench.evaluation.selection import Names, known_names, only_value, select_rows
from tonebench.metrics import METRICS
from tonebench.protocols.predict import figure as timeline_figure
from tonebench.records import Record
from tonebench.report import figure_data, figures, group_scores, rating_figures
from tonebench.report.figures import Point
from tonebench.report.formatting import metric_heading
from tonebench.report.matrix import main_metric, matrix_scores, score_matrix
from tonebench.report.projection import METHODS, clips_to_map, project
from tonebench.report.targets import one_target
from tonebench.result import Result, load_benchmark
from tonebench.sample_size import plot_learning_curve as learning_curve
from tonebench.wording import listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "confusion",
    "feature_map",
    "learning_curve",
    "noise",
    "ratings",
    "reliability",
    "scores",
    "scores_by",
    "timeline",
    "transfer",
]

_INCHES = 4.8  # the width of a new figure, unless the style sets a size


def confusion(
    result: Result,
    system: str | None = None,
    *,
    corpus: str | None = None,
    condition: str | None = None,
    trained_on: str | None = None,
    counts: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a confusion matrix. Each row shows where the clips of one class went, in percent.

    Args:
        result: A result with one label a clip.
        system: Its name, if the result has several.
        corpus: Its name, if the result has several.
        condition: Such as `noise:10` in a ladder. By default, the clean clips.
        trained_on: The corpus that the system was trained on, in a test across corpora.
        counts: Whether to show numbers of clips in place of percentages.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The Axes. Answers that are no class, and missing ones, have columns on the right.

    Example:
        ```python
        tonebench.plot.confusion(result, system="acoustic").figure.savefig("confusion.pdf")
        ```
    """
    record = _record_of(result)
    table = figure_data.aggregate_table(record, "confusions", system, corpus, condition, trained_on)
    only_value(table, "system")
    matrix = figure_data.confusion_counts(table, sorted(table["label"].unique()))
    return _draw(ax, partial(figures.confusion, counts=matrix, percent=not counts))


def scores(
    result: Result,
    metric: str | None = None,
    *,
    system: Names = None,
    corpus: Names = None,
    target: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the scores of `result.table(metric)` with their 95% intervals.

    Args:
        result: A result with scores.
        metric: Its name in `result.scores`. By default, the one that orders the systems.
        system: One name or a list, in the order in which to draw them. By default, all.
        corpus: The same for the table's corpora, among which is their `mean`.
        target: The rating, if the result has several.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The Axes: a row for each system and a dashed line at chance, or with several corpora, a
        column for each.

    Example:
        ```python
        tonebench.plot.scores(result, "macro_f1")
        ```
    """
    record = one_target(_record_of(result), target)
    metric = main_metric(record) if metric is None else metric
    table = score_matrix(record, metric)
    corpora = list(table.columns.unique("corpus"))
    if corpus is not None:
        corpora = known_names("corpus", corpus, corpora)
    if system is not None:
        table = table.loc[known_names("system", system, table.index)]
    label = f"{_title(metric)} with 95% interval"
    is_rate = _is_rate(metric)

    if len(corpora) > 1:
        series = {name: [Point(*row[c]) for c in corpora] for name, row in table.iterrows()}
        titles = figure_data.corpus_titles(record)
        names = [titles.get(name, name) for name in corpora]
        return _draw(ax, lambda axes: figures.groups(axes, names, series, "", label, is_rate))

    rows = {name: Point(*row) for name, row in table[corpora[0]].iterrows()}
    shown = matrix_scores(record, metric)
    shown = shown[shown["row"].isin(rows) & shown["corpus"].eq(corpora[0])]
    chance = figure_data.chance_of(record, shown) if len(shown) else None
    if chance is not None:
        label += f" (dashed: {'chance' if metric == 'uar' else 'guessing'})"
    return _draw(
        ax, lambda axes: figures.intervals_beside_names(axes, rows, chance, label, is_rate)
    )


def ratings(
    result: Result,
    system: str | None = None,
    *,
    target: str | None = None,
    corpus: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a system's answers against the ratings. Larger dots hold more clips.

    Args:
        result: A result on ratings.
        system: Its name, if the result has several.
        target: The rating, if the result has several.
        corpus: Its name, if the result has several.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The Axes. On the dashed line, the answer equals the rating.

    Example:
        ```python
        tonebench.plot.ratings(tonebench.evaluate("demo", "acoustic", target="arousal"))
        ```
    """
    record = one_target(_record_of(result), target)
    if not record.targets:
        raise InputError("This figure is for ratings. For classes, see tonebench.plot.confusion.")
    cells = record.tables["ratings"]
    if "corpus" not in cells:
        cells = cells.assign(corpus=record.provenance["corpus"]["name"])
    cells = select_rows(record, cells, system, corpus)
    only_value(cells, "system")
    only_value(cells, "corpus")
    name = record.provenance["rating"]
    return _draw(ax, partial(rating_figures.against_ratings, cells=cells, target=name))


def reliability(
    result: Result,
    system: Names = None,
    *,
    corpus: str | None = None,
    condition: str | None = None,
    trained_on: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw how often a system is right against how confident it is. Larger dots hold more clips.

    Args:
        result: A result with probabilities, and one label a clip.
        system: One name or a list. By default, all that give probabilities.
        corpus: Its name, if the result has several.
        condition: Such as `noise:10` in a ladder. By default, the clean clips.
        trained_on: The corpus that the system was trained on, in a test across corpora.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The Axes. A calibrated system lies on the dashed line.

    Example:
        ```python
        tonebench.plot.reliability(result, "acoustic")
        ```
    """
    record = _record_of(result)
    table = figure_data.aggregate_table(
        record, "reliability", system, corpus, condition, trained_on
    )
    bins = dict(list(table.groupby("system", sort=False)))
    wanted = list(bins)
    if system is not None:
        wanted = known_names("system", system, record.scores["system"].unique())
    lacking = [name for name in wanted if name not in bins]
    if lacking or not wanted:
        raise InputError(
            "A reliability diagram needs probabilities, and there are none from "
            f"{listing(lacking) or 'any system here'}."
        )
    return _draw(ax, partial(figures.reliability, bins={name: bins[name] for name in wanted}))


def scores_by(
    result: Result,
    by: str = "speaker",
    metric: str | None = None,
    *,
    system: Names = None,
    corpus: CorpusSource | None = None,
    condition: str | None = None,
    trained_on: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a score for each speaker, or for each value of any column of the clips.

    Args:
        result: A result of classification.
        by: A column of `result.predictions_with_clips()`. A number with over eight values is cut
            into thirds.
        metric: `accuracy`, `uar`, `macro_f1` or `weighted_f1`. By default accuracy, or with several
            labels a clip, `micro_f1`. A group that lacks a class has no average over classes.
        system: One name or a list. By default, all.
        corpus: Its name, if the result has several. Or the corpus itself, as for
            `result.predictions_with_clips`.
        condition: Such as `noise:10` in a ladder. By default, the clean clips.
        trained_on: The corpus that the system was trained on, in a test across corpora.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The Axes. Intervals are over speakers, so one speaker has none. Speakers are in order of
        their scores, and over 30 groups go unnamed.

    Example:
        ```python
        tonebench.plot.scores_by(result, "sex", "uar")
        ```
    """
    record = _record_of(result)
    found, metric = group_scores.score_groups(
        record, by, metric, system, corpus, condition, trained_on
    )
    is_crowded = max(map(len, found.values())) > figures.MAX_NAMED_GROUPS
    names, series = figure_data.as_series(found, by_score=is_crowded or by in ("speaker", "group"))
    label = f"{by} ({len(names)}, in order of score)" if is_crowded else by
    if undefined := group_scores.undefined(found):
        label += f"; {len(undefined)} without a score"
    title = _title(metric)
    return _draw(
        ax, lambda axes: figures.groups(axes, names, series, label, title, _is_rate(metric))
    )


def transfer(
    result: Result,
    system: str | None = None,
    metric: str | None = None,
    *,
    pair: Sequence[str] | None = None,
    target: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a system's scores by the corpus that it was trained on and the one it was tested on.

    Args:
        result: A result across corpora, such as a ladder's with `transfer` or else `domain`.
        system: Its name, if the result has several.
        metric: A rate or a correlation, by its name in `result.scores`. By default UAR, or CCC.
        pair: Two corpora's names, to draw them alone on all the classes that these two share. By
            default, every corpus on the classes that all share.
        target: The rating, if the result has several.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The Axes, with rates in percent. On the diagonal, the speakers are held out.

    Example:
        ```python
        result = tonebench.run("ladder", {"corpus": "ravdess", "transfer": ["emodb"]})
        tonebench.plot.transfer(result, "acoustic")
        ```
    """
    record = one_target(_record_of(result), target)
    metric = metric or _default_metric(record)
    rates = figure_data.transfer_rates(record, system, metric, pair)
    is_rate = _is_rate(metric)
    if not is_rate and METRICS[metric].unit != "coefficient":
        raise InputError(f"A transfer matrix shows a rate, such as uar, and {metric} is none.")
    label = f"Tested on ({metric_heading(metric)})"
    return _draw(ax, lambda axes: figures.matrix(axes, rates, label, "Trained on", is_rate))


def noise(
    result: Result,
    metric: str | None = None,
    *,
    system: Names = None,
    kind: Names = None,
    target: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw scores against the signal-to-noise ratio, with 95% intervals, beside those when clean.

    Args:
        result: A ladder's, with conditions such as `noise:0` and `noise:10`.
        metric: Its name in `result.scores`. By default UAR, or CCC.
        system: One name or a list. By default, all.
        kind: One or a list of conditions less their level, such as `babble`. By default, all.
        target: The rating, if the result has several.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The Axes, with a line for each system and kind of noise.

    Example:
        ```python
        result = tonebench.run("ladder", {"conditions": ["noise:0", "noise:10", "noise:20"]})
        tonebench.plot.noise(result)
        ```
    """
    record = one_target(_record_of(result), target)
    metric = metric or _default_metric(record)
    is_rate = _is_rate(metric)
    curves = figure_data.noise_curves(record, system, metric, kind)
    label = _title(metric)
    if any(finding.kind == "conditions_sampled" for finding in record.findings):
        label += " on sampled speakers"
    return _draw(ax, lambda axes: figures.noise_levels(axes, curves, label, is_rate))


def feature_map(
    features: pd.DataFrame,
    labels: CorpusSource | pd.Series | Sequence[object],
    by: str = "label",
    *,
    method: str = "tsne",
    seed: int = 0,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each clip's standardised features as a dot in two dimensions.

    Args:
        features: A row for each clip, indexed by id, as `tonebench.features` returns them. Of over
            2,000 clips, a seeded sample is drawn.
        labels: What to colour by: a corpus, a Series indexed by id, or a list in the rows' order.
        by: The column of a corpus to colour by. A number with over eight values is cut into thirds.
        method: `tsne` or `pca`.
        seed: The seed of the sample and of the map. With one seed, the dots keep their places.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The Axes, with a legend for up to 12 colours.

    Example:
        ```python
        features = tonebench.features(corpus, "openai/whisper-tiny")
        tonebench.plot.feature_map(features, corpus, by="speaker")
        ```
    """
    if method not in METHODS:
        raise InputError(f"The method is one of {listing(METHODS)}, not {method!r}.")
    _check_axes(ax)
    matrix, names = clips_to_map(features, labels, by, seed)
    points = project(matrix, method, seed)
    axes = _draw(ax, partial(figures.feature_map, points=points, names=names))
    sample = f" of {len(points):,} sampled clips" if len(points) < len(features) else ""
    axes.set(xlabel=f"{METHODS[method]} 1{sample}", ylabel=f"{METHODS[method]} 2")
    return axes


def timeline(
    rows: pd.DataFrame,
    recording: str | None = None,
    *,
    channel: int | None = None,
    start: float = 0,
    end: float | None = None,
    audio: AudioSource | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a recording's waveform above each class's probability, or each rating, over time.

    Args:
        rows: What `tonebench.predict` returns for a timeline.
        recording: A value of the column `recording`, if it has several.
        channel: A value of the column `channel`, if it has several.
        start: The first second to show.
        end: The last. By default, the recording's end.
        audio: The recording, if `path` does not lead to it: a file, or `(samples, rate)`.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The Axes. A black bar marks the audio that is out of distribution.

    Example:
        ```python
        rows = tonebench.predict("interview.wav", "systems/mine", timeline=True)
        tonebench.plot.timeline(rows, start=60, end=120)
        ```
    """
    _check_axes(ax)
    steps = timeline_figure.steps_to_draw(rows, recording, channel, start, end, audio)
    return _draw(ax, partial(timeline_figure.draw_timeline, steps=steps), width=2 * _INCHES)


def _record_of(result: Result) -> Record:
    if not isinstance(result, Result):
        raise InputError(
            f"This draws a Result, such as tonebench.evaluate returns, and not a "
            f"{type(result).__name__}. tonebench.reopen opens a saved run."
        )
    record = result._record
    if record.scores.empty:
        raise InputError(f"This {record.benchmark} result has no scores to draw.")
    load_benchmark(record)
    return record


def _default_metric(record: Record) -> str:
    return "ccc" if record.targets else "uar"


def _title(metric: str) -> str:
    return METRICS[metric].title if metric in METRICS else metric


def _is_rate(metric: str) -> bool:
    return metric in METRICS and METRICS[metric].unit == "fraction"


def _check_axes(ax: object) -> None:
    from matplotlib.axes import Axes

    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"ax is one matplotlib Axes, and not a {type(ax).__name__}.")


def _draw(ax: "Axes | None", draw: Callable[["Axes"], float], width: float = _INCHES) -> "Axes":
    """Draw on the user's Axes, or on a new figure, which Jupyter shows."""
    _check_axes(ax)
    if ax is not None:
        draw(ax)
        return ax
    from matplotlib import pyplot, rcParams, rcParamsDefault

    has_size = rcParams["figure.figsize"] != rcParamsDefault["figure.figsize"]
    size = None if has_size else (width, _INCHES)
    figure, axes = pyplot.subplots(figsize=size, layout="constrained")
    height = draw(axes)
    if not has_size:
        figure.set_figheight(height)
    return axes
