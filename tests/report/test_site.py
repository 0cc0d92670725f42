"""Reopening runs, the index over them, and batches."""

import csv
import json
import shutil

import pandas as pd
import pytest

import tonebench
from tests.support import ROOT, make_labels, make_predictions, run_command
from tonebench import InputError
from tonebench.cli import main

LABELS = make_labels()
AWKWARD = ["<script>", "=1+1", "50%_&", "'-@"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    labels = make_labels(classes=AWKWARD)
    labels.loc[:3, "id"] = AWKWARD
    systems = {
        n: make_predictions(labels, seed=i, classes=AWKWARD)[i:] for i, n in enumerate(AWKWARD)
    }
    return labels, tonebench.score(systems, labels, out=tmp_path_factory.mktemp("awkward"))


def test_no_cell_of_any_csv_file_is_a_formula(awkward):
    for path in awkward[1].folder.glob("*.csv"):
        cells = [cell for row in csv.reader(path.read_text().splitlines()) for cell in row]
        assert "'=1+1" in " ".join(cells)
        assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


def test_names_are_escaped_in_latex(awkward):
    table = awkward[1].to_latex()
    assert all(f"& {name} &" in table for name in (r"\textless{}script\textgreater{}", r"50\%\_\&"))


def test_a_reopened_run_is_whole_and_its_own_csv_scores_alike(awkward, tmp_path):
    labels, result = awkward
    reopened = tonebench.reopen(result.folder / "results.json")
    for table in ("scores", "comparisons", "ranks", "findings", "predictions"):
        pd.testing.assert_frame_equal(
            getattr(reopened, table), getattr(result, table), check_dtype=False
        )
    assert (reopened.to_latex(), reopened.methods()) == (result.to_latex(), result.methods())
    assert contents(reopened.save(tmp_path / "copy")) == contents(result.folder)
    alone = shutil.copy(result.folder / "predictions.csv", tmp_path / "alone.csv")
    pd.testing.assert_frame_equal(tonebench.score(alone, labels).scores, result.scores)


def test_a_leaderboard_stored_in_format_1_still_opens_and_shows():
    result = tonebench.reopen(ROOT / "tests" / "fixtures" / "leaderboard-format-1")
    assert list(result.ranks["corpus"].unique()) == ["voted", "several"]
    assert set(result.predictions["status"]) == {"ok", "missing"}
    assert "Leaderboard on voted, several" in result._repr_html_()
    assert all(text in result.details().html for text in ("KL divergence", "Label-ranking loss"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "Upgrade tonebench"),
        ({"findings": [1]}, "damaged"),
        (None, "not a tonebench run"),
    ],
)
def test_a_run_that_cannot_be_opened_is_named_and_left_out_of_the_index(
    awkward, tmp_path, capsys, change, cause
):
    for name in ("good", "bad"):
        shutil.copytree(awkward[1].folder, tmp_path / name)
    stored = json.loads((tmp_path / "bad" / "results.json").read_text())
    (tmp_path / "bad" / "results.json").write_text(json.dumps(stored | change if change else []))
    with pytest.raises(InputError, match=cause):
        tonebench.reopen(tmp_path / "bad")
    page = tonebench.publish(tmp_path).read_text()
    assert ("./good/report.html" in page, "./bad/" in page) == (True, False)
    assert cause in capsys.readouterr().err


def test_publish_replaces_only_its_own_index(awkward, tmp_path, capsys):
    assert main(["publish", str(tmp_path)]) == 2
    shutil.copytree(awkward[1].folder, tmp_path / "run")
    assert [main(["publish", str(tmp_path)]) for _ in range(2)] == [0, 0]
    assert "shares each clip's label in run" in capsys.readouterr().err
    (tmp_path / "index.html").write_text("mine")
    assert main(["publish", str(tmp_path)]) == 2
    assert (tmp_path / "index.html").read_text() == "mine"


def test_one_failure_in_a_batch_loses_no_other_run(tmp_path):
    LABELS.to_csv(tmp_path / "labels.csv", index=False)
    make_predictions(LABELS).to_csv(tmp_path / "mine.csv", index=False)
    sets = "- scheme: four\n- sheme: seven\n- scheme: nine\n- scheme: seven\n"
    (tmp_path / "batch.yaml").write_text(sets)
    shared = ["-p", "corpus", "labels.csv", "-p", "predictions", "mine.csv"]
    done = run_command("run", "leaderboard", "--params", "batch.yaml", *shared, cwd=tmp_path)
    assert done.returncode == 2
    assert [line[:12] for line in done.stdout.splitlines() if "failed" in line] == [
        "Run 2 failed",
        "Run 3 failed",
    ]
    runs = map(tonebench.reopen, (tmp_path / "reports").glob("leaderboard-*"))
    assert sorted(run._record.parameters["scheme"] for run in runs) == ["four", "seven"]
