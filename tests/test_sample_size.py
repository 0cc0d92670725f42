import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats
from sklearn.linear_model import LogisticRegression

import tonebench
from benchmarks.power import fixed_systems, simulate
from tests.support import FIXTURES, headline, make_labels, make_predictions, messages
from tonebench import InputError
from tonebench.corpora.audit import audit_corpus
from tonebench.evaluation.power import Pilot, groups_needed
from tonebench.protocols import holdout
from tonebench.protocols.learning_curve import nested_folds
from tonebench.sample_size import learning_curve, plot_learning_curve, speakers_needed

RELEASED = FIXTURES / "released" / "runs"


@pytest.fixture(scope="module")
def audit():
    return audit_corpus(tonebench.load("demo"), "speakers:5")


@pytest.fixture(scope="module")
def curve():
    return learning_curve("demo", {"_$mine$": "acoustic"})


@settings(max_examples=6)
@given(st.sets(st.integers(1, 8), min_size=2), st.integers(0, 1000))
def test_training_sets_are_whole_speakers_and_nest_under_the_same_test_clips(audit, sizes, seed):
    speaker_of = dict(zip(audit.clips["id"], audit.clips["speaker"], strict=True))
    by_size = nested_folds(audit, sorted(sizes), seed)
    for index, whole in enumerate(audit.split.folds):
        smaller = frozenset()
        for size in sorted(sizes):
            fold = by_size[size][index]
            speakers = {speaker_of[clip] for clip in fold.train}
            assert len(speakers) == size
            assert fold.train == {clip for clip in speaker_of if speaker_of[clip] in speakers}
            assert smaller < fold.train <= whole.train
            assert fold.test == whole.test
            smaller = fold.train


def test_with_every_training_speaker_the_curve_ends_at_the_holdout(curve):
    uar = headline(curve.scores).set_index("condition")[["value", "low", "high", "n"]]
    assert list(uar.index) == ["train_speakers:2", "train_speakers:4", "train_speakers:8"]
    whole = headline(tonebench.evaluate("demo", "acoustic").scores)
    assert list(uar.iloc[-1]) == list(whole[uar.columns].iloc[0])
    assert uar["value"].nunique() == 3
    gains = curve.comparisons.query("metric == 'uar'")["difference"]
    assert list(gains) == pytest.approx(list(uar["value"].iloc[-1] - uar["value"][:2]))


def test_a_users_own_system_or_table_of_features_has_a_curve():
    fitted = []

    class Commonest:
        def fit(self, train):
            fitted.append(train.clips["speaker"].nunique())
            self.label = train.clips["label"].mode()[0]

        def predict(self, test):
            return [self.label] * len(test.clips)

    labels = make_labels(speakers=6)
    vectors = pd.get_dummies(labels.set_index("id")["label"], dtype=float)
    probe = tonebench.Probe(vectors, LogisticRegression())
    curve = learning_curve(labels, probe, sizes=[1, 3], split="speakers:2")
    assert list(headline(curve.scores)["value"]) == [1, 1]
    learning_curve("demo", Commonest(), sizes=[1, 3], split="speakers:2")
    assert fitted == [1, 1, 3, 3]


def test_a_reopened_curve_is_drawn_on_the_axes_given(curve, tmp_path):
    folder = curve.save(tmp_path / "curve")
    assert str(tonebench.reopen(folder)) == str(curve)
    ax = Figure().subplots()
    assert plot_learning_curve(folder, "macro_f1", ax=ax) is ax
    assert list(ax.lines[0].get_xdata()) == [2, 4, 8]
    assert list(ax.lines[0].get_ydata()) == list(headline(curve.scores, "macro_f1")["value"])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_$mine$"]
    with pytest.raises(InputError, match="Did you mean 'uar'"):
        plot_learning_curve(curve, "UAR", ax=ax)
    with pytest.raises(InputError, match="no learning curve"):
        plot_learning_curve(RELEASED / "holdout", ax=ax)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sizes": [4]}, "two or more"),
        ({"sizes": 4}, "two or more"),
        ({"sizes": [0, 4]}, "two or more"),
        ({"sizes": [0.5, 1]}, "whole number"),
        ({"sizes": [2, 6]}, "6 speakers, too few to train on 6"),
        ({"split": "random:2"}, "tests on the training speakers"),
        ({"systems": {"rule": lambda samples: "sad"}}, "trained here has a curve, not rule"),
    ],
)
def test_a_bad_curve_is_refused_before_any_audio_is_read(clips, monkeypatch, options, cause):
    monkeypatch.delattr(holdout, "audit")
    with pytest.raises(InputError, match=cause):
        learning_curve(clips, **{"systems": "acoustic"} | options)


def test_what_the_speakers_cannot_give_is_refused_or_reported(clips):
    with pytest.raises(InputError, match="no speaker column"):
        learning_curve(clips.drop(columns="speaker"), "acoustic")
    with pytest.raises(InputError, match="only 3 training speakers"):
        learning_curve(clips, "acoustic", sizes=[2, 4], split="speakers:2")

    clips["split"] = np.where(clips["speaker"] < "s4", "train", "test")
    clips.loc[clips["id"].isin(["s4_0_0", "s5_0_0"]), "label"] = "happy"
    curve = learning_curve(clips, "acoustic", split="column")
    assert "(happy)" in messages(curve, "untrained_class")
    assert messages(curve, "one_draw")


@pytest.mark.parametrize("gap", [0.02, 0.05, 0.1])
def test_the_number_is_that_of_a_paired_t_test(gap):
    def power(n):
        critical = stats.t.ppf(0.975, n - 1)
        return stats.nct.sf(critical, n - 1, gap / 0.1 * np.sqrt(n))

    exact = next(n for n in range(3, 300) if power(n) >= 0.8)
    assert groups_needed(Pilot(0.1**2, 0, 10, 1, folds=1), gap, tests=1) == exact


@given(st.floats(1e-4, 0.1), st.floats(0, 0.1), st.floats(0.01, 0.4))
def test_a_smaller_gap_more_tests_or_retraining_never_need_fewer(between, within, gap):
    pilot = Pilot(between, within, 10, 1, folds=1)
    needed = groups_needed(pilot, gap, tests=1)
    assert groups_needed(pilot, gap / 2, tests=1) >= needed
    assert groups_needed(pilot, gap, tests=6) >= needed
    assert groups_needed(pilot._replace(folds=5), gap, tests=1) >= needed


def test_a_study_of_that_many_speakers_finds_the_gap_about_four_times_in_five():
    _, found = simulate(fixed_systems, pilot_speakers=24, runs=60)
    assert 0.65 < found < 0.92


def test_the_gap_that_a_leaderboard_can_detect_needs_the_speakers_that_it_has(tmp_path):
    labels = make_labels(speakers=30)
    systems = {name: make_predictions(labels, seed=seed) for seed, name in enumerate("ab")}
    systems["a"]["fold"] = labels["speaker"].str[1:].astype(int) % 5
    result = tonebench.score(systems, labels)
    result._pages = {"report.html": b""}  # drawing one takes a second
    result.save(tmp_path / "run")
    gap = result.ranks["detectable_gap"][0]
    table = speakers_needed(result, [gap, gap / 2])
    pd.testing.assert_frame_equal(table, speakers_needed(tmp_path / "run", [gap, gap / 2]))
    assert table["needed"][0] == pytest.approx(30, abs=3)
    assert table["needed"][1] > 3 * table["needed"][0]
    assert (table["low"] < table["needed"]).all()
    assert (table["high"] > table["needed"]).all()


def test_a_lone_system_has_a_number_and_identical_ones_have_none():
    assert speakers_needed(RELEASED / "tour", 0.05)["needed"][0] > 10
    labels = make_labels()
    twins = tonebench.score(dict.fromkeys("ab", make_predictions(labels)), labels)
    assert speakers_needed(twins, 0.05)["needed"].isna().all()


@pytest.mark.parametrize(
    ("run", "options", "cause"),
    [
        ("holdout", {"gap": 3}, "0.03 for three points"),
        ("holdout", {"gap": float("nan")}, "between 0 and 1"),
        ("holdout", {"gap": "0.1"}, "between 0 and 1"),
        ("holdout", {"gap": 0.1, "metric": "ece"}, "not in 'ece'"),
        ("holdout", {"gap": 0.1, "tests": 0}, "at least 1"),
        ("emova", {"gap": 0.1}, "Dialogue runs"),
    ],
)
def test_a_bad_question_about_a_gap_is_refused(run, options, cause):
    with pytest.raises(InputError, match=cause):
        speakers_needed(RELEASED / run, **options)
