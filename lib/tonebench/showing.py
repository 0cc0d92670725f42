"""Showing what one step of a benchmark found, as a notebook cell's value."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from tonebench.errors import InputError
from tonebench.metrics import METRICS
from tonebench.records import KEY, SCORE_COLUMNS, HoldsRecord, Record, pivot_scores
from tonebench.report import figures, page
from tonebench.report.formatting import metric_heading, score_cell
from tonebench.report.lookup import Score
from tonebench.report.panels import Columns, Item, Plot, ReportTable, Row
from tonebench.report.terms import TermList
from tonebench.wording import suggestion

_MAX_DRAWN = 30
_UNREMARKABLE = ("none", "all")
_PREFIXES = {"corpus": "on ", "trained_on": "trained on "}


def show(step: Record | HoldsRecord | pd.DataFrame, *metrics: str, needs: str = "") -> page.Block:
    """Show some metrics in a table with their intervals, and draw the first of them.

    Args:
        step: What a benchmark's step returns, a `Result`, or a table of scores or comparisons.
        metrics: Their names. Any that was not measured is left out.
        needs: What to supply, for the sentence that shows if none was measured.

    Returns:
        A table and a plot, which Jupyter shows as a cell's value.

    Example:
        ```python
        tonebench.show(tonebench.evaluate("demo", "acoustic"), "uar", "accuracy")
        ```
    """
    if isinstance(step, HoldsRecord):
        step = step._record
    rows = step if isinstance(step, pd.DataFrame) else step.scores
    are_gaps = "versus" in rows
    if are_gaps:
        others = rows["versus"].map(lambda versus: ", ".join(map(str, versus.values())))
        names = rows["system"] + " less " + others.astype("str")
        rows = rows.assign(system=names, value=rows["difference"]).reindex(columns=SCORE_COLUMNS)
    if not metrics:
        raise InputError("Name at least one metric, such as uar.")
    for name in set(metrics) - METRICS.keys():
        raise InputError(f"There is no metric {name!r}.{suggestion(name, METRICS)}")
    rows = rows[rows["metric"].isin(metrics) & rows["value"].notna()]
    if rows.empty:
        text = f"Not measured. Supply {needs}." if needs else "Not measured."
        return page.show_items([text], text)

    measured = [name for name in metrics if rows["metric"].eq(name).any()]
    scores = _by_row(rows)
    table = ReportTable(
        ["System", *map(metric_heading, measured)],
        [_row(key, own, measured) for key, own in scores.items()],
        note="Under each score is its 95% interval.",
    )
    items: list[Item] = [
        Columns([table, _plot(scores, measured[0], are_gaps)]),
        *TermList().new_in([table]),
    ]
    return page.show_items(items, repr(pivot_scores(rows, metrics, intervals=True)))


def _by_row(rows: pd.DataFrame) -> dict[tuple[str, str], dict[str, Score]]:
    """Group the scores by system, and by a phrase for the parts of the key that vary."""
    varying = [name for name in KEY[1:-1] if rows[name].nunique(dropna=False) > 1]
    scores: dict[tuple[str, str], dict[str, Score]] = {}
    for row in rows.to_dict("records"):
        named = [name for name in varying if pd.notna(row[name]) and row[name] not in _UNREMARKABLE]
        phrase = ", ".join(_PREFIXES.get(name, "") + row[name] for name in named)
        score = Score(*(row[name] for name in SCORE_COLUMNS))
        scores.setdefault((row["system"], phrase), {})[row["metric"]] = score
    return scores


def _row(key: tuple[str, str], scores: dict[str, Score], metrics: Sequence[str]) -> Row:
    system, phrase = key
    return Row(system, [score_cell(scores.get(metric)) for metric in metrics], phrase)


def _plot(scores: dict[tuple[str, str], dict[str, Score]], metric: str, are_gaps: bool) -> Plot:
    """Draw a row for each phrase with a colour for each system, or else a row for each system."""
    drawn = [(*key, own[metric]) for key, own in scores.items() if metric in own][:_MAX_DRAWN]
    title = METRICS[metric].title
    is_rate = METRICS[metric].unit == "fraction" and all(score.value <= 1 for *_, score in drawn)
    has_phrases = {system for system, phrase, _ in drawn if phrase}
    points: dict[str, dict[str, figures.Point]] = {}
    for system, phrase, score in drawn:
        factor = 100 if is_rate and are_gaps else 1
        point = figures.Point(factor * score.value, factor * score.low, factor * score.high)
        if system in has_phrases:
            points.setdefault(system, {})[phrase or "as it is"] = point
        else:
            points.setdefault("others", {})[system] = point

    names = list(dict.fromkeys(name for own in points.values() for name in own))
    series = {system: [own.get(name) for name in names] for system, own in points.items()}
    label = f"{'Gap in ' if are_gaps else ''}{title}, with its 95% interval"
    draw = partial(
        figures.dots, names=names, series=series, label=label, is_rate=is_rate and not are_gaps
    )
    return Plot(draw, f"{title} of each row of the table")
