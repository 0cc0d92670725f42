"""Intervals and tests of bounded, skewed scores, and what a run says where it has none."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.skewed import JUDGE_SCORE
from tests.protocols.multidialog.helpers import graded, table
from tests.support import headline, messages
from tonebench.evaluation.measures import compare_gaps, paired_gaps, score_gaps, score_measure

MARKS = st.lists(st.tuples(st.integers(0, 10), st.integers(0, 10), st.integers(0, 9)), min_size=1)


def marked(marks, groups=None):
    rows = pd.DataFrame({"id": range(len(marks)), "value": np.array(marks, float)})
    return rows.assign(group=rows["id"] if groups is None else groups)


@pytest.mark.parametrize("marks", [[9, 10] * 10, [10] * 20])
def test_twenty_high_marks_leave_room_for_one_failure_in_eight(marks):
    # Twenty items miss such failures 7% of the time.
    score = score_measure(marked(marks), JUDGE_SCORE)
    assert 0.8 * np.mean(marks) < score["low"] < 7 / 8 * np.mean(marks)


def test_half_a_mark_on_twenty_high_marks_is_no_win_and_no_sure_loss():
    both = paired_gaps(marked([9, 10] * 10), marked([9] * 20))
    assert not compare_gaps(both, JUDGE_SCORE, tests=1)["significant"]
    assert score_gaps(both, JUDGE_SCORE)["low"] < 0


def test_half_a_mark_on_two_hundred_high_marks_is_a_win():
    both = paired_gaps(marked([9, 10] * 100), marked([9] * 200))
    assert compare_gaps(both, JUDGE_SCORE, tests=1)["significant"]
    assert score_gaps(both, JUDGE_SCORE)["low"] > 0


@given(MARKS, st.integers(1, 10))
def test_intervals_hold_their_value_mirror_with_the_scale_and_agree_with_p(rows, tests):
    first, second, groups = map(np.array, zip(*rows, strict=True))
    score = score_measure(marked(first, groups), JUDGE_SCORE)
    mirrored = score_measure(marked(10 - first, groups), JUDGE_SCORE)
    assert np.isnan(score["low"]) or 0 <= score["low"] <= score["value"] <= score["high"] <= 10
    assert score["low"] == pytest.approx(10 - mirrored["high"], nan_ok=True)

    both = paired_gaps(marked(first, groups), marked(second, groups))
    gap = compare_gaps(both, JUDGE_SCORE, tests)
    assert gap["significant"] == (gap["low"] > 0 or gap["high"] < 0)


def test_nearly_perfect_word_overlap_leaves_room_for_a_failed_reply():
    texts = [f"we saw {n} of them over there by the old mill" for n in range(20)]
    replies = table(text=[text + " too" * (n % 2) for n, text in enumerate(texts)])
    f1 = headline(graded(table(text=texts), replies).scores, "f1").loc["replies"]
    assert f1["low"] < 0.9 * f1["value"]


def test_a_score_that_never_varies_has_no_interval_and_the_run_says_why():
    references = table(text=[f"red {'abcdef'[n]}x" for n in range(6)])
    result = graded(references, table(text=["red wine"] * 6))
    assert np.isnan(headline(result.scores, "f1").loc["replies", "low"])
    assert "differ in that score" in messages(result, "no_interval")
    assert "There is no interval for" in str(result)


def test_one_dialogue_has_no_interval_and_the_run_says_why():
    result = graded(table(text=["a b", "c d"], dialogue=[1, 1]), table(text=["a b", "c"]))
    assert result.scores["low"].isna().all()
    assert "Only one dialogue" in messages(result, "no_interval")
