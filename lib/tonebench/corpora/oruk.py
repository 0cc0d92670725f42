"""oruk-bench's Parquet shards, whose clips are known by their position."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow

from tonebench.corpora import embedded
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.own_table import LoadOptions, corpus_from, read_clip_table
from tonebench.errors import InputError
from tonebench.tables import Table
from tonebench.wording import first_line


def is_shard(path: Path) -> bool:
    names = {column.name for column in embedded.parquet_schema(path) or ()}
    return (
        "label" in names
        and bool(names & {"audio_flac", "source_id"})
        and names.isdisjoint({"id", "path"})
    )


def read_shards(paths: list[Path], name: str, reading: LoadOptions) -> Corpus:
    """In order of file name. A shard that is skipped would shift every later clip, so none is."""
    tables = [_shard(path, reading) for path in paths if _has_rows(path)]
    if not tables:
        raise InputError(f"The shards of {name} hold no rows.")
    for table in tables:
        table.require("label")
        table.refuse(table.rows["label"] == "", "no label.")
    rows = pd.concat([table.rows for table in tables], ignore_index=True).fillna("")
    return corpus_from(replace(tables[0], rows=rows, source=name).numbered(), name, reading)


def _shard(path: Path, reading: LoadOptions) -> Table:
    table = read_clip_table(path, reading)
    if reading.audio and (column := embedded.audio_column(path)):
        return embedded.with_embedded(table, path, column, extract=True)
    return table


def _has_rows(path: Path) -> bool:
    from pyarrow import parquet

    try:
        return bool(parquet.read_metadata(path).num_rows)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file: {first_line(error)}.") from error
