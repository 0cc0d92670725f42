import math
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.support import WHISPER, save_tiny_model, tone
from tonebench import InputError
from tonebench.models.encoder import Encoder
from tonebench.models.moments import Moments, combine_moments

LAYER_NORM = {"feat_extract_norm": "layer", "do_stable_layer_norm": True}
RANDOM_WEIGHTS = {
    "whisper with 128 mel bands": ("whisper", {"num_mel_bins": 128}),
    "wav2vec2 with layer norm": ("wav2vec2", LAYER_NORM),
    "hubert": ("hubert", {}),
    "hubert with batch norm": ("hubert", {"conv_pos_batch_norm": True}),
    "wavlm": ("wavlm", {}),
    "wavlm with layer norm": ("wavlm", LAYER_NORM),
}


@pytest.fixture(scope="module", params=[WHISPER, "facebook/wav2vec2-base-960h", *RANDOM_WEIGHTS])
def model(request, tmp_path_factory):
    if request.param not in RANDOM_WEIGHTS:
        return request.param
    family, options = RANDOM_WEIGHTS[request.param]
    return save_tiny_model(tmp_path_factory.mktemp("model"), family, **options)


@pytest.fixture(scope="module")
def encoder(model):
    return Encoder(model)


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


@torch.inference_mode()
def stock_vector(model, samples):
    network = transformers.AutoModel.from_pretrained(model, dtype=torch.float32).eval()
    if network.config.model_type == "whisper":
        front_end = transformers.WhisperFeatureExtractor(feature_size=network.config.num_mel_bins)
        network = network.encoder
    else:
        front_end = transformers.AutoFeatureExtractor.from_pretrained(model)
    inputs = front_end(samples, sampling_rate=16_000, return_tensors="pt")
    output = network(inputs[front_end.model_input_names[0]], output_hidden_states=True)
    layers = torch.cat([*output.hidden_states[:-1], output.last_hidden_state])
    layers = layers[:, : math.ceil(len(samples) / 320)]
    return torch.cat([layers.mean(dim=1), layers.std(dim=1, correction=0)], dim=1).flatten().numpy()


def test_features_do_not_depend_on_the_batch(encoder):
    clips = [tone(150, 0.61), 3 * tone(300, 3), tone(220, 1.0), tone(400, 0.01)]
    for together, clip in zip(encoder(clips), clips, strict=True):
        assert_same(together, encoder([clip])[0])


def test_batches_that_run_at_once_do_not_mix(encoder):
    batches = [[tone(100 + 9 * n, 0.2 + n / 50), tone(300, 0.2)] for n in range(8)]
    threads = torch.get_num_threads()
    with encoder.start() as workers:
        at_once = list(workers.map(encoder, batches))
    assert torch.get_num_threads() == threads
    assert_same(at_once, [encoder(batch) for batch in batches])


def test_every_layer_matches_stock_transformers(model, encoder):
    if encoder.recipe["family"] == "whisper":
        encoder = Encoder(model, padded=True)
    clip = tone(180, 1.23)
    assert_same(encoder([tone(300, 2), clip])[1], stock_vector(model, clip))


def test_on_a_full_window_the_fast_whisper_is_the_stock_one():
    clip = np.pad(tone(180, 29.9), (0, 1600))
    assert_same(Encoder(WHISPER)([clip])[0], stock_vector(WHISPER, clip))


def test_a_clip_under_400_samples_is_padded_with_zeros_and_silence_is_finite(encoder):
    tiny = tone()[:37]
    short, padded, silence = encoder([tiny, np.pad(tiny, (0, 363)), np.zeros(900, np.float32)])
    assert_same(short, padded)
    assert np.isfinite([short, silence]).all()


@pytest.mark.parametrize("family", ["whisper", "wav2vec2"])
def test_the_last_second_of_a_long_clip_is_heard(tmp_path, family):
    clip = tone(150, 61)
    changed = np.concatenate([clip[:-16_000], tone(700, 1)])
    before, same, after = Encoder(save_tiny_model(tmp_path, family))([clip, clip, changed])
    np.testing.assert_array_equal(before, same)
    assert np.abs(before - after).max() > 1e-4


def test_windows_pool_as_one_sequence_would():
    frames = np.random.default_rng(0).normal(size=(30, 2, 3)) + np.arange(30)[:, None, None]
    parts = [Moments(len(p), p.mean(axis=0), p.var(axis=0)) for p in (frames[:7], frames[7:])]
    expected = np.stack([frames.mean(axis=0), frames.std(axis=0)], axis=1).ravel()
    assert_same(combine_moments(parts), expected)


def test_weights_precision_and_padding_are_all_in_the_cache_key(tmp_path, monkeypatch):
    recipes = [Encoder(save_tiny_model(tmp_path, "whisper", seed)).recipe for seed in (0, 1)]
    assert Encoder(str(tmp_path)).recipe == recipes[1]
    recipes.append(Encoder(str(tmp_path), padded=True).recipe)
    monkeypatch.setenv("TONEBENCH_PRECISION", "float16")
    recipes.append(Encoder(str(tmp_path)).recipe)
    assert len(set(map(str, recipes))) == 4


def test_float16_stays_close_to_float32(monkeypatch):
    exact = Encoder(WHISPER)([tone()])[0]
    monkeypatch.setenv("TONEBENCH_PRECISION", "float16")
    rounded = Encoder(WHISPER)([tone()])[0]
    assert 0 < np.linalg.norm(rounded - exact) < 0.01 * np.linalg.norm(exact)


@pytest.mark.parametrize("family", ["whisper", "hubert"])
def test_a_checkpoint_that_lacks_weights_is_never_run_on_random_ones(tmp_path, family):
    file = Path(save_tiny_model(tmp_path, family), "model.safetensors")
    kept = {
        name: w.clone() for name, w in load_file(file).items() if "encoder.layers.1." not in name
    }
    save_file(kept, file, metadata={"format": "pt"})
    with pytest.raises(InputError, match="would be random"):
        Encoder(str(tmp_path)).start()


def test_a_folder_that_is_no_usable_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="no model folder"):
        Encoder(str(tmp_path / "absent"))
    with pytest.raises(InputError, match=r"no config\.json"):
        Encoder(str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(InputError, match="needs a speech encoder"):
        Encoder(str(tmp_path))
    save_tiny_model(tmp_path, "wavlm")
    (tmp_path / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="Cannot load the model"):
        Encoder(str(tmp_path)).start()
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.raises(InputError, match="normalised audio"):
        Encoder(str(tmp_path))
