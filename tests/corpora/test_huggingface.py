"""Class folders, a table for each split, and Parquet files with the audio inside."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

import tonebench
from tests.support import headline, write_audio
from tonebench import InputError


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
