"""A record, arranged for reading. The page, the terminal and LaTeX all show these figures."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tonebench.keys import HEADLINE, KNOWN_CLASSES, METRICS, MULTILABEL_HEADLINE
from tonebench.metrics import classification
from tonebench.records import Finding, Record

_DECIMALS = {"score": 2, "correlation": 2, "perplexity": 1, "ms": 0, "absolute ms": 0}


def percent(fraction: float, sign: str = "") -> str:
    """
    >>> percent(0.7341), percent(-0.02, "+"), percent(float("nan"))
    ('73.4', '−2.0', '–')
    """
    return "–" if math.isnan(fraction) else f"{100 * fraction:{sign}.1f}".replace("-", "−")


def number(value: float, metric: str, sign: str = "", unit: bool = False) -> str:
    if METRICS[metric].unit == "fraction":
        return percent(value, sign) + "%" * unit
    return f"{value:{sign},.{_DECIMALS.get(METRICS[metric].unit, 3)}f}".replace("-", "−")


def span(score: Any) -> str:
    if math.isnan(score.low):
        return "no interval"
    ends = (number(end, score.metric) for end in (score.low, score.high))
    return (" to " if score.low < 0 else "–").join(ends)


def heading(metric: str) -> str:
    return METRICS[metric].title + " %" * (METRICS[metric].unit == "fraction")


class Reference(NamedTuple):
    name: str
    detail: str
    scores: dict[str, float]


class View:
    """The results on one corpus."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.corpus = record.provenance.get("corpus", {})
        self.unit = self.corpus.get("grouped_by")
        self.is_board = record.benchmark == "leaderboard"
        self.multilabel = self.corpus.get("task") == "multilabel"
        scores, ranks = record.scores, record.tables.get("ranks", pd.DataFrame())
        self._scores = {
            (row.system, row.metric, row.slice, None if pd.isna(name) else name): row
            for row, name in zip(scores.itertuples(), scores["class"], strict=True)
        }
        self.classes: list[str] = list(scores["class"].dropna().unique())
        self.ranks = {row["system"]: row for row in ranks.to_dict("records")}
        metrics = MULTILABEL_HEADLINE if self.multilabel else HEADLINE
        self.metric: str = ranks["metric"].iloc[0] if len(ranks) else metrics[0]
        self.headline = list(dict.fromkeys([self.metric, *metrics]))

    def score(
        self, system: str, metric: str | None = None, part: str = "all", name: str | None = None
    ) -> Any:
        """By default, of the metric that orders the systems. None if there is no such score."""
        return self._scores.get((system, metric or self.metric, part, name))

    def having(self, metric: str, part: str = "all") -> list[str]:
        return [system for system in self.systems if self.score(system, metric, part)]

    def found(self, *kinds: str) -> list[Finding]:
        return [finding for finding in self.record.findings if finding.kind in kinds]

    def facts(self, system: str) -> dict[str, Any]:
        return self.record.provenance.get("systems", {}).get(system, {})

    def learns(self, system: str) -> bool:
        """Whether it was trained in this run."""
        return "method" in self.facts(system) and self.facts(system).get("learns", True)

    @cached_property
    def systems(self) -> list[str]:
        """The best first, and any that are not ranked last."""
        names = [name for name in self.record.scores["system"].unique() if name not in self.ranks]
        return [*self.ranks, *sorted(names, key=lambda name: -self.score(name).value)]

    @cached_property
    def slices(self) -> dict[str, list[str]]:
        """Each attribute with its slices."""
        found: dict[str, list[str]] = {}
        for name in self.record.scores["slice"].unique():
            if name not in ("all", KNOWN_CLASSES):
                found.setdefault(name.partition(":")[0], []).append(name)
        return found

    @property
    def is_ranked(self) -> bool:
        return self.is_board and len(self.systems) > 1

    def rank(self, system: str) -> str:
        """Such as 1, or 2= where it is shared."""
        if system not in self.ranks or len(self.ranks) < 2:
            return "–"
        rank = self.ranks[system]["rank"]
        return f"{rank}" + "=" * (sum(row["rank"] == rank for row in self.ranks.values()) > 1)

    @property
    def detectable_gap(self) -> float | None:
        gaps = [row["detectable_gap"] for row in self.ranks.values()]
        return gaps[0] if gaps and pd.notna(gaps[0]) else None

    @property
    def has_gaps(self) -> bool:
        """Whether any system left a clip unanswered."""
        return any(self.score(s, "coverage").value < 1 for s in self.having("coverage"))

    @property
    def chance(self) -> float:
        """The best that guessing does on the ordering metric."""
        return max(reference.scores[self.metric] for reference in self.references)

    @property
    def guessing(self) -> str:
        """What to call that. Only on UAR does every way of guessing score the same."""
        return "chance" if self.metric == "uar" else "guessing"

    @cached_property
    def references(self) -> list[Reference]:
        """What guessing scores: at random and, where that differs, always the commonest class."""
        clips = np.array([self.score(self.systems[0], "recall", name=c).n for c in self.classes])
        guesses = [("Chance", "a random guess", np.full(len(clips), 1 / len(clips)))]
        if self.multilabel:
            guesses = [("Guess", "always every label", np.ones(len(clips)))]
        elif clips.max() > clips.min():
            always = f"always “{self.classes[clips.argmax()]}”"
            guesses.append(("Majority", always, np.arange(len(clips)) == clips.argmax()))
        rows = []
        for name, detail, shares in guesses:
            tally = np.stack([shares * clips, clips, shares * self.score(self.systems[0]).n])
            scores = {m: float(getattr(classification, m)(tally)) for m in self.headline}
            rows.append(Reference(name, detail, scores))
        return rows

    def cell(self, system: str, metric: str, part: str = "all") -> str:
        """A score with its interval, as plain text."""
        score = self.score(system, metric, part)
        if score is None:
            return "–"
        interval = "" if math.isnan(score.low) and metric not in self.headline else span(score)
        return number(score.value, metric) + f" ({interval})" * bool(interval)

    def headline_rows(self) -> list[list[str]]:
        """A header, and then each system with its headline scores and their intervals."""
        metrics = [*self.headline, *["coverage"] * self.has_gaps]
        rows = [["Rank", "System", "Exposure", *map(heading, metrics)]]
        for name in self.systems:
            cells = [self.cell(name, metric) for metric in metrics]
            rows.append([self.rank(name), name, self.score(name).exposure, *cells])
        declared = self.is_board or not all(map(self.learns, self.systems))
        shown = [self.is_ranked, True, declared, *[True] * len(metrics)]
        return [[cell for cell, show in zip(row, shown, strict=True) if show] for row in rows]

    def comparisons(self) -> list[Any]:
        table = self.record.comparisons
        return list(table[table["metric"] == self.metric].itertuples())

    def pair(self, first: str, second: str) -> Any:
        return next(
            r for r in self.comparisons() if {r.system, r.versus["system"]} == {first, second}
        )


def views_of(record: Record) -> list[View]:
    """One for each corpus; none for a notebook that recorded no result."""
    if "corpora" not in record.provenance:
        return [View(record)] if "corpus" in record.provenance else []

    def own(table: pd.DataFrame, name: str) -> pd.DataFrame:
        return table[table["corpus"] == name] if len(table) else table

    views = []
    for name, provenance in record.provenance["corpora"].items():
        tables = {title: own(table, name) for title, table in record.tables.items()}
        part = replace(
            record,
            provenance=record.provenance | provenance,
            findings=[finding for finding in record.findings if finding.corpus == name],
            scores=own(record.scores, name),
            comparisons=own(record.comparisons, name),
            tables={title: table for title, table in tables.items() if len(table)},
        )
        views.append(View(part))
    return views
