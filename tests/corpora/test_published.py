"""Published corpora that are read from their file names, and finding them by name."""

import shutil

import pytest

import tonebench
from tests.support import findings, tone, write_audio
from tonebench import InputError

RAVDESS = ["03-01-05-02-01-01-01", "03-01-02-01-02-02-12"]


@pytest.fixture
def ravdess(tmp_path):
    for stem in RAVDESS:
        write_audio(tmp_path / "RAVDESS" / f"Actor_{stem[-2:]}" / f"{stem}.wav")
    return tmp_path / "RAVDESS"


def test_ravdess_names_are_decoded_and_a_subset_is_marked(ravdess):
    corpus = tonebench.load(ravdess)
    assert corpus.clips[["label", "speaker", "sex", "intensity"]].to_numpy().tolist() == [
        ["calm", "12", "female", "normal"],
        ["angry", "01", "male", "strong"],
    ]
    assert "2 clips; RAVDESS has 1,440" in findings(corpus, "not_comparable")[0].message


def test_a_corpus_unpacked_twice_counts_once_and_clutter_is_ignored(ravdess, tmp_path):
    shutil.move(shutil.copytree(ravdess, tmp_path / "audio_speech_actors_01-24"), ravdess)
    write_audio(ravdess / "__MACOSX" / "03-01-01-01-01-01-03.wav")
    (ravdess / "Actor_01" / f"._{RAVDESS[0]}.wav").write_bytes(b"\x00\x05\x16\x07")
    (ravdess / "loop").symlink_to(ravdess)
    corpus = tonebench.load(ravdess)
    assert sorted(corpus.clips["id"]) == sorted(RAVDESS)
    assert len(findings(corpus, "duplicate_audio")[0].clips) == 2
    assert not findings(corpus, "unrecognised_files")


def test_the_lossless_copy_is_used_and_song_is_left_out(ravdess):
    write_audio(ravdess / f"{RAVDESS[0]}.mp3")
    write_audio(ravdess / "03-02-05-02-01-01-01.wav")
    corpus = tonebench.load(ravdess)
    assert [path[-4:] for path in corpus.clips["path"]] == [".wav", ".wav"]
    assert "03-02-05" in findings(corpus, "unrecognised_files")[0].message


def test_two_versions_of_a_clip_are_refused(ravdess):
    write_audio(ravdess / "noisy" / f"{RAVDESS[0]}.wav", tone(900))
    with pytest.raises(InputError, match="one name but different audio"):
        tonebench.load(ravdess)


def test_emodb_letters_are_german(tmp_path):
    for letter in "AEFLNTW":
        write_audio(tmp_path / "wav" / f"08a01{letter}a.flac")
    expected = ["fearful", "disgusted", "happy", "bored", "neutral", "sad", "angry"]
    assert tonebench.load(tmp_path).clips["label"].tolist() == expected


def test_the_same_take_of_savee_by_two_speakers_is_two_clips(tmp_path):
    for speaker in ("DC", "KL"):
        write_audio(tmp_path / "AudioData" / speaker / "sa01.wav")
    assert tonebench.load(tmp_path).clips["id"].tolist() == ["DC_sa01", "KL_sa01"]


def test_a_name_is_looked_up_and_never_swapped(ravdess, monkeypatch):
    monkeypatch.setenv("TONEBENCH_DATA", str(ravdess.parent))
    assert len(tonebench.load("ravdess").clips) == 2
    shutil.copytree(ravdess, ravdess.parent / "emo-db")
    with pytest.raises(InputError, match="holds no EMO-DB audio"):
        tonebench.load("emodb")
    with pytest.raises(InputError, match="Did you mean 'ravdess'"):
        tonebench.load("ravdes")


def test_an_unknown_or_mixed_folder_says_what_was_looked_for(tmp_path):
    write_audio(tmp_path / "take one.wav")
    with pytest.raises(InputError, match=r"1 audio file and no layout.*RAVDESS.*EMO-DB.*CREMA-D"):
        tonebench.load(tmp_path)
    write_audio(tmp_path / "03a01Fa.wav")
    write_audio(tmp_path / f"{RAVDESS[0]}.wav")
    with pytest.raises(InputError, match="several corpora"):
        tonebench.load(tmp_path)
