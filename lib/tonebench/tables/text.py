"""Operations on columns of text that stay fast at a million rows."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

NO_VALUE = ("", "-", "–", "na", "n/a", "#n/a", "<na>", "nan", "none", "null")

_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?"
_BOOLEANS = {"true": "1", "yes": "1", "y": "1", "x": "1", "false": "0", "no": "0", "n": "0"}


def map_distinct(values: pd.Series, change: Callable[[str], object]) -> pd.Series:
    """Like `Series.map`, with one call for each distinct value. Missing values stay missing."""
    codes, distinct = pd.factorize(values)
    changed = [change(value) for value in distinct]
    is_text = all(value is None or isinstance(value, str) for value in changed)
    column = pd.Series(changed, dtype="str" if is_text else None).array
    return pd.Series(column.take(codes, allow_fill=True), index=values.index, name=values.name)


def positions(values: Collection[object], among: Collection[object]) -> np.ndarray:
    """Return where each value first occurs in `among`, or -1.

    >>> positions(pd.Series(["b", "z"]), ["a", "b"]).tolist()
    [1, -1]
    """
    haystack = pa.array(among)
    needles = pa.array(values).cast(haystack.type) if len(haystack) else pa.nulls(len(values))
    indices = pc.index_in(needles, haystack, skip_nulls=True)
    return np.array(indices.fill_null(-1), dtype=np.int64)


def normalise_unicode(cells: pd.Series, form: str) -> pd.Series:
    """Return the cells in a Unicode normal form, such as NFC."""
    normalised = pc.utf8_normalize(pa.array(cells), form)
    return pd.Series(pd.array(normalised, dtype="str"), cells.index)


def to_numbers(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's number or NaN, and a mask of the cells that hold other text.

    >>> to_numbers(pd.Series(["0,25", "50 %", "TRUE", "#N/A", "high"]))
    (array([0.25, 0.5 , 1.  ,  nan,  nan]), array([False, False, False, False,  True]))
    """
    try:
        return _to_floats(cells), np.zeros(len(cells), bool)
    except pa.ArrowInvalid:  # not every cell is a plain number
        text = normalise_unicode(cells, "NFKC").str.lower()
    text = text.str.replace(",", ".").str.replace("−", "-")
    is_percent = text.str.endswith("%").to_numpy()
    text = text.str.rstrip("% \xa0\u202f").replace(_BOOLEANS)
    is_number = text.str.fullmatch(f"(?:{_NUMBER})")
    numbers = _to_floats(text.where(is_number)) / np.where(is_percent, 100, 1)
    is_text = ~is_number & ~text.isin(NO_VALUE)
    return numbers, is_text.to_numpy()


def _to_floats(cells: pd.Series) -> np.ndarray:
    return np.array(pa.array(cells).cast(pa.float64()), dtype=float)
