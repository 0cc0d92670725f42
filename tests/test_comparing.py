import shutil
import subprocess
import sys

import pandas as pd
import pytest

import tonebench
from tests.support import FIXTURES, make_labels, make_predictions, messages
from tonebench import InputError
from tonebench.comparing import compare

RELEASED = FIXTURES / "released" / "runs"
STORED = [*sorted(RELEASED.iterdir()), FIXTURES / "run-format-1"]
LABELS = make_labels(speakers=6)
TESTED = ["metric", "difference", "low", "high", "p"]


def scored(skill=1.5, labels=LABELS, name="mine", folds=False, corpus="study", **options):
    predictions = make_predictions(labels, skill, seed=round(10 * skill))
    if folds:
        predictions["fold"] = labels["speaker"].str[1].astype(int) % 3
    return tonebench.score({name: predictions}, {corpus: labels}, **options)


def saved(result, out):
    result._pages = {"report.html": b""}  # drawing one takes a second
    return result.save(out)


@pytest.fixture(scope="module")
def first():
    return scored(2.5, seed=1)


def test_runs_on_the_same_clips_are_tested_as_one_leaderboard_would(tmp_path):
    good = scored(2.5, name="good", folds=True)
    poor = scored(0.5, LABELS, name="poor")
    together = tonebench.score(
        [saved(good, tmp_path / "good"), saved(poor, tmp_path / "poor")], {"study": LABELS}
    )
    comparison = compare(poor, good.folder)
    pd.testing.assert_frame_equal(comparison.comparisons[TESTED], together.comparisons[TESTED])
    assert comparison.ranks[together.ranks.columns].equals(together.ranks)
    assert not messages(comparison, "not_paired")

    without_folds = compare(poor, scored(2.5, name="good")).comparisons
    assert comparison.comparisons["difference"].equals(without_folds["difference"])
    assert (comparison.comparisons["low"] < without_folds["low"]).any()


def test_the_order_of_clips_does_not_matter(first):
    predictions = make_predictions(LABELS, 0.5)
    gaps = [
        compare(first, tonebench.score({"b": predictions}, {"study": labels})).comparisons[TESTED]
        for labels in (LABELS, LABELS[::-1])
    ]
    assert len(gaps[0]) == 3
    pd.testing.assert_frame_equal(*gaps)


def test_equal_names_are_told_apart_by_what_varied(first, tmp_path):
    def systems(*runs):
        comparison = compare(*runs)
        assert set(comparison.predictions["system"]) == set(comparison.scores["system"])
        return list(comparison.scores["system"].unique())

    alike = scored(0.5, seed=1)
    assert systems(first, scored(0.5, seed=2)) == ["mine (seed=1)", "mine (seed=2)"]
    assert systems(first, alike) == ["mine (run 1)", "mine (run 2)"]
    assert systems({"old": first, "new": alike}) == ["mine (old)", "mine (new)"]
    folders = [saved(alike, tmp_path / "a"), saved(alike, tmp_path / "b")]
    assert systems(folders) == ["mine (a)", "mine (b)"]
    assert systems(first, scored(corpus="other")) == ["mine"]
    again = systems(compare(first, alike), first, alike)
    assert len(again) == 4


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"corpus": "other"}, "different corpora (study against other)"),
        ({"labels": LABELS[:60]}, "different clips (72 and 60, with 60 in common)"),
        ({"labels": LABELS.assign(label=LABELS["label"].shift(fill_value="sad"))}, "labels differ"),
        ({"labels": LABELS.replace("s5", "s4")}, "other groups differ on 12 clips"),
        ({"scheme": "four"}, "schemes differ (own against four)"),
    ],
)
def test_runs_that_share_no_clips_get_no_test_and_the_reason(first, options, reason):
    comparison = compare(first, scored(**options))
    assert reason in messages(comparison, "not_paired")
    assert comparison.comparisons.empty
    assert comparison.ranks.empty
    assert "Not paired" in str(comparison)


@pytest.mark.parametrize(
    ("runs", "reason"),
    [
        ((RELEASED / "holdout", RELEASED / "speed"), "different conditions"),
        ((RELEASED / "ladder", FIXTURES / "ladder-format-1"), "only aggregates were saved"),
        ((RELEASED / "emova", FIXTURES / "emova-format-1"), "dialogue replies"),
    ],
)
def test_stored_runs_that_cannot_be_paired_keep_their_own_scores_and_tests(runs, reason):
    comparison = compare(*runs)
    own = list(map(tonebench.reopen, runs))
    assert reason in messages(comparison, "not_paired")
    assert "No two of these runs can be paired" in str(comparison)
    values = pd.concat([run.scores["value"] for run in own], ignore_index=True)
    assert comparison.scores["value"].equals(values)
    assert len(comparison.comparisons) >= sum(len(run.comparisons) for run in own)


def test_predictions_that_do_not_give_the_saved_score_are_not_paired(tmp_path):
    edited = shutil.copytree(RELEASED / "tour", tmp_path / "edited")
    rows = pd.read_csv(edited / "predictions.csv", dtype=str)
    rows.assign(prediction=rows["label"]).to_csv(edited / "predictions.csv", index=False)
    comparison = compare(RELEASED / "holdout", edited)
    assert "do not give the stored score" in messages(comparison, "not_paired")
    assert "by_loudness" not in set(comparison.ranks["system"])

    rows.drop(columns="group").to_csv(edited / "predictions.csv", index=False)
    with pytest.raises(InputError, match="edited holds a damaged run"):
        compare(RELEASED / "holdout", edited)


def test_warnings_come_along_under_the_name_of_their_run(clips):
    honest, leaky = (
        tonebench.evaluate(clips, "acoustic", split=split) for split in ("speakers:2", "random:2")
    )
    comparison = compare(honest, leaky)
    expected = f"[split=random:2]: {messages(leaky, 'speaker_overlap')}"
    assert messages(comparison, "speaker_overlap") == expected
    assert expected in comparison.methods()
    assert "not speaker-independent" in comparison.to_latex()
    assert not messages(comparison, "different_audio")

    swapped = clips.assign(path=clips["path"][::-1].array)
    other_audio = tonebench.evaluate(swapped, "acoustic", split="speakers:2")
    assert messages(compare(honest, other_audio), "different_audio")


def test_a_comparison_saves_and_reopens_with_names_as_text(first, tmp_path):
    comparison = compare({"<b>&": first, "=two": scored(0.5)}, out=tmp_path / "both")
    reopened = tonebench.reopen(tmp_path / "both")
    assert str(reopened) == str(comparison)
    assert reopened.comparisons[TESTED].equals(comparison.comparisons[TESTED])
    assert list(reopened.predictions["system"]) == list(comparison.predictions["system"])
    page = (tmp_path / "both" / "report.html").read_text()
    assert "mine (&lt;b&gt;&amp;)" in page
    assert "<b>&" not in page
    assert "Comparison of 2 runs" in tonebench.publish(tmp_path).read_text()


def test_clips_that_one_run_may_not_publish_are_not_saved(first, tmp_path):
    comparison = compare(first, scored(0.5, aggregates_only=True), out=tmp_path / "both")
    assert len(comparison.comparisons) == 3
    assert not (tmp_path / "both" / "predictions.csv").exists()


def test_stored_runs_of_every_benchmark_join_and_show_without_torch():
    script = (
        "import sys; from tonebench.comparing import compare;"
        "joined = compare(sys.argv[1:]); assert 'Not paired' in str(joined);"
        "assert 'torch' not in sys.modules; print(len(joined.scores))"
    )
    command = [sys.executable, "-c", script, *STORED]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) == sum(len(tonebench.reopen(run).scores) for run in STORED)


def test_several_labels_a_clip_are_paired_too(tmp_path):
    stored = FIXTURES / "leaderboard-format-1"
    comparison = compare(stored, shutil.copytree(stored, tmp_path / "copy"))
    several = comparison.comparisons.query("corpus == 'several'")
    assert list(several["metric"]) == ["macro_f1", "micro_f1"]
    assert list(several["difference"]) == [0, 0]


def test_bad_arguments_are_refused_by_name(first, tmp_path):
    holdout = RELEASED / "holdout"
    folder = saved(scored(), tmp_path / "saved")
    for runs, cause in [
        ([first], "at least two runs"),
        ([holdout, holdout / "results.json"], "Runs 1 and 2 are the same"),
        ([first, tmp_path], "is not a tonebench run"),
        ([first, LABELS], "not a DataFrame"),
        ([first, InputError("no such corpus")], r"Run 2 failed \(no such corpus\)"),
        ([f"a={holdout}", f"a={folder}"], "Two runs are named 'a'"),
    ]:
        with pytest.raises(InputError, match=cause):
            compare(*runs)
    with pytest.raises(InputError, match="is one of the runs"):
        compare(first, folder, out=folder)
