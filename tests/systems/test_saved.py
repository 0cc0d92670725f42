import hashlib
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import tonebench
from tests.support import FIXTURES, WHISPER, headline, messages, run_command, save_tiny_model
from tonebench import InputError
from tonebench.corpora.audit import audit_corpus
from tonebench.systems import saved
from tonebench.systems.registry import open_systems
from tonebench.systems.system import SavedFiles
from tonebench.systems.training_set import TrainingSet

FORMAT_1 = FIXTURES / "system-format-1"
FORMAT_2 = FIXTURES / "system-format-2"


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
    assert headline(result.scores)["exposure"].to_dict() == {"mine": "undeclared"}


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
        ({"format": saved.FORMAT + 1}, "Upgrade tonebench"),
        ({"classes": ["angry"]}, "damaged"),
        ({"trained_on": 3}, "damaged"),
        ({"features": {"family": "acoustic", "rules": 99}}, "rules 99"),
        ({"files": {"weights.safetensors": "0"}}, "has changed"),
    ]:
        (folder / "system.json").write_text(json.dumps(whole | changes))
        with pytest.raises(InputError, match=cause):
            tonebench.evaluate(clips, folder)


def test_damaged_fingerprints_are_refused_with_the_cause(clips, tmp_path):
    folder = tonebench.train(clips, "acoustic", tmp_path / "saved")
    path = folder / saved.FINGERPRINTS
    whole = json.loads((folder / "system.json").read_text())
    arrays = safetensors.numpy.load(path.read_bytes())

    def assert_refused(cause, files):
        (folder / "system.json").write_text(json.dumps(whole | {"files": files}))
        with pytest.raises(InputError, match=cause):
            open_systems(folder)

    path.write_bytes(path.read_bytes()[:-1])
    assert_refused("fingerprints.safetensors is missing, or has changed", whole["files"])
    assert_refused("does not list fingerprints", {saved.WEIGHTS: whole["files"][saved.WEIGHTS]})
    for cause, content in {
        "not in the safetensors format": path.read_bytes(),
        "signatures are not rows": safetensors.numpy.save({"fingerprints": arrays["fingerprints"]}),
        "a signature for each": safetensors.numpy.save(
            arrays | {"signatures": arrays["signatures"][1:]}
        ),
    }.items():
        path.write_bytes(content)
        assert_refused(cause, whole["files"] | {path.name: hashlib.sha256(content).hexdigest()})


def test_describing_a_training_set_decodes_nothing_until_it_is_saved(clips, fresh_cache):
    audit = audit_corpus(tonebench.load(clips))
    training = TrainingSet.of(audit, audit.clips.assign(path="gone.wav"))
    with pytest.raises(InputError, match="can no longer be read"):
        training.fingerprints()


def test_training_replaces_only_a_saved_system(clips, tmp_path):
    with pytest.raises(InputError, match="not a saved system"):
        tonebench.train(clips, "acoustic", tmp_path)
    with pytest.raises(InputError, match="nothing to save"):
        tonebench.train(clips, "python:numpy.sum", tmp_path / "saved")
    with pytest.raises(InputError, match="has several folds"):
        tonebench.train(clips, "acoustic", tmp_path / "saved", split="speakers:5")
    assert not (tmp_path / "saved").exists()


def test_saving_again_replaces_a_file_of_any_name_and_keeps_the_user_s(clips, tmp_path):
    audit = audit_corpus(tonebench.load(clips))
    folder = tmp_path / "saved"

    def save(content):
        files = SavedFiles({"kind": "new", "classes": []}, {"trees/first.json": content})
        saved.save(folder, files, TrainingSet.of(audit, audit.clips), seed=0)

    save(b"old")
    (folder / "notes.txt").write_text("mine")
    save(b"new")
    assert (folder / "trees" / "first.json").read_bytes() == b"new"
    assert (folder / "notes.txt").read_text() == "mine"


def test_only_a_saved_adapter_takes_the_options_of_a_prompt():
    with pytest.raises(InputError, match=r"saved probe system, so it has no option \+likelihood"):
        open_systems(f"{FORMAT_1 / 'acoustic'}+likelihood")


def expected_provenance(stored):
    """Every field of a system.json that the provenance reports, as it is reported."""
    training = stored["trained_on"]
    method = f"{stored['method']}, trained on {training['clips']} clips of {training['corpus']}"
    expected = {"method": method, "trained_on": training["corpus"], "learns": False}
    if stored["kind"] == "lora":
        expected["method"] += ", with each label's likelihood"
        expected["adapter"] = stored["files"]["adapter_model.safetensors"]
        expected["revision"] = stored["base"]["revision"]
        return expected
    expected["weights"] = stored["files"]["weights.safetensors"]
    if stored["kind"] == "finetune":
        expected["fit"] = [expected["weights"], stored["settings"]["seconds"]]
        return expected
    return expected | {name: value for name, value in stored["features"].items() if name != "model"}


@pytest.mark.parametrize(
    ("folder", "options", "tolerance"),
    [
        (FORMAT_1 / "acoustic", "", 2e-3),
        (FORMAT_1 / "whisper", "", 2e-3),
        (FORMAT_1 / "finetune", "", 1e-4),
        (FORMAT_1 / "lora", f"+likelihood+base={FORMAT_1 / 'lora-base'}", 1e-3),
        (FORMAT_2 / "acoustic", "", 2e-3),
    ],
    ids=["acoustic", "whisper", "finetune", "lora", "format 2"],
)
def test_a_system_saved_in_any_format_opens_whole(folder, options, tolerance):
    stored = json.loads((folder / "system.json").read_text())
    expected = pd.read_csv(folder.with_suffix(".csv"), index_col="id").sort_index()
    clips = tonebench.load("demo").clips.query("speaker >= 'v09'")[::6]

    result = tonebench.evaluate(clips, f"{folder}{options}", split="speakers:2")

    predicted = probabilities(result)
    assert list(predicted.columns) == [f"p_{label}" for label in stored["classes"]]
    pd.testing.assert_frame_equal(predicted[expected.columns], expected, rtol=0, atol=tolerance)
    [provenance] = result._record.provenance["systems"].values()
    reported = expected_provenance(stored)
    assert {field: provenance.get(field) for field in reported} == reported
