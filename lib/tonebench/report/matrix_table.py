"""The matrix of systems by corpora as a table to read, with the best scores and their ties."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import pandas as pd

from tonebench.corpora.catalogue import entry_named
from tonebench.metrics import METRICS
from tonebench.records import Finding, Json, Record
from tonebench.report import matrix
from tonebench.report.assembly import findings_by_corpus
from tonebench.report.corpus_results import CorpusResults, results_by_corpus
from tonebench.report.formatting import (
    format_ends,
    format_number,
    metric_heading,
    metric_in_sentence,
)
from tonebench.report.headline import IN_CAPTION
from tonebench.report.panels import Cell, ReportTable, Row
from tonebench.wording import count, listing

TIED = "†"
_MAX_LISTED = 12


class CorpusMatrix:
    """A run on several corpora, by the metric that orders its systems.

    Attributes:
        results: Each corpus's part of the run, by its name.
        corpora: Each corpus's provenance, whose `title` tells it from the others.
        scores: What `matrix.score_matrix` returns.
        mean: The name of its column of means, or None if no system has a mean.
    """

    def __init__(self, record: Record) -> None:
        self.record = record
        self.metric = matrix.main_metric(record)
        self._sign = 1 if METRICS[self.metric].higher_is_better else -1
        self.scores = matrix.score_matrix(record, self.metric)
        columns = list(self.scores.columns.unique(0))
        everything = results_by_corpus(record)
        self.results = {name: everything[name] for name in columns if name in everything}
        self.corpora = [_retitled(results.corpus) for results in self.results.values()]
        mean = matrix.mean_name(list(self.results))
        has_mean = mean in columns and self.scores[mean, "value"].notna().any()
        self.mean = mean if has_mean else None
        self.columns = [*self.results, *filter(None, [self.mean])]

    def gaps_below(self, best: str, column: str) -> pd.DataFrame:
        """Return how far each system that was compared with `best` is below it, with intervals."""
        if column != self.mean:
            return _gaps_below(self.results[column], best, self.metric)
        each = [self.gaps_below(best, corpus) for corpus in self.results]
        systems = [name for name in each[0].index if all(name in gaps.index for gaps in each)]
        each = [gaps.loc[systems] for gaps in each]
        mean = matrix.mean_over_corpora(each, matrix.are_independent(self.record))
        return mean.assign(significant=mean["low"] > 0 if self._sign > 0 else mean["high"] < 0)

    def _compared(self, column: str) -> list[str]:
        """List the systems of a column that were tested against another, on the same clips."""
        values = self.scores[column, "value"].dropna()
        return [system for system in values.index if len(self.gaps_below(system, column))]

    @cached_property
    def best(self) -> dict[str, str]:
        """The best of the compared systems, by column. A column without a comparison has none."""
        compared = {column: self._compared(column) for column in self.columns}
        return {
            column: (self._sign * self.scores[column, "value"][systems]).idxmax()
            for column, systems in compared.items()
            if systems
        }

    def chance(self, column: str) -> float:
        """The best that guessing does."""
        if column == self.mean:
            return sum(map(self.chance, self.results)) / len(self.results)
        baselines = self.results[column].baselines
        return max(baseline.scores.get(self.metric, math.nan) for baseline in baselines)

    def table(self) -> ReportTable:
        """Show each score over its interval, and chance."""
        columns = [list(self._cells(column)) for column in self.columns]
        rows = [
            Row(system, cells, self._exposure(system))
            for system, *cells in zip(self.scores.index, *columns, strict=True)
        ]
        chances = [Cell(format_number(self.chance(c), self.metric)) for c in self.columns]
        guess = "Chance" if self.metric == "uar" else "Guessing"
        if self.record.targets:
            guess = "Mean rating"
        rows.append(Row(guess, chances, is_reference=True))
        headings = ["System", *(corpus["title"] for corpus in self.corpora)]
        if self.mean:
            headings.append(self.mean.capitalize())
        return ReportTable(headings, rows, bold_is_best=True)

    def _cells(self, column: str) -> Iterator[Cell]:
        scores = self.scores[column]
        best = self.best.get(column)
        gaps = self.gaps_below(best, column) if best else pd.DataFrame()
        for system, value, low, high in scores.itertuples():
            if math.isnan(value):
                yield Cell()
                continue
            text = format_number(value, self.metric)
            is_compared = system == best or system in gaps.index
            is_best = is_compared and math.isclose(value, scores["value"][best])
            if is_compared and not is_best and not gaps["significant"][system]:
                text += TIED
            yield Cell(text, format_ends(low, high, self.metric), bold=is_best)

    def _exposure(self, system: str) -> str:
        """Name a system's exposure, and the corpora that each applies to if it has several."""
        corpora: dict[str, list[str]] = {}
        for results, corpus in zip(self.results.values(), self.corpora, strict=True):
            if score := results.get(system, self.metric):
                corpora.setdefault(score.exposure, []).append(corpus["title"])
        if len(corpora) < 2:
            return "".join(corpora)
        usual = max(corpora, key=lambda exposure: len(corpora[exposure]))
        others = [f"{kind} on {listing(names)}" for kind, names in corpora.items() if kind != usual]
        return "; ".join([usual, *others])

    def title(self) -> str:
        """Such as `UAR (%), with 95% intervals over speakers.`"""
        units = " or ".join(dict.fromkeys(f"{results.unit}s" for results in self.results.values()))
        return (
            f"{metric_heading(self.metric).replace(' %', ' (%)')}, with 95% intervals over {units}."
        )

    def legend(self, bold: str = "Bold") -> str:
        """Explain the marks and the mean. `bold` names how the best score stands out."""
        sentences = []
        if self.best:
            sentences.append(
                f"{bold} marks the best in a column, and {TIED} a score that is not significantly "
                "below it in a paired test, corrected for the number of pairs."
            )
            if apart := listing(self._not_compared()):
                sentences.append(f"Not compared with the best, and so not marked: {apart}.")
        if self.mean:
            sentences.append(
                "The mean counts each corpus equally, and its interval is for these corpora only."
            )
            if self.scores[self.mean, "value"].hasnans:
                sentences.append("A system that lacks a corpus has no mean.")
        return " ".join(sentences)

    def _not_compared(self) -> Iterator[str]:
        for name, corpus in zip(self.results, self.corpora, strict=True):
            if best := self.best.get(name):
                scored = self.scores[name, "value"].dropna().index
                for system in scored.difference([best, *self.gaps_below(best, name).index]):
                    yield f"{system} on {corpus['title']}"

    def classes(self) -> str:
        """Say which classes the scores are over, and by which scheme."""
        if targets := self.record.targets:
            return f"ratings of {listing(targets, _MAX_LISTED)}"
        each = [results.classes for results in self.results.values()]
        if all(classes == each[0] for classes in each):
            text = f"{count(len(each[0]), 'class', 'classes')} ({listing(each[0], _MAX_LISTED)})"
        else:
            text = f"each corpus's own classes ({', '.join(str(len(c)) for c in each)})"
        schemes = [results.provenance.get("scheme", {}) for results in self.results.values()]
        if names := {scheme["name"] for scheme in schemes if scheme} - {"own"}:
            text += f" under the label scheme {listing(sorted(names))}"
        return text

    def findings(self) -> list[Finding]:
        """List each finding once, after the corpora that it is about."""
        return findings_by_corpus(self.record, self.corpora)

    def paper_table(self, protocol: str = "") -> ReportTable:
        """The table, under a caption that holds the protocol and the gravest findings."""
        caption = [self.title(), protocol, f"Scores are over {self.classes()}.", self.legend()]
        for finding in self.findings():
            if finding.kind in IN_CAPTION and finding.kind != "label_drop":  # the classes say that
                caption.append(finding.message)
        return self.table()._replace(caption=" ".join(filter(None, caption)))

    def mean_method(self) -> str:
        """Describe the mean and its interval for a paper's methods."""
        if not self.mean:
            return ""
        how = (
            "The corpora may not be independent, so the ends of its interval are the means of "
            "theirs, which is conservative."
        )
        if matrix.are_independent(self.record):
            how = (
                "No audio or speaker's name is in two corpora, so its interval combines theirs as "
                "independent, by adding the squares of their margins."
            )
        text = (
            f"The mean {metric_in_sentence(self.metric)} counts each of the {len(self.results)} "
            f"corpora equally. {how} It does not cover other corpora."
        )
        if self.mean in self.best:
            text += " Paired differences between systems were averaged in the same way."
        return text


def _retitled(corpus: Json) -> Json:
    """A corpus that the user has named goes by that name, and not by its published title."""
    return corpus if entry_named(corpus["name"]) else corpus | {"title": corpus["name"]}


def _gaps_below(results: CorpusResults, best: str, metric: str) -> pd.DataFrame:
    gaps: dict[str, Sequence[object]] = {}
    for pair in results.comparisons:
        if pair.metric == metric and pair.slice == "all" and _is_of_systems(pair.versus):
            for gap in (pair, pair.reversed()):
                if gap.system == best:
                    rival = gap.versus["system"]
                    gaps[rival] = (gap.difference, gap.low, gap.high, gap.significant)
    return pd.DataFrame(gaps.values(), list(gaps), [*matrix.ENDS, "significant"])


def _is_of_systems(versus: Mapping[str, str]) -> bool:
    return list(versus) == ["system"]
