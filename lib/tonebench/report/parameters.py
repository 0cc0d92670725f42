"""A notebook's parameters: what it declares, and the user's values in those types."""

import ast
import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tonebench.errors import InputError
from tonebench.tables.documents import parse_document, read_document
from tonebench.wording import listing, suggestion

_TRUE = ("true", "yes", "on", "1")
_FALSE = ("false", "no", "off", "0")
_UNTYPED = "object"


@dataclass(frozen=True)
class Parameter:
    """An assignment in a notebook's parameters cell."""

    type: str  # as annotated, or else that of the default
    default: object


def declared_parameters(source: str) -> dict[str, Parameter]:
    """Read the assignments in a parameters cell, without running it."""
    without_magics = re.sub(r"(?m)^[%!].*", "", source)
    declared = {}
    for statement in ast.parse(without_magics).body:
        match statement:
            case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as value):
                declared[name] = Parameter(ast.unparse(annotation), _literal(value))
            case ast.Assign([ast.Name(name)], value):
                declared[name] = Parameter(_type_of(_literal(value)), _literal(value))
    return declared


def _literal(node: ast.expr) -> object:
    try:
        return ast.literal_eval(node)
    except ValueError:
        return None


def _type_of(default: object) -> str:
    if isinstance(default, list | tuple):
        types = {_type_of(item) for item in default}
        return f"list[{types.pop()}]" if len(types) == 1 else "list"
    return _UNTYPED if default is None else type(default).__name__


def typed_parameters(
    values: Mapping[str, object], declared: Mapping[str, Parameter]
) -> dict[str, object]:
    """Convert text from a command line or a file, or values from Python, to the declared types."""
    typed = {}
    for name, value in values.items():
        if name not in declared:
            raise InputError(
                f"The notebook has no parameter {name!r}.{suggestion(str(name), declared)} "
                f"Its parameters are: {listing(declared, limit=30) or 'none'}."
            )
        typed[name] = _convert(name, value, declared[name].type)
    return typed


def _convert(name: str, value: object, annotation: str) -> object:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if annotation.endswith(" | None"):
        return None if is_none(value) else _convert(name, value, annotation.removesuffix(" | None"))
    if of_list := re.fullmatch(r"list(?:\[(.+)\])?", annotation):
        return [_convert(name, item, of_list[1] or _UNTYPED) for item in as_list(name, value)]
    if of_dict := re.fullmatch(r"dict(?:\[\w+, (.+)\])?", annotation):
        items = as_mapping(name, value).items()
        return {key: _convert(name, item, of_dict[1] or _UNTYPED) for key, item in items}
    converters = {"str": as_text, "bool": as_bool, "int": as_int, "float": as_float}
    return converters[annotation](name, value) if annotation in converters else value


def is_none(value: object) -> bool:
    """Whether a value, or the text that stands for it, means None."""
    return value is None or (isinstance(value, str) and value in ("", "null", "None"))


def as_text(name: str, value: object) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str):
        raise _wrong_type(name, value, "text")
    return value


def as_bool(name: str, value: object) -> bool:
    text = str(value).strip().casefold()
    if text not in _TRUE + _FALSE:
        raise _wrong_type(name, value, "true or false")
    return text in _TRUE


def as_int(name: str, value: object) -> int:
    with suppress(ValueError):
        return int(str(value).strip().removesuffix(".0"))
    raise _wrong_type(name, value, "a whole number")


def as_float(name: str, value: object) -> float:
    with suppress(ValueError):
        number = float(str(value))
        if math.isfinite(number):
            return number
    raise _wrong_type(name, value, "a number")


def as_list(name: str, value: object) -> list[object]:
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = parse_document(value, f"The parameter {name}")
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return list(value) if isinstance(value, list | tuple) else [value]


def as_mapping(name: str, value: object) -> Mapping[object, object]:
    if isinstance(value, str):
        value = parse_document(value, f"The parameter {name}")
    if not isinstance(value, Mapping):
        raise InputError(f"The parameter {name} must be a mapping such as {{a: 1}}.")
    return value


def _wrong_type(name: str, value: object, expected: str) -> InputError:
    shown = repr(value) if isinstance(value, str | int | float) else f"a {type(value).__name__}"
    return InputError(f"The parameter {name} must be {expected}, not {shown}.")


def read_parameters(file_or_text: str) -> dict[str, object] | list[dict[str, object]]:
    """Read one set of parameters or a list of them, from a YAML or JSON file or such text."""
    if os.path.isfile(file_or_text):  # noqa: PTH113 - never raises
        source = file_or_text
        values = read_document(Path(file_or_text))
    elif re.search(r":\s|^\s*[{\[]", file_or_text):
        source = "--params"
        values = parse_document(file_or_text, source)
    else:
        raise InputError(f"There is no parameter file {file_or_text}.")
    if isinstance(values, dict):
        return values
    if isinstance(values, list) and values and all(isinstance(item, dict) for item in values):
        return values
    raise InputError(
        f"{source} must map parameter names to values, as in `corpus: demo`, "
        "or be a list of such mappings."
    )
