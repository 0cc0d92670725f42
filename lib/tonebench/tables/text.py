"""Operations on columns of text that stay fast at a million rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?"
NO_VALUE = ("", "-", "–", "na", "n/a", "#n/a", "<na>", "nan", "none", "null")
_TRUTH = {"true": "1", "yes": "1", "y": "1", "x": "1", "false": "0", "no": "0", "n": "0"}


def map_distinct(values: pd.Series, change: Callable[[str], Any]) -> pd.Series:
    """Like `Series.map`, with one call for each distinct value. Missing values stay missing."""
    codes, distinct = pd.factorize(values)
    changed = [change(value) for value in distinct]
    is_text = all(value is None or isinstance(value, str) for value in changed)
    column = pd.Series(changed, dtype="str" if is_text else None).array
    return pd.Series(column.take(codes, allow_fill=True), index=values.index, name=values.name)


def positions(values: Any, among: Any) -> np.ndarray:
    """Where each value first occurs in `among`, or -1.

    >>> positions(pd.Series(["b", "z"]), ["a", "b"]).tolist()
    [1, -1]
    """
    known = pa.array(among)
    wanted = pa.array(values).cast(known.type) if len(known) else pa.nulls(len(values))
    return np.array(pc.index_in(wanted, known, skip_nulls=True).fill_null(-1), dtype=np.int64)


def normalise_unicode(cells: pd.Series, form: str) -> pd.Series:
    """In one Unicode normal form."""
    return pd.Series(pd.array(pc.utf8_normalize(pa.array(cells), form), dtype="str"), cells.index)


def to_numbers(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's number, NaN where there is none; and which cells hold something else.

    >>> to_numbers(pd.Series(["0,25", "50 %", "TRUE", "#N/A", "high"]))
    (array([0.25, 0.5 , 1.  ,  nan,  nan]), array([False, False, False, False,  True]))
    """
    try:
        return _floats(cells), np.zeros(len(cells), bool)
    except pa.ArrowInvalid:
        text = (
            normalise_unicode(cells, "NFKC").str.lower().str.replace(",", ".").str.replace("−", "-")
        )
    percent = text.str.endswith("%").to_numpy()
    text = text.str.rstrip("% \xa0\u202f").replace(_TRUTH)
    is_number = text.str.fullmatch(f"(?:{_NUMBER})")
    numbers = _floats(text.where(is_number)) / np.where(percent, 100, 1)
    return numbers, (~is_number & ~text.isin(NO_VALUE)).to_numpy()


def _floats(cells: pd.Series) -> np.ndarray:
    return np.array(pa.array(cells).cast(pa.float64()), dtype=float)
