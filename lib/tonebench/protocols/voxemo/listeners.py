"""Each system's distribution against the listeners' votes, beside what needs no system."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from tonebench.about import DEMO
from tonebench.cache import hash_of
from tonebench.corpora.corpus import votes_of
from tonebench.keys import LISTENERS, PRIOR, UNIFORM
from tonebench.metrics.soft import score_against_votes
from tonebench.protocols.part import Part, joined
from tonebench.protocols.voxemo.material import Material
from tonebench.records import Finding

_NAMES = {"kl_divergence": "kl", "js_divergence": "js"}


def against_listeners(
    predictions: pd.DataFrame, materials: Sequence[Material], *, seed: int = 0
) -> Part:
    """For the corpora that have `votes_<class>` columns."""
    return joined(part for material in materials for part in _corpus(predictions, material, seed))


def _corpus(predictions: pd.DataFrame, material: Material, seed: int) -> Iterator[Part]:
    every = votes_of(material.corpus.clips.set_index("id")).sort_index(axis="columns")
    every = every[every.sum(axis="columns") > 0].astype(float)
    if (votes := every[every.index.isin(material.clips["id"])]).empty:
        return
    name = material.corpus.name

    def scored(rows: pd.DataFrame, targets: pd.DataFrame, exposure: str) -> Part:
        scores = score_against_votes(rows, targets, material.unit, exposure)
        return Part(scores.replace({"metric": _NAMES}))

    def reference(system: str, shares: pd.DataFrame, targets: pd.DataFrame) -> Part:
        rows = material.rows().join(shares.add_prefix("p_"), on="id", how="inner")
        return scored(
            rows.assign(system=system, condition="none", prediction=None), targets, "undeclared"
        )

    for _, rows in predictions[predictions["corpus"] == name].groupby("condition", sort=False):
        yield scored(rows, votes, "in-distribution")
    prior = every.div(every.sum(axis="columns"), axis="index").mean()
    yield reference(UNIFORM, votes * 0 + 1, votes)
    yield reference(PRIOR, votes * 0 + prior, votes)
    counted = votes[(votes % 1 == 0).all(axis="columns") & (votes.sum(axis="columns") > 1)]
    if len(counted):
        half = _halves(counted, seed)
        yield reference(LISTENERS, half, counted - half)
    if str(material.clips.iloc[0].get("path")).startswith(str(DEMO)):
        yield Part(
            findings=[Finding("votes_simulated", "info", name, "The listeners are simulated.")]
        )


def _halves(votes: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A seeded half of each clip's votes."""
    rows = []
    for clip, counts in zip(votes.index, votes.to_numpy(int), strict=True):
        chance = np.random.RandomState(int(hash_of([seed, clip])[:8], 16))
        ballots = chance.permutation(np.repeat(np.arange(len(counts)), counts))
        rows.append(np.bincount(ballots[: len(ballots) // 2], minlength=len(counts)))
    return pd.DataFrame(rows, votes.index, votes.columns, dtype=float)
