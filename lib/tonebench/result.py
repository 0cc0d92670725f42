"""What a run found, in a form that shows and saves itself."""

import os
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from tonebench.records import Record, finding_table
from tonebench.report import folder, latex, page, prose, terminal
from tonebench.report.methods import methods
from tonebench.report.view import views_of


class Result:
    """What a run found. In Jupyter it shows the first screen of its report."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._folder: Path | None = None
        self._pages: Mapping[str, bytes] = {}  # what a notebook wrote, which the record cannot redo

    @property
    def scores(self) -> pd.DataFrame:
        return self._record.scores.copy()

    @property
    def comparisons(self) -> pd.DataFrame:
        return self._record.comparisons.copy()

    @property
    def ranks(self) -> pd.DataFrame:
        """A leaderboard's ranked systems. It is empty for other runs."""
        return self._record.tables.get("ranks", pd.DataFrame()).copy()

    @property
    def findings(self) -> pd.DataFrame:
        return finding_table(self._record.findings)

    @property
    def predictions(self) -> pd.DataFrame:
        return self._record.predictions.copy()

    @property
    def folder(self) -> Path | None:
        """Where it was last saved."""
        return self._folder

    def details(self) -> page.Block:
        """The rest of the report, for Jupyter to show."""
        return page.details(self._record)

    def methods(self) -> str:
        """A paragraph for a paper, for each corpus."""
        return "\n\n".join(map(methods, views_of(self._record)))

    def to_latex(self) -> str:
        """The table of scores for each corpus, for a document that uses booktabs."""
        return "\n".join(map(latex.scores_table, views_of(self._record)))

    def save(self, out: str | os.PathLike[str]) -> Path:
        """Write the report and the tables into a folder that is new, empty or an earlier run."""
        files = folder.table_files(self._record) | dict(self._pages)
        if folder.REPORT not in files and (views := views_of(self._record)):
            blocks = [page.summary(self._record).html, self.details().html]
            files[folder.REPORT] = page.page(prose.title(views), blocks)
        self._folder = folder.RUN_FOLDER.write(out, files)
        return self._folder

    def _repr_html_(self) -> str | None:
        return page.summary(self._record).html if views_of(self._record) else None

    def __repr__(self) -> str:
        summaries = "\n\n".join(map(terminal.summary, views_of(self._record)))
        return summaries or f"Ran {self._record.benchmark}."


def reopen(run: str | os.PathLike[str]) -> Result:
    """A saved run, from its folder or any file in it."""
    path = Path(os.path.expanduser(run))  # noqa: PTH111 - never raises
    path = path.parent if os.path.isfile(path) else path  # noqa: PTH113 - never raises
    result = Result(folder.read_run(path))
    pages = (path / name for name in (folder.REPORT, folder.NOTEBOOK))
    result._folder = path.resolve()
    result._pages = {file.name: file.read_bytes() for file in pages if file.is_file()}
    return result
