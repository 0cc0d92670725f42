"""Train each system once, score it on the held-out turns, and choose one by validation."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from tonebench.corpora.corpus import grouped_by
from tonebench.evaluation.comparison import compare_predictions
from tonebench.evaluation.scoring import overall, score_predictions, tabulate
from tonebench.keys import NATURAL, VALIDATION
from tonebench.metrics.breakdowns import breakdowns
from tonebench.protocols.deepdialogue.reweighting import reweighted
from tonebench.protocols.deepdialogue.study import Study
from tonebench.protocols.holdout import system_findings
from tonebench.protocols.part import Part, joined
from tonebench.systems import saved
from tonebench.systems.predictions import Fitted, stacked
from tonebench.systems.system import System


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
    study: Study
    fitted: dict[str, Fitted]
    validated: pd.DataFrame  # the predictions for the validation clips
    seed: int

    def __repr__(self) -> str:
        return f"<{', '.join(self.fitted)}; best on validation: {self.best.system.name}>"

    @property
    def best(self) -> Fitted:
        """By accuracy, and of equals the first named."""
        right = self.validated["label"] == self.validated["prediction"]
        return self.fitted[str(right.groupby(self.validated["system"], sort=False).mean().idxmax())]


def fit(systems: Sequence[System], study: Study, *, seed: int = 0) -> Trained:
    checked, fitted = study.audit, {}
    for system in systems:
        system.check(checked)
    for system in systems:
        trained = system.fit(study.train, seed, study.validation)
        fitted[system.name] = Fitted(system, trained, "1", study.train, checked.tested_clips())
    validated = stacked(own.predict(checked, study.validation) for own in fitted.values())
    return Trained(study, fitted, validated.assign(slice=VALIDATION), seed)


def save_best(trained: Trained, out: str | os.PathLike[str] | None) -> None:
    """Into a folder that can be named wherever a system can. Without `out`, it does nothing."""
    if out is not None:
        study, seed = trained.study, trained.seed
        stored = trained.best.system.saved_files(study.train, seed, study.validation)
        saved.save(out, stored, study.heard, seed)


def held_out(trained: Trained) -> Part:
    """On the test turns: as sampled, and reweighted to the corpus's natural class balance."""
    study, checked = trained.study, trained.study.audit
    rows = stacked(own.predict(checked) for own in trained.fitted.values())
    how, classes = (grouped_by(checked.clips), "in-distribution"), study.classes
    natural = {name: study.subset.natural.get(name, 0) for name in classes}
    systems = [own.system for own in trained.fitted.values()]
    facts: dict[str, object] = {"best": trained.best.system.name, "natural": natural}
    facts |= {"official": study.subset.is_official, "validation_clips": len(study.validation)}
    tables = checked.tables() | breakdowns(rows, how[0])
    tables["folds"] = tables["folds"].assign(train_clips=len(study.train))
    return joined(
        [
            Part(
                score_predictions(rows, *how),
                compare_predictions(rows),
                rows,
                tables,
                [*checked.findings, *system_findings(systems, checked, rows)],
                checked.provenance() | {"study": facts},
            ),
            Part(tabulate(rows.assign(slice=NATURAL), classes, *how, [reweighted(natural)])),
            # Without their predictions, which `score` would take for those of test clips.
            Part(tabulate(trained.validated, classes, *how, [overall])),
        ]
    )
