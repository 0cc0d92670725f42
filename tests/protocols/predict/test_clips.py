"""predict on whole clips: what it takes, what it gives, and what it refuses."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

import tonebench
from tests.protocols.predict.helpers import VOICE, by_loudness, demo
from tests.support import FIXTURES, WHISPER, run_command, tone, values, write_audio
from tonebench import InputError
from tonebench.protocols import predict


def test_a_saved_probe_answers_for_new_speakers_as_in_an_evaluation(saved_probe):
    clips = demo().clips
    with_split = clips.assign(split=np.where(clips["speaker"] == VOICE, "test", "train"))
    result = tonebench.evaluate(with_split, f"probe:{WHISPER}", split="column")
    evaluated = result.predictions.set_index("id")
    rows = tonebench.predict(demo().query(f"speaker == '{VOICE}'"), saved_probe).set_index("id")
    assert rows["prediction"].nunique() > 2
    assert rows["prediction"].to_dict() == evaluated["prediction"].to_dict()
    columns = list(rows.filter(regex="^p_"))
    np.testing.assert_allclose(rows[columns], evaluated.loc[rows.index, columns], atol=1e-5)


def test_noise_is_flagged_and_a_new_voice_is_not(saved_probe, tmp_path, capsys):
    voice = demo().query(f"speaker == '{VOICE}'")
    assert tonebench.predict(voice, saved_probe)["out_of_distribution"].mean() < 0.1
    for clip_id in voice.clips["id"][::4]:
        samples = voice.audio(clip_id)
        noise = np.random.default_rng(0).normal(0, samples.std() / 3, len(samples))
        write_audio(tmp_path / f"{clip_id}.wav", samples + noise)
    assert tonebench.predict(tmp_path, saved_probe)["out_of_distribution"].mean() > 0.5
    assert " of 6 answers are about audio that lies far" in capsys.readouterr().err


def test_a_system_of_format_1_predicts_and_says_that_it_cannot_flag(clips):
    folder = FIXTURES / "system-format-1" / "acoustic"
    predictions = predict.run(clips[:3], predict.open_system(folder))
    assert set(predictions.rows["status"]) == {"ok"}
    assert "distance" not in predictions.rows
    assert "distance_unknown" in {finding.kind for finding in predictions.findings}


def test_files_without_sound_get_a_status_and_no_answer(tmp_path):
    write_audio(tmp_path / "good.wav")
    write_audio(tmp_path / "silent.wav", np.zeros(8000))
    (tmp_path / "broken.wav").write_bytes(b"not audio")
    names = ["silent", "broken", "good", "absent"]
    rows = tonebench.predict([tmp_path / f"{name}.wav" for name in names], by_loudness)
    assert list(rows["id"]) == names
    assert list(rows["status"]) == ["silent", "unreadable", "ok", "unreadable"]
    answers = rows[["prediction", "confidence", "p_angry", "p_sad"]]
    assert list(answers.notna().sum(axis="columns")) == [0, 0, 4, 0]
    assert list(rows["reason"].notna()) == [False, True, False, True]


def test_nothing_readable_is_still_a_table(tmp_path, saved_probe):
    (tmp_path / "broken.wav").write_bytes(b"not audio")
    for timeline in (False, True):
        rows = tonebench.predict(tmp_path, saved_probe, timeline, out=tmp_path / "out.csv")
        assert list(rows["status"]) == ["unreadable"]


def test_a_table_of_segments_is_heard_segment_by_segment(tmp_path):
    write_audio(tmp_path / "both.wav", np.concatenate([tone(seconds=1), tone(seconds=1) / 10]))
    (tmp_path / "parts.csv").write_text("id,file,start,end\n02,both.wav,1,2\n01,both.wav,0,1\n")
    rows = tonebench.predict(tmp_path / "parts.csv", by_loudness)
    assert rows[["id", "start", "prediction"]].to_numpy().tolist() == [
        ["02", 1, "sad"],
        ["01", 0, "angry"],
    ]


@pytest.mark.parametrize(
    "form",
    [
        lambda samples: samples,
        lambda samples: np.stack([samples, samples]),
        lambda samples: np.column_stack([samples, samples]),
        lambda samples: (samples * 32768).astype(np.int16),
    ],
)
def test_an_array_is_heard_as_its_file_is(tmp_path, form):
    samples = tone(rate=44_100) / 2
    path = write_audio(tmp_path / "clip.wav", samples, 44_100)
    [expected] = tonebench.predict(path, by_loudness)["p_angry"]
    rows = tonebench.predict((form(samples), 44_100), by_loudness)
    assert rows["p_angry"].item() == pytest.approx(expected, abs=1e-3)
    assert rows["end"].item() == pytest.approx(0.3)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.jsonl"])
def test_score_reads_back_what_is_written(clips, tmp_path, name):
    def by_pitch(samples):
        hertz = np.abs(np.fft.rfft(samples)).argmax() * 16_000 / len(samples)
        return {"angry": 0.8, "sad": 0.2} if hertz < 200 else {"angry": 0.3, "sad": 0.7}

    soundfile.write(clips["path"][0], np.zeros(8000), 16_000)
    shutil.copy(__file__, clips["path"][1])
    tonebench.predict(tmp_path / "audio", by_pitch, out=tmp_path / name)
    result = tonebench.score(tmp_path / name, clips.drop(columns="path"))
    assert values(result)["accuracy"] == 22 / 24
    assert result.predictions["p_angry"].max() == 0.8


def test_an_interrupted_run_resumes(clips, tmp_path, fresh_cache):
    (tmp_path / "listener.py").write_text(
        "import os, pathlib\n"
        "def listen(samples):\n"
        "    with open('calls', 'a') as calls:\n"
        "        calls.write('.')\n"
        "    if os.environ.get('STOP') and pathlib.Path('calls').stat().st_size == 20:\n"
        "        raise KeyboardInterrupt\n"
        "    return 'sad'\n"
        "listen.version = 1\n"
    )
    command = ("predict", "audio", "-m", "python:listener.listen")
    assert run_command(*command, cwd=tmp_path, STOP="1").returncode == 130
    done = run_command(*command, cwd=tmp_path)
    assert list(pd.read_csv(io.StringIO(done.stdout))["prediction"]) == ["sad"] * 24
    assert len((tmp_path / "calls").read_text()) == 25


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"system": "acoustic"}, "tonebench train CORPUS -m acoustic --out FOLDER"),
        ({"system": f"probe:{WHISPER}"}, f"tonebench train CORPUS -m probe:{WHISPER}"),
        ({"system": ["acoustic", "mfcc"]}, "Name one system"),
        ({"audio": tone()}, "needs its sample rate"),
        ({"audio": (tone() * 30_000, 16_000)}, "full scale is unknown"),
        ({"audio": (np.ones((20, 30)), 16_000)}, "one recording"),
        ({"audio": (tone(), 16)}, "whole number of Hz"),
        ({"audio": "nowhere.wav"}, "no file"),
        ({"audio": []}, "no audio"),
        ({"rate": 8000}, "A file states its own"),
        ({"hop": 1}, "Give window too"),
        ({"window": 2, "hop": 3}, "hop is from"),
        ({"window": 0}, "window is from"),
        ({"classes": "angry,sad"}, "classes of its own"),
        ({"out": "answers.xlsx"}, "must end in"),
        ({"out": "labels.txt"}, "can describe one recording"),
    ],
)
def test_what_makes_no_sense_is_refused(clips, arguments, cause):
    with pytest.raises(InputError, match=cause):
        tonebench.predict(**{"audio": clips, "system": by_loudness} | arguments)


def test_only_earlier_predictions_are_overwritten(clips, tmp_path):
    labels = tmp_path / "labels.csv"
    clips.to_csv(labels)
    before = labels.read_bytes()
    with pytest.raises(InputError, match="left alone"):
        tonebench.predict(labels, by_loudness, out=labels)
    assert labels.read_bytes() == before
    for rows in (3, 2):
        tonebench.predict(clips[:rows], by_loudness, out=tmp_path / "out.csv")
        assert len(pd.read_csv(tmp_path / "out.csv")) == rows
