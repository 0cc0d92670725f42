"""The report of DeepDialogue's protocol."""

from functools import cached_property
from typing import Any

from tonebench.records import Record
from tonebench.report import prose
from tonebench.report.deepdialogue import sections
from tonebench.report.lookup import amount, with_interval
from tonebench.report.methods import methods
from tonebench.report.panels import Panel
from tonebench.report.reading import Reading
from tonebench.report.story import Story
from tonebench.report.view import percent
from tonebench.wording import count


class Report(Story):
    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self._reading = Reading(record)
        self._targets = [sections.Target(self._reading, t) for t in record.provenance["targets"]]

    @property
    def title(self) -> str:
        return f"DeepDialogue's protocol: what does {self.corpus['title']} teach?"

    @property
    def verdict(self) -> str:
        target = self._targets[0]
        away, chance = target.away("uar"), 1 / len(target.classes)
        against = "where chance is" if away.low > chance else "not clearly above chance,"
        return (
            f"{target.system} scores {amount(target.at_home('uar'))} UAR on held-out "
            f"{self.corpus['title']} and {with_interval(away)} on {target.title}, {against} "
            f"{percent(chance)}%."
        )

    @property
    def protocol(self) -> str:
        several = len(self._reading.systems) > 1
        return (
            prose.protocol(self._reading.view)
            + " The system shown was best on validation." * several
        )

    @property
    def caveat(self) -> str:
        if self._reading.view.found("voices_from_target"):
            caveat = (
                "The training voices derive from RAVDESS, so that target flatters the transfer."
            )
        elif self._targets[0].facts["synthetic"]:
            caveat = "The target is synthetic too, so nothing here is about people."
        else:
            caveat = "The transfer holds for this pair of corpora and one training run."
        return f"{caveat} {prose.DELIVERY}"

    @cached_property
    def panels(self) -> list[Panel]:
        reading, targets = self._reading, self._targets
        return [
            sections.held_out(reading),
            sections.transfer(targets),
            sections.by_class(targets),
            sections.balance(reading),
            sections.published(reading, targets),
        ]

    @property
    def passed_checks(self) -> list[str]:
        return prose.passed_checks(self._reading.view)

    @property
    def corpora(self) -> list[dict[str, Any]]:
        return [self.corpus, *(target.facts for target in self._targets)]

    @property
    def facts(self) -> list[tuple[str, Any]]:
        return [("The probe on the target", self.record.provenance["baseline"])]

    def methods(self) -> str:
        study, probe = (self.record.provenance[name] for name in ("study", "baseline"))
        targets = "; ".join(
            t.title
            + f" ({t.facts['credit']})" * bool(t.facts["credit"])
            + f", over {', '.join(t.classes)}"
            for t in self._targets
        )
        return (
            f"{methods(self._reading.view)}\n\nFollowing Koudounas et al. (2025), clips were cut "
            f"to 8 s, and RAVDESS's to 5 s. {study['best']} had the best accuracy on "
            f"{count(study['validation_clips'], 'validation clip')}, and was applied without "
            f"further training to {targets}. The baseline, on {probe['method']}, was trained on "
            "each target in speaker folds and in random folds."
        )
