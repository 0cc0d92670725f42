import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tonebench
from benchmarks.decisions import COSTS
from tonebench.protocols import ladder
from tonebench.protocols.ladder.costs import Costs, best_threshold


@given(
    st.lists(st.tuples(st.integers(0, 8), st.booleans()), min_size=2, max_size=30),
    st.sampled_from(COSTS),
)
def test_no_threshold_is_cheaper_than_the_chosen_one(rows, costs):
    scores = np.array([eighths / 8 for eighths, _ in rows])
    positive = np.array([is_positive for _, is_positive in rows])
    assume(positive.any() and not positive.all())

    def cost(cut):
        return costs.per_clip((scores[positive] < cut).mean(), (scores[~positive] >= cut).mean())

    cheapest = min(map(cost, [*scores, np.inf]))
    assert cost(best_threshold(scores, positive, costs)) == pytest.approx(cheapest)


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
    assert ladder.read_costs(costs, demo) == {"angry": Costs(1, 5, 0.1)}


def test_costs_without_a_class_hold_for_each_at_the_corpus_s_prevalence(demo):
    by_class = ladder.read_costs({"false_alarm": 1, "miss": 2}, demo)
    assert by_class == dict.fromkeys(demo.class_counts, Costs(1, 2, 0.25))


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
