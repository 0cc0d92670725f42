"""Rung 4: systems trained on clean speech, tested on degraded speech."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from tonebench.cache import hash_of
from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import grouped_by, groups_of
from tonebench.corpora.degradation import Degradation
from tonebench.errors import InputError
from tonebench.evaluation.comparison import compare_paired
from tonebench.evaluation.scoring import calibration_figures, confidence_figures, overall, tabulate
from tonebench.keys import SAMPLED
from tonebench.metrics.outcomes import Figure, Outcomes
from tonebench.progress import say
from tonebench.protocols.ladder.speakers import Base
from tonebench.protocols.leaderboard.checks import missing
from tonebench.protocols.part import Part, joined
from tonebench.records import Finding, comparison_table
from tonebench.systems.predictions import stacked
from tonebench.systems.system import System
from tonebench.wording import count


@dataclass(frozen=True, eq=False, repr=False)
class Degraded:
    clips: dict[Degradation, pd.DataFrame]
    sample: Finding | None  # says so, if only some speakers are used

    def __repr__(self) -> str:
        return "\n".join([*map(repr, self.clips), *([self.sample.message] if self.sample else [])])


def degrade(
    checked: Audit, conditions: Sequence[Degradation], *, speakers: int | None = None, seed: int = 0
) -> Degraded:
    """Settle what is done to each test clip, of all speakers or of a seeded sample of them."""
    assert checked.split
    clips, tested, unit = checked.clips, checked.tested_clips(), grouped_by(checked.clips)
    if speakers is not None and speakers < 2:
        raise InputError(f"condition_speakers must be at least 2, not {speakers}.")
    groups = sorted(set(groups_of(tested)), key=lambda group: hash_of([seed, group]))
    chosen, sample = tested[groups_of(tested).isin(groups[:speakers])], None
    if conditions and len(chosen) < len(tested):
        message = (
            f"The conditions use a seeded sample: {speakers} of {count(len(groups), unit)}, with "
            f"{count(len(chosen), 'clip')}."
        )
        sample = Finding("conditions_sampled", "info", checked.corpus.name, message)
    sides = []
    for fold in checked.split.folds:
        trained_on = groups_of(clips[clips["id"].isin(fold.train)])
        test = clips[clips["id"].isin(fold.test)]
        sides.append(
            (chosen[chosen["id"].isin(fold.test)], test[~groups_of(test).isin(trained_on)])
        )
    return Degraded(
        {c: pd.concat(c.apply(*side, seed) for side in sides if len(side[0])) for c in conditions},
        sample,
    )


def conditions(base: Base, degraded: Degraded) -> Part:
    """Scores under each condition, the paired drop, and the share of answers that change."""
    if not degraded.clips:
        return Part()
    parts = [part for system in base.systems for part in _system(base, system, degraded)]
    described = {condition.name: condition.provenance() for condition in degraded.clips}
    findings = [degraded.sample] if degraded.sample else []
    return joined([*parts, Part(findings=findings, provenance={"conditions": described})])


def _system(base: Base, system: System, degraded: Degraded) -> Iterator[Part]:
    marks = {"slice": SAMPLED} if degraded.sample else {}
    clean = base.rows(system.name).assign(**marks)
    clean = clean[clean["id"].isin(next(iter(degraded.clips.values()))["id"])]
    classes, before = sorted(set(clean["label"])), clean.set_index("id")["prediction"].fillna("")
    figures = [overall, confidence_figures, calibration_figures]

    def changed(outcomes: Outcomes) -> Iterator[Figure]:
        rows = outcomes.rows
        differs = rows["prediction"].fillna("").to_numpy() != before[rows["id"]].to_numpy()
        yield outcomes.figure("changed_predictions", outcomes.share(differs))

    if degraded.sample:
        yield Part(tabulate(clean, classes, *base.how, figures))
    for condition, clips in degraded.clips.items():
        say(f"{system.name} under {condition.name}")
        system.prepare(clips.drop(columns="label"))
        folds = ((f, clips[clips["id"].isin(f.test["id"])]) for f in base.fitted[system.name])
        rows = stacked(fold.predict(base.audit, own) for fold, own in folds if len(own))
        rows = rows.assign(condition=condition.name, **marks)
        drops = compare_paired(rows, clean, {"condition": "none"}, len(degraded.clips))
        yield Part(
            tabulate(rows, classes, *base.how, [*figures, changed]),
            comparison_table(drops),
            rows,
            findings=[
                *missing(f"{system.name} under {condition.name}", clean["corpus"].iloc[0], rows)
            ],
        )
