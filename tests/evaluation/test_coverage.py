"""Short forms of the simulations in benchmarks/intervals.py, which has the precise figures."""

import pytest

from benchmarks.intervals import WORLDS, fixed, retrained, simulate


@pytest.mark.parametrize(
    ("world", "predictor", "runs", "speakers"),
    [
        ("skewed", fixed, 300, 4),
        ("many features", retrained, 80, 8),  # too few for the probe's discriminant
        ("many features", retrained, 80, 24),
    ],
)
def test_intervals_cover_the_truth_and_equal_systems_rarely_differ(
    world, predictor, runs, speakers
):
    shares = simulate(WORLDS[world], predictor, speakers, runs)
    sampling_error = (0.05 * 0.95 / runs) ** 0.5
    assert shares.pop("false_winner") <= 0.07 + sampling_error
    assert all(0.92 - sampling_error <= covered < 1 for covered in shares.values())
