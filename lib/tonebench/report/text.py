"""A report as plain text for a terminal, and its tables as LaTeX for a paper."""

from tonebench.report.panels import Report, ReportTable, Summary
from tonebench.wording import printable

_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--"}
    | {"−": "$-$", "“": "``", "”": "''"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after a row's \\ these would be its options
)


def to_terminal(report: Report) -> str:
    """Write the first screen."""
    return "\n\n".join(_first_screen(report, summary) for summary in report.summaries)


def _first_screen(report: Report, summary: Summary) -> str:
    lines = [summary.verdict, summary.protocol, ""]
    lines += [f"{finding.severity}: {finding.message}" for finding in summary.findings]
    lines += [f"ok: {check}" for check in summary.passed_checks]
    for item in summary.terminal_items:
        lines += [item] if isinstance(item, str) else _aligned(item)
    if answers := [f"{panel.name}: {panel.answer}" for panel in report.panels if panel.name]:
        lines += ["", *answers, "", summary.caveat]
    # Names come from users' files, and must not steer the terminal.
    return "\n".join(map(printable, lines))


def _aligned(table: ReportTable) -> list[str]:
    rows = [list(table.headings), *_as_text(table)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["", table.caption] if table.caption else [""]
    return lines + ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _as_text(table: ReportTable) -> list[list[str]]:
    """Write each cell on one line, with a star in place of bold."""
    rows = []
    for row in table.rows:
        texts = [row.name]
        for cell in row.cells:
            text = f"{cell.text}*" if cell.bold else cell.text
            texts.append(f"{text} ({cell.note})" if cell.note else text)
        rows.append(texts + [""] * (len(table.headings) - len(texts)))
    return rows


def to_latex(report: Report) -> str:
    """Write the tables for a paper, for booktabs."""
    return "\n".join(map(_latex_table, report.paper_tables))


def _latex_table(table: ReportTable) -> str:
    caption = table.caption
    if any(cell.bold for row in table.rows for cell in row.cells):
        caption += " A star marks a significant gap."
    alignment = "l" * table.text_columns + "c" * (len(table.headings) - table.text_columns)
    headings = [heading.replace(" %", " (%)") for heading in table.headings]
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape(caption)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _latex_row(headings),
        r"\midrule",
        *map(_latex_row, _as_text(table)),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _latex_row(cells: list[str]) -> str:
    return " & ".join(map(_escape, cells)) + r" \\"


def _escape(text: str) -> str:
    return printable(text).translate(_LATEX_ESCAPES)
