"""Timelines: finding speech with the real detector, and what is drawn and exported."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from praatio import textgrid

import tonebench
from tests.protocols.multidialog.helpers import write_video
from tests.protocols.predict.helpers import RATE, by_loudness, joined
from tests.support import open_offline, run_steps, write_audio
from tonebench import InputError
from tonebench.media.audio import read_audio
from tonebench.protocols.predict import timeline


def assert_finds(rows, spans):
    """Each clip holds one stretch, which covers most of it."""
    assert list(rows["status"]) == ["ok"] * len(spans)
    assert (rows["start"] > spans[:, 0] - 0.15).all()
    assert (rows["end"] < spans[:, 1] + 0.25).all()
    assert (rows["end"] - rows["start"] > 0.6 * np.diff(spans).ravel()).all()


@pytest.mark.parametrize("gain", [1, 0.02])
def test_each_clip_is_found_and_no_pause(gain):
    samples, spans = joined()
    assert_finds(tonebench.predict((gain * samples, RATE), by_loudness, timeline=True), spans)


def test_the_system_hears_each_stretch_with_its_margin(recording, monkeypatch):
    monkeypatch.setattr(timeline, "_BATCH_SECONDS", 3)
    rows = tonebench.predict(recording, by_loudness, timeline=True)
    margin = timeline.MARGIN_SECONDS
    heard = [
        read_audio(recording, (row.start - margin, row.end + margin)) for row in rows.itertuples()
    ]
    expected = [by_loudness(audio.samples)["angry"] for audio in heard]
    assert len(set(expected)) == 4
    np.testing.assert_allclose(rows["p_angry"], expected, rtol=1e-4)


@pytest.mark.parametrize("level", [0, 0.001, 0.2])
def test_noise_and_silence_get_no_emotion(level, capsys):
    noise = np.random.default_rng(0).normal(0, level, 5 * RATE)
    rows = tonebench.predict((noise, RATE), by_loudness, timeline=True)
    assert rows[["start", "end", "status"]].to_numpy().tolist() == [[0, 5, "no_speech"]]
    assert rows["prediction"].isna().all()
    assert "No speech was found" in capsys.readouterr().err


def test_fixed_windows_cover_the_recording_and_only_those_with_speech_are_answered():
    samples, spans = joined(clips=2, pause=4)
    rows = tonebench.predict((samples, RATE), by_loudness, window=2, hop=1)
    assert list(rows["start"]) == list(range(len(rows)))
    assert rows["end"].iloc[-1] == pytest.approx(len(samples) / RATE, abs=1e-3)
    overlaps = sum(rows["end"].clip(*span) - rows["start"].clip(*span) for span in spans)
    assert set(rows["status"][overlaps == 0]) == {"no_speech"}
    assert set(rows["status"][overlaps > 1]) == {"ok"}
    assert rows["prediction"].notna().equals(rows["status"] == "ok")


def test_each_channel_of_a_call_is_heard_apart(tmp_path):
    samples, spans = joined()
    delay = np.zeros(RATE)
    call = np.column_stack([np.append(samples, delay), np.append(delay, samples / 2)])
    path = write_audio(tmp_path / "call.flac", call)
    rows = tonebench.predict(path, by_loudness, channels=True, out=tmp_path / "call.TextGrid")
    first, second = (part for _, part in rows.groupby("channel"))
    assert_finds(first, spans)
    assert_finds(second, spans + 1)
    np.testing.assert_allclose(second["p_angry"], first["p_angry"] / 2, rtol=0.1)
    grid = textgrid.openTextgrid(tmp_path / "call.TextGrid", includeEmptyIntervals=False)
    assert [(tier.name, len(tier)) for tier in grid.tiers] == [("emotion 1", 4), ("emotion 2", 4)]


def test_a_video_has_the_timeline_of_its_sound(tmp_path):
    samples, spans = joined(clips=2)
    frames = np.zeros((round(len(samples) / RATE * 5), 32, 32, 3), np.uint8)
    write_video(tmp_path / "talk.mp4", frames, samples, fps=5, codecs=("libx264", "aac"))
    assert_finds(tonebench.predict(tmp_path, by_loudness, timeline=True), spans)


def test_times_in_a_segment_are_those_of_its_file(recording):
    spans = joined()[1]
    segment = pd.DataFrame({"path": [recording], "start": spans[2, 0] - 1, "end": spans[3, 1] + 1})
    rows = tonebench.predict(segment, by_loudness, timeline=True)
    assert_finds(rows, spans[2:])
    whole = tonebench.predict(recording, by_loudness, timeline=True)
    np.testing.assert_allclose(rows["p_angry"], whole["p_angry"][2:], rtol=0.1)


def test_audacity_and_praat_get_each_stretch_and_are_never_overwritten(recording, tmp_path):
    out = [tmp_path / "{id}.txt", tmp_path / "{id}.TextGrid"]
    rows = tonebench.predict(recording, by_loudness, timeline=True, out=out)
    expected = rows[["start", "end", "prediction"]].to_numpy().tolist()
    labels = pd.read_csv(tmp_path / "talk.txt", sep="\t", header=None)
    assert labels.to_numpy().tolist() == expected
    grid = textgrid.openTextgrid(tmp_path / "talk.TextGrid", includeEmptyIntervals=False)
    assert [list(interval) for interval in grid.getTier("emotion").entries] == expected
    with pytest.raises(InputError, match="corrected by hand"):
        tonebench.predict(recording, by_loudness, timeline=True, out=out)


def test_overlapping_windows_make_a_valid_tier(recording, tmp_path):
    out = tmp_path / "windows.TextGrid"
    rows = tonebench.predict(recording, by_loudness, window=3, hop=0.5, out=out)
    [tier] = textgrid.openTextgrid(out, includeEmptyIntervals=False).tiers
    assert [interval.label for interval in tier.entries] == list(rows["prediction"].dropna())


def test_the_figure_shows_the_chosen_seconds_of_the_chosen_recording(recording, tmp_path):
    write_audio(tmp_path / "other.wav", joined(clips=2)[0])
    rows = tonebench.predict(tmp_path, by_loudness, timeline=True)
    with pytest.raises(InputError, match="Choose the recording"):
        tonebench.plot.timeline(rows)
    axes = tonebench.plot.timeline(rows, "talk", start=2, end=6)
    assert axes.get_xlim() == pytest.approx((2, 6), abs=0.05)
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["angry", "sad"]
    pyplot.close(axes.figure)


def test_the_page_names_the_training_and_reopens(saved_probe, recording, tmp_path, browser):
    hostile = recording.rename(tmp_path / "<img src=x> $a_{$.wav")
    result = run_steps("predict", audio=[str(hostile)], system=str(saved_probe))
    result.save(tmp_path / "run")
    page = open_offline(browser, tmp_path / "run" / "report.html")
    text = page.inner_text("body")
    assert "trained on 216 clips of demo, with the classes angry, " in text
    assert "% UAR (95% interval" in text
    assert "<img src=x>" in text
    assert page.get_by_alt_text("The waveform of").count() == 1
    for path in (tmp_path / "run").iterdir():
        assert str(tmp_path) not in path.read_text()
    reopened = tonebench.reopen(tmp_path / "run")
    assert list(reopened.predictions["prediction"]) == list(result.predictions["prediction"])
    assert reopened.methods() == result.methods()
