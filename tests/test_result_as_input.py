"""`score` takes a Result, and the result of scoring holds its clips."""

import json

import pandas as pd
import pytest

import tonebench
from tests.support import FIXTURES, make_labels, make_predictions, messages


def test_a_result_scores_as_its_folder_does(clips, tmp_path):
    result = tonebench.evaluate(clips, "acoustic", split="random:3", out=tmp_path / "run")
    direct = tonebench.score(result, clips, out=tmp_path / "scored")
    from_folder = tonebench.score(result.folder, clips)
    pd.testing.assert_frame_equal(direct.scores, from_folder.scores)
    pd.testing.assert_frame_equal(direct.findings, from_folder.findings)
    assert messages(direct, "speaker_overlap")
    stored = json.loads((direct.folder / "results.json").read_text())
    assert stored["parameters"]["predictions"] == "Result"
    both = tonebench.score({"a": result, "b": result.predictions}, clips)
    assert set(both.ranks["system"]) == {"a", "b"}


def test_a_result_without_rows_is_refused():
    with pytest.raises(tonebench.InputError, match="has no predictions"):
        tonebench.score(tonebench.reopen(FIXTURES / "ladder-format-1"), "demo")


def test_a_leaderboard_holds_its_clips():
    labels = make_labels().assign(note=lambda rows: "about " + rows["id"])
    mistakes = tonebench.score(make_predictions(labels), labels).mistakes()
    assert len(mistakes)
    assert (mistakes["note"] == "about " + mistakes["id"]).all()
