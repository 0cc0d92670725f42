"""Seeded samples of a corpus. A clip's rank depends on its id alone, so samples nest."""

import pandas as pd

from tonebench.cache import hash_of


def ranks_in_class(clips: pd.DataFrame, seed: int) -> pd.Series:
    """From 0, in a seeded order."""
    order = clips["id"].map(lambda clip: hash_of([seed, clip])).sort_values()
    return clips.loc[order.index].groupby("label").cumcount().reindex(clips.index)


def balanced_sample(clips: pd.DataFrame, per_class: int, seed: int) -> pd.DataFrame:
    return clips[ranks_in_class(clips, seed) < per_class]


def stratified_sample(clips: pd.DataFrame, limit: int, seed: int) -> pd.DataFrame:
    """That many clips, with the classes in proportion and at least one of each."""
    ranks = ranks_in_class(clips, seed)
    places = (ranks + 0.5).where(ranks > 0, 0) / clips["label"].map(clips["label"].value_counts())
    order = pd.DataFrame({"place": places, "label": clips["label"]}).sort_values(["place", "label"])
    return clips[clips.index.isin(order.index[:limit])]
