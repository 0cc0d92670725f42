from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import tonebench
from tests.models.tiny_checkpoints import edit_config, save_classifier, save_dense_head
from tests.support import WHISPER, messages, tone
from tonebench import InputError
from tonebench.media.audio import read_audio
from tonebench.models.audio_classifier import open_classifier
from tonebench.systems.registry import open_systems


@pytest.mark.parametrize("family", ["wav2vec2", "wavlm", "whisper"])
def test_probabilities_equal_the_stock_pipeline_and_are_matched_by_name(clips, tmp_path, family):
    folder = save_classifier(tmp_path / "model", family)
    rows = tonebench.evaluate(clips[::3], f"classifier:{folder}").predictions.set_index("id")
    stock = transformers.pipeline("audio-classification", str(folder), device="cpu")
    for clip in clips[::12].itertuples():
        said = {item["label"]: item["score"] for item in stock(read_audio(Path(clip.path)).samples)}
        ours = rows.loc[clip.id, ["p_sad", "p_neutral", "p_angry"]].to_numpy(float)
        np.testing.assert_allclose(ours, [said["sad"], said["neu"], said["ang"]], atol=1e-5)
    assert set(rows["system"]) == {"classifier:model"}


def test_the_end_of_a_long_clip_is_heard_and_a_tiny_one_is_padded(tmp_path):
    model = open_classifier(str(save_classifier(tmp_path, "whisper")))
    long = tone(seconds=31)
    with model.start():
        plain, changed, tiny = model([long, np.append(long[:-8000], tone(900, 0.5)), long[:5]])
    assert not np.array_equal(plain, changed) and tiny.sum() == pytest.approx(1)


def test_placeholders_need_a_legend(clips, tmp_path):
    folder = save_classifier(tmp_path / "model", labels=("LABEL_0", "LABEL_1"))
    with pytest.raises(InputError, match=r"LABEL_0.*\+legend="):
        open_systems(f"classifier:{folder}")
    for legend in ("angry", "angry,sad,happy"):
        with pytest.raises(InputError, match="legend"):
            open_systems(f"classifier:{folder}+legend={legend}")
    systems = [f"a=classifier:{folder}+legend=angry,sad", f"b=classifier:{folder}+legend=sad|angry"]
    rows = tonebench.evaluate(clips, systems).predictions.set_index("system")
    np.testing.assert_allclose(rows.loc["a", "p_angry"], rows.loc["b", "p_sad"])


@pytest.mark.parametrize("keeps_stock_head", [False, True])
def test_a_head_that_does_not_load_whole_is_refused(clips, tmp_path, keeps_stock_head):
    folder = save_classifier(tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    weights["classifier.dense.weight"] = torch.ones(16, 16)
    if not keeps_stock_head:
        del weights["classifier.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(InputError, match=r"head of .* did not load"):
        tonebench.evaluate(clips, f"classifier:{folder}")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"architectures": ["Wav2Vec2ForSpeechClassification"]}, "would be random"),
        ({"architectures": ["Wav2Vec2ForCTC"]}, "use probe:"),
        ({"problem_type": "regression"}, r"predicts ratings \(sad, neu, ang\), and not classes"),
        ({"model_type": "bert"}, "does not classify audio"),
        ({"label2id": {"sad": 2, "neu": 1, "ang": 0}}, "disagree"),
        ({"id2label": {"0": "cat", "1": "dog", "2": "cow"}}, "no class in common"),
    ],
)
def test_a_checkpoint_that_cannot_be_trusted_is_refused_unloaded(clips, tmp_path, changes, cause):
    folder = save_classifier(tmp_path / "model")
    edit_config(folder, **changes)
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match=cause):
        tonebench.evaluate(clips, f"classifier:{folder}")


def test_a_model_s_own_code_runs_only_on_request(clips, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "m"))
    folder, trace = save_classifier(tmp_path / "model"), tmp_path / "ran"
    (folder / "own.py").write_text(
        "from transformers import Wav2Vec2ForSequenceClassification\n"
        f"open({str(trace)!r}, 'w').close()\n"
        "class Own(Wav2Vec2ForSequenceClassification): pass\n"
    )
    edit_config(folder, auto_map={"AutoModelForAudioClassification": "own.Own"})
    with pytest.raises(InputError, match=r"\+remote-code"):
        tonebench.evaluate(clips, f"classifier:{folder}")
    assert not trace.exists()
    tonebench.evaluate(clips, f"classifier:{folder}+remote-code")
    assert trace.exists()


def test_a_class_that_the_model_lacks_is_named(clips, tmp_path):
    folder = save_classifier(tmp_path / "model", labels=("hap", "ang"))
    assert "sad" in messages(tonebench.evaluate(clips, f"classifier:{folder}"), "fewer_classes")


@pytest.mark.parametrize(
    ("saved_as", "output", "is_assumed"),
    [("Wav2Vec2ForSpeechClassification", "out_proj", False), ("EmotionModel", "output", True)],
)
def test_a_head_without_a_published_source_is_said_to_be_assumed(
    clips, tmp_path, saved_as, output, is_assumed
):
    save_dense_head(tmp_path / "model", output=output, architectures=[saved_as])
    result = tonebench.evaluate(clips, f"classifier:{tmp_path / 'model'}")
    assert set(result.predictions["status"]) == {"ok"}
    assert ("the mean over time, a linear layer" in messages(result, "head_assumed")) == is_assumed


def fine_tune_whisper(folder, clips, seconds):
    """Train Whisper tiny and a new head for one pass. Its input is cut from 30 s to save time."""
    torch.manual_seed(0)
    labels = sorted(set(clips["label"]))
    model = transformers.WhisperForAudioClassification.from_pretrained(
        WHISPER, id2label=dict(enumerate(labels))
    )
    positions = model.encoder.embed_positions.weight[: 50 * seconds]
    model.encoder.embed_positions = torch.nn.Embedding.from_pretrained(positions.clone())
    model.config.max_source_positions = len(positions)
    extractor = transformers.WhisperFeatureExtractor(chunk_length=seconds)
    optimiser = torch.optim.AdamW(model.train().parameters(), lr=1e-4)
    for start in range(0, len(clips), 4):
        batch = clips[start : start + 4]
        audio = [read_audio(Path(path)).samples for path in batch["path"]]
        inputs = extractor(audio, sampling_rate=16_000, return_tensors="pt")
        targets = torch.tensor([labels.index(label) for label in batch["label"]])
        model(**inputs, labels=targets).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    return folder


def test_a_fine_tuned_whisper_tiny_equals_the_stock_pipeline(tmp_path):
    demo = tonebench.load("demo").clips
    train = demo.query("speaker <= 'v08'").sample(12, random_state=0)
    test = demo.query("speaker > 'v08'")[::6]
    folder = fine_tune_whisper(tmp_path / "model", train, seconds=5)
    result = tonebench.evaluate(test, f"classifier:{folder}", split="speakers:2")
    rows = result.predictions.set_index("id")
    stock = transformers.pipeline("audio-classification", str(folder), device="cpu")
    for clip in test.itertuples():
        said = stock(read_audio(Path(clip.path)).samples)
        ours = [rows.loc[clip.id, f"p_{item['label']}"] for item in said]
        np.testing.assert_allclose(ours, [item["score"] for item in said], atol=1e-5)
        assert rows.loc[clip.id, "prediction"] == said[0]["label"]
    assert rows["p_sad"].std() > 1e-3
