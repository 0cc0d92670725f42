import csv
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tonebench import InputError
from tonebench.tables import grid, read_table

COLUMNS = {"id": ["key"], "label": ["emotion", "class"], "speaker": ["speaker id"]}
HEADER = ["id", "label", "speaker"]
ROWS = [["007", "NA", "Zoë"], ["1e5", "None", "José, jr"], ["1.50", "sad", "null"]]


def delimited(rows, separator=",", ending="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows(rows)
    return text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def read(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, COLUMNS)


CLEAN = delimited([HEADER, *ROWS])
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "European Excel": delimited([["Données", "", ""], [], HEADER, *ROWS], ";", "\r\n").encode(
        "cp1252"
    ),
    "Unicode text": delimited([["ID", "Emotion", "Speaker_ID"], *ROWS], "\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "old Mac line ends": delimited([HEADER, *ROWS], ending="\r"),
    "separator hint": "sep=;\n" + delimited([HEADER, *ROWS], ";"),
    "empty rows and columns": delimited([[*row, "", ""] for row in [HEADER, [], *ROWS, []]]),
    "padded cells": delimited([[f" {cell}\xa0" for cell in row] for row in [HEADER, *ROWS]]),
    "two files joined": delimited([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "JSON Lines": "\n\n".join(map(json.dumps, RECORDS)),
    "commented JSON Lines": "// exported\n" + "\n".join(map(json.dumps, RECORDS)),
    "JSON": json.dumps(RECORDS, indent=2),
    "wrapped JSON": json.dumps({"version": 1, "clips": RECORDS}),
    "JSON Lines with old Mac line ends": "\r".join(map(json.dumps, RECORDS)),
    "JSON of columns": json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
    "JSON of lists": json.dumps([HEADER, *ROWS]),
    "JSON Lines of lists": "\n".join(map(json.dumps, [HEADER, *ROWS])),
    "pasted from a chat": f"```csv\n{CLEAN}```\n",
    "a row of sums": CLEAN + "Total,,3\n",
    "a title that names a column": "Label\n" + CLEAN,
    "xlsx": workbook(notes=[["read me"]], data=[["Title"], [], HEADER, *ROWS]),
    "Parquet": pd.DataFrame(RECORDS).to_parquet(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, form):
    assert read(tmp_path, SAVED[form]).rows.to_dict("records") == RECORDS


def test_numbers_keep_their_spelling(tmp_path):
    assert read(tmp_path, '{"id": 1.50, "label": 1e5}').rows.iloc[0].tolist() == ["1.50", "1e5"]
    with_gap = pd.DataFrame({"id": [1, 2], "speaker": [7, None]})
    assert read_table(with_gap, COLUMNS).rows["speaker"].tolist() == ["7", ""]


def test_rows_are_numbered_as_in_an_editor(tmp_path):
    table = read(tmp_path, 'Title\n\nid,label\n"two\nlines",sad\n\nb,\n')
    with pytest.raises(InputError, match=r"table\.csv, row 7: no label"):
        table.refuse(table.rows["label"] == "", "no label")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("id,label\n", "no rows"),
        ("id,label\na,sad,extra\n", "row 2: 3 cells"),
        ('id,label\na,"sad\nb,sad\n', "row 2: .*quotation mark"),
        ("id,label,label\na,sad,angry\n", "two different columns named 'label'"),
        ("id,emotion,class\na,sad,1\n", "'emotion', 'class' could be the label"),
        ('{"id": "a"}\n{"id": \n', "not valid JSON"),
        ('{"id": "a", "id": "b"}', "two different values"),
        ("[" * 100_000, "32 levels"),
        (b"PK\x03\x04junk", "not a readable .xlsx"),
        ('[{"id": "a"}, {"id": "b"}', "cut off"),
        ('{"id": "a", "label": ' + "[" * 33 + "]" * 33 + "}", "32 levels"),
        ('{"id": ["a", "b"], "label": ["sad"]}', "lengths differ"),
        ("id,label\n" + "," * 2001, "2,000 columns"),
        (b"\x1f\x8b\x08", "Unpack it"),
        (b"\x93NUMPYjunk", "not a NumPy file"),
        (b"PAR1junk", "damaged Parquet"),
        (bytes(range(256)) * 4, "not text"),
        (workbook(a=[HEADER, *ROWS], b=[HEADER, *ROWS]), "several sheets"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_faulty_or_ambiguous_file_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_text_that_a_script_stored_as_a_formula_stays_text(tmp_path):
    table = read(tmp_path, workbook(data=[["id", "label"], ["a", "=1+1"], ["b", "sad"]]))
    assert table.rows["label"].tolist() == ["=1+1", "sad"]


def test_pickled_arrays_are_not_opened(tmp_path):
    np.savez(tmp_path / "table.npz", label=np.array([{}], object))
    with pytest.raises(InputError, match="not a NumPy file of numbers or text"):
        read_table(tmp_path / "table.npz", COLUMNS)


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=8), st.sampled_from(".,"))
def test_numbers_are_exact_from_a_dataframe_and_with_either_decimal_mark(numbers, mark):
    written = [repr(number).replace(".", mark) for number in numbers]
    table = read_table(pd.DataFrame({"id": "a", "x": numbers, "y": written}), COLUMNS)
    assert table.numbers("x").tolist() == table.numbers("y").tolist() == numbers


def test_too_many_rows_are_refused_before_any_is_parsed(tmp_path, monkeypatch):
    monkeypatch.delattr(csv, "reader")
    with pytest.raises(InputError, match="10,000,000 rows"):
        read(tmp_path, "id\n" + "1\n" * (grid.MAX_ROWS + 1))


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(grid.MAX_BYTES + 1)
    with pytest.raises(InputError, match="500 MB"):
        read_table(tmp_path / "huge.csv", COLUMNS)


CELLS = st.text("ab01é好,;\t|\"\n =+-@'", min_size=1, max_size=8).filter(lambda t: t == t.strip())
UNESCAPED = CELLS.filter(lambda text: not text.startswith("'"))


@given(
    st.lists(st.tuples(UNESCAPED, UNESCAPED, UNESCAPED), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_cells_survive_any_separator_and_encoding(tmp_path_factory, rows, separator, encoding):
    content = delimited([HEADER, *rows], separator).encode(encoding)
    table = read(tmp_path_factory.mktemp("table"), content)
    assert list(table.rows.itertuples(index=False, name=None)) == rows
