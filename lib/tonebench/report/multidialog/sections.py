"""The panels of MultiDialog's report."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from tonebench.keys import (
    HALF,
    METRICS,
    OTHER_SOUND,
    OTHER_SPEAKER,
    OTHER_TURN,
    REFERENCE,
    SAME_SPEAKER,
)
from tonebench.records import Record
from tonebench.report import charts
from tonebench.report.lookup import Lookup, amount, with_interval
from tonebench.report.panels import Cell, Grid, Item, Panel, Picture, Row, gap_cell, score_cell
from tonebench.report.view import percent

OVERLAP = ("f1", "bleu", "bleu_1", "meteor")

_FLUENCY = ("log_perplexity", "perplexity", "empty_replies")
_VARIETY = ("distinct_1", "distinct_2", "reply_distinct_1", "reply_distinct_2")
_PICTURE = ("kid", "kernel_distance", "fid", "frechet_distance")
_SYNC = ("av_offset_ms", "av_error_ms", "av_confidence", "lse_c", "lse_d")
_EMOTION = ("emotion_uar", "emotion_accuracy")
_ANCHORS = {
    REFERENCE: "the real turn, measured the same way",
    OTHER_TURN: "a floor: a real reply, to something else",
    SAME_SPEAKER: "another real turn",
    OTHER_SPEAKER: "another real turn",
    OTHER_SOUND: "a floor: real lips, other words",
}
_IN_A_LINE = 3


class Grades(Lookup):
    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.record, self.provenance = record, record.provenance
        self.kinds = {name: facts["modality"] for name, facts in self.provenance["systems"].items()}
        self.is_sim = self.provenance.get("speaker_model", {}).get("is_sim", False)

    def title(self, metric: str) -> str:
        return "SIM" if metric == "speaker_similarity" and self.is_sim else METRICS[metric].title

    def ranked(self, metric: str) -> list[Any]:
        """The systems' scores, best first."""
        found = filter(None, (self.score(system, metric) for system in self.kinds))
        return sorted(found, key=lambda s: s.value, reverse=METRICS[metric].higher_is_better)

    def line(self, metric: str, *anchors: str, title: str = "", by: str = "") -> str:
        """The best few systems, then the anchors."""
        names = [score.system for score in self.ranked(by or metric)]
        parts = [f"{n} {with_interval(self.score(n, metric))}" for n in names[:_IN_A_LINE]]
        parts += [f"{len(names) - _IN_A_LINE} more below"] * (len(names) > _IN_A_LINE)
        beside = [f"{a[1:-1]} {amount(s)}" for a in anchors if (s := self.score(a, metric))]
        line = f"{title or self.title(metric)}: {'; '.join(parts)}."
        return (line + f" Beside: {'; '.join(beside)}." * bool(beside)) * bool(parts)

    def grid(self, metrics: Sequence[str], caption: str = "", **key: Any) -> Iterator[Grid]:
        """A row for each system and anchor. A score that is not on every turn gives its count."""
        names, rows = self.kinds | _ANCHORS, []
        metrics = [m for m in metrics if any(self.score(name, m, **key) for name in names)]
        for name, detail in names.items():
            if any(scores := [self.score(name, metric, **key) for metric in metrics]):
                rows.append(Row(name, list(map(self._cell, scores)), detail, name in _ANCHORS))
        if rows:
            yield Grid(["", *map(self._heading, metrics)], rows, caption)

    def _heading(self, metric: str) -> str:
        return self.title(metric) + " %" * (METRICS[metric].unit == "fraction")

    def _cell(self, score: Any) -> Cell:
        cell = score_cell(score)
        if score is None or (
            score.n == self.provenance["corpus"]["items"] and score.metric not in _PICTURE
        ):
            return cell
        size = f"{score.n:,} frames" if score.metric in _PICTURE else f"n = {score.n:,}"
        return cell._replace(under="; ".join(filter(None, [cell.under, size])))

    def gaps(self, metrics: Sequence[str]) -> Iterator[Grid]:
        pairs: dict[tuple[str, str], dict[str, Any]] = {}
        for gap in self.record.comparisons.itertuples():
            if gap.metric in metrics and not pd.isna(gap.difference):
                pairs.setdefault((gap.system, gap.versus["system"]), {})[gap.metric] = gap
        metrics = [m for m in metrics if any(m in found for found in pairs.values())]
        rows = [
            Row(
                f"{one} − {other}",
                [gap_cell(found.get(m)) for m in metrics],
                self.across(one, other),
            )
            for (one, other), found in pairs.items()
        ]
        note = "Paired, and corrected for the number of pairs. Bold is significant."
        if rows:
            yield Grid(["", *map(self._heading, metrics)], rows, "Differences", note)

    def across(self, one: str, other: str) -> str:
        kinds = self.kinds[one], self.kinds.get(other, self.kinds[one])
        return f"not like for like: {kinds[0]} against {kinds[1]}" * (kinds[0] != kinds[1])

    def absent(self, metrics: Sequence[str], of_all: bool = False) -> Iterator[str]:
        """What was not measured, and why."""
        table = self.record.tables.get(
            "not_measured", pd.DataFrame(columns=["metric", "system", "reason"])
        )
        table = table[table["metric"].isin(metrics) & (table["system"].eq("") | (not of_all))]
        for (system, reason), rows in table.groupby(["system", "reason"], sort=False):
            titles = ", ".join(METRICS[metric].title for metric in rows["metric"])
            what = f" for {system}" if system else f": {titles}" * (len(rows) < len(metrics))
            yield f"Not measured{what}. {reason}"

    def panel(
        self, name: str, question: str, line: str, metrics: Sequence[str], *items: Item
    ) -> Panel:
        if not line:
            reasons = [*self.absent(metrics, of_all=True)] or [*self.absent(metrics)]
            return Panel(
                name, question, " ".join(reasons) or "Not measured: nothing could be scored."
            )
        line = " ".join([line, *self.absent(metrics, of_all=True)])
        own = [text for text in self.absent(metrics) if text not in line]
        return Panel(name, question, line, [*items, *self.gaps(metrics), *own])


def meaning(grades: Grades) -> Panel:
    note = (
        "Speech is scored by its transcript alone. A missing or empty reply scores 0. Many replies "
        "are fitting, so a good system lies far below the reference; it should lie above another "
        "turn's reply."
    )
    names = [name for name in grades.kinds | _ANCHORS if grades.score(name, "f1")]
    draw = partial(charts.dots, names, {"F1": [grades.score(name, "f1") for name in names]}, "F1")
    return grades.panel(
        "Meaning",
        "does it say what the real speaker said?",
        grades.line("f1", REFERENCE, OTHER_TURN, title="Word F1"),
        OVERLAP,
        note,
        *grades.grid(OVERLAP),
        Picture(draw, "Word F1 of each system, with its interval"),
    )


def fluency(grades: Grades) -> Panel:
    note = (
        "Each reply is read alone, so a dull one wins on perplexity: read it beside D-1 and D-2, "
        "the share of distinct words and word pairs. Those fall as replies are added, and have no "
        "interval. One odd reply can decide the mean perplexity, so only its logarithm has one."
    )
    line = [grades.line("log_perplexity", REFERENCE), grades.line("distinct_2", REFERENCE)]
    return grades.panel(
        "Fluency",
        "is it likely language, without being dull?",
        " ".join(filter(None, line)).replace(" (no interval)", ""),
        (*_FLUENCY, *_VARIETY),
        note,
        *grades.grid(_FLUENCY),
        *grades.grid(_VARIETY),
    )


def voice(grades: Grades) -> Panel:
    note = "The cosine between the voices of a reply and of its reference."
    if "+layer=" in grades.provenance.get("speaker_model", {}).get("model", ""):
        note += " A layer of an encoder also hears the words, so saying the same ones raises it."
    if auc := grades.score(REFERENCE, "speaker_auc"):
        note += (
            f" This model puts a pair of one speaker above a pair of two {amount(auc)} of the time."
        )
    else:
        note += " For anchors, the references need a speaker column with two speakers or more."
    metrics = ["speaker_similarity"]
    line = grades.line(metrics[0], SAME_SPEAKER, OTHER_SPEAKER)
    question = "does it sound like the same person?"
    return grades.panel("Voice", question, line, metrics, note, *grades.grid(metrics))


def picture(grades: Grades) -> Panel:
    note = (
        "Lower is better. The kernel distance is unbiased: frames like the real ones score 0, give "
        "or take the interval. The Fréchet distance is too high at any sample size, so it has no "
        "interval, and the second table sets it beside real against real on equal terms."
    )
    caption = "One half of the dialogues against the real frames of the other half"
    return grades.panel(
        "Picture",
        "does it look real?",
        next(filter(None, map(grades.line, _PICTURE)), ""),
        _PICTURE[::2]
        if grades.provenance.get("image_model", {}).get("model", "inception") == "inception"
        else _PICTURE[1::2],
        note,
        *grades.grid(_PICTURE),
        *grades.grid(_PICTURE, caption, slice=HALF),
    )


def sync(grades: Grades) -> Panel:
    note = (
        "The offset is the lag, within 600 ms, at which the mouth's opening best follows the rise "
        "in loudness, and its confidence is that correlation. Lips lead a little in real speech. "
        "Where confidence is no higher than for another turn's sound, the offset means nothing."
    )
    line = grades.line("av_offset_ms", REFERENCE, by="av_error_ms")
    line += f" {grades.line('av_confidence', OTHER_SOUND)}" * bool(line)
    return grades.panel("Sync", "do the lips keep time?", line, _SYNC, note, *grades.grid(_SYNC))


def emotion(grades: Grades) -> Panel:
    line, note = grades.line("emotion_uar", REFERENCE), ""
    if line:
        facts, ear = grades.provenance["emotion"], grades.provenance["recogniser"]
        line += f" Chance is {percent(1 / len(facts['classes']))}%."
        note = (
            f"{ear['name']} chooses among {', '.join(facts['classes'])}. A reply without "
            "sound is a "
            f"miss. Always naming the commonest has an accuracy of {percent(facts['commonest'])}%."
        )
        if speech := ear["corpus"]:
            own = grades.score(ear["name"], "uar", corpus=speech["name"], condition="recogniser")
            note += f" Its own UAR on {speech['title']} is {with_interval(own)}."
    question = "does it sound like the reference's label?"
    return grades.panel("Emotion", question, line, _EMOTION, note, *grades.grid(_EMOTION))
