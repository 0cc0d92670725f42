"""Seeded samples of a corpus. A clip's rank depends on its id alone, so samples nest."""

import pandas as pd

from tonebench.cache import hash_of


def ranks_in_class(clips: pd.DataFrame, seed: int) -> pd.Series:
    """From 0, in a seeded order."""
    order = clips["id"].map(lambda clip: hash_of([seed, clip])).sort_values()
    return clips.loc[order.index].groupby("label").cumcount().reindex(clips.index)


def balanced(clips: pd.DataFrame, per_class: int, seed: int) -> pd.DataFrame:
    return clips[ranks_in_class(clips, seed) < per_class]
