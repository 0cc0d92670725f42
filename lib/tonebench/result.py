"""What a run found, in a form that shows and saves itself."""

import os
import pkgutil
from collections.abc import Mapping
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pandas as pd

from tonebench import protocols
from tonebench.folders import expand_user
from tonebench.records import Record, finding_table
from tonebench.report import folder, page, text
from tonebench.report.panels import Report


def build_report(record: Record) -> Report:
    """Let a record's benchmark turn it into panels."""
    if not record.provenance.keys() & {"corpus", "corpora"}:
        return Report(record.benchmark)  # of a notebook that recorded no result
    benchmarks = [module.name for module in pkgutil.iter_modules(protocols.__path__)]
    name = record.benchmark if record.benchmark in benchmarks else "holdout"
    return import_module(f"tonebench.protocols.{name}.report").build_report(record)


class Result:
    """What a run found. In Jupyter it shows the first screen of its report.

    Each table is a copy, whose columns docs/results.md describes.

    Args:
        record: What a benchmark's `record` step returns.

    Example:
        ```python
        result = tonebench.evaluate("demo", "acoustic")
        result.scores.query("metric == 'uar'")
        result.save("reports/mine")
        ```
    """

    def __init__(self, record: Record) -> None:
        self._record = record
        self._folder: Path | None = None
        self._pages: Mapping[str, bytes] = {}  # what a notebook wrote, which the record cannot redo

    @cached_property
    def _report(self) -> Report:
        return build_report(self._record)

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each score, with its `value` and its 95% interval from `low` to `high`."""
        return self._record.scores.copy()

    @property
    def comparisons(self) -> pd.DataFrame:
        """A row for each tested difference between two scores."""
        return self._record.comparisons.copy()

    @property
    def ranks(self) -> pd.DataFrame:
        """A leaderboard's ranked systems. It is empty for other runs."""
        return self._record.tables.get("ranks", pd.DataFrame()).copy()

    @property
    def findings(self) -> pd.DataFrame:
        """What a reader should know before believing the scores."""
        return finding_table(self._record.findings)

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each system and test clip."""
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
        """Show the rest of the report, below its first screen.

        Returns:
            HTML that Jupyter shows as a cell's value.

        Example:
            ```python
            result.details()
            ```
        """
        return page.details(self._report, self._record)

    def methods(self) -> str:
        """Describe the run for a paper.

        Returns:
            A paragraph for each corpus, which ends with every warning.

        Example:
            ```python
            print(result.methods())
            ```
        """
        return self._report.methods

    def to_latex(self) -> str:
        """Write the tables of scores for a paper.

        Returns:
            LaTeX for a document that uses booktabs.

        Example:
            ```python
            Path("scores.tex").write_text(result.to_latex())
            ```
        """
        return text.to_latex(self._report)

    def save(self, out: str | os.PathLike[str]) -> Path:
        """Write the report and the tables.

        Args:
            out: A folder that is new, empty, or an earlier run, which is then replaced.

        Returns:
            The folder, which `tonebench.reopen` opens again.

        Example:
            ```python
            result.save("reports/mine") / "report.html"
            ```
        """
        files = folder.table_files(self._record) | dict(self._pages)
        if folder.REPORT not in files and self._report.summaries:
            blocks = [page.summary(self._report).html, self.details().html]
            files[folder.REPORT] = page.page(self._report.title, blocks)
        self._folder = folder.RUN_FOLDER.write(out, files)
        return self._folder

    def _repr_html_(self) -> str | None:
        return page.summary(self._report).html if self._report.summaries else None

    def __repr__(self) -> str:
        return text.to_terminal(self._report) or f"Ran {self._record.benchmark}."


def reopen(run: str | os.PathLike[str]) -> Result:
    """Open a saved run, from this or any earlier release.

    Args:
        run: Its folder, or any file in it.

    Returns:
        The result as it was saved.

    Example:
        ```python
        tonebench.reopen("reports/mine").scores
        ```
    """
    path = expand_user(run)
    if os.path.isfile(path):  # noqa: PTH113 - never raises
        path = path.parent
    result = Result(folder.read_run(path))
    pages = [path / folder.REPORT, path / folder.NOTEBOOK]
    result._folder = path.resolve()
    result._pages = {file.name: file.read_bytes() for file in pages if file.is_file()}
    return result
