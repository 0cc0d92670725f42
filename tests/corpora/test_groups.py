"""Speakers and dialogues that are spelt in several ways, or are not known."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tonebench
from tests.support import (
    findings,
    headline,
    make_clips,
    make_labels,
    make_predictions,
    messages,
    run_steps,
)
from tonebench import InputError
from tonebench.corpora.audit import audit_corpus, overlap_between

SPELLINGS = ["{}", "{}.0", "0{}", " {}"]


def run_audit(clips, split="speakers:3"):
    return audit_corpus(tonebench.load(clips), split)


def respelt(names, forms=SPELLINGS):
    return [forms[row % len(forms)].format(name[1:]) for row, name in enumerate(names)]


@given(st.lists(st.tuples(st.integers(0, 120), st.sampled_from(SPELLINGS)), min_size=1))
def test_numbers_are_one_speaker_exactly_if_they_are_equal(cells):
    numbers = [number for number, _ in cells]
    table = pd.DataFrame({"speaker": [form.format(number) for number, form in cells]})
    table = table.assign(id=[f"c{row:03}" for row in table.index], label="sad")
    speakers = tonebench.load(table.assign(path=table["id"] + ".wav")).clips["speaker"]
    assert pd.factorize(speakers)[0].tolist() == pd.factorize(pd.Series(numbers))[0].tolist()


@pytest.mark.parametrize("forms", [SPELLINGS, ["spk_{}", "spk_{}.0"], ["{}", "{},0"]])
def test_no_spelling_puts_a_speaker_on_both_sides(clips, forms):
    audit = run_audit(clips.assign(speaker=respelt(clips["speaker"], forms)))
    for fold in audit.split.folds:
        assert {clip[:2] for clip in fold.train}.isdisjoint(clip[:2] for clip in fold.test)
    assert audit.clips["speaker"].nunique() == 6
    assert findings(audit, "spellings_joined")


def test_decimals_that_are_not_zero_name_other_speakers(clips):
    names = dict(zip(clips["speaker"].unique(), ["3", "3.1", "3.10", "30", "31", "0"], strict=True))
    assert run_audit(clips.replace({"speaker": names})).clips["speaker"].nunique() == 6


@pytest.mark.parametrize("unit", ["speaker", "dialogue"])
@pytest.mark.parametrize(("first", "second"), [("03", "3"), ("3", "3.0"), ("Ann", "ann")])
def test_a_spelling_hides_no_overlap_between_two_tables(clips, unit, first, second):
    clips = clips.drop(columns="speaker")
    one = run_audit(clips[:4].assign(**{unit: first}), None)
    other = run_audit(clips[4:8].assign(**{unit: second}), None)
    assert f"{unit}_overlap" in [finding.kind for finding in overlap_between(one, other)]


def test_unknown_speakers_of_two_tables_are_no_overlap(clips):
    one, other = (run_audit(part.assign(speaker="NA"), None) for part in (clips[:4], clips[4:8]))
    assert [finding.kind for finding in overlap_between(one, other)] == ["overlap_checked"]


def test_fold_numbers_may_be_written_as_pandas_writes_them(clips):
    audit = run_audit(clips.assign(split=respelt(clips["speaker"], ["{}", "{}.0"])), "column")
    assert len(audit.split.folds) == 6


def test_a_dialogue_of_references_is_one_group_in_any_spelling():
    items = pd.DataFrame({"id": list("abcdef"), "dialogue": ["1", "1.0", "2", "02", "", ""]})
    result = run_steps("emova", references=items, replies=items[["id"]].assign(text="Yes"))
    assert headline(result.scores, "parse_rate")["groups"].item() == 4
    assert "one dialogue" in messages(result, "spellings_joined")


@pytest.mark.parametrize("mark", ["Unknown", "NA", "n/a", "?", "-1", "nan", "unknown speaker"])
def test_speaker_folds_neither_train_nor_test_on_an_unknown_speaker(clips, mark):
    is_unknown = clips["id"].str.endswith("1")
    audit = run_audit(clips.assign(speaker=clips["speaker"].mask(is_unknown, mark)))
    for fold in audit.split.folds:
        assert fold.train | fold.test == set(clips["id"][~is_unknown])
    [finding] = findings(audit, "unknown_speakers_left_out")
    assert (finding.severity, set(finding.clips)) == ("warning", set(clips["id"][is_unknown]))
    assert not findings(audit, "speakers_partly_unknown")


def test_the_score_is_that_of_the_named_speakers_alone(tmp_path):
    clips = make_clips(tmp_path, takes=4)
    is_unknown = clips["id"].str.endswith(("1", "3"))
    marked = clips.assign(speaker=clips["speaker"].mask(is_unknown, "Unknown"))
    found, expected = (
        tonebench.evaluate(table, "acoustic", split="speakers:3")
        for table in (marked, clips[~is_unknown])
    )
    pd.testing.assert_frame_equal(found.predictions, expected.predictions)
    assert "neither trained nor tested" in found.to_latex()


def test_a_given_split_is_kept_and_said_not_to_be_speaker_independent(clips):
    clips["split"] = clips["speaker"].isin(["s0", "s1"]).map({True: "test", False: "train"})
    clips["speaker"] = clips["speaker"].replace("s5", "Unknown")
    result = tonebench.evaluate(clips, "acoustic", split="column")
    assert "not speaker-independent" in messages(result, "speakers_partly_unknown")
    assert "unseen" not in repr(result)
    assert "No speaker is in both" not in result._repr_html_()


def test_scored_predictions_say_so_too():
    labels = make_labels().replace({"speaker": {"s0": "NA"}})
    result = tonebench.score(make_predictions(labels), labels)
    assert "not speaker-independent" in messages(result, "speakers_partly_unknown")


def test_speaker_folds_need_a_named_speaker(clips):
    with pytest.raises(InputError, match=r"Every speaker .* is 'Unknown'"):
        run_audit(clips.assign(speaker="Unknown"))
