"""Tables for a paper."""

from tonebench.report import prose
from tonebench.report.panels import Grid
from tonebench.report.view import View
from tonebench.wording import printable

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--"}
    | {"−": "$-$", "“": "``", "”": "''"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after a row's \\ these would be its options
)
_IN_CAPTION = (
    *("not_comparable", "speaker_overlap", "speakers_unknown", "trained_on_test"),
    *("different_clips", "label_merge", "label_drop", "legend_doubtful"),
)


def _escaped(text: str) -> str:
    return printable(text).translate(_ESCAPES)


def scores_table(view: View) -> str:
    rows = view.headline_rows()
    columns = "".join("c" if "%" in cell else "l" for cell in rows[0])
    notes = [prose.protocol(view), prose.ranking_note(view)]
    return _table(rows, columns, [*notes, *(f.message for f in view.found(*_IN_CAPTION))])


def grid_table(grid: Grid, title: str) -> str:
    rows, width = [list(grid.headings)], len(grid.headings)
    for row in grid.rows:
        cells = [c.text + "*" * c.marked + f" ({c.under})" * bool(c.under) for c in row.cells]
        rows.append([row.name, *(cells or [""] * (width - 1))])
    starred = any(cell.marked for row in grid.rows for cell in row.cells)
    notes = [
        title,
        grid.caption and f"{grid.caption}.",
        "A star marks a significant gap." * starred,
    ]
    return _table(rows, "l" + "c" * (width - 1), notes)


def _table(rows: list[list[str]], columns: str, notes: list[str]) -> str:
    rows[0] = [cell.replace(" %", " (%)") for cell in rows[0]]
    header, *body = (" & ".join(map(_escaped, row)) + r" \\" for row in rows)
    caption = " ".join(filter(None, notes))
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escaped(caption)}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
