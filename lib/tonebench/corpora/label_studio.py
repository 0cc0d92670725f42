"""Label Studio's exports, as a table with a row for each annotator and labelled region.

Its JSON has a task in each row, with a list of annotations. Its CSV and JSON-MIN have an annotation
in each row, with any regions in one cell.
"""

from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.labels import is_known, join_labels
from tonebench.tables import Table
from tonebench.tables.cells import Fields, parse_column
from tonebench.tables.documents import Document
from tonebench.tables.grid import as_text
from tonebench.wording import count, listing

# What it puts before the name of a local file, and of an uploaded one.
_SERVED = r"^.*/data/(?:local-files/?\?d=|upload/(?:\d+/)?(?:[0-9a-f]{8}-)?)"
_HAS_LABELS = r"""["'](?:labels|choices)["']"""


def is_export(table: Table) -> bool:
    if "annotations" in table.rows and any(name.startswith("data.") for name in table.rows):
        return True
    if "annotation_id" in table.rows and "lead_time" in table.rows:
        return True
    return "label" in table.rows and bool(
        table.rows["label"][:1000].str.contains(_HAS_LABELS).any()
    )


def read_export(table: Table, control: str | None) -> Table:
    """Unpack an export. `control` is the user's name for the tag that holds the emotions."""
    if "annotations" in table.rows:
        tasks = [list(_annotations(value)) for value in parse_column(table, "annotations")]
        tasks = _of_one_control(table, tasks, control)
        kept = table.rows.filter(regex=r"^(id$|data\.)")
        kept = kept.rename(columns=lambda name: name.removeprefix("data."))
    elif "label" in table.rows:
        values = parse_column(table, "label")
        is_damaged = table.rows["label"].str.contains(r"[\[{]") & np.array(
            [v is None for v in values]
        )
        table.refuse(is_damaged, "the cell with its labels is not valid JSON.")
        cells = zip(table.rows["label"], values, strict=True)
        tasks = [list(_regions(value)) if value else [{"label": cell}] for cell, value in cells]
        kept = table.rows.drop(columns="label")
    else:
        return table

    numbers = [row for row, found in zip(kept.index, tasks, strict=True) for _ in found]
    labels = pd.DataFrame([row for found in tasks for row in found], dtype="str").fillna("")
    if "label" not in labels:
        raise InputError(f"{table.source} holds no choices or labels.")
    rows = kept.loc[numbers].reset_index(drop=True).assign(**labels)
    rows = rows[rows["label"] != ""].set_axis(rows.index[rows["label"] != ""] + 1)
    note = "It was read as an export of Label Studio, with a row for each annotation or region."
    if skipped := sum(not any(row["label"] for row in found) for found in tasks):
        note += f" Left out {count(skipped, 'row')} without a label."
    headers = {"label": control or "label"} | table.headers
    return replace(table, rows=rows, headers=headers).noting(note)


def with_file_names(table: Table) -> Table:
    """Turn its URLs into paths. A task's number names no clip, so the file's name will."""
    if "path" not in table.rows:
        return table
    paths = table.rows["path"].str.replace(_SERVED, "", regex=True).map(unquote)
    return replace(table, rows=table.rows.assign(path=paths).drop(columns="id", errors="ignore"))


def _regions(value: Document) -> Iterator[Fields]:
    """Yield the label, and any times, of each of its values that has choices or labels."""
    for region in value if isinstance(value, list) else [value]:
        if isinstance(region, str):
            yield {"label": region}
        elif isinstance(region, dict) and (names := region.get("labels") or region.get("choices")):
            times = {name: as_text(region.get(name)) for name in ("start", "end")}
            names = names if isinstance(names, list) else [names]
            yield {"label": join_labels(map(as_text, names)), **times}


def _objects(value: Document) -> list[Document]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _annotations(value: Document) -> Iterator[Fields]:
    for annotation in _objects(value):
        if as_text(annotation.get("was_cancelled")) == "True":
            continue
        rater = {"annotator": as_text(annotation.get("completed_by"))}
        for result in _objects(annotation.get("result")):
            for region in _regions(result.get("value")):
                yield region | rater | {"control": as_text(result.get("from_name"))}


def _of_one_control(
    table: Table, tasks: list[list[Fields]], wanted: str | None
) -> list[list[Fields]]:
    """Keep the user's tag, else the only one, else the only one that names emotions."""
    controls = {row["control"] for found in tasks for row in found}
    emotional = {row["control"] for found in tasks for row in found if is_known(row["label"])}
    chosen = controls & {wanted} if wanted else controls if len(controls) == 1 else emotional
    if controls and len(chosen) != 1:
        raise InputError(
            f"{table.source} has labels under {listing(sorted(controls))}. {table.advice('label')}"
        )
    return [[row for row in found if row["control"] in chosen] for found in tasks]
