"""Corpora with tables of their own, on small folders made to their layouts."""

import json
from pathlib import Path

import pytest

import tonebench
from tests.support import findings, write_audio
from tonebench import InputError
from tonebench.corpora.audit import audit_corpus
from tonebench.corpora.catalogue import catalogue
from tonebench.corpora.emobox import read_corpus, read_folds


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def test_crema_d_joins_voice_votes_also_to_its_misnamed_file(tmp_path):
    write_audio(tmp_path / "AudioWAV" / "1040_ITH_SAD_X.wav")
    (tmp_path / "VideoDemographics.csv").write_text('ActorID,Age,Sex\n1040,33,"Female"\n')
    (tmp_path / "processedResults").mkdir()
    (tmp_path / "processedResults" / "tabulatedVotes.csv").write_text(
        ",A,D,F,H,N,S,fileName\n200001,9,0,0,0,0,0,1040_ITH_SAD_XX\n100001,0,0,0,0,2,5,1040_ITH_SAD_XX\n"
    )
    clip = tonebench.load(tmp_path).clips.iloc[0]
    values = clip[["label", "sex", "age", "votes_angry", "votes_sad"]].tolist()
    assert values == ["sad", "female", 33, 0, 5]


@pytest.fixture
def iemocap(tmp_path):
    answers = {
        "F000": ("exc", ["Excited;", "Excited; Happiness;", "Neutral;"]),
        "M000": ("xxx", ["Anger;", "Sadness;", "Other;"]),
        "M001": ("sad", ["Sadness;"] * 3),
    }
    session = tmp_path / "Session1"
    text = "% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n\n"
    for turn, (label, votes) in answers.items():
        write_audio(session / "sentences/wav/Ses01F_impro01" / f"Ses01F_impro01_{turn}.wav")
        text += f"[1.0000 - 2.5000]\tSes01F_impro01_{turn}\t{label}\t[3.5000, 2.0000, 2.5000]\n"
        text += "".join(f"C-E{n}:\t{vote}\t(odd; tired)\n" for n, vote in enumerate(votes, 1))
        text += "C-F1:\tFear;\t()\nA-E3:\tval 3; act 2; dom  2;\t()\n"
        text += "A-E4:\tval 4; act 2; dom  3;\t()\nA-F1:\tval 1; act 5; dom  5;\t()\n\n"
    write(session / "dialog/EmoEvaluation/Ses01F_impro01.txt", text)
    return tmp_path


def test_iemocap_has_the_speaker_of_the_turn_and_the_outside_raters_votes(iemocap):
    clips = tonebench.load(iemocap).clips
    assert clips["speaker"].tolist() == ["Ses01F", "Ses01M", "Ses01M"]
    assert clips["label"].fillna("none").tolist() == ["excited", "none", "sad"]
    votes = clips.filter(like="votes_")
    assert votes.iloc[0][lambda row: row > 0].to_dict() == {
        "votes_excited": 1.5,
        "votes_happy": 0.5,
        "votes_neutral": 1,
    }
    assert votes.sum(axis="columns").tolist() == [3, 3, 3]


def test_iemocap_offers_its_outside_raters_ratings_also_without_an_agreed_label(iemocap):
    corpus = tonebench.load(iemocap, target="arousal,valence")
    ratings = corpus.clips[["arousal", "valence", "valence_raters", "arousal_sd"]]
    assert ratings.to_numpy().tolist() == [[2, 3.5, 2, 0]] * 3
    assert corpus.scales == {"arousal": (1, 5), "valence": (1, 5)}


def test_emoboxs_merge_of_excited_into_happy_is_applied_and_reported(iemocap):
    for side, (turn, code) in {"train": ("F000", "exc"), "test": ("M001", "sad")}.items():
        row = {"wav": f"downloads/iemocap/Ses01F_impro01_{turn}.wav", "emo": code}
        write(iemocap / "folds" / f"iemocap_{side}_fold_1.jsonl", json.dumps(row))
    write(iemocap / "folds" / "label_map.json", '{"exc": "Happy", "sad": "Sad"}')
    corpus = tonebench.load(iemocap, split=iemocap / "folds")
    assert corpus.clips["label"][0] == "happy"
    assert "excited into happy (1)" in findings(corpus, "label_merge")[0].message


def test_meld_tells_its_splits_apart_and_names_a_missing_clip(tmp_path):
    header = "Sr No.,Utterance,Speaker,Emotion,Sentiment,Dialogue_ID,Utterance_ID,StartTime\n"
    for split, folder in {"train": "train/train_splits", "dev": "dev_splits_complete"}.items():
        write_audio(tmp_path / folder / "dia0_utt0.mp4", format="WAV")
        rows = '1,It\x92s me,Ann,joy,positive,0,0,"0:00:01,000"\n'
        if split == "dev":
            rows += "2,No,Bo,anger,negative,0,1,\n"
        write((tmp_path / folder).parent / f"{split}_sent_emo.csv", header + rows)
    corpus = tonebench.load(tmp_path)
    assert corpus.clips["id"].tolist() == ["dev_dia0_utt0", "dev_dia0_utt1", "train_dia0_utt0"]
    first = corpus.clips.iloc[0]
    assert first[["label", "speaker", "dialogue", "text"]].tolist() == [
        "happy",
        "Ann",
        "dev_dia0",
        "It\u2019s me",
    ]
    assert findings(audit_corpus(corpus), "unreadable")[0].clips == ("dev_dia0_utt1",)


@pytest.mark.parametrize(
    "detailed",
    [
        "FileName,EmoDetail\n{0},WORKER01; Sad; Sad; A:1.0;\n{0},WORKER02; Other-Tired; ; A:2.0;\n",
        "FileName,WorkerID,EmoClass_Major\n{0},WORKER01,Sad\n{0},WORKER02,Other-Tired\n",
    ],
)
def test_msp_podcast_has_votes_and_says_that_some_speakers_are_unknown(tmp_path, detailed):
    names = [write_audio(tmp_path / "Audios" / f"MSP-PODCAST_0001_000{n}.wav").name for n in (1, 2)]
    with pytest.raises(InputError, match=r"labels_consensus\.csv"):
        tonebench.load(tmp_path)
    rows = f"{names[0]},U,2.2,30,Male,Test1\n{names[1]},X,3.1,Unknown,Unknown,Train\n"
    write(
        tmp_path / "Labels/labels_consensus.csv",
        f"FileName,EmoClass,EmoAct,SpkrID,Gender,Split_Set\n{rows}",
    )
    write(tmp_path / "Labels/labels_detailed.csv", detailed.format(names[1]))
    corpus = tonebench.load(tmp_path)
    assert corpus.clips["label"].fillna("none").tolist() == ["surprised", "none"]
    assert corpus.clips[["votes_sad", "votes_other"]].to_numpy().tolist() == [[0, 0], [1, 1]]
    assert findings(corpus, "speakers_partly_unknown")
    rated = tonebench.load(tmp_path, target="arousal")
    assert rated.clips["arousal"].tolist() == [2.2, 3.1]
    assert rated.scales == {"arousal": (1, 7)}


@pytest.fixture
def meld_test_set(tmp_path):
    folder = tmp_path / "meld" / "output_repeated_splits_test"
    for name in ("dia0_utt0", "dia0_utt1", "final_videos_testdia0_utt1"):
        write_audio(folder / f"{name}.mp4", format="WAV")
    write_audio(folder / "dia0_utt1.wav")  # a better format, but made from the wrong file
    return folder


def file_names(corpus):
    return [Path(path).name for path in corpus.clips["path"]]


def meld_manifests(folder):
    for role, turn, label in (("train", 0, "joy"), ("test", 1, "anger")):
        row = {"key": f"k{turn}", "wav": f"x/output_repeated_splits_test/dia0_utt{turn}.mp4"}
        write(folder / f"meld_{role}_fold_1.jsonl", json.dumps(row | {"emo": label}))
    return folder


def test_meld_takes_the_corrected_one_of_two_files(meld_test_set, tmp_path):
    header = "Utterance,Speaker,Emotion,Dialogue_ID,Utterance_ID\n"
    write(tmp_path / "meld" / "test_sent_emo.csv", f"{header}Hi,Ann,joy,0,0\nNo,Bo,anger,0,1\n")
    corpus = tonebench.load(tmp_path / "meld")
    assert file_names(corpus) == ["dia0_utt0.mp4", "final_videos_testdia0_utt1.mp4"]
    assert [finding.kind for finding in corpus.findings] == ["not_comparable", "speaker_count"]
    [fold], missing, _ = read_folds(meld_manifests(tmp_path / "box"), corpus)
    assert (fold.test, missing) == ({"test_dia0_utt1"}, [])


def test_so_do_emobox_s_manifests_of_meld(meld_test_set, tmp_path):
    files = sorted(meld_test_set.iterdir())
    manifests = meld_manifests(tmp_path / "box")
    corpus = read_corpus(catalogue()["meld"], manifests, meld_test_set, files)
    assert file_names(corpus) == ["dia0_utt0.mp4", "final_videos_testdia0_utt1.mp4"]
