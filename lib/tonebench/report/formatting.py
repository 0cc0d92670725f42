"""Scores and comparisons as text, and as cells of a table."""

import math

from tonebench.metrics import METRICS
from tonebench.metrics.classification import HEADLINE
from tonebench.records import Json
from tonebench.report.lookup import Comparison, Score
from tonebench.report.panels import Cell
from tonebench.wording import count

BOLD_NOTE = "A gap in bold is significant, after correction for the number of gaps."


def percent(fraction: float, sign: str = "") -> str:
    """Write a fraction in percent, without the percent sign.

    >>> percent(0.7341), percent(-0.02, "+"), percent(float("nan"))
    ('73.4', '−2.0', '–')
    """
    if math.isnan(fraction):
        return "–"
    return f"{100 * fraction:{sign}.1f}".replace("-", "−")


def format_number(value: float, metric: str, sign: str = "") -> str:
    """Write a value of a metric with the decimals of its unit."""
    if METRICS[metric].unit == "fraction":
        return percent(value, sign)
    return f"{value:{sign},.{METRICS[metric].decimals}f}".replace("-", "−")


def format_value(score: Score) -> str:
    """Such as `71.5%` or `0.281`."""
    return format_with_unit(score.value, score.metric)


def format_points(difference: float, metric: str, sign: str = "") -> str:
    """Write a difference, such as `3.2 points` of a rate or `0.032` of a correlation."""
    number = format_number(difference, metric, sign)
    return f"{number} points" if METRICS[metric].unit == "fraction" else number


def format_with_unit(value: float, metric: str) -> str:
    """`format_value` for a bare number."""
    number = format_number(value, metric)
    return f"{number}%" if METRICS[metric].unit == "fraction" else number


def format_interval(score: Score) -> str:
    """Such as `67.9–81.0`."""
    return format_ends(score.low, score.high, score.metric)


def format_ends(low: float, high: float, metric: str) -> str:
    """The same, from the ends of an interval."""
    if math.isnan(low):
        return "no interval"
    separator = " to " if low < 0 else "–"
    return format_number(low, metric) + separator + format_number(high, metric)


def format_score(score: Score) -> str:
    """Such as `74.5% (67.9–81.0)`."""
    return f"{format_value(score)} ({format_interval(score)})"


def format_gap(gap: Comparison) -> str:
    """Such as `+3.2`."""
    return format_number(gap.difference, gap.metric, "+")


def format_gap_interval(gap: Comparison) -> str:
    """Such as `−1.0 to +7.4`."""
    if math.isnan(gap.low) or gap.low == gap.high:
        return "no interval"
    return (
        f"{format_number(gap.low, gap.metric, '+')} to {format_number(gap.high, gap.metric, '+')}"
    )


def format_size(score: Score) -> str:
    """Such as `1,440 clips, 24 speakers`."""
    clips = count(score.n, "clip")
    if score.grouped_by == "clip":
        return clips
    return f"{clips}, {count(score.groups, score.grouped_by)}"


def title_with_credit(corpus: Json) -> str:
    """Such as `RAVDESS (Livingstone and Russo 2018)`, from a corpus's provenance."""
    return f"{corpus['title']} ({corpus['credit']})" if corpus["credit"] else corpus["title"]


def metric_heading(metric: str) -> str:
    """A metric's title above a column."""
    declared = METRICS[metric]
    return f"{declared.title} %" if declared.unit == "fraction" else declared.title


def metric_in_sentence(metric: str) -> str:
    """A metric's title inside a sentence, where an abbreviation or a name keeps its capitals."""
    title = METRICS[metric].title
    is_name = title[:3].isupper() or "'s " in title
    return title if is_name else title[0].lower() + title[1:]


def interval_cell(score: Score | None) -> Cell:
    """A score over its interval, or over the words `no interval`."""
    if score is None:
        return Cell()
    return Cell(format_number(score.value, score.metric), format_interval(score))


def score_cell(score: Score | None) -> Cell:
    """The same for any metric. Many never have an interval, so only the headline ones say so."""
    cell = interval_cell(score)
    if score and math.isnan(score.low) and score.metric not in (*HEADLINE, "ccc"):
        return Cell(cell.text)
    return cell


def gap_cell(gap: Comparison | None) -> Cell:
    """A difference over its interval, in bold if it is significant."""
    if gap is None:
        return Cell()
    return Cell(format_gap(gap), format_gap_interval(gap), bool(gap.significant))
