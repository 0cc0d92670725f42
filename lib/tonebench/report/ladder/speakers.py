"""Rung 1: held-out speakers, beside a random split."""

from tonebench.keys import RANDOM_SPLIT
from tonebench.report import prose
from tonebench.report.lookup import amount, gap_span, signed, with_interval
from tonebench.report.panels import Analysis, Cell, Grid, Item, Panel, Row, gap_cell, score_cell
from tonebench.report.reading import BOLD, Reading
from tonebench.report.view import heading, percent


def panel(reading: Reading) -> Panel:
    view, rows = reading.view, []
    has_random = "random_folds" in reading.provenance
    for system in reading.systems:
        cells = [score_cell(reading.score(system, metric)) for metric in view.headline]
        if has_random:
            cells.append(score_cell(reading.score(system, "uar", condition=RANDOM_SPLIT)))
            cells.append(gap_cell(reading.gap(system, "uar", "condition", condition=RANDOM_SPLIT)))
        rows.append(Row(system, cells, view.score(system).exposure))
    for name, detail, scores in view.references:
        cells = [Cell(percent(scores[metric])) for metric in view.headline]
        rows.append(Row(name, cells + [Cell("")] * 2 * has_random, detail, is_reference=True))
    headings = ["System", *map(heading, view.headline)]
    headings += ["UAR % on a random split", "Inflation"] * has_random
    note = prose.table_note(view)
    if has_random:
        note += f" A random split puts each {view.unit} in both training and test. {BOLD}"
    items: list[Item] = [
        Grid(headings, rows, note=note),
        Analysis("Classes, calibration and folds", view),
    ]
    return Panel(
        "1. New speakers", "does it work on voices it has not heard?", _answer(reading), items
    )


def _answer(reading: Reading) -> str:
    view, best = reading.view, reading.best
    own = reading.score(best, "uar")
    line = f"UAR is {with_interval(own)} {prose.tested_on(view, own)}."
    if not view.learns(best):
        return f"{line} It was not trained here, so a random split would change nothing."
    if view.unit == "clip":
        return f"{line} Add a speaker column to hold speakers out."
    if (gap := reading.gap(best, "uar", "condition", condition=RANDOM_SPLIT)) is None:
        return f"{line} There are too few clips for a random split."
    leaked = amount(reading.score(best, "uar", condition=RANDOM_SPLIT))
    return f"{line} A random split would report {leaked}: {signed(gap)} points ({gap_span(gap)})."
