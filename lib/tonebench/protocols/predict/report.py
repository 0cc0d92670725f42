"""The page of a system's predictions for unlabelled audio."""

from functools import partial

import pandas as pd

from tonebench.protocols.predict import figure
from tonebench.protocols.predict.stretches import MIN_PAUSE_SECONDS
from tonebench.records import Json, Record
from tonebench.report.assembly import closing_panels, software_name, warnings_for_methods
from tonebench.report.formatting import format_ends, format_number, percent
from tonebench.report.methods import describe_system
from tonebench.report.panels import (
    Cell,
    Item,
    Panel,
    Paragraph,
    Plot,
    Report,
    ReportTable,
    Row,
    Summary,
)
from tonebench.wording import count, listing

_CAVEAT = (
    "These are one system's answers, and no labels were there to check them. It must choose one "
    "of its classes, whatever was said, and it may do much worse here than on its own corpus."
)
_RATINGS_CAVEAT = (
    "These are one system's answers, on the scale that it was trained on, and no ratings were "
    "there to check them. Other microphones or rooms can shift them all."
)
_STATUSES = {
    "ok": "Rated",
    "no_speech": "No speech",
    "silent": "No sound",
    "unreadable": "Unreadable",
    "failed": "The system failed",
    "missing": "No answer",
    "unparsed": "No class in the reply",
}


def build_report(record: Record) -> Report:
    """Turn the record of a predict run into panels."""
    corpus = record.provenance["corpus"]
    [name] = record.provenance["systems"]
    answers = record.tables["answers"].astype({"confidence": float, "out_of_distribution": float})
    unit = _unit(record.provenance["timeline"])
    table = _answer_table(answers, unit)
    tables = [table]
    caveat = _CAVEAT
    if record.targets:
        tables = [_ratings_table(record), table]
        caveat = _RATINGS_CAVEAT
    about_system = _describe_training(name, record.provenance.get("training"))
    plots = _plots(record)

    summary = Summary(
        _verdict(name, answers, unit, record.targets),
        f"{corpus['title']}: {count(corpus['recordings'], 'recording')}, {_cutting(record)}.",
        record.findings,
        caveat=caveat,
        items=[Paragraph(about_system), *plots[:1], *tables],
        terminal_items=[about_system, *tables],
    )
    methods = " ".join(
        [
            f"We ran {name} with {software_name(record)} on "
            f"{count(corpus['recordings'], 'recording')}, {_cutting(record)}.",
            f"It is {describe_system(record.provenance['systems'][name])}.",
            about_system,
            *warnings_for_methods(record),
        ]
    )
    panels = []
    if plots[1:]:
        note = f"At most {figure.MAX_ON_PAGE} are drawn. tonebench.plot.timeline draws any other."
        panels.append(Panel("More timelines", [*plots[1:], note]))
    extra = {"Training": record.provenance.get("training")}
    panels += closing_panels(record, methods, [corpus], extra)
    return Report(f"Predictions for {corpus['title']}", [summary], panels, methods, tables)


def _unit(timeline: Json | None) -> tuple[str, str]:
    """Return what a row is called, in the singular and the plural."""
    if timeline is None:
        return "clip", "clips"
    return ("window", "windows") if timeline["window"] else ("stretch", "stretches")


def _cutting(record: Record) -> str:
    timeline = record.provenance["timeline"]
    if timeline is None:
        return "each heard whole"
    if timeline["window"]:
        cut = f"in windows of {timeline['window']:g} s that start {timeline['hop']:g} s apart"
    else:
        cut = (
            f"cut at pauses of {MIN_PAUSE_SECONDS:g} s into stretches of at most "
            f"{timeline['max_seconds']:.1f} s"
        )
    channels = ", each channel on its own" if timeline["channels"] else ""
    return f"{cut}{channels}, with speech found by Silero VAD"


def _verdict(system: str, answers: pd.DataFrame, unit: tuple[str, str], targets: list[str]) -> str:
    answered = answers[answers["status"] == "ok"]
    if answered.empty:
        return f"{system} gave no answer."
    total = int(answered["rows"].sum())
    commonest = answered.loc[answered["rows"].idxmax()]
    verdict = (
        f"Of {count(total, *unit)}, {system} calls {commonest['rows']:,} "
        f"{commonest['prediction']}, its commonest answer."
    )
    if targets:
        verdict = f"{system} gives the {listing(targets)} of {count(total, *unit)}."
    if far := round((answered["rows"] * answered["out_of_distribution"]).sum()):
        verdict += f" For {far:,} of the {total:,}, the audio is unlike what it was trained on."
    return verdict


def _describe_training(system: str, training: Json | None) -> str:
    if training is None:
        return f"{system} was not trained by tonebench, so it has no held-out score to show."
    task = f"the classes {listing(training['classes'], limit=30)}"
    if training["targets"]:
        task = f"ratings of {listing(training['targets'], limit=30)}"
    clips = count(training["clips"], "clip")
    text = f"{system} was trained on {clips} of {training['corpus']}, with {task}."
    score = training["held_out"]
    if score is None:
        return f"{text} It was saved without a held-out score."
    if training["targets"]:
        each = [
            f"{format_number(own['ccc'], 'ccc')} for {target} ({_interval(own, 'ccc')})"
            for target, own in score.items()
        ]
        return (
            f"{text} On held-out training clips its CCC was {listing(each, limit=30)}. They also "
            "served to tune it, so that is a little optimistic."
        )
    interval = _interval(score, "uar")
    return (
        f"{text} There it scored {percent(score['uar'])}% UAR ({interval}) on "
        f"{count(score['groups'], 'held-out ' + score['grouped_by'])}, where chance is "
        f"{percent(1 / len(training['classes']))}%. They also served to tune it, so that is a "
        "little optimistic."
    )


def _interval(score: Json, metric: str) -> str:
    if score["low"] is None:
        return "no interval"
    return "95% interval " + format_ends(score["low"], score["high"], metric)


def _ratings_table(record: Record) -> ReportTable:
    headings = {"mean": "Mean", "std": "SD", "min": "Lowest", "max": "Highest"}
    rows = []
    for row in record.tables["targets"].to_dict("records"):
        cells = [Cell(f"{row[name]:.3g}") if pd.notna(row[name]) else Cell() for name in headings]
        rows.append(Row(row["target"], cells))
    return ReportTable(["Rating", *headings.values()], rows, caption="What the system said")


def _answer_table(answers: pd.DataFrame, unit: tuple[str, str]) -> ReportTable:
    rows = []
    answers = answers.assign(is_answer=answers["status"] == "ok")
    for answer in answers.sort_values(["is_answer", "rows"], ascending=False).itertuples():
        cells = [
            Cell(f"{answer.rows:,}"),
            Cell(f"{answer.seconds:,.1f}" if answer.seconds else "–"),
            Cell(percent(answer.confidence)),
            Cell(percent(answer.out_of_distribution)),
        ]
        name = answer.prediction if pd.notna(answer.prediction) else _STATUSES[answer.status]
        rows.append(Row(name, cells, is_reference=not answer.is_answer))
    headings = ["Answer", unit[1].capitalize(), "Seconds", "Confidence %", "Out of distribution %"]
    return ReportTable(headings, rows, caption="The answers, and their mean confidence")


def _plots(record: Record) -> list[Item]:
    table = record.tables.get(figure.TABLE)
    if table is None:
        return []
    plots: list[Item] = []
    for key, steps in table.groupby(list(table.filter(["recording", "channel"])), sort=False):
        title = ", channel ".join(map(str, key))
        description = f"The waveform of {title}, above the system's answers over time"
        draw = partial(figure.draw_timeline, steps=steps)
        plots.append(Plot(draw, description, caption=title, is_wide=True))
    return plots
