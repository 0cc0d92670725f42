"""What the cells of a column of labels hold: classes, marks for no label, or ratings."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import pandas as pd

from tonebench.corpora.corpus import check_class_count
from tonebench.corpora.legend import NO_ANSWER, Legend
from tonebench.errors import InputError
from tonebench.labels import (
    SEPARATOR,
    class_key,
    class_number,
    is_known,
    is_placeholder,
    join_labels,
    label_key,
    split_labels,
)
from tonebench.tables import map_distinct, name_key
from tonebench.wording import listing

_NO_AGREEMENT = {"xxx", "tie", "noagreement", "nomajority", "noconsensus"}
_MSP_LETTERS = set("acdfhnosu")  # beside which X is no agreement
# What people write for no label, besides the usual marks for a missing value.
_NO_LABEL = {
    *("skip", "skipped", "pass", "abstain", "abstained", "blank", "empty", "invalid"),
    *("unsure", "notsure", "dontknow", "idk", "unlabeled", "unlabelled", "unrated", "notrated"),
    *("novote", "nolabel", "noanswer", "noresponse", *_NO_AGREEMENT),
}
_NUMBER = re.compile(r"[+−-]?(\d+([.,]\d*)?|\.\d+)(e[+-]?\d+)?%?")
_MIN_RATINGS = 4  # fewer values, such as 0, 0.5 and 1, may as well be classes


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


def find_marks(counts: Counter[str], classes: Collection[str]) -> list[str]:
    """List the answers that stand for no answer. None of the given `classes` does.

    >>> find_marks(Counter(["sad", "sad", "calm", "?", "0"]), classes=[])
    ['0', '?']
    >>> find_marks(Counter(["-1", "0", "1", "2"]), classes=[])
    ['-1']
    """
    keys = set(map(class_key, classes))
    marks = {text for text in counts if is_placeholder(text) or name_key(text) in _NO_LABEL}
    numbers = {text: int(class_key(text)) for text in counts if class_number(text)}
    words = counts.keys() - marks - numbers.keys()
    if sum(counts[text] for text in words) > sum(counts[text] for text in numbers):
        marks |= numbers.keys()
    elif any(map(class_number, keys)):  # the classes are numbered, so these two are outside them
        marks |= {text for text, number in numbers.items() if number <= 0}
    elif numbers and max(numbers.values()) != -min(numbers.values()):  # not a scale around 0
        marks |= {text for text in numbers if class_key(text) == NO_ANSWER}
    return sorted(text for text in marks if class_key(text) not in keys)


def find_no_agreement(labels: Collection[str], legend: Legend) -> list[str]:
    """List the labels which say that the raters did not agree, unless the legend names them.

    >>> find_no_agreement(["A", "X", "S"], Legend()), find_no_agreement(["X", "Y"], Legend())
    (['X'], [])
    """
    marks = [label for label in labels if name_key(label) in _NO_AGREEMENT]
    others = {label_key(label) for label in labels if not is_known(label)} - {"other"}
    if len(labels) > 2 and others - _MSP_LETTERS == {"x"}:
        marks += [label for label in labels if label_key(label) == "x"]
    return [label for label in marks if not legend.covers([label])]


def refuse_ratings(cells: pd.Series, column: str, source: str, legend: Legend) -> None:
    """Refuse a column of numbers with decimals, which are points on a scale and not classes."""
    numbers = []
    for cell in cells.unique():
        if _NUMBER.fullmatch(cell):
            numbers.append(cell)
        elif not is_placeholder(cell):
            return
    decimals = [cell for cell in numbers if not class_number(cell)]
    if len(numbers) < _MIN_RATINGS or not decimals or legend.covers(decimals):
        return
    if not _are_pairs_of_classes(decimals, numbers):
        raise InputError(
            f"{source}: the values of {column} look like ratings ({listing(decimals, limit=3)}), "
            "and not like classes. To score them as ratings, name their column with --target. If "
            "they are codes, name each with --legend CODE=CLASS, and put | between two of them."
        )


def _are_pairs_of_classes(decimals: list[str], numbers: list[str]) -> bool:
    """Tell 1,3 as two labels from a decimal comma: several second parts, which also come first."""
    if not all("," in cell for cell in decimals):
        return False
    first_parts = {cell.split(",")[0] for cell in numbers}
    second_parts = {cell.split(",")[1] for cell in decimals}
    only_halves = second_parts == {"5"} and len(decimals) > 1
    return len(second_parts - first_parts) <= 1 and not only_halves
