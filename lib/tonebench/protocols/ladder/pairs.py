"""Transfer within each pair of corpora that shares more classes than all the corpora do."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from tonebench.corpora.alignment import AlignedCorpora
from tonebench.evaluation.fitting import Evaluation
from tonebench.evaluation.transfer import evaluate_transfer
from tonebench.records import Json, Record, combine
from tonebench.report.corpus_results import CorpusResults
from tonebench.report.formatting import percent
from tonebench.report.lookup import ScoreLookup
from tonebench.report.panels import Heading, Item
from tonebench.report.transfer import TransferMatrix


def evaluate_pairs(base: Evaluation, aligned: AlignedCorpora) -> Record:
    """Train and test both ways within each pair. Its rows have the slice `classes:FIRST+SECOND`."""
    # A pair's audit repeats what was found on the common classes, with other counts.
    reported = {(f.kind, f.corpus) for f in (*base.audit.findings, *aligned.findings)}
    records = []
    for pair in aligned.pairs:
        record = evaluate_transfer(base.systems, pair, base.seed, both_ways=True, home_slice="all")
        name = _slice_of(pair.provenance())
        sliced = replace(
            record,
            scores=record.scores.assign(slice=name),
            comparisons=record.comparisons.assign(slice=name),
            predictions=record.predictions.assign(slice=name),
            findings=[f for f in record.findings if (f.kind, f.corpus) not in reported],
        )
        records.append(sliced)
    return combine(records)


def _slice_of(pair: Json) -> str:
    return "classes:" + "+".join(corpus["name"] for corpus in pair["corpora"])


def pair_items(record: Record, aligned: Json, results: CorpusResults) -> Iterator[Item]:
    """Show each system's transfers within each pair, under the pair's classes."""
    for pair in aligned.get("pairs", []):
        name = _slice_of(pair)
        scores = _within(record.scores, name)
        comparisons = _within(record.comparisons, name)
        lookup = ScoreLookup(replace(record, scores=scores, comparisons=comparisons, tables={}))
        titles = " and ".join(corpus["title"] for corpus in pair["corpora"])
        yield Heading(f"{titles}, on all the classes that these two share")
        yield (
            f"These scores are a choice among {', '.join(pair['classes'])}. Chance is "
            f"{percent(1 / len(pair['classes']))}%, so they are not comparable with those above."
        )
        for system in results.systems:
            learns = results.learns(system)
            yield TransferMatrix(lookup, pair, system, learns=learns, home_slice="all").table()


def _within(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    return rows[rows["slice"] == name].assign(slice="all")
