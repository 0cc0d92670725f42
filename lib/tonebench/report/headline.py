"""The first screen of results: the table of headline scores, and its plot."""

from collections.abc import Mapping, Sequence
from functools import partial

from tonebench.corpora.pooling import SHARED_NAMES
from tonebench.metrics import METRICS
from tonebench.report import figures, sentences
from tonebench.report.corpus_results import Baseline, CorpusResults
from tonebench.report.formatting import (
    format_number,
    interval_cell,
    metric_heading,
    percent,
    score_cell,
)
from tonebench.report.panels import Cell, Columns, Plot, ReportTable, Row

# The kinds of finding without which a table would mislead.
IN_CAPTION = (
    *("not_comparable", "speaker_overlap", "speakers_unknown", "trained_on_test"),
    *("different_clips", "label_merge", "label_drop", "legend_doubtful"),
    *("speakers_partly_unknown", "unknown_speakers_left_out", "labels_doubtful"),
    *("speaker_label_confound", "shared_audio", "same_corpus", SHARED_NAMES, "class_not_shared"),
    *("exact_copies_only", "trained_on_corpus", "may_be_trained_on_corpus", "head_assumed"),
    "uses_test_audio",
    *("scale_mismatch", "scale_reversed", "scale_mapped", "scale_assumed", "ratings_doubtful"),
)


def headline_columns(results: CorpusResults, ranks: Mapping[str, str]) -> Columns:
    """Show the headline scores on the page. `ranks` is empty if systems are not ranked."""
    rows = []
    for system in results.systems:
        cells = [interval_cell(results.get(system, metric)) for metric in results.headline]
        rows.append(Row(system, cells, _system_note(results, system), rank=ranks.get(system, "")))
    rows += baseline_rows(results.baselines, results.headline)
    headings = ["Rank and system" if ranks else "System", *map(metric_heading, results.headline)]
    table = ReportTable(headings, rows, note=sentences.table_note(results))

    scores = [results.main_score(system) for system in results.systems]
    label = f"{METRICS[results.metric].title} with its 95% interval (dashed: {results.chance_name})"
    is_rate = not results.target
    draw = partial(
        figures.intervals, scores=scores, chance=results.chance, label=label, is_rate=is_rate
    )
    return Columns([table, Plot(draw, "Each system's score and interval, as in the table")])


def _system_note(results: CorpusResults, system: str) -> str:
    note = results.main_score(system).exposure
    if results.system_provenance(system).get("family") == "acoustic":
        note = f"baseline, {note}"
    coverage = results.get(system, "coverage")
    if coverage and coverage.value < 1:
        note += f"; coverage {percent(min(coverage.value, 0.999))}%"  # never rounded up to 100
    return note


def baseline_rows(baselines: Sequence[Baseline], metrics: Sequence[str]) -> list[Row]:
    """Make a reference row for each baseline, with an empty cell for a metric that it lacks."""
    rows = []
    for name, note, scores in baselines:
        cells = [Cell(format_number(scores[m], m) if m in scores else "") for m in metrics]
        rows.append(Row(name, cells, note, is_reference=True))
    return rows


def headline_table(results: CorpusResults, ranks: Mapping[str, str]) -> ReportTable:
    """Show the same scores for a terminal or a paper, with a column in place of each note."""
    metrics = list(results.headline)
    has_gaps = any(results.score(s, "coverage").value < 1 for s in results.systems_with("coverage"))
    if has_gaps:
        metrics.append("coverage")
    words = {}
    if ranks:
        words["Rank"] = [ranks[system] for system in results.systems]
    words["System"] = results.systems
    if not all(map(results.is_held_out, results.systems)):
        words["Exposure"] = [results.main_score(system).exposure for system in results.systems]

    rows = []
    for system, first, *others in zip(results.systems, *words.values(), strict=True):
        scores = [interval_cell(results.get(system, metric)) for metric in results.headline]
        if has_gaps:
            scores.append(score_cell(results.get(system, "coverage")))
        rows.append(Row(first, [*map(Cell, others), *scores]))
    if results.target:
        for row in baseline_rows(results.baselines, metrics):
            name = f"({row.note})"
            texts = [name if heading == "System" else "" for heading in words]
            rows.append(Row(texts[0], [*map(Cell, texts[1:]), *row.cells], is_reference=True))
    return ReportTable([*words, *map(metric_heading, metrics)], rows, text_columns=len(words))


def paper_table(results: CorpusResults, ranks: Mapping[str, str], note: str = "") -> ReportTable:
    """The headline table, under a caption that holds the protocol and the gravest findings."""
    caption = [sentences.protocol(results), note]
    caption += [f.message for f in results.record.findings if f.kind in IN_CAPTION]
    return headline_table(results, ranks)._replace(caption=" ".join(filter(None, caption)))
