"""The panels that analyse results: pairs, classes, calibration and slices.

Each function yields its panel, or nothing if no system has the scores for it.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from tonebench.metrics import metrics_for
from tonebench.metrics.soft import KL_FLOOR
from tonebench.report import figure_data, figures, rating_panels, sentences
from tonebench.report.corpus_results import Baseline, CorpusResults
from tonebench.report.formatting import (
    format_size,
    interval_cell,
    metric_heading,
    percent,
    score_cell,
)
from tonebench.report.headline import baseline_rows
from tonebench.report.lookup import ScoreLookup
from tonebench.report.panels import (
    Cell,
    Columns,
    Folded,
    Item,
    Panel,
    Paragraph,
    Plot,
    ReportTable,
    Row,
)
from tonebench.wording import count

CALIBRATION_QUESTION = "Can the confidence be believed?"
VOTES_QUESTION = "Does it disagree as listeners do?"
VOTES_NOTE = (
    "Each clip's probabilities against the shares of its votes. Lower is better, but for the "
    "cosine. A bare label counts as certain, and a missing answer as wholly wrong. For KL, "
    f"probabilities are raised to {KL_FLOOR:g}; where many clips are at that floor, the floor "
    "decides the figure."
)
_VOTE_BASELINES = {
    "uniform": ("Uniform", "every class alike"),
    "mean": ("Mean vote", "the same for every clip"),
}
_MAX_LISTED_PAIRS = 6
_MAX_DRAWN_CLASSES = 20  # past this, a confusion matrix cannot be read
_MAX_SYSTEMS_BY_SPEAKER = 3  # with more, the dots of neighbouring speakers would mingle


def analysis_panels(results: CorpusResults) -> list[Panel]:
    """Make all the panels of a holdout, in their order."""
    return [
        *pairs_panel(results),
        *training_panel(results),
        *classes_panel(results),
        *calibration_panel(results),
        *slices_panel(results, results.headline),
        *data_panel(results),
    ]


def pairs_panel(results: CorpusResults) -> Iterator[Panel]:
    """Each pair of systems; or if there are many, each system against the next."""
    pairs = {frozenset([pair.system, pair.versus["system"]]): pair for pair in results.pairs}
    if not pairs:
        return
    items: list[Item] = [Paragraph(sentences.comparison(pair)) for pair in pairs.values()]
    if len(pairs) > _MAX_LISTED_PAIRS:
        neighbours = map(frozenset, pairwise(results.ranks or results.systems))
        every_pair = Folded(f"All {len(pairs)} pairs", items)
        items = [Paragraph(sentences.comparison(pairs[names])) for names in neighbours]
        items.append(every_pair)

    note = (
        f"Both sides are scored on the same clips, and differences are tested over {results.unit}s."
    )
    if len(pairs) > 1:
        note += f" Intervals and p-values are corrected for the {len(pairs)} pairs."
    if not all(pair.significant for pair in pairs.values()):
        note += (
            " A gap that cannot be separated may still be real: its interval shows how large it "
            "could be."
        )
    yield Panel("Do the systems differ?", [*items, note])


def training_panel(results: CorpusResults) -> Iterator[Panel]:
    """The learning curves of the systems that are trained by epochs."""
    plots = []
    for system in results.systems:
        if fits := results.system_provenance(system).get("fits"):
            draw = partial(figures.learning_curves, fits=fits)
            plots.append(Plot(draw, f"Learning curves of {system}", system))
    # One network learns all targets, so its curves are drawn with the first.
    is_drawn = results.target in ("", *results.record.targets[:1])
    if plots:
        yield Panel("How did training go?", [Columns(plots)] if is_drawn else [])


def classes_panel(results: CorpusResults) -> Iterator[Panel]:
    """Each system's confusion matrix, and its scores for each class; or those of a rating."""
    if results.target:
        yield from rating_panels.ratings_panel(results)
        yield from rating_panels.plane_panel(results)
        return
    tables = Columns([_class_table(results, system) for system in results.systems])
    if results.multilabel:
        yield Panel("Which labels are found?", [tables])
    elif len(results.classes) > _MAX_DRAWN_CLASSES:
        note = "There are too many classes to draw. The confusion counts are in results.json."
        yield Panel("Which classes are found?", [note, tables])
    else:
        note = (
            "Each row shows where the clips of one class went, in percent. The diagonal is its "
            "recall."
        )
        plots = []
        confusions = results.record.tables["confusions"]
        for system in results.systems:
            own = confusions[confusions["system"] == system]
            counts = figure_data.confusion_counts(own, results.classes)
            draw = partial(figures.confusion, counts=counts)
            plots.append(Plot(draw, f"Confusion matrix of {system}", system))
        yield Panel("Which classes are confused?", [note, Columns(plots), tables])


def _class_table(results: CorpusResults, system: str) -> ReportTable:
    """A row for each class, and then one for each overall score that the headline leaves out."""
    metrics = [metric.name for metric in metrics_for("class")]
    if results.get(system, "average_precision"):
        metrics.append("average_precision")
    rows = []
    for name in results.classes:
        cells = [interval_cell(results.get(system, metric, label=name)) for metric in metrics]
        rows.append(Row(name, cells, count(results.score(system, "recall", label=name).n, "clip")))
    for metric in metrics_for("labels" if results.multilabel else "label"):
        score = results.get(system, metric.name)
        if score and metric.name not in results.headline:
            blanks = [Cell("")] * (len(metrics) - 1)
            rows.append(Row(metric.title, [*blanks, interval_cell(score)], is_reference=True))
    return ReportTable(["Class", *map(metric_heading, metrics)], rows, system)


def systems_table(
    scores: ScoreLookup, systems: Sequence[str], metrics: Sequence[str]
) -> ReportTable:
    """A row for each system that has the first metric, with its clips if they are not all."""
    rows = []
    for system in systems:
        if first := scores.get(system, metrics[0]):
            cells = []
            for metric in metrics:
                is_count = metric == "kl_floored"  # of these clips, so it never has an interval
                score = scores.get(system, metric)
                cells.append(score_cell(score) if is_count else interval_cell(score))
            is_whole = first.n == scores.score(system, "macro_f1").n
            rows.append(Row(system, cells, "" if is_whole else count(first.n, "clip")))
    return ReportTable(["System", *map(metric_heading, metrics)], rows)


def calibration_panel(results: CorpusResults) -> Iterator[Panel]:
    """ECE and the proper scores, with a reliability diagram for each system."""
    metrics = ["ece", *(metric.name for metric in metrics_for("probabilities"))]
    table = systems_table(results, results.systems, metrics)
    if not table.rows:
        return
    rows = []
    plots = []
    bins = results.record.tables["reliability"]
    for row in table.rows:
        floor = percent(results.score(row.name, "ece_if_calibrated").value)
        ece = row.cells[0]._replace(note=f"{floor} if calibrated")
        rows.append(row._replace(cells=[ece, *row.cells[1:]]))
        draw = partial(
            figures.reliability,
            bins={row.name: bins[bins["system"] == row.name]},
            skipped_colours=results.systems.index(row.name),
        )
        plots.append(Plot(draw, f"Reliability diagram of {row.name}", row.name))
    note = (
        "A calibrated system is right as often as it is confident, and its dots lie on the dashed "
        "line; larger dots hold more clips. ECE is the mean distance from that line. Even a "
        "calibrated system has some at this sample size. Lower is better throughout."
    )
    yield Panel(CALIBRATION_QUESTION, [note, table._replace(rows=rows), Columns(plots)])


def vote_metrics() -> list[str]:
    """List the metrics against listeners' votes, in the order in which they are shown."""
    kl, *others = [metric.name for metric in metrics_for("votes")]
    return [kl, "kl_floored", *others]


def votes_table(scores: ScoreLookup, systems: Sequence[str]) -> ReportTable | None:
    """Each system's distance from the listeners' votes, beside two constant predictions."""
    table = systems_table(scores, systems, vote_metrics())
    if not table.rows:
        return None
    stored = scores.rows("soft_references")
    baselines = [Baseline(*_VOTE_BASELINES[row["reference"]], row) for row in stored]
    return table._replace(rows=[*table.rows, *baseline_rows(baselines, vote_metrics())])


def slices_panel(
    results: CorpusResults, metrics: Sequence[str], left_out: Sequence[str] = ()
) -> Iterator[Panel]:
    """Scores by attribute, such as sex or language, and each speaker's accuracy."""
    attributes: dict[str, list[str]] = {}
    for name in results.record.scores["slice"].unique():
        if name != "all" and name not in left_out:
            attributes.setdefault(name.partition(":")[0], []).append(name)
    items: list[Item] = []
    for attribute, slices in attributes.items():
        items.append(_slice_table(results, attribute, slices, metrics))

    if "speakers" in results.record.tables:
        items.append(_speakers_plot(results))
    if items:
        yield Panel("Does it work for everyone?", [Columns(items)])


def _speakers_plot(results: CorpusResults) -> Plot:
    if results.target:
        return rating_panels.speaker_errors_plot(results)
    description = "Each system's accuracy for each speaker"
    found = figure_data.speaker_scores(results.record.tables["speakers"])
    scores = {system: found[system] for system in results.systems if system in found}
    if len(scores) > _MAX_SYSTEMS_BY_SPEAKER:
        accuracies = {system: [s.value for s in own.values()] for system, own in scores.items()}
        return Plot(partial(figures.speaker_accuracies, accuracies=accuracies), description)
    names, series = figure_data.as_series(scores, by_score=True)
    label = "Speakers, in order of score"
    draw = partial(figures.groups, names=names, series=series, x_label=label, y_label="Accuracy")
    return Plot(draw, description)


def _slice_table(
    results: CorpusResults, attribute: str, slices: list[str], metrics: Sequence[str]
) -> ReportTable:
    rows = []
    for name in slices:
        counted_by = "ccc" if results.target else results.metric  # which every slice has
        size = format_size(results.score(results.systems[0], counted_by, slice=name))
        rows.append(Row(name.partition(":")[2], note=size))
        for system in results.systems:
            rows.append(
                Row(system, [interval_cell(results.get(system, m, slice=name)) for m in metrics])
            )
    note = "Gaps between groups are not tested."
    if results.target:
        note += " A correlation is lower in a group whose ratings vary less."
    else:
        note += " A group that lacks a class has no average over classes."
    return ReportTable([attribute.capitalize(), *map(metric_heading, metrics)], rows, note=note)


def data_panel(results: CorpusResults) -> Iterator[Panel]:
    """How many clips and speakers each class and each fold has."""
    units = f"{results.unit}s"
    classes = {"class": "Class", "clips": "Clips"}
    folds = {"fold": "Fold", "train_clips": "Training clips", "test_clips": "Test clips"}
    if results.unit != "clip":
        classes["groups"] = units.capitalize()
        folds |= {"train_groups": f"Training {units}", "test_groups": f"Test {units}"}
    if "targets" in results.corpus:
        tables = [rating_panels.targets_table(results)]
    else:
        tables = [_count_table(results, "classes", classes)]
    if "folds" in results.record.tables:
        tables.append(_count_table(results, "folds", folds))
    yield Panel("The data", [Columns(tables)])


def _count_table(results: CorpusResults, table: str, headings: dict[str, str]) -> ReportTable:
    name, *counts = headings
    rows = [Row(row[name], [Cell(f"{row[c]:,}") for c in counts]) for row in results.rows(table)]
    return ReportTable(list(headings.values()), rows)
