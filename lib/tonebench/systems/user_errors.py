"""Faults in a user's own model, told with the user's own traceback."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tonebench.errors import InputError

_PACKAGE = Path(__file__).parents[1]
_MAX_FRAMES = 8


class ModelError(InputError):
    """A user's model raised or answered wrongly. `in_fold` puts its name before the message."""


def error_with_traceback(error: BaseException) -> str:
    """Return an error's type and message, and then its first frames outside tonebench."""
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if not Path(frame.filename).is_relative_to(_PACKAGE)]
    own = [frame for frame in outside if "contextlib" not in frame.filename]
    lines = "".join(traceback.format_list(own[:_MAX_FRAMES]))
    return f"{type(error).__name__}: {error}\n{lines}".rstrip()


@contextmanager
def calling(method: str) -> Iterator[None]:
    """Turn whatever a user's method raises into a `ModelError`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise ModelError(f"{method} raised {error_with_traceback(error)}") from error


@contextmanager
def in_fold(system: str, fold: str) -> Iterator[None]:
    """Name the system and the fold in a `ModelError`."""
    try:
        yield
    except ModelError as error:
        where = f"{system}, in fold {fold}" if fold else system
        raise InputError(f"{where}: {error}") from error.__cause__
