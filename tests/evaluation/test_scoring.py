import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from tests.support import headline
from tonebench import InputError
from tonebench.evaluation.comparison import compare_predictions
from tonebench.evaluation.scoring import score_predictions
from tonebench.metrics import calibration, uncertainty

NAMES = np.array(list("abcde"))


def table(gold, predicted, groups, system="x", **columns):
    rows = {"label": list(gold), "prediction": list(predicted), "group": list(groups)}
    return pd.DataFrame({"system": system, "id": range(len(gold)), **rows, **columns})


def score(predictions):
    return score_predictions(predictions, "speaker", "in-distribution")


def one(predictions, metric="uar"):
    return headline(score(predictions), metric).iloc[0]


def uneven_speakers(seed, speakers=6, clips=60, skill=0.7, system="x"):
    chance = np.random.default_rng(seed)
    groups, gold = np.repeat(np.arange(speakers), clips), np.arange(speakers * clips) % 3
    right = chance.random(len(gold)) < np.linspace(skill - 0.25, skill + 0.25, speakers)[groups]
    return table(NAMES[gold], NAMES[np.where(right, gold, (gold + 1) % 3)], groups, system)


ANSWERS = st.lists(
    st.tuples(st.sampled_from("abcd"), st.sampled_from("abcde"), st.integers(0, 4)),
    min_size=1,
    max_size=60,
)


@given(ANSWERS)
def test_metrics_agree_with_scikit_learn(answers):
    gold, predicted, groups = zip(*answers, strict=True)
    scores = score(table(gold, predicted, groups))
    over = {"labels": sorted(set(gold)), "zero_division": np.nan}
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(gold, predicted, **over)
    expected = {
        "accuracy": metrics.accuracy_score(gold, predicted),
        "uar": metrics.recall_score(gold, predicted, average="macro", **over),
        "macro_f1": metrics.f1_score(gold, predicted, average="macro", **over),
        "weighted_f1": metrics.f1_score(gold, predicted, average="weighted", **over),
        **{"precision": precision, "recall": recall, "f1": f1},
    }
    for metric, value in expected.items():
        np.testing.assert_allclose(scores["value"][scores["metric"] == metric], value)


@given(st.integers(0, 10_000), st.integers(2, 5), st.sampled_from([0.05, 1.0]))
def test_calibration_agrees_with_scikit_learn(seed, classes, spread):
    chance = np.random.default_rng(seed)
    p, names = chance.dirichlet([spread] * classes, 40), NAMES[:classes]
    gold, predicted = chance.choice(names, 40), names[p.argmax(axis=1)]
    columns = {f"p_{names[i]}": p[:, i] for i in reversed(range(classes))}
    values = score(table(gold, predicted, np.arange(40) % 4, **columns)).set_index("metric")[
        "value"
    ]
    assert values["log_loss"] == pytest.approx(metrics.log_loss(gold, p, labels=names))
    brier = metrics.brier_score_loss(gold, p, labels=names, scale_by_half=False)
    assert values["brier"] == pytest.approx(brier)
    right, sure = calibration_curve(gold == predicted, p.max(axis=1), n_bins=10, pos_label=True)
    sizes = np.unique(np.ceil(p.max(axis=1) * 10), return_counts=True)[1]
    assert values["ece"] == pytest.approx(np.average(np.abs(right - sure), weights=sizes))


def test_the_ece_reference_is_what_a_calibrated_system_scores():
    chance = np.random.default_rng(0)
    confidence = chance.uniform(0.3, 1, 300)
    draws = [calibration.ece(confidence, chance.random(300) < confidence) for _ in range(500)]
    assert calibration.ece_if_calibrated(confidence) == pytest.approx(np.mean(draws), rel=0.06)


@given(ANSWERS, st.randoms(use_true_random=False))
def test_intervals_hold_their_value_have_width_and_ignore_row_order(answers, random):
    predictions = table(*zip(*answers, strict=True))
    scores = score(predictions)
    known = scores.dropna(subset="low")
    assert ((known["low"] >= 0) & (known["low"] <= known["value"])).all()
    assert ((known["value"] <= known["high"]) & (known["high"] <= 1)).all()
    assert (known["low"] < known["high"]).all()
    shuffled = predictions.iloc[random.sample(range(len(answers)), len(answers))]
    pd.testing.assert_frame_equal(score(shuffled), scores)


def test_with_equal_speakers_the_interval_is_students_on_their_accuracies():
    predictions = uneven_speakers(0)
    each = (predictions["label"] == predictions["prediction"]).groupby(predictions["group"]).mean()
    found = one(predictions, "accuracy")
    assert (found["low"], found["high"]) == pytest.approx(
        stats.ttest_1samp(each, 0).confidence_interval()
    )


def test_retraining_in_folds_widens_the_interval():
    predictions = uneven_speakers(0)
    fixed, retrained = one(predictions), one(predictions.assign(fold=predictions["group"] % 3))
    ratio = (retrained["value"] - retrained["low"]) / (fixed["value"] - fixed["low"])
    assert ratio == pytest.approx(np.sqrt(1 + 3 / 2))


def test_perfect_predictions_score_one_over_the_gold_classes_with_a_real_interval():
    gold = list("abcd") * 10
    wider = {f"p_{name}": [float(name == label) for label in gold] for name in "abcdefg"}
    found = one(table(gold, gold, np.arange(40) // 10, **wider), "macro_f1")
    assert (found["value"], found["high"]) == (1, 1)
    assert found["low"] == pytest.approx(stats.binomtest(40, 40).proportion_ci(method="wilson").low)


def test_one_speaker_gives_no_interval():
    assert score(table("aabb", "abbb", "ssss"))[["low", "high"]].isna().all(axis=None)


def test_a_class_held_by_one_speaker_gives_class_averages_no_interval():
    predictions = table("ababcc", "abbbca", "ssttuu")
    assert np.isnan([one(predictions, metric)["low"] for metric in ("uar", "macro_f1")]).all()
    assert one(predictions, "accuracy")["low"] >= 0


def test_very_many_groups_are_dealt_into_blocks_that_spread_a_rare_class():
    gold = np.where(np.arange(5000) % 1000 == 0, 1, 0)
    blocks = uncertainty.blocks(np.arange(5000), gold)
    assert set(np.bincount(blocks)) == {5}
    assert len(set(blocks[gold == 1])) == 5


def test_a_slice_uses_the_same_classes_as_the_whole():
    slices = pd.DataFrame({"sex": ["f", "f", "m", "m"]})
    scores = score_predictions(table("abaa", "abab", "sstt"), "speaker", "zero-shot", slices=slices)
    values = scores.set_index(["slice", "metric"])["value"].sort_index()
    assert (values["sex:f", "uar"].item(), values["sex:m", "accuracy"].item()) == (1, 0.5)
    assert np.isnan(values["sex:m", "uar"].item())


def test_a_comparison_is_the_paired_t_test_corrected_for_the_number_of_pairs():
    better, worse = (
        uneven_speakers(1, clips=600),
        uneven_speakers(2, clips=600, skill=0.5, system="y"),
    )
    worse["prediction"] = worse["prediction"].where(worse["group"] > 1, worse["label"])
    each = [(s["label"] == s["prediction"]).groupby(s["group"]).mean() for s in (better, worse)]
    expected = stats.ttest_rel(*each).pvalue
    assert compare_predictions(pd.concat([better, worse]))["p"][1] == pytest.approx(expected)

    close = uneven_speakers(3, skill=0.55, system="z")
    pair = compare_predictions(pd.concat([uneven_speakers(1), close])).iloc[0]
    three = compare_predictions(pd.concat([uneven_speakers(1), close, close.assign(system="w")]))
    assert three["p"][0] == pytest.approx(3 * pair["p"])
    assert three["low"][0] < pair["low"]
    assert (three["significant"] == (three["low"] > 0)).all()
    assert three["p"].iloc[-1] == 1


def test_one_extra_hit_for_each_of_three_speakers_is_no_win():
    gold, groups = list("ab") * 15, np.arange(30) // 10
    missed = ["b" if position % 10 == 0 else label for position, label in enumerate(gold)]
    both = pd.concat([table(gold, gold, groups), table(gold, missed, groups, "y")])
    assert not compare_predictions(both)["significant"].any()


def test_systems_tested_on_different_clips_are_not_compared():
    with pytest.raises(InputError, match="same clips"):
        compare_predictions(pd.concat([uneven_speakers(0), uneven_speakers(1, system="y")[1:]]))
