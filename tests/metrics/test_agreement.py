from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tonebench
from tonebench.metrics import agreement, classification

CLIPS = st.lists(st.lists(st.integers(0, 3), min_size=2, max_size=7), min_size=2, max_size=12)


def counts(clips):
    return np.array([np.bincount(votes, minlength=4) for votes in clips], float)


def alpha(votes):
    return agreement.krippendorff_alpha(agreement.alpha_summary(votes).sum(axis=0))


@given(CLIPS)
def test_alpha_is_its_definition_over_pairs_of_votes(clips):
    every = [vote for votes in clips for vote in votes]
    assume(len(set(every)) > 1)
    unlike = sum(sum(a != b for a, b in permutations(v, 2)) / (len(v) - 1) for v in clips)
    expected = np.mean([a != b for a, b in permutations(every, 2)])
    assert alpha(counts(clips)) == pytest.approx(1 - unlike / len(every) / expected)


@given(CLIPS, st.integers(0, 3))
def test_a_listener_and_a_system_meet_the_targets_of_holding_each_vote_out(clips, answer):
    listener = system = 0.0
    for votes in clips:
        for number, vote in enumerate(votes):
            others = Counter(votes[:number] + votes[number + 1 :])
            leaders = [choice for choice in others if others[choice] == max(others.values())]
            listener += (vote in leaders) / len(leaders) / len(votes)
            system += (answer in leaders) / len(leaders) / len(votes)
    tallies = agreement.held_out_listener(counts(clips))
    same = agreement.against_same_targets(tallies, np.full(len(clips), answer))
    assert classification.accuracy(tallies.sum(axis=0)) == pytest.approx(listener / len(clips))
    assert classification.accuracy(same.sum(axis=0)) == pytest.approx(system / len(clips))


def test_crema_ds_listeners_agree_as_the_reference_figures_say(real_corpus):
    votes = tonebench.load(real_corpus("crema-d")).clips.filter(like="votes_").astype(float)
    tallies = agreement.held_out_listener(votes.to_numpy())
    neutral = np.full(len(votes), votes.columns.get_loc("votes_neutral"))
    majority = agreement.against_same_targets(tallies, neutral)
    assert alpha(votes.to_numpy()) == pytest.approx(0.2811, abs=5e-5)
    assert classification.accuracy(tallies.sum(axis=0)) == pytest.approx(0.566, abs=0.002)
    assert classification.accuracy(majority.sum(axis=0)) == pytest.approx(0.548, abs=0.002)
