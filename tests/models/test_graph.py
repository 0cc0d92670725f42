"""The int8 graphs that a CPU runs by default.

Other tests use float32, whose figures no processor changes.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tonebench
from tests.support import WHISPER, save_tiny_model, tone
from tonebench.about import DEMO
from tonebench.media.audio import read_audio
from tonebench.models import whisper_graph
from tonebench.models.encoder import Encoder
from tonebench.models.hardware import _GPU_DRIVERS, Hardware
from tonebench.systems.registry import open_systems

INT8 = Hardware("cpu", "float32", int8=True)
SPEECH = [read_audio(path).samples for path in sorted((DEMO / "audio").iterdir())[::40]]
LAYER_NORM = {"feat_extract_norm": "layer", "do_stable_layer_norm": True}


@pytest.mark.parametrize(
    "model",
    [WHISPER, "facebook/wav2vec2-base-960h", ("hubert", LAYER_NORM), ("hubert", {})],
    ids=str,
)
def test_every_layer_stays_near_float32_and_no_bit_depends_on_the_batch(model, tmp_path):
    if isinstance(model, tuple):
        family, options = model
        model = save_tiny_model(tmp_path, family, initializer_range=0.2, **options)
    exact = Encoder(model)
    fast = Encoder(model, hardware=INT8)
    clips = [*SPEECH, tone(seconds=0.01)]
    with fast.start() as threads:
        [together] = threads.map(fast, [clips])
        alone = list(threads.map(fast, [[clip] for clip in clips]))
    np.testing.assert_array_equal(together, np.concatenate(alone))

    by_layer = (len(SPEECH), len(exact.network().layers) + 1, -1)
    expected = np.reshape(exact(clips)[:-1], by_layer)
    actual = np.reshape(together[:-1], by_layer)
    error = np.linalg.norm(actual - expected, axis=(0, 2)) / np.linalg.norm(expected, axis=(0, 2))
    assert error[0] < 1e-4 < error[1:].min()
    assert error.max() < 0.15


def test_whatever_changes_the_features_is_in_the_recipe(int8, tmp_path, monkeypatch):
    whisper = save_tiny_model(tmp_path / "whisper", "whisper")
    wavlm = save_tiny_model(tmp_path / "wavlm", "wavlm")

    def recipe_of(system):
        return open_systems(system)[0].extractor.recipe

    recipes = [recipe_of(f"probe:{whisper}{option}") for option in ("", "+whole", "+padded")]
    assert [recipe["precision"] for recipe in recipes] == ["int8", "int8", "float32"]
    assert recipe_of(f"probe:{wavlm}")["precision"] == "float32"
    assert recipe_of(f"probe:{WHISPER}")["first_layer"] == 1
    monkeypatch.setenv("TONEBENCH_PRECISION", "float32")
    assert len({str(recipe) for recipe in [*recipes, recipe_of(f"probe:{whisper}")]}) == 4


@pytest.mark.parametrize(("trained", "tested"), [("int8", "float32"), ("float32", "int8")])
def test_a_saved_probe_keeps_the_precision_that_it_was_trained_in(
    clips, tmp_path, monkeypatch, trained, tested
):
    monkeypatch.setenv("TONEBENCH_PRECISION", trained)
    saved = tonebench.train(clips, f"probe:{WHISPER}", out=tmp_path / "mine")
    before = tonebench.evaluate(clips, saved)
    monkeypatch.setenv("TONEBENCH_PRECISION", tested)
    monkeypatch.setenv("TONEBENCH_CACHE", str(tmp_path / "elsewhere"))
    after = tonebench.evaluate(clips, saved)
    pd.testing.assert_frame_equal(before.predictions, after.predictions)
    assert after._record.provenance["systems"]["mine"]["precision"] == trained


def test_the_prepared_graph_is_kept_and_a_damaged_one_is_made_again(fresh_cache, monkeypatch):
    expected = Encoder(WHISPER, hardware=INT8)(SPEECH[:1])
    [weights] = fresh_cache.rglob("weights.bin")
    with monkeypatch.context() as patch:
        patch.delattr(whisper_graph, "add_whisper_encoder")
        np.testing.assert_array_equal(Encoder(WHISPER, hardware=INT8)(SPEECH[:1]), expected)
    size = weights.stat().st_size
    weights.unlink()
    weights.write_bytes(bytes(size))
    np.testing.assert_array_equal(Encoder(WHISPER, hardware=INT8)(SPEECH[:1]), expected)


def test_a_run_from_the_cache_imports_no_torch(clips, int8):
    tonebench.evaluate(clips, f"probe:{WHISPER}", split="speakers:2")
    table = Path(clips["path"][0]).with_name("clips.csv")
    clips.to_csv(table, index=False)
    call = f"tonebench.evaluate({str(table)!r}, 'probe:{WHISPER}', split='speakers:2')"
    program = f"import sys, tonebench; {call}; print('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    may_have_gpu = sys.platform != "linux" or any(Path(p).exists() for p in _GPU_DRIVERS)
    assert done.stdout.strip() == str(may_have_gpu), done.stderr
