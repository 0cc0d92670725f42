"""A tiny model with the files of SpeechBrain's IEMOCAP one, against SpeechBrain's own loader."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch

import tonebench
from tests.models.tiny_checkpoints import CLIPS, outputs, with_old_names
from tests.support import save_tiny_model
from tonebench import InputError, errors
from tonebench.models.audio_classifier import open_classifier

needs_speechbrain = pytest.mark.skipif(
    not find_spec("speechbrain"), reason="needs the speechbrain extra"
)
HYPERPARAMS = """
wav2vec2_hub: {base}
encoder_dim: 16
out_n_neurons: 4
wav2vec2: !new:speechbrain.lobes.models.huggingface_transformers.wav2vec2.Wav2Vec2
    source: !ref <wav2vec2_hub>
    output_norm: True
    freeze: True
    save_path: !ref <wav2vec2_hub>/saved
avg_pool: !new:speechbrain.nnet.pooling.StatisticsPooling
    return_std: False
output_mlp: !new:speechbrain.nnet.linear.Linear
    input_size: !ref <encoder_dim>
    n_neurons: !ref <out_n_neurons>
    bias: False
model: !new:torch.nn.ModuleList
    - [!ref <output_mlp>]
modules:
    wav2vec2: !ref <wav2vec2>
    output_mlp: !ref <output_mlp>
    avg_pool: !ref <avg_pool>
softmax: !new:speechbrain.nnet.activations.Softmax
label_encoder: !new:speechbrain.dataio.encoder.CategoricalEncoder
pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
    loadables:
        wav2vec2: !ref <wav2vec2>
        model: !ref <model>
        label_encoder: !ref <label_encoder>
    paths:
        label_encoder: {folder}/label_encoder.txt
"""
LABELS = "'neu' => 0\n'hap' => 2\n'ang' => 1\n'sad' => 3\n================\n'starting_index' => 0\n"


@pytest.fixture
def folder(tmp_path):
    import transformers

    folder = tmp_path / "model"
    folder.mkdir()
    base = save_tiny_model(tmp_path / "base", "wav2vec2")
    (folder / "hyperparams.yaml").write_text(HYPERPARAMS.format(base=base, folder=folder))
    (folder / "label_encoder.txt").write_text(LABELS)
    tuned = save_tiny_model(tmp_path / "tuned", "wav2vec2", seed=1)
    weights = transformers.AutoModel.from_pretrained(tuned).state_dict(prefix="model.")
    torch.save(with_old_names(weights), folder / "wav2vec2.ckpt")
    torch.save({"0.w.weight": torch.randn(4, 16)}, folder / "model.ckpt")
    return folder


def edit(folder, old, new):
    path = folder / "hyperparams.yaml"
    path.write_text(path.read_text().replace(old, new))


@needs_speechbrain
def test_probabilities_and_labels_equal_those_of_speechbrain(folder):
    model = open_classifier(str(folder))
    ours = outputs(model)
    from speechbrain.inference.interfaces import Pretrained

    theirs = Pretrained.from_hparams(str(folder), run_opts={"device": "cpu"})
    for clip, probabilities in zip(CLIPS, ours, strict=True):
        frames = theirs.mods.wav2vec2(torch.tensor(clip[None]))
        pooled = theirs.mods.avg_pool(frames, torch.ones(1))[:, 0]
        expected = theirs.hparams.softmax(theirs.mods.output_mlp(pooled))[0]
        np.testing.assert_allclose(probabilities, expected, atol=3e-4)  # their pooling adds noise
    assert model.labels == theirs.hparams.label_encoder.decode_ndim([0, 1, 2, 3])


@needs_speechbrain
def test_it_is_evaluated_without_running_its_yaml_and_anew_when_its_weights_change(folder, clips):
    edit(folder, "encoder_dim: 16", f"encoder_dim: 16\nx: !apply:os.mkdir [{folder / 'ran'}]")
    (folder / "config.json").write_text("{}")  # the hub counts downloads by such a file
    before = tonebench.evaluate(clips, f"classifier:{folder}").predictions
    torch.save({"0.w.weight": torch.zeros(4, 16)}, folder / "model.ckpt")
    after = tonebench.evaluate(clips, f"classifier:{folder}").predictions
    assert not np.allclose(before["p_angry"], 0.25)
    np.testing.assert_allclose(after["p_angry"], 0.25)
    assert not (folder / "ran").exists()


@needs_speechbrain
@pytest.mark.parametrize("file", ["wav2vec2.ckpt", "model.ckpt"])
def test_weights_that_speechbrain_would_leave_random_are_refused(folder, file):
    weights = torch.load(folder / file)
    weights.popitem()
    torch.save(weights, folder / file)
    with pytest.raises(InputError, match="would be random"):
        open_classifier(str(folder)).start()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return_std: False", "return_std: True"),
        ("freeze: True", "output_all_hiddens: True"),
        ("speechbrain.nnet.linear.Linear", "mine.Linear"),
        ("modules:", "modules:\n    norm: !new:torch.nn.LayerNorm [16]"),
    ],
)
def test_another_network_is_refused(folder, old, new):
    edit(folder, old, new)
    with pytest.raises(InputError, match="SpeechBrain model, but not a linear layer"):
        open_classifier(str(folder))


def test_a_missing_extra_gets_its_install_command(folder, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install 'tonebench\[speechbrain\]'"):
        open_classifier(str(folder))
