"""The report of the comparison of speed. A `timing` is a row of the table of timings."""

from tonebench.metrics import METRICS
from tonebench.protocols.speed import STOCK, STOCK_FEATURES, TONEBENCH
from tonebench.records import Json, Record
from tonebench.report.assembly import assemble_report, software_name
from tonebench.report.formatting import format_value, gap_cell, metric_heading, score_cell
from tonebench.report.lookup import Comparison, Score, ScoreLookup
from tonebench.report.panels import Cell, Item, Panel, Report, ReportTable, Row
from tonebench.wording import count

_STOCK_METHODS = {
    "features": "transformers in float32, every layer pooled, and logistic regression",
    "transcription": "the pipeline in float32, greedy, and told the language",
}


def build_report(record: Record) -> Report:
    """Turn the record of the comparison of speed into panels."""
    scores = ScoreLookup(record)
    timings = scores.rows("timings")
    panels = [_model_panel(scores, timing) for timing in timings if timing["task"] != "scoring"]
    if not scores.rows("timings", task="transcription"):
        answer = "Not measured. It needs asr_clips, and clips with a text."
        panels.append(Panel("", name="Transcription", answer=answer))
    panels += map(_scoring_panel, scores.rows("timings", task="scoring"))
    panels += map(_whole_run_panel, scores.rows("whole_run"))

    machine = record.provenance["machine"]
    processor = machine["processor"]
    if machine["extensions"]:
        processor += f" ({', '.join(machine['extensions'])})"
    provenance = {"The machine": machine}
    for name, values in record.provenance.items():
        if name.startswith("encoder "):
            provenance[name.capitalize()] = values
    provenance["Transcripts"] = record.provenance.get("asr")
    return assemble_report(
        record,
        title=f"Speed on {scores.corpus['title']}",
        verdict=f"tonebench extracts the features of {timings[0]['model']} "
        f"{_speed_up(timings[0])} as stock transformers.",
        protocol=f"{scores.corpus['title']}; {processor}, {count(machine['threads'], 'thread')}; "
        "both sides in one process, with the same weights.",
        caveat="Each ratio is from one run on one machine. Much of the gain is padding and silence "
        "that is skipped, so it shrinks on long clips that are full of speech.",
        panels=panels,
        methods=f"We timed {software_name(record)} against transformers and scikit-learn, from the "
        "audio files to the result, leaving out imports, loading weights and fitting the "
        "classifier. Stock had its fastest batch size, and tonebench ran between its two halves. "
        "tonebench's time includes checking each file and writing an empty cache, and not the "
        "search for copies. UAR is on held-out folds.",
        provenance=provenance,
    )


def _speed_up(timing: Json) -> str:
    return f"{timing['stock'] / timing['ours']:.1f} times as fast"


def _time_cell(timing: Json, column: str) -> Cell:
    seconds = timing[column]
    return Cell(f"{seconds:,.1f} s", f"{timing['audio'] / seconds:,.1f} times real time")


def _model_panel(scores: ScoreLookup, timing: Json) -> Panel:
    task = timing["task"]
    metric = "uar" if task == "features" else "wer"
    condition = f"model:{timing['model']}"
    notes = {
        TONEBENCH: f"in {timing['precision']}; {timing['checking']:.1f} s of it is checking the "
        "files",
        STOCK: f"{_STOCK_METHODS[task]}; batches of {timing['batch']:g}",
        STOCK_FEATURES: "which shows what the faster features cost",
    }
    values = {}
    rows = []
    for system, note in notes.items():
        if score := scores.get(system, metric, condition=condition):
            values[system] = format_value(score)
            time = _time_cell(timing, "ours" if system == TONEBENCH else "stock")
            rows.append(Row(system, [time, score_cell(score), gap_cell(_gap(scores, score))], note))

    note = f"{count(int(timing['clips']), 'clip')}, {timing['audio'] / 60:,.1f} minutes of audio."
    if task == "features":
        rates = ", ".join(
            f"{rate / 1e9:,.0f} billion operations a second in {precision}"
            for precision, rate in scores.provenance["machine"]["operations_a_second"].items()
        )
        cells = [_time_cell(timing, "limit"), Cell(), Cell()]
        rows.append(Row("The limit", cells, rates, is_reference=True))
        note += (
            f" Trimming left {timing['heard'] / timing['audio']:.0%} of the audio. The limit is "
            "the time of our matrix products alone, at this machine's best rates; we reach "
            f"{timing['limit'] / timing['ours']:.0%} of it."
        )
    answer = (
        f"{_speed_up(timing)}; {METRICS[metric].title} {values[TONEBENCH]} against stock's "
        f"{values[STOCK]}"
    )
    if STOCK_FEATURES in values:
        answer += f", or {values[STOCK_FEATURES]} with our probe on its features"
    headings = ["", "Time", metric_heading(metric), "tonebench less this"]
    items: list[Item] = [ReportTable(headings, rows), note]
    name = f"{task.capitalize()}, {timing['model'].rpartition('/')[2]}"
    return Panel("how much faster, and at what cost?", items, name, f"{answer}.")


def _gap(scores: ScoreLookup, other: Score) -> Comparison | None:
    """Return tonebench's score less the other, though either may be stored first."""
    for gap in scores.comparisons:
        is_pair = {gap.system, gap.versus["system"]} == {TONEBENCH, other.system}
        if is_pair and gap.metric == other.metric and gap.condition == other.condition:
            return gap if gap.system == TONEBENCH else gap.reversed()
    return None


def _scoring_panel(timing: Json) -> Panel:
    method = "every metric, class and slice, by jackknife"
    stock_method = f"three metrics from scikit-learn, in {timing['draws']:,.0f} bootstrap draws"
    rows = [
        Row(TONEBENCH, [Cell(f"{timing['ours']:.2f} s")], method),
        Row(STOCK, [Cell(f"{timing['stock']:.2f} s")], stock_method),
    ]
    answer = f"{_speed_up(timing)}, on {count(int(timing['clips']), 'prediction')}."
    table = ReportTable(["", "Time"], rows)
    return Panel("how long do intervals take?", [table], "Scoring", answer)


def _whole_run_panel(timing: Json) -> Panel:
    stock_method = "its features, logistic regression and intervals, without imports or a page"
    rows = [
        Row(TONEBENCH, [Cell(f"{timing['cold']:,.1f} s")], "the command, with an empty cache"),
        Row(f"{TONEBENCH}, again", [Cell(f"{timing['warm']:,.1f} s")], "from the cache"),
        Row(STOCK, [Cell(f"{timing['stock']:,.1f} s")], stock_method),
    ]
    answer = (
        f"{timing['cold']:,.1f} s from the command to the page, which is "
        f"{timing['stock_features'] / timing['cold']:.1f} times as fast as stock's features alone."
    )
    table = ReportTable(["", "Time"], rows)
    return Panel("how long does a user wait?", [table], "The whole run", answer)
