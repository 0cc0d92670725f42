import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.preprocessing import StandardScaler

from tonebench.systems import ridge
from tonebench.systems.ridge import PENALTIES, LeastSquares, TunedRidge


@pytest.mark.parametrize("width", [5, 90])
def test_fits_and_held_out_scores_are_scikit_learns_ridge(width, monkeypatch):
    monkeypatch.setattr(ridge, "_ROWS_AT_ONCE", 7)
    rng = np.random.default_rng(0)
    features, targets = rng.normal(3, 2, (60, width)), rng.normal(size=(60, 3))
    features[:, 0] = 0.1
    weights, held = rng.uniform(0.2, 3, 60), np.arange(60) % 4 == 0
    problem = LeastSquares(list(features), targets, weights)
    scaled = StandardScaler().fit_transform(features)
    for penalty, scores in zip(PENALTIES, problem.held_out(held, PENALTIES), strict=True):
        stock = Ridge(penalty).fit(scaled[~held], targets[~held], weights[~held])
        np.testing.assert_allclose(scores, stock.predict(scaled[held]), atol=1e-8)
        found, whole = problem.weights(penalty), Ridge(penalty).fit(scaled, targets, weights)
        np.testing.assert_allclose(
            features @ found[:-1] + found[-1], whole.predict(scaled), atol=1e-8
        )


def test_a_class_between_two_others_is_not_masked():
    y_true = np.arange(900) % 3
    features = y_true[:, None] + np.random.default_rng(0).normal(0, 0.3, (900, 2))
    probe = TunedRidge().fit(features[:600], y_true[:600], np.arange(600) // 30)
    assert np.mean(probe.predict(features[601::3]) == 1) > 0.9
    plain = RidgeClassifier().fit(features[:600], y_true[:600])
    assert np.mean(plain.predict(features[601::3]) == 1) < 0.7


def test_a_fit_takes_no_copy_of_the_features():
    features = list(np.random.default_rng(0).normal(size=(40_000, 400)).astype(np.float32))
    tracemalloc.start()
    TunedRidge().fit(features, np.arange(40_000) % 2, np.arange(40_000) // 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000 * 400 * 4


def test_confidence_is_calibrated_for_new_speakers_and_not_for_familiar_ones():
    rng = np.random.default_rng(0)
    speaker, y_true = np.repeat(np.arange(220), 30), np.arange(6600) % 3
    manner = rng.normal(0, 1, (220, 3, 60))[speaker, y_true]
    features = 2 * np.eye(60)[y_true] + manner + rng.normal(0, 0.5, (6600, 60))
    train = speaker < 20

    def overconfidence(groups):
        p = TunedRidge().fit(features[train], y_true[train], groups).predict_proba(features[~train])
        return p.max(axis=1).mean() - (p.argmax(axis=1) == y_true[~train]).mean()

    assert abs(overconfidence(speaker[train])) < 0.08
    assert overconfidence(np.arange(600)) > 0.2


@pytest.mark.parametrize("groups", ["ssss", "sstt", "stst", "st"])
def test_the_smallest_training_sets_still_give_probabilities(groups):
    labels = np.array(list("abab"[: len(groups)]))
    features = (labels == "a")[:, None] + np.zeros((1, 3))
    probe = TunedRidge().fit(features, labels, np.array(list(groups)))
    assert probe.predict(features).tolist() == labels.tolist()
    assert probe.predict_proba(features).max() < 1
