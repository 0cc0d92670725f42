"""What the comparison reports. How long anything takes is never asserted."""

import pandas as pd

import tonebench
from tests.support import FIXTURES, WHISPER, open_offline, run_steps, save_tiny_model


def test_both_sides_are_timed_and_scored_on_the_same_clips(tmp_path, browser, fresh_cache):
    encoders = [save_tiny_model(tmp_path / name, name) for name in ("whisper", "wav2vec2")]
    result = run_steps("speed", encoders=encoders, asr=WHISPER, asr_clips=2)
    timings = result._record.tables["timings"]
    assert timings["task"].tolist() == ["features", "features", "transcription", "scoring"]
    assert timings["clips"].tolist() == [24, 24, 2, 24]
    assert not list(fresh_cache.glob("*/features")), (
        "the timed cache must start empty, and be its own"
    )
    assert set(result.predictions.groupby(["system", "condition"]).size()) == {24}
    errors = result.scores.query("metric == 'wer'")["value"]
    assert errors.iloc[0] == errors.iloc[1]  # in float32 the two sides do the same sums
    text = open_offline(browser, result.save(tmp_path / "run") / "report.html").inner_text("body")
    assert f"{timings['stock'][0] / timings['ours'][0]:.1f} times as fast" in text
    assert result._record.provenance["machine"]["processor"] in text
    [whole] = pd.read_csv(tmp_path / "run" / "whole_run.csv").to_dict("records")
    assert f"{whole['cold']:.1f} s from the command to the page" in text
    assert pd.read_csv(tmp_path / "run" / "timings.csv")["ours"].gt(0).all()


def test_a_stored_run_of_format_1_opens():
    stored = tonebench.reopen(FIXTURES / "speed-format-1")
    assert "times as fast" in str(stored)
    assert "The limit" in stored.details().html
    assert (
        "−12.5" in stored.details().html
    )  # ours less stock's, which is stored the other way round
