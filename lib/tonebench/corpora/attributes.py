"""A column of the clips, as the names of groups for which scores can be given."""

import numpy as np
import pandas as pd

from tonebench.corpora.corpus import SLICED
from tonebench.tables.text import to_numbers

DEFAULT_ATTRIBUTES = ("duration", *SLICED, "accent", "age")

_NEVER_BINNED = ("id", "label", "speaker", "dialogue", "sentence", "source", "split")
_MAX_UNBINNED_VALUES = 8


def group_names(column: pd.Series, attribute: str) -> pd.Series:
    """Write a column as text. A number with many values becomes three ranges of similar size."""
    text = column.astype("str").fillna("")
    numbers, is_not_number = to_numbers(text)
    if attribute in _NEVER_BINNED or is_not_number.any():
        return text
    amounts = pd.Series(numbers, column.index).replace([np.inf, -np.inf], np.nan)
    known = amounts.notna()
    write = "{:.12g}".format
    if amounts.nunique() <= _MAX_UNBINNED_VALUES:
        return amounts.map(write).where(known) if attribute in DEFAULT_ATTRIBUTES else text

    thirds = amounts.groupby(np.searchsorted(amounts.quantile([1 / 3, 2 / 3]), amounts))
    decimals = max(0, 2 - int(np.log10(amounts.max() - amounts.min()) // 1))
    low = thirds.transform("min").round(decimals).map(write)
    high = thirds.transform("max").round(decimals).map(write)
    unit = " s" if attribute == "duration" else ""
    return (low + "–" + high + unit).where(known)
