"""Rung 4: scores for each group of clips, such as by sex or age, and the gaps between groups."""

from collections.abc import Iterator, Sequence

import pandas as pd

from tonebench.corpora.attributes import DEFAULT_ATTRIBUTES, group_names
from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import MAX_SLICE_VALUES, slices_of
from tonebench.errors import InputError
from tonebench.evaluation.comparison import compare_unpaired
from tonebench.evaluation.fitting import Evaluation
from tonebench.evaluation.predictions import retrained_folds, without_probabilities
from tonebench.evaluation.scoring import confidence_scores, label_scores, score_systems
from tonebench.records import Record, ScoreRow, comparison_table
from tonebench.report import formatting
from tonebench.report.formatting import BOLD_NOTE, gap_cell, metric_heading, score_cell
from tonebench.report.lookup import ScoreLookup
from tonebench.report.panels import Columns, Heading, Item, ReportTable, Row
from tonebench.tables import name_key
from tonebench.wording import listing, suggestion

# With fewer clips or fewer speakers than these, a group is marked as small.
MIN_CLIPS = 50
MIN_SPEAKERS = 5


def group(checked: Audit, columns: str | Sequence[str] = ()) -> pd.DataFrame:
    """Group the test clips by duration, language, source, sex, accent and age, where those vary.

    Args:
        checked: What `audit` returns.
        columns: Further columns to group by. A number with over eight values is cut into thirds.

    Returns:
        A row for each clip id, with its group in a column for each attribute.

    Example:
        ```python
        groups = ladder.group(audit, ["text"])
        ```
    """
    clips = checked.tested_clips()
    available = list(checked.corpus.clips.columns)
    column_of = {name_key(column): column for column in reversed(available)}  # the first one wins
    column_of["duration"] = "duration"
    if "sex" in clips:
        column_of.setdefault("gender", "sex")

    attributes = {name: column_of[name] for name in DEFAULT_ATTRIBUTES if name in column_of}
    requested = {}
    for name in [columns] if isinstance(columns, str) else columns:
        column = column_of.get(name_key(name))
        if not column:
            raise InputError(
                f"{checked.corpus.name} has no column {name!r} to slice by."
                f"{suggestion(name, available)} Its columns are: {listing(available, limit=30)}."
            )
        requested[name] = column
        if column not in attributes.values():
            attributes[column] = column

    values = {name: group_names(clips[column], name) for name, column in attributes.items()}
    groups = slices_of(clips[["id"]].assign(**values), list(values))
    usable = [attributes[name] for name in groups.columns]
    for name, column in requested.items():
        if column not in usable:
            raise InputError(
                f"Cannot slice by {name!r}: it needs 2 to {MAX_SLICE_VALUES} different values "
                "among the test clips."
            )
    return groups


def slices(base: Evaluation, groups: pd.DataFrame) -> Record:
    """Score each group of clean test clips, and test its gap to all other clips.

    Args:
        base: What `fit` returns.
        groups: What `group` returns.

    Returns:
        The scores by `slice`, such as `sex:female`. The table `slices` marks the small groups.

    Example:
        ```python
        by_group = ladder.slices(base, groups)
        by_group.table("uar", intervals=True)
        ```
    """
    if groups.columns.empty:
        return Record()
    functions = [label_scores, confidence_scores]
    scores = score_systems(base.predictions, functions, base.grouped_by, slices=groups)
    scores = scores[scores["slice"] != "all"]
    sizes = scores[scores["metric"].isin(["accuracy", "mae"])].drop_duplicates(["slice", "class"])
    is_small = (sizes["n"] < MIN_CLIPS) | (sizes["groups"] < MIN_SPEAKERS)
    table = sizes[["slice", "n", "groups"]].assign(small=is_small)
    if base.audit.corpus.targets:
        table["class"] = sizes["class"]
    gaps: list[ScoreRow] = []
    for system in base.systems:
        gaps += _compare_groups(base, system.name, groups)
    return Record(scores=scores, comparisons=comparison_table(gaps), tables={"slices": table})


def _compare_groups(base: Evaluation, system: str, groups: pd.DataFrame) -> Iterator[ScoreRow]:
    rows = without_probabilities(base.predictions_of(system))
    classes = base.classes
    folds = retrained_folds(rows)
    tests = sum(1 if number == 2 else number for number in groups.nunique())  # two groups, one gap
    for attribute, values in groups.loc[rows["id"]].items():
        names = set(values)
        for name in sorted(names):
            rest = min(names - {name}) if len(names) == 2 else "(rest)"
            versus = {"slice": f"{attribute}:{rest}"}
            inside = (values == name).to_numpy()
            gaps = compare_unpaired(rows[inside], rows[~inside], classes, versus, tests, folds)
            yield from (gap | {"slice": f"{attribute}:{name}"} for gap in gaps)


def answer(scores: ScoreLookup, system: str) -> str:
    """Name a system's widest significant gap between groups."""
    groups = scores.rows("slices")
    if not groups:
        return "Groups: not measured. Add a column such as sex, age or accent."
    gaps = []
    for row in groups:
        if gap := scores.gap(system, scores.main_metric, "slice", slice=row["slice"]):
            gaps.append(gap)
    if not gaps:
        return "No two groups have all classes, so their UAR cannot be compared."
    significant = [gap for gap in gaps if gap.significant]
    if not significant:
        attributes = dict.fromkeys(gap.slice.partition(":")[0] for gap in gaps)
        return f"No gap between groups is significant ({', '.join(attributes)})."
    # Two groups have the same gap with opposite signs. Name the one that does worse.
    widest = max(significant, key=lambda gap: (round(abs(gap.difference), 9), -gap.difference))
    other = widest.versus["slice"].partition(":")[2].replace("(rest)", "the rest")
    return (
        f"The widest significant gap is for {widest.slice.replace(':', ' ', 1)}: "
        f"{formatting.format_points(widest.difference, widest.metric, '+')} against {other} "
        f"({formatting.format_gap_interval(widest)})."
    )


def items(scores: ScoreLookup, systems: list[str]) -> Iterator[Item]:
    """Show each system on each group."""
    if not scores.rows("slices"):
        return
    yield Heading("By group, on clean speech")
    if scores.target:
        meaning = (
            f"A gap is in CCC, against all other clips. {BOLD_NOTE} CCC is lower in a group whose "
            "ratings vary less, so look at MAE too."
        )
    else:
        meaning = (
            f"A gap is in UAR, against all other clips. {BOLD_NOTE} A group that lacks a class has "
            "no UAR, and accuracy then follows its mix of classes."
        )
    yield (
        f"{meaning} A group marked small has too few clips or speakers to rely on. A gap does not "
        "show that the attribute is its cause."
    )
    yield Columns([_table(scores, system) for system in systems])


def _table(scores: ScoreLookup, system: str) -> ReportTable:
    metrics = ("ccc", "mae") if scores.target else ("uar", "accuracy")
    rows: list[Row] = []
    for row in scores.rows("slices"):
        attribute, _, name = row["slice"].partition(":")
        heading = Row(attribute.capitalize())
        if heading not in rows:
            rows.append(heading)
        if row["small"]:
            name += " (small)"
        main = scores.get(system, metrics[0], slice=row["slice"])
        gap = scores.gap(system, scores.main_metric, "slice", slice=row["slice"])
        second = scores.score(system, metrics[1], slice=row["slice"])
        cells = [score_cell(main), gap_cell(gap), score_cell(second)]
        rows.append(Row(name, cells, formatting.format_size(second)))
    headings = ["Group", metric_heading(metrics[0]), "Gap", metric_heading(metrics[1])]
    return ReportTable(headings, rows, system)
