"""Features, folds, a clip's audio and a part of a corpus, taken out."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import tonebench
from tests.support import make_labels, messages, save_tiny_model, tone, write_audio
from tonebench import InputError


@pytest.mark.parametrize(("name", "width"), [("acoustic", 79), ("mfcc", 80), ("egemaps", 88)])
def test_named_features_have_a_row_a_clip_and_are_systems_too(clips, tmp_path, name, width):
    if name == "egemaps":
        pytest.importorskip("opensmile", reason="needs the extra egemaps")
    clips.loc[0, "path"] = str(write_audio(tmp_path / "short.wav", tone(seconds=0.01)))
    clips.loc[1, "path"] = str(write_audio(tmp_path / "silent.wav", np.zeros(4000)))
    features = tonebench.features(clips, name)
    assert (features.shape, features.columns.is_unique) == ((24, width), True)
    assert features.index.tolist() == tonebench.load(clips).clips["id"].tolist()
    assert np.isfinite(features).all(axis=None)
    scores = tonebench.evaluate(clips[4:], name).scores
    assert scores.query("metric == 'uar'")["value"].item() > 0.9


def test_columns_are_named_after_what_they_hold(clips):
    hertz = 100 * 2 ** (tonebench.features(clips, "acoustic")["pitch_median"] / 12)
    assert hertz[["s0_0_0", "s0_1_0"]].tolist() == pytest.approx([130, 240], abs=2)


def test_egemaps_are_opensmile_s_own(clips):
    opensmile = pytest.importorskip("opensmile", reason="needs the extra egemaps")
    smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.Functionals)
    expected = smile.process_file(clips["path"][0]).iloc[0]
    found = tonebench.features(clips[:1], "egemaps").iloc[0]
    pd.testing.assert_series_equal(found, expected, check_names=False, check_index_type=False)


@pytest.mark.parametrize("family", ["whisper", "wav2vec2"])
def test_layers_are_the_model_s_hidden_states(clips, tmp_path, family):
    import torch
    import transformers

    model = save_tiny_model(tmp_path / "model", family)
    every = tonebench.features(clips[:2], model, layers="all")
    last = tonebench.features(clips[:2], model, layers=-1)
    pd.testing.assert_frame_equal(last, every.filter(like="layer2_"))
    assert (every.shape, tonebench.features(clips[:2], model, layers=[0, 2]).shape) == (
        (2, 96),
        (2, 64),
    )
    with pytest.raises(InputError, match="layers 0 to 2"):
        tonebench.features(clips, model, layers=3)
    if family == "wav2vec2":
        samples = torch.tensor(soundfile.read(clips["path"][0], dtype="float32")[0])
        samples = (samples - samples.mean()) / samples.std(correction=0)
        with torch.no_grad():
            stock = transformers.AutoModel.from_pretrained(model)
            hidden = stock(samples[None], output_hidden_states=True).hidden_states[1][0]
        found = every.filter(like="layer1_mean").iloc[0]
        np.testing.assert_allclose(found, hidden.mean(dim=0), atol=1e-3)


def test_a_function_is_cached_only_if_it_has_a_version(clips, fresh_cache, tmp_path):
    log = tmp_path / "calls"

    def loudness(samples):
        with log.open("a") as file:
            file.write(".")
        return [samples.std(), samples.max()]

    first = tonebench.features(clips, loudness)
    loudness.version = "1"
    for _ in range(2):
        pd.testing.assert_frame_equal(tonebench.features(clips, loudness), first)
    assert len(log.read_text()) == 2 * len(clips)
    assert first.iloc[0, 0] == pytest.approx(0.3 / np.sqrt(2), abs=0.01)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda samples: samples[samples > 0.29], "for another clip"),
        (lambda samples: samples.reshape(2, -1), "one vector"),
        (lambda samples: [np.nan], "NaN"),
        (lambda samples: "loud", "must return numbers"),
        (lambda samples: samples.nothing, "on s0_0_0, raised AttributeError"),
    ],
    ids=range(5),
)
def test_a_faulty_function_is_refused(clips, function, cause):
    with pytest.raises(InputError, match=cause):
        tonebench.features(clips, function)


def test_an_unreadable_file_keeps_its_row_and_is_in_no_fold(clips):
    clips.loc[5, "path"] = "absent.wav"
    with pytest.raises(InputError, match=r"absent\.wav"):
        tonebench.features(clips, "acoustic")
    features = tonebench.features(clips, "acoustic", skip_unreadable=True)
    assert np.flatnonzero(features.isna().any(axis="columns")).tolist() == [5]
    for train, test in tonebench.folds(clips, skip_unreadable=True):
        assert sorted([*train, *test, 5]) == list(range(24))


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(2, 6))
def test_folds_part_the_speakers_in_the_corpus_s_order(seed, number):
    table = make_labels(speakers=6).sample(frac=1, random_state=seed).assign(path="absent.wav")
    corpus = tonebench.load(table)
    speakers = corpus.clips["speaker"]
    folds = tonebench.folds(corpus, f"speakers:{number}", seed=seed)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(72))
    assert all(set(speakers[train]).isdisjoint(speakers[test]) for train, test in folds)


def test_folds_print_a_leak(clips, capsys):
    tonebench.folds(clips, "random:3")
    assert "not speaker-independent" in "".join(capsys.readouterr())


def test_a_clip_s_audio_is_its_segment_at_16_khz(tmp_path):
    path = write_audio(tmp_path / "long.wav", tone(seconds=2, rate=44_100), 44_100)
    table = pd.DataFrame({"id": [7], "path": path, "start": 0.5, "end": 1.0, "label": "sad"})
    samples = tonebench.load(table).audio(7)
    assert (samples.shape, samples.dtype) == ((8000,), np.float32)
    with pytest.raises(InputError, match="no clip '8'"):
        tonebench.load(table).audio("8")


def test_a_query_gives_a_corpus_that_says_what_it_left_out(clips):
    chosen = ["s0", "s1", "s2"]
    part = tonebench.load(clips).query("speaker in @chosen")
    result = tonebench.evaluate(part, "acoustic", split="speakers:3")
    assert set(result.predictions["group"]) == set(chosen)
    assert "12 of 24 clips" in messages(result, "not_comparable")
    for condition, cause in (("sex == 'f'", "Its columns are"), ("speaker == 1", "No clip")):
        with pytest.raises(InputError, match=cause):
            part.query(condition)
