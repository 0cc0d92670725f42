"""What a CPU runs by default. Other tests use float32, whose figures no processor changes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tonebench
from tests.support import WHISPER, save_tiny_model, tone
from tonebench.about import DEMO
from tonebench.corpora.audit import audit_corpus
from tonebench.media.audio import read_audio
from tonebench.media.speech import trim_silence
from tonebench.metrics.transcripts import count_errors
from tonebench.models.encoder import Encoder
from tonebench.models.hardware import Hardware
from tonebench.models.transcriber import Transcriber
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
        model = save_tiny_model(tmp_path, model[0], initializer_range=0.2, **model[1])
    exact, fast = Encoder(model), Encoder(model, hardware=INT8)
    clips, layers = [*SPEECH, tone(seconds=0.01)], len(exact.network().layers) + 1
    with fast.start() as threads:
        [together], alone = (
            threads.map(fast, [clips]),
            list(threads.map(fast, [[c] for c in clips])),
        )
    np.testing.assert_array_equal(together, np.concatenate(alone))
    wanted, found = (
        np.reshape(side[:-1], (len(SPEECH), layers, -1)) for side in (exact(clips), together)
    )
    apart = np.linalg.norm(found - wanted, axis=(0, 2)) / np.linalg.norm(wanted, axis=(0, 2))
    assert apart[0] < 1e-4 < apart[1:].min()
    assert apart.max() < 0.15


def test_whatever_changes_the_features_is_in_the_recipe(int8, tmp_path, monkeypatch):
    whisper, wavlm = (save_tiny_model(tmp_path / name, name) for name in ("whisper", "wavlm"))

    def recipe(system):
        return open_systems(system)[0].extractor.recipe

    recipes = [recipe(f"probe:{whisper}{option}") for option in ("", "+whole", "+padded")]
    assert [own["precision"] for own in recipes] == ["int8", "int8", "float32"]
    assert (recipe(f"probe:{wavlm}")["precision"], recipe(f"probe:{WHISPER}")["first_layer"]) == (
        "float32",
        1,
    )
    monkeypatch.setenv("TONEBENCH_PRECISION", "float32")
    assert len({str(own) for own in [*recipes, recipe(f"probe:{whisper}")]}) == 4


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


def test_transcripts_keep_their_words_and_do_not_depend_on_the_batch(
    real_corpus, int8, tmp_path, monkeypatch
):
    clips = audit_corpus(tonebench.load(tonebench.load(real_corpus("ravdess")).clips[:8])).clips
    together = Transcriber(WHISPER).transcripts(clips.drop(columns="language")[:4]) + Transcriber(
        WHISPER
    ).transcripts(clips[4:])
    edits, words = np.sum(
        [count_errors(*pair) for pair in zip(clips["text"], together, strict=True)], axis=0
    )
    assert edits / words < 0.1
    monkeypatch.setenv("TONEBENCH_CACHE", str(tmp_path))
    transcriber = Transcriber(WHISPER)
    assert transcriber.transcripts(clips[7:]) == together[7:]
    assert transcriber.recipe["precision"] == "int8"


@given(
    st.integers(0, 5), st.integers(0, 100), st.integers(0, 100), st.sampled_from([0, 0.001, 0.01])
)
def test_trimming_keeps_all_the_speech_and_drops_silence_even_under_noise(
    number, before, after, noise
):
    speech = SPEECH[number] * 0.1 / SPEECH[number].std()
    clip = np.pad(speech, (320 * before, 320 * after))
    clip = clip + np.random.default_rng(0).normal(0, noise, len(clip))
    kept = trim_silence(clip)
    start = (kept.ctypes.data - clip.ctypes.data) // clip.itemsize
    loud = np.flatnonzero(np.abs(speech) > 0.1)[[0, -1]] + 320 * before
    assert start <= loud[0] < loud[1] < start + len(kept)
    assert len(kept) <= len(speech) + 2 * 16 * 320


def test_silence_and_steady_sound_are_left_whole():
    for clip in (np.zeros(32_000), tone(seconds=2), tone(seconds=0.001)):
        assert len(trim_silence(clip)) == len(clip)
