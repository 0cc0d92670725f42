"""Running a notebook under papermill into a run's folder, once or in a batch."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import overload

from tonebench.cache import hash_of
from tonebench.errors import InputError, NotebookError
from tonebench.evaluation.recording import stamp_record
from tonebench.progress import say
from tonebench.records import RESULTS, Record
from tonebench.report import folder, page
from tonebench.report.notebooks import Notebook, open_notebook
from tonebench.report.parameters import typed_parameters
from tonebench.result import Result

REPORTS = "reports"
_SCHEDULER = "scheduler"  # where a run was computed is no part of its result

_PathLike = str | os.PathLike[str]
_Parameters = Mapping[str, object]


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
    names = [name for name in open_notebook(notebook).parameters if name != _SCHEDULER]
    return {name: variables[name] for name in names if name in variables}


@overload
def run(
    notebook: _PathLike, parameters: _Parameters | None = None, *, out: _PathLike | None = None
) -> Result: ...
@overload
def run(
    notebook: _PathLike, parameters: Sequence[_Parameters], *, out: _PathLike | None = None
) -> list[Result | Exception]: ...
def run(
    notebook: _PathLike,
    parameters: _Parameters | Sequence[_Parameters] | None = None,
    *,
    out: _PathLike | None = None,
) -> Result | list[Result | Exception]:
    """Run a notebook under papermill, and save its report and tables.

    Args:
        notebook: A name from `available("notebooks")`, or an .ipynb file.
        parameters: Values for its parameters cell. A list of such mappings runs a batch.
        out: The run's folder, or for a batch the folder of its runs. By default, under `reports/`.

    Returns:
        The notebook's `result`. For a batch, each run's result or the error that stopped it.

    Example:
        ```python
        tonebench.run("ladder", {"corpus": "demo", "conditions": ["noise:5"]})
        ```
    """
    opened = open_notebook(notebook)
    if parameters is None or isinstance(parameters, Mapping):
        typed = typed_parameters(parameters or {}, opened.parameters)
        return _run_once(opened, typed, out or Path(REPORTS, _folder_name(opened, typed)))
    if not all(isinstance(values, Mapping) for values in parameters):
        raise InputError("Parameters are a mapping of names to values, or a list of such mappings.")

    outcomes: list[Result | Exception] = []
    for number, values in enumerate(parameters, start=1):
        say(f"Run {number} of {len(parameters)}")
        try:
            typed = typed_parameters(values, opened.parameters)
            destination = Path(out or REPORTS, _folder_name(opened, typed))
            outcomes.append(_run_once(opened, typed, destination))
        except (InputError, NotebookError) as error:
            say(f"error: run {number}: {error}")
            outcomes.append(error)
    return outcomes


def _run_once(notebook: Notebook, parameters: _Parameters, out: _PathLike) -> Result:
    destination = folder.RUN_FOLDER.check(out)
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
            Path(scratch, name).write_bytes(content)


def _folder_name(notebook: Notebook, parameters: _Parameters) -> str:
    """Name a run's folder after its parameters, so that only a rerun replaces it."""
    defaults = {name: parameter.default for name, parameter in notebook.parameters.items()}
    changed = {name: value for name, value in parameters.items() if value != defaults[name]}
    changed.pop(_SCHEDULER, None)

    key = "corpora" if "corpora" in defaults and "corpus" not in defaults else "corpus"
    corpus = (defaults | changed).get(key) or ""
    corpora = list(map(str, corpus if isinstance(corpus, list) else [corpus]))
    stems = " ".join(Path(name).stem for name in corpora)
    slug = re.sub(r"[^\w-]+", "-", stems).strip("-")[:40]
    if [slug] == corpora:  # the name already says it all
        changed.pop(key, None)
    suffix = hash_of(repr(sorted(changed.items())))[:6] if changed else ""
    return "-".join(filter(None, (notebook.name, slug, suffix)))
