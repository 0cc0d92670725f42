"""Find and read the columns in which a system gives each class a probability or a score."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.labels import label_key
from tonebench.metrics.calibration import adds_up
from tonebench.tables import UNNAMED, Table, name_key, positions
from tonebench.tables.text import to_numbers

# The word beside the class's name in a header, as in `prob_sad` or `sad_score`, in order of trust.
# "" is a column with only the class's name, which may also hold the true labels.
_AFFIXES = (
    *("p", "prob", "probs", "proba", "probability", "probabilities", "pr", "posterior"),
    "posteriors",
    *("score", "scores", "confidence", "conf", "logit", "logits"),
    *("prediction", "predictions", "predicted", "pred", "", "label", "labels"),
)
_ANY_AFFIX = "|".join(sorted(filter(None, _AFFIXES), key=len, reverse=True))
_HEADER_PATTERNS = (
    r"(?P<affix>p)_(?P<name>.+)",
    rf"(?P<affix>{_ANY_AFFIX}) ?[(\[](?P<name>.+)[)\]]",  # P(sad)
    rf"(?P<affix>{_ANY_AFFIX})(?:[ _.:-]+|(?=\d+$))(?P<name>.+)",  # prob_sad, prob3
    rf"(?P<name>.+?)[ _.:(-]+(?P<affix>{_ANY_AFFIX})\)?",  # sad_score
    r"(?P<affix>)(?P<name>.+?)(?: ?\(?%\)?)?",  # sad, sad (%)
)
# Names that are no class, as in `p_max`.
_SUMMARIES = {
    *("max", "min", "mean", "sum", "total", "top", "top1", "top2", "best", "value", "margin"),
    *("true", "gold", "correct", "class", "id", "idx", "index", *_AFFIXES),
}


def read_class_scores(
    table: Table, is_class: Callable[[str], bool], multilabel: bool
) -> tuple[pd.DataFrame, list[str]]:
    """Return a column for each class as the file spells it, and the headers that they came from."""
    candidates = _columns_by_affix(table, is_class)
    for affix in _AFFIXES:
        names = candidates.get(affix, {})
        columns = _read_columns(table, names, is_class, bool(affix), multilabel)
        if len(columns) > 1:
            headers = list(columns)
            classes = [names[header] for header in headers]
            if len(set(map(label_key, classes))) < len(classes):
                raise InputError(f"{table.source} has two columns for one class among {headers}.")
            scores = _fill_gaps(pd.DataFrame(columns, table.rows.index), multilabel)
            return scores.set_axis(classes, axis="columns"), headers
    return pd.DataFrame(index=table.rows.index), []


def _columns_by_affix(table: Table, is_class: Callable[[str], bool]) -> dict[str, dict[str, str]]:
    """For each affix, map the headers that have it, and no role yet, to the rest of their name."""
    candidates: dict[str, dict[str, str]] = {}
    for header in table.rows:
        if header in table.headers or header == UNNAMED:
            continue
        affix, name = ("", header) if is_class(header) else _split_header(header)
        if is_class(name) or name_key(name) not in _SUMMARIES:
            candidates.setdefault(affix, {})[header] = name
    return candidates


def _split_header(header: str) -> tuple[str, str]:
    for pattern in _HEADER_PATTERNS:
        if match := re.fullmatch(pattern, header, re.IGNORECASE | re.DOTALL):
            return match["affix"].lower(), match["name"]
    return "", header


def _read_columns(
    table: Table,
    names: dict[str, str],
    is_class: Callable[[str], bool],
    has_affix: bool,
    multilabel: bool,
) -> dict[str, np.ndarray]:
    """Read the columns of one affix. An unknown name is a class too if it completes the sum."""

    def add_up(columns: dict[str, np.ndarray]) -> bool:
        return not multilabel and bool(_row_total(np.column_stack(list(columns.values()))))

    headers = [header for header in names if table.rows[header].ne("").any()]
    known = {header: table.numbers(header) for header in headers if is_class(names[header])}
    if not known or (not has_affix and add_up(known)):
        return known

    with_unknown = {}
    for header in headers:
        if header in known:
            with_unknown[header] = known[header]
            continue
        numbers, is_text = to_numbers(table.rows[header])
        from_0_to_1 = np.all(np.abs(np.nan_to_num(numbers) - 0.5) <= 0.5)
        if not is_text.any() and (has_affix or from_0_to_1):
            with_unknown[header] = numbers
    return with_unknown if has_affix or add_up(with_unknown) else known


def _row_total(scores: np.ndarray) -> int:
    """Return 1 or 100 if every row that has numbers adds up to that, but for rounding; else 0."""
    scores = np.nan_to_num(scores, posinf=1e9, neginf=-1e9)
    sums = scores.sum(axis=1)
    if not sums.any() or scores.min() < 0:
        return 0
    for total in (1, 100):
        if adds_up(sums[sums > 0] / total, scores.shape[1]).all():
            return total
    return 0


def _fill_gaps(scores: pd.DataFrame, multilabel: bool) -> pd.DataFrame:
    """Give a gap the lowest score, and make percentages shares. A row of gaps stays empty."""
    values = scores.to_numpy(float, copy=True)
    empty = np.isnan(values).all(axis=1)
    if not multilabel:
        empty |= _incomplete_rows(values)
    elif np.isin(np.nan_to_num(values), (0, 1)).all():
        empty[:] = False  # a row without a tick says that no label applies
    values[np.isnan(values)] = -np.inf if (values < 0).any() else 0
    if not multilabel:
        empty |= ~values.any(axis=1)
    values[empty] = np.nan
    if not multilabel:
        values /= _row_total(values) or 1
    return pd.DataFrame(values, scores.index, scores.columns, copy=False)


def _incomplete_rows(values: np.ndarray) -> np.ndarray:
    """Where most rows are whole distributions, mark those that lack a part: it may be the top."""
    has_gap = ~np.isfinite(values).all(axis=1)
    total = _row_total(values[~has_gap]) if 0 < has_gap.mean() < 0.5 else 0
    if not total:
        return np.zeros(len(values), bool)
    return has_gap & ~adds_up(np.nansum(values, axis=1) / total, values.shape[1])


def are_probabilities(scores: pd.DataFrame) -> bool:
    """Tell whether every row that has scores adds up to 1."""
    return _row_total(scores.to_numpy()) == 1


def top_class(scores: pd.DataFrame) -> tuple[pd.Series, int]:
    """Return each row's highest class, or "" if it has no scores, and how many rows had a tie.

    A tie goes to the first class in the alphabet, whatever the order of the columns.
    """
    ordered = scores.sort_index(axis="columns")
    values = ordered.to_numpy()
    is_highest = values == values.max(axis=1, keepdims=True)
    ties = int((is_highest.sum(axis=1) > 1).sum())
    names = pd.array([*ordered.columns, ""], dtype="str")
    column = np.where(np.isnan(values[:, 0]), -1, values.argmax(axis=1))
    return pd.Series(names.take(column), scores.index), ties


def not_on_top(answers: pd.Series, scores: pd.DataFrame) -> np.ndarray:
    """Mark the rows whose answer is not a class with their highest score."""
    values = scores.to_numpy()
    column = positions(answers, list(scores.columns))
    answer_scores = np.where(column >= 0, values[np.arange(len(values)), column], -np.inf)
    return (answers != "").to_numpy() & (answer_scores < values.max(axis=1))
