"""A user's own table of clips, or of segments of long recordings."""

import av
import numpy as np
import pandas as pd
import pytest

import tonebench
from tests.support import findings, write_audio
from tonebench import InputError
from tonebench.corpora.audit import audit_corpus
from tonebench.corpora.corpus import samples_of
from tonebench.media.audio import read_audio


def table(tmp_path, text):
    (tmp_path / "study.csv").write_text(text)
    return tonebench.load(tmp_path / "study.csv")


def test_paths_are_relative_to_the_table_and_may_come_from_windows(tmp_path):
    path = write_audio(tmp_path / "audio" / "007.wav")
    clip = table(tmp_path, "File,Emotion,Actor,mic\naudio\\007.wav,Anger,01,NA\n").clips.iloc[0]
    assert clip.to_dict() == {
        "id": "007",
        "label": "angry",
        "path": str(path),
        "speaker": "01",
        "mic": "NA",
    }


def test_ids_alone_find_their_audio_and_clashing_stems_keep_their_folders(tmp_path):
    paths = [write_audio(tmp_path / name) for name in ("a/1.wav", "b/1.wav", "b/2.flac")]
    assert table(tmp_path, "id,label\n2,sad\n").clips["path"].tolist() == [str(paths[2])]
    assert table(tmp_path, "path,label\na/1.wav,x\nb/1.wav,y\n").clips["id"].tolist() == [
        "a/1.wav",
        "b/1.wav",
    ]
    with pytest.raises(InputError, match="row 2: this could be any of"):
        table(tmp_path, "id,label\n1,sad\n")


def test_spellings_are_joined_but_different_emotions_are_not(tmp_path):
    rows = ["a,Angry,S01", "b,anger,s1", "c,calm,S01", "d,neutral,S10", "e,NA,S10", "f,1e5,S10"]
    corpus = table(tmp_path, "\n".join(["path,label,speaker", *rows]))
    assert corpus.clips["label"].tolist() == ["angry", "angry", "calm", "neutral", "NA", "1e5"]
    assert corpus.clips["speaker"].tolist() == ["S01"] * 3 + ["S10"] * 3
    assert len(findings(corpus, "spellings_joined")) == 2


def test_a_repeated_row_counts_once(tmp_path):
    corpus = table(tmp_path, "path,label\na,sad\nb,sad\na,sad\n")
    assert len(corpus.clips) == 2
    assert findings(corpus, "duplicate_rows")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,mood\na,sad\n", "no 'label' column. Its columns are: path, mood"),
        ("label,speaker\nsad,s\n", "no 'path' or 'id' column"),
        ("path,label\na,sad\nb,\n", "row 3: no label"),
        ("path,label,speaker\na,sad,\nb,sad,s\n", "row 2: no speaker"),
        ("path,label\na,sad\nb,sad\na,angry\n", "rows 2, 4: clip 'a' is listed more than once"),
        ("path,label,true_label\na,sad,angry\n", "'label', 'true_label' could be the label"),
        ("path,label,start,end\na,sad,0,soon\n", "'soon' under end is no number"),
        ("path,label\n" + "".join(f"{n},{n}\n" for n in range(201)), "201 different labels"),
    ],
    ids=range(8),
)
def test_a_faulty_table_is_refused_with_its_row(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        table(tmp_path, text)


def test_a_loaded_table_loads_again_unchanged():
    clips = tonebench.load("demo").clips
    pd.testing.assert_frame_equal(tonebench.load(clips.sample(frac=1, random_state=0)).clips, clips)


@pytest.mark.parametrize(
    "times",
    [
        {"start": [2, 0.5], "end": [3.05, 1]},
        {"Start time": ["00:00:02,000", "0:00.5"], "End time": ["00:00:03,000", "0:01"]},
        {"offset": ["2", "0,5"], "duration": ["1", "0,5"]},
    ],
)
def test_segments_hold_only_their_part_of_a_recording(recording, times):
    table = pd.DataFrame({"path": str(recording), "label": ["angry", "sad"], **times})
    clips = audit_corpus(tonebench.load(table)).clips
    assert clips["duration"].tolist() == pytest.approx([0.5, 1])
    for clip, hertz in zip(clips.itertuples(), (200, 800), strict=True):
        assert np.abs(np.fft.rfft(samples_of(clip))).argmax() / clip.duration == pytest.approx(
            hertz
        )


def test_a_segment_of_a_compressed_container_is_cut_at_the_same_place(recording):
    with av.open(str(recording)) as source, av.open(str(recording.with_suffix(".m4a")), "w") as out:
        stream = out.add_stream("aac", rate=44_100, layout="mono")
        for frame in [*source.decode(audio=0), None]:
            out.mux(stream.encode(frame))
    samples = read_audio(recording.with_suffix(".m4a"), (1.25, 1.75)).samples
    assert (len(samples), np.abs(np.fft.rfft(samples)).argmax()) == (8000, 200)


def test_times_that_cannot_be_right_are_named(recording):
    table = pd.DataFrame({"path": str(recording), "label": ["angry", "sad"], "start": [0, 1000]})
    in_milliseconds = audit_corpus(tonebench.load(table.assign(end=[1000, 2000])))
    assert "Cannot read 2 files" in findings(in_milliseconds, "unreadable")[0].message
    with pytest.raises(InputError, match="row 2: the end must come after"):
        tonebench.load(table.assign(end=1))
    with pytest.raises(InputError, match="row 2: give both a start and an end"):
        tonebench.load(table.assign(end=[1, None]))
    with pytest.raises(InputError, match="no 'end' or 'duration' column"):
        tonebench.load(table)
