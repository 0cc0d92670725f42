import json
from pathlib import Path

import pandas as pd
import pytest

import tonebench
from tests.support import ROOT, headline
from tonebench import InputError
from tonebench.records import Record
from tonebench.report.folder import RUN_FOLDER, read_run, table_files

RUN = table_files(Record(benchmark="holdout")) | {
    "report.html": b"first",
    "predictions.csv": b"id\n",
}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_rerun_replaces_the_run_and_keeps_what_the_user_added(tmp_path):
    RUN_FOLDER.write(tmp_path / "run", RUN)
    (tmp_path / "run" / "notes.txt").write_bytes(b"mine")
    second = {"results.json": RUN["results.json"], "report.html": b"second"}
    RUN_FOLDER.write(tmp_path / "run", second)
    assert contents(tmp_path / "run") == second | {"notes.txt": b"mine"}
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("step", ["write_bytes", "rename"])
def test_a_failed_write_leaves_the_last_run_whole(tmp_path, monkeypatch, step):
    RUN_FOLDER.write(tmp_path / "run", RUN)
    working = getattr(Path, step)

    def failing(path, argument):
        if ".new" in str(path):
            raise OSError(28, "No space left on device")
        return working(path, argument)

    monkeypatch.setattr(Path, step, failing)
    with pytest.raises(InputError, match="No space left"):
        RUN_FOLDER.write(tmp_path / "run", RUN | {"report.html": b"second"})
    assert contents(tmp_path / "run") == RUN
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_folder_or_file_that_is_not_a_run_is_never_replaced(tmp_path):
    (tmp_path / "results.json").write_text('{"accuracy": 0.9}')
    for out in (tmp_path, tmp_path / "results.json", tmp_path / "results.json" / "below"):
        with pytest.raises(InputError):
            RUN_FOLDER.write(out, RUN)
    assert contents(tmp_path) == {"results.json": b'{"accuracy": 0.9}'}


def test_a_saved_run_reads_back_whole(clips, tmp_path):
    clips["label"] = clips["label"].map({"angry": "=1+1", "sad": "NA"})
    result = tonebench.evaluate(clips, "acoustic", out=tmp_path / "run")
    reopened = read_run(tmp_path / "run")
    pd.testing.assert_frame_equal(reopened.predictions, result.predictions, check_exact=True)
    assert reopened.to_json() == result._record.to_json()


def test_a_run_stored_in_format_1_still_opens_and_shows():
    result = tonebench.Result(read_run(ROOT / "tests" / "fixtures" / "run-format-1"))
    right = (result.predictions["label"] == result.predictions["prediction"]).mean()
    assert headline(result.scores, "accuracy")["value"].item() == pytest.approx(right)
    assert "synthetic" in result._repr_html_()
    assert "Confusion matrix" in result.details().html


def test_a_later_format_is_refused_and_not_misread():
    later = json.loads(RUN["results.json"]) | {"format": 2}
    with pytest.raises(InputError, match="Upgrade tonebench"):
        Record.from_document(later)
