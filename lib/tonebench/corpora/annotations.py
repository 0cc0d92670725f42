"""The labels in a user's table: one a clip, several a clip, or listeners' votes.

The private functions append to `notes` a sentence about each choice that they make. Together these
become the finding that tells the user how the table was read.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from tonebench.corpora.corpus import VOTES, merge_columns, plurality, with_votes
from tonebench.corpora.label_cells import find_marks, find_no_agreement, label_sets, refuse_ratings
from tonebench.corpora.label_columns import (
    INDICATOR,
    columns_without_role,
    is_rater,
    is_summary,
    named_columns,
)
from tonebench.corpora.legend import ORUK, Legend
from tonebench.corpora.votes import count_votes, find_vote_counts, read_vote_counts
from tonebench.errors import InputError
from tonebench.labels import (
    class_key,
    class_number,
    count_labels,
    is_known,
    join_labels,
    label_key,
    split_labels,
)
from tonebench.records import Finding
from tonebench.tables import Table, map_distinct
from tonebench.tables.text import to_numbers
from tonebench.wording import count, listing

_MAX_CODES = 12  # more whole numbers than this, with no legend, may be points on a scale
# A column such as pred_sad holds no true labels.
_PREDICTED = re.compile(r"(?:p|pred\w*?|prob\w*?|scores?)[ _.:-]", re.IGNORECASE)


class NoLabels(InputError):
    """A table has no column of labels, votes or indicators."""


def read_annotations(
    table: Table, corpus: str, column_names: Mapping[str, str], legend: Legend
) -> tuple[pd.DataFrame, bool, list[Finding]]:
    """Find a table's labels and votes, in whichever form it has them.

    Args:
        table: A table of clips.
        corpus: The corpus's name, for the findings.
        column_names: The user's names for columns, of which `labels` and `raters` count here.
        legend: The classes that the table's codes stand for.

    Returns:
        The rows with `label` and `votes_<class>`, whether they are multilabel, and findings.
    """
    if not legend and table.kind != "table":
        legend = ORUK
    notes: list[str] = []
    labels = None
    multilabel = False
    if "labels" in column_names:
        indicators = named_columns(table, column_names["labels"])
        labels, multilabel = _read_indicators(table, indicators, notes)
    elif "label" in table.rows:
        refuse_ratings(
            table.rows["label"], table.headers.get("label", "label"), table.source, legend
        )
        labels, multilabel = label_sets(table.rows["label"], table.source)
    written = _count_written(labels, multilabel)
    votes, rows = _read_votes(table, column_names.get("raters"), written, legend, notes)
    if labels is None and votes.columns.empty:
        labels, multilabel = _read_indicators(table, _find_indicators(table), notes)
        written = _count_written(labels, multilabel)

    legend.check(written, table.source)
    if legend.covers([*written, *votes.columns]):
        notes.append(f"Its classes were read by {describe_legend(legend)}.")
        votes = merge_columns(votes, {name: legend.name(name) for name in votes})
        if labels is not None:
            labels = map_distinct(labels, lambda cell: _decode_cell(cell, legend))

    classes = {label_key(legend.name(label)) for label in written}
    if labels is None:
        labels = plurality(votes)
        notes.append("A clip's label is the class with the most votes.")
    elif len(votes.columns) and classes.isdisjoint(map(label_key, votes)):
        notes.append(f"Its votes, for {listing(votes)}, name none of its classes and are not used.")
        votes = votes[[]]
        rows = table.rows

    labels = _check_labelled(table, labels, votes, multilabel, notes)
    if not multilabel and (marks := find_no_agreement(written, legend)):
        if len(marks) == len(written):
            raise InputError(f"{table.source} gives no clip a label.")
        notes.append(
            f"{listing(marks)} means no agreement, which leaves "
            f"{count(sum(written.pop(mark) for mark in marks), 'clip')} without a label. If it is "
            f"a class, name it with --legend {marks[0]}=CLASS."
        )
        labels = labels.mask(labels.isin(marks))
    findings = [Finding("labels_read", "info", corpus, " ".join(notes))] if notes else []
    if doubts := list(_doubts(written, votes, legend)):
        message = " ".join([*doubts, "Each counts as a class, unless a scheme drops it."])
        findings.append(Finding("labels_doubtful", "warning", corpus, message))
    return with_votes(rows.assign(label=labels), votes), multilabel, findings


def _count_written(labels: pd.Series | None, multilabel: bool) -> Counter[str]:
    """Count each label as the table writes it. An empty cell is none."""
    if labels is None:
        return Counter()
    return count_labels(labels.value_counts().drop("", errors="ignore"), multilabel)


def describe_legend(legend: Legend) -> str:
    """Name a legend and list its codes, for a message."""
    title = "oruk-bench's numbering" if legend is ORUK else "the legend"
    return f"{title} ({legend})"


def _decode_cell(cell: str, legend: Legend) -> str:
    return join_labels(legend.name(label) for label in split_labels(cell))


def _check_labelled(
    table: Table, labels: pd.Series, votes: pd.DataFrame, multilabel: bool, notes: list[str]
) -> pd.Series:
    """Refuse rows with neither a label nor votes, and mark the label missing where votes tie."""
    if not multilabel:
        has_nothing = (labels == "") & (votes.sum(axis="columns") == 0)
        table.refuse(has_nothing, "no label. Fill it in, or remove the row.")
        labels = labels.where(labels != "")
    if labels.isna().all() or labels.eq("").all():
        raise InputError(f"{table.source} gives no clip a label.")
    if undecided := int(labels.isna().sum()):
        notes.append(
            f"{count(undecided, 'clip')} with votes but no single label "
            "count towards the soft-label scores only."
        )
    return labels


def labels_from_flags(flags: np.ndarray, names: list[str]) -> list[str]:
    """For each row of a boolean matrix, join the names of its true columns.

    >>> labels_from_flags(np.array([[True, True], [False, True]]), ["sad", "calm"])
    ['calm|sad', 'calm']
    """
    # Each row is packed into one value, so that the names are joined once for each distinct row.
    packed = np.ascontiguousarray(np.packbits(flags, axis=1))
    rows = packed.view(f"V{packed.shape[1]}").ravel()
    _, first_rows, codes = np.unique(rows, return_index=True, return_inverse=True)
    classes = np.array(names, object)
    labels = [join_labels(classes[flags[row]]) for row in first_rows]
    return np.array(labels, object)[codes].tolist()


def _find_indicators(table: Table) -> list[str]:
    """Find the columns that hold a 0 or 1 for one class each. Fewer than two are refused."""
    candidates = [name for name in columns_without_role(table) if not _PREDICTED.match(name)]
    candidates = [name for name in candidates if not _counts_labels(table, name)]
    columns = [name for name in candidates if INDICATOR.fullmatch(name)]
    if len(columns) < 2:
        columns = [name for name in candidates if is_known(name) or _is_binary(table.rows[name])]
    if len(columns) < 2:
        raise NoLabels(table.lacks("label"))
    return columns


def _counts_labels(table: Table, column: str) -> bool:
    """Tell label_count from a class's column, which would have both zeros and ones."""
    cells = table.rows[column]
    return is_summary(column) and (cells.nunique() == 1 or not _is_binary(cells))


def _is_binary(cells: pd.Series) -> bool:
    numbers, is_text = to_numbers(cells.drop_duplicates())
    return not is_text.any() and set(np.nan_to_num(numbers)) <= {0, 1}


def _read_indicators(table: Table, columns: list[str], notes: list[str]) -> tuple[pd.Series, bool]:
    """Return the labels that columns of 0 and 1 give, and whether any row has none or several."""
    flags = np.nan_to_num(np.column_stack([table.numbers(name) for name in columns]))
    classes = []
    for name, values in zip(columns, flags.T, strict=True):
        cause = f"{name} is neither 0 nor 1. A column of votes should be called {VOTES}{name}."
        table.refuse((values != 0) & (values != 1), cause)
        prefixed = INDICATOR.fullmatch(name)
        classes.append(prefixed[1] if prefixed else name)
    notes.append(f"The labels come from one column each: {listing(columns, limit=12)}.")
    labels = pd.Series(labels_from_flags(flags == 1, classes), table.rows.index, dtype="str")
    multilabel = bool((flags.sum(axis=1) != 1).any())
    return labels, multilabel


def _read_votes(
    table: Table, rater_names: str | None, written: Counter[str], legend: Legend, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the votes for each class, and the table's rows without any columns of vote counts."""
    classes = [*written, *legend.names, *legend.names.values()]
    raters = [name for name in columns_without_role(table) if is_rater(table, name)]
    if rater_names:
        raters = named_columns(table, rater_names)
    else:
        class_of = find_vote_counts(table, raters, classes, notes)
        if len(class_of) > 1:
            return read_vote_counts(table, class_of), table.rows.drop(columns=list(class_of))
    if len(raters) < 2:
        return pd.DataFrame(index=table.rows.index), table.rows
    if not written:  # the raters' answers will be the labels
        answers = pd.concat(table.rows[rater] for rater in raters)
        refuse_ratings(answers, listing(raters), table.source, legend)
    return count_votes(table, raters, classes, notes), table.rows


def _doubts(written: Counter[str], votes: pd.DataFrame, legend: Legend) -> Iterator[str]:
    """Say which of the classes that were read may be something else."""
    if marks := find_marks(written, [*legend.names, *legend.names.values()]):
        named = listing(f"{mark!r} ({written[mark]:,})" for mark in marks)
        yield f"Some labels look like marks for no label: {named}."
    numbers = [label for label in written if class_number(label)]
    if len(numbers) > _MAX_CODES and not legend:
        yield f"The labels are {len(numbers):,} different numbers, and may be ratings."
    labelled = {class_key(legend.name(label)) for label in written}
    expected = {"other", *labelled, *map(class_key, legend.names.values())}
    strange = [name for name in votes if not is_known(name) and class_key(name) not in expected]
    if 0 < len(strange) < len(votes.columns) / 2:
        yield f"There are votes for {listing(map(repr, strange))}, which may be no emotion."
