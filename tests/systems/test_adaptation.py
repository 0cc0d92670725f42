import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tonebench
from tests.protocols.predict.helpers import joined
from tests.support import headline, make_clips, messages, tone, write_audio
from tonebench.protocols import predict
from tonebench.systems.adaptation import Adaptation


@given(st.integers(0, 1000), st.sampled_from(["corpus", "speaker"]))
def test_adapted_features_do_not_depend_on_the_order_or_on_another_corpus(seed, unit):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(40, 3))
    clips = pd.DataFrame({"corpus": np.repeat(["a", "b"], 20)})
    clips["speaker"] = clips["corpus"] + rng.choice(list("xy"), 40)
    adaptation = Adaptation.fit(unit, rng.normal(size=(9, 3)))
    order = rng.permutation(20)
    alone = adaptation.apply(vectors[order], clips.iloc[order])
    assert alone == pytest.approx(adaptation.apply(vectors, clips)[order])


def test_an_offset_goes_with_many_clips_and_mostly_stays_with_one():
    rng = np.random.default_rng(0)
    adaptation = Adaptation.fit("speaker", rng.normal(size=(1000, 1)))
    clips = pd.DataFrame({"speaker": ["usual"] * 3000 + ["many"] * 300 + ["one"]})
    vectors = rng.normal(size=(3301, 1))
    vectors[3000:] += 2
    vectors[-1] = 2
    adapted = adaptation.apply(vectors, clips)
    assert abs(adapted[3000:-1].mean()) < 0.1
    assert adapted[-1, 0] > 1.2


def test_it_bridges_corpora_and_is_marked_in_every_table(tmp_path):
    corpora = {"low": make_clips(tmp_path / "low", takes=5)}
    corpora["high"] = make_clips(tmp_path / "high", takes=5)
    for row in corpora["high"].itertuples():
        hertz = 240 + row.Index / 4 + 110 * (row.label == "sad")
        write_audio(tmp_path / "high" / "audio" / f"{row.id}.wav", tone(hertz, seed=99 + row.Index))
    systems = {"plain": "acoustic", "mine": "acoustic+adapt=corpus"}
    result = tonebench.evaluate(corpora, systems, split="corpora")
    means = result.table()["mean", "value"]
    assert means["mine"] > means["plain"] + 0.2
    assert "mine standardises" in messages(result, "uses_test_audio")
    for text in (str(result), result.to_latex(), result._repr_html_(), result.details().html):
        assert "mine (adapted)" in text
        assert "plain (adapted)" not in text


def test_speakers_with_few_clips_or_one_emotion_are_named(tmp_path):
    clips = make_clips(tmp_path, takes=10)
    clips = clips.query("not (speaker == 's0' and label == 'angry')").drop(range(24, 36))
    warned = messages(tonebench.evaluate(clips, "acoustic+adapt=speaker"), "adaptation_doubtful")
    assert "(s0) with mostly one emotion" in warned
    assert "(s1) with under 10 clips" in warned


def test_a_saved_system_adapts_in_predict_as_in_evaluate(tmp_path, monkeypatch):
    clips = tonebench.load("demo").clips[["id", "path", "label", "speaker"]]
    is_test = clips["speaker"].isin(["v01", "v02"])
    clips["split"] = np.where(is_test, "test", "train")
    name = "mfcc+adapt=speaker"
    result = tonebench.evaluate(clips, name, split="column")
    assert headline(result.scores)["value"].item() > 0.5
    saved = tonebench.train(clips, name, tmp_path / "saved", split="column")

    monkeypatch.setattr(predict.steps, "_CLIPS_AT_ONCE", 7)
    rows = tonebench.predict(clips[is_test], saved).set_index("id")
    expected = result.predictions.set_index("id")["p_sad"][rows.index]
    assert rows["p_sad"].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-5)
    together = predict.run(clips[is_test]["path"], predict.open_system(saved))
    assert "no speaker column" in str(together)
    assert together.rows["p_sad"].to_numpy() != pytest.approx(expected.to_numpy(), abs=1e-5)

    recording = joined()[0], 16_000
    whole = tonebench.predict(recording, saved, timeline=True)
    monkeypatch.setattr(predict.timeline, "_BATCH_SECONDS", 0.1)
    pd.testing.assert_frame_equal(whole, tonebench.predict(recording, saved, timeline=True))


def test_another_unit_is_refused():
    with pytest.raises(tonebench.InputError, match=r"\+adapt=corpus or"):
        tonebench.evaluate("demo", "acoustic+adapt=room")
