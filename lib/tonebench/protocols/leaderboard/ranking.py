"""Ranks."""

import numpy as np
import pandas as pd

from tonebench.metrics import uncertainty


def rank_systems(scores: pd.DataFrame, comparisons: pd.DataFrame) -> pd.DataFrame:
    """Rank by one metric: `scores` has its row for each system, and `comparisons` for each pair.

    A system that is not significantly below the one above shares its rank. A chain of such steps
    can span a real gap, so `beaten_by` names every system that is significantly better.
    """
    ordered = scores.sort_values(["value", "system"], ascending=[False, True])
    beats, margins = set(), []
    for pair in comparisons.itertuples():
        sides = (pair.system, pair.versus["system"])
        if pair.significant:
            beats.add(sides if pair.difference > 0 else sides[::-1])
        margins.append(max(pair.high - pair.difference, pair.difference - pair.low))
    # Two systems with the same answers have no margin, which says nothing about the data.
    margins = [margin for margin in margins if margin > 0]
    gap = np.nan
    if margins:
        groups = int(ordered["groups"].iloc[0])
        gap = uncertainty.detectable_gap(float(np.median(margins)), groups, len(comparisons))
    names = list(ordered["system"])
    ranks: list[int] = []
    for place, name in enumerate(names):
        is_shared = place and (names[place - 1], name) not in beats
        ranks.append(ranks[-1] if is_shared else place + 1)
    return ordered[["corpus", "system", "metric", "value", "low", "high", "exposure"]].assign(
        rank=ranks,
        beaten_by=[[other for other in names if (other, name) in beats] for name in names],
        detectable_gap=gap,
    )
