"""The labels in a user's table: one a clip, several a clip, or listeners' votes.

The private functions append to `notes` a sentence about each choice that they make. Together these
become the finding that tells the user how the table was read.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from tonebench.corpora.corpus import VOTES, check_class_count, merge_columns, plurality, with_votes
from tonebench.corpora.legend import ORUK, Legend
from tonebench.errors import InputError
from tonebench.labels import (
    SEPARATOR,
    class_names,
    count_labels,
    is_known,
    join_labels,
    label_key,
    split_labels,
)
from tonebench.records import Finding
from tonebench.tables import UNNAMED, Table, map_distinct, name_key
from tonebench.tables.text import NO_VALUE, to_numbers
from tonebench.wording import count, listing

# Column names. One class's votes are in votes_sad or sad_votes, but votes_total is no class.
_VOTE_COUNT = re.compile(r"votes?[ _.:-]+(.+)|(.+?)[ _.:-]+votes?", re.IGNORECASE)
_TOTALS = ("total", "sum", "count", "n", "num", "number", "numberof", "all")
# One rater's labels are in rater1 or annotator_b_emotion.
_RATER = re.compile(
    r"(?:rater|annotator|listener|evaluator|coder|judge|labell?er|vote|label)"
    r"(?:\d+|[a-z])(?:label|emotion)?"
)
# A class's 0 or 1 is in label_sad, but not in pred_sad.
_INDICATOR = re.compile(r"(?:labels?|true|gold)[ _.:-]+(.+)", re.IGNORECASE)
_PREDICTED = re.compile(r"(?:p|pred\w*?|prob\w*?|scores?)[ _.:-]", re.IGNORECASE)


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
    notes: list[str] = []
    labels = None
    multilabel = False
    if "labels" in column_names:
        indicators = _named_columns(table, column_names["labels"])
        labels, multilabel = _read_indicators(table, indicators, notes)
    elif "label" in table.rows:
        labels, multilabel = label_sets(table.rows["label"], table.source)
    votes, rows = _read_votes(table, column_names.get("raters"), labels, notes)
    if labels is None and votes.columns.empty:
        labels, multilabel = _read_indicators(table, _find_indicators(table), notes)

    written = Counter[str]() if labels is None else count_labels(labels.value_counts(), multilabel)
    if not legend and table.kind != "table":
        legend = ORUK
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
    findings = [Finding("labels_read", "info", corpus, " ".join(notes))] if notes else []
    return with_votes(rows.assign(label=labels), votes), multilabel, findings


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


def label_sets(cells: pd.Series, source: str, known: Iterable[str] = ()) -> tuple[pd.Series, bool]:
    """Return each cell's labels joined by |, and whether any cell has several."""
    distinct = cells.unique().tolist()
    if not cells.str.contains(r"[|,;\[]").any():
        check_class_count(distinct, source)
        return cells, False
    separators = _find_separators(distinct, known)
    labels_of = {cell: split_labels(cell, separators) for cell in distinct}
    check_class_count({label for labels in labels_of.values() for label in labels}, source)
    joined = map_distinct(cells, lambda cell: join_labels(map(_strip_tag, labels_of[cell])))
    multilabel = any(len(set(map(label_key, labels))) > 1 for labels in labels_of.values())
    return joined, multilabel


def _find_separators(cells: list[str], known: Iterable[str]) -> str:
    """Return the characters that part the labels in these cells.

    A comma or semicolon does so only if it sets off a label that is known or also occurs alone,
    since a class may be called "pain, groan".
    """
    whole_labels = set(map(label_key, [*cells, *known]))

    def is_label(part: str) -> bool:
        return bool(part.strip()) and (is_known(part) or label_key(part) in whole_labels)

    separators = SEPARATOR
    for mark in ",;":
        parts = (part for cell in cells if mark in cell for part in cell.split(mark))
        if any(map(is_label, parts)):
            separators += mark
    return separators


def _strip_tag(label: str) -> str:
    """Turn <|HAPPY|> into HAPPY, as its bars would read as separators."""
    return label[2:-2] if label.startswith("<|") and label.endswith("|>") else label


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


def _named_columns(table: Table, names: str) -> list[str]:
    """Find the columns that a user listed, with commas or bars between them."""
    matches = {name: table.named([name]) for name in re.split("[,|]", names)}
    if absent := [name for name, columns in matches.items() if not columns]:
        raise InputError(f"{table.source} has no column {listing(map(repr, absent))}.")
    return [columns[0] for columns in matches.values()]


def _columns_without_role(table: Table) -> list[str]:
    return [name for name in table.rows if name not in table.headers and name != UNNAMED]


def _find_indicators(table: Table) -> list[str]:
    """Find the columns that hold a 0 or 1 for one class each. Fewer than two are refused."""
    candidates = [name for name in _columns_without_role(table) if not _PREDICTED.match(name)]
    columns = [name for name in candidates if _INDICATOR.fullmatch(name)]
    if len(columns) < 2:
        columns = [name for name in candidates if is_known(name) or _is_binary(table.rows[name])]
    if len(columns) < 2:
        table.require("label")
    return columns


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
        prefixed = _INDICATOR.fullmatch(name)
        classes.append(prefixed[1] if prefixed else name)
    notes.append(f"The labels come from one column each: {listing(columns, limit=12)}.")
    labels = pd.Series(labels_from_flags(flags == 1, classes), table.rows.index, dtype="str")
    multilabel = bool((flags.sum(axis=1) != 1).any())
    return labels, multilabel


def _read_votes(
    table: Table, rater_names: str | None, labels: pd.Series | None, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the votes for each class, and the table's rows without any columns of vote counts.

    Votes come from a column of counts for each class, or else from a column for each rater.
    """
    raters = [name for name in _columns_without_role(table) if _is_rater(table, name)]
    class_of = _find_vote_counts(table, raters)
    if rater_names is None and len(class_of) > 1:
        votes = pd.DataFrame({name: table.numbers(name) for name in class_of}, table.rows.index)
        is_impossible = votes.lt(0) | np.isinf(votes)
        table.refuse(is_impossible.any(axis="columns"), "a vote count is negative or infinite.")
        return merge_columns(votes.fillna(0), class_of), table.rows.drop(columns=list(class_of))

    if rater_names:
        raters = _named_columns(table, rater_names)
    if len(raters) < 2:
        return pd.DataFrame(index=table.rows.index), table.rows
    notes.append(f"Votes were counted from {listing(raters)}.")
    classes = set() if labels is None else set(labels.unique())
    return _count_votes(table, raters, classes), table.rows


def _is_rater(table: Table, column: str) -> bool:
    """Tell a rater's column from a class's: `vote_1` is a class's if it holds only numbers."""
    if not _RATER.fullmatch(name_key(column)):
        return False
    _, is_text = to_numbers(table.rows[column].drop_duplicates())
    could_be_class = _VOTE_COUNT.fullmatch(column) or _INDICATOR.fullmatch(column)
    return bool(is_text.any()) or not could_be_class


def _find_vote_counts(table: Table, raters: list[str]) -> dict[str, str]:
    """Map each column of vote counts to the class whose votes it counts."""
    class_of = {}
    for column in _columns_without_role(table):
        match = _VOTE_COUNT.fullmatch(column)
        if match and column not in raters:
            label = match[1] or match[2]
            if name_key(label) not in _TOTALS:
                class_of[column] = label
    return class_of


def _count_votes(table: Table, raters: list[str], classes: set[str]) -> pd.DataFrame:
    """Count the raters' votes for each class.

    A rater who names several classes shares one vote among them. NA is no vote, unless it is one
    of the table's `classes`.
    """
    votes: dict[str, np.ndarray] = {}
    for rater in raters:
        answers, _ = label_sets(table.rows[rater], table.source)
        codes, cells = pd.factorize(answers)
        for code, cell in enumerate(cells):
            if cell.casefold() in NO_VALUE and cell not in classes:
                continue
            chosen = split_labels(cell)
            for label in chosen:
                votes[label] = votes.get(label, 0) + (codes == code) / len(chosen)
    check_class_count(votes, table.source)
    names = class_names({label: column.sum() for label, column in votes.items()})
    return merge_columns(pd.DataFrame(votes, table.rows.index), names).sort_index(axis="columns")
