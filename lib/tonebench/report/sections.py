"""The tables of further scores that follow the headline, on the page and in the terminal."""

from collections.abc import Sequence
from typing import NamedTuple

from tonebench.keys import KNOWN_CLASSES
from tonebench.metrics.oruk import ORUK_METRICS
from tonebench.metrics.soft import KL_FLOOR, SOFT_METRICS
from tonebench.report.view import Reference, View

_SOFT_REFERENCES = {
    "uniform": ("Uniform", "every class alike"),
    "mean": ("Mean vote", "the same for every clip"),
}


class Section(NamedTuple):
    title: str
    note: str
    metrics: Sequence[str]
    systems: Sequence[str]
    part: str = "all"
    references: Sequence[Reference] = ()


def sections(view: View) -> dict[str, Section]:
    """Those for which some system has a score."""

    def section(title: str, note: str, metrics: Sequence[str], part: str = "all") -> Section:
        return Section(title, note, metrics, view.having(metrics[0], part), part)

    found = {
        "known": section(
            "How good is each on the classes that it knows?",
            "Each row leaves out the classes that its system cannot answer. The rows have "
            "different clips and different chance levels, so they are not ranked.",
            view.headline,
            KNOWN_CLASSES,
        ),
        "ranking": section(
            "Do the scores put the right labels first?",
            "Neither figure depends on a threshold. Average precision is the mean over labels, and "
            "higher is better. Label-ranking loss is the share of a clip's pairs of a true and a "
            "false label that are in the wrong order, and lower is better.",
            ("average_precision", "label_ranking_loss"),
        ),
        "calibration": section(
            "Can the confidence be believed?",
            "A calibrated system is right as often as it is confident, and its dots lie on the "
            "dashed line; larger dots hold more clips. ECE is the mean distance from that line. "
            "Even a calibrated system has some at this sample size. Lower is better throughout.",
            ("ece", "ece_if_calibrated", "brier", "log_loss"),
        ),
        "soft": section(
            "Does it disagree as listeners do?",
            "Each clip's probabilities against the shares of its votes. Lower is better, but for "
            "the cosine. A bare label counts as certain, and a missing answer as wholly wrong. "
            f"For KL, probabilities are raised to {KL_FLOOR:g}; where many clips are at that "
            "floor, the floor decides the figure.",
            (SOFT_METRICS[0], "kl_floored", *SOFT_METRICS[1:]),
        )._replace(references=_soft_references(view)),
        "oruk": section(
            "What would oruk-bench report?",
            "It counts calm, a missing answer and any answer outside its seven classes as neutral, "
            "and averages macro-F1 over the classes in the labels or in the answers.",
            ORUK_METRICS,
        ),
    }
    return {name: section for name, section in found.items() if section.systems}


def _soft_references(view: View) -> list[Reference]:
    table = view.record.tables.get("soft_references")
    rows = [] if table is None else table.to_dict("records")
    return [Reference(*_SOFT_REFERENCES[row["reference"]], row) for row in rows]
