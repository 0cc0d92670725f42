import json
import shutil

import numpy as np
import pandas as pd
import pytest

import tonebench
from tests.support import ROOT, WHISPER, headline, messages, run_command, save_tiny_model
from tonebench import InputError

FIXTURES = ROOT / "tests" / "fixtures"


@pytest.fixture
def sides(clips):
    return clips.assign(split=np.where(clips["speaker"] < "s3", "train", "test"))


def probabilities(result):
    return result.predictions.set_index("id").filter(like="p_").sort_index()


@pytest.mark.parametrize("kind", ["acoustic", "hub", "folder"])
def test_a_reloaded_system_answers_as_it_did_before_it_was_saved(sides, tmp_path, kind):
    system = {"acoustic": "acoustic", "hub": f"probe:{WHISPER}"}.get(kind)
    system = system or f"probe:{save_tiny_model(tmp_path / 'model', 'wav2vec2')}"
    before = tonebench.evaluate(sides, system, split="column")
    folder = tonebench.train(sides, system, tmp_path / "saved", split="column")
    shutil.rmtree(tmp_path / "model", ignore_errors=True)
    assert str(tmp_path) not in (folder / "system.json").read_text()
    assert {path.suffix for path in folder.rglob("*.*")} == {".json", ".safetensors"}

    after = tonebench.evaluate(sides, folder.rename(tmp_path / "a+b=c"), split="column")
    np.testing.assert_allclose(probabilities(after), probabilities(before), atol=1e-12)
    assert headline(after.scores)["exposure"].to_dict() == {"a+b=c": "in-distribution"}
    assert "error" not in set(after.findings["severity"])


def test_classes_go_by_name_in_a_corpus_with_other_classes_and_order(clips, tmp_path):
    folder = tonebench.train(clips[:12], "acoustic", tmp_path / "saved")
    target = clips[12:][::-1].replace({"label": {"angry": "ANGER"}})
    target.loc[[12, 16], "label"] = "bored"
    result = tonebench.evaluate(target, f"mine={folder}", split="speakers:all")
    rows = result.predictions[result.predictions["label"] != "bored"]
    assert (rows["label"] == rows["prediction"]).all()
    assert headline(result.scores)["exposure"].to_dict() == {"mine": "cross-corpus"}


def test_a_test_on_the_training_clips_or_speakers_is_an_error_above_the_scores(clips, tmp_path):
    clips[::2].to_csv(tmp_path / "half.csv", index=False)
    done = run_command("train", "half.csv", "-m", "acoustic", "--out", "saved", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    result = tonebench.evaluate(clips, tmp_path / "saved")
    assert "trained on 12 of these 24" in messages(result, "trained_on_test")
    others = tonebench.evaluate(clips[1::2], tmp_path / "saved")
    assert "6 speakers" in messages(others, "speaker_overlap")
    assert not messages(others, "trained_on_test")


def test_a_damaged_or_newer_system_is_refused(clips, tmp_path):
    folder = tonebench.train(clips, "acoustic", tmp_path / "saved")
    whole = json.loads((folder / "system.json").read_text())
    for changes, cause in [
        ({"format": 2}, "Upgrade tonebench"),
        ({"classes": ["angry"]}, "damaged"),
        ({"trained_on": 3}, "damaged"),
        ({"features": {"family": "acoustic", "rules": 99}}, "rules 99"),
        ({"files": {"weights.safetensors": "0"}}, "has changed"),
    ]:
        (folder / "system.json").write_text(json.dumps(whole | changes))
        with pytest.raises(InputError, match=cause):
            tonebench.evaluate(clips, folder)


def test_training_replaces_only_a_saved_system(clips, tmp_path):
    with pytest.raises(InputError, match="not a saved system"):
        tonebench.train(clips, "acoustic", tmp_path)
    with pytest.raises(InputError, match="nothing to save"):
        tonebench.train(clips, "python:numpy.sum", tmp_path / "saved")
    with pytest.raises(InputError, match="5 folds"):
        tonebench.train(clips, "acoustic", tmp_path / "saved", split="speakers:5")
    assert not (tmp_path / "saved").exists()


@pytest.mark.parametrize("name", ["acoustic", "whisper"])
def test_a_system_saved_in_format_1_still_gives_its_answers(name):
    clips = tonebench.load("demo").clips.query("speaker >= 'v09'")[::6]
    result = tonebench.evaluate(clips, FIXTURES / "system-format-1" / name, split="speakers:2")
    expected = pd.read_csv(FIXTURES / "system-format-1" / f"{name}.csv", index_col="id")
    np.testing.assert_allclose(probabilities(result), expected, atol=2e-3)
