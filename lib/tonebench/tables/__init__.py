"""Tables in and out: one reader for every file that a user brings."""

from tonebench.tables.delimited import from_csv, to_csv
from tonebench.tables.reader import SUFFIXES, UNNAMED, Table, name_key, read_table
from tonebench.tables.text import map_distinct, positions
from tonebench.tables.workbook import split_sheet

__all__ = [
    "SUFFIXES",
    "UNNAMED",
    "Table",
    "from_csv",
    "map_distinct",
    "name_key",
    "positions",
    "read_table",
    "split_sheet",
    "to_csv",
]
