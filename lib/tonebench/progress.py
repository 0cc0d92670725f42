"""Progress, as plain text that a terminal, a log and a notebook can all show."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from tqdm import tqdm

# Set by the notebook runner, since a kernel cannot see where its stderr ends up.
INTERVAL_VARIABLE = "_TONEBENCH_PROGRESS_SECONDS"

# The hub's client imports tqdm.auto, which in a kernel asks for widgets that no bar here uses.
warnings.filterwarnings("ignore", "IProgress not found")

_BAR_FORMAT = (
    "{desc}: {percentage:3.0f}%|{bar:10}| {n_fmt}/{total_fmt} [{elapsed}, {remaining} left]"
)


def refresh_seconds() -> float:
    """Return the time between redraws. It is long in a log file, where every redraw stays."""
    if INTERVAL_VARIABLE in os.environ:
        return float(os.environ[INTERVAL_VARIABLE])
    is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    return 0.3 if is_interactive else 10.0


def _stream() -> TextIO:
    """Return stderr, but for a kernel that a person works in, where that is shown as an error."""
    is_in_jupyter = "JPY_SESSION_NAME" in os.environ and "ipykernel" in sys.modules
    return sys.stdout if is_in_jupyter and INTERVAL_VARIABLE not in os.environ else sys.stderr


class Bar(tqdm):
    """A tqdm bar with the time left, narrow enough for an 80-column terminal."""

    is_hidden = False  # whether new bars are

    def __init__(self, iterable: object = None, **options: object) -> None:
        # These win over what a caller passes, which may be the Hugging Face hub's client.
        arguments: dict[str, Any] = options | {
            "iterable": iterable,
            "bar_format": _BAR_FORMAT,
            "mininterval": refresh_seconds(),
            "disable": Bar.is_hidden,
            "file": _stream(),
            # A fixed size, because tqdm draws nothing in a terminal that reports none.
            "ncols": 160,
            "nrows": 24,
        }
        super().__init__(**arguments)


@contextmanager
def inner_bars_hidden() -> Iterator[None]:
    """Hide new bars, while one that is already open shows the progress of the whole."""
    was_hidden = Bar.is_hidden
    Bar.is_hidden = True
    try:
        yield
    finally:
        Bar.is_hidden = was_hidden


def say(message: str) -> None:
    """Print a line of progress at once."""
    print(message, file=_stream(), flush=True)


@contextmanager
def quiet() -> Iterator[None]:
    """Silence retry logs and lists of unused weights: what matters in them is raised instead."""
    previous = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous)
