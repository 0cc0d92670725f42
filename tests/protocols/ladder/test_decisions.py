import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tonebench
from benchmarks.decisions import STAKES, thresholds
from tonebench.protocols import ladder
from tonebench.protocols.ladder.acting import alarms
from tonebench.protocols.ladder.costs import Stakes, best_threshold


@pytest.mark.parametrize("stakes", STAKES)
def test_thresholds_reach_the_known_optimum(stakes):
    runs = pd.DataFrame(thresholds(stakes, 8000, seed) for seed in range(8)).mean()
    assert 1 <= runs["true cost / optimum"] < 1.02
    assert runs["reported / optimum"] == pytest.approx(1, abs=0.04)


@given(
    st.lists(st.tuples(st.integers(0, 8), st.booleans()), min_size=2, max_size=30),
    st.sampled_from(STAKES),
)
def test_no_threshold_is_cheaper_than_the_chosen_one(rows, stakes):
    scores, positive = np.array([s / 8 for s, _ in rows]), np.array([p for _, p in rows])
    assume(positive.any() and not positive.all())

    def cost(cut):
        return stakes.cost((scores[positive] < cut).mean(), (scores[~positive] >= cut).mean())

    cheapest = min(map(cost, [*scores, np.inf]))
    assert cost(best_threshold(scores, positive, stakes)) == pytest.approx(cheapest)


def test_the_test_speakers_have_no_say_in_the_threshold():
    rows = pd.DataFrame({"label": ["angry", "sad"] * 4, "group": list("aabbccdd")})
    rows = rows.assign(system="s", corpus="c", prediction="sad")
    folds = [("1", rows.assign(p_angry=[0.9, 0.7] * 4), rows.assign(p_angry=[0.4, 0.2] * 4))]
    part = alarms(folds, "angry", Stakes(1, 10, 0.05), ("speaker", "in-distribution"), 1)
    assert part.tables["alarm_thresholds"]["threshold"].tolist() == [0.8]
    found = part.scores.set_index("metric")["value"].to_dict()
    assert found == {"miss_rate": 1, "false_alarm_rate": 0, "expected_cost": pytest.approx(0.5)}


@pytest.fixture(scope="module")
def demo():
    return tonebench.load("demo")


@pytest.mark.parametrize(
    "costs",
    [
        {"Anger": {"false alarm": 1, "miss": 5, "prevalence": 0.1}},
        "{angry: {fp: 1, fn: 5, prevalence: 10%}}",
        "class=angry,false_alarm=1,miss=5,prevalence=0.1",
    ],
)
def test_costs_read_alike_in_each_form(demo, costs):
    assert ladder.read_costs(costs, demo) == {"angry": Stakes(1, 5, 0.1)}


def test_costs_without_a_class_hold_for_each_at_the_corpus_s_prevalence(demo):
    stakes = ladder.read_costs({"false_alarm": 1, "miss": 2}, demo)
    assert stakes == dict.fromkeys(demo.class_counts, Stakes(1, 2, 0.25))


@pytest.mark.parametrize(
    ("costs", "cause"),
    [
        ({"false_alarm": -1, "miss": 2}, "false_alarm is -1"),
        ({"false_alarm": 1, "miss": float("nan")}, "miss is nan"),
        ({"false_alarm": 1, "miss": 2, "prevalence": 5}, "between 0 and 1"),
        ({"false_alarm": 1}, "lack miss"),
        ({"false_alarm": 1, "mis": 2}, "Did you mean 'miss'"),
        ({"bored": {"false_alarm": 1, "miss": 2}}, "'bored'"),
        ("costs.yaml", "must be a mapping"),
    ],
)
def test_faulty_costs_are_refused(demo, costs, cause):
    with pytest.raises(tonebench.InputError, match=cause):
        ladder.read_costs(costs, demo)
