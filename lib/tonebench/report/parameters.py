"""A notebook's parameters: what it declares, and the user's values in those types."""

import ast
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tonebench.errors import InputError
from tonebench.tables.documents import parse_document, read_document
from tonebench.wording import listing, suggestion

_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}
_EXPECTED = {"bool": "true or false", "int": "a whole number", "float": "a number", "str": "text"}


@dataclass(frozen=True)
class Parameter:
    type: str  # as annotated, or else that of the default
    default: Any


def declared_parameters(source: str) -> dict[str, Parameter]:
    """The assignments in a parameters cell."""
    declared = {}
    for statement in ast.parse(re.sub(r"(?m)^[%!].*", "", source)).body:
        match statement:
            case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as value):
                declared[name] = Parameter(ast.unparse(annotation), _literal(value))
            case ast.Assign([ast.Name(name)], value):
                declared[name] = Parameter(_type_of(_literal(value)), _literal(value))
    return declared


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except ValueError:
        return None


def _type_of(default: Any) -> str:
    if isinstance(default, list | tuple):
        kinds = {_type_of(item) for item in default}
        return f"list[{kinds.pop()}]" if len(kinds) == 1 else "list"
    return "Any" if default is None else type(default).__name__


def typed_parameters(given: Mapping[str, Any], declared: Mapping[str, Parameter]) -> dict[str, Any]:
    typed = {}
    for name, value in given.items():
        if name not in declared:
            raise InputError(
                f"The notebook has no parameter {name!r}.{suggestion(str(name), declared)} "
                f"Its parameters are: {listing(declared, limit=30) or 'none'}."
            )
        typed[name] = _convert(value, declared[name].type, name)
    return typed


def _convert(value: Any, kind: str, name: str) -> Any:
    """Text from a command line or a file, or a value from Python, as the declared type."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if kind.endswith(" | None"):
        empty = value is None or (isinstance(value, str) and value in ("", "null", "None"))
        return None if empty else _convert(value, kind.removesuffix(" | None"), name)
    if listed := re.fullmatch(r"list(?:\[(.+)\])?", kind):
        items = _as_list(value, name)
        return [_convert(item, listed[1] or "Any", name) for item in items]
    if mapped := re.fullmatch(r"dict(?:\[\w+, (.+)\])?", kind):
        pairs = parse_document(value, f"The parameter {name}") if isinstance(value, str) else value
        if not isinstance(pairs, Mapping):
            raise InputError(f"The parameter {name} must be a mapping such as {{a: 1}}.")
        return {key: _convert(item, mapped[1] or "Any", name) for key, item in pairs.items()}
    if kind not in _EXPECTED:
        return value
    if (converted := _as_scalar(value, kind)) is None:
        shown = repr(value) if isinstance(value, str | int | float) else f"a {type(value).__name__}"
        raise InputError(f"The parameter {name} must be {_EXPECTED[kind]}, not {shown}.")
    return converted


def _as_list(value: Any, name: str) -> list[Any]:
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = parse_document(value, f"The parameter {name}")
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return list(value) if isinstance(value, list | tuple) else [value]


def _as_scalar(value: Any, kind: str) -> Any:
    if kind == "str":
        return value if isinstance(value, str) else None
    text = str(value).strip()
    if kind == "bool":
        return _TRUTH.get(text.casefold())
    try:
        number = int(text.removesuffix(".0")) if kind == "int" else float(text)
    except ValueError:
        return None
    return number if kind == "int" or math.isfinite(number) else None


def read_parameters(file_or_text: str) -> dict[str, Any] | list[dict[str, Any]]:
    """One set of parameters or a list of them, from a YAML or JSON file or written in place."""
    if os.path.isfile(file_or_text):  # noqa: PTH113 - never raises
        source, values = file_or_text, read_document(Path(file_or_text))
    elif re.search(r":\s|^\s*[{\[]", file_or_text):
        source, values = "--params", parse_document(file_or_text, "--params")
    else:
        raise InputError(f"There is no parameter file {file_or_text}.")
    sets = values if isinstance(values, list) else [values]
    if not sets or not all(isinstance(parameters, dict) for parameters in sets):
        raise InputError(
            f"{source} must map parameter names to values, as in `corpus: demo`, "
            "or be a list of such mappings."
        )
    return values
