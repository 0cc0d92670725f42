"""Rung 1: held-out speakers, beside a random split that lets each voice onto both sides."""

from collections.abc import Sequence

from tonebench.corpora.audit import Audit
from tonebench.corpora.folds import Fold
from tonebench.corpora.scales import Scales
from tonebench.evaluation.comparison import compare_paired, compare_predictions
from tonebench.evaluation.fitting import (
    RANDOM_SPLIT,
    Evaluation,
    check_systems,
    declare_scales,
    fit_and_predict,
    random_folds,
)
from tonebench.evaluation.recording import record_predictions
from tonebench.evaluation.scoring import (
    confidence_scores,
    label_scores,
    score_predictions,
    score_systems,
)
from tonebench.metrics import METRICS
from tonebench.records import Record, combine, comparison_table
from tonebench.report import formatting, sentences
from tonebench.report.analysis import analysis_panels
from tonebench.report.corpus_results import CorpusResults
from tonebench.report.formatting import BOLD_NOTE, gap_cell, metric_heading, score_cell
from tonebench.report.headline import baseline_rows
from tonebench.report.lookup import ScoreLookup
from tonebench.report.panels import Cell, Folded, Item, Panel, ReportTable, Row
from tonebench.systems.system import System


def fit(
    systems: Sequence[System], checked: Audit, *, seed: int = 0, scale: Scales = None
) -> Evaluation:
    """Train each system in each fold. The later rungs test these same fits.

    Args:
        systems: What `open_systems` returns.
        checked: What `audit` returns.
        seed: The seed of every fit.
        scale: That of a finished system's answers, such as `0..1`, or NAME=0..1 for one system.

    Returns:
        The fitted models, with their `predictions` for the clean test clips.

    Example:
        ```python
        base = ladder.fit(ladder.open_systems(["acoustic"]), audit)
        ```
    """
    declare_scales(systems, scale, [checked.corpus])
    check_systems(systems, checked)
    return fit_and_predict(systems, checked, seed=seed)


def holdout(base: Evaluation) -> Record:
    """Score the held-out speakers, and measure how much higher a random split makes the scores.

    Args:
        base: What `fit` returns.

    Returns:
        The holdout's scores, and under the condition `split:random` those of the random split.

    Example:
        ```python
        holdout = ladder.holdout(base)
        holdout.table("uar", "accuracy", intervals=True)
        ```
    """
    scores = score_predictions(base.predictions, base.grouped_by, extra=[confidence_scores])
    records = [
        Record(scores=scores, comparisons=compare_predictions(base.predictions)),
        record_predictions(base.audit, base.systems, base.predictions),
    ]
    learners = [system for system in base.systems if system.learns]
    folds = random_folds(base.audit, base.seed) if learners else []
    if folds:
        records += [_score_random_split(base, system, folds) for system in learners]
    return combine(records)


def _score_random_split(base: Evaluation, system: System, folds: list[Fold]) -> Record:
    rows = fit_and_predict([system], base.audit, folds, seed=base.seed).predictions
    rows = rows.assign(condition=RANDOM_SPLIT)
    inflation = compare_paired(rows, base.predictions_of(system.name), {"condition": "none"})
    return Record(
        scores=score_systems(rows, [label_scores], base.grouped_by, classes=base.classes),
        comparisons=comparison_table(inflation),
        predictions=rows,
        provenance={"random_folds": len(folds)},
    )


def panel(scores: ScoreLookup, results: CorpusResults) -> Panel:
    """Show the holdout, which is `results`, beside the random split."""
    metric = scores.main_metric
    has_random_split = "random_folds" in scores.provenance
    headings = ["System", *map(metric_heading, results.headline)]
    note = sentences.table_note(results)
    blanks = []
    if has_random_split:
        headings += [f"{metric_heading(metric)} on a random split", "Inflation"]
        note += f" A random split puts each {results.unit} in both training and test. {BOLD_NOTE}"
        blanks = [Cell(""), Cell("")]

    rows = []
    for system in results.systems:
        cells = [score_cell(scores.get(system, name)) for name in results.headline]
        if has_random_split:
            cells.append(score_cell(scores.get(system, metric, condition=RANDOM_SPLIT)))
            cells.append(gap_cell(scores.gap(system, metric, "condition", condition=RANDOM_SPLIT)))
        rows.append(Row(system, cells, results.main_score(system).exposure))
    for row in baseline_rows(results.baselines, results.headline):
        rows.append(row._replace(cells=[*row.cells, *blanks]))

    details = "Errors and folds" if results.target else "Classes, calibration and folds"
    items: list[Item] = [
        ReportTable(headings, rows, note=note),
        Folded(details, [panel for panel in analysis_panels(results) if panel.items]),
    ]
    question = "does it work on voices it has not heard?"
    return Panel(question, items, "1. New speakers", _answer(scores, results))


def _answer(scores: ScoreLookup, results: CorpusResults) -> str:
    best = results.systems[0]
    metric = scores.main_metric
    score = scores.score(best, metric)
    tested_on = sentences.tested_on(results, score)
    line = f"{METRICS[metric].title} is {formatting.format_score(score)} {tested_on}."
    if not results.learns(best):
        return f"{line} It was not trained here, so a random split would change nothing."
    if results.unit == "clip":
        return f"{line} Add a speaker column to hold speakers out."
    gap = scores.gap(best, metric, "condition", condition=RANDOM_SPLIT)
    if gap is None:
        return f"{line} There are too few clips for a random split."
    inflated = scores.score(best, metric, condition=RANDOM_SPLIT)
    points = formatting.format_points(gap.difference, metric, "+")
    return (
        f"{line} A random split would report {formatting.format_value(inflated)}: "
        f"{points} ({formatting.format_gap_interval(gap)})."
    )
