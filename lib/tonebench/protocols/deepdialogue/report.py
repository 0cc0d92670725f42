"""The report of DeepDialogue's protocol."""

from functools import partial

from tonebench.evaluation.fitting import RANDOM_SPLIT
from tonebench.protocols.deepdialogue.training import (
    NATURAL_BALANCE,
    NORMAL_INTENSITY,
    SHARED_WITH,
    VALIDATION,
)
from tonebench.records import Json, Record
from tonebench.report import figures, sentences
from tonebench.report.analysis import analysis_panels
from tonebench.report.assembly import assemble_report
from tonebench.report.corpus_results import CorpusResults, holdout_within
from tonebench.report.formatting import (
    BOLD_NOTE,
    format_gap,
    format_gap_interval,
    format_score,
    format_size,
    format_value,
    gap_cell,
    metric_heading,
    percent,
    score_cell,
    title_with_credit,
)
from tonebench.report.headline import baseline_rows
from tonebench.report.lookup import ScoreLookup
from tonebench.report.methods import methods
from tonebench.report.panels import (
    Cell,
    Columns,
    Folded,
    Item,
    Panel,
    Plot,
    Report,
    ReportTable,
    Row,
)
from tonebench.wording import count, listing

_METRICS = ("accuracy", "macro_f1", "uar")


class _TargetScores:
    """The scores that concern one target. `aligned` is the provenance of its pair of corpora."""

    def __init__(self, scores: ScoreLookup, holdout: CorpusResults, aligned: Json) -> None:
        self.corpus: Json = aligned["corpora"][1]
        self.title: str = self.corpus["title"]
        self.classes: list[str] = aligned["classes"]
        self.chance = 1 / len(self.classes)
        self.system: str = scores.provenance["study"]["best"]
        self.probe: str = scores.provenance["baseline"]["name"]

        name = self.corpus["name"]
        source = scores.corpus["name"] if holdout.learns(self.system) else None
        self.uar = scores.score(self.system, "uar", corpus=name, trained_on=source)
        self.held_out_uar = scores.score(self.system, "uar", slice=SHARED_WITH + name)
        # Each of these takes a metric, and any further parts of the key.
        self.zero_shot = partial(scores.get, self.system, corpus=name, trained_on=source)
        self.zero_shot_gap = partial(scores.gap, self.system, corpus=name, trained_on=source)
        self.held_out = partial(scores.get, self.system, slice=SHARED_WITH + name)
        self.baseline = partial(scores.get, self.probe, corpus=name, trained_on=name)
        self.random_baseline = partial(self.baseline, condition=RANDOM_SPLIT)


def build_report(record: Record) -> Report:
    """Turn the record of DeepDialogue's protocol into panels."""
    scores = ScoreLookup(record)
    holdout = holdout_within(record)
    targets = [_TargetScores(scores, holdout, pair) for pair in record.provenance["targets"]]
    protocol = sentences.protocol(holdout)
    if len(holdout.systems) > 1:
        protocol += " The system shown was best on validation."
    return assemble_report(
        record,
        title=f"DeepDialogue's protocol: what does {holdout.corpus['title']} teach?",
        verdict=_verdict(holdout, targets[0]),
        protocol=protocol,
        caveat=f"{_caveat(holdout, targets[0])} {sentences.DELIVERY}",
        panels=[
            _held_out_panel(scores, holdout),
            _transfer_panel(targets),
            _classes_panel(targets),
            _balance_panel(scores, holdout),
            _published_panel(scores, targets),
        ],
        methods=_methods(holdout, targets),
        passed_checks=sentences.passed_audit_checks(holdout),
        corpora=[holdout.corpus, *(target.corpus for target in targets)],
        provenance={"The probe on the target": record.provenance["baseline"]},
    )


def _verdict(holdout: CorpusResults, target: _TargetScores) -> str:
    against = "where chance is" if target.uar.low > target.chance else "not clearly above chance,"
    return (
        f"{target.system} scores {format_value(target.held_out_uar)} UAR on held-out "
        f"{holdout.corpus['title']} and {format_score(target.uar)} on {target.title}, {against} "
        f"{percent(target.chance)}%."
    )


def _caveat(holdout: CorpusResults, target: _TargetScores) -> str:
    if holdout.has_finding("voices_from_target"):
        return "The training voices derive from RAVDESS, so that target flatters the transfer."
    if target.corpus["synthetic"]:
        return "The target is synthetic too, so nothing here is about people."
    return "The transfer holds for this pair of corpora and one training run."


def _methods(holdout: CorpusResults, targets: list[_TargetScores]) -> str:
    study = holdout.provenance["study"]
    probe = holdout.provenance["baseline"]
    cited = [f"{title_with_credit(t.corpus)}, over {', '.join(t.classes)}" for t in targets]
    return (
        f"{methods(holdout)}\n\nFollowing Koudounas et al. (2025), clips were cut to 8 s, and "
        f"RAVDESS's to 5 s. {study['best']} had the best accuracy on "
        f"{count(study['validation_clips'], 'validation clip')}, and was applied without further "
        f"training to {'; '.join(cited)}. The baseline, on {probe['method']}, was trained on each "
        "target in speaker folds and in random folds."
    )


def _held_out_panel(scores: ScoreLookup, holdout: CorpusResults) -> Panel:
    best = scores.provenance["study"]["best"]
    accuracy = scores.score(best, "accuracy")
    answer = (
        f"Accuracy is {format_score(accuracy)} and macro-F1 "
        f"{format_score(scores.score(best, 'macro_f1'))}, on {format_size(accuracy)}."
    )
    rows = []
    for system in sorted(holdout.systems, key=lambda name: name != best):
        cells = [score_cell(scores.get(system, "accuracy", slice=VALIDATION))]
        cells += [score_cell(scores.get(system, metric)) for metric in _METRICS]
        rows.append(Row(system, cells, "best on validation" if system == best else ""))
    for row in baseline_rows(holdout.baselines, _METRICS):
        rows.append(row._replace(cells=[Cell(""), *row.cells]))
    note = (
        "Under each score is its 95% interval. Macro-F1 always divides by these "
        f"{len(holdout.classes)} classes: {', '.join(holdout.classes)}. Validation accuracy chose "
        "the epoch and the system, so it runs high."
    )
    headings = ["System", "Validation accuracy %", *map(metric_heading, _METRICS)]
    items: list[Item] = [
        ReportTable(headings, rows, note=note),
        Folded("Learning curves, classes and calibration", analysis_panels(holdout), is_open=True),
    ]
    return Panel("what is learned from this corpus?", items, "Held out", answer)


def _transfer_panel(targets: list[_TargetScores]) -> Panel:
    answers = []
    for target in targets:
        answer = f"On {target.title}, UAR is {format_score(target.uar)}"
        if baseline := target.baseline("uar"):
            answer += f", against {format_value(baseline)} for a probe trained there"
        if normal := target.zero_shot("accuracy", slice=NORMAL_INTENSITY):
            answer += f"; at normal intensity, accuracy is {format_value(normal)}"
        answers.append(f"{answer}.")
    note = (
        "The system has had no training on the target, and chooses among the shared classes. "
        "The probe is trained on the target. A random split lets it hear each test speaker."
    )
    items: list[Item] = [note, *map(_transfer_table, targets)]
    return Panel("does it carry over to other speech?", items, "Transfer", " ".join(answers))


def _transfer_table(target: _TargetScores) -> ReportTable:
    slices = {"all": "All clips", NORMAL_INTENSITY: "Normal intensity, as in the paper"}
    systems = [
        (target.system, "zero-shot", target.zero_shot),
        (target.probe, "trained here, on other speakers", target.baseline),
        (target.probe, "trained here, on a random split", target.random_baseline),
    ]
    rows = []
    for name, title in slices.items():
        if accuracy := target.zero_shot("accuracy", slice=name):
            rows.append(Row(title, note=format_size(accuracy)))
        for system, training, get_score in systems:
            if get_score("accuracy", slice=name):
                cells = [score_cell(get_score(metric, slice=name)) for metric in _METRICS]
                rows.append(Row(system, cells, training))
    note = f"The classes are {', '.join(target.classes)}; chance is {percent(target.chance)}% UAR."
    if gap := target.zero_shot_gap("uar", "trained_on"):
        note += (
            f" Against the probe on other speakers, UAR differs by {format_gap(gap)} points "
            f"({format_gap_interval(gap)})."
        )
    return ReportTable(["System", *map(metric_heading, _METRICS)], rows, target.title, note)


def _classes_panel(targets: list[_TargetScores]) -> Panel:
    first = targets[0]
    gaps = [first.zero_shot_gap("recall", "corpus", label=name) for name in first.classes]
    falls = [gap for gap in gaps if gap and gap.significant and gap.difference < 0]
    falls.sort(key=lambda gap: gap.difference)
    answer = f"On {first.title}, no class's fall in recall is significant."
    if falls:
        classes = listing((f"{gap.label} ({format_gap(gap)} points)" for gap in falls), limit=3)
        answer = f"On {first.title}, recall falls for {classes}."
    note = (
        "Both sides are a choice among the shared classes. Recall also rises for a class that the "
        f"system answers too often. {BOLD_NOTE}"
    )
    items: list[Item] = [note, *map(_recall_columns, targets)]
    return Panel("which emotions do not carry over?", items, "By class", answer)


def _recall_columns(target: _TargetScores) -> Columns:
    held_out = [target.held_out("recall", label=name) for name in target.classes]
    zero_shot = [target.zero_shot("recall", label=name) for name in target.classes]
    rows = []
    for name, *recalls in zip(target.classes, held_out, zero_shot, strict=True):
        gap = target.zero_shot_gap("recall", "corpus", label=name)
        rows.append(Row(name, [*map(score_cell, recalls), gap_cell(gap)]))
    table = ReportTable(["Class", "Held-out recall %", f"On {target.title} %", "Gap"], rows)
    series = {"Held out": held_out, target.title: zero_shot}
    label = "Recall with its 95% interval"
    draw = partial(figures.dots, names=target.classes, series=series, label=label)
    return Columns([table, Plot(draw, f"Recall of each class on {target.title}")])


def _balance_panel(scores: ScoreLookup, holdout: CorpusResults) -> Panel:
    best = scores.provenance["study"]["best"]
    natural = scores.provenance["study"]["natural"]
    total = sum(natural.values())
    commonest = max(natural, key=natural.get)
    answer = (
        f"At the class balance of all {count(total, 'clip')}, accuracy is "
        f"{format_score(scores.score(best, 'accuracy', slice=NATURAL_BALANCE))}. Always "
        f"“{commonest}” would score {percent(natural[commonest] / total)}%."
    )
    system_rows = []
    for system in holdout.systems:
        cells = []
        for metric in ("accuracy", "macro_f1"):
            cells.append(score_cell(scores.get(system, metric)))
            cells.append(score_cell(scores.get(system, metric, slice=NATURAL_BALANCE)))
        system_rows.append(Row(system, cells))
    class_rows = []
    for name, clips in natural.items():
        tested = scores.score(best, "recall", label=name).n / scores.score(best, "accuracy").n
        class_rows.append(Row(name, [Cell(percent(tested)), Cell(percent(clips / total))]))
    items: list[Item] = [
        "The test clips are reweighted so that each class counts as it does in the whole corpus.",
        ReportTable(
            ["System", "Accuracy %", "Reweighted", "Macro-F1 %", "Reweighted"], system_rows
        ),
        Columns([ReportTable(["Class", "Test set %", "Whole corpus %"], class_rows)]),
    ]
    return Panel("does the balanced sample flatter it?", items, "Natural balance", answer)


def _published_panel(scores: ScoreLookup, targets: list[_TargetScores]) -> Panel:
    as_in_paper = [t for t in targets if t.zero_shot("accuracy", slice=NORMAL_INTENSITY)]
    target = (as_in_paper or targets)[0]
    clips = NORMAL_INTENSITY if as_in_paper else "all"
    measured = {
        "held_out": ("held-out turns", scores.get(target.system, "accuracy")),
        "zero_shot": ("zero-shot on RAVDESS", target.zero_shot("accuracy", slice=clips)),
        "probe": ("a probe trained on RAVDESS", target.random_baseline("accuracy", slice=clips)),
    }
    rows = []
    comparable = []
    for figure in scores.provenance["published"]:
        name, score = measured[figure["figure"]]
        value = "about 90" if figure["figure"] == "held_out" else percent(figure["value"])
        cells = [Cell(value), score_cell(score), Cell("no" if figure["differences"] else "yes")]
        rows.append(Row(name[0].upper() + name[1:], cells, "; ".join(figure["differences"])))
        if not figure["differences"]:
            comparable.append(name)
    answer = "The paper has about 90% held out and 56.6% on RAVDESS. "
    answer += (
        f"Comparable here: {listing(comparable)}." if comparable else "This run is not comparable."
    )
    note = (
        f"From Koudounas et al. 2025. Ours are on {target.title}, the probe's on a random split. "
        "Unlike the authors' code, tonebench restores the best epoch and pools over no padding."
    )
    table = ReportTable(["Accuracy", "Published %", "Here %", "Comparable"], rows, note=note)
    return Panel("how does it compare with the paper?", [table], "Published", answer)
