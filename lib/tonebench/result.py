"""What a run found, in a form that shows and saves itself."""

import os
import pkgutil
from collections.abc import Mapping
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pandas as pd

from tonebench import protocols
from tonebench.errors import InputError
from tonebench.evaluation.mistakes import list_mistakes, wrong_rows
from tonebench.evaluation.own_columns import ClipFinder
from tonebench.evaluation.selection import Names, require_predictions
from tonebench.evaluation.sources import Corpora
from tonebench.folders import expand_user
from tonebench.records import Record, finding_table
from tonebench.report import folder, page, text
from tonebench.report.adapted import mark_adapted
from tonebench.report.listening import clips_to_play
from tonebench.report.matrix import score_matrix
from tonebench.report.panels import Report
from tonebench.report.targets import for_target, one_target, report_on_targets
from tonebench.report.terms import explain_terms
from tonebench.report.versus import Versus


def build_report(record: Record) -> Report:
    """Let a record's benchmark turn it into panels."""
    if not record.provenance.keys() & {"corpus", "corpora"}:
        return Report(record.benchmark)  # of a notebook that recorded no result
    build = load_benchmark(record).build_report
    if record.targets and len(record.scores):
        return mark_adapted(report_on_targets(record, build), record)
    return mark_adapted(build(record), record)


def load_benchmark(record: Record) -> ModuleType:
    """Import the report of a record's benchmark, which also declares that benchmark's metrics."""
    benchmarks = [module.name for module in pkgutil.iter_modules(protocols.__path__)]
    name = record.benchmark if record.benchmark in benchmarks else "holdout"
    return import_module(f"tonebench.protocols.{name}.report")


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
        return explain_terms(build_report(self._record))

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each score, with its `value` and its 95% interval from `low` to `high`."""
        return self._record.scores.copy()

    @property
    def comparisons(self) -> pd.DataFrame:
        """A row for each tested difference between two scores.

        `versus` is a dict of how the other side's key differs. It shows as text, and equals that
        text too, as in `result.comparisons.query("versus == 'acoustic'")`.
        """
        comparisons = self._record.comparisons
        return comparisons.assign(versus=comparisons["versus"].map(Versus))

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

    def table(self, metric: str | None = None) -> pd.DataFrame:
        """Arrange one metric's scores as systems by corpora.

        Args:
            metric: Its name in `scores`. By default, the one that orders the systems.

        Returns:
            The columns `value`, `low` and `high` under each corpus, and under `mean` if there are
            several. With several targets, the rows are by target and system.

        Example:
            ```python
            result.table("uar").round(3)
            ```
        """
        record = self._record
        load_benchmark(record)
        if len(record.targets) < 2:
            return score_matrix(one_target(record, None), metric)
        tables = {name: score_matrix(for_target(record, name), metric) for name in record.targets}
        return pd.concat(tables, names=["target"])

    def predictions_with_clips(self, corpus: Corpora | None = None) -> pd.DataFrame:
        """Put each prediction beside its clip's own columns, such as `path`, `text` and `sex`.

        Args:
            corpus: The corpora whose rows to give. A saved run holds no clips, so for one on your
                own data give that data again: a folder, a table's file, a DataFrame or a `Corpus`.

        Returns:
            The rows of `predictions`. A clip's column gets `clip_` before its name if a column of
            predictions may have that name.

        Example:
            ```python
            rows = result.predictions_with_clips()
            (rows["label"] == rows["prediction"]).groupby([rows["system"], rows["text"]]).mean()
            ```
        """
        predictions = require_predictions(self._record)
        finder = ClipFinder(self._record, corpus)
        if finder.chosen:
            predictions = predictions[predictions["corpus"].isin(finder.chosen)]
        return finder.join(predictions)

    def mistakes(
        self,
        system: Names = None,
        *,
        corpus: Corpora | None = None,
        condition: str | None = None,
        trained_on: str | None = None,
    ) -> pd.DataFrame:
        """List the clips that a system got wrong, with their own columns.

        Args:
            system: Its name, or a list of names. By default, every system.
            corpus: As for `predictions_with_clips`. By default, the corpora under study.
            condition: Such as `noise:10` in a ladder. By default, the clean clips.
            trained_on: The corpus that it was trained on, in a test across corpora.

        Returns:
            A row for each mistake, the most confident first. Clips without an answer come last.
            For ratings it has every clip, from the largest `error` down.

        Example:
            ```python
            result.mistakes("acoustic").query("sex == 'female'").head()
            ```
        """
        finder = ClipFinder(self._record, corpus)
        return list_mistakes(self._record, finder, system, condition, trained_on)

    def listen(
        self,
        mistakes: Names | pd.DataFrame = None,
        *,
        corpus: Corpora | None = None,
        condition: str | None = None,
        trained_on: str | None = None,
        most: int = 8,
    ) -> page.Block:
        """Play mistakes in Jupyter. Their audio is then in the notebook's output.

        Args:
            mistakes: A system's name, for its most confident mistakes. Or any rows of `mistakes`
                or `predictions`, in the order in which to play them.
            corpus: As for `predictions_with_clips`.
            condition: With a system's name, as for `mistakes`.
            trained_on: The same.
            most: How many clips to play.

        Returns:
            A player for each clip, with its label, prediction and text, as a cell's value.

        Example:
            ```python
            result.listen("acoustic")
            result.listen(result.mistakes("acoustic").query("label == 'sad'"), most=4)
            ```
        """
        finder = ClipFinder(self._record, corpus)
        if not isinstance(mistakes, pd.DataFrame):
            mistakes = wrong_rows(self._record, mistakes, finder.chosen, condition, trained_on)
        elif condition or trained_on:
            raise InputError("Give either rows, or a system with its condition or trained_on.")
        return page.show_items(clips_to_play(self._record, mistakes, finder, most))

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
        """Write the report and the tables. A notebook's own cells get in only through `run`.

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
