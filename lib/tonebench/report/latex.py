"""The table of scores for a paper."""

from tonebench.report import prose
from tonebench.report.view import View
from tonebench.wording import printable

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--"}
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
    rows[0] = [cell.replace(" %", " (%)") for cell in rows[0]]
    header, *body = (" & ".join(map(_escaped, row)) + r" \\" for row in rows)
    columns = "".join("c" if "%" in cell else "l" for cell in rows[0])
    notes = [prose.protocol(view), prose.ranking_note(view)]
    caption = " ".join(filter(None, [*notes, *(f.message for f in view.found(*_IN_CAPTION))]))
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
