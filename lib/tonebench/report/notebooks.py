"""Finding a notebook, reading its parameters, and running its steps in this process."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tonebench.about import NOTEBOOKS
from tonebench.errors import InputError
from tonebench.report.parameters import Parameter, declared_parameters
from tonebench.wording import first_line, listing, suggestion

MAX_NOTEBOOK_BYTES = 200_000_000

STEP = "step"  # the tag of cells that do the work, which a report leaves out


def tags(cell: Any) -> list[str]:
    return list(cell["metadata"].get("tags", []))


@dataclass(frozen=True)
class Notebook:
    name: str
    node: dict[str, Any]
    parameters: dict[str, Parameter]

    @property
    def title(self) -> str:
        texts = [cell["source"] for cell in self.node["cells"] if cell["cell_type"] == "markdown"]
        return (texts[0].strip().partition("\n")[0].lstrip("# ") if texts else "") or self.name

    def run_steps(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Run the step cells without a kernel, so that parameters can be any object."""
        names = {name: parameter.default for name, parameter in self.parameters.items()}
        names |= parameters
        for number, cell in enumerate(self.node["cells"], start=1):
            if cell["cell_type"] == "code" and STEP in tags(cell):
                exec(compile(cell["source"], f"<{self.name}.ipynb, cell {number}>", "exec"), names)
        return names


def bundled_notebooks() -> dict[str, Path]:
    return {path.stem: path for path in sorted(NOTEBOOKS.glob("*.ipynb"))}


def open_notebook(name_or_path: str | os.PathLike[str]) -> Notebook:
    """One of tonebench's notebooks by name, or any notebook by path."""
    typed, bundled = os.fspath(name_or_path), bundled_notebooks()
    is_file = typed not in bundled and os.path.isfile(typed)  # noqa: PTH113 - never raises
    path = Path(typed) if is_file else bundled.get(typed.removesuffix(".ipynb"))
    if path is None:
        raise InputError(
            f"There is no notebook {typed!r}.{suggestion(typed, bundled)} "
            f"Name an .ipynb file, or one of: {listing(bundled, limit=20)}."
        )
    if path.stat().st_size > MAX_NOTEBOOK_BYTES:
        raise InputError(f"{typed} is over 200 MB, the limit. Clear its outputs.")
    try:
        node = _parse(path.read_text(encoding="utf-8-sig"), is_ours=not is_file)
        # Values injected by an earlier run would silently override the declared ones.
        node["cells"] = [cell for cell in node["cells"] if "injected-parameters" not in tags(cell)]
        cells = [cell for cell in node["cells"] if "parameters" in tags(cell)]
        declared = declared_parameters(cells[0]["source"]) if cells else {}
    except Exception as error:  # nbformat has no common class for its errors
        raise InputError(f"{typed} is not a readable notebook: {first_line(error)}.") from error
    return Notebook(path.stem, node, declared)


def _parse(text: str, is_ours: bool) -> dict[str, Any]:
    if not is_ours:
        import nbformat  # takes a second to import, which is half of a scoring run

        return nbformat.reads(text, as_version=4)
    node = json.loads(text)
    for cell in node["cells"]:
        cell["source"] = "".join(cell["source"])
    return node
