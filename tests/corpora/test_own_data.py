"""Class folders, Hugging Face layouts, and segments of long recordings."""

import json
import shutil
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import tonebench
from tests.support import findings, headline, tone, write_audio
from tonebench import InputError
from tonebench.corpora.audit import audit_corpus
from tonebench.corpora.corpus import samples_of
from tonebench.media.audio import read_audio


def test_a_folder_for_each_class_inside_one_for_each_split(tmp_path):
    for name in ("train/Anger/1", "train/smug/1", "test/Anger/1"):
        write_audio(tmp_path / f"{name}.wav")
    clips = tonebench.load(tmp_path).clips
    assert clips[["split", "label"]].to_numpy().tolist() == [
        ["test", "angry"],
        ["train", "angry"],
        ["train", "smug"],
    ]


def test_a_folder_for_each_speaker_is_not_taken_for_classes(tmp_path):
    for name in ("ann/1", "bo/1"):
        write_audio(tmp_path / f"{name}.wav")
    with pytest.raises(InputError, match="a folder for each emotion"):
        tonebench.load(tmp_path)


def test_an_audio_folder_with_metadata_for_each_split(tmp_path):
    for split, label in {"train": "sad", "test": "happy"}.items():
        write_audio(tmp_path / split / "1.wav")
        (tmp_path / split / "metadata.csv").write_text(f"file_name,label\n1.wav,{label}\n")
    clips = tonebench.load(tmp_path).clips
    assert [Path(path).parent.name for path in clips["path"]] == clips["split"].tolist()
    assert clips["label"].tolist() == ["happy", "sad"]


def test_parquet_with_embedded_audio_scores_like_the_files(clips, tmp_path):
    expected = headline(tonebench.evaluate(clips, "acoustic").scores)["value"].item()
    features = {
        "info": {"features": {"emotion": {"names": ["sad", "angry"], "_type": "ClassLabel"}}}
    }
    (tmp_path / "hub" / "data").mkdir(parents=True)
    for split, rows in {"train": clips[:16], "test": clips[16:]}.items():
        audio = [{"bytes": Path(path).read_bytes(), "path": None} for path in rows["path"]]
        table = pa.table(
            {"audio": audio, "emotion": (rows["label"] == "angry") * 1, "speaker": rows["speaker"]}
        )
        table = table.replace_schema_metadata({"huggingface": json.dumps(features)})
        parquet.write_table(table, tmp_path / "hub" / "data" / f"{split}-00000-of-00001.parquet")
    shutil.rmtree(tmp_path / "audio")
    loaded = tonebench.load(tmp_path / "hub").clips
    assert loaded["split"].value_counts().to_dict() == {"train": 16, "test": 8}
    assert loaded.set_index("id")["label"]["train-00000-of-00001-0"] == "angry"
    assert (
        headline(tonebench.evaluate(tmp_path / "hub", "acoustic").scores)["value"].item()
        == expected
    )


@pytest.fixture
def recording(tmp_path):
    return write_audio(
        tmp_path / "long.wav", np.concatenate([tone(h, 1, 44_100) for h in (200, 400, 800)]), 44_100
    )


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


def test_manifests_make_a_corpus_of_any_folder_and_may_list_segments(recording, tmp_path):
    (tmp_path / "folds").mkdir()
    for side, turns in {
        "train": [(0, "sad"), (1, "angry")],
        "test": [(2, "sad"), (2.5, "angry")],
    }.items():
        rows = [
            {
                "key": f"k{t}",
                "wav": "downloads/x/long.flac",
                "emo": label,
                "start_time": t,
                "end_time": t + 0.5,
            }
            for t, label in turns
        ]
        (tmp_path / "folds" / f"mine_{side}_fold_1.jsonl").write_text(
            "\n".join(map(json.dumps, rows))
        )
    result = tonebench.evaluate(tmp_path, "acoustic", split=tmp_path / "folds")
    assert result.predictions["id"].tolist() == ["k2", "k2.5"]
    assert "speakers_unknown" in set(result.findings["kind"])
