"""The names of speakers and dialogues: which are spellings of one, and which name nobody."""

import re

import pandas as pd

from tonebench.labels import fold_text, is_placeholder
from tonebench.tables import map_distinct

_UNKNOWN = "unknown"

_ZERO_DECIMALS = re.compile(r"(?<=\d)(\.0+|,00?)(?!\d)")
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
_NOBODY = re.compile(r"-1|(speaker|spk)?[ _-]?(unk|unknown|unidentified)[ _-]?(speaker)?")


def group_key(name: str) -> str:
    """Return a key that is equal for all spellings of one speaker or dialogue.

    Taking one speaker for two puts a voice on both sides of a split. Taking two for one never does.

    >>> list(map(group_key, ("3", " 03", "3.0", "S01", "3.10", "N/A")))
    ['3', '3', '3', 's1', '3.10', 'unknown']
    """
    key = _ZERO_DECIMALS.sub("", fold_text(name))
    key = _LEADING_ZEROS.sub("", key)
    return _UNKNOWN if is_placeholder(key) or _NOBODY.fullmatch(key) else key


def is_unknown(names: pd.Series) -> pd.Series:
    """Mark the cells that name nobody, such as Unknown, NA or -1."""
    return map_distinct(names, group_key) == _UNKNOWN


def is_among(names: pd.Series, others: pd.Series) -> pd.Series:
    """Like `Series.isin`, in any spelling. Two unknown speakers are not taken for the same."""
    keys = set(map(group_key, others.unique())) - {_UNKNOWN}
    return map_distinct(names, group_key).isin(keys)
