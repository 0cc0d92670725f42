"""The report of VoxEmo's protocol."""

from functools import cached_property
from typing import Any

from tonebench.keys import PRIOR
from tonebench.metrics.soft import KL_FLOOR
from tonebench.records import Record
from tonebench.report import prose
from tonebench.report.lookup import Lookup, amount, size_of, with_interval
from tonebench.report.panels import Panel
from tonebench.report.story import Story
from tonebench.report.voxemo import sections
from tonebench.report.voxemo.results import ENSEMBLE, Results, short
from tonebench.wording import count, listing


class Report(Story):
    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self._lookup = Lookup(record)
        every = (Results(record, self._lookup, facts) for facts in self.corpora)
        self._results = [results for results in every if results.conditions]
        self._first = self._results[0]

    @property
    def title(self) -> str:
        return f"VoxEmo's protocol on {listing((r.title for r in self._results), limit=4)}"

    @property
    def verdict(self) -> str:
        first = self._first
        own, asked = first.score(first.lead, "macro_f1"), first.prompts(first.lead)
        line = f"{first.lead} scores {with_interval(own)} macro-F1 on {first.title}"
        if own.condition == ENSEMBLE:
            line += f" as an ensemble of {len(asked)} prompts"
        if first.rival:
            line += f", against {amount(first.score(first.rival, 'macro_f1'))} for {first.rival}"
        return f"{line}."

    @property
    def protocol(self) -> str:
        first = self._first
        own, asked = (
            first.score(first.lead, "accuracy"),
            listing(map(short, first.prompts(first.lead))),
        )
        line = (
            f"{first.title}: {size_of(own)}, "
            f"{count(len(first.facts['classes']), 'class', 'classes')}"
        )
        line += f"; prompts {asked}" * bool(asked) + f"; 95% intervals over {own.grouped_by}s."
        return line + f" The lines below are for {first.title}." * (len(self._results) > 1)

    @property
    def caveat(self) -> str:
        if self.corpus["synthetic"]:
            return "Synthetic voices follow rules that people do not. Evaluate on real speech next."
        return (
            "A language model may have met these clips in training, and the best prompt here was "
            "picked on the test clips, so quote the ensemble or a prompt chosen "
            f"beforehand. {prose.DELIVERY}"
        )

    @cached_property
    def panels(self) -> list[Panel]:
        return [
            sections.overview(self.record, self._results),
            sections.prompts(self._results),
            sections.listeners(self._results),
            sections.across(self.record, self._lookup),
            *sections.published(self._results),
        ]

    @property
    def corpora(self) -> list[dict[str, Any]]:
        return self.record.provenance["evaluated"]

    @property
    def facts(self) -> list[tuple[str, Any]]:
        return [
            (f"The prompt {name}", own) for name, own in self.record.provenance["prompts"].items()
        ]

    def methods(self) -> str:
        provenance = self.record.provenance
        corpora = "; ".join(
            r.title
            + f" ({r.facts['credit']})" * bool(r.facts["credit"])
            + f", {size_of(r.score(r.lead, 'accuracy'))}"
            for r in self._results
        )
        sentences = [
            f"Following VoxEmo (arXiv:2603.08936), we evaluated on {corpora}, with tonebench "
            f"{provenance['versions']['tonebench']}."
        ]
        for system in dict.fromkeys(system for r in self._results for system in r.conditions):
            sentences.append(self._described(system))
        sentences.append(
            "A reply's last label field was matched to the corpus's classes, and a reply "
            "without one "
            "plain label counts as wrong. The ensemble gives each class its share of the prompts' "
            "votes, with a failure spread evenly. 95% intervals come from a jackknife over "
            f"{self.corpus['grouped_by']}s."
        )
        if any(results.score(PRIOR, "js") for results in self._results):
            sentences.append(
                "Distributions were compared with each clip's unsmoothed vote shares: KL "
                "in nats with "
                f"a floor of {KL_FLOOR:g}, and JS in bits."
            )
        return " ".join([*sentences, *(f.message for f in self.findings if f.severity != "info")])

    def _described(self, system: str) -> str:
        if not (facts := self.record.provenance["systems"].get(system)):
            return f"The replies of {system} were generated elsewhere."
        what = (
            facts["method"]
            if "settings" in facts or "learns" in facts
            else f"a ridge classifier on {facts['method']}"
        )
        trained = (
            f", trained on {self.corpus['split']['description']}"
            if facts.get("learns", True)
            else ""
        )
        return f"{system} is {what}{trained}."
