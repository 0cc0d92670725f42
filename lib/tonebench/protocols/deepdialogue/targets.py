"""The best system on each target, beside a probe that was trained on that target."""

from collections.abc import Iterator

import pandas as pd

from tonebench.corpora.alignment import Aligned
from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import grouped_by
from tonebench.evaluation.comparison import compare_paired, compare_recalls
from tonebench.evaluation.scoring import score_predictions
from tonebench.keys import NORMAL, RANDOM_SPLIT
from tonebench.protocols.deepdialogue.training import Trained
from tonebench.protocols.holdout import random_folds
from tonebench.protocols.part import Part, joined
from tonebench.protocols.transfer import within
from tonebench.records import comparison_table
from tonebench.systems.predictions import fit_folds, stacked
from tonebench.systems.system import System


def transfer(trained: Trained) -> Part:
    """With no training on the target, as a choice among the shared classes."""
    parts = [_transfer(trained, aligned) for aligned in trained.study.targets]
    return joined(
        [*parts, Part(provenance={"targets": [a.provenance() for a in trained.study.targets]})]
    )


def _transfer(trained: Trained, aligned: Aligned) -> Part:
    best, home, target = trained.best, trained.study.audit, aligned.corpora[1]
    away = _away(trained, aligned)
    at_home = best.predict(home, best.test[best.test["label"].isin(aligned.classes)])
    at_home = within(at_home, aligned.classes).assign(slice=f"classes:{target.corpus.name}")
    versus = {"corpus": home.corpus.name, "trained_on": None, "slice": at_home["slice"].iloc[0]}
    findings = [*aligned.findings, *best.system.findings(target, target.clips)]
    return joined(
        [
            Part(_scores(away, target, "cross-corpus"), predictions=away, findings=findings),
            Part(_scores(at_home, home, "in-distribution", sliced=False)),
            Part(comparisons=comparison_table(compare_recalls(away, at_home, versus))),
        ]
    )


def _away(trained: Trained, aligned: Aligned) -> pd.DataFrame:
    best, target = trained.best, aligned.corpora[1]
    rows = within(best.predict(target, target.clips), aligned.classes)
    source = trained.study.audit.corpus.name if best.system.learns else None
    return rows.drop(columns="fold", errors="ignore").assign(trained_on=source)


def _scores(rows: pd.DataFrame, checked: Audit, exposure: str, sliced: bool = True) -> pd.DataFrame:
    clips = checked.clips.set_index("id")
    slices = clips.filter(["intensity"] * (sliced and checked.corpus.entry is not None))
    scores = score_predictions(rows, grouped_by(checked.clips), exposure, slices)
    return scores[~scores["slice"].str.startswith("intensity:") | scores["slice"].eq(NORMAL)]


def baseline(trained: Trained, probe: System) -> Part:
    """What the target's own labels give, on its speaker folds and on random ones."""
    parts = [
        part for aligned in trained.study.targets for part in _baseline(trained, aligned, probe)
    ]
    return joined(
        [*parts, Part(provenance={"baseline": {"name": probe.name} | probe.provenance()})]
    )


def _baseline(trained: Trained, aligned: Aligned, probe: System) -> Iterator[Part]:
    target = aligned.corpora[1]
    if target.split is None:
        return
    for condition, folds in (
        ("none", target.split.folds),
        (RANDOM_SPLIT, random_folds(target, trained.seed)),
    ):
        if not folds:
            continue
        rows = stacked(
            f.predict(target) for f in fit_folds(probe, target.clips, folds, trained.seed)
        )
        rows = rows.assign(trained_on=target.corpus.name, condition=condition)
        yield Part(_scores(rows, target, "in-distribution"), predictions=rows)
        if condition == "none":
            versus = {"trained_on": target.corpus.name, "system": probe.name}
            yield Part(
                comparisons=comparison_table(
                    compare_paired(_away(trained, aligned), rows, versus, 1)
                )
            )
