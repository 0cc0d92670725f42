"""Running a notebook under papermill into a run's folder, once or in a batch."""

import os
import tempfile
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, overload

import pandas as pd

from tonebench.cache import write_whole
from tonebench.errors import InputError, NotebookError
from tonebench.evaluation.recording import stamp_record
from tonebench.folders import expand_user, try_writing, writing
from tonebench.grid_checks import check_values
from tonebench.progress import say
from tonebench.records import RESULTS, Record
from tonebench.report import folder, grids, page, text
from tonebench.report.batch_table import batch_table, printed_table
from tonebench.report.folder_names import distinct_names, folder_name, table_name
from tonebench.report.notebooks import Notebook, open_notebook
from tonebench.report.panels import Report, Summary
from tonebench.report.parameters import typed_parameters
from tonebench.report.varied import SCHEDULER, describe_varied, what_varied
from tonebench.result import Result
from tonebench.tables import to_csv

REPORTS = "reports"

_PathLike = str | os.PathLike[str]
_Parameters = Mapping[str, object]
_Grid = Mapping[str, Collection[object]]


def notebook_parameters(notebook: _PathLike, variables: Mapping[str, object]) -> dict[str, object]:
    """Collect a notebook's parameters from its variables, for its `record` step to store.

    Args:
        notebook: The notebook whose parameters cell names them: one of tonebench's by its name, or
            a file. In your own copy with further parameters, give that copy's path.
        variables: The running notebook's `globals()`.

    Returns:
        The current value of each parameter, but for `scheduler`.

    Example:
        >>> notebook_parameters("holdout", {"corpus": "emodb", "seed": 1, "audit": ...})
        {'corpus': 'emodb', 'seed': 1}
    """
    names = [name for name in open_notebook(notebook).parameters if name != SCHEDULER]
    return {name: variables[name] for name in names if name in variables}


class Batch(list[Result | Exception]):
    """A list with each run's result, or the error that stopped it.

    Attributes:
        table: What varied and the scores, with a row for each run and system.
        path: The CSV file of that table. It is None if no run gave a result.
    """

    table: pd.DataFrame
    path: Path | None = None

    def __str__(self) -> str:
        results = [outcome for outcome in self if isinstance(outcome, Result)]
        units = {
            metric: declared["unit"]
            for result in results
            for metric, declared in result._record.metrics.items()
        }
        summary = Summary("", "", [], terminal_items=[printed_table(self.table, units)])
        table = text.to_terminal(Report("", [summary])).strip()
        return f"{table}\n\nTable: {self.path}" if self.path else table

    def _repr_html_(self) -> str:
        return str(self.table.to_html(index=False, na_rep="", float_format="{:.3f}".format))


@overload
def run(
    notebook: _PathLike,
    parameters: _Parameters | None = None,
    *,
    grid: None = None,
    out: _PathLike | None = None,
) -> Result: ...
@overload
def run(
    notebook: _PathLike,
    parameters: Sequence[_Parameters],
    *,
    grid: None = None,
    out: _PathLike | None = None,
) -> Batch: ...
@overload
def run(
    notebook: _PathLike,
    parameters: _Parameters | Sequence[_Parameters] | None = None,
    *,
    grid: _Grid,
    out: _PathLike | None = None,
) -> Batch: ...
def run(
    notebook: _PathLike,
    parameters: _Parameters | Sequence[_Parameters] | None = None,
    *,
    grid: _Grid | None = None,
    out: _PathLike | None = None,
) -> Result | Batch:
    """Run a notebook under papermill, and save its report and tables.

    Args:
        notebook: A name from `available("notebooks")`, or an .ipynb file.
        parameters: Values for its parameters cell. A list of such mappings runs a batch.
        grid: For each parameter, a list of values to try. Every combination runs, up to 200, as a
            batch. As in a file for `--params`, it may also stand in `parameters`, under `grid`.
        out: The run's folder, or for a batch the folder of its runs. By default, under `reports/`.

    Returns:
        The notebook's `result`. For a batch, a list of each run's result or the error that stopped
        it. The list's `table`, of what varied and the scores, is also printed and saved.

    Example:
        ```python
        tonebench.run("ladder", {"corpus": "demo", "conditions": ["noise:5"]})
        tonebench.run("holdout", {"systems": "acoustic"}, grid={"seed": [0, 1, 2]}).table
        ```
    """
    outcome = run_notebook(notebook, {} if parameters is None else parameters, grid, out)
    if isinstance(outcome, Batch):
        say(str(outcome))
    return outcome


def run_notebook(
    name: _PathLike,
    parameters: _Parameters | Sequence[_Parameters],
    grid: _Grid | None,
    out: _PathLike | None,
) -> Result | Batch:
    """Do what `run` does, and leave a batch's table for the caller to print."""
    notebook = open_notebook(name)
    declared = notebook.parameters
    sets = [parameters] if isinstance(parameters, Mapping) else parameters
    if not all(isinstance(values, Mapping) for values in sets):
        raise InputError("Parameters are a mapping of names to values, or a list of such mappings.")
    root = Path(out or REPORTS)

    if grid is not None or any(grids.has_grid(values, declared) for values in sets):
        plan = _plan(notebook, _combinations(notebook, sets, grid))
        _check_plan(plan, root)
        check_values(os.fspath(name), [notebook.defaults | run.parameters for run in plan])
        return _run_batch(notebook, plan, root)
    if isinstance(parameters, Mapping):
        typed = typed_parameters(parameters, declared)
        return _run_once(notebook, typed, out or root / folder_name(notebook, typed, {}))
    return _run_batch(notebook, _plan(notebook, sets), root)


class _Planned(NamedTuple):
    """A run of a batch. One whose parameters are faulty has only its `error`."""

    parameters: dict[str, object]
    varied: Mapping[str, str]
    folder: str
    error: InputError | None = None


def _combinations(
    notebook: Notebook, sets: Sequence[_Parameters], grid: _Grid | None
) -> list[dict[str, object]]:
    declared = notebook.parameters
    combinations = [each for values in sets for each in grids.expand_set(values, declared)]
    if grid is not None:
        combinations = [
            each for values in combinations for each in grids.expand_grid(values, grid, declared)
        ]
    grids.check_size(len(combinations))
    return combinations


def _plan(notebook: Notebook, sets: Sequence[_Parameters]) -> list[_Planned]:
    """Convert each set's values, and give it a folder of its own."""
    plan = {}
    typed = {}
    for index, values in enumerate(sets):
        try:
            typed[index] = typed_parameters(values, notebook.parameters)
        except InputError as error:
            plan[index] = _Planned({}, {}, "", error)

    varied = what_varied([notebook.defaults | values for values in typed.values()])
    names = distinct_names(list(map(partial(folder_name, notebook), typed.values(), varied)))
    plan.update(zip(typed, map(_Planned, typed.values(), varied, names), strict=True))
    return [plan[index] for index in range(len(sets))]


def _check_plan(plan: Sequence[_Planned], root: Path) -> None:
    """Refuse a whole grid for a fault in any of its combinations."""
    for planned in plan:
        if planned.error:
            raise planned.error
        folder.RUN_FOLDER.check(root / planned.folder)


def _run_batch(notebook: Notebook, plan: Sequence[_Planned], root: Path) -> Batch:
    batch = Batch()
    for number, planned in enumerate(plan, start=1):
        say(f"Run {number} of {len(plan)}: {describe_varied(planned.varied)}".removesuffix(": "))
        try:
            if planned.error:
                raise planned.error
            batch.append(_run_once(notebook, planned.parameters, root / planned.folder))
        except (InputError, NotebookError) as error:
            say(f"error: run {number}: {error}")
            batch.append(error)

    varied = [planned.varied for planned in plan]
    folders = [planned.folder for planned in plan]
    records = [outcome._record if isinstance(outcome, Result) else None for outcome in batch]
    batch.table = batch_table(varied, records, folders)
    if any(records):
        names = list(dict.fromkeys(name for values in varied for name in values))
        path = expand_user(root) / table_name(notebook, names, folders)
        try:
            write_whole(path, to_csv(batch.table))
            batch.path = path.resolve()
        except OSError as error:  # the runs are saved, and must still be returned
            say(f"warning: cannot write {path}: {error.strerror}.")
    return batch


def _run_once(notebook: Notebook, parameters: _Parameters, out: _PathLike) -> Result:
    destination = folder.RUN_FOLDER.check(out)
    with writing(f"in {tempfile.gettempdir()} (TMPDIR)"):
        try_writing(Path(tempfile.gettempdir()))
    import nbformat

    from tonebench.report import runner  # papermill and nbconvert are slow to import

    with tempfile.TemporaryDirectory() as scratch:
        last_cell = (
            f"from {__name__} import _hand_over\n_hand_over(globals().get('result'), {scratch!r})"
        )
        executed = runner.execute(notebook, parameters, last_cell)
        if Path(scratch, RESULTS).exists():
            record = folder.read_run(Path(scratch))
        else:
            record = stamp_record(Record(), notebook.name, parameters)
    result = Result(record)
    title = result._report.title if result._report.summaries else notebook.title
    result._pages = {
        folder.REPORT: page.page(title, [runner.reported_html(executed)]),
        folder.NOTEBOOK: nbformat.writes(executed).encode(),
    }
    result.save(destination)
    return result


def _hand_over(result: object, scratch: str) -> None:
    """Pass the notebook's `result` from the kernel, which calls this, to the process above."""
    if isinstance(result, Result):
        for name, content in folder.table_files(result._record).items():
            with writing(Path(scratch, name)):
                Path(scratch, name).write_bytes(content)
