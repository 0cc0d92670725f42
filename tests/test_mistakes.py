"""Error analysis: predictions beside their clips, mistakes, listening, and readable comparisons."""

import base64
import io
import json
import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import tonebench
from tests.support import FIXTURES, make_clips, make_labels, make_predictions, tone, write_audio
from tonebench import InputError
from tonebench.evaluation.selection import select_rows
from tonebench.records import Record


def pitch(samples):
    return np.abs(np.fft.rfft(samples, 16_000)).argmax()


def always_sad(samples):
    """Wrong on every angry clip, and the surer the higher its pitch."""
    sad = 0.5 + pitch(samples) / 1000
    return {"sad": sad, "angry": 1 - sad}


def right(samples):
    return "angry" if pitch(samples) < 200 else "sad"


def played(block):
    encoded = re.findall(r"audio/mpeg;base64,([^\"]+)", block.html)
    return [soundfile.read(io.BytesIO(base64.b64decode(text)))[0] for text in encoded]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    clips = make_clips(tmp_path_factory.mktemp("calls"))
    own = {"text": "<b>" + clips["id"], "fold": "mine", "p_value": "0.5"}
    return clips.assign(sex=["female", "male"] * 12, **own).sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def result(table):
    return tonebench.evaluate(table, {"sad": always_sad, "right": right})


@pytest.fixture(scope="module")
def reopened(result, tmp_path_factory):
    return tonebench.reopen(result.save(tmp_path_factory.mktemp("runs") / "run"))


def test_predictions_get_their_own_clips_columns(result, table):
    rows = result.predictions_with_clips()
    pd.testing.assert_frame_equal(rows[result.predictions.columns], result.predictions)
    for column in ("path", "text", "sex", "speaker"):
        assert rows[column].tolist() == table.set_index("id")[column][rows["id"]].tolist()
    assert (set(rows["clip_fold"]), set(rows["clip_p_value"])) == ({"mine"}, {"0.5"})
    assert not {"fold", "p_value", "audio_hash"} & set(rows)


def test_mistakes_are_the_wrong_rows_with_the_most_confident_first(result):
    mistakes = result.mistakes("sad")
    assert mistakes["id"].tolist() == [f"s{s}_0_{t}" for s in range(5, -1, -1) for t in (1, 0)]
    assert mistakes["confidence"].tolist() == mistakes["p_sad"].tolist()
    assert (mistakes["text"] == "<b>" + mistakes["id"]).all()
    pd.testing.assert_frame_equal(result.mistakes(), mistakes)

    none = result.mistakes("right")
    assert none.empty
    assert list(none) == list(mistakes)
    assert "no mistakes" in result.listen("right").html
    with pytest.raises(InputError, match="Did you mean 'right'"):
        result.mistakes("rigth")


def test_a_saved_run_holds_no_clips_and_takes_its_corpus_again(result, reopened, table, capsys):
    stored = b"".join(file.read_bytes() for file in reopened.folder.iterdir())
    assert table["path"][0].encode() not in stored
    with pytest.raises(InputError, match="Pass it as `corpus`"):
        reopened.predictions_with_clips()
    with pytest.raises(InputError, match="Pass it as `corpus`"):
        reopened.listen("sad")
    assert "path" not in reopened.mistakes("sad")
    assert "Pass it as `corpus`" in capsys.readouterr().err

    mistakes = reopened.mistakes("sad", corpus=table)
    pd.testing.assert_frame_equal(mistakes, result.mistakes("sad"), check_dtype=False)
    assert len(played(reopened.listen(mistakes, most=2))) == 2


def test_a_corpus_with_other_ids_or_labels_is_refused(reopened, table):
    with pytest.raises(InputError, match=r"lacks 1 of 24 tested clips \(s0_0_0\)"):
        reopened.mistakes("sad", corpus=table.drop(index=0))
    relabelled = table.assign(label=table["label"].mask(table["id"] == "s1_0_0", "sad"))
    with pytest.raises(InputError, match="s1_0_0 is 'sad' there, and was scored as 'angry'"):
        reopened.predictions_with_clips(relabelled)


def test_a_run_on_the_demo_finds_its_clips_by_name():
    result = tonebench.reopen(FIXTURES / "released" / "runs" / "holdout")
    assert len(played(result.listen(most=1))) == 1


def test_runs_without_rows_say_why(result):
    saved = replace(
        result._record, parameters={"aggregates_only": True}, predictions=pd.DataFrame()
    )
    with pytest.raises(InputError, match="aggregates_only"):
        tonebench.Result(saved).mistakes("sad")
    with pytest.raises(InputError, match="`measures`"):
        tonebench.reopen(FIXTURES / "emova-format-1").predictions_with_clips()


def test_listening_plays_the_rows_in_order_and_keeps_text_as_text(result):
    block = result.listen("sad", most=3)
    assert [pitch(samples) for samples in played(block)] == pytest.approx([146, 145, 143], abs=0.5)
    assert "Labelled angry, predicted sad with 64.6% confidence" in block.html
    assert "&lt;b&gt;s5_0_1" in block.html
    assert "first 3 of 12" in block.html
    again = result.listen(result.mistakes("sad"), most=3)
    assert again.html == block.html
    assert "with 63.0% confidence" in result.listen(result.predictions.query("id == 's0_0_0'")).html
    with pytest.raises(InputError, match="no column system"):
        result.listen(result.predictions.drop(columns="system"))
    with pytest.raises(InputError, match="from 1 to 100"):
        result.listen("sad", most=0)


def test_listening_plays_only_the_clips_part_of_its_file(tmp_path):
    path = write_audio(tmp_path / "call.wav", np.concatenate([tone(150, 1), tone(400, 1)]))
    clips = pd.DataFrame({"id": ["a", "b"], "label": ["angry", "sad"], "path": str(path)})
    clips = clips.assign(start=[0, 1], end=[1, 2])
    result = tonebench.score(pd.Series("angry", ["a", "b"]), clips)
    [samples] = played(result.listen(corpus=clips))
    assert (pitch(samples), len(samples)) == (400, pytest.approx(16_000, abs=2000))
    path.unlink()
    with pytest.raises(InputError, match="no audio file that is here"):
        result.listen(corpus=clips[["id", "label"]])


def test_corpora_that_share_ids_keep_their_own_columns():
    first = make_labels().assign(note="first")
    second = first.assign(note="second", label=first["label"][::-1].to_numpy())
    answers = {f"mine@{name}": make_predictions(first) for name in "ab"}
    result = tonebench.score(answers, {"a": first, "b": second})
    rows = result.mistakes("mine", corpus={"a": first, "b": second})
    assert set(zip(rows["corpus"], rows["note"], strict=True)) == {("a", "first"), ("b", "second")}
    assert set(result.mistakes("mine", corpus=second)["corpus"]) == {"b"}
    assert set(result.mistakes("mine", corpus="a")["corpus"]) == {"a"}
    with pytest.raises(InputError, match="label differs"):
        result.mistakes("mine", corpus={"a": second})


def test_a_holdout_of_several_corpora_holds_the_clips_of_each(table):
    other = table.assign(text="other " + table["id"])
    both = tonebench.evaluate({"a": table, "b": other}, {"sad": always_sad})
    rows = both.mistakes("sad")
    assert rows["corpus"].value_counts().to_dict() == {"a": 12, "b": 12}
    assert (rows["text"] == rows["corpus"].map({"a": "<b>", "b": "other "}) + rows["id"]).all()


def test_a_scheme_is_applied_before_labels_are_checked_and_no_answer_comes_last():
    labels = make_labels().assign(note="x")
    scheme = {"classes": {"low": ["sad", "neutral"], "high": ["angry"]}}
    result = tonebench.score(make_predictions(labels, skill=0.5)[1:], labels, scheme=scheme)
    mistakes = result.mistakes(corpus=labels)
    assert set(mistakes["label"]) == {"low", "high"}
    assert mistakes.iloc[-1][["id", "status", "note"]].tolist() == ["000", "missing", "x"]
    accuracy = result.table("accuracy").iloc[0, 0]
    assert len(mistakes) == round((1 - accuracy) * len(result.predictions))


def test_a_wrong_set_of_labels_is_a_mistake_without_a_confidence():
    labels = pd.DataFrame({"id": list("abc"), "label": ["sad|angry", "sad", "angry"], "n": "1"})
    result = tonebench.score(pd.Series(["angry|sad", "sad|angry", "angry"], list("abc")), labels)
    mistakes = result.mistakes(corpus=labels)
    assert mistakes["id"].tolist() == ["b"]
    assert mistakes["confidence"].isna().all()
    with pytest.raises(InputError, match="label differs"):
        result.mistakes(corpus=labels.assign(label=["sad|angry", "sad|angry", "angry"]))


def test_one_name_for_different_files_keeps_no_clips(result):
    record = result._record
    assert list((record + record).clips) == ["table"]
    moved = replace(record, clips={"table": record.clips["table"].assign(path="/other.wav")})
    assert not (record + moved).clips


KEYS = st.tuples(
    st.sampled_from("ab"),
    st.sampled_from("xy"),
    st.sampled_from([None, "x", "y"]),
    st.sampled_from(["none", "noise:0"]),
    st.sampled_from([None, "classes:shared"]),
)


@settings(max_examples=20)
@given(st.lists(KEYS, min_size=1, max_size=8, unique=True))
def test_evaluations_are_never_pooled_and_the_plain_one_is_chosen(keys):
    table = pd.DataFrame(keys, columns=["system", "corpus", "trained_on", "condition", "slice"])
    is_plain = table["trained_on"].isna() & table["condition"].eq("none") & table["slice"].isna()
    pairs = set(zip(table["system"], table["corpus"], strict=True))
    try:
        chosen = select_rows(Record(provenance={"corpora": {}}), table)
    except InputError:
        assert is_plain.sum() < len(pairs)
        return
    assert sorted(zip(chosen["system"], chosen["corpus"], strict=True)) == sorted(pairs)
    assert set(table.index[is_plain]) <= set(chosen.index)


def test_versus_reads_as_text_and_still_works_as_a_dict(result):
    comparisons = result.comparisons
    [name] = {"sad", "right"} - set(comparisons["system"])
    for shown in (comparisons.to_string(), comparisons._repr_html_(), comparisons.to_csv()):
        assert "{'system'" not in shown
    assert len(comparisons.query("versus == @name")) == len(comparisons) == 3
    assert comparisons.query("versus != @name").empty
    assert comparisons.groupby("versus").size()[name] == 3

    versus = comparisons["versus"][0]
    assert isinstance(versus, dict)
    assert versus == {"system": name} == json.loads(json.dumps(versus))
    assert pickle.loads(pickle.dumps(versus)) == versus
    assert comparisons["versus"].str["system"].tolist() == [name] * 3
    assert pd.json_normalize(comparisons["versus"])["system"].tolist() == [name] * 3
    assert json.loads(comparisons.to_json(orient="records"))[0]["versus"] == {"system": name}
