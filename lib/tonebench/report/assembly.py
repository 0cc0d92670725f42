"""Putting a benchmark's panels together into a report, with its methods and provenance."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tonebench.records import Finding, Json, Record
from tonebench.report.panels import (
    Folded,
    Item,
    Panel,
    Paragraph,
    Properties,
    Report,
    ReportTable,
    Summary,
    tables_in,
)
from tonebench.wording import listing


def assemble_report(
    record: Record,
    *,
    title: str,
    verdict: str,
    protocol: str,
    caveat: str,
    panels: Sequence[Panel],
    methods: str,
    passed_checks: Sequence[str] = (),
    corpora: Sequence[Json] = (),
    provenance: Mapping[str, Json | None] | None = None,
) -> Report:
    """Make the report of a benchmark that asks several questions, with a named panel for each.

    Args:
        record: The run.
        title: The page's title.
        verdict: The main finding, in a sentence.
        protocol: What was done, in a line.
        caveat: The main reason for doubt.
        panels: Each gives a line on the first screen, and its tables go into the LaTeX.
        methods: Paragraphs for a paper.
        passed_checks: The data checks that found nothing.
        corpora: The provenance of each corpus that was used. By default, of the main one.
        provenance: What to show besides the parameters, corpora, systems and versions, by title.
    """
    corpora = corpora or [record.provenance["corpus"]]
    lossy = {finding.corpus for finding in record.findings if finding.kind == "lossy_audio"}
    if titles := [corpus["title"] for corpus in corpora if corpus["name"] in lossy]:
        protocol += f" This copy of {listing(titles)} is lossy."
    summary = Summary(verdict, protocol, findings_by_corpus(record, corpora), passed_checks, caveat)
    closing = closing_panels(record, methods, corpora, provenance or {})
    paper_tables = list(_paper_tables(title, panels))
    return Report(title, [summary], [*panels, *closing], methods, paper_tables)


def findings_by_corpus(record: Record, corpora: Sequence[Json] = ()) -> list[Finding]:
    """List each finding once. One that is not only about a main corpus names its corpora."""
    main = record.provenance.get("corpus", {})
    titles = {corpus["name"]: corpus["title"] for corpus in corpora or [main]}
    subjects: dict[Finding, list[str]] = {}
    for finding in record.findings:
        general = replace(finding, corpus="", clips=())
        subjects.setdefault(general, []).append(titles.get(finding.corpus, finding.corpus))
    findings = []
    for finding, names in subjects.items():
        if not main or set(names) != {main["title"]}:
            prefix = ", ".join(dict.fromkeys(names))
            finding = replace(finding, message=f"{prefix}: {finding.message}")
        findings.append(finding)
    return findings


def warnings_for_methods(record: Record, corpora: Sequence[Json] = ()) -> list[str]:
    """List the errors and warnings with which a methods paragraph ends."""
    findings = findings_by_corpus(record, corpora)
    return [finding.message for finding in findings if finding.severity != "info"]


def _paper_tables(title: str, panels: Sequence[Panel]) -> Iterator[ReportTable]:
    for panel in panels:
        for table in tables_in(panel.items):
            caption = f"{title}. {panel.question}"
            if table.caption:
                caption += f" {table.caption}."
            yield table._replace(caption=caption)


def closing_panels(
    record: Record, methods: str, corpora: Sequence[Json], extra: Mapping[str, Json | None]
) -> list[Panel]:
    """Make the two panels with which every report ends: its methods, and its provenance."""
    paragraphs: list[Item] = [Paragraph(text) for text in methods.split("\n\n")]
    for corpus in corpora:
        if corpus["credit"]:
            paragraphs.append(
                f"{corpus['title']}: {corpus['credit']}. Licence: {corpus['licence']}."
            )

    provenance = record.provenance
    sections = [
        ("Corpus" if "corpus" in provenance else corpora[0]["title"], corpora[0]),
        *((corpus["title"], corpus) for corpus in corpora[1:]),
        ("Split", provenance.get("split")),
        *extra.items(),
        ("Versions", provenance["versions"]),
        *provenance.get("systems", {}).items(),
    ]
    items: list[Item] = [
        f"Made on {provenance['created'][:10]} with {software_name(record)}, on "
        f"{provenance['platform']}.",
        Folded("Parameters", [Properties(record.parameters)]),
    ]
    items += [Folded(title, [Properties(values)]) for title, values in sections if values]
    return [Panel("Methods", paragraphs), Panel("Provenance", items)]


def software_name(record: Record) -> str:
    """Such as `tonebench 0.1.0`: the version that made the record."""
    return f"tonebench {record.provenance['versions']['tonebench']}"
