"""A plain line for each term of the field, which a report gives where the term first appears."""

import re
from collections.abc import Iterator, Sequence

from tonebench.report.panels import Columns, Item, Panel, Paragraph, Report, ReportTable

# Each line, by a pattern for its term. docs/glossary.md has the same lines.
TERMS = {
    r"\bUAR\b": "UAR (unweighted average recall) is the share that is right, averaged over the "
    "classes.",
    r"(?i)macro-F1": "Macro-F1 is each class's balance of precision and recall, averaged over the "
    "classes.",
    r"\bCCC\b": "CCC (concordance) is 1 where answers equal the ratings, and 0 where they are "
    "unrelated.",
    r"\bprobe\b": "A probe is a linear model on the features of a frozen encoder.",
    r"\bcascade:": "A cascade is a text model that reads a transcript and a description of the "
    "voice.",
    r"\bECE\b": "ECE (expected calibration error) is the mean gap between confidence and accuracy.",
    r"\bBrier\b": "The Brier score is the squared error of the probabilities.",
    r"\bWER\b": "WER (word error rate) is the words changed, lost or added, over the words said.",
    r"\bBLEU\b|\bMETEOR\b": "BLEU and METEOR measure how far a reply's words are the reference's.",
    r"\bFID\b": "FID is a distance between two sets of pictures, which is 0 if they are alike.",
    r"\bKL\b|\bJS\b": "KL and JS are divergences between a system's probabilities and the "
    "listeners' votes.",
    r"\b(noise|babble|overlap):-?\d": "In noise:10, babble:10 and overlap:5, the number is how "
    "many dB the speech lies above added noise, six other speakers, or one.",
    r"\bMAE\b": "MAE is the mean absolute error, in the ratings' own unit.",
}


class TermList:
    """The terms that have not been explained yet."""

    def __init__(self) -> None:
        self._remaining = dict(TERMS)

    def new_in(self, items: Sequence[Item]) -> list[str]:
        """Return one note on the terms that these items are the first to use, or else none."""
        text = " ".join(_texts(items))
        patterns = [pattern for pattern in self._remaining if re.search(pattern, text)]
        return [" ".join(map(self._remaining.pop, patterns))] if patterns else []


def explain_terms(report: Report) -> Report:
    """Add the lines to the first screen and to the panels."""
    terms = TermList()
    answers = [panel.answer for panel in report.panels]
    summaries = [
        summary._replace(terms=terms.new_in([summary.verdict, *summary.items, *answers]))
        for summary in report.summaries
    ]
    panels = [
        panel._replace(items=[*terms.new_in(panel.items), *panel.items]) for panel in report.panels
    ]
    return report._replace(summaries=summaries, panels=panels)


def _texts(items: Sequence[Item]) -> Iterator[str]:
    for item in items:
        if isinstance(item, str):
            yield item
        elif isinstance(item, Paragraph):
            yield item.text
        elif isinstance(item, ReportTable):
            yield from item.headings
            yield from (f"{row.name} {row.note}" for row in item.rows)
        elif isinstance(item, Columns | Panel):
            yield from _texts(item.items)
