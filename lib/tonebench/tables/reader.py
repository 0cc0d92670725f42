"""Find the header among a file's cells, and the wanted columns by their usual names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.tables.formats import read_file
from tonebench.tables.grid import (
    MAX_TITLE_ROWS,
    HeaderScore,
    RawTable,
    TableKind,
    table_from_frame,
)
from tonebench.tables.text import to_numbers
from tonebench.tables.tiers import choose_tiers
from tonebench.wording import listing

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json", ".parquet", ".arff")
UNNAMED = "(unnamed)"  # the first column without a name, which is often an index

_TIER_ADVICE = "To choose a tier, have `emotion` in its name and in no other's."
_TOTALS = ("total", "totals", "grandtotal", "sum", "average", "mean")


@dataclass(frozen=True)
class Table:
    """A user's table, with what is needed to name its file, rows and columns in a message.

    A column that has been found for a role, such as `id` or `label`, is renamed to that role.
    """

    rows: pd.DataFrame  # all text, "" where empty, indexed by row number in the source
    source: str  # how messages name it
    folder: Path  # what its paths are relative to
    kind: TableKind = "table"
    option: str = ""  # the option with which a user names its columns
    headers: dict[str, str] = field(default_factory=dict)  # the file's name for each role's column
    notes: tuple[str, ...] = ()  # sentences on how it was read, for a finding

    def named(self, names: Iterable[str]) -> list[str]:
        """Return the columns that have one of these names and no role yet."""
        keys = set(map(name_key, names))
        return [name for name in self.rows if name_key(name) in keys and name not in self.headers]

    def find(self, role: str, names: Sequence[str]) -> "Table":
        """Give a role to the column with any of these names, unless another column has it."""
        candidates = self.named(names)
        if role in self.headers or not candidates:
            return self
        if not all(self.rows[name].equals(self.rows[candidates[0]]) for name in candidates):
            raise InputError(
                f"{self.source}: any of {listing(map(repr, candidates))} could be the {role} "
                f"column. {self.advice(role)}"
            )
        if role in candidates:
            return replace(self, headers=self.headers | {role: role})
        rows = self.rows.rename(columns={role: f"{role} (unused)", candidates[0]: role})
        return replace(self, rows=rows, headers=self.headers | {role: candidates[0]})

    def advice(self, role: str) -> str:
        """Return a sentence that tells the user how to choose the column for a role."""
        if self.option:
            return f"Say which it is with {self.option} {role}=NAME."
        return f"Name the right one, and no other, {role!r}."

    def require(self, *alternatives: str) -> None:
        """Refuse a table that has none of these columns."""
        if not set(alternatives) & set(self.rows.columns):
            raise InputError(self.lacks(*alternatives))

    def lacks(self, *alternatives: str) -> str:
        """Say that the table has none of these columns, and which it has."""
        names = listing((self.headers.get(name, name) for name in self.rows), limit=12)
        return (
            f"{self.source} has no {' or '.join(map(repr, alternatives))} column. "
            f"Its columns are: {names}. {self.advice(alternatives[0])}"
        )

    def refuse(self, faulty: pd.Series | np.ndarray, cause: str) -> None:
        """Refuse the table if any row is marked as faulty, naming the rows."""
        row_numbers = self.rows.index[faulty]
        if len(row_numbers):
            noun = "row" if len(row_numbers) == 1 else "rows"
            raise InputError(f"{self.source}, {noun} {listing(row_numbers)}: {cause}")

    def numbers(self, column: str) -> np.ndarray:
        """Read a column's numbers, with either decimal mark. An empty cell is NaN."""
        numbers, is_text = to_numbers(self.rows[column])
        if is_text.any():
            example = self.rows[column][is_text].iloc[0]
            self.refuse(is_text, f"{example!r} under {column} is no number.")
        return numbers

    def numbered(self) -> "Table":
        """Return the table as a list, whose ids are the positions of its rows."""
        rows = self.rows.assign(id=np.arange(len(self.rows))).astype({"id": "str"})
        return replace(self, rows=rows, kind="list", headers=self.headers | {"id": "id"})

    def noting(self, *notes: str) -> "Table":
        """Return the table with further sentences on how it was read."""
        return replace(self, notes=(*self.notes, *notes))

    def subset(self, rows: pd.Series | np.ndarray) -> "Table":
        """Return the table with only the rows that a mask marks."""
        return replace(self, rows=self.rows[rows])


def read_table(
    source: Path | pd.DataFrame,
    columns: Mapping[str, Sequence[str]],
    *,
    hints: Iterable[str] = (),
    user_names: Mapping[str, str] | None = None,
    option: str = "",
    name: str = "The DataFrame",
) -> Table:
    """Read a table, and rename the wanted columns to their roles.

    Args:
        source: A file in any supported format, or a DataFrame.
        columns: Each role, and the other names that its column goes by.
        hints: Further names by which to recognise the header.
        user_names: The user's name for a role's column, which comes first if the table has it.
        option: The option with which a user gives such names, for messages.
        name: What messages call a DataFrame.
    """
    user_names = user_names or {}
    header_score = _header_scorer(columns, [*hints, *user_names.values()])
    if isinstance(source, pd.DataFrame):
        folder = Path.cwd()
        raw = table_from_frame(source, name)
    else:
        name = str(source)
        folder = source.absolute().parent
        raw = read_file(source, header_score)

    table = Table(_rows_below_header(raw, name, header_score), name, folder, raw.kind, option)
    if raw.has_tiers:
        role = "prediction" if "prediction" in columns else "label"
        tier = user_names.get(role)
        advice = f"Choose the tier with {option} {role}=NAME." if option else _TIER_ADVICE
        rows, notes = choose_tiers(table.rows, tier, name, advice)
        table = replace(table, rows=rows.rename(columns={"label": tier or "label"})).noting(*notes)
    if table.named(["onset"]):  # then an offset is the end, and not the start as in NeMo
        table = table.find("end", ["offset"]) if "end" in columns else table
    for role, header in user_names.items():
        table = table.find(role, [header])
    for role, aliases in columns.items():
        table = table.find(role, [role]).find(role, aliases)
    return table


def name_key(name: str) -> str:
    """Return a key that is equal for spellings such as `Speaker ID` and `speaker_id`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def _header_scorer(columns: Mapping[str, Sequence[str]], hints: Iterable[str]) -> HeaderScore:
    """Return a function that counts the distinct roles and hints that a row's cells name."""
    meanings = {key: key for key in map(name_key, hints)}
    for role, aliases in columns.items():
        for alias in (role, *aliases):
            meanings[name_key(alias)] = role

    def header_score(cells: Sequence[str]) -> int:
        return len({meanings[key] for key in map(name_key, cells) if key in meanings})

    return header_score


def _rows_below_header(raw: RawTable, source: str, header_score: HeaderScore) -> pd.DataFrame:
    """Return the rows of data under their column names, without titles, gaps or totals."""
    is_filled = (raw.cells != "").any(axis="columns").to_numpy()
    if not is_filled.any():
        raise InputError(f"{source} is empty.")
    header_position, header = _find_header(raw.cells, is_filled, header_score)
    if raw.has_tiers and len(raw.cells) > 1:
        return raw.cells[1:].set_axis(raw.cells.iloc[0].tolist(), axis="columns")

    body = raw.cells.iloc[header_position + 1 :]
    differs_from_header = (body != header).any(axis="columns")  # joined files repeat the header
    is_data = is_filled[header_position + 1 :] & differs_from_header
    if not is_data.all():
        body = body[is_data]
    if len(body) and _is_total(body.iloc[-1]):
        body = body[:-1]
    if body.empty:
        raise InputError(f"{source} has no rows below its header.")
    if raw.widths:
        _refuse_extra_cells(raw, body, raw.widths[header_position], source)
    return _name_columns(body, header, source)


def _find_header(
    cells: pd.DataFrame, is_filled: np.ndarray, header_score: HeaderScore
) -> tuple[int, list[str]]:
    """Return the position and cells of the row that names most known columns, or of the first."""
    positions = np.flatnonzero(is_filled)[: MAX_TITLE_ROWS + 1]
    candidates = cells.iloc[positions].to_numpy().tolist()

    def rank(row: list[str]) -> tuple[int, int]:
        # A title such as "Predictions" has a known name too, but fills fewer cells.
        score = header_score(row)
        filled_cells = sum(map(bool, row)) if score else 0
        return score, filled_cells

    header = max(candidates, key=rank)
    return positions[candidates.index(header)], header


def _is_total(row: pd.Series) -> bool:
    """Tell whether a row is a spreadsheet's sums: a word such as Total, and then only numbers."""
    filled = row[row != ""].astype("str")
    if name_key(filled.iloc[0]) not in _TOTALS:
        return False
    _, is_text = to_numbers(filled[1:])
    return not is_text.any()


def _refuse_extra_cells(raw: RawTable, body: pd.DataFrame, header_width: int, source: str) -> None:
    """Refuse a row that has text beyond the header's last cell."""
    is_too_wide = (body.iloc[:, header_width:] != "").any(axis="columns")
    if is_too_wide.any():
        row_number = is_too_wide.idxmax()
        width = raw.widths[raw.cells.index.get_loc(row_number)]
        raise InputError(
            f"{source}, row {row_number}: {width} cells under a header of {header_width}. "
            "A cell that holds the separator needs quotation marks."
        )


def _name_columns(body: pd.DataFrame, header: list[str], source: str) -> pd.DataFrame:
    """Name the columns. Drop those with neither name nor content, and exact repeats."""
    positions: dict[str, int] = {}
    for position, name in enumerate(header):
        if not name or re.fullmatch(r"Unnamed: \d+", name):
            if not body[position].ne("").any():
                continue
            name = f"column_{position + 1}" if UNNAMED in positions else UNNAMED
        if name not in positions:
            positions[name] = position
        elif not body[positions[name]].equals(body[position]):
            raise InputError(f"{source} has two different columns named {name!r}.")
    return body[list(positions.values())].set_axis(list(positions), axis="columns")
