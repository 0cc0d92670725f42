"""Which report a record gets."""

from importlib import import_module

from tonebench.records import Record
from tonebench.report import latex, prose, terminal
from tonebench.report.layout import Layout, Outcome
from tonebench.report.methods import methods
from tonebench.report.view import views_of

# Each is a package here with a `Report`, imported only when needed since seaborn is slow to load.
_STORIES = ("ladder", "deepdialogue", "voxemo", "emova", "multidialog", "speed")


class ByCorpus(Layout):
    """An audit, a holdout or a leaderboard: the same scores for each corpus."""

    templates = ("summary.html", "details.html")

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.views = views_of(record)

    @property
    def title(self) -> str:
        return prose.title(self.views)

    def outcomes(self) -> list[Outcome]:
        return [Outcome(prose.verdict(v), prose.protocol(v), v.record.findings) for v in self.views]

    def text(self) -> str:
        return "\n\n".join(map(terminal.summary, self.views))

    def methods(self) -> str:
        return "\n\n".join(map(methods, self.views))

    def latex(self) -> str:
        return "\n".join(map(latex.scores_table, self.views))


def layout_of(record: Record) -> Layout | None:
    """None for a notebook that recorded no result."""
    if not record.provenance.keys() & {"corpus", "corpora"}:
        return None
    if record.benchmark in _STORIES:
        story: Layout = import_module(f"tonebench.report.{record.benchmark}").Report(record)
        return story
    return ByCorpus(record)
