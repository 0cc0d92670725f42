"""Intervals, tests and findings where a few speakers or dialogues hold most of the data."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tonebench
from tests.protocols.multidialog.helpers import graded, table
from tests.support import headline, messages

DOMINANT = np.array([720, *[20] * 9])


def labels_of(sizes):
    speakers = np.repeat(np.arange(len(sizes)), sizes)
    rows = np.arange(len(speakers))
    labels = np.array(["angry", "sad"])[rows % 2]
    return pd.DataFrame({"id": rows, "speaker": speakers, "label": labels})


def answers(labels, accuracies):
    """Each speaker's first clips are right, up to that speaker's accuracy."""
    by_speaker = labels.groupby("speaker")["id"]
    is_right = by_speaker.rank(pct=True) <= np.array(accuracies)[labels["speaker"]] + 1e-9
    other = labels["label"].map({"angry": "sad", "sad": "angry"})
    return labels[["id"]].assign(prediction=labels["label"].where(is_right, other))


def jackknife_error(values, sizes):
    without = ((values * sizes).sum() - values * sizes) / (sizes.sum() - sizes)
    return np.sqrt((len(sizes) - 1) * without.var())


def test_one_dominant_speaker_leaves_two_degrees_of_freedom_and_is_reported():
    accuracies = np.array([0.7, 0.5, 0.6, 0.7, 0.8, 0.5, 0.6, 0.7, 0.8, 0.6])
    labels = labels_of(DOMINANT)
    result = tonebench.score(answers(labels, accuracies), labels)
    uar = headline(result.scores).iloc[0]
    margin = stats.t.ppf(0.975, 2) * jackknife_error(accuracies, DOMINANT)
    assert uar["value"] - uar["low"] == pytest.approx(margin)
    assert "One speaker has 80% of the test clips" in messages(result, "unequal_groups")
    assert "count as about 1.6" in str(result)


def test_speakers_of_similar_size_are_not_reported():
    labels = labels_of([20, 40, 60, 30])
    result = tonebench.score(answers(labels, [0.5, 0.6, 0.7, 0.8]), labels)
    assert not messages(result, "unequal_groups")


def test_a_lead_on_two_large_speakers_among_many_small_ones_is_no_win():
    labels = labels_of([400, 400, *[4] * 20])
    first = answers(labels, [0.8, 0.75, *[0.5, 0.75] * 10])
    second = answers(labels, [0.7, 0.7, *[0.75, 0.5] * 10])
    result = tonebench.score({"first": first, "second": second}, labels)
    assert not result.comparisons["significant"].any()


def test_a_class_has_the_degrees_of_freedom_of_the_speakers_who_have_it():
    labels = labels_of([200] * 12)
    labels.loc[labels["speaker"] >= 3, "label"] = "sad"
    accuracies = [0.5, 0.6, 0.7, *[0.9] * 9]
    scores = tonebench.score(answers(labels, accuracies), labels).scores
    recall = scores[(scores["metric"] == "recall") & (scores["class"] == "angry")].iloc[0]
    error = jackknife_error(np.array(accuracies), np.array([100] * 3 + [0] * 9))
    assert recall["high"] - recall["value"] == pytest.approx(stats.t.ppf(0.975, 2) * error)


def test_a_few_very_poor_speakers_lengthen_the_lower_end():
    labels = labels_of([100] * 24)
    scores = tonebench.score(answers(labels, [0.2, 0.3, *[0.84, 0.88] * 11]), labels).scores
    uar = headline(scores).iloc[0]
    assert uar["value"] - uar["low"] > 1.2 * (uar["high"] - uar["value"])


def test_one_dominant_dialogue_is_reported():
    dialogues = [0] * 40 + [1, 2, 3, 4, 5]
    references = table(text=[f"we saw {n} of them" for n in range(45)], dialogue=dialogues)
    replies = table(text=[f"we saw {n % 7}" for n in range(45)])
    assert "One dialogue has 89%" in messages(graded(references, replies), "unequal_groups")
