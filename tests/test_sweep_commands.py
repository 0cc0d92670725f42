"""`tonebench run` on a grid, and `tonebench compare`."""

import json

import tonebench
from tests.support import FIXTURES, make_labels, make_predictions, run_steps
from tonebench import runs
from tonebench.cli import main

RUNS = [str(FIXTURES / "released" / "runs" / name) for name in ("holdout", "tour")]


def test_a_grid_ends_with_its_table_and_its_folders_can_be_compared(tmp_path, monkeypatch, capsys):
    def run_without_a_kernel(notebook, parameters, out):
        result = run_steps(notebook.name, **parameters)
        result._pages = {"report.html": b""}  # drawing one takes a second
        result.save(out)
        return result

    monkeypatch.setattr(runs, "_run_once", run_without_a_kernel)
    monkeypatch.chdir(tmp_path)
    make_labels().to_csv("labels.csv", index=False)
    make_predictions(make_labels()).to_csv("mine.csv", index=False)
    command = ["run", "leaderboard", "-p", "corpus", "labels.csv", "-p", "predictions", "mine.csv"]
    assert main([*command, "--params", "grid: {seed: [1, 2]}"]) == 0
    [table] = tmp_path.glob("reports/batch-leaderboard-seed-*.csv")
    printed = capsys.readouterr()
    assert printed.out.endswith(f"Table: {table}\n")
    assert (printed.out + printed.err).count("uar %") == 1

    assert main(["compare", *sorted(map(str, tmp_path.glob("reports/*")))]) == 0
    assert "mine (seed=1) and mine (seed=2) are right on exactly" in capsys.readouterr().out


def test_compare_prints_json_and_saves(tmp_path, capsys):
    assert main(["compare", *RUNS, "--json", "--out", str(tmp_path / "both")]) == 0
    printed = capsys.readouterr().out
    assert printed == (tmp_path / "both" / "results.json").read_text()
    assert len(json.loads(printed)["tables"]["ranks"]) == 3
    assert str(tonebench.compare(*RUNS)) == str(tonebench.reopen(tmp_path / "both"))


def test_compare_refuses_one_run(capsys):
    assert main(["compare", RUNS[0]]) == 2
    assert "at least two runs" in capsys.readouterr().err
