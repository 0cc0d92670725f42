"""The first screen of a report, as plain text."""

from tonebench.records import Finding
from tonebench.report import prose
from tonebench.report.sections import sections
from tonebench.report.view import View, heading
from tonebench.wording import printable


def summary(view: View) -> str:
    checks = prose.passed_checks(view)
    lines = opening(prose.verdict(view), prose.protocol(view), view.record.findings, checks)
    if view.systems:
        lines += _table(view.headline_rows())
    else:
        counts = view.record.tables["classes"]
        rows = [["class", "clips", f"{view.unit}s"], *counts.astype(str).to_numpy().tolist()]
        lines += _table([row[:2] for row in rows] if view.unit == "clip" else rows)
    lines += filter(None, [prose.ranking_note(view)])
    for name, section in sections(view).items() if view.is_board else ():
        if name != "oruk" or view.corpus["by_position"]:
            rows = [["System", "Clips", *map(heading, section.metrics)]]
            for system in section.systems:
                clips = view.score(system, section.metrics[0], section.part).n
                cells = [view.cell(system, metric, section.part) for metric in section.metrics]
                rows.append([system, f"{clips:,}", *cells])
            lines += ["", section.title, *_table(rows)[1:]]
    return safe(lines)


def opening(verdict: str, protocol: str, findings: list[Finding], checks: list[str]) -> list[str]:
    found = (f"{finding.severity}: {finding.message}" for finding in findings)
    return [verdict, protocol, "", *found, *(f"ok: {check}" for check in checks)]


def safe(lines: list[str]) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return "\n".join(map(printable, lines))


def _table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
