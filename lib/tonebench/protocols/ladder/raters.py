"""Rung 5 for ratings: how far raters agree, and how a system does on the targets that they set."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from tonebench.about import DEMO
from tonebench.corpora.corpus import groups_of
from tonebench.corpora.targets import DEVIATION, RATERS
from tonebench.evaluation import scoring
from tonebench.evaluation.fitting import Evaluation
from tonebench.evaluation.predictions import retrained_folds
from tonebench.evaluation.rating_scores import difference_in, jackknife
from tonebench.metrics import METRICS, agreement, uncertainty
from tonebench.metrics.means import sum_by_group
from tonebench.metrics.uncertainty import Statistic
from tonebench.records import Record, ScoreRow, combine, comparison_table, score_table
from tonebench.report.formatting import BOLD_NOTE, format_score, format_value, gap_cell, score_cell
from tonebench.report.lookup import ScoreLookup
from tonebench.report.panels import Cell, Panel, ReportTable, Row

AGAINST_RATERS = "target:raters"  # the condition of scores against the other raters' mean
RATER = "(one rater)"  # the reference, as it is named among the systems


def rater_agreement(base: Evaluation) -> Record:
    """Score a held-out rater and each system against the others' mean, for each target."""
    clips = base.audit.tested_clips()
    records = []
    for target in base.audit.corpus.targets:
        if pd.api.types.is_float_dtype(clips.get(target + RATERS)):
            shared = clips[(clips[target + RATERS] > 1) & clips[target].notna()]
            if len(shared):
                records.append(_score_target(base, target, shared))
    return combine(records)


def _score_target(base: Evaluation, target: str, clips: pd.DataFrame) -> Record:
    centre = clips[target].mean()
    raters = agreement.Raters(
        number=clips[target + RATERS].to_numpy(),
        mean=clips[target].to_numpy() - centre,
        deviation=clips[target + DEVIATION].to_numpy(),
    )
    groups = groups_of(clips)
    sizes = sum_by_group(np.ones(len(clips)), groups)

    def score(metric: str, statistic: Statistic, terms: np.ndarray, folds: int = 1) -> ScoreRow:
        estimate = jackknife(statistic, sum_by_group(terms, groups), sizes, folds)
        value, low, high = map(float, uncertainty.bounded_interval(estimate, (-1, 1)))
        numbers = {"value": value, "low": low, "high": high}
        return {"metric": metric, "n": len(clips), "groups": groups.nunique(), **numbers}

    def fields_of(rows: pd.DataFrame) -> ScoreRow:
        fields = scoring.shared_fields(rows, base.grouped_by)
        return fields | {"class": target, "condition": AGAINST_RATERS}

    ccc = METRICS["ccc"]
    reference = fields_of(base.predictions) | {"system": RATER, "exposure": "undeclared"}
    one_rater = agreement.held_out_rater(raters)
    alpha = score("krippendorff_alpha", agreement.interval_alpha, agreement.spread_summary(raters))
    scores = [reference | alpha | {"condition": "none"}, reference | score("ccc", ccc, one_rater)]
    gaps = []
    for system in base.systems:
        rows = base.predictions_of(system.name)
        answers = rows.set_index("id")[target][clips["id"]]
        y_pred = answers.fillna(answers.mean()).to_numpy() - centre
        terms = agreement.against_other_raters(raters, y_pred)
        folds = retrained_folds(rows)
        scores.append(fields_of(rows) | score("ccc", ccc, terms, folds))

        both = np.stack([terms, one_rater], axis=1)
        estimate = jackknife(difference_in(ccc), sum_by_group(both, groups), sizes, folds)
        clip_error = float(jackknife(difference_in(ccc), both, np.ones(len(both))).error)
        gap = uncertainty.paired_test(estimate, clip_error, len(base.systems), limit=2).as_row()
        gaps.append(fields_of(rows) | gap | {"metric": "ccc", "versus": {"system": RATER}})
    is_demo = "path" in clips and Path(clips["path"].iloc[0]).is_relative_to(DEMO)
    provenance = {"votes_simulated": True} if is_demo else {}
    return Record(
        scores=score_table(scores), comparisons=comparison_table(gaps), provenance=provenance
    )


def panel(scores: ScoreLookup, systems: list[str]) -> Panel:
    """Show the raters' agreement, and each system against them."""
    name = "5. Raters"
    question = "how far do people agree, and where does it stand?"
    alpha = scores.get(RATER, "krippendorff_alpha")
    rater = scores.get(RATER, "ccc", condition=AGAINST_RATERS)
    best = scores.get(systems[0], "ccc", condition=AGAINST_RATERS)
    if not (alpha and rater and best):
        answer = "Not measured. Supply each rater's ratings, in a column or a row for each."
        return Panel(question, [], name, answer)
    answer = (
        f"Krippendorff's alpha is {format_score(alpha)}. Against the other raters' mean, one rater "
        f"has a CCC of {format_value(rater)}, and the system {format_value(best)}."
    )
    if "votes_simulated" in scores.provenance:
        answer = f"The raters are simulated. {answer}"
    note = (
        "Alpha is 1 where raters always agree, and 0 at chance. Each rater is held out in turn, "
        "and the mean of the rest is the target. One rater is a reference and not a bound: a "
        f"system that learns from many can come closer to their mean. {BOLD_NOTE}"
    )
    table = ReportTable(["", "CCC", "Against a rater"], list(_rows(scores, systems)))
    return Panel(question, [note, table], name, answer)


def _rows(scores: ScoreLookup, systems: list[str]) -> Iterator[Row]:
    rater = score_cell(scores.get(RATER, "ccc", condition=AGAINST_RATERS))
    yield Row("One rater", [rater, Cell("")], "held out from the others", is_reference=True)
    for system in systems:
        score = scores.get(system, "ccc", condition=AGAINST_RATERS)
        gap = scores.gap(system, "ccc", "system", condition=AGAINST_RATERS)
        yield Row(system, [score_cell(score), gap_cell(gap)])
