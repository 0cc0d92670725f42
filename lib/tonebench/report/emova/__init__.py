"""The report of EMOVA's protocol."""

from functools import cached_property
from typing import Any

from tonebench.keys import METRICS
from tonebench.records import Record
from tonebench.report.emova import sections
from tonebench.report.lookup import with_interval
from tonebench.report.panels import Panel
from tonebench.report.story import Story
from tonebench.wording import count


class Report(Story):
    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self._grades = sections.Grades(record)

    @property
    def title(self) -> str:
        return f"EMOVA's protocol on {self.corpus['title']}"

    @property
    def verdict(self) -> str:
        grades = self._grades
        if grades.doubted:
            return "The judge fails its controls, so this run cannot say how good the answers are."
        if grades.metric is None:
            return "The answers were not judged. Below is what can be measured without that."
        score, rivals = grades.score(grades.lead, grades.metric), list[str]()
        for gap in self.record.comparisons.itertuples():
            sides = {gap.system, gap.versus["system"]}
            if gap.metric == grades.metric and grades.lead in sides and not gap.significant:
                rivals += sides - {grades.lead}
        doubt = f", but these items cannot separate it from {', '.join(rivals)}" * bool(rivals)
        return (
            f"{grades.lead} scores {with_interval(score)} of 10, "
            f"{METRICS[grades.metric].title.lower()}{doubt}."
        )

    @property
    def protocol(self) -> str:
        provenance, unit = self.record.provenance, self.corpus["grouped_by"]
        parts = [
            count(self.corpus["items"], "item"),
            *(f"judge {name}" for name in [*provenance.get("judges", [])][:1]),
        ]
        parts += [f"transcripts by {provenance['asr']['model']}"] if "asr" in provenance else []
        line = f"{self.corpus['title']}: {'; '.join(parts)}; 95% intervals over {unit}s."
        return line + f" The lines below are for {self._grades.lead}." * (
            len(self._grades.systems) > 1
        )

    @property
    def caveat(self) -> str:
        return (
            "A judge and a recogniser are models with faults of their own, which no "
            "interval covers. "
            "Nobody listened to these replies unless you supplied ratings."
        )

    @cached_property
    def panels(self) -> list[Panel]:
        each = (
            sections.answers,
            sections.transcripts,
            sections.style,
            sections.control,
            sections.judge,
            sections.leakage,
        )
        return [
            *(panel(self._grades) for panel in each),
            *sections.worst(self._grades),
            sections.published(self._grades),
        ]

    @property
    def corpora(self) -> list[dict[str, Any]]:
        speech = self.record.provenance.get("recogniser", {}).get("corpus")
        return [self.corpus, *[speech] * bool(speech)]

    @property
    def facts(self) -> list[tuple[str, Any]]:
        provenance = self.record.provenance
        judges = [
            (f"The judge {name}", facts) for name, facts in provenance.get("judges", {}).items()
        ]
        return [
            *judges,
            ("Transcripts", provenance.get("asr")),
            ("The recogniser", provenance.get("recogniser")),
        ]

    def methods(self) -> str:
        provenance = self.record.provenance
        sentences = [
            "Following EMOVA (arXiv:2409.18042), we evaluated "
            f"{', '.join(self._grades.systems)} on "
            f"{count(self.corpus['items'], 'item')} with tonebench "
            f"{provenance['versions']['tonebench']}."
        ]
        if judges := provenance.get("judges"):
            sentences.append(
                f"{next(iter(judges.values()))['model']} judged the replies at temperature "
                "0. A missing "
                "or invalid reply scores 0, and a malformed verdict is left out."
            )
        if asr := provenance.get("asr"):
            sentences.append(
                f"Speech was transcribed by {asr['model']}. Error rates are all edits over "
                "all words, "
                "after Whisper's normalisation of English, or over characters for Chinese."
            )
        if recogniser := provenance.get("recogniser"):
            sentences.append(
                f"Emotion was recognised by {recogniser['name']}, as a choice among angry, "
                "happy, neutral and sad."
            )
        sentences.append(f"95% intervals come from a jackknife over {self.corpus['grouped_by']}s.")
        return " ".join([*sentences, *(f.message for f in self.findings if f.severity != "info")])
