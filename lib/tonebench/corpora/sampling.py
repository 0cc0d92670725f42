"""Seeded samples of a corpus. A clip's rank depends on its id alone, so samples nest."""

import pandas as pd

from tonebench.cache import hash_of


def balanced_sample(clips: pd.DataFrame, per_class: int, seed: int) -> pd.DataFrame:
    """Take up to `per_class` clips of each class."""
    return clips[_ranks_in_class(clips, seed) < per_class]


def stratified_sample(clips: pd.DataFrame, limit: int, seed: int) -> pd.DataFrame:
    """Take `limit` clips, with the classes in proportion and at least one of each."""
    ranks = _ranks_in_class(clips, seed)
    class_sizes = clips["label"].map(clips["label"].value_counts())
    # How far through its class each clip comes. The first of every class comes before all others.
    quantiles = (ranks + 0.5).where(ranks > 0, 0) / class_sizes
    order = pd.DataFrame({"quantile": quantiles, "label": clips["label"]})
    chosen = order.sort_values(["quantile", "label"]).index[:limit]
    return clips[clips.index.isin(chosen)]


def _ranks_in_class(clips: pd.DataFrame, seed: int) -> pd.Series:
    """Number the clips of each class from 0, in a seeded order."""
    order = clips["id"].map(lambda clip: hash_of([seed, clip])).sort_values()
    return clips.loc[order.index].groupby("label").cumcount().reindex(clips.index)
