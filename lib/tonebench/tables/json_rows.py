"""Read JSON and JSON Lines, in the shapes that scripts and pandas write.

The standard library decodes one row at a time, so a million rows are never all Python objects at
once. Numbers stay text, as they were written.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice

import pandas as pd

from tonebench.errors import InputError
from tonebench.tables.grid import (
    MAX_DEPTH,
    HeaderScore,
    RawTable,
    Row,
    as_text,
    cells_from_columns,
    cells_from_rows,
    table_from_labels,
)

_COMMENT = r"^[ \t]*(?:#|//).*"
_OBJECT_START = r"""\{\s*(?:["'}#]|//)"""
_LIST_START = r"""\[\s*(?:[\[{\]"'#]|//|(?:null|[-\d.]+)\s*[,\]])"""
_JSON_START = re.compile(rf"(?:{_COMMENT}|\s)*+(?:{_OBJECT_START}|{_LIST_START})", re.MULTILINE)
_ONE_LIST_A_LINE = re.compile(r"\s*\[[^\[\]\n]*\][ \t\r]*\n\s*\[")
# Between rows, commas are optional, and files that were joined leave byte-order marks.
_NEXT_ROW = re.compile(r"[^\s,\ufeff]")

JsonObject = dict[str, object]
JsonRow = tuple[int, object]  # its number, and an object, a list of cells or a label


def is_json(text: str) -> bool:
    """Tell whether text starts as JSON does, even if it is not valid."""
    return bool(_JSON_START.match(text))


def read_json(text: str, source: str, header_score: HeaderScore) -> RawTable:
    """Read a list of rows, one row after another, or one object that holds the whole table."""
    if "\n" not in text:
        text = text.replace("\r", "\n")
    if "#" in text or "//" in text:
        text = re.sub(_COMMENT, "", text, flags=re.MULTILINE)
    if text.lstrip("\ufeff \t\r\n").startswith("[") and not _ONE_LIST_A_LINE.match(text):
        return _table_from_rows(_decode_list(text, source), source)

    rows = _decode_lines(text, source)
    first_rows = list(islice(rows, 2))
    _, first = first_rows[0]
    if len(first_rows) == 1 and isinstance(first, dict):
        return _table_from_object(first, source, header_score)
    return _table_from_rows(chain(first_rows, rows), source)


def _table_from_object(document: JsonObject, source: str, header_score: HeaderScore) -> RawTable:
    """Find the table in a file that is a single JSON object."""
    # {"columns": [...], "data": [[...], ...], "index": [...]}, which is pandas' "split"
    header = document.get("columns")
    data = document.get("data")
    if isinstance(header, list) and isinstance(data, list):
        rows = [header, *data]
        index = document.get("index")
        if isinstance(index, list) and all(isinstance(row, list) for row in rows):
            rows = [[*row, name] for row, name in zip(rows, ["", *index], strict=False)]
        return _table_from_rows(enumerate(rows), source)

    # {"version": 1, "clips": [{...}, ...]}
    lists = {name: value for name, value in document.items() if isinstance(value, list)}
    record_lists = [items for items in lists.values() if items and isinstance(items[0], dict)]
    if len(record_lists) == 1:
        return _table_from_rows(enumerate(record_lists[0], start=1), source)

    objects = {name: value for name, value in document.items() if isinstance(value, dict)}
    known_names = [name for name in document if header_score([name])]
    if not known_names:
        # {"results": {"clip1": ..., "clip2": ...}}
        if len(objects) == 1:
            (inner,) = objects.values()
            if len(inner) > 1 and not header_score(list(inner)):
                return _table_from_object(inner, source, header_score)
        # {"clip1": "sad", ...} or {"clip1": {"label": "sad"}, ...}
        records = (_record_with_id(clip_id, value) for clip_id, value in document.items())
        return _table_from_rows(enumerate(records, start=1), source)

    # {"id": [...], "label": [...]}
    if len(lists) == len(document):
        if len({len(column) for column in lists.values()}) > 1:
            raise InputError(f"{source} has a list for each column, but their lengths differ.")
        return RawTable(cells_from_columns(lists.items(), source))

    # {"id": {"0": ...}, "label": {"0": ...}}, which is pandas' default
    if len(objects) == len(document) and len(objects) > 1:
        keys = list(dict.fromkeys(chain.from_iterable(objects.values())))
        columns = [(name, [column.get(key) for key in keys]) for name, column in objects.items()]
        return RawTable(cells_from_columns([*columns, ("", keys)], source))

    # {"predictions": {...}} or {"predictions": ["sad", ...]}
    if len(known_names) == 1:
        (name,) = known_names
        if name in objects:
            return _table_from_object(objects[name], source, header_score)
        if name in lists:
            return table_from_labels(lists[name], source)

    return _table_from_rows([(1, document)], source)


def _record_with_id(clip_id: str, value: object) -> JsonObject:
    """Make a row of one entry in a mapping from ids. An object gets its key as an index column."""
    if isinstance(value, dict):
        return value | {"": clip_id}
    return {"id": clip_id, "label": value}


def _table_from_rows(rows: Iterable[JsonRow], source: str) -> RawTable:
    """Read rows that are all objects of column values, all lists of cells, or all bare labels."""
    rows = iter(rows)
    first_row = next(rows, None)
    if first_row is None:
        return RawTable(pd.DataFrame())
    _, first = first_row
    rows = chain([first_row], rows)
    if isinstance(first, dict):
        return _table_from_records(rows, source)
    if isinstance(first, list):
        return RawTable(cells_from_rows(_cell_lists(rows, source), source))
    labels = []
    for row_number, label in rows:
        if isinstance(label, dict | list):
            raise _unlike_first_row(source, row_number, "a label")
        labels.append(label)
    return table_from_labels(labels, source)


def _cell_lists(rows: Iterable[JsonRow], source: str) -> Iterator[Row]:
    for row_number, cells in rows:
        if not isinstance(cells, list):
            raise _unlike_first_row(source, row_number, "a list of cells")
        yield row_number, [as_text(cell) for cell in cells]


def _table_from_records(records: Iterable[JsonRow], source: str) -> RawTable:
    """Read objects of column values. The header is every key, in order of first appearance."""
    header: dict[str, None] = {}

    def rows() -> Iterator[Row]:
        for row_number, record in records:
            if not isinstance(record, dict):
                raise _unlike_first_row(source, row_number, "a JSON object of column values")
            cells = dict(_flatten(record))
            if not cells.keys() <= header.keys():
                header.update(dict.fromkeys(cells))
            yield row_number, [cells.get(name, "") for name in header]

    body = cells_from_rows(rows(), source)
    return RawTable(pd.concat([cells_from_rows([(0, list(header))], source), body]))


def _unlike_first_row(source: str, row_number: int, expected: str) -> InputError:
    return InputError(f"{source}, row {row_number}: expected {expected}, like the first row.")


def _flatten(record: JsonObject, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each column's name and text. {"scores": {"sad": 1}} is the column scores.sad."""
    for name, value in record.items():
        if isinstance(value, str):  # the usual case, which is worth saving a call
            yield prefix + name, value
        elif isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, as_text(value)


def _decode_lines(text: str, source: str) -> Iterator[JsonRow]:
    """Yield values that follow one another, each numbered by the line on which it starts."""
    row_number = 1
    end = 0
    while match := _NEXT_ROW.search(text, end):
        start = match.start()
        line_ends = text.count("\n", end, start)
        row_number += max(line_ends, 1) if end else line_ends  # no two rows share a number
        value, end = _decode_row(text, start, source, row_number, MAX_DEPTH)
        yield row_number, value
        row_number += text.count("\n", start, end)


def _decode_list(text: str, source: str) -> Iterator[JsonRow]:
    """Yield the items of a list, numbered from 1."""
    end = text.index("[") + 1
    for row_number in count(1):
        match = _NEXT_ROW.search(text, end)
        if match is None:
            raise InputError(
                f"{source} is not valid JSON: its list is cut off before the closing ]."
            )
        if match[0] == "]":
            if _NEXT_ROW.search(text, match.end()):
                raise InputError(f"{source} has more text after its JSON list.")
            return
        value, end = _decode_row(text, match.start(), source, row_number, MAX_DEPTH - 1)
        yield row_number, value


def _decode_row(
    text: str, start: int, source: str, row_number: int, max_depth: int
) -> tuple[object, int]:
    """Return the value that begins at `start`, and the position at which it ends."""
    try:
        value, end = _DECODER.raw_decode(text, start)
        brackets = text.count("[", start, end) + text.count("{", start, end)  # a quick upper bound
        if brackets <= max_depth or _depth(value) <= max_depth:
            return value, end
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}, row {error.lineno}: not valid JSON ({error.msg}, column {error.colno})."
        ) from error
    except InputError as error:
        raise InputError(f"{source}, row {row_number}: {error}") from None
    except RecursionError:
        pass  # deeper than Python can follow
    raise InputError(f"{source} nests JSON over {MAX_DEPTH} levels deep, the limit.")


def _depth(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return 0
    return 1 + max(map(_depth, value), default=0)


def _object_without_conflicts(pairs: list[tuple[str, object]]) -> JsonObject:
    """Build an object, refusing a key that is repeated with another value."""
    record = dict(pairs)
    if len(record) < len(pairs):
        for name, value in pairs:
            if record[name] != value:
                raise InputError(f"{name!r} is given two different values.")
    return record


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object_without_conflicts,
    parse_int=str,
    parse_float=str,
    parse_constant=lambda name: None if name == "NaN" else name,
)
