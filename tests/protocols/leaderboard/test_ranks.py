"""The rule by which systems share a rank, and how reports describe it."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tonebench
from tests.support import FIXTURES, make_labels
from tonebench.protocols.leaderboard.scores import rank_systems


def small_steps(systems):
    """Labels, and systems that each get two more of the 240 clips wrong than the one before."""
    labels = make_labels(speakers=20, clips=12)
    turn = np.random.default_rng(0).permutation(len(labels))
    wrong = np.where(labels["label"] == "sad", "angry", "sad")
    predictions = {}
    for number in range(systems):
        answers = labels["label"].mask(turn < 40 + 2 * number, wrong)
        predictions[f"system{number:02}"] = labels[["id"]].assign(prediction=answers)
    return predictions, labels


@pytest.fixture(scope="module", params=["uar", "accuracy"])
def ladder_of_systems(request):
    return tonebench.score(*small_steps(16), rank_by=request.param)


def test_a_chain_of_small_steps_does_not_share_one_rank(ladder_of_systems):
    ranks = ladder_of_systems.ranks.set_index("system")
    assert ranks["beaten_by"].map(len).any()
    for system, row in ranks.iterrows():
        assert (ranks["rank"][row["beaten_by"]] < row["rank"]).all(), system


def test_the_report_says_that_neighbouring_ranks_can_be_close(ladder_of_systems):
    text = " ".join(str(ladder_of_systems).split())
    assert "none of its systems is significantly better than another" in text
    assert "Neighbours in two ranks can be close too" in text
    assert "unless one that holds it is significantly better" in ladder_of_systems.methods()
    assert "effective number of speakers" in ladder_of_systems.methods()


@given(st.lists(st.integers(0, 20), min_size=2, max_size=9), st.randoms(use_true_random=False))
def test_ranks_part_every_significant_pair_and_no_other_neighbours(values, random):
    shared = {"corpus": "c", "metric": "uar", "low": 0, "high": 1, "groups": 10, "exposure": ""}
    scores = pd.DataFrame({"system": list("abcdefghi")[: len(values)], "value": values, **shared})
    pairs = []
    for first, second in combinations(scores.itertuples(), 2):
        gap = first.value - second.value
        margin = random.uniform(0, 12)  # each pair has its own, so wins need not be transitive
        row = (first.system, {"system": second.system}, gap, gap - margin, gap + margin)
        pairs.append((*row, abs(gap) > margin))
    columns = ["system", "versus", "difference", "low", "high", "significant"]
    pairs = pd.DataFrame(pairs, columns=columns)

    table = rank_systems(scores, pairs).set_index("system")
    ranks = table["rank"]
    for pair in pairs[pairs["significant"]].itertuples():
        assert (ranks[pair.versus["system"]] - ranks[pair.system]) * pair.difference > 0
    for rank, holders in table.groupby("rank"):
        assert rank == 1 + (ranks < rank).sum()
        if rank > 1:
            assert ranks[holders["beaten_by"].iloc[0]].max() == ranks[ranks < rank].max()
    assert table["value"].is_monotonic_decreasing
    assert ranks.is_monotonic_increasing


def test_a_stored_run_is_described_by_the_rules_that_made_it(tmp_path):
    stored = json.loads((FIXTURES / "released/runs/leaderboard/results.json").read_text())
    for row in stored["tables"]["ranks"]:
        row["rank"] = 1
    (tmp_path / "results.json").write_text(json.dumps(stored))
    result = tonebench.reopen(tmp_path)
    assert "is still significantly below" in " ".join(str(result).split())
    assert "not significantly below the one above it shares its rank" in result.methods()
    assert "effective number" not in result.methods()
