import sys

import numpy as np
import pytest

import tonebench
from tests.support import headline, messages, run_command, values
from tonebench import InputError

LOUDEST = """
import numpy as np

calls = []

def hertz(samples):
    assert samples.dtype == np.float32 and samples.ndim == 1
    return np.abs(np.fft.rfft(samples)).argmax() * 16000 / len(samples)

def label(samples):
    calls.append(1)
    return "ANG" if hertz(samples) < 190 else "sadness"

def versioned(samples):
    return label(samples)

versioned.version = "1"
"""


def is_low(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * 16000 / len(samples) < 190


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(LOUDEST)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("mine", None)


def test_a_function_in_the_current_folder_runs_from_the_command_line(clips, mine, tmp_path):
    clips.to_csv("clips.csv", index=False)
    done = run_command("evaluate", "clips.csv", "-m", "python:mine.label", "--out", "run")
    assert done.returncode == 0, done.stderr
    result = tonebench.reopen(tmp_path / "run")
    score = headline(result.scores).loc["python:mine.label"]
    assert (score["value"], score["exposure"]) == (1, "undeclared")
    assert "unseen" not in done.stdout and "ridge" not in result.methods()


def test_replies_are_cached_only_under_a_declared_version(clips, mine, fresh_cache):
    def calls(system):
        result = tonebench.evaluate(clips, system)
        assert values(result)["uar"] == 1
        return next(iter(result._record.provenance["systems"].values()))["called"]

    assert [calls("python:mine.label"), calls("python:mine.label")] == [24, 24]
    assert [calls("python:mine.versioned"), calls("other=python:mine.versioned")] == [24, 0]
    sys.modules["mine"].versioned.version = "2"
    assert calls("python:mine.versioned") == 24


def test_two_closures_with_one_version_do_not_share_replies(clips):
    def always(label):
        def answer(_):
            return label

        answer.version = 1
        return answer

    rows = tonebench.evaluate(clips, {"a": always("angry"), "b": always("sad")}).predictions
    assert rows.groupby("system")["prediction"].unique().map(list).tolist() == [["angry"], ["sad"]]


@pytest.mark.parametrize(
    "reply",
    [
        lambda low: {"Sad": 0.2 if low else 0.8, "anger": 0.8 if low else 0.2},
        lambda low: [
            {"label": "ang" if low else "sad", "score": 0.8},
            {"label": "sad" if low else "ang", "score": np.float32(0.2)},
        ],
    ],
)
def test_probabilities_are_matched_by_name(clips, reply):
    scores = values(tonebench.evaluate(clips, lambda samples: reply(is_low(samples))))
    assert (scores["uar"], scores["brier"]) == pytest.approx((1, 0.08))


def test_a_system_that_is_not_retrained_gets_the_interval_of_a_fixed_one(clips):
    clips.loc[[0, 1, 2, 9], "label"] = ["sad", "sad", "angry", "sad"]
    live = tonebench.evaluate(clips, lambda samples: "angry" if is_low(samples) else "sad")
    offline = tonebench.score(live.predictions[["id", "prediction"]], clips)
    assert headline(live.scores)["low"].iloc[0] == headline(offline.scores)["low"].iloc[0]
    assert "retraining" not in live.methods()


def test_failures_and_strange_answers_are_counted_as_wrong(clips):
    replies = iter([None, OSError("/home/me/secret/x.bin is gone"), {"sad": np.nan}, "calm"])

    def flaky(samples):
        if isinstance(reply := next(replies, "angry" if is_low(samples) else "sad"), Exception):
            raise reply
        return reply

    result = tonebench.evaluate(clips, flaky)
    assert values(result)["accuracy"] == 20 / 24
    assert result.predictions["status"].value_counts().to_dict() == {
        "ok": 21,
        "failed": 2,
        "missing": 1,
    }
    assert "OSError: x.bin is gone" in messages(result, "system_failed")
    assert "'calm' (1)" in messages(result, "unknown_class")
    assert "3 of 24" in messages(result, "missing_predictions")


def test_logits_give_an_answer_and_no_calibration(clips):
    result = tonebench.evaluate(clips, lambda s: {"angry": 3.0 * is_low(s) - 1, "sad": 0.5})
    assert values(result)["uar"] == 1 and "ece" not in values(result)
    assert "do not add up" in messages(result, "not_probabilities")


@pytest.mark.parametrize(
    ("system", "cause"),
    [
        (lambda _: 1 / 0, "first 10 clips.*ZeroDivisionError"),
        (lambda _: 0, r"\+legend="),
        (lambda _: np.array([0.5, 0.5]), r"\+legend="),
        (lambda _: "cat", "None of the answers"),
        (lambda _: ("sad", 0.9), "must return a label"),
        (lambda _: {"joy": 0.5, "happy": 0.5}, "two outputs for one class"),
        ("python:mine.lable", "Did you mean 'label'"),
        ("python:absent.label", "current folder"),
        ("python:label", "python:module.function"),
        ("python:mine.label+legnd=a", "Did you mean 'legend'"),
    ],
)
def test_a_function_that_cannot_be_scored_is_refused(clips, mine, system, cause):
    with pytest.raises(InputError, match=cause):
        tonebench.evaluate(clips, [system])


def test_a_function_is_ranked_beside_a_probe_under_its_declared_exposure(clips, mine):
    from tonebench.protocols import leaderboard

    data = leaderboard.load(clips, audio=True)
    answers = leaderboard.predict(["acoustic", "python:mine.label+exposure=zero-shot"], data)
    scores = headline(leaderboard.score(leaderboard.align(data, answers)))
    assert scores["exposure"].tolist() == ["in-distribution", "zero-shot"]
