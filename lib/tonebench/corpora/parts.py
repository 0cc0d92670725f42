"""One corpus from several tables: Parquet shards, or a metadata file for each split."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from tonebench.corpora import embedded
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.own_table import LoadOptions, corpus_from, read_clip_table, resolve
from tonebench.corpora.splits import ROLES
from tonebench.tables import Table


def read_parts(paths: list[Path], name: str, reading: LoadOptions) -> Corpus:
    tables = [_part(path, reading) for path in paths]
    rows = pd.concat([table.rows for table in tables], ignore_index=True).fillna("")
    rows.index += 1
    if "id" in rows and "split" in rows and not rows["id"].is_unique:
        rows["id"] = rows["split"] + "/" + rows["id"]  # each split may count from 1
    source = tables[0].source if len(tables) == 1 else f"{name} (its tables, end to end)"
    return corpus_from(replace(tables[0], rows=rows, source=source), name, reading)


def _part(path: Path, reading: LoadOptions) -> Table:
    table = read_clip_table(path, reading)
    if column := embedded.audio_column(path):
        return embedded.with_embedded(table, path, column, extract=reading.audio)
    rows = table.rows
    if "path" in rows:
        rows = rows.assign(path=[cell and resolve(cell, table.folder) for cell in rows["path"]])
    if "split" not in rows and path.parent.name.casefold() in ROLES:
        rows = rows.assign(split=path.parent.name)
    return replace(table, rows=rows)
