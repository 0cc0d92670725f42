"""Short forms of the simulations in benchmarks/intervals.py, which has the precise figures."""

import pytest

from benchmarks import ratings, skewed
from benchmarks.intervals import UNEQUAL_WORLDS, WORLDS, fixed, retrained, simulate


def assert_holds(figures, runs):
    sampling_error = (0.05 * 0.95 / runs) ** 0.5
    assert not (figures["false_winner"] > 0.07 + sampling_error).any()
    assert figures["covered"].between(0.92 - sampling_error, 1, inclusive="left").all()


@pytest.mark.parametrize(
    ("world", "predictor", "runs", "speakers"),
    [
        ("skewed", fixed, 300, 4),
        ("many features", retrained, 80, 8),  # too few for the probe's discriminant
        ("many features", retrained, 80, 24),
        ("one dominant speaker", fixed, 200, 8),
    ],
)
def test_intervals_cover_the_truth_and_equal_systems_rarely_differ(
    world, predictor, runs, speakers
):
    figures = simulate((WORLDS | UNEQUAL_WORLDS)[world], predictor, speakers, runs)
    assert figures["false_winner"].notna().all()
    assert_holds(figures, runs)


@pytest.mark.parametrize("world", ["9 and 10, 6% very low", "0 and 1, 6% very high"])
def test_so_do_those_of_skewed_marks(world):
    assert_holds(skewed.simulate_judge(skewed.JUDGES[world], items=20, runs=300), 300)


def test_so_do_those_of_divergences_with_a_dominant_speaker():
    world = skewed.VOTES["one dominant speaker"]
    assert_holds(skewed.simulate_votes(world, speakers=8, runs=200), 200)


def test_so_do_those_of_bleu_on_ten_dialogues():
    assert_holds(skewed.simulate_bleu(dialogues=10, runs=300), 300)


@pytest.mark.parametrize(("is_retrained", "speakers", "runs"), [(False, 4, 150), (True, 4, 80)])
def test_so_do_those_of_concordance(is_retrained, speakers, runs):
    world = ratings.WORLDS["unlike speakers"]
    assert_holds(ratings.simulate(world, is_retrained, speakers, runs), runs)
