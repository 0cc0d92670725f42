"""Cells that hold a list or a mapping, unpacked into plain columns. None is ever run as code."""

import ast
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.tables.grid import MAX_DEPTH, as_text, check_size
from tonebench.tables.reader import Table, name_key

MAX_CELL_CHARACTERS = 1_000_000

_LABEL_KEYS = ("label", "name", "class", "emotion", "classname", "prediction")
_SCORE_KEYS = ("score", "scores", "probability", "prob", "confidence")
_SCORE_COLUMNS = (*_SCORE_KEYS, "probs", "proba", "probabilities", "posteriors", "logits")
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
# As Python prints a NumPy scalar, and an array or a tensor.
_WRAPPED_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_WRAPPED_VECTOR = re.compile(r"(?:array|tensor)\((\[.*\])[^\[\]]*\)", re.DOTALL)
_SAMPLED_CELLS = 1000

Fields = dict[str, str]  # what one cell becomes, by the name of the column


def parse_cell(cell: str) -> object:
    """Return the list or mapping in a cell, as JSON or Python writes it, or else None.

    >>> parse_cell("[{'label': 'sad', 'score': np.float32(0.5)}]"), parse_cell("[print(1)]")
    ([{'label': 'sad', 'score': 0.5}], None)
    """
    if not cell.startswith(("[", "{")):
        return None
    if len(cell) > MAX_CELL_CHARACTERS:
        raise InputError(f"a cell holds over {MAX_CELL_CHARACTERS:,} characters, the limit.")
    if cell.count("[") + cell.count("{") + cell.count("(") > MAX_DEPTH:
        steps = (1 if mark in "[{(" else -1 for mark in re.findall(r"[\[\]{}()]", cell))
        if max(accumulate(steps)) > MAX_DEPTH:
            raise InputError(f"a cell nests over {MAX_DEPTH} levels deep, the limit.")
    try:
        return json.loads(cell)
    except ValueError:
        pass
    try:
        return ast.literal_eval(_WRAPPED_SCALAR.sub(r"\1", cell))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def parse_column(table: Table, column: str) -> list[object]:
    """Apply `parse_cell` to each cell of a column."""
    values = []
    for row_number, cell in table.rows[column].items():
        try:
            values.append(parse_cell(cell))
        except InputError as error:
            raise InputError(f"{table.source}, row {row_number}: {error}") from None
    return values


def unpack_cells(table: Table, label_names: Iterable[str]) -> Table:
    """Give each class a column, where labels or scores for all classes share one cell.

    Only the columns with these names, and those named after scores or votes, are looked at. A plain
    list of labels stays as it is.
    """
    label_keys = set(map(name_key, label_names))
    label_columns = [name for name in table.rows if name_key(name) in label_keys]
    score_columns = table.named([*_SCORE_COLUMNS, "votes"])
    for column in [*score_columns, *label_columns]:
        if column not in table.rows:  # it named another column's scores
            continue
        sample = table.rows[column][:_SAMPLED_CELLS]
        if _are_vectors(sample[sample != ""], are_scores=column in score_columns):
            names = [name for name in label_columns if name != column]
            table = _unpack_vectors(table, column, names if column in score_columns else [])
        elif table.rows[column].str.match(r"\{|\[\s*[\[{(]").any():
            table = _unpack_objects(table, column)
    return table


def _numbers_in(cell: str) -> list[str]:
    """Return the numbers of a vector, with or without brackets, or nothing for any other cell."""
    wrapped = _WRAPPED_VECTOR.fullmatch(cell)
    text = _WRAPPED_SCALAR.sub(r"\1", wrapped[1] if wrapped else cell)
    parts = re.split(r"[\s,;\"]+", text.strip('[]() \n"'))
    return parts if all(re.fullmatch(_NUMBER, part) for part in parts) else []


def _are_vectors(cells: pd.Series, are_scores: bool) -> bool:
    """Tell vectors from lists of class numbers, and from numbers with a decimal comma."""
    if cells.empty or len(_numbers_in(cells.iloc[0])) < 2:
        return False
    if cells.str.fullmatch(r"[+-]?\d+,\d+(?:[eE][+-]?\d+)?").any():
        return False
    vectors = [np.array(_numbers_in(cell), float) for cell in cells]
    has_fractions = any((vector % 1).any() for vector in vectors)
    has_repeats = any(len(set(vector)) < len(vector) for vector in vectors)
    return are_scores or has_fractions or has_repeats


def _unpack_vectors(table: Table, column: str, label_columns: list[str]) -> Table:
    """Name each number by a list of labels beside it, or else by its position from 0."""
    cells = table.rows[column]
    vectors = [_numbers_in(cell) for cell in cells]
    lengths = np.array([len(vector) for vector in vectors])
    is_filled = (cells != "").to_numpy()
    table.refuse(is_filled & (lengths == 0), f"the cell under {column} is no list of numbers.")
    check_size(table.source, len(cells), lengths.max())

    for name in label_columns:
        labels = [v if isinstance(v, list) else [] for v in parse_column(table, name)]
        if [len(names) for names in labels] == lengths.tolist():
            rows = [
                {f"{column}.{label}": score for label, score in zip(*pair, strict=True)}
                for pair in zip(labels, vectors, strict=True)
            ]
            table.refuse(np.array(list(map(len, rows))) < lengths, "a class is listed twice.")
            note = f"The lists under {column} are the scores of the classes under {name}."
            return _replace_columns(table, [column, name], rows, note)

    cause = f"the list under {column} is not as long as the others."
    table.refuse(is_filled & (lengths != np.median(lengths[is_filled])), cause)
    rows = [{f"{column}.{n}": score for n, score in enumerate(vector)} for vector in vectors]
    note = f"Each cell under {column} holds a number for each class, counted from 0."
    return _replace_columns(table, [column], rows, note)


def _unpack_objects(table: Table, column: str) -> Table:
    """Unpack mappings from classes to scores, and records of a label and its score."""
    fields = [_fields_of(value, column) for value in parse_column(table, column)]
    if not any(fields):  # as in replies that start with a brace
        return table
    rows = [
        {column: cell} if found is None else found
        for cell, found in zip(table.rows[column], fields, strict=True)
    ]
    note = f"The cells under {table.headers.get(column, column)} were unpacked."
    return _replace_columns(table, [column], rows, note)


def _fields_of(value: object, column: str) -> Fields | None:
    """Return the columns that one cell gives, or None if it has no known shape.

    >>> _fields_of([["sad", 0.9], {"label": "calm", "score": 0.1}], "out")
    {'scores.sad': '0.9', 'scores.calm': '0.1'}
    """
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list | dict):
        return _fields_of(value[0], column)
    if pair := _label_and_score(value):
        label, score = pair
        return {column: label, "confidence": score}
    if isinstance(value, Mapping):
        return {f"{column}.{name}": as_text(item) for name, item in value.items()}
    if not isinstance(value, list):
        return None
    pairs = [pair for pair in map(_label_and_score, value) if pair and pair[1]]
    scores = {f"scores.{label}": score for label, score in pairs}
    return scores if len(scores) == len(value) else None


def _label_and_score(value: object) -> tuple[str, str] | None:
    """Read a record with a label and perhaps a score, or a pair of the two."""
    if isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str):
        score = as_text(value[1])
        return (value[0], score) if re.fullmatch(_NUMBER, score) else None
    if not isinstance(value, Mapping):
        return None
    by_key = {name_key(str(name)): as_text(item) for name, item in value.items()}
    labels = [by_key[key] for key in _LABEL_KEYS if key in by_key]
    scores = [by_key[key] for key in _SCORE_KEYS if key in by_key]
    return (labels[0], scores[0] if scores else "") if labels else None


def _replace_columns(table: Table, old: list[str], rows: list[Fields], note: str) -> Table:
    check_size(table.source, len(rows), len(set().union(*rows)))
    new = pd.DataFrame(rows, table.rows.index, dtype="str").fillna("")
    new = new.loc[:, new.ne("").any()]
    kept = table.rows.drop(columns=old)
    if taken := set(new.columns) & set(kept.columns) - {"confidence"}:
        raise InputError(
            f"{table.source} has {min(taken)!r} twice once {old[0]} is unpacked. "
            "Keep one column of scores."
        )
    joined = pd.concat([kept, new.drop(columns=kept.columns, errors="ignore")], axis="columns")
    return replace(table, rows=joined).noting(note)
