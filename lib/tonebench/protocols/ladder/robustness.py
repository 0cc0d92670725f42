"""Rung 4: the holdout's fits, tested on degraded speech."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from tonebench.cache import hash_of
from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import grouped_by, groups_of
from tonebench.corpora.degradation import Degradation
from tonebench.errors import InputError
from tonebench.evaluation import scoring
from tonebench.evaluation.checks import missing_predictions
from tonebench.evaluation.comparison import compare_paired
from tonebench.evaluation.fitting import Evaluation
from tonebench.evaluation.predictions import classes_of
from tonebench.evaluation.scorer import Scorer
from tonebench.metrics import METRICS, declare
from tonebench.progress import say
from tonebench.records import Finding, Json, Record, ScoreRow, combine, comparison_table
from tonebench.report import figures
from tonebench.report.formatting import (
    BOLD_NOTE,
    format_size,
    format_value,
    gap_cell,
    metric_heading,
    score_cell,
)
from tonebench.report.lookup import ScoreLookup
from tonebench.report.panels import Columns, Heading, Item, Plot, ReportTable, Row
from tonebench.systems.system import System
from tonebench.wording import count, listing

SAMPLED = "speakers:sampled"  # the slice of the scores, if only some speakers are degraded
_TRAINED_ON = "conditions_trained_on"  # in the provenance, by system
_FURTHER_COLUMNS = {
    "changed_predictions": "Answers changed %",
    "accuracy": "Accuracy %",
    "mean_confidence": "Confidence %",
}
_FURTHER_RATING_COLUMNS = {"pearson": "Pearson's r", "mae": "MAE"}

declare("changed_predictions", "Answers changed", higher_is_better=False)


@dataclass(frozen=True, eq=False, repr=False)
class DegradedClips:
    """The test clips under each condition."""

    clips: dict[Degradation, pd.DataFrame]
    sample: Finding | None  # says so, if only some speakers are used

    def __repr__(self) -> str:
        lines = [repr(condition) for condition in self.clips]
        if self.sample:
            lines.append(self.sample.message)
        return "\n".join(lines)


def degrade(
    checked: Audit, conditions: Sequence[Degradation], *, speakers: int | None = None, seed: int = 0
) -> DegradedClips:
    """Settle what is done to each test clip. Its audio is rendered only when a system needs it.

    Args:
        checked: What `audit` returns.
        conditions: What `open_conditions` returns.
        speakers: To save time, degrade only a seeded sample of this many speakers.
        seed: The seed of that sample, and of each clip's noise.

    Returns:
        The test clips under each condition.

    Example:
        ```python
        degraded = ladder.degrade(audit, ladder.open_conditions(["noise:10"]), speakers=6)
        ```
    """
    if speakers is not None and speakers < 2:
        raise InputError(f"condition_speakers must be at least 2, not {speakers}.")
    tested = checked.tested_clips()
    groups = sorted(set(groups_of(tested)), key=lambda group: hash_of([seed, group]))
    chosen = tested[groups_of(tested).isin(groups[:speakers])]
    sample = None
    if conditions and len(chosen) < len(tested):
        message = (
            f"The conditions use a seeded sample: {speakers} of "
            f"{count(len(groups), grouped_by(checked.clips))}, with {count(len(chosen), 'clip')}."
        )
        sample = Finding("conditions_sampled", "info", checked.corpus.name, message)
    clips = {condition: _apply(condition, checked, chosen, seed) for condition in conditions}
    return DegradedClips(clips, sample)


def _apply(condition: Degradation, audit: Audit, chosen: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Degrade the chosen clips. Any interfering speaker is one that their fold never trains on."""
    assert audit.split
    tables = []
    for fold in audit.split.folds:
        train = audit.clips[audit.clips["id"].isin(fold.train)]
        test = audit.clips[audit.clips["id"].isin(fold.test)]
        talkers = test[~groups_of(test).isin(groups_of(train))]
        clips = chosen[chosen["id"].isin(fold.test)]
        if len(clips):
            tables.append(condition.apply(clips, talkers, seed))
    return pd.concat(tables)


def conditions(base: Evaluation, degraded: DegradedClips) -> Record:
    """Test the holdout's fits on the degraded clips.

    Args:
        base: What `fit` returns.
        degraded: What `degrade` returns.

    Returns:
        The scores under each condition, the paired drop, and the share of predictions that change.

    Example:
        ```python
        ladder.conditions(base, degraded).table("uar", "changed_predictions", intervals=True)
        ```
    """
    if not degraded.clips:
        return Record()
    records: list[Record] = []
    for system in base.systems:
        records += _test_system(base, system, degraded)
    described = {condition.name: condition.provenance() for condition in degraded.clips}
    findings = [degraded.sample] if degraded.sample else []
    provenance: Json = {"conditions": described}
    for system in base.systems:
        if names := _trained_conditions(system, degraded):
            provenance.setdefault(_TRAINED_ON, {})[system.name] = names
            message = (
                f"{system.name} was trained on degradations of the kind of {listing(names)}, so "
                "those scores do not show how it meets a new kind."
            )
            corpus = base.audit.corpus.name
            findings.append(Finding("condition_trained_on", "info", corpus, message))
    return combine([*records, Record(findings=findings, provenance=provenance)])


def _trained_conditions(system: System, degraded: DegradedClips) -> list[str]:
    """Name the conditions that have a step of a kind that the system was trained on."""
    kinds = system.provenance().get("trained_conditions", [])
    assert isinstance(kinds, list)
    return [
        degradation.name
        for degradation in degraded.clips
        if any(step.kind in kinds for step in degradation.condition.steps)
    ]


def _test_system(base: Evaluation, system: System, degraded: DegradedClips) -> Iterator[Record]:
    slice_column = {"slice": SAMPLED} if degraded.sample else {}
    ids = next(iter(degraded.clips.values()))["id"]  # the same under every condition
    clean = base.predictions_of(system.name).assign(**slice_column)
    clean = clean[clean["id"].isin(ids)]

    def changed_scores(scorer: Scorer) -> Iterator[ScoreRow]:
        before = clean.set_index("id")["prediction"].fillna("")[scorer.rows["id"]].to_numpy()
        after = scorer.rows["prediction"].fillna("").to_numpy()
        yield scorer.share("changed_predictions", after != before)

    score = partial(scoring.score_systems, grouped_by=base.grouped_by, classes=classes_of(clean))
    functions = [scoring.label_scores, scoring.confidence_scores, scoring.calibration_scores]
    if degraded.sample:
        yield Record(scores=score(clean, functions))
    for condition, clips in degraded.clips.items():
        subject = f"{system.name} under {condition.name}"
        say(subject)
        rows = base.predict_versions(system, clips).assign(condition=condition.name, **slice_column)
        drops = compare_paired(rows, clean, {"condition": "none"}, tests=len(degraded.clips))
        yield Record(
            scores=score(rows, [*functions, changed_scores]),
            comparisons=comparison_table(drops),
            predictions=rows,
            findings=list(missing_predictions(subject, base.audit.corpus.name, rows)),
        )


def answer(scores: ScoreLookup, system: str) -> str:
    """Say what the worst condition does to a system."""
    names = scores.provenance.get("conditions")
    if not names:
        return "Degraded speech: not measured. Supply conditions, such as noise:10."
    subset = _slice(scores)
    metric = scores.main_metric
    degraded = {name: scores.score(system, metric, condition=name, slice=subset) for name in names}
    worst = min(degraded, key=lambda name: degraded[name].value)
    line = worst
    if len(names) > 1:
        line = f"The worst of {count(len(names), 'condition')}, {worst},"
    clean = scores.score(system, metric, slice=subset)
    title = METRICS[metric].title
    line += f" takes {title} from {format_value(clean)} to {format_value(degraded[worst])}"
    if confidence := scores.get(system, "mean_confidence", condition=worst, slice=subset):
        line += f", with {format_value(confidence)} confidence"
    if subset == SAMPLED:
        line += f" (on a sample of {format_size(degraded[worst])})"
    if _was_trained_on(scores, system, worst):
        line += ", although that kind was trained on"
    drop = scores.gap(system, metric, "condition", condition=worst, slice=subset)
    return f"{line}." if drop and drop.significant else f"{line}; the gap is not significant."


def items(scores: ScoreLookup, systems: list[str]) -> Iterator[Item]:
    """Show each system under each condition."""
    if not scores.provenance.get("conditions"):
        return
    yield Heading("Tested on degraded speech")
    note = (
        "Each change in UAR is against the same clips, clean. A system that is more confident than "
        f"right gives no sign that it is failing. {BOLD_NOTE} For scale, audEERING's ser-tests "
        "pass a model whose UAR falls by at most 5 points, with at most 10% of answers changed, "
        "under noise at 20 dB, and with at most 5% changed by a gain of 1 to 2 dB."
    )
    if scores.target:
        note = (
            "Each change in CCC is against the same clips, clean. Where CCC falls and Pearson's r "
            f"does not, the condition has shifted the answers. {BOLD_NOTE}"
        )
    yield " ".join([*sample_notes(scores), note])
    yield Columns([_plot(scores, system) for system in systems])
    for system in systems:
        yield _table(scores, system, with_descriptions=system == systems[0])


def sample_notes(scores: ScoreLookup) -> list[str]:
    """Return the sentence that says that only some speakers were degraded, if that is so."""
    return [f.message for f in scores.record.findings if f.kind == "conditions_sampled"]


def _was_trained_on(scores: ScoreLookup, system: str, condition: str) -> bool:
    return condition in scores.provenance.get(_TRAINED_ON, {}).get(system, ())


def _slice(scores: ScoreLookup) -> str:
    return SAMPLED if scores.has_finding("conditions_sampled") else "all"


def _plot(scores: ScoreLookup, system: str) -> Plot:
    names = list(scores.provenance["conditions"])
    get = partial(scores.get, system, slice=_slice(scores))
    series = {}
    for metric in ("ccc", "pearson") if scores.target else ("accuracy", "mean_confidence"):
        points = [get(metric, condition=name) for name in ("none", *names)]
        if any(points):
            series[METRICS[metric].title] = points
    draw = partial(
        figures.dots,
        names=["clean", *names],
        series=series,
        label="With 95% intervals",
        is_rate=not scores.target,
    )
    shown = "CCC and correlation" if scores.target else "Accuracy and confidence"
    return Plot(draw, f"{shown} of {system} in each condition", system)


def _table(scores: ScoreLookup, system: str, with_descriptions: bool) -> ReportTable:
    described = scores.provenance["conditions"]
    metric = scores.main_metric
    others = _FURTHER_RATING_COLUMNS if scores.target else _FURTHER_COLUMNS
    rows = []
    for name in ("none", *described):
        key = {"condition": name, "slice": _slice(scores)}
        cells = [
            score_cell(scores.get(system, metric, **key)),
            gap_cell(scores.gap(system, metric, "condition", **key)),
            *(score_cell(scores.get(system, other, **key)) for other in others),
        ]
        if name in described:
            note = described[name]["description"] if with_descriptions else ""
            if _was_trained_on(scores, system, name):
                note = "; ".join(filter(None, [note, "this kind was trained on"]))
            rows.append(Row(name, cells, note))
        else:
            rows.append(Row("clean", cells))
    headings = ["Condition", metric_heading(metric), "Change", *others.values()]
    return ReportTable(headings, rows, system)
