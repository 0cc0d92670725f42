"""The report of the comparison of speed."""

from functools import cached_property
from typing import Any

from tonebench.keys import METRICS, OURS, STOCK, STOCK_FEATURES
from tonebench.records import Record
from tonebench.report.lookup import Lookup, amount
from tonebench.report.panels import Cell, Grid, Panel, Row, gap_cell, score_cell
from tonebench.report.story import Story
from tonebench.report.view import heading
from tonebench.wording import count

_STOCK = {
    "features": "transformers in float32, every layer pooled, and logistic regression",
    "transcription": "the pipeline in float32, greedy, and told the language",
}


def _times(row: Any) -> str:
    return f"{row.stock / row.ours:.1f} times as fast"


class Report(Story):
    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self._lookup, self._machine = Lookup(record), record.provenance["machine"]
        self._timings = list(record.tables["timings"].itertuples())

    @property
    def title(self) -> str:
        return f"Speed on {self.corpus['title']}"

    @property
    def verdict(self) -> str:
        first = self._timings[0]
        return (
            f"tonebench extracts the features of {first.model} {_times(first)} as stock "
            "transformers."
        )

    @property
    def protocol(self) -> str:
        extensions = ", ".join(self._machine["extensions"])
        return (
            f"{self.corpus['title']}; "
            f"{self._machine['processor']}{f' ({extensions})' * bool(extensions)}, "
            f"{count(self._machine['threads'], 'thread')}; both sides in one process, with "
            "the same weights."
        )

    @property
    def caveat(self) -> str:
        return (
            "Each ratio is from one run on one machine. Much of the gain is padding and "
            "silence that is skipped, so it shrinks on long clips that are full of speech."
        )

    @cached_property
    def panels(self) -> list[Panel]:
        models = [self._model(row) for row in self._timings if row.task != "scoring"]
        if not any(row.task == "transcription" for row in self._timings):
            models.append(
                Panel(
                    "Transcription", "", "Not measured. It needs asr_clips, and clips with a text."
                )
            )
        return [*models, *(self._scoring(row) for row in self._timings if row.task == "scoring")]

    def _model(self, row: Any) -> Panel:
        metric, key = (
            "uar" if row.task == "features" else "wer",
            {"condition": f"model:{row.model}"},
        )
        scores = {
            name: self._lookup.score(name, metric, **key) for name in (OURS, STOCK, STOCK_FEATURES)
        }
        gaps = {name: self._gap(name, metric, key["condition"]) for name in scores}
        details = {
            OURS: f"in {row.precision}; {row.checking:.1f} s of it is checking the files",
            STOCK: f"{_STOCK[row.task]}; batches of {row.batch:g}",
            STOCK_FEATURES: "which shows what the faster features cost",
        }
        rows = [
            Row(
                name,
                [
                    _seconds(row.ours if name == OURS else row.stock, row),
                    score_cell(score),
                    gap_cell(gaps[name]),
                ],
                details[name],
            )
            for name, score in scores.items()
            if score
        ]
        note = f"{count(int(row.clips), 'clip')}, {row.audio / 60:,.1f} minutes of audio."
        if row.task == "features":
            rows.append(
                Row("The limit", [_seconds(row.limit, row), Cell(), Cell()], self._rates(), True)
            )
            note += (
                f" Trimming left {row.heard / row.audio:.0%} of the audio. The limit is "
                "the time of our matrix products alone, at this machine's best rates; we reach "
                f"{row.limit / row.ours:.0%} of it."
            )
        answer = (
            f"{_times(row)}; {METRICS[metric].title} {amount(scores[OURS])} against stock's "
            f"{amount(scores[STOCK])}"
        )
        if probed := scores[STOCK_FEATURES]:
            answer += f", or {amount(probed)} with our probe on its features"
        grid = Grid(["", "Time", heading(metric), "tonebench less this"], rows)
        return Panel(
            f"{row.task.capitalize()}, {row.model.rpartition('/')[2]}",
            "how much faster, and at what cost?",
            f"{answer}.",
            [grid, note],
        )

    def _gap(self, other: str, metric: str, condition: str) -> Any:
        """Ours less the other, though a stored comparison may have either one first."""
        for gap in self.record.comparisons.itertuples():
            sides = {gap.system, gap.versus["system"]}
            if (sides, gap.metric, gap.condition) == ({OURS, other}, metric, condition):
                turned = {"difference": -gap.difference, "low": -gap.high, "high": -gap.low}
                return gap if gap.system == OURS else gap._replace(**turned)
        return None

    def _rates(self) -> str:
        rates = self._machine["operations_a_second"].items()
        return ", ".join(
            f"{rate / 1e9:,.0f} billion operations a second in {kind}" for kind, rate in rates
        )

    def _scoring(self, row: Any) -> Panel:
        rows = [
            Row(OURS, [Cell(f"{row.ours:.2f} s")], "every metric, class and slice, by jackknife"),
            Row(
                STOCK,
                [Cell(f"{row.stock:.2f} s")],
                f"three metrics from scikit-learn, in {row.draws:,.0f} bootstrap draws",
            ),
        ]
        answer = f"{_times(row)}, on {count(int(row.clips), 'prediction')}."
        return Panel("Scoring", "how long do intervals take?", answer, [Grid(["", "Time"], rows)])

    @property
    def facts(self) -> list[tuple[str, Any]]:
        provenance = self.record.provenance
        models = [
            (name.capitalize(), own)
            for name, own in provenance.items()
            if name.startswith("encoder ")
        ]
        return [("The machine", self._machine), *models, ("Transcripts", provenance.get("asr"))]

    def methods(self) -> str:
        return (
            f"We timed tonebench {self.record.provenance['versions']['tonebench']} against "
            "transformers and scikit-learn, from the audio files to the result, leaving out "
            "imports, loading weights and fitting the classifier. Stock had its fastest batch "
            "size, and tonebench ran between its two halves. tonebench's time includes checking "
            "each file and writing an empty cache, and not the search for copies. UAR is on "
            "held-out folds."
        )


def _seconds(seconds: float, row: Any) -> Cell:
    return Cell(f"{seconds:,.1f} s", f"{row.audio / seconds:,.1f} times real time")
