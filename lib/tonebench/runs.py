"""Running a notebook under papermill into a run's folder, once or in a batch."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, overload

from tonebench.cache import hash_of
from tonebench.errors import InputError, NotebookError
from tonebench.progress import say
from tonebench.protocols.provenance import software, stored_parameters
from tonebench.records import RESULTS, Record
from tonebench.report import folder, page
from tonebench.report.layouts import layout_of
from tonebench.report.notebooks import Notebook, open_notebook
from tonebench.report.parameters import typed_parameters
from tonebench.result import Result

REPORTS = "reports"

_PathLike = str | os.PathLike[str]
_Parameters = Mapping[str, Any]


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
    """Run a notebook under papermill into a run's folder, by default one under `reports/`.

    Given a list of parameter sets, it runs each into a folder under `out`, and returns for each its
    Result, or the error that stopped it.
    """
    opened = open_notebook(notebook)
    if parameters is None or isinstance(parameters, Mapping):
        typed = typed_parameters(parameters or {}, opened.parameters)
        return _run_once(opened, typed, out or Path(REPORTS, _folder_name(opened, typed)))
    if not all(isinstance(given, Mapping) for given in parameters):
        raise InputError("Parameters are a mapping of names to values, or a list of such mappings.")
    outcomes: list[Result | Exception] = []
    for number, given in enumerate(parameters, start=1):
        say(f"Run {number} of {len(parameters)}")
        try:
            typed = typed_parameters(given, opened.parameters)
            outcomes.append(
                _run_once(opened, typed, Path(out or REPORTS, _folder_name(opened, typed)))
            )
        except (InputError, NotebookError) as error:
            say(f"error: run {number}: {error}")
            outcomes.append(error)
    return outcomes


def _run_once(notebook: Notebook, parameters: _Parameters, out: _PathLike) -> Result:
    destination = folder.RUN_FOLDER.check(out)

    import nbformat

    from tonebench.report import runner  # papermill and nbconvert are slow to import

    with tempfile.TemporaryDirectory() as scratch:
        call = f"_hand_over(globals().get('result'), {scratch!r})"
        executed = runner.execute(
            notebook, parameters, f"from {__name__} import _hand_over\n{call}"
        )
        if Path(scratch, RESULTS).exists():
            record = folder.read_run(Path(scratch))
        else:
            record = Record(notebook.name, stored_parameters(parameters), software())
    title = layout.title if (layout := layout_of(record)) else notebook.title
    result = Result(record)
    result._pages = {
        folder.REPORT: page.page(title, [runner.reported_html(executed)]),
        folder.NOTEBOOK: nbformat.writes(executed).encode(),
    }
    result.save(destination)
    return result


def _hand_over(result: object, scratch: str) -> None:
    """Called in the kernel, to pass the notebook's `result` to the process that runs it."""
    if isinstance(result, Result):
        for name, content in folder.table_files(result._record).items():
            Path(scratch, name).write_bytes(content)


def _folder_name(notebook: Notebook, parameters: _Parameters) -> str:
    """The same for the same parameters, so that only a rerun replaces a run."""
    values = {name: parameter.default for name, parameter in notebook.parameters.items()}
    changed = {name: value for name, value in parameters.items() if value != values[name]}
    changed.pop("scheduler", None)  # where it ran is no part of a result
    key = "corpora" if "corpora" in values and "corpus" not in values else "corpus"
    corpus = (values | changed).get(key) or ""
    corpora = list(map(str, corpus if isinstance(corpus, list) else [corpus]))
    short = re.sub(r"[^\w-]+", "-", " ".join(Path(name).stem for name in corpora)).strip("-")[:40]
    if [short] == corpora:
        changed.pop(key, None)
    suffix = hash_of(repr(sorted(changed.items())))[:6] if changed else ""
    return "-".join(filter(None, (notebook.name, short, suffix)))
