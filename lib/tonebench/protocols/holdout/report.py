"""The report of a holdout, and of an audit on its own."""

import math
from collections.abc import Iterator

from tonebench.evaluation.predictions import confidence_of
from tonebench.protocols.holdout.matrix_report import describe_design, matrix_summary
from tonebench.records import Record
from tonebench.report import analysis, sentences
from tonebench.report.assembly import closing_panels, software_name
from tonebench.report.corpus_results import CorpusResults
from tonebench.report.formatting import percent
from tonebench.report.headline import headline_columns, headline_table, paper_table
from tonebench.report.listening import describe_ratings
from tonebench.report.matrix_table import CorpusMatrix
from tonebench.report.methods import cite_corpus, methods
from tonebench.report.panels import (
    Cell,
    Columns,
    Example,
    Heading,
    Item,
    Panel,
    Paragraph,
    Report,
    ReportTable,
    Row,
    Summary,
)
from tonebench.wording import count, listing


def build_report(record: Record) -> Report:
    """Turn a holdout's record into panels."""
    if "corpora" in record.provenance:
        return _matrix_report(CorpusMatrix(record))
    results = CorpusResults(record)
    if not results.systems:
        return _audit_report(results)
    summary = Summary(
        sentences.verdict(results),
        sentences.protocol(results),
        record.findings,
        sentences.passed_audit_checks(results),
        sentences.caveat(results),
        items=[headline_columns(results, ranks={})],
        terminal_items=[headline_table(results, ranks={})],
    )
    paragraph = methods(results)
    panels = [
        *analysis.analysis_panels(results),
        *_mistakes_panel(results),
        *closing_panels(record, paragraph, [results.corpus], {}),
    ]
    title = f"Emotion recognition on {results.corpus['title']}"
    return Report(title, [summary], panels, paragraph, [paper_table(results, ranks={})])


def _matrix_report(matrix: CorpusMatrix) -> Report:
    """Open with the matrix of systems by corpora, and then go through the corpora."""
    # A system's learning curves are those of all its fits, on whichever corpus.
    panels = list(analysis.training_panel(next(iter(matrix.results.values()))))
    paragraphs = []
    splits = {}
    for corpus, results in zip(matrix.corpora, matrix.results.values(), strict=True):
        panels += _corpus_panels(corpus["title"], results)
        paragraphs.append(methods(results))
        splits[f"Split of {corpus['title']}"] = results.provenance["split"]
        splits["Label scheme"] = results.provenance.get("scheme")
    paragraphs.append(f"{describe_design(matrix)} {matrix.mean_method()}".strip())
    text = "\n\n".join(paragraphs)
    panels += closing_panels(matrix.record, text, matrix.corpora, splits)
    titles = listing((corpus["title"] for corpus in matrix.corpora), limit=4)
    title = f"Emotion recognition on {titles}"
    table = matrix.paper_table(describe_design(matrix))
    return Report(title, [matrix_summary(matrix)], panels, text, [table])


def _corpus_panels(title: str, results: CorpusResults) -> Iterator[Panel]:
    yield Panel(f"{title} in detail")
    items: list[Item] = [
        Paragraph(sentences.verdict(results)),
        sentences.protocol(results),
        headline_columns(results, ranks={}),
    ]
    yield Panel("How good is each system?", items)
    yield from analysis.pairs_panel(results)
    yield from analysis.classes_panel(results)
    yield from analysis.calibration_panel(results)
    yield from analysis.slices_panel(results, results.headline)
    yield from analysis.data_panel(results)
    yield from _mistakes_panel(results)


def _mistakes_panel(results: CorpusResults) -> Iterator[Panel]:
    record = results.record
    if not record.audio:
        return
    note = f"Each system's {'largest errors' if results.target else 'most confident mistakes'}."
    corpus = results.corpus
    if corpus["credit"]:
        note += (
            f" The audio is from {corpus['title']} ({corpus['credit']}), and may be passed on only "
            f"under its licence: {corpus['licence']}."
        )
    rows = record.predictions.assign(confidence=confidence_of(record.predictions))
    rows = rows.set_index(["system", "id"])
    examples: dict[str, list[Example]] = {system: [] for system in results.systems}
    for (system, clip), mp3 in record.audio.items():
        row = rows.loc[system, clip]
        if results.target:
            title = describe_ratings(row, record.targets)
        else:
            title = f"Labelled {row['label']}, predicted {row['prediction']}"
        if not math.isnan(row["confidence"]):
            title += f" with {percent(row['confidence'])}% confidence"
        examples[system].append(Example(title, {"Clip": clip}, mp3))

    items: list[Item] = [note]
    for system, mistakes in examples.items():
        items += [Heading(system), Columns(mistakes) if mistakes else Paragraph("No mistakes.")]
    yield Panel("What do the mistakes sound like?", items)


def _audit_report(results: CorpusResults) -> Report:
    record = results.record
    severities = [finding.severity for finding in record.findings]
    errors = count(severities.count("error"), "error")
    warnings = count(severities.count("warning"), "warning")
    classes = results.rows("classes")
    clips = count(results.corpus["clips"], "readable clip")
    protocol = sentences.describe_corpus(results, clips, results.corpus["groups"], len(classes))

    headings = {"clips": "clips"}
    if results.unit != "clip":
        headings["groups"] = f"{results.unit}s"
    rows = [Row(row["class"], [Cell(str(row[column])) for column in headings]) for row in classes]
    summary = Summary(
        f"The audit found {errors} and {warnings}.",
        f"{protocol}.",
        record.findings,
        sentences.passed_audit_checks(results),
        terminal_items=[ReportTable(["class", *headings.values()], rows)],
    )
    paragraph = (
        f"We checked {cite_corpus(results)}, for unreadable, silent and duplicated audio with "
        f"{software_name(record)}."
    )
    panels = [
        *analysis.data_panel(results),
        *closing_panels(record, paragraph, [results.corpus], {}),
    ]
    return Report(f"Audit of {results.corpus['title']}", [summary], panels, paragraph)
