"""The panels of EMOVA's report."""

from collections.abc import Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import pandas as pd

from tonebench.keys import JUDGE, METRICS, SOURCE_RULE
from tonebench.records import Record, worst_measures
from tonebench.report import charts
from tonebench.report.lookup import Lookup, amount, gap_span, signed, with_interval
from tonebench.report.panels import (
    Cell,
    Columns,
    Grid,
    Item,
    Panel,
    Picture,
    Quote,
    Row,
    score_cell,
)
from tonebench.report.view import heading, percent
from tonebench.wording import count

ANSWERS = ("judge_text_in", "judge_speech_in", "judge_end_to_end")
_STYLES = ("emotion_judged", "pitch_judged", "emotion_matched", "pitch_matched")
_ERRORS = ("question_wer", "question_cer", "speech_wer", "speech_cer")
_TRUST = (
    *(
        "usable_verdicts",
        "control_reference",
        "control_other",
        "padding_gain",
        "length_correlation",
    ),
    *(
        "repeat_correlation",
        "repeat_distance",
        "judge_correlation",
        "judge_distance",
        "rating_correlation",
    ),
)
# EMOVA-7B: end to end, speech in, text in, emotion, pitch, and errors in question and speech.
_PUBLISHED = {
    "Image, English": "7.45 7.56 7.95 82.5 97.7 2.4 3.2",
    "Text, English": "6.85 6.90 7.38 81.2 84.7 6.9 2.9",
    "Image, Chinese": "6.48 7.02 6.82 77.6 95.9 1.7 12.0",
    "Text, Chinese": "5.25 5.58 6.60 80.9 93.2 10.7 12.2",
}


class Grades(Lookup):
    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.record, self.provenance = record, record.provenance
        self.systems = list(record.provenance["systems"])
        self.doubted = any(
            f.kind == "poor_judge" and f.severity == "error" for f in record.findings
        )
        judged = [m for m in ANSWERS[::-1] if self.having(m)]
        self.metric = judged[0] if judged else None
        ranked = self.having(self.metric) if self.metric and not self.doubted else []
        self.lead = max(
            ranked, key=lambda s: self.score(s, judged[0]).value, default=self.systems[0]
        )

    def having(self, metric: str) -> list[str]:
        return [system for system in self.systems if self.score(system, metric)]

    def line(self, metrics: Sequence[str]) -> str:
        """For the leading system, or else the first that has any of them."""
        for system in (self.lead, *self.systems):
            if found := [s for metric in metrics if (s := self.score(system, metric))]:
                figures = "; ".join(f"{_lower(METRICS[s.metric].title)} {amount(s)}" for s in found)
                return f"{system}: " * (system != self.lead) + f"{figures[0].upper()}{figures[1:]}."
        return ""

    def grid(self, metrics: Sequence[str], systems: Sequence[str] = (), caption: str = "") -> Grid:
        """A row for each metric, with the items that each score rests on where they are not all."""
        systems, rows, items = systems or self.systems, [], self.provenance["corpus"]["items"]
        for metric in metrics:
            scores = [self.score(system, metric) for system in systems]
            cells = [
                cell._replace(under="; ".join(filter(None, [cell.under, f"n = {score.n:,}"])))
                if score and score.n != items
                else cell
                for score, cell in zip(scores, map(score_cell, scores), strict=True)
            ]
            if any(scores):
                rows.append(Row(heading(metric), cells))
        return Grid(["", *(system.removeprefix(JUDGE) for system in systems)], rows, caption)

    def tables(self, metrics: Sequence[str]) -> Iterator[Item]:
        yield self.grid(metrics)
        if absent := [
            _lower(METRICS[m].title)
            for m in metrics
            if not self.having(m) and not m.endswith("cer")
        ]:
            yield f"Not measured: {'; '.join(absent)}."
        kept = [SOURCE_RULE + m for m in metrics if SOURCE_RULE + m in METRICS]
        if any(self._differs(system, metric) for system in self.systems for metric in kept):
            yield self.grid(
                kept, caption="By EMOVA's rule, which leaves out a reply that cannot be used"
            )
        for gap in self.record.comparisons.itertuples():
            if gap.metric in metrics and gap.significant:
                yield (
                    f"{METRICS[gap.metric].title}: {gap.system} differs from "
                    f"{gap.versus['system']} "
                    f"by {signed(gap)} ({gap_span(gap)}), which is significant."
                )

    def _differs(self, system: str, metric: str) -> bool:
        theirs, ours = (self.score(system, m) for m in (metric, metric.removeprefix(SOURCE_RULE)))
        return bool(theirs and ours and theirs.n != ours.n)


def _lower(title: str) -> str:
    return title if title[:3].isupper() else title[0].lower() + title[1:]


def answers(grades: Grades) -> Panel:
    name, question = "Answers", "how good are they, and what do listening and speaking cost?"
    metrics = (*ANSWERS, "listening_loss", "speaking_loss")
    if not (line := grades.line(metrics)):
        if "judges" in grades.provenance and grades.doubted:
            return Panel(name, question, "Not measured: the judge gave no usable score.")
        return Panel(
            name,
            question,
            "Not measured. Supply a judge, and references with a question and a text.",
        )
    note = (
        "The judge gives 0 to 10 against the reference. The end-to-end score is for a "
        "transcript, so "
        "it hears no emotion. Each loss is paired. A missing reply scores 0, and a "
        "verdict that cannot be "
        "used is left out. Gaps between systems are listed where they are significant."
    )
    return Panel(
        name,
        question,
        line + " The judge fails its controls." * grades.doubted,
        [note, *grades.tables(metrics)],
    )


def transcripts(grades: Grades) -> Panel:
    name, question = "Words", "does it hear the question, and say its answer?"
    note = (
        "The question's errors are in the system's own transcript of it. The speech's are in "
        "Whisper's transcript of the reply, so they include Whisper's own. Chinese counts "
        "characters."
    )
    line = grades.line(("parse_rate", *_ERRORS))
    if not any(map(grades.having, _ERRORS)):
        line += " Errors are not measured. Supply heard, or text with audio."
    return Panel(name, question, line, [note, *grades.tables(("parse_rate", *_ERRORS))])


def style(grades: Grades) -> Panel:
    name, question = "Chosen style", "does it pick a fitting emotion and pitch?"
    if not (line := grades.line(_STYLES)):
        return Panel(
            name,
            question,
            "Not measured. Supply emotion or pitch for the replies, and for the "
            "references or a judge.",
        )
    note = "Judged: the judge finds that it suits the exchange. Matched: it is the reference's."
    line += " The judge fails its controls." * (grades.doubted and "judged" in line)
    return Panel(name, question, line, [note, *grades.tables(_STYLES)])


def control(grades: Grades) -> Panel:
    name, question, metrics = (
        "Control",
        "does it sound as it meant to?",
        ("emotion_control", "pitch_control"),
    )
    needs = "Supply replies with audio and two or more emotions, and a recognizer."
    if not (line := grades.line(metrics)):
        return Panel(name, question, f"Not measured. {needs}")
    if not (facts := grades.provenance.get("recogniser")):
        line += f" Emotion is not measured. {needs}"
    elif speech := facts["corpus"]:
        own = grades.score(facts["name"], "uar", corpus=speech["name"], condition="recogniser")
        line += (
            f" The recogniser, {facts['name']}, itself scores {with_interval(own)} on "
            f"{speech['title']}{', which is synthetic' * speech['synthetic']}."
        )
    else:
        line += (
            f" How good the recogniser {facts['name']} is, is not measured. Supply "
            "recognizer_corpus."
        )
    note = (
        "Each score is the mean diagonal of its matrix. Chance is one over the number of rows. A "
        "recogniser makes mistakes of its own, and more on unfamiliar voices. Pitch is low or high "
        "from 1.5 semitones off the voice's replies at normal pitch."
    )
    tables = grades.record.tables["controls"].groupby(["system", "style"], sort=False)
    pictures = [_matrix(system, kind, rows) for (system, kind), rows in tables]
    return Panel(name, question, line, [note, grades.grid(metrics), Columns(pictures)])


def _matrix(system: str, kind: str, rows: pd.DataFrame) -> Picture:
    counts = rows.pivot_table("clips", "label", "prediction", fill_value=0)
    order = [name for name in ("low", "normal", "high") if name in counts.index] or list(
        counts.index
    )
    counts = counts.reindex(
        index=order, columns=[*order, *counts.columns.difference(order)], fill_value=0
    )
    cells = {
        f"{name} ({row.sum():.0f})": [SimpleNamespace(value=n / row.sum()) for n in row]
        for name, row in counts.iterrows()
    }
    draw = partial(
        charts.matrix, cells, list(counts.columns), "Recognised, %", "Requested (replies)"
    )
    return Picture(draw, f"Requested against recognised {kind} for {system}", f"{system}: {kind}")


def judge(grades: Grades) -> Panel:
    name, question = "The judge", "can it be believed?"
    judges = [JUDGE + judge for judge in grades.provenance.get("judges", {})]
    if not judges or not (usable := grades.score(judges[0], "usable_verdicts")):
        return Panel(
            name,
            question,
            "Not measured. Supply a judge, and references with a question and a text.",
        )
    line = (
        f"It {'fails' if grades.doubted else 'passes'} its controls: {percent(usable.value)}% "
        "of verdicts are usable"
    )
    for metric, what in (
        ("control_reference", "the reference"),
        ("control_other", "another item's answer"),
    ):
        if score := grades.score(judges[0], metric):
            line += f"; {what} gets {amount(score)}"
    note = (
        "To pass, 90% of verdicts must be usable, the reference itself must average 8 or more, and "
        "another item's answer 3 or less. Passing shows only that it tells right from "
        "plainly wrong. "
        "Saying an answer twice should gain nothing. Correlations are Spearman's."
    )
    return Panel(name, question, f"{line}.", [note, *_judge_tables(grades, judges)])


def _judge_tables(grades: Grades, judges: list[str]) -> Iterator[Item]:
    yield grades.grid(_TRUST, judges)
    wanted = {
        "repeat_distance": "repeats (judge_repeats)",
        "judge_distance": "a second judge",
        "rating_correlation": "your own ratings (a rating column)",
    }
    if absent := [
        what for metric, what in wanted.items() if not any(grades.score(j, metric) for j in judges)
    ]:
        yield f"Not measured: agreement with {', '.join(absent)}."


def leakage(grades: Grades) -> Panel:
    name, question = "Leakage", "were the questions trained on?"
    if not (facts := grades.provenance.get("training")):
        return Panel(
            name, question, "Not measured. Supply training: a table of the training questions."
        )
    answer = (
        f"{count(facts['near_duplicates'], 'test question')} nearly repeat one of the "
        f"{facts['questions']:,} in {facts['name']}."
    )
    return Panel(
        name,
        question,
        answer,
        [
            "That is 90% of characters in common, without case or punctuation. A "
            "paraphrase is not found."
        ],
    )


def worst(grades: Grades) -> Iterator[Panel]:
    if len(rows := worst_measures(grades.record.measures)):
        quotes: list[Any] = [
            Quote(
                f"{row.system}, {row.id}: {row.value:g} of 10",
                {"Question": row.question, "Reply": row.reply, "Judge": row.detail},
                grades.record.sounds.get((row.system, row.id), b""),
            )
            for row in rows.fillna({"question": "", "reply": "", "detail": ""}).itertuples()
        ]
        yield Panel(
            "Worst cases",
            "what goes wrong?",
            "Each system's lowest scores, with the judge's reasons.",
            [Columns(quotes)],
        )


def published(grades: Grades) -> Panel:
    rows = [
        Row(name, list(map(Cell, figures.split())), "EMOVA-7B, published", True)
        for name, figures in _PUBLISHED.items()
    ]
    wanted = [[m] for m in (*ANSWERS[::-1], *_STYLES[:2])] + [_ERRORS[:2], _ERRORS[2:]]
    for system in grades.systems:
        scores = [
            next(filter(None, (grades.score(system, SOURCE_RULE + m) for m in either)), None)
            for either in wanted
        ]
        rows.append(
            Row(system, list(map(score_cell, scores)), "here, by EMOVA's rule; not comparable")
        )
    headings = [
        "",
        "End to end",
        "Speech in",
        "Text in",
        "Emotion %",
        "Pitch %",
        "Question errors %",
        "Speech errors %",
    ]
    note = (
        "From arXiv:2409.18042. Its test set was split from the model's own synthetic "
        "training data."
    )
    answer = (
        "Not comparable: the paper has its own items, its own wording for GPT-4o, and Whisper "
        "large-v3."
    )
    return Panel(
        "Published", "what does the paper report?", answer, [Grid(headings, rows, note=note)]
    )
