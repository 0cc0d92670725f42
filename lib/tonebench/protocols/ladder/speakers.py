"""Rung 1: held-out speakers, beside a random split that lets each voice onto both sides."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import grouped_by
from tonebench.corpora.folds import Fold
from tonebench.evaluation.comparison import compare_paired, compare_predictions
from tonebench.evaluation.scoring import confidence_figures, overall, score_predictions, tabulate
from tonebench.keys import RANDOM_SPLIT
from tonebench.metrics.breakdowns import breakdowns
from tonebench.protocols.holdout import random_folds, system_findings
from tonebench.protocols.part import Part, joined
from tonebench.records import comparison_table
from tonebench.systems.predictions import Fitted, fit_folds, stacked
from tonebench.systems.system import System


@dataclass(frozen=True, eq=False, repr=False)
class Base:
    """Each system in each fold, with its answers on the clean test clips."""

    audit: Audit
    systems: Sequence[System]
    fitted: dict[str, list[Fitted]]
    predictions: pd.DataFrame
    seed: int

    def __repr__(self) -> str:
        return f"<{', '.join(self.fitted)} on {self.audit.corpus.name}>"

    @property
    def how(self) -> tuple[str, str]:
        """What scores are grouped by, and their exposure unless the rows state their own."""
        return grouped_by(self.audit.clips), "in-distribution"

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.predictions["label"]))

    def rows(self, system: str) -> pd.DataFrame:
        return self.predictions[self.predictions["system"] == system]


def fit(systems: Sequence[System], checked: Audit, *, seed: int = 0) -> Base:
    """Train each system in each fold. The later rungs test these same fits."""
    assert checked.split
    for system in systems:
        system.check(checked)
    fitted = {s.name: fit_folds(s, checked.clips, checked.split.folds, seed) for s in systems}
    predictions = stacked(fold.predict(checked) for folds in fitted.values() for fold in folds)
    return Base(checked, systems, fitted, predictions, seed)


def holdout(base: Base) -> Part:
    """The holdout's scores, and how much higher a random split makes them."""
    checked, rows = base.audit, base.predictions
    parts = [
        Part(
            score_predictions(rows, *base.how, more=[confidence_figures]),
            compare_predictions(rows),
            rows,
            checked.tables() | breakdowns(rows, grouped_by(checked.clips)),
            [*checked.findings, *system_findings(base.systems, checked, rows)],
            checked.provenance(),
        )
    ]
    learners = [system for system in base.systems if system.learns]
    if learners and (folds := random_folds(checked, base.seed)):
        parts += [_leaked(base, system, folds) for system in learners]
        parts.append(Part(provenance={"random_folds": len(folds)}))
    return joined(parts)


def _leaked(base: Base, system: System, folds: list[Fold]) -> Part:
    fitted = fit_folds(system, base.audit.clips, folds, base.seed)
    rows = stacked(fold.predict(base.audit) for fold in fitted).assign(condition=RANDOM_SPLIT)
    inflation = compare_paired(rows, base.rows(system.name), {"condition": "none"}, 1)
    scores = tabulate(rows, base.classes, *base.how, [overall])
    return Part(scores, comparison_table(inflation), rows)
