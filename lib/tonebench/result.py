"""What a run found, in a form that shows and saves itself."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import pandas as pd

from tonebench.records import Record, finding_table
from tonebench.report import folder, page
from tonebench.report.layout import Layout
from tonebench.report.layouts import ByCorpus, layout_of


class Result:
    """What a run found. In Jupyter it shows the first screen of its report."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._folder: Path | None = None
        self._pages: Mapping[str, bytes] = {}  # what a notebook wrote, which the record cannot redo

    @cached_property
    def _layout(self) -> Layout | None:
        return layout_of(self._record)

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
    def measures(self) -> pd.DataFrame:
        """A row for each metric of each reply. It is empty for runs that grade no replies."""
        return self._record.measures.copy()

    @property
    def folder(self) -> Path | None:
        """Where it was last saved."""
        return self._folder

    def details(self) -> page.Block:
        """The rest of the report, for Jupyter to show."""
        return page.details(self._layout or ByCorpus(self._record))

    def methods(self) -> str:
        """A paragraph for a paper, for each corpus."""
        return self._layout.methods() if self._layout else ""

    def to_latex(self) -> str:
        """The tables of scores, for a document that uses booktabs."""
        return self._layout.latex() if self._layout else ""

    def save(self, out: str | os.PathLike[str]) -> Path:
        """Write the report and the tables into a folder that is new, empty or an earlier run."""
        files = folder.table_files(self._record) | dict(self._pages)
        if folder.REPORT not in files and self._layout:
            blocks = [page.summary(self._layout).html, self.details().html]
            files[folder.REPORT] = page.page(self._layout.title, blocks)
        self._folder = folder.RUN_FOLDER.write(out, files)
        return self._folder

    def _repr_html_(self) -> str | None:
        return page.summary(self._layout).html if self._layout else None

    def __repr__(self) -> str:
        return self._layout.text() if self._layout else f"Ran {self._record.benchmark}."


def reopen(run: str | os.PathLike[str]) -> Result:
    """A saved run, from its folder or any file in it."""
    path = Path(os.path.expanduser(run))  # noqa: PTH111 - never raises
    path = path.parent if os.path.isfile(path) else path  # noqa: PTH113 - never raises
    result = Result(folder.read_run(path))
    pages = (path / name for name in (folder.REPORT, folder.NOTEBOOK))
    result._folder = path.resolve()
    result._pages = {file.name: file.read_bytes() for file in pages if file.is_file()}
    return result
