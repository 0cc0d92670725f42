import numpy as np
import pandas as pd
import pytest

import tonebench
from tests.support import findings
from tonebench import InputError
from tonebench.corpora.locate import load_corpus
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.scales import Scale, read_scales


@pytest.fixture
def read(tmp_path):
    def read_text(text, *targets):
        (tmp_path / "rated.csv").write_text(text)
        return load_corpus(tmp_path / "rated.csv", LoadOptions(False, targets=targets))

    return read_text


@pytest.mark.parametrize(
    "header", ["EmoAct,EmoVal", "activation,valence", "Arousal_mean,mean valence"]
)
def test_the_usual_names_need_no_option(read, header):
    corpus = read(f"id,{header}\na,1,2.5\nb,4,3\n")
    assert corpus.targets == ["arousal", "valence"]
    assert corpus.clips[corpus.targets].to_numpy().tolist() == [[1, 2.5], [4, 3]]


def test_a_table_with_labels_has_classes_until_a_target_is_named(read):
    text = "id,label,arousal,speed\na,sad,1,3\nb,angry,4,5\n"
    assert read(text).targets == []
    corpus = read(text, "speed")
    assert corpus.targets == ["speed"]
    assert corpus.clips["emotion"].tolist() == ["sad", "angry"]


def test_decimal_commas_are_read(read):
    assert read("id;arousal\na;1,5\nb;4,25\n").clips["arousal"].tolist() == [1.5, 4.25]


@pytest.mark.parametrize("cell", ["high", "inf", "yes", "3-4"])
def test_text_among_ratings_names_its_row(read, cell):
    with pytest.raises(InputError, match=rf"(row|line) 3\b.*{cell}"):
        read(f"id,arousal\na,1\nb,{cell}\nc,2\n")


@pytest.mark.parametrize(
    "text",
    [
        "id,arousal_1,arousal_2,arousal_3\na,1,2,3\nb,4,6,\n",
        "id,rater,arousal\na,x,1\na,y,2\na,z,3\nb,x,4\nb,y,6\n",
    ],
)
def test_raters_are_averaged_and_their_spread_is_kept(read, text):
    clips = read(text).clips
    expected = [[2, 3, 1], [5, 2, np.sqrt(2)]]
    np.testing.assert_allclose(clips[["arousal", "arousal_raters", "arousal_sd"]], expected)


def test_a_clip_may_lack_one_rating_and_is_left_out_without_any(read):
    corpus = read("id,arousal,valence\na,1,\nb,2,3\nc,,\nd,4,1\n")
    assert corpus.clips["id"].tolist() == ["a", "b", "d"]
    assert findings(corpus, "unrated_clips")[0].clips == ("c",)
    assert "valence" in findings(corpus, "ratings_missing")[0].message


def test_a_number_that_looks_like_a_mark_for_no_rating_is_reported(read):
    corpus = read("id,arousal\na,1\nb,-99\nc,5\n")
    assert "-99" in findings(corpus, "ratings_doubtful")[0].message


def test_a_misspelt_target_is_refused_with_the_columns(read):
    with pytest.raises(InputError, match="Did you mean 'speed'"):
        read("id,speed\na,1\nb,2\n", "sped")


@pytest.mark.parametrize("written", ["1..7", "1-7", "1 to 7", (1, 7), [1.0, 7.0]])
def test_a_scale_is_read_however_it_is_written(written):
    assert read_scales(written, "--scale") == {"": Scale(1, 7)}


@pytest.mark.parametrize("written", ["7", "1..1", "low..high", (1, 2, 3)])
def test_anything_else_is_no_scale(written):
    with pytest.raises(InputError, match="two ends"):
        read_scales(written, "--scale")


def test_a_rating_outside_the_declared_scale_is_refused(clips):
    rated = clips.drop(columns="label").assign(arousal=np.arange(len(clips)) % 9)
    with pytest.raises(InputError, match=r"outside 1\.\.7"):
        tonebench.load(rated, scale="1..7")


def test_crema_d_offers_its_listeners_mean_intensity(real_corpus):
    corpus = tonebench.load(real_corpus("crema-d"), target="intensity")
    assert corpus.scales == {"intensity": (0, 100)}
    assert pd.api.types.is_float_dtype(corpus.clips["intensity"])
    assert corpus.clips["intensity"].nunique() > 1000
