"""Finding a notebook, and reading its title and parameters."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tonebench.about import NOTEBOOKS
from tonebench.errors import InputError
from tonebench.records import Json
from tonebench.report.parameters import Parameter, declared_parameters
from tonebench.wording import first_line, listing, suggestion

MAX_NOTEBOOK_BYTES = 200_000_000


def tags(cell: Json) -> list[str]:
    return list(cell["metadata"].get("tags", []))


def _source(cell: Json) -> str:
    """A file holds a cell's source as one text, or as a list of its lines."""
    return "".join(cell["source"])


@dataclass(frozen=True)
class Notebook:
    """A notebook's content, with the parameters that it declares."""

    name: str
    document: Json
    parameters: dict[str, Parameter]

    @property
    def defaults(self) -> dict[str, object]:
        return {name: parameter.default for name, parameter in self.parameters.items()}

    @property
    def title(self) -> str:
        """The first line of its text, or else its name."""
        for cell in self.document.get("cells", []):
            if cell["cell_type"] == "markdown":
                return _source(cell).strip().partition("\n")[0].lstrip("# ") or self.name
        return self.name


def bundled_notebooks() -> dict[str, Path]:
    return {path.stem: path for path in sorted(NOTEBOOKS.glob("*.ipynb"))}


def open_notebook(name_or_path: str | os.PathLike[str]) -> Notebook:
    """Read one of tonebench's notebooks by name, or any notebook by path."""
    name = os.fspath(name_or_path)
    path = _find(name)
    if path.stat().st_size > MAX_NOTEBOOK_BYTES:
        raise InputError(f"{name} is over 200 MB, the limit. Clear its outputs.")
    with reading_notebook(name):
        document = json.loads(path.read_bytes())  # nbformat would take a second to import
        cells = [cell for cell in document.get("cells", []) if "parameters" in tags(cell)]
        declared = declared_parameters(_source(cells[0])) if cells else {}
    return Notebook(path.stem, document, declared)


@contextmanager
def reading_notebook(name: str) -> Iterator[None]:
    """Turn any fault in a notebook's file into an error that names it."""
    try:
        yield
    except Exception as error:  # nbformat has no common class for its errors
        raise InputError(f"{name} is not a readable notebook: {first_line(error)}.") from error


def _find(name: str) -> Path:
    bundled = bundled_notebooks()
    if name not in bundled and os.path.isfile(name):  # noqa: PTH113 - never raises
        return Path(name)
    if path := bundled.get(name.removesuffix(".ipynb")):
        return path
    raise InputError(
        f"There is no notebook {name!r}.{suggestion(name, bundled)} "
        f"Name an .ipynb file, or one of: {listing(bundled, limit=20)}."
    )
