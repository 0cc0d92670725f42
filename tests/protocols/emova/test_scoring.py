"""Styles that cannot match, and what a recogniser hears in the replies."""

import numpy as np
import pandas as pd
import pytest

from tests.support import CLASSES, messages, run_steps, tone, values, write_audio

ITEMS = pd.DataFrame({"id": [f"q{number:02}" for number in range(48)], "emotion": CLASSES * 12})


def by_length(samples):
    return CLASSES[round(len(samples) / 1600) - 3]


@pytest.fixture
def saying(tmp_path):
    """Replies that request some emotions, and sound like others to `by_length`."""
    files = {
        name: str(write_audio(tmp_path / f"{name}.wav", tone(seconds=0.3 + 0.1 * number)))
        for number, name in enumerate(CLASSES)
    }

    def replies(heard, requested=ITEMS["emotion"]):
        return ITEMS.assign(emotion=requested, audio=[files[name] for name in heard])

    return replies


def graded(replies, references=ITEMS, **parameters):
    return run_steps("emova", references=references, replies=replies, **parameters)


@pytest.mark.parametrize(
    ("style", "numbers", "words"),
    [("emotion", [0, 1, 2, 3], CLASSES), ("pitch", [1, 2], ["low", "high"])],
)
def test_numbered_styles_are_not_scored_against_words(style, numbers, words):
    items = ITEMS[["id"]]
    references = items.assign(**{style: np.resize(numbers, 48)})
    result = graded(items.assign(**{style: np.resize(words, 48)}), references)
    assert f"{style}_matched" not in values(result)
    assert f"{style} is not scored for 48 items" in messages(result, "unscored")
    assert values(graded(references, references))[f"{style}_matched"] == 1


def test_a_misspelt_reference_counts_against_no_system():
    result = graded(ITEMS, ITEMS.replace("happy", "hapy"))
    assert values(result)["emotion_matched"] == 1
    assert "'hapy'" in messages(result, "unscored")


def test_a_collapsed_recogniser_is_flagged_above_the_scores(saying):
    result = graded(saying(["angry"] * 47 + ["sad"]), recognizer=by_length)
    assert "says angry for 47 of the 48 replies" in messages(result, "recogniser_collapsed")
    assert "do not rely on the emotion score" in " ".join(repr(result).split())


def test_replies_that_are_meant_to_be_alike_are_no_collapse(saying):
    emotions = ["neutral"] * 44 + ["sad"] * 4
    result = graded(saying(emotions, emotions), recognizer=by_length)
    assert values(result)["emotion_control"] == 1
    assert not messages(result, "recogniser_collapsed")


@pytest.mark.parametrize("shift", [0, 1], ids=["same requests", "own requests"])
def test_control_is_compared_between_systems(saying, shift):
    requested = np.roll(ITEMS["emotion"], shift)
    half_wrong = np.where(ITEMS.index < 24, requested, np.roll(requested, 1))
    nearly = np.where(ITEMS.index < 47, requested, np.roll(requested, 1))
    replies = {
        "good": saying(ITEMS["emotion"]),
        "poor": saying(half_wrong, requested),
        "nearly": saying(nearly, requested),
    }
    result = graded(replies, recognizer=by_length)
    gaps = result.comparisons.query("metric == 'emotion_control' and system == 'good'")
    assert [versus["system"] for versus in gaps["versus"]] == ["poor", "nearly"]
    assert gaps["difference"].tolist() == pytest.approx([0.5, 1 / 48])
    assert gaps["significant"].tolist() == [True, False]
    assert "good differs from poor" in result.details().html


def test_so_is_control_of_pitch(tmp_path):
    steps = {"low": 0.85, "normal": 1, "high": 1.2}
    files = {p: str(write_audio(tmp_path / f"{p}.wav", tone(150 * s))) for p, s in steps.items()}
    replies = ITEMS[["id"]].assign(pitch=list(steps) * 16)
    result = graded(
        {
            "lively": replies.assign(audio=replies["pitch"].map(files)),
            "flat": replies.assign(audio=files["normal"]),
        }
    )
    [gap] = result.comparisons.query("metric == 'pitch_control'").itertuples()
    assert (gap.difference, gap.significant) == (pytest.approx(2 / 3), True)


def test_half_a_surrogate_pair_in_a_file_of_replies_is_replaced(tmp_path):
    reply = '{"assistant response text": "Fine \\ud83d"}'
    ITEMS[["id"]].assign(pred=reply).to_csv(tmp_path / "mine.csv", index=False)
    result = graded(tmp_path / "mine.csv")
    assert values(result)["parse_rate"] == 1
    assert (result.save(tmp_path / "run") / "report.html").exists()
