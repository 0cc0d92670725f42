"""The errors that a user is meant to read."""

from importlib.util import find_spec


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
