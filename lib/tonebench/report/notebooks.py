"""Finding a notebook, and reading its title and parameters."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tonebench.about import NOTEBOOKS
from tonebench.errors import InputError
from tonebench.report.parameters import Parameter, declared_parameters
from tonebench.wording import first_line, listing, suggestion

if TYPE_CHECKING:
    from nbformat import NotebookNode

MAX_NOTEBOOK_BYTES = 200_000_000


def tags(cell: "NotebookNode") -> list[str]:
    return list(cell.metadata.get("tags", []))


@dataclass(frozen=True)
class Notebook:
    """A notebook's content, with the parameters that it declares."""

    name: str
    node: "NotebookNode"
    parameters: dict[str, Parameter]

    @property
    def defaults(self) -> dict[str, object]:
        return {name: parameter.default for name, parameter in self.parameters.items()}

    @property
    def title(self) -> str:
        """The first line of its text, or else its name."""
        for cell in self.node.cells:
            if cell.cell_type == "markdown":
                return cell.source.strip().partition("\n")[0].lstrip("# ") or self.name
        return self.name


def bundled_notebooks() -> dict[str, Path]:
    return {path.stem: path for path in sorted(NOTEBOOKS.glob("*.ipynb"))}


def open_notebook(name_or_path: str | os.PathLike[str]) -> Notebook:
    """Read one of tonebench's notebooks by name, or any notebook by path."""
    import nbformat  # takes a second to import

    name = os.fspath(name_or_path)
    path = _find(name)
    if path.stat().st_size > MAX_NOTEBOOK_BYTES:
        raise InputError(f"{name} is over 200 MB, the limit. Clear its outputs.")
    try:
        node = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
        # Values injected by an earlier run would silently override the declared ones.
        node.cells = [cell for cell in node.cells if "injected-parameters" not in tags(cell)]
        cells = [cell for cell in node.cells if "parameters" in tags(cell)]
        declared = declared_parameters(cells[0].source) if cells else {}
    except Exception as error:  # nbformat has no common class for its errors
        raise InputError(f"{name} is not a readable notebook: {first_line(error)}.") from error
    return Notebook(path.stem, node, declared)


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
