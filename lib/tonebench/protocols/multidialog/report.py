"""The report of MultiDialog's protocol."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tonebench.evaluation.recogniser import RECOGNISER
from tonebench.metrics import METRICS
from tonebench.protocols.multidialog.frames import HALF, WITH_INCEPTION, WITH_OTHER_MODEL
from tonebench.protocols.multidialog.lip_sync import LSE, OFFSET
from tonebench.protocols.multidialog.scoring import (
    OTHER_SOUND,
    OTHER_SPEAKER,
    OTHER_TURN,
    REFERENCE,
    SAME_SPEAKER,
)
from tonebench.protocols.multidialog.speech import EMOTION, SIMILARITY
from tonebench.protocols.multidialog.text import PERPLEXITY, VARIETY
from tonebench.records import Record
from tonebench.report import figures
from tonebench.report.assembly import assemble_report
from tonebench.report.formatting import (
    format_score,
    format_value,
    gap_cell,
    metric_heading,
    percent,
)
from tonebench.report.lookup import Comparison, Score
from tonebench.report.panels import Item, Panel, Plot, Report, ReportTable, Row
from tonebench.report.replies import ReplyLookup
from tonebench.wording import count, listing

_PICTURE = ("kid", "kernel_distance", "fid", "frechet_distance")
_MAX_IN_A_LINE = 3
_ANCHORS = {  # how a sentence calls each, and its note in a table
    REFERENCE: ("reference", "the real turn, measured the same way"),
    OTHER_TURN: ("another turn", "a floor: a real reply, to something else"),
    SAME_SPEAKER: ("same speaker", "another real turn"),
    OTHER_SPEAKER: ("another speaker", "another real turn"),
    OTHER_SOUND: ("another turn's sound", "a floor: real lips, other words"),
}
_MODELS = {  # by key in the provenance: its title there, and its sentence in the methods
    "asr": ("Transcripts", "Speech was transcribed by {model}, and scored by that transcript."),
    "bleu": (
        "BLEU",
        "BLEU is sacrebleu's ({signature}); METEOR, F1 and D-n use words without case or "
        "punctuation.",
    ),
    "language_model": (
        "Perplexity",
        "Perplexity is that of each reply alone under {model}, averaged.",
    ),
    "speaker_model": ("Voices", "Voices were compared by the cosine of vectors from {model}."),
    "image_model": (
        "Frames",
        "Frames were sampled at {frames_per_second:g} a second, resized ({resizer}) and "
        "embedded by {model}.",
    ),
    "faces": (
        "Faces",
        "Faces were found by {face_detector}, and offsets by correlating mouth motion "
        "with loudness.",
    ),
    "syncnet": ("SyncNet", "LSE-C and LSE-D are SyncNet's, with the weights {model}."),
    RECOGNISER: ("The recogniser", "Emotion was recognised by {name}."),
}


class _MultiDialogLookup(ReplyLookup):
    """The run's scores, and the lines and tables that each panel makes of them."""

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        systems = self.provenance["systems"]
        self.modalities = {name: system["modality"] for name, system in systems.items()}
        self.speaker_model = self.provenance.get("speaker_model", {})

    def heading(self, metric: str, usual: str) -> str:
        """Only with the protocol's own model is speaker similarity the paper's SIM."""
        return "SIM" if metric == SIMILARITY and self.speaker_model.get("is_sim") else usual

    def headings(self, metrics: Sequence[str]) -> list[str]:
        return ["", *(self.heading(metric, metric_heading(metric)) for metric in metrics)]

    def ranked(self, metric: str) -> list[Score]:
        """List the systems' scores, best first."""
        descending = METRICS[metric].higher_is_better
        return sorted(self.scores_of(metric), key=lambda score: score.value, reverse=descending)

    def line(
        self,
        metric: str,
        *anchors: str,
        title: str = "",
        ranked_by: str = "",
        write: Callable[[Score], str] = format_score,
    ) -> str:
        """Name the best few systems and then the anchors. It is empty if no system has a score."""
        names = [score.system for score in self.ranked(ranked_by or metric)]
        if not names:
            return ""
        parts = [f"{name} {write(self.score(name, metric))}" for name in names[:_MAX_IN_A_LINE]]
        if len(names) > _MAX_IN_A_LINE:
            parts.append(f"{len(names) - _MAX_IN_A_LINE} more below")
        line = f"{title or self.heading(metric, METRICS[metric].title)}: {'; '.join(parts)}."
        beside = []
        for anchor in anchors:
            if score := self.get(anchor, metric):
                words, _ = _ANCHORS[anchor]
                beside.append(f"{words} {format_value(score)}")
        return f"{line} Beside: {'; '.join(beside)}." if beside else line

    def table(self, metrics: Sequence[str], caption: str = "", **key: str) -> Iterator[ReportTable]:
        """Yield a table with a row for each system and anchor, unless none has these metrics."""
        notes = self.modalities | {anchor: note for anchor, (_, note) in _ANCHORS.items()}
        metrics = [m for m in metrics if any(self.get(name, m, **key) for name in notes)]
        rows = []
        for name, note in notes.items():
            scores = {metric: self.get(name, metric, **key) for metric in metrics}
            if any(scores.values()):
                cells = [self.cell(score, of_frames=m in _PICTURE) for m, score in scores.items()]
                rows.append(Row(name, cells, note, is_reference=name in _ANCHORS))
        if rows:
            yield ReportTable(self.headings(metrics), rows, caption)

    def differences(self, metrics: Sequence[str]) -> Iterator[ReportTable]:
        """Yield a table with a row for each pair that was compared, unless none was."""
        pairs: dict[tuple[str, str], dict[str, Comparison]] = {}
        for gap in self.comparisons:
            if gap.metric in metrics and not math.isnan(gap.difference):
                pairs.setdefault((gap.system, gap.versus["system"]), {})[gap.metric] = gap
        metrics = [m for m in metrics if any(m in gaps for gaps in pairs.values())]
        rows = []
        for (name, other), gaps in pairs.items():
            first = self.modalities[name]
            second = self.modalities.get(other, first)
            note = "" if first == second else f"not like for like: {first} against {second}"
            rows.append(Row(f"{name} − {other}", [gap_cell(gaps.get(m)) for m in metrics], note))
        if rows:
            note = "Paired, and corrected for the number of pairs. Bold is significant."
            yield ReportTable(self.headings(metrics), rows, "Differences", note)

    def not_measured(self, metrics: Sequence[str]) -> tuple[list[str], list[str]]:
        """Say what was not measured and why: for every system, and for single ones."""
        absent: dict[tuple[str, str], list[str]] = {}
        for row in self.rows("not_measured"):
            if row["metric"] in metrics:
                title = METRICS[row["metric"]].title
                absent.setdefault((row["system"], row["reason"]), []).append(title)
        for_all = []
        for_some = []
        for (system, reason), titles in absent.items():
            if system:
                for_some.append(f"Not measured for {system}. {reason}")
            elif len(titles) < len(metrics):
                for_all.append(f"Not measured: {', '.join(titles)}. {reason}")
            else:
                for_all.append(f"Not measured. {reason}")
        return for_all, for_some

    def panel(
        self, name: str, question: str, line: str, metrics: Sequence[str], items: Sequence[Item]
    ) -> Panel:
        """Add the differences and what was not measured. Without a line, give only the reasons."""
        for_all, for_some = self.not_measured(metrics)
        if not line:
            answer = " ".join(for_all or for_some) or "Not measured: nothing could be scored."
            return Panel(question, name=name, answer=answer)
        items = [*items, *self.differences(metrics), *for_some]
        return Panel(question, items, name, " ".join([line, *for_all]))


def build_report(record: Record) -> Report:
    """Turn the record of MultiDialog's protocol into panels."""
    lookup = _MultiDialogLookup(record)
    corpus = lookup.corpus
    provenance = {}
    sentences = []
    for role, (title, sentence) in _MODELS.items():
        if role in record.provenance:
            provenance[title] = record.provenance[role]
            sentences.append(sentence.format_map(record.provenance[role]))
    systems = listing(f"{name} ({kind})" for name, kind in lookup.modalities.items())
    panels = (_meaning, _fluency, _voice, _picture, _sync, _emotion)
    return assemble_report(
        record,
        title=f"MultiDialog's protocol on {corpus['title']}",
        verdict=_verdict(lookup),
        protocol=f"{corpus['title']}: {count(corpus['items'], 'turn')}; {systems}; 95% intervals "
        f"over {count(corpus['groups'], corpus['grouped_by'])}.",
        caveat="Each figure compares a reply with one real reply, through a model with faults of "
        "its own. Nobody watched these replies, and the intervals hold for these speakers only.",
        panels=[panel(lookup) for panel in panels],
        methods=lookup.methods("MultiDialog (arXiv:2406.07867)", "turn", sentences),
        corpora=lookup.corpora,
        provenance=provenance,
    )


def _verdict(lookup: _MultiDialogLookup) -> str:
    ranked = lookup.ranked("f1")
    if not ranked:
        return "Meaning was not measured. Below is what can be measured without it."
    best, *others = ranked
    beaten = set()
    for gap in lookup.comparisons:
        if gap.metric == "f1" and gap.significant:
            ordered = gap if gap.difference > 0 else gap.reversed()
            if ordered.system == best.system:
                beaten.add(ordered.versus["system"])
    rivals = [score.system for score in others if score.system not in beaten]
    if lookup.get(OTHER_TURN, "f1") and OTHER_TURN not in beaten:
        rivals.append("another turn's reply")
    doubt = f", but these turns do not show it ahead of {listing(rivals)}" if rivals else ""
    subject = f"{best.system} ({lookup.modalities[best.system]})"
    verb = "leads with" if others else "has"
    return f"{subject} {verb} a word F1 of {format_score(best)}{doubt}."


def _meaning(lookup: _MultiDialogLookup) -> Panel:
    metrics = ("f1", "bleu", "bleu_1", "meteor")
    note = (
        "Speech is scored by its transcript alone. A missing or empty reply scores 0. Many replies "
        "are fitting, so a good system lies far below the reference; it should lie above another "
        "turn's reply."
    )
    names = [name for name in (*lookup.systems, *_ANCHORS) if lookup.get(name, "f1")]
    series = {"F1": [lookup.get(name, "f1") for name in names]}
    draw = partial(figures.dots, names=names, series=series, label="F1")
    plot = Plot(draw, "Word F1 of each system, with its interval")
    items: list[Item] = [note, *lookup.table(metrics), plot]
    line = lookup.line("f1", REFERENCE, OTHER_TURN, title="Word F1")
    return lookup.panel("Meaning", "does it say what the real speaker said?", line, metrics, items)


def _fluency(lookup: _MultiDialogLookup) -> Panel:
    def write(score: Score) -> str:
        return format_value(score) if math.isnan(score.low) else format_score(score)

    metrics = (*PERPLEXITY, "empty_replies")
    note = (
        "Each reply is read alone, so a dull one wins on perplexity: read it beside D-1 and D-2, "
        "the share of distinct words and word pairs. Those fall as replies are added, and have no "
        "interval. One odd reply can decide the mean perplexity, so only its logarithm has one."
    )
    lines = [lookup.line(m, REFERENCE, write=write) for m in ("log_perplexity", "distinct_2")]
    items: list[Item] = [note, *lookup.table(metrics), *lookup.table(VARIETY)]
    question = "is it likely language, without being dull?"
    return lookup.panel("Fluency", question, " ".join(lines).strip(), metrics + VARIETY, items)


def _voice(lookup: _MultiDialogLookup) -> Panel:
    note = "The cosine between the voices of a reply and of its reference."
    if lookup.speaker_model.get("family") != "x-vector":
        note += " A layer of an encoder also hears the words, so saying the same ones raises it."
    if auc := lookup.get(REFERENCE, "speaker_auc"):
        share = format_value(auc)
        note += f" This model puts a pair of one speaker above a pair of two {share} of the time."
    else:
        note += " For anchors, the references need a speaker column with two speakers or more."
    line = lookup.line(SIMILARITY, SAME_SPEAKER, OTHER_SPEAKER)
    items: list[Item] = [note, *lookup.table([SIMILARITY])]
    return lookup.panel("Voice", "does it sound like the same person?", line, [SIMILARITY], items)


def _picture(lookup: _MultiDialogLookup) -> Panel:
    note = (
        "Lower is better. The kernel distance is unbiased: frames like the real ones score 0, give "
        "or take the interval. The Fréchet distance is too high at any sample size, so it has no "
        "interval, and the second table sets it beside real against real on equal terms."
    )
    model = lookup.provenance.get("image_model", {}).get("model", "inception")
    frechet, kernel = WITH_INCEPTION if model == "inception" else WITH_OTHER_MODEL
    caption = "One half of the dialogues against the real frames of the other half"
    items: list[Item] = [
        note,
        *lookup.table(_PICTURE),
        *lookup.table(_PICTURE, caption, slice=HALF),
    ]
    scored = [metric for metric in _PICTURE if lookup.scores_of(metric)]
    line = lookup.line(scored[0]) if scored else ""
    return lookup.panel("Picture", "does it look real?", line, (kernel, frechet), items)


def _sync(lookup: _MultiDialogLookup) -> Panel:
    note = (
        "The offset is the lag, within 600 ms, at which the mouth's opening best follows the rise "
        "in loudness, and its confidence is that correlation. Lips lead a little in real speech. "
        "Where confidence is no higher than for another turn's sound, the offset means nothing."
    )
    line = lookup.line("av_offset_ms", REFERENCE, ranked_by="av_error_ms")
    if line:
        line += f" {lookup.line('av_confidence', OTHER_SOUND)}"
    items: list[Item] = [note, *lookup.table(OFFSET + LSE)]
    return lookup.panel("Sync", "do the lips keep time?", line, OFFSET + LSE, items)


def _emotion(lookup: _MultiDialogLookup) -> Panel:
    line = lookup.line("emotion_uar", REFERENCE)
    note = ""
    if line:
        classes = lookup.provenance["emotion"]["classes"]
        commonest = percent(lookup.provenance["emotion"]["commonest"])
        line += f" Chance is {percent(1 / len(classes))}%."
        note = (
            f"{lookup.recogniser['name']} chooses among {', '.join(classes)}. A reply without "
            f"sound is a miss. Always naming the commonest has an accuracy of {commonest}%."
        )
        if speech := lookup.recogniser["corpus"]:
            note += f" Its own UAR on {speech['title']} is {format_score(lookup.recogniser_uar())}."
    question = "does it sound like the reference's label?"
    return lookup.panel("Emotion", question, line, EMOTION, [note, *lookup.table(EMOTION)])
