from itertools import permutations

import audmetric
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from tonebench.metrics import agreement, ratings

VALUE = st.integers(-700, 700).map(lambda number: number / 100)
CLIPS = st.lists(st.tuples(VALUE, VALUE, st.integers(0, 3)), min_size=3, max_size=40)
BY_RATER = st.lists(st.lists(st.integers(1, 7), min_size=2, max_size=5), min_size=2, max_size=10)


def columns(clips):
    y_true, y_pred, groups = map(np.array, zip(*clips, strict=True))
    assume(np.ptp(y_true) and np.ptp(y_pred))
    return y_true, y_pred, groups


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        (ratings.ccc, audmetric.concordance_cc),
        (ratings.pearson, lambda *pair: stats.pearsonr(*pair).statistic),
        (ratings.spearman, lambda *pair: stats.spearmanr(*pair).statistic),
        (ratings.mae, metrics.mean_absolute_error),
        (ratings.rmse, metrics.root_mean_squared_error),
    ],
)
@given(CLIPS, st.sampled_from([0, 1e6]))
def test_each_metric_equals_a_reference(metric, reference, clips, offset):
    y_true, y_pred, groups = columns(clips)
    summary = ratings.summarise(y_true + offset, y_pred + offset, groups)
    assert metric(summary) == pytest.approx(reference(y_true, y_pred), abs=1e-6)


@given(CLIPS)
def test_the_correlation_within_speakers_is_that_of_centred_values(clips):
    y_true, y_pred, groups = columns(clips)
    table = pd.DataFrame({"true": y_true, "predicted": y_pred})
    centred = table - table.groupby(groups).transform("mean")
    assume(centred.std().min() > 1e-6)
    within = ratings.pearson_within_speaker(ratings.summarise(y_true, y_pred, groups))
    assert within == pytest.approx(centred["true"].corr(centred["predicted"]))


@given(CLIPS, VALUE)
def test_a_constant_has_no_correlation_and_no_concordance(clips, constant):
    y_true, _, _ = columns(clips)
    summary = ratings.summarise(y_true, np.full(len(y_true), constant))
    assert np.isnan(ratings.pearson(summary))
    assert ratings.ccc(summary) == 0


def raters_of(clips):
    return agreement.Raters(
        np.array([len(given) for given in clips]),
        np.array([np.mean(given) for given in clips]),
        np.array([np.std(given, ddof=1) for given in clips]),
    )


@given(BY_RATER)
def test_interval_alpha_is_its_definition_over_pairs_of_ratings(clips):
    every = [rating for given in clips for rating in given]
    assume(len(set(every)) > 1)
    within = sum(sum((a - b) ** 2 for a, b in permutations(c, 2)) / (len(c) - 1) for c in clips)
    expected = np.mean([(a - b) ** 2 for a, b in permutations(every, 2)])
    summary = agreement.spread_summary(raters_of(clips)).sum(axis=0)
    assert agreement.interval_alpha(summary) == pytest.approx(1 - within / len(every) / expected)


@given(st.lists(st.tuples(*[st.integers(1, 7)] * 3), min_size=2, max_size=10))
def test_one_rater_s_concordance_is_that_of_holding_out_each_in_turn(clips):
    given_ratings = np.array(clips, float)
    others = (given_ratings.sum(axis=1, keepdims=True) - given_ratings) / 2
    assume(np.ptp(others) > 0.1)
    expected = audmetric.concordance_cc(others.ravel(), given_ratings.ravel())
    moments = agreement.held_out_rater(raters_of(clips)).sum(axis=0)
    assert ratings.ccc(moments) == pytest.approx(expected, abs=1e-9)
