import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tonebench.protocols.voxemo.predicting import ensemble


@given(st.lists(st.integers(-1, 3), min_size=1, max_size=7))
def test_the_ensemble_follows_its_formula_and_its_tie_rule(answers):
    [shares], [chosen], [tied] = ensemble(np.array([answers]), classes=4)
    votes = [answers.count(number) for number in range(4)]
    leaders = [answer for answer in answers if answer >= 0 and votes[answer] == max(votes)]
    assert shares == pytest.approx([(n + answers.count(-1) / 4) / len(answers) for n in votes])
    assert (chosen, tied) == (leaders[0] if leaders else -1, len(set(leaders)) > 1)
