"""Importing a user's module as its files are at present, though a kernel may hold an older one."""

import ast
import importlib
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import cache_from_source, resolve_name
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import psutil

from tonebench.cache import hash_file
from tonebench.progress import say
from tonebench.wording import listing

_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


class _Load(NamedTuple):
    """What a module was made from."""

    spec: ModuleSpec | None  # another one means that the user has imported it afresh
    source_hash: str
    number: int  # later loads have higher numbers; 0 if the user imported it


_loads: dict[str, _Load] = {}  # by the module's name
_load_numbers = count(1)


def is_library(module_name: str) -> bool:
    """Whether a module is part of Python, of an installed package or of tonebench."""
    top = module_name.partition(".")[0]
    if top in sys.stdlib_module_names or top == "tonebench":
        return True
    if top == "__main__" or top not in sys.modules:
        return False
    module = sys.modules[top]
    places = getattr(module, "__path__", None) or [getattr(module, "__file__", None) or ""]
    return any(_PACKAGE_FOLDERS.intersection(Path(place).parts) for place in places)


def import_current(name: str) -> ModuleType:
    """Import a module, and run it again if it, or a user's module that it imports, was edited.

    A module whose files are unchanged is left as it is, with whatever the user has set in it.
    """
    importlib.invalidate_caches()
    known = set(sys.modules)
    importlib.import_module(name)

    imports = _own_imports(name)
    number = next(_load_numbers)
    for module in imports.keys() - known:
        _note_load(module, number)
    if stale := _stale_modules(imports):
        say(f"Importing {listing(stale)} again, after an edit.")
        for module in stale:
            _loads[module] = _Load(None, "", number)  # so that it stays stale if it fails
        for module in stale:
            _reload(sys.modules[module])
            _note_load(module, number)
    for module in _own_imports(name).keys() - known:  # an edit may have added some
        _note_load(module, number)
    return sys.modules[name]


def _source(name: str) -> Path | None:
    """Return the Python file of a user's module that has been imported."""
    file = getattr(sys.modules.get(name), "__file__", None)
    if not file or name == "__main__" or is_library(name):
        return None
    return Path(file) if file.endswith(".py") and Path(file).is_file() else None


def _own_imports(name: str) -> dict[str, set[str]]:
    """Map a module, and each of the user's that it leads to, to those that it imports.

    Each comes after the ones that it imports.
    """
    imports: dict[str, set[str]] = {}
    visited = set()

    def visit(module: str) -> None:
        visited.add(module)
        imported = set(filter(_source, _imported_names(module)))
        for other in sorted(imported):
            if other not in visited:
                visit(other)
        imports[module] = imported

    if _source(name):
        visit(name)
    return imports


def _imported_names(name: str) -> set[str]:
    """Return the modules that a module's file imports, at its top or in a function."""
    module = sys.modules[name]
    names = set()
    for node in ast.walk(ast.parse(Path(str(module.__file__)).read_bytes(), str(module.__file__))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import outside a package
                parent = resolve_name("." * node.level + (node.module or ""), module.__package__)
                members = {f"{parent}.{alias.name}" for alias in node.names}
                names |= {member if member in sys.modules else parent for member in members}
    return names


def _stale_modules(imports: dict[str, set[str]]) -> list[str]:
    """List the modules that were edited, or that hold what an older form of another gave them."""
    stale = set(filter(_was_edited, imports))
    for module in imports.keys() - stale:
        others = imports[module] - stale
        if any(_loads[other].number > _loads[module].number for other in others):
            stale.add(module)
    while more := {module for module in imports if imports[module] & stale} - stale:
        stale |= more
    return [module for module in imports if module in stale]


def _was_edited(name: str) -> bool:
    """Whether a module's file has changed since it was imported. If not, `_loads` has it."""
    module = sys.modules[name]
    source = Path(str(module.__file__))
    load = _loads.get(name)
    if load and (load.spec is None or load.spec is module.__spec__):
        return load.source_hash != hash_file(source)

    # The user imported it: after this process started, and when its bytecode was written.
    imported = psutil.Process().create_time()
    with suppress(OSError):
        imported = max(imported, _bytecode(module).stat().st_mtime)
    if source.stat().st_mtime > imported:
        return True
    _note_load(name, 0)
    return False


def _bytecode(module: ModuleType) -> Path:
    return Path(cache_from_source(str(module.__file__)))


def _note_load(name: str, number: int) -> None:
    module = sys.modules[name]
    _loads[name] = _Load(module.__spec__, hash_file(Path(str(module.__file__))), number)


def _reload(module: ModuleType) -> None:
    """Run a module again, so that nothing is left of its earlier form."""
    with suppress(OSError):  # Python would trust it after an edit of equal length within a second
        _bytecode(module).unlink()
    for name, value in list(vars(module).items()):
        is_submodule = (
            isinstance(value, ModuleType) and value.__name__ == f"{module.__name__}.{name}"
        )
        if not (is_submodule or name.startswith("__")):
            delattr(module, name)
    importlib.reload(module)
