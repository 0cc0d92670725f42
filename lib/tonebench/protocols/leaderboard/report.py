"""The report of a leaderboard, which ranks each corpus apart."""

from collections.abc import Iterator
from itertools import pairwise

import pandas as pd

from tonebench.metrics import metrics_for
from tonebench.metrics.ratings import WITHIN_SPEAKER
from tonebench.protocols.leaderboard.scores import KNOWN_CLASSES, ORUK_METRICS
from tonebench.records import Record
from tonebench.report import analysis, sentences
from tonebench.report.assembly import closing_panels
from tonebench.report.corpus_results import CorpusResults, results_by_corpus
from tonebench.report.formatting import (
    format_points,
    metric_heading,
    metric_in_sentence,
    score_cell,
)
from tonebench.report.headline import headline_columns, headline_table, paper_table
from tonebench.report.matrix_table import CorpusMatrix
from tonebench.report.methods import has_first_rules, methods
from tonebench.report.panels import Cell, Item, Panel, Paragraph, Report, ReportTable, Row, Summary
from tonebench.wording import count, listing

_KNOWN_QUESTION = "How good is each on the classes that it knows?"
_RANKING_QUESTION = "Do the scores put the right labels first?"
_RANKING_METRICS = ("average_precision", "label_ranking_loss")
_ORUK_QUESTION = "What would oruk-bench report?"
_CHECKS = {
    "missing_predictions": "Every clip is answered",
    "unmatched_predictions": "Every row has its clip",
    "unknown_class": "Every answer is a class",
}


def build_report(record: Record) -> Report:
    """Turn a leaderboard's record into panels."""
    corpora = list(results_by_corpus(record).values())
    several = len(corpora) > 1
    summaries = []
    panels = []
    paragraphs = []
    paper_tables = []
    for results in corpora:
        title = results.corpus["title"]
        summaries.append(_summary(results, heading=title if several else ""))
        paragraphs.append(methods(results))
        paper_tables.append(paper_table(results, _ranks(results), _ranking_note(results)))
        if several:
            panels.append(Panel(f"{title} in detail"))
        panels += _panels(results)
        scheme = {"Label scheme": results.provenance["scheme"]}
        panels += closing_panels(results.record, paragraphs[-1], [results.corpus], scheme)

    kind = "Leaderboard" if any(map(_ranks, corpora)) else "Scores"
    titles = listing((results.corpus["title"] for results in corpora), limit=4)
    note = ""
    if several:
        note = (
            "Each corpus has a ranking of its own. Scores on different corpora are not comparable, "
            "so their mean only orders the systems."
        )
        paper_tables = [CorpusMatrix(record).paper_table()]
    return Report(
        f"{kind} on {titles}", summaries, panels, "\n\n".join(paragraphs), paper_tables, note
    )


def _summary(results: CorpusResults, heading: str) -> Summary:
    ranks = _ranks(results)
    verdict = sentences.verdict(results)
    if ranks and len(results.ranks) < 2:
        verdict = "These systems answer different clips, so they are not ranked."
    items: list[Item] = [headline_columns(results, ranks)]
    terminal_items: list[ReportTable | str] = [headline_table(results, ranks)]
    if note := _ranking_note(results):
        items.append(Paragraph(note))
        terminal_items.append(note)
    terminal_items += _terminal_tables(results)
    checks = dict(_CHECKS)
    if results.target:
        del checks["unknown_class"]
    return Summary(
        verdict,
        sentences.protocol(results),
        results.record.findings,
        [text for kind, text in checks.items() if not results.has_finding(kind)],
        sentences.caveat(results),
        heading,
        items,
        terminal_items,
    )


def _ranks(results: CorpusResults) -> dict[str, str]:
    """Write each system's rank, such as 1, or 2= where it is shared. A lone system has none."""
    if len(results.systems) < 2:
        return {}
    ranks = dict.fromkeys(results.systems, "–")
    places = [row["rank"] for row in results.ranks.values()]
    if len(places) > 1:
        for system, place in zip(results.ranks, places, strict=True):
            ranks[system] = f"{place}=" if places.count(place) > 1 else f"{place}"
    return ranks


def _ranking_note(results: CorpusResults) -> str:
    rows = list(results.ranks.values())
    if len(rows) < 2:
        return ""
    note = f"Ranked by {metric_in_sentence(results.metric)}."
    if len({row["rank"] for row in rows}) < len(rows):
        is_chained = has_first_rules(results.provenance)
        note += _chained_ranks_note(results) if is_chained else _ranks_note(results)
    gap = rows[0]["detectable_gap"]
    if pd.notna(gap):
        points = format_points(gap if results.target else min(gap, 1), results.metric)
        note += f" The smallest gap that these data would reliably detect is about {points}."
    return note


def _ranks_note(results: CorpusResults) -> str:
    note = " A rank marked = is shared: none of its systems is significantly better than another."
    for above, row in pairwise(results.ranks.values()):
        if above["rank"] != row["rank"] and above["system"] not in row["beaten_by"]:
            return note + (
                f" Neighbours in two ranks can be close too: {row['system']} is significantly "
                f"below {listing(row['beaten_by'], limit=3)}, but not below {above['system']}."
            )
    return note


def _chained_ranks_note(results: CorpusResults) -> str:
    """Explain a stored run's ranks, in which each system was set only against the one above."""
    note = " A rank marked = is shared: the gap to the next system is not significant."
    for row in results.ranks.values():
        better = [name for name in row["beaten_by"] if results.ranks[name]["rank"] == row["rank"]]
        if better:
            return f"{note} {row['system']} is still significantly below {listing(better, 3)}."
    return note


def _panels(results: CorpusResults) -> Iterator[Panel]:
    yield from analysis.pairs_panel(results)
    yield from analysis.training_panel(results)
    yield from _known_classes_panel(results)
    if results.systems_with(_RANKING_METRICS[0]):
        note = (
            "Neither figure depends on a threshold. Average precision is the mean over labels, and "
            "higher is better. Label-ranking loss is the share of a clip's pairs of a true and a "
            "false label that are in the wrong order, and lower is better."
        )
        table = analysis.systems_table(results, results.systems, _RANKING_METRICS)
        yield Panel(_RANKING_QUESTION, [note, table])
    yield from analysis.classes_panel(results)
    yield from analysis.calibration_panel(results)
    if votes := analysis.votes_table(results, results.systems):
        yield Panel(analysis.VOTES_QUESTION, [analysis.VOTES_NOTE, votes])

    sliced = list(results.headline)
    if _is_oruk_bench(results):
        sliced.append("oruk_macro_f1")
    yield from analysis.slices_panel(results, sliced, left_out=[KNOWN_CLASSES])
    if results.systems_with(ORUK_METRICS[0]):
        note = (
            "It counts calm, a missing answer and any answer outside its seven classes as neutral, "
            "and averages macro-F1 over the classes in the labels or in the answers."
        )
        table = analysis.systems_table(results, results.systems, ORUK_METRICS)
        yield Panel(_ORUK_QUESTION, [note, table])
    yield from analysis.data_panel(results)


def _is_oruk_bench(results: CorpusResults) -> bool:
    """Whether the clips are known by position, as oruk-bench's are, and have its scores."""
    return results.corpus["by_position"] and bool(results.systems_with(ORUK_METRICS[0]))


def _known_classes_panel(results: CorpusResults) -> Iterator[Panel]:
    rows = []
    for system in results.systems_with(results.metric, KNOWN_CLASSES):
        scores = [results.score(system, m, slice=KNOWN_CLASSES) for m in results.headline]
        classes = ", ".join(results.system_provenance(system)["classes"])
        rows.append(
            Row(system, list(map(score_cell, scores)), f"{count(scores[0].n, 'clip')}: {classes}")
        )
    if rows:
        note = (
            "Each row leaves out the classes that its system cannot answer. The rows have "
            "different clips and different chance levels, so they are not ranked."
        )
        table = ReportTable(["System", *map(metric_heading, results.headline)], rows)
        yield Panel(_KNOWN_QUESTION, [note, table])


def _terminal_tables(results: CorpusResults) -> Iterator[ReportTable]:
    """`tonebench score` often writes no page, so the terminal has the further scores too."""
    proper_scores = [metric.name for metric in metrics_for("probabilities")]
    tables = [
        (_KNOWN_QUESTION, results.headline, KNOWN_CLASSES),
        (_RANKING_QUESTION, list(_RANKING_METRICS), "all"),
        (analysis.CALIBRATION_QUESTION, ["ece", "ece_if_calibrated", *proper_scores], "all"),
        (analysis.VOTES_QUESTION, analysis.vote_metrics(), "all"),
    ]
    if results.target:
        tables.append(("(further scores)", ["rmse", "spearman", WITHIN_SPEAKER], "all"))
    if _is_oruk_bench(results):
        tables.append((_ORUK_QUESTION, list(ORUK_METRICS), "all"))
    for question, metrics, part in tables:
        rows = []
        for system in results.systems_with(metrics[0], part):
            clips = Cell(f"{results.score(system, metrics[0], slice=part).n:,}")
            scores = [score_cell(results.get(system, metric, slice=part)) for metric in metrics]
            rows.append(Row(system, [clips, *scores]))
        if rows:
            yield ReportTable(["System", "Clips", *map(metric_heading, metrics)], rows, question)
