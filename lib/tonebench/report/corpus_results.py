"""The results on one corpus, as a holdout, a leaderboard or a ladder has them."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from tonebench.metrics import METRICS, metrics_for
from tonebench.metrics.classification import headline_metrics
from tonebench.metrics.ratings import RATING_HEADLINE
from tonebench.records import Json, Record
from tonebench.report.lookup import Comparison, Score, ScoreLookup


class Baseline(NamedTuple):
    """What can be scored without listening, by metric."""

    name: str
    note: str
    scores: dict[str, float]


class CorpusResults(ScoreLookup):
    """A record that holds one corpus under one condition.

    Attributes:
        unit: What the intervals count: `speaker`, `dialogue` or `clip`.
        metric: The metric that orders the systems.
        headline: That metric, and then the others of the first screen.
        ranks: A leaderboard's row for each ranked system, best first.
    """

    def __init__(self, record: Record) -> None:
        super().__init__(record, next(iter(record.scores["condition"]), "none"))
        self.unit: str = self.corpus["grouped_by"]
        self.multilabel = self.corpus.get("task") == "multilabel"
        self.classes: list[str] = list(record.scores["class"].dropna().unique())
        ranks = self.rows("ranks")
        self.ranks = {row["system"]: row for row in ranks}
        metrics = RATING_HEADLINE if self.target else headline_metrics(self.multilabel)
        self.metric: str = ranks[0]["metric"] if ranks else metrics[0]
        self.headline = list(dict.fromkeys([self.metric, *metrics]))

    @cached_property
    def systems(self) -> list[str]:
        """The systems' names: the best first, and any that are not ranked last."""
        unranked = [
            name for name in self.record.scores["system"].unique() if name not in self.ranks
        ]
        return [*self.ranks, *sorted(unranked, key=lambda name: -self.main_score(name).value)]

    @cached_property
    def pairs(self) -> list[Comparison]:
        """The comparison of each pair of systems on the metric that orders them."""
        return [comparison for comparison in self.comparisons if comparison.metric == self.metric]

    @cached_property
    def exposures(self) -> list[str]:
        return list(dict.fromkeys(self.main_score(system).exposure for system in self.systems))

    def main_score(self, system: str) -> Score:
        return self.score(system, self.metric)

    def systems_with(self, metric: str, slice: str = "all") -> list[str]:
        return [system for system in self.systems if self.get(system, metric, slice=slice)]

    def system_provenance(self, system: str) -> Json:
        return self.provenance.get("systems", {}).get(system, {})

    def learns(self, system: str) -> bool:
        """Whether the system was trained in this run."""
        provenance = self.system_provenance(system)
        return "method" in provenance and provenance.get("learns", True)

    def is_held_out(self, system: str) -> bool:
        """Whether the run has one split for all systems, and trained this one on it."""
        return "split" in self.provenance and self.learns(system)

    @cached_property
    def baselines(self) -> list[Baseline]:
        """What guessing scores: at random and always the commonest class, or the mean rating."""
        if self.target:
            return [_mean_baseline(row) for row in self.rows("baselines")]
        first = self.systems[0]
        support = np.array([self.score(first, "recall", label=name).n for name in self.classes])

        def guess(name: str, note: str, shares: np.ndarray) -> Baseline:
            tally = np.stack([shares * support, support, shares * self.main_score(first).n])
            return Baseline(name, note, {m: float(METRICS[m](tally)) for m in self.headline})

        if self.multilabel:
            return [guess("Guess", "always every label", np.ones(len(support)))]
        baselines = [guess("Chance", "a random guess", np.full(len(support), 1 / len(support)))]
        if support.max() > support.min():
            commonest = support.argmax()
            note = f"always “{self.classes[commonest]}”"
            baselines.append(guess("Majority", note, np.arange(len(support)) == commonest))
        return baselines

    @property
    def chance(self) -> float:
        """The best that guessing does on the metric that orders the systems."""
        return max(baseline.scores.get(self.metric, 0) for baseline in self.baselines)

    @property
    def chance_name(self) -> str:
        """What to call that. Only on UAR does every way of guessing score the same."""
        if self.target:
            return "the mean baseline"
        return "chance" if self.metric == "uar" else "guessing"


def _mean_baseline(row: Json) -> Baseline:
    scores = {metric: row[metric] for metric in ("ccc", "mae", "rmse")}
    return Baseline("Mean", f"always the {row['mean_of']} clips' mean", scores)


def audio_key(corpus: str, clip: str) -> str:
    """Name a clip's excerpt in a record of several corpora, where ids may repeat."""
    return f"{corpus}\0{clip}"


def results_by_corpus(record: Record) -> dict[str, CorpusResults]:
    """Split a record whose provenance lists `corpora` into the results on each, by its name."""
    return {name: _results_on(record, name) for name in record.provenance["corpora"]}


def _results_on(record: Record, corpus: str) -> CorpusResults:
    def rows_of(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["corpus"] == corpus] if "corpus" in table else table

    tables = {name: rows_of(table) for name, table in record.tables.items()}
    prefix = audio_key(corpus, "")
    audio = {
        (system, key.removeprefix(prefix)): mp3
        for (system, key), mp3 in record.audio.items()
        if key.startswith(prefix)
    }
    part = replace(
        record,
        provenance=record.provenance | record.provenance["corpora"][corpus],
        findings=[finding for finding in record.findings if finding.corpus == corpus],
        scores=rows_of(record.scores),
        comparisons=rows_of(record.comparisons),
        tables={name: table for name, table in tables.items() if len(table)},
        predictions=rows_of(record.predictions),
        audio=audio,
    )
    return CorpusResults(part)


def holdout_within(record: Record) -> CorpusResults:
    """Pick the plain holdout out of a record that also has other corpora, conditions or slices."""
    corpus = record.provenance["corpus"]["name"]
    against_votes = ["kl_floored", *(metric.name for metric in metrics_for("votes"))]

    def plain(table: pd.DataFrame) -> pd.DataFrame:
        return table[
            table["system"].isin(record.provenance["systems"])
            & table["trained_on"].isna()
            & table["corpus"].eq(corpus)
            & table["condition"].eq("none")
            & table["slice"].eq("all")
            & ~table["metric"].isin(against_votes)
        ]

    findings = [finding for finding in record.findings if finding.corpus == corpus]
    scores = plain(record.scores)
    comparisons = plain(record.comparisons)
    return CorpusResults(replace(record, scores=scores, comparisons=comparisons, findings=findings))
