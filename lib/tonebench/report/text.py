"""A report as plain text for a terminal, and its tables as LaTeX for a paper."""

from collections.abc import Iterator

from tonebench.report.panels import Cell, Report, ReportTable, Summary
from tonebench.wording import printable

_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--"}
    | {"−": "$-$", "±": r"$\pm$", "“": "``", "”": "''", "†": r"$^\dagger$"}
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
        texts = [f"{row.name} ({row.note})" if row.note and table.bold_is_best else row.name]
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
    if table.bold_is_best:
        size = [r"\small", r"\setlength{\tabcolsep}{4pt}"]
        rows = list(_stacked_rows(table))
    else:
        size = []
        rows = list(map(_latex_row, _as_text(table)))
        if any(cell.bold for row in table.rows for cell in row.cells):
            caption += " A star marks a significant gap."
    alignment = "l" * table.text_columns + "c" * (len(table.headings) - table.text_columns)
    headings = [heading.replace(" %", " (%)") for heading in table.headings]
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape(caption)}}}",
        *size,
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _latex_row(headings),
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _stacked_rows(table: ReportTable) -> Iterator[str]:
    """Put each note, such as an interval, under its score, so that more columns fit on a page."""
    for row in table.rows:
        if row.is_reference:
            yield r"\midrule"
        yield " & ".join([_escape(row.name), *map(_marked, row.cells)]) + r" \\"
        notes = [row.note, *(cell.note for cell in row.cells)]
        if any(notes):
            small = [rf"{{\scriptsize {_escape(note)}}}" if note else "" for note in notes]
            yield " & ".join(small) + r" \\[2pt]"


def _marked(cell: Cell) -> str:
    return rf"\textbf{{{_escape(cell.text)}}}" if cell.bold else _escape(cell.text)


def _latex_row(cells: list[str]) -> str:
    return " & ".join(map(_escape, cells)) + r" \\"


def _escape(text: str) -> str:
    return printable(text).translate(_LATEX_ESCAPES)
