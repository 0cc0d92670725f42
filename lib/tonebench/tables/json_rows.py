"""JSON and JSON Lines, in the shapes that scripts and pandas write."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import pandas as pd

from tonebench.errors import InputError
from tonebench.tables.grid import (
    HeaderScore,
    RawTable,
    Row,
    as_text,
    cells_from_columns,
    cells_from_rows,
    list_grid,
)

MAX_DEPTH = 32

_NEXT_VALUE = re.compile(r"[^\s,\ufeff]")
_COMMENT = r"^[ \t]*(?:#|//).*"
_START = re.compile(
    rf"""(?:{_COMMENT}|\s)*+(?:\{{\s*(?:["'}}#]|//)|\[\s*(?:[\[{{\]"'#]|//|(?:null|[-\d.]+)\s*[,\]]))""",
    re.MULTILINE,
)

Numbered = tuple[int, Any]


def is_json(text: str) -> bool:
    return bool(_START.match(text))


def read_json(text: str, source: str, header_score: HeaderScore) -> RawTable:
    text = text if "\n" in text else text.replace("\r", "\n")
    if any(mark in text for mark in ("#", "//")):
        text = re.sub(_COMMENT, "", text, flags=re.MULTILINE)
    in_list = text.lstrip("\ufeff \t\r\n").startswith("[") and not _lists_line_by_line(text)
    values = _values(text, source, in_list)
    head = list(islice(values, 2))
    if len(head) == 1 and not in_list:
        return _document(head[0][1], source, header_score)
    return _items(chain(head, values), source)


def _lists_line_by_line(text: str) -> bool:
    return bool(re.match(r"\s*\[[^\[\]\n]*\][ \t\r]*\n\s*\[", text))


def _document(document: dict[str, Any], source: str, header_score: HeaderScore) -> RawTable:
    values = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        rows = [document["columns"], *document["data"]]
        index = document.get("index")
        if isinstance(index, list) and all(isinstance(row, list) for row in rows):
            rows = [[*row, name] for row, name in zip(rows, ["", *index], strict=False)]
        return _items(enumerate(rows), source)
    lists = [value for value in values if isinstance(value, list)]
    records = [items for items in lists if items and isinstance(items[0], dict)]
    if len(records) == 1:  # a wrapper such as {"clips": [...]}
        return _items(enumerate(records[0], start=1), source)
    named = [name for name in document if header_score([name])]
    mappings = [value for value in values if isinstance(value, dict)]
    if not named:  # its keys are clips
        if len(mappings) == 1 < len(mappings[0]) and not header_score(list(mappings[0])):
            return _document(mappings[0], source, header_score)
        return _items(enumerate(map(_keyed, document, values), start=1), source)
    if len(lists) == len(values):
        if len(set(map(len, lists))) > 1:
            raise InputError(f"{source} has a list for each column, but their lengths differ.")
        return RawTable(cells_from_columns(document.items(), source))
    if len(mappings) == len(values) and len(values) > 1:
        keys = list(dict.fromkeys(chain.from_iterable(mappings)))
        columns = [(name, [column.get(key) for key in keys]) for name, column in document.items()]
        return RawTable(cells_from_columns([*columns, ("", keys)], source))
    if len(named) == 1 and isinstance(wrapped := document[named[0]], dict):
        return _document(wrapped, source, header_score)
    if len(named) == 1 and isinstance(wrapped, list):
        return list_grid(wrapped, source)
    return _items([(1, document)], source)


def _keyed(key: str, value: Any) -> dict[str, Any]:
    return value | {"": key} if isinstance(value, dict) else {"id": key, "label": value}


def _items(items: Iterable[Numbered], source: str) -> RawTable:
    """Objects of column values, lists of cells, or bare labels."""
    items = iter(items)
    first = next(items, None)
    if first is None:
        return RawTable(pd.DataFrame())
    kind = _kind(first[1])

    def alike() -> Iterator[Numbered]:
        for number, item in chain([first], items):
            if _kind(item) != kind:
                raise InputError(f"{source}, row {number}: expected {kind}, like the first row.")
            yield number, item

    if isinstance(first[1], list):
        rows = ((number, list(map(as_text, item))) for number, item in alike())
        return RawTable(cells_from_rows(rows, source))
    if not isinstance(first[1], dict):
        return list_grid([item for _, item in alike()], source)
    names: dict[str, None] = {}

    def filled() -> Iterator[Row]:
        for number, item in alike():
            flat = dict(_flattened(item))
            if not flat.keys() <= names.keys():
                names.update(dict.fromkeys(flat))
            yield number, [flat.get(name, "") for name in names]

    body = cells_from_rows(filled(), source)
    return RawTable(pd.concat([cells_from_rows([(0, list(names))], source), body]))


def _kind(item: Any) -> str:
    if isinstance(item, dict):
        return "a JSON object of column values"
    return "a list of cells" if isinstance(item, list) else "a label"


def _flattened(item: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """{"scores": {"sad": 1}} is the column scores.sad."""
    for name, value in item.items():
        if isinstance(value, str):
            yield prefix + name, value
        elif isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, as_text(value)


def _values(text: str, source: str, in_list: bool) -> Iterator[Numbered]:
    """One at a time, the items of a list by number, or else the top-level values by line."""
    number, position = (0, text.index("[") + 1) if in_list else (1, 0)

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        value = dict(pairs)
        for name, item in pairs if len(value) < len(pairs) else ():
            if value[name] != item:
                raise InputError(f"{source}, row {number}: {name!r} is given two different values.")
        return value

    decoder = json.JSONDecoder(
        object_pairs_hook=without_repeats,
        parse_int=str,
        parse_float=str,
        parse_constant=lambda name: None if name == "NaN" else name,
    )
    while found := _NEXT_VALUE.search(text, position):
        start = found.start()
        if in_list and found[0] == "]":
            if _NEXT_VALUE.search(text, found.end()):
                raise InputError(f"{source} has more text after its JSON list.")
            return
        number += 1 if in_list else text.count("\n", position, start) or bool(position)
        try:
            value, position = decoder.raw_decode(text, start)
            brackets = text.count("[", start, position) + text.count("{", start, position)
            if brackets >= MAX_DEPTH and _depth(value) + in_list > MAX_DEPTH:
                raise RecursionError
        except RecursionError:
            raise InputError(
                f"{source} nests JSON over {MAX_DEPTH} levels deep, the limit."
            ) from None
        except json.JSONDecodeError as error:
            raise InputError(
                f"{source}, row {error.lineno}: not valid JSON ({error.msg}, column {error.colno})."
            ) from error
        yield number, value
        number += 0 if in_list else text.count("\n", start, position)
    if in_list:
        raise InputError(f"{source} is not valid JSON: its list is cut off before the closing ].")


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
