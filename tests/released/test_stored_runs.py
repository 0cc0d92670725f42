"""A run that a release stored opens with every field and every cell."""

import csv
import json
import subprocess
import sys

import pandas as pd
import pytest

import tonebench
from tests.support import FIXTURES

RUNS = sorted(path.parent for path in FIXTURES.rglob("results.json"))
each_run = pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)


def stored_results(run):
    return json.loads((run / "results.json").read_text())


def stored_rows(path):
    if not path.exists():
        return []
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def as_json_rows(table):
    return table.astype(object).where(table.notna(), None).to_dict("records")


def test_each_benchmark_has_a_stored_run():
    assert len(RUNS) >= 17
    assert len({stored_results(run)["benchmark"] for run in RUNS}) >= 8


@each_run
def test_the_tables_of_a_reopened_run_hold_what_was_stored(run):
    stored = stored_results(run)
    result = tonebench.reopen(run)
    assert as_json_rows(result.scores) == stored["scores"]
    assert as_json_rows(result.comparisons) == stored["comparisons"]
    assert as_json_rows(result.findings) == stored["findings"]
    assert as_json_rows(result.ranks) == stored["tables"].get("ranks", [])

    for name in ("predictions", "measures"):
        table = getattr(result, name)
        rows = stored_rows(run / f"{name}.csv")
        assert len(table) == len(rows)
        assert list(table.columns) == list(rows[0] if rows else [])
        for column, values in table.items():
            cells = [row[column] for row in rows]
            if pd.api.types.is_float_dtype(values):
                expected = pd.Series([float(cell or "nan") for cell in cells], name=column)
                pd.testing.assert_series_equal(values, expected, check_exact=True)
            else:
                assert values.fillna("").tolist() == [cell.removeprefix("'") for cell in cells]


@each_run
def test_saving_a_reopened_run_loses_nothing(run, tmp_path):
    result = tonebench.reopen(run)
    again = result.save(tmp_path / "again")
    assert stored_results(again) == stored_results(run)
    for name in ("predictions.csv", "measures.csv"):
        assert stored_rows(again / name) == stored_rows(run / name)

    page = (again / "report.html").read_text()
    assert all(system in page for system in stored_results(run)["provenance"].get("systems", []))
    assert "tonebench" in result.methods()
    assert r"\begin{tabular}" in result.to_latex()


def test_every_run_reopens_and_shows_without_torch():
    program = (
        "import sys, tonebench\n"
        "for run in sys.argv[1:]:\n"
        "    result = tonebench.reopen(run)\n"
        "    print(result, result.methods(), result.to_latex())\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, *RUNS], check=True, capture_output=True)


def test_the_table_of_a_dialogue_run_is_of_its_systems_and_not_of_its_recogniser():
    result = tonebench.reopen(FIXTURES / "released" / "runs" / "emova")
    recognisers = result.scores["system"][result.scores["condition"] == "recogniser"]
    assert len(recognisers) == 1
    assert not result.table().index.str.startswith(recognisers.item()).any()
