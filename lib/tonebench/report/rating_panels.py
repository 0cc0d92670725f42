"""The panels that analyse predicted ratings, for one target at a time."""

from collections.abc import Iterator
from functools import partial

from tonebench.corpora.targets import target_key
from tonebench.evaluation.rating_tables import RATED
from tonebench.metrics import metrics_for
from tonebench.report import rating_figures
from tonebench.report.corpus_results import CorpusResults
from tonebench.report.formatting import interval_cell, metric_heading
from tonebench.report.headline import baseline_rows
from tonebench.report.panels import Cell, Columns, Panel, Plot, ReportTable, Row


def ratings_panel(results: CorpusResults) -> Iterator[Panel]:
    """Every metric, and each system's answers against the ratings."""
    metrics = [m.name for m in metrics_for("ratings") if results.systems_with(m.name)]
    rows = []
    for system in results.systems:
        rows.append(Row(system, [interval_cell(results.get(system, name)) for name in metrics]))
    rows += baseline_rows(results.baselines, metrics)
    table = ReportTable(["System", *map(metric_heading, metrics)], rows)

    plots = []
    cells = results.record.tables["ratings"]
    for system in results.systems:
        own = cells[cells["system"] == system]
        draw = partial(rating_figures.against_ratings, cells=own, target=results.target)
        plots.append(Plot(draw, f"The {results.target} of {system} against the ratings", system))
    note = (
        "Larger dots hold more clips, and on the dashed line the answer equals the rating. A "
        "system can correlate with the ratings by recognising voices, so the within-speaker r "
        "takes each speaker's mean from both sides first. Lower is better for MAE and RMSE."
    )
    yield Panel("How close are the answers to the ratings?", [note, table, Columns(plots)])


def plane_panel(results: CorpusResults) -> Iterator[Panel]:
    """Valence against arousal, as rated and by each system. It is drawn once, with valence."""
    table = results.record.tables.get("plane")
    if table is None:
        return
    plots = []
    limits = rating_figures.plane_limits(table)
    for system in (RATED, *results.systems):
        draw = partial(rating_figures.plane, cells=table[table["system"] == system], limits=limits)
        name = "The ratings" if system == RATED else system
        plots.append(Plot(draw, f"{name}: the clips over valence and arousal", name))
    is_drawn = target_key(results.target) == "valence"
    yield Panel("Does it cover the arousal-valence plane?", [Columns(plots)] if is_drawn else [])


def speaker_errors_plot(results: CorpusResults) -> Plot:
    """Each system's mean error for each speaker."""
    speakers = results.record.tables["speakers"]
    draw = partial(rating_figures.speaker_errors, speakers=speakers, systems=results.systems)
    return Plot(draw, f"Each system's mean error in {results.target} for each speaker")


def targets_table(results: CorpusResults) -> ReportTable:
    """Each target's clips, and how its ratings are spread."""
    headings = {"clips": "Clips", "mean": "Mean", "sd": "SD", "min": "Lowest", "max": "Highest"}
    rows = []
    for row in results.rows("classes"):
        numbers = [Cell(f"{row[column]:,.4g}") for column in list(headings)[1:]]
        rows.append(Row(row["class"], [Cell(f"{row['clips']:,}"), *numbers]))
    return ReportTable(["Rating", *headings.values()], rows)
