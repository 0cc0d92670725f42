"""Running a notebook under papermill, and turning its output into blocks of a page."""

import copy
import json
import logging
import re
import sys
from collections.abc import Mapping

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from papermill.translators import translate_parameters

from tonebench.errors import InputError, NotebookError, NotNative
from tonebench.evaluation.recording import stored_parameters
from tonebench.folders import explain_full_disk
from tonebench.report.kernel import Kernel, fresh_kernel
from tonebench.report.notebooks import Notebook, reading_notebook, tags

_UNREPORTED = {"step", "parameters", "injected-parameters"}

# papermill cannot read `str | None`, or a comment with `=`. Names are checked before it runs.
logging.getLogger("papermill").addFilter(lambda note: "unknown parameter" not in note.getMessage())
logging.getLogger("papermill.translators").addFilter(
    lambda note: "Unable to parse line" not in note.getMessage()
)


def execute(notebook: Notebook, parameters: Mapping[str, object], epilogue: str) -> NotebookNode:
    """Run every cell and then `epilogue`. The notebook that comes back is fit to publish."""
    with reading_notebook(notebook.name):
        node = nbformat.reads(json.dumps(notebook.document), as_version=4)
        # Values injected by an earlier run would silently override the declared ones.
        node.cells = [cell for cell in node.cells if "injected-parameters" not in tags(cell)]
    node.cells.append(nbformat.v4.new_code_cell(epilogue))
    node.nbformat_minor = nbformat.v4.nbformat_minor
    node = nbformat.validator.normalize(node)[1]
    with fresh_kernel() as kernel:
        node = _run_cells(notebook.name, node, parameters, kernel)
    if node.cells.pop().metadata["papermill"]["status"] != "completed":
        raise NotebookError(f"{notebook.name} exited before its last cell.")
    _remove_local_traces(node, parameters)
    return node


def _run_cells(
    name: str, node: NotebookNode, parameters: Mapping[str, object], kernel: Kernel
) -> NotebookNode:
    """Run papermill. What cells print reaches stderr, and the kernel's log only if it dies."""
    try:
        return papermill.execute_notebook(
            node,
            None,
            dict(parameters),
            kernel_name="python3",
            language="python",
            progress_bar=False,
            stderr_file=sys.stderr,
            km=kernel.manager,
        )
    except papermill.PapermillExecutionError as error:
        if error.ename in (InputError.__name__, NotNative.__name__):
            raise InputError(error.evalue) from None
        number = re.match(r"\[Errno (\d+)\]", error.evalue)
        if number and (cause := explain_full_disk(int(number[1]))):
            raise InputError(cause) from None
        cell = "\n".join(f"    {line}" for line in error.source.splitlines()[:12])
        raise NotebookError(
            f"{name} stopped with {error.ename}: {error.evalue}\nin this cell:\n{cell}"
        ) from error
    except DeadKernelError as error:
        kernel.log.seek(0)
        last_lines = kernel.log.read().decode(errors="replace").splitlines()[-5:]
        cause = f"{name} stopped because its kernel was killed or ran out of memory."
        raise NotebookError("\n    ".join([cause, *last_lines])) from error


def _remove_local_traces(node: NotebookNode, parameters: Mapping[str, object]) -> None:
    """Remove absolute paths, and the progress and warnings that went to the terminal."""
    del node.metadata["papermill"]
    for cell in node.cells:
        if "injected-parameters" in tags(cell):
            cell.source = translate_parameters("python3", "python", stored_parameters(parameters))
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]


def reported_html(node: NotebookNode) -> str:
    """Render the text and output, without the code, of every cell that is not a step."""
    shown = copy.copy(node)
    shown.cells = [cell for cell in node.cells if not _UNREPORTED & set(tags(cell))]
    exporter = HTMLExporter(template_name="basic", exclude_input=True, exclude_output_prompt=True)
    return str(exporter.from_notebook_node(shown)[0])
