import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tonebench import InputError
from tonebench.tables.cells import MAX_CELL_CHARACTERS, parse_cell

SCORES = st.dictionaries(st.text("abc' \"é"), st.floats(0, 1), max_size=5)


@given(st.lists(SCORES, max_size=3), st.sampled_from([json.dumps, repr]))
def test_json_and_python_s_notation_read_back(value, write):
    assert parse_cell(write(value)) == value


@given(st.text("[]{}(),:'\"a1. -"))
def test_any_other_text_is_no_structure_or_is_refused(text):
    assert isinstance(parse_cell("[" + text[:30]), list | tuple | None)


def test_a_cell_is_never_run(tmp_path):
    assert parse_cell(f"[open({str(tmp_path / 'ran')!r}, 'w')]") is None
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("[" * 5000, "32 levels"), ("[" + " " * MAX_CELL_CHARACTERS, "characters")],
    ids=["depth", "size"],
)
def test_a_cell_has_limits(cell, cause):
    with pytest.raises(InputError, match=cause):
        parse_cell(cell)
