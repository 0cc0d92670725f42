import pytest

from tonebench import InputError
from tonebench.tables import read_table

A = '{"id": "a", "label": 1.50}'
B = '{"id": "b", "label": NaN}'


def read(tmp_path, text):
    (tmp_path / "table.json").write_text(text, encoding="utf-8")
    return read_table(tmp_path / "table.json", {"id": [], "label": []}).rows


@pytest.mark.parametrize(
    ("text", "row_numbers"),
    [
        (f"[{A},\n\n{B},\n]", [1, 2]),
        (f"[{A}\n{B}]", [1, 2]),
        (f"\n{A},\n\n{B},\n", [2, 4]),
        (f"{A}{B}", [1, 2]),
        (f"{A}\n\ufeff{B}", [1, 2]),
        (f"{A}\n{B}".replace(", ", ",\n"), [1, 3]),
    ],
)
def test_rows_may_be_parted_loosely_and_keep_their_numbers(tmp_path, text, row_numbers):
    rows = read(tmp_path, text)
    assert rows.to_numpy().tolist() == [["a", "1.50"], ["b", ""]]
    assert rows.index.tolist() == row_numbers


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'[{A}, {{"id": 1, "id": 2}}]', "row 2: 'id' is given two different values"),
        (f'{A}\n\n{{"id": 1, "id": 2}}', "row 3: 'id' is given two different values"),
        (f'[\n{A},\n{{"id": }}]', "row 3: not valid JSON"),
        (f'[{A}, "sad"]', "row 2: expected a JSON object"),
        (f"[{A}] {B}", "more text after"),
    ],
)
def test_a_faulty_row_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize(("form", "levels"), [('{"id": %s}', 31), ('[{"id": %s}]', 30)])
def test_nesting_is_read_up_to_the_limit(tmp_path, form, levels):
    assert len(read(tmp_path, form % ('{"a": ' * levels + "1" + "}" * levels))) == 1
    with pytest.raises(InputError, match="32 levels"):
        read(tmp_path, form % ('{"a": ' * (levels + 1) + "1" + "}" * (levels + 1)))
