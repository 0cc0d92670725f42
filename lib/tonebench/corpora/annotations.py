"""The labels in a user's table: one a clip, several a clip, or listeners' votes."""

import re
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

_VOTES = re.compile(r"votes?[ _.:-]+(.+)|(.+?)[ _.:-]+votes?", re.IGNORECASE)
_TOTALS = ("total", "sum", "count", "n", "num", "number", "numberof", "all")
_RATER = re.compile(
    r"(?:rater|annotator|listener|evaluator|coder|judge|labell?er|vote|label)"
    r"(?:\d+|[a-z])(?:label|emotion)?"
)
_INDICATOR = re.compile(r"(?:labels?|true|gold)[ _.:-]+(.+)", re.IGNORECASE)
_PREDICTED = re.compile(r"(?:p|pred\w*?|prob\w*?|scores?)[ _.:-]", re.IGNORECASE)


def read_annotations(
    table: Table, corpus: str, given: Mapping[str, str], legend: Legend
) -> tuple[pd.DataFrame, bool, list[Finding]]:
    """The rows with their `label` and `votes_<class>`; whether it is multilabel; and findings."""
    notes: list[str] = []
    multilabel, labels = False, None
    if "labels" in given:
        labels, multilabel = _from_indicators(table, _given_columns(table, given["labels"]), notes)
    elif "label" in table.rows:
        labels, multilabel = label_sets(table.rows["label"], table.source)
    votes, rows = _votes(table, given.get("raters"), labels, notes)
    if labels is None and votes.columns.empty:
        labels, multilabel = _from_indicators(table, _indicator_columns(table), notes)

    written = count_labels({} if labels is None else labels.value_counts(), multilabel)
    legend = legend or (ORUK if table.kind != "table" else legend)
    legend.check(written, table.source)
    if legend.covers([*written, *votes.columns]):
        notes.append(f"Its classes were read by {describe_legend(legend)}.")
        votes = merge_columns(votes, {name: legend.name(name) for name in votes})
        if labels is not None:
            labels = map_distinct(labels, lambda c: join_labels(map(legend.name, split_labels(c))))
    classes = {label_key(legend.name(label)) for label in written}
    if labels is not None and len(votes.columns) and classes.isdisjoint(map(label_key, votes)):
        notes.append(f"Its votes, for {listing(votes)}, name none of its classes and are not used.")
        votes, rows = votes[[]], table.rows

    if labels is None:
        labels = plurality(votes)
        notes.append("A clip's label is the class with the most votes.")
    if not multilabel:
        unexplained = (labels == "") & (votes.sum(axis="columns") == 0)
        table.refuse(unexplained, "no label. Fill it in, or remove the row.")
        labels = labels.where(labels != "")
    if labels.isna().all() or labels.eq("").all():
        raise InputError(f"{table.source} gives no clip a label.")
    if undecided := int(labels.isna().sum()):
        notes.append(
            f"{count(undecided, 'clip')} with votes but no single label "
            "count towards the soft-label scores only."
        )
    findings = [Finding("labels_read", "info", corpus, " ".join(notes))] if notes else []
    return with_votes(rows.assign(label=labels), votes), multilabel, findings


def describe_legend(legend: Legend) -> str:
    whose = "oruk-bench's numbering" if legend is ORUK else "the legend"
    return f"{whose} ({legend})"


def label_sets(cells: pd.Series, source: str, known: Iterable[str] = ()) -> tuple[pd.Series, bool]:
    """Each cell's labels joined by |, and whether any cell has several.

    A comma or semicolon parts labels only if it sets off one that is known or occurs alone, since a
    class may be called "pain, groan".
    """
    distinct = cells.unique().tolist()
    if not cells.str.contains(r"[|,;\[]").any():
        check_class_count(distinct, source)
        return cells, False
    alone = set(map(label_key, [*distinct, *known]))
    separators = SEPARATOR
    for mark in ",;":
        parts = (part for cell in distinct if mark in cell for part in cell.split(mark))
        if any(part.strip() and (is_known(part) or label_key(part) in alone) for part in parts):
            separators += mark
    sets = {cell: split_labels(cell, separators) for cell in distinct}
    check_class_count({label for labels in sets.values() for label in labels}, source)
    joined = map_distinct(cells, lambda cell: join_labels(map(_unwrapped, sets[cell])))
    return joined, any(len(set(map(label_key, labels))) > 1 for labels in sets.values())


def labels_from_flags(flags: np.ndarray, names: list[str]) -> list[str]:
    """For each row of a boolean matrix, the names of its true columns, joined."""
    packed = np.ascontiguousarray(np.packbits(flags, axis=1))
    rows = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, codes = np.unique(rows, return_index=True, return_inverse=True)
    texts = [join_labels(np.array(names, object)[flags[first]]) for first in firsts]
    return np.array(texts, object)[codes].tolist()


def _unwrapped(label: str) -> str:
    """A tag such as <|HAPPY|> without the bars that would read as separators."""
    return label[2:-2] if label.startswith("<|") and label.endswith("|>") else label


def _given_columns(table: Table, names: str) -> list[str]:
    found = {name: table.named([name]) for name in re.split("[,|]", names)}
    if absent := [name for name, columns in found.items() if not columns]:
        raise InputError(f"{table.source} has no column {listing(map(repr, absent))}.")
    return [columns[0] for columns in found.values()]


def _free_columns(table: Table) -> list[str]:
    return [name for name in table.rows if name not in table.headers and name != UNNAMED]


def _indicator_columns(table: Table) -> list[str]:
    def is_flags(name: str) -> bool:
        numbers, other = to_numbers(table.rows[name].drop_duplicates())
        return not other.any() and set(np.nan_to_num(numbers)) <= {0, 1}

    free = [name for name in _free_columns(table) if not _PREDICTED.match(name)]
    prefixed = [name for name in free if _INDICATOR.fullmatch(name)]
    found = prefixed if len(prefixed) > 1 else [n for n in free if is_known(n) or is_flags(n)]
    if len(found) < 2:
        table.require("label")
    return found


def _from_indicators(table: Table, columns: list[str], notes: list[str]) -> tuple[pd.Series, bool]:
    flags = np.nan_to_num(np.column_stack([table.numbers(name) for name in columns]))
    for name, column in zip(columns, flags.T, strict=True):
        cause = f"{name} is neither 0 nor 1. A column of votes should be called {VOTES}{name}."
        table.refuse((column != 0) & (column != 1), cause)
    names = [match[1] if (match := _INDICATOR.fullmatch(name)) else name for name in columns]
    notes.append(f"The labels come from one column each: {listing(columns, limit=12)}.")
    labels = pd.Series(labels_from_flags(flags == 1, names), table.rows.index, dtype="str")
    return labels, bool((flags.sum(axis=1) != 1).any())


def _votes(
    table: Table, raters: str | None, labels: pd.Series | None, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The votes for each class, and the rows without the columns that counted them."""
    free = _free_columns(table)
    counted = {
        name: match[1] or match[2]
        for name in free
        if (match := _VOTES.fullmatch(name)) and name_key(match[1] or match[2]) not in _TOTALS
    }
    columns = [name for name in free if _RATER.fullmatch(name_key(name))]
    columns = [name for name in columns if not _is_count(table, name)]
    counted = {name: label for name, label in counted.items() if name not in columns}
    if raters is None and len(counted) > 1:
        votes = pd.DataFrame({name: table.numbers(name) for name in counted}, table.rows.index)
        table.refuse(
            (votes.lt(0) | np.isinf(votes)).any(axis="columns"),
            "a vote count is negative or infinite.",
        )
        return merge_columns(votes.fillna(0), counted), table.rows.drop(columns=list(counted))
    columns = _given_columns(table, raters) if raters else columns
    if len(columns) < 2:
        return pd.DataFrame(index=table.rows.index), table.rows
    notes.append(f"Votes were counted from {listing(columns)}.")
    classes = set() if labels is None else set(labels.unique())
    return _tally(table, columns, classes), table.rows


def _is_count(table: Table, name: str) -> bool:
    """`vote_1` is a rater if it holds labels, and a class if it holds numbers."""
    is_numeric = not to_numbers(table.rows[name].drop_duplicates())[1].any()
    return is_numeric and bool(_VOTES.fullmatch(name) or _INDICATOR.fullmatch(name))


def _tally(table: Table, raters: list[str], classes: set[str]) -> pd.DataFrame:
    """A rater who names several classes shares one vote among them. NA is no vote."""
    votes: dict[str, np.ndarray] = {}
    for rater in raters:
        codes, cells = pd.factorize(label_sets(table.rows[rater], table.source)[0])
        for code, cell in enumerate(cells):
            abstained = cell.casefold() in NO_VALUE and cell not in classes
            for label in (chosen := [] if abstained else split_labels(cell)):
                votes[label] = votes.get(label, 0) + (codes == code) / len(chosen)
    check_class_count(votes, table.source)
    names = class_names({label: column.sum() for label, column in votes.items()})
    return merge_columns(pd.DataFrame(votes, table.rows.index), names).sort_index(axis="columns")
