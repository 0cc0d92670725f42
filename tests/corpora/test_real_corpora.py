import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tonebench
from tests.support import WHISPER, headline, values, write_audio
from tonebench.media.audio import read_audio


@pytest.fixture(scope="module")
def ravdess(real_corpus):
    return tonebench.load(real_corpus("ravdess")).clips


def test_ravdess_is_recognised_on_unseen_speakers_and_its_identical_pair_is_named(ravdess, int8):
    result = tonebench.evaluate(ravdess, f"probe:{WHISPER}")
    uar = headline(result.scores).iloc[0]
    assert (uar["n"], uar["groups"]) == (1440, 24)
    assert 0.70 < uar["value"] < 0.80  # with speakers leaked it is well above this
    assert result.findings["clips"].tolist() == [["03-01-03-01-02-01-07", "03-01-03-01-02-02-07"]]


def test_ravdess_with_shuffled_labels_scores_chance(ravdess, int8):
    shuffled = ravdess.assign(label=np.random.default_rng(0).permutation(ravdess["label"]))
    uar = headline(tonebench.evaluate(shuffled, f"probe:{WHISPER}").scores).iloc[0]
    assert uar["value"] == pytest.approx(1 / 8, abs=0.035)  # shuffles scatter by about 0.01


def test_emodb_has_its_published_counts(real_corpus):
    corpus = tonebench.load(real_corpus("emodb"))
    counts = corpus.clips["label"].value_counts()
    assert counts.tolist() == [127, 81, 79, 71, 69, 62, 46]
    assert " ".join(counts.index) == "angry bored neutral happy fearful sad disgusted"
    assert corpus.clips.groupby("sex")["speaker"].nunique().tolist() == [5, 5]
    assert tonebench.audit(corpus, split="speakers:all").findings.empty


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("clean.csv", (0.7, 0.6406, 0.6234)),
        ("excel-europe.csv", (0.7, 0.6406, 0.6234)),
        ("unicode-text.txt", (0.7, 0.6406, 0.6234)),
        ("missing.csv", (0.575, 0.5312, 0.5786)),
        ("extra-class.csv", (0.65, 0.599, 0.6147)),
    ],
)
def test_sample_prediction_files_score_their_reference_figures(file, expected):
    samples = Path(os.environ.get("TONEBENCH_DATA", "unset"), "..", "inputs")
    if not samples.is_dir():
        pytest.skip("needs the sample prediction files in inputs/, beside TONEBENCH_DATA")
    scores = values(tonebench.score(samples / file, samples / "labels.csv"))
    figures = (scores["accuracy"], scores["uar"], scores["macro_f1"])
    assert figures == pytest.approx(expected, abs=6e-5)


def test_a_ravdess_clip_as_mp3_under_another_actor_is_found(ravdess, tmp_path):
    path = write_audio(tmp_path / "copy.mp3", read_audio(Path(ravdess["path"][100])).samples)
    copy = ravdess[100:101].assign(id="copy", path=str(path), speaker="25")
    named = tonebench.audit(pd.concat([ravdess, copy])).findings["clips"].tolist()
    assert named[1:] == [[ravdess["id"][100], "copy"]]


def test_crema_d_joins_all_its_votes_and_can_take_the_perceived_label(real_corpus):
    clips = tonebench.load(real_corpus("crema-d") + ":perceived").clips
    votes = clips.filter(like="votes_").sum(axis="columns")
    assert (len(clips), clips["speaker"].nunique()) == (7442, 91)
    assert (votes.sum(), votes.min() > 0) == (68_568, True)
    assert (clips["label"].isna().sum(), (clips["label"] == clips["acted"]).sum()) == (644, 3099)


def test_the_audit_finds_crema_ds_identical_pairs_its_recut_takes_and_its_silence(real_corpus):
    clips = tonebench.load(real_corpus("crema-d")).clips
    concerned = clips["id"].str.match("10(06|13|17|20|28|45|56|67|72|76)")  # all 91 take minutes
    named = tonebench.audit(clips[concerned]).findings.groupby("kind")["clips"].agg(list)
    assert [len(clips) // 2 for clips in named["duplicate_audio"]] == [3, 7]
    assert named["silent"] == [["1076_MTI_SAD_XX"]]
