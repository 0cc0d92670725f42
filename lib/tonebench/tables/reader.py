"""Find the header in a grid of cells, and the wanted columns by their usual names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.tables.formats import read_grid
from tonebench.tables.grid import MAX_TITLE_ROWS, HeaderScore, Kind, RawTable, frame_grid
from tonebench.tables.text import to_numbers
from tonebench.wording import listing

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json", ".parquet")
UNNAMED = "(unnamed)"  # the first column without a name, which is often an index

_TOTALS = ("total", "totals", "grandtotal", "sum", "average", "mean")

Columns = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Table:
    rows: pd.DataFrame  # all text, "" where empty, indexed by row number in the source
    source: str  # how messages name it
    folder: Path  # what its paths are relative to
    kind: Kind = "table"
    option: str = ""  # the option with which a user names its columns
    headers: dict[str, str] = field(default_factory=dict)  # what the file calls a found column

    def named(self, names: Iterable[str]) -> list[str]:
        """The columns that have one of these names and no role yet."""
        keys = set(map(name_key, names))
        return [name for name in self.rows if name_key(name) in keys and name not in self.headers]

    def find(self, column: str, names: Sequence[str]) -> "Table":
        """Give the role of `column` to the one with any of these names, if it is still vacant."""
        candidates = self.named(names)
        if column in self.headers or not candidates:
            return self
        if not all(self.rows[name].equals(self.rows[candidates[0]]) for name in candidates):
            raise InputError(
                f"{self.source}: any of {listing(map(repr, candidates))} could be the {column} "
                f"column. {self.advice(column)}"
            )
        chosen = column if column in candidates else candidates[0]
        renames = {column: f"{column} (unused)"} | {chosen: column}
        rows = self.rows.rename(columns=renames)
        return replace(self, rows=rows, headers=self.headers | {column: chosen})

    def advice(self, column: str) -> str:
        if self.option:
            return f"Say which it is with {self.option} {column}=NAME."
        return f"Name the right one, and no other, {column!r}."

    def require(self, *alternatives: str) -> None:
        """Refuse a table that has none of these columns."""
        if not set(alternatives) & set(self.rows.columns):
            names = listing((self.headers.get(name, name) for name in self.rows), limit=12)
            raise InputError(
                f"{self.source} has no {' or '.join(map(repr, alternatives))} column. "
                f"Its columns are: {names}. {self.advice(alternatives[0])}"
            )

    def refuse(self, faulty: pd.Series | np.ndarray, cause: str) -> None:
        """Refuse the table if any row is marked as faulty, naming the rows."""
        numbers = self.rows.index[faulty]
        if len(numbers):
            rows = "row" if len(numbers) == 1 else "rows"
            raise InputError(f"{self.source}, {rows} {listing(numbers)}: {cause}")

    def numbers(self, column: str) -> np.ndarray:
        """A column with either decimal mark, NaN where a cell is empty."""
        numbers, other = to_numbers(self.rows[column])
        if other.any():
            self.refuse(other, f"{self.rows[column][other].iloc[0]!r} under {column} is no number.")
        return numbers

    def numbered(self) -> "Table":
        """The table as a list: its ids are the positions of its rows."""
        rows = self.rows.assign(id=np.arange(len(self.rows))).astype({"id": "str"})
        return replace(self, rows=rows, kind="list", headers=self.headers | {"id": "id"})

    def part(self, rows: pd.Series | np.ndarray) -> "Table":
        return replace(self, rows=self.rows[rows])


def read_table(
    source: Path | pd.DataFrame,
    columns: Columns,
    *,
    hints: Iterable[str] = (),
    given: Mapping[str, str] | None = None,
    option: str = "",
    name: str = "The DataFrame",
) -> Table:
    """Read a table, and rename the columns that are wanted.

    `columns` maps each to the other names it goes by, and `given` to the user's name for it, which
    comes first if the table has it. `hints` are further names by which to recognise the header.
    """
    given = given or {}
    known = {name_key(other): column for column in columns for other in (column, *columns[column])}
    known = {key: key for key in map(name_key, [*hints, *given.values()])} | known

    def header_score(cells: Sequence[str]) -> int:
        return len({known[key] for key in map(name_key, cells) if key in known})

    if isinstance(source, pd.DataFrame):
        folder, grid = Path.cwd(), frame_grid(source, name)
    else:
        name, folder, grid = str(source), source.absolute().parent, read_grid(source, header_score)
    table = Table(_below_header(grid, name, header_score), name, folder, grid.kind, option)
    for column, header in given.items():
        table = table.find(column, [header])
    for column, others in columns.items():
        table = table.find(column, [column]).find(column, others)
    return table


def name_key(name: str) -> str:
    """Equal for `Speaker ID` and `speaker_id`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def _below_header(grid: RawTable, source: str, header_score: HeaderScore) -> pd.DataFrame:
    cells = grid.cells
    filled = (cells != "").any(axis="columns").to_numpy()
    if not filled.any():
        raise InputError(f"{source} is empty.")
    candidates = np.flatnonzero(filled)[: MAX_TITLE_ROWS + 1]
    heads = cells.iloc[candidates].to_numpy().tolist()
    # A title such as "Predictions" has a known name too, but in fewer cells.
    scores = list(map(header_score, heads))
    merits = [(n, sum(map(bool, row)) if n else 0) for n, row in zip(scores, heads, strict=True)]
    best = merits.index(max(merits))
    header, below = heads[best], slice(candidates[best] + 1, None)
    body = cells.iloc[below]
    kept = filled[below] & (body != header).any(axis="columns")  # joined files repeat the header
    body = body if kept.all() else body[kept]
    if len(body) and _is_total(body.iloc[-1]):
        body = body[:-1]
    if body.empty:
        raise InputError(f"{source} has no rows below its header.")
    width = grid.widths[candidates[best]] if grid.widths else len(header)
    if (spilt := (body.iloc[:, width:] != "").any(axis="columns")).any():
        number = spilt.idxmax()
        raise InputError(
            f"{source}, row {number}: {grid.widths[cells.index.get_loc(number)]} cells under a "
            f"header of {width}. A cell that holds the separator needs quotation marks."
        )
    return _with_names(header, body, source)


def _is_total(row: pd.Series) -> bool:
    """A spreadsheet's last row of sums, which is no clip."""
    filled = row[row != ""].astype("str")
    return name_key(filled.iloc[0]) in _TOTALS and not to_numbers(filled[1:])[1].any()


def _with_names(header: list[str], body: pd.DataFrame, source: str) -> pd.DataFrame:
    names: dict[str, int] = {}
    for position, name in enumerate(header):
        if not name or re.fullmatch(r"Unnamed: \d+", name):
            if not body[position].ne("").any():
                continue
            name = f"column_{position + 1}" if UNNAMED in names else UNNAMED
        first = names.setdefault(name, position)
        if first != position and not body[first].equals(body[position]):
            raise InputError(f"{source} has two different columns named {name!r}.")
    return body[list(names.values())].set_axis(list(names), axis="columns")
