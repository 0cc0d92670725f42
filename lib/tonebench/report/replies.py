"""What the reports of the dialogue benchmarks share."""

from collections.abc import Sequence

from tonebench.evaluation.recogniser import RECOGNISER
from tonebench.records import Json, Record
from tonebench.report.assembly import software_name, warnings_for_methods
from tonebench.report.formatting import score_cell
from tonebench.report.lookup import Score, ScoreLookup
from tonebench.report.methods import interval_details
from tonebench.report.panels import Cell
from tonebench.wording import count


class ReplyLookup(ScoreLookup):
    """The scores of a run that grades replies.

    Attributes:
        systems: The names of the systems, without any judge or anchor.
        recogniser: The provenance of the emotion recogniser. It is empty if there was none.
        corpora: The provenance of the items, and then of any speech that the recogniser was given.
    """

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.systems: list[str] = list(self.provenance["systems"])
        self.recogniser: Json = self.provenance.get(RECOGNISER, {})
        self.corpora = [self.corpus]
        if speech := self.recogniser.get("corpus"):
            self.corpora.append(speech)

    def scores_of(self, metric: str) -> list[Score]:
        """List the score of each system that has one."""
        scores = [self.get(system, metric) for system in self.systems]
        return [score for score in scores if score]

    def recogniser_uar(self) -> Score:
        corpus = self.recogniser["corpus"]["name"]
        return self.score(self.recogniser["name"], "uar", corpus=corpus, condition=RECOGNISER)

    def cell(self, score: Score | None, of_frames: bool = False) -> Cell:
        """Make a score's cell, with the number that it rests on unless that is all the items."""
        cell = score_cell(score)
        if score is None or (score.n == self.corpus["items"] and not of_frames):
            return cell
        size = f"{score.n:,} frames" if of_frames else f"n = {score.n:,}"
        return cell._replace(note=f"{cell.note}; {size}" if cell.note else size)

    def methods(self, paper: str, noun: str, sentences: Sequence[str]) -> str:
        """Write the methods paragraph around a benchmark's sentences. `noun` is for one item."""
        opening = (
            f"Following {paper}, we evaluated {', '.join(self.systems)} on "
            f"{count(self.corpus['items'], noun)} with {software_name(self.record)}."
        )
        unit = self.corpus["grouped_by"]
        closing = [f"95% intervals come from a jackknife over {unit}s."]
        closing += interval_details(self.provenance, unit)
        warnings = warnings_for_methods(self.record, self.corpora)
        return " ".join([opening, *sentences, *closing, *warnings])
