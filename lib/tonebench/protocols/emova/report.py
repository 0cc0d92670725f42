"""The report of EMOVA's protocol."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from tonebench.evaluation.recognition import COLLAPSED
from tonebench.metrics import METRICS
from tonebench.protocols.emova.judge_checks import JUDGE, JUDGE_METRICS
from tonebench.protocols.emova.judging import ANSWERS, LOSSES, worst_measures
from tonebench.protocols.emova.scoring import BY_EMOVA_RULE, PITCHES
from tonebench.records import Record
from tonebench.report import figures
from tonebench.report.assembly import assemble_report
from tonebench.report.formatting import (
    format_gap,
    format_gap_interval,
    format_score,
    format_value,
    metric_heading,
    metric_in_sentence,
    score_cell,
)
from tonebench.report.lookup import Comparison, Score
from tonebench.report.panels import (
    Cell,
    Columns,
    Example,
    Item,
    Panel,
    Plot,
    Report,
    ReportTable,
    Row,
)
from tonebench.report.replies import ReplyLookup
from tonebench.wording import count

_JUDGED_STYLES = ("emotion_judged", "pitch_judged")
_ERRORS = ("question_wer", "question_cer", "speech_wer", "speech_cer")
_CHINESE_ONLY = ("question_cer", "speech_cer")
_NEEDS_JUDGE = "Not measured. Supply a judge, and references with a question and a text."
_JUDGE_FAILS = " The judge fails its controls."
_PUBLISHED_COLUMNS = {  # each shows the first of its metrics that a system has
    "End to end": ["judge_end_to_end"],
    "Speech in": ["judge_speech_in"],
    "Text in": ["judge_text_in"],
    "Emotion %": ["emotion_judged"],
    "Pitch %": ["pitch_judged"],
    "Question errors %": ["question_wer", "question_cer"],
    "Speech errors %": ["speech_wer", "speech_cer"],
}
_PUBLISHED = {  # EMOVA-7B, in those columns
    "Image, English": "7.45 7.56 7.95 82.5 97.7 2.4 3.2",
    "Text, English": "6.85 6.90 7.38 81.2 84.7 6.9 2.9",
    "Image, Chinese": "6.48 7.02 6.82 77.6 95.9 1.7 12.0",
    "Text, Chinese": "5.25 5.58 6.60 80.9 93.2 10.7 12.2",
}


class _EmovaLookup(ReplyLookup):
    """The run's scores, with what decides its first screen.

    Attributes:
        judges: Their provenance, by name.
        judge_fails: Whether the first judge fails its controls.
        best: The highest score at the last stage that was judged, if the judge can be believed.
        lead: The system that the first screen is about.
    """

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.judges = self.provenance.get("judges", {})
        errors = [finding.kind for finding in record.findings if finding.severity == "error"]
        self.judge_fails = "poor_judge" in errors
        stages = [stage for stage in ANSWERS if self.scores_of(stage)]
        self.best: Score | None = None
        if stages and not self.judge_fails:
            self.best = max(self.scores_of(stages[-1]), key=lambda score: score.value)
        self.lead = self.best.system if self.best else self.systems[0]

    def headline(self, metrics: Sequence[str]) -> list[Score]:
        """Return these scores of the leading system, or else of the first that has any."""
        for system in (self.lead, *self.systems):
            scores = [self.get(system, metric) for metric in metrics]
            if any(scores):
                return [score for score in scores if score]
        return []

    def line(self, metrics: Sequence[str]) -> str:
        """Put the headline scores in a sentence, which is empty if there are none."""
        scores = self.headline(metrics)
        if not scores:
            return ""
        text = "; ".join(f"{metric_in_sentence(s.metric)} {format_value(s)}" for s in scores)
        prefix = "" if scores[0].system == self.lead else f"{scores[0].system}: "
        return f"{prefix}{text[0].upper()}{text[1:]}."

    def table(self, metrics: Sequence[str], systems: Sequence[str]) -> ReportTable:
        """Make a table with a column for each system, and a row for each metric that any has."""
        rows = []
        for metric in metrics:
            scores = [self.get(system, metric) for system in systems]
            if any(scores):
                rows.append(Row(metric_heading(metric), [self.cell(score) for score in scores]))
        return ReportTable(["", *(system.removeprefix(JUDGE) for system in systems)], rows)


def build_report(record: Record) -> Report:
    """Turn the record of EMOVA's protocol into panels."""
    lookup = _EmovaLookup(record)
    provenance = {f"The judge {name}": judge for name, judge in lookup.judges.items()}
    provenance["Transcripts"] = record.provenance.get("asr")
    provenance["The recogniser"] = lookup.recogniser
    panels = [
        _answers_panel(lookup),
        _words_panel(lookup),
        _style_panel(lookup),
        _control_panel(lookup),
        _judge_panel(lookup),
        _leakage_panel(record),
        *_worst_cases_panel(record),
        _published_panel(lookup),
    ]
    return assemble_report(
        record,
        title=f"EMOVA's protocol on {lookup.corpus['title']}",
        verdict=_verdict(lookup),
        protocol=_protocol(lookup),
        caveat="A judge and a recogniser are models with faults of their own, which no interval "
        "covers. Nobody listened to these replies unless you supplied ratings.",
        panels=panels,
        methods=lookup.methods("EMOVA (arXiv:2409.18042)", "item", list(_methods(lookup))),
        corpora=lookup.corpora,
        provenance=provenance,
    )


def _verdict(lookup: _EmovaLookup) -> str:
    best = lookup.best
    if lookup.judge_fails:
        return "The judge fails its controls, so this run cannot say how good the answers are."
    if best is None:
        return "The answers were not judged. Below is what can be measured without that."
    rivals: list[str] = []
    for gap in lookup.comparisons:
        pair = {gap.system, gap.versus["system"]}
        if gap.metric == best.metric and best.system in pair and not gap.significant:
            rivals += pair - {best.system}
    doubt = f", but these items cannot separate it from {', '.join(rivals)}" if rivals else ""
    stage = metric_in_sentence(best.metric)
    return f"{best.system} scores {format_score(best)} of 10, {stage}{doubt}."


def _protocol(lookup: _EmovaLookup) -> str:
    corpus = lookup.corpus
    parts = [count(corpus["items"], "item")]
    if lookup.judges:
        parts.append(f"judge {next(iter(lookup.judges))}")
    if asr := lookup.provenance.get("asr"):
        parts.append(f"transcripts by {asr['model']}")
    line = f"{corpus['title']}: {'; '.join(parts)}; 95% intervals over {corpus['grouped_by']}s."
    if len(lookup.systems) > 1:
        line += f" The lines below are for {lookup.lead}."
    return line


def _methods(lookup: _EmovaLookup) -> Iterator[str]:
    if lookup.judges:
        yield (
            f"{next(iter(lookup.judges.values()))['model']} judged the replies at temperature 0. A "
            "missing or invalid reply scores 0, and a malformed verdict is left out."
        )
    if asr := lookup.provenance.get("asr"):
        yield (
            f"Speech was transcribed by {asr['model']}. Error rates are all edits over all words, "
            "after Whisper's normalisation of English, or over characters for Chinese."
        )
    if lookup.recogniser:
        yield (
            f"Emotion was recognised by {lookup.recogniser['name']}, as a choice among angry, "
            "happy, neutral and sad."
        )


def _evidence(lookup: _EmovaLookup, metrics: Sequence[str]) -> Iterator[Item]:
    """Show the scores, those by EMOVA's rule where it differs, and the significant gaps."""
    yield lookup.table(metrics, lookup.systems)
    absent = [m for m in metrics if not lookup.scores_of(m) and m not in _CHINESE_ONLY]
    if absent:
        yield f"Not measured: {'; '.join(map(metric_in_sentence, absent))}."
    twins = {metric: BY_EMOVA_RULE[metric] for metric in metrics if metric in BY_EMOVA_RULE}
    if any(_rules_differ(lookup, metric) for metric in twins):
        table = lookup.table(list(twins.values()), lookup.systems)
        caption = "By EMOVA's rule, which leaves out a reply that cannot be used"
        yield table._replace(caption=caption)
    for gap in lookup.comparisons:
        if gap.metric in metrics and gap.significant:
            yield _gap_sentence(gap)


def _gap_sentence(gap: Comparison) -> str:
    outcome = "significant" if gap.significant else "not significant"
    return (
        f"{METRICS[gap.metric].title}: {gap.system} differs from {gap.versus['system']} "
        f"by {format_gap(gap)} ({format_gap_interval(gap)}), which is {outcome}."
    )


def _rules_differ(lookup: _EmovaLookup, metric: str) -> bool:
    twins = lookup.scores_of(BY_EMOVA_RULE[metric])
    return any(twin.n != lookup.score(twin.system, metric).n for twin in twins)


def _answers_panel(lookup: _EmovaLookup) -> Panel:
    panel = partial(
        Panel, "how good are they, and what do listening and speaking cost?", name="Answers"
    )
    metrics = [*ANSWERS, *LOSSES]
    line = lookup.line(metrics)
    if not line and lookup.judge_fails:
        return panel(answer="Not measured: the judge gave no usable score.")
    if not line:
        return panel(answer=_NEEDS_JUDGE)
    if lookup.judge_fails:
        line += _JUDGE_FAILS
    note = (
        "The judge gives 0 to 10 against the reference. The end-to-end score is for a transcript, "
        "so it hears no emotion. Each loss is paired. A missing reply scores 0, and a verdict that "
        "cannot be used is left out. Gaps between systems are listed where they are significant."
    )
    return panel([note, *_evidence(lookup, metrics)], answer=line)


def _words_panel(lookup: _EmovaLookup) -> Panel:
    metrics = ["parse_rate", *_ERRORS]
    line = lookup.line(metrics)
    if not lookup.headline(_ERRORS):
        line += " Errors are not measured. Supply heard, or text with audio."
    note = (
        "The question's errors are in the system's own transcript of it. The speech's are in "
        "Whisper's transcript of the reply, so they include Whisper's own. Chinese counts "
        "characters."
    )
    items = [note, *_evidence(lookup, metrics)]
    return Panel("does it hear the question, and say its answer?", items, "Words", line)


def _style_panel(lookup: _EmovaLookup) -> Panel:
    panel = partial(Panel, "does it pick a fitting emotion and pitch?", name="Chosen style")
    metrics = [*_JUDGED_STYLES, "emotion_matched", "pitch_matched"]
    line = lookup.line(metrics)
    if not line:
        needs = "Supply emotion or pitch for the replies, and for the references or a judge."
        return panel(answer=f"Not measured. {needs}")
    if lookup.judge_fails and any(s.metric in _JUDGED_STYLES for s in lookup.headline(metrics)):
        line += _JUDGE_FAILS
    note = "Judged: the judge finds that it suits the exchange. Matched: it is the reference's."
    return panel([note, *_evidence(lookup, metrics)], answer=line)


def _control_panel(lookup: _EmovaLookup) -> Panel:
    panel = partial(Panel, "does it sound as it meant to?", name="Control")
    metrics = ["emotion_control", "pitch_control"]
    needs = "Supply replies with audio and two or more emotions, and a recognizer."
    line = lookup.line(metrics)
    if not line:
        return panel(answer=f"Not measured. {needs}")
    recogniser = lookup.recogniser
    if not recogniser:
        line += f" Emotion is not measured. {needs}"
    elif speech := recogniser["corpus"]:
        uar = format_score(lookup.recogniser_uar())
        line += f" The recogniser, {recogniser['name']}, itself scores {uar} on {speech['title']}"
        line += ", which is synthetic." if speech["synthetic"] else "."
    else:
        line += f" How good the recogniser {recogniser['name']} is, is not measured."
        line += " Supply recognizer_corpus."
    if any(finding.kind == COLLAPSED for finding in lookup.record.findings):
        line += " It hears nearly one emotion only, so do not rely on the emotion score."
    note = (
        "Each score is the mean diagonal of its matrix. Chance is one over the number of rows. A "
        "recogniser makes mistakes of its own, and more on unfamiliar voices. Pitch is low or high "
        "from 1.5 semitones off the voice's replies at normal pitch."
    )
    counts = lookup.record.tables["controls"].groupby(["system", "style"], sort=False)
    plots = [_control_plot(system, style, rows) for (system, style), rows in counts]
    gaps = [_gap_sentence(gap) for gap in lookup.comparisons if gap.metric in metrics]
    return panel([note, lookup.table(metrics, lookup.systems), *gaps, Columns(plots)], answer=line)


def _control_plot(system: str, style: str, rows: pd.DataFrame) -> Plot:
    counts = rows.pivot_table("clips", "label", "prediction", fill_value=0)
    labels = [name for name in PITCHES if name in counts.index] or list(counts.index)
    columns = [*labels, *counts.columns.difference(labels)]
    counts = counts.reindex(index=labels, columns=columns, fill_value=0)
    totals = counts.sum(axis="columns")
    rates = counts.div(totals, axis="index")
    rates.index = [f"{label} ({total:.0f})" for label, total in totals.items()]
    draw = partial(
        figures.matrix, rates=rates, x_label="Recognised, %", y_label="Requested (replies)"
    )
    return Plot(draw, f"Requested against recognised {style} for {system}", f"{system}: {style}")


def _judge_panel(lookup: _EmovaLookup) -> Panel:
    panel = partial(Panel, "can it be believed?", name="The judge")
    judges = [JUDGE + name for name in lookup.judges]
    usable = lookup.get(judges[0], "usable_verdicts") if judges else None
    if not usable:
        return panel(answer=_NEEDS_JUDGE)
    outcome = "fails" if lookup.judge_fails else "passes"
    line = f"It {outcome} its controls: {format_value(usable)} of verdicts are usable"
    if score := lookup.get(judges[0], "control_reference"):
        line += f"; the reference gets {format_value(score)}"
    if score := lookup.get(judges[0], "control_other"):
        line += f"; another item's answer gets {format_value(score)}"
    note = (
        "To pass, 90% of verdicts must be usable, the reference itself must average 8 or more, and "
        "another item's answer 3 or less. Passing shows only that it tells right from plainly "
        "wrong. Saying an answer twice should gain nothing. Correlations are Spearman's."
    )
    items: list[Item] = [note, lookup.table([metric.name for metric in JUDGE_METRICS], judges)]
    others = {
        "repeat_distance": "repeats (judge_repeats)",
        "judge_distance": "a second judge",
        "rating_correlation": "your own ratings (a rating column)",
    }
    absent = [text for m, text in others.items() if not any(lookup.get(j, m) for j in judges)]
    if absent:
        items.append(f"Not measured: agreement with {', '.join(absent)}.")
    return panel(items, answer=f"{line}.")


def _leakage_panel(record: Record) -> Panel:
    panel = partial(Panel, "were the questions trained on?", name="Leakage")
    training = record.provenance.get("training")
    if not training:
        return panel(answer="Not measured. Supply training: a table of the training questions.")
    line = (
        f"{count(training['near_duplicates'], 'test question')} nearly repeat one of the "
        f"{training['questions']:,} in {training['name']}."
    )
    note = "That is 90% of characters in common, without case or punctuation."
    return panel([f"{note} A paraphrase is not found."], answer=line)


def _worst_cases_panel(record: Record) -> Iterator[Panel]:
    worst = worst_measures(record.measures).fillna({"question": "", "reply": "", "detail": ""})
    examples = []
    for row in worst.itertuples():
        lines = {"Question": row.question, "Reply": row.reply, "Judge": row.detail}
        mp3 = record.audio.get((row.system, row.id), b"")
        examples.append(Example(f"{row.system}, {row.id}: {row.value:g} of 10", lines, mp3))
    if examples:
        line = "Each system's lowest scores, with the judge's reasons."
        yield Panel("what goes wrong?", [Columns(examples)], "Worst cases", line)


def _published_panel(lookup: _EmovaLookup) -> Panel:
    rows = []
    for name, values in _PUBLISHED.items():
        cells = [Cell(value) for value in values.split()]
        rows.append(Row(name, cells, "EMOVA-7B, published", is_reference=True))
    for system in lookup.systems:
        cells = []
        for metrics in _PUBLISHED_COLUMNS.values():
            scores = [lookup.get(system, BY_EMOVA_RULE[metric]) for metric in metrics]
            cells.append(score_cell(scores[0] or scores[-1]))
        rows.append(Row(system, cells, "here, by EMOVA's rule; not comparable"))
    note = (
        "From arXiv:2409.18042. Its test set was split from the model's own synthetic training "
        "data."
    )
    line = (
        "Not comparable: the paper has its own items, its own wording for GPT-4o, and Whisper "
        "large-v3."
    )
    table = ReportTable(["", *_PUBLISHED_COLUMNS], rows, note=note)
    return Panel("what does the paper report?", [table], "Published", line)
