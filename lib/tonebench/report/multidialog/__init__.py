"""The report of MultiDialog's protocol."""

from functools import cached_property
from typing import Any

from tonebench.keys import OTHER_TURN
from tonebench.records import Record
from tonebench.report.lookup import with_interval
from tonebench.report.multidialog import sections
from tonebench.report.panels import Panel
from tonebench.report.story import Story
from tonebench.wording import count, listing

_MODELS = {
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
    "recogniser": ("The recogniser", "Emotion was recognised by {name}."),
}


class Report(Story):
    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self._grades = sections.Grades(record)

    @property
    def title(self) -> str:
        return f"MultiDialog's protocol on {self.corpus['title']}"

    @property
    def verdict(self) -> str:
        if not (ranked := self._grades.ranked("f1")):
            return "Meaning was not measured. Below is what can be measured without it."
        lead, beaten = ranked[0], set()
        for gap in self.record.comparisons.query("metric == 'f1' and significant").itertuples():
            sides = [gap.system, gap.versus["system"]][:: 1 if gap.difference > 0 else -1]
            beaten |= {sides[1]} if sides[0] == lead.system else set()
        rivals = [score.system for score in ranked[1:] if score.system not in beaten]
        if self._grades.score(OTHER_TURN, "f1") and OTHER_TURN not in beaten:
            rivals.append("another turn's reply")
        doubt = f", but these turns do not show it ahead of {listing(rivals)}" * bool(rivals)
        return (
            f"{lead.system} ({self._grades.kinds[lead.system]}) "
            f"{'leads with' if ranked[1:] else 'has'} a word F1 of {with_interval(lead)}{doubt}."
        )

    @property
    def protocol(self) -> str:
        unit, kinds = self.corpus["grouped_by"], self._grades.kinds
        systems = listing(f"{name} ({kind})" for name, kind in kinds.items())
        return (
            f"{self.corpus['title']}: {count(self.corpus['items'], 'turn')}; {systems}; 95% "
            f"intervals over {count(self.corpus['groups'], unit)}."
        )

    @property
    def caveat(self) -> str:
        return (
            "Each figure compares a reply with one real reply, through a model with faults of its "
            "own. Nobody watched these replies, and the intervals hold for these speakers only."
        )

    @cached_property
    def panels(self) -> list[Panel]:
        each = (
            sections.meaning,
            sections.fluency,
            sections.voice,
            sections.picture,
            sections.sync,
            sections.emotion,
        )
        return [panel(self._grades) for panel in each]

    @property
    def corpora(self) -> list[dict[str, Any]]:
        speech = self.record.provenance.get("recogniser", {}).get("corpus")
        return [self.corpus, *[speech] * bool(speech)]

    @property
    def facts(self) -> list[tuple[str, Any]]:
        return [(title, self.record.provenance.get(role)) for role, (title, _) in _MODELS.items()]

    def methods(self) -> str:
        provenance = self.record.provenance
        opening = (
            "Following MultiDialog (arXiv:2406.07867), we evaluated "
            f"{', '.join(self._grades.kinds)} "
            f"on {count(self.corpus['items'], 'turn')} with tonebench "
            f"{provenance['versions']['tonebench']}."
        )
        used = [
            text.format_map(provenance[role])
            for role, (_, text) in _MODELS.items()
            if role in provenance
        ]
        closing = f"95% intervals come from a jackknife over {self.corpus['grouped_by']}s."
        warnings = [finding.message for finding in self.findings if finding.severity != "info"]
        return " ".join([opening, *used, closing, *warnings])
