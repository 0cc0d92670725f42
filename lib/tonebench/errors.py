"""The errors that a user is meant to read."""

import sys
import time
from importlib.util import find_spec
from typing import Protocol

_PAUSE_AFTER_ERROR_SECONDS = 1.0


class InputError(ValueError):
    """Something the user supplied cannot be used. The message names the cause."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a stack that says nothing about the input.
        return [f"InputError: {self}"]


class NotNative(InputError):
    """A folder lacks what a corpus's own reader needs, though EmoBox's manifests might do."""


class NotebookError(RuntimeError):
    """A notebook stopped for a reason other than bad input."""


def require_extra(extra: str, *modules: str) -> None:
    """Tell the user which extra to install, if any of its modules is missing."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(f"This needs {', '.join(missing)}. Run: pip install 'tonebench[{extra}]'")


class _CellResult(Protocol):
    success: bool


def _stop_run_all_at_errors() -> None:
    """In a Jupyter kernel, make sure that Run All ends at a cell that fails.

    The kernel drops only the cells that have reached it by the time that it reports the error, and
    JupyterLab sends them one after another. After a quick error, the rest would run on what an
    earlier run left behind, and show its result. So the report waits for them.
    """
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    if shell and hasattr(shell, "kernel"):
        shell.events.register("post_run_cell", _pause_after_error)


def _pause_after_error(result: _CellResult | None) -> None:
    if result and not result.success:
        time.sleep(_PAUSE_AFTER_ERROR_SECONDS)


_stop_run_all_at_errors()
