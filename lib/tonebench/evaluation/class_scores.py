"""The columns in which a system gives each class a probability or a score."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.labels import label_key
from tonebench.metrics.calibration import adds_up
from tonebench.tables import UNNAMED, Table, name_key, positions
from tonebench.tables.text import to_numbers

# In order of trust. "" is a column with only the class's name, which may also hold the true labels.
_FAMILIES = (
    *("p", "prob", "probs", "proba", "probability", "probabilities", "pr", "posterior"),
    *("score", "scores", "confidence", "conf", "logit", "logits"),
    *("prediction", "predictions", "predicted", "pred", "", "label", "labels"),
)
_WORD = "|".join(sorted(filter(None, _FAMILIES), key=len, reverse=True))
_FORMS = [
    re.compile(form, re.IGNORECASE | re.DOTALL)
    for form in (
        r"(?P<family>p)_(?P<name>.+)",
        rf"(?P<family>{_WORD}) ?[(\[](?P<name>.+)[)\]]",
        rf"(?P<family>{_WORD})(?:[ _.:-]+|(?=\d+$))(?P<name>.+)",
        rf"(?P<name>.+?)[ _.:(-]+(?P<family>{_WORD})\)?",
        r"(?P<family>)(?P<name>.+?)(?: ?\(?%\)?)?",
    )
]
_SUMMARIES = {
    *("max", "min", "mean", "sum", "total", "top", "top1", "top2", "best", "value", "margin"),
    *("true", "gold", "correct", "class", "id", "idx", "index", *_FAMILIES),
}


def read_class_scores(
    table: Table, is_class: Callable[[str], bool], multilabel: bool
) -> tuple[pd.DataFrame, list[str]]:
    """A column for each class as the file spells it, and the headers that they came from."""
    families: dict[str, dict[str, str]] = {}
    for header in table.rows:
        if header in table.headers or header == UNNAMED:
            continue
        match = next(filter(None, (form.fullmatch(header) for form in _FORMS)))
        family, name = ("", header) if is_class(header) else (match["family"], match["name"])
        if is_class(name) or name_key(name) not in _SUMMARIES:
            families.setdefault(family.lower(), {})[header] = name
    for family in filter(families.__contains__, _FAMILIES):
        columns = {h: n for h, n in families[family].items() if table.rows[h].ne("").any()}
        sure = {h: name for h, name in columns.items() if is_class(name)}
        if sure and len(scores := _read(table, columns, sure, bool(family), multilabel)) > 1:
            headers = list(scores)
            names = [columns[header] for header in headers]
            if len(set(map(label_key, names))) < len(names):
                raise InputError(f"{table.source} has two columns for one class among {headers}.")
            return _filled(pd.DataFrame(scores, table.rows.index), multilabel).set_axis(
                names, axis="columns"
            ), headers
    return pd.DataFrame(index=table.rows.index), []


def _read(
    table: Table, columns: dict[str, str], sure: dict[str, str], prefixed: bool, multilabel: bool
) -> dict[str, np.ndarray]:
    """A column of unknown name, such as `other`, is a class if it completes the sum."""
    scores = {header: table.numbers(header) for header in sure}
    if not multilabel and _scale(np.column_stack(list(scores.values()))) and not prefixed:
        return scores
    others = {}
    for header in columns.keys() - sure.keys():
        numbers, other = to_numbers(table.rows[header])
        if not other.any() and (prefixed or np.all(np.abs(np.nan_to_num(numbers) - 0.5) <= 0.5)):
            others[header] = numbers
    wider = {header: (scores | others)[header] for header in columns if header in scores | others}
    if prefixed or (not multilabel and _scale(np.column_stack(list(wider.values())))):
        return wider
    return scores


def _scale(scores: np.ndarray) -> int:
    """1 or 100 if every row that has numbers adds up to that, but for rounding; else 0."""
    scores = np.nan_to_num(scores, posinf=1e9, neginf=-1e9)
    sums = scores.sum(axis=1)
    if not sums.any() or scores.min() < 0:
        return 0
    return next((n for n in (1, 100) if adds_up(sums[sums > 0] / n, scores.shape[1]).all()), 0)


def _filled(scores: pd.DataFrame, multilabel: bool) -> pd.DataFrame:
    """A gap in a row that has numbers is the lowest score. A row with none stays empty."""
    values = scores.to_numpy(float, copy=True)
    empty = np.isnan(values).all(axis=1)
    if multilabel and np.isin(np.nan_to_num(values), (0, 1)).all():
        empty[:] = False  # a row without a tick says that no label applies
    if not multilabel:
        empty |= _damaged(values)
    values[np.isnan(values)] = -np.inf if (values < 0).any() else 0
    if not multilabel:
        empty |= ~values.any(axis=1)
        values[empty] = np.nan
        values /= _scale(values) or 1
    values[empty] = np.nan
    return pd.DataFrame(values, scores.index, scores.columns, copy=False)


def _damaged(values: np.ndarray) -> np.ndarray:
    """Where most rows are whole distributions, those that lack a part. It may have been the top."""
    gapped = ~np.isfinite(values).all(axis=1)
    if gapped.any() and gapped.mean() < 0.5 and (scale := _scale(values[~gapped])):
        return gapped & ~adds_up(np.nansum(values, axis=1) / scale, values.shape[1])
    return np.zeros(len(values), bool)


def are_probabilities(scores: pd.DataFrame) -> bool:
    return _scale(scores.to_numpy()) == 1


def top_class(scores: pd.DataFrame) -> tuple[pd.Series, int]:
    """Each row's highest class, empty if it has no scores; and how many rows had a tie.

    A tie goes to the first class in the alphabet, whatever the order of the columns.
    """
    ordered = scores.sort_index(axis="columns")
    values = ordered.to_numpy()
    answered = ~np.isnan(values[:, 0])
    ties = int(((values == values.max(axis=1, keepdims=True)).sum(axis=1) > 1).sum())
    names = pd.array([*ordered.columns, ""], dtype="str")
    return pd.Series(names.take(np.where(answered, values.argmax(axis=1), -1)), scores.index), ties


def not_on_top(answers: pd.Series, scores: pd.DataFrame) -> np.ndarray:
    """The rows whose answer is not a class with their highest score."""
    values, column = scores.to_numpy(), positions(answers, list(scores.columns))
    own = np.where(column >= 0, values[np.arange(len(values)), column], -np.inf)
    return (answers != "").to_numpy() & (own < values.max(axis=1))
