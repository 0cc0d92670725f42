"""Checkpoints whose head is not the one that transformers would build."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from scipy.special import softmax

from tests.models.tiny_checkpoints import (
    CLIPS,
    edit_config,
    outputs,
    save_classifier,
    save_dense_head,
)
from tests.support import save_tiny_model
from tonebench import InputError
from tonebench.models.audio_classifier import open_classifier

RATINGS = {"0": "arousal", "1": "dominance", "2": "valence"}
# Like Odyssey 2024's baseline, it loads an encoder as it is built, and never calls post_init.
WAVEFORM_CODE = """
import torch, transformers

class OwnConfig(transformers.PretrainedConfig):
    model_type = "own"

class Own(transformers.PreTrainedModel):
    config_class = OwnConfig

    def __init__(self, config):
        super().__init__(config)
        self.encoder = transformers.AutoModel.from_pretrained(config.base)
        self.head = torch.nn.Linear(17, 3)

    def forward(self, x, mask):
        frames = self.encoder(x, attention_mask=mask).last_hidden_state
        return self.head(torch.cat([frames.std(dim=1), x.mean(dim=1, keepdim=True)], dim=1))
"""
FEATURES_CODE = """
import torch, transformers

class Own(transformers.Wav2Vec2PreTrainedModel):
    def __init__(self, config):
        super().__init__(config)
        self.wav2vec2 = transformers.Wav2Vec2Model(config)
        self.head = torch.nn.Linear(16, 3)
        self.same_head = self.head
        self.register_buffer("scale", torch.full((3,), 7.0), persistent=False)
        self.init_weights()

    def forward(self, input_values):
        pooled = self.wav2vec2(input_values).last_hidden_state.mean(dim=1)
        logits = self.scale * self.head(pooled)
        return {returned}
"""


@pytest.fixture(autouse=True)
def modules_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "m"))
    monkeypatch.syspath_prepend(tmp_path / "m")


@pytest.mark.parametrize(
    "layout",
    [
        {"as_bin": True},
        {"output": "output", "architectures": ["Wav2Vec2ForSequenceClassification"]},  # ehcalabres
        {"family": "hubert", "architectures": ["HubertForSpeechClassification"]},
        {"family": "wavlm", "pooling_mode": "max"},
        {"family": "whisper"},
        {"pooling_mode": "sum"},
    ],
    ids=str,
)
def test_a_dense_head_gives_the_probabilities_of_its_weights(tmp_path, layout):
    logits = save_dense_head(tmp_path, **layout)
    model = open_classifier(str(tmp_path))
    np.testing.assert_allclose(outputs(model), softmax(logits, axis=1), atol=1e-5)
    assert model.labels == ["sadness", "neutral", "anger"]


def test_a_stock_head_is_kept_when_the_configuration_came_from_a_dense_one(tmp_path):
    expected = outputs(open_classifier(str(save_classifier(tmp_path))))
    edit_config(tmp_path, pooling_mode="mean", finetuning_task="wav2vec2_clf")
    model = open_classifier(str(tmp_path))
    np.testing.assert_array_equal(outputs(model), expected)
    assert model.assumed_head() is None


def test_a_stock_model_keeps_its_released_cache_key(tmp_path):
    model = open_classifier(str(save_classifier(tmp_path)))
    assert model.recipe == {
        "family": "classifier",
        "revision": model.checkpoint.revision,
        "remote_code": False,
        "device": "cpu",
        "precision": "float32",
        "transformers": transformers.__version__,
        "rules": 1,
    }


@pytest.mark.parametrize(
    ("name", "tensor", "cause"),
    [
        ("classifier.out_proj.bias", None, "would be random"),
        ("wav2vec2.encoder.layer_norm.weight", None, "would be random"),
        ("classifier.norm.weight", torch.ones(16), "go unused"),
        ("classifier.out_proj.weight", torch.ones(4, 16), r"shape \(4, 16\)"),
    ],
)
def test_a_dense_head_that_does_not_load_whole_is_refused(tmp_path, name, tensor, cause):
    save_dense_head(tmp_path)
    weights = load_file(tmp_path / "model.safetensors") | {name: tensor}
    kept = {name: tensor.clone() for name, tensor in weights.items() if tensor is not None}
    save_file(kept, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=cause):
        open_classifier(str(tmp_path)).start()


def test_an_unknown_pooling_is_refused(tmp_path):
    save_dense_head(tmp_path)
    edit_config(tmp_path, pooling_mode="attention")
    with pytest.raises(InputError, match=r"pooling_mode .* 'attention'"):
        open_classifier(str(tmp_path)).start()


@pytest.mark.parametrize("problem", ["regression", None])
def test_ratings_come_unchanged(tmp_path, problem):
    ratings = save_dense_head(tmp_path, id2label=RATINGS, problem_type=problem, vocab_size=None)
    model = open_classifier(str(tmp_path))
    np.testing.assert_allclose(outputs(model), ratings, atol=1e-5)
    assert model.labels == ["arousal", "dominance", "valence"]
    assert model.gives_ratings


def test_own_code_without_a_feature_extractor_gets_standardised_samples_and_a_mask(tmp_path):
    settings = {
        "base": save_tiny_model(tmp_path / "base", "wavlm"),
        "mean": 0.02,
        "std": 0.08,
        "sampling_rate": 16_000,
        "id2label": {"0": "Angry", "1": "Sad", "2": "Happy"},
        "auto_map": {"AutoConfig": "own.OwnConfig", "AutoModelForAudioClassification": "own.Own"},
    }
    (tmp_path / "own.py").write_text(WAVEFORM_CODE)
    (tmp_path / "config.json").write_text(json.dumps(settings | {"model_type": "own"}))
    code = {"__name__": __name__}
    exec(WAVEFORM_CODE, code)
    network = code["Own"](code["OwnConfig"](**settings)).eval().requires_grad_(False)
    network.encoder.encoder.layer_norm.weight.normal_()  # so that the base's weights would not do
    save_file(network.state_dict(), tmp_path / "model.safetensors")

    batches = [torch.tensor((clip[None] - 0.02) / 0.080001) for clip in CLIPS]
    logits = torch.cat([network(batch, torch.ones_like(batch)) for batch in batches])
    model = open_classifier(str(tmp_path), remote_code=True)
    np.testing.assert_allclose(outputs(model), logits.softmax(dim=1), atol=1e-5)


def save_own_code(folder, returned):
    """Save a class that is listed only under AutoModel, as Aniemore's is. Return its logits."""
    encoder = transformers.AutoModel.from_pretrained(save_tiny_model(folder, "wav2vec2"))
    head = torch.nn.Linear(16, 3)
    weights = torch.nn.ModuleDict({"wav2vec2": encoder, "head": head}).state_dict()
    save_file({name: tensor.clone() for name, tensor in weights.items()}, folder / "weights")
    (folder / "weights").replace(folder / "model.safetensors")
    (folder / "own.py").write_text(FEATURES_CODE.format(returned=returned))
    labels = {"0": "sad", "1": "neutral", "2": "angry"}
    edit_config(folder, architectures=["Own"], auto_map={"AutoModel": "own.Own"}, id2label=labels)
    extractor = transformers.Wav2Vec2FeatureExtractor()
    inputs = [extractor(clip, sampling_rate=16_000, return_tensors="pt") for clip in CLIPS]
    pooled = torch.cat([encoder(**clip).last_hidden_state.mean(dim=1) for clip in inputs])
    return 7 * head(pooled).detach()


@pytest.mark.parametrize(
    "returned",
    [
        "{'dims': logits.flip(1).sigmoid(), 'logits': logits}",  # as MERaLiON's
        "pooled, logits",
        "logits[0]",
        "logits.softmax(dim=1)",
    ],
)
def test_the_logits_are_found_in_what_own_code_returns(tmp_path, returned):
    logits = save_own_code(tmp_path, returned)
    with pytest.raises(InputError, match=r"\+remote-code"):
        open_classifier(str(tmp_path))
    model = open_classifier(str(tmp_path), remote_code=True)
    np.testing.assert_allclose(outputs(model), logits.softmax(dim=1), atol=1e-5)


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        ("logits.sigmoid(), logits", r"\(1, 3\), \(1, 3\)"),
        ("logits[None].expand(1, 9, 3)", r"\(1, 9, 3\)"),
        ("self.no_such_layer(logits)", "The code of .* failed"),
    ],
)
def test_own_code_whose_logits_are_not_clear_is_refused(tmp_path, returned, cause):
    save_own_code(tmp_path, returned)
    with pytest.raises(InputError, match=cause):
        outputs(open_classifier(str(tmp_path), remote_code=True))
