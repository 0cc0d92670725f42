import numpy as np
import pandas as pd
import pytest

from tonebench.evaluation.comparison import compare_predictions
from tonebench.protocols.leaderboard.ranking import rank_systems


def scored(**values):
    shared = {
        "corpus": "c",
        "metric": "accuracy",
        "low": 0,
        "high": 1,
        "groups": 10,
        "exposure": "",
    }
    return pd.DataFrame({"system": list(values), "value": list(values.values()), **shared})


def test_a_chain_of_small_steps_shares_a_rank_and_still_names_who_is_better():
    pairs = pd.DataFrame(
        (first, {"system": second}, gap, gap - 0.03, gap + 0.03, abs(gap) > 0.03)
        for first, second, gap in [("a", "b", 0.02), ("b", "c", 0.02), ("c", "a", -0.04)]
    ).set_axis(["system", "versus", "difference", "low", "high", "significant"], axis=1)
    ranks = rank_systems(scored(c=0.66, a=0.7, b=0.68), pairs)
    assert ranks[["system", "rank", "beaten_by"]].to_numpy().tolist() == [
        ["a", 1, []],
        ["b", 1, []],
        ["c", 1, ["a"]],
    ]


def test_a_true_gap_of_the_detectable_size_is_found_about_four_times_in_five():
    chance, groups = np.random.default_rng(0), np.arange(600) // 60
    gold = np.array(["a", "b"] * 300)

    def trial(gap):
        tables = []
        for system, skill in {"x": 0.6 + gap, "y": 0.6}.items():
            right = chance.random(600) < skill + chance.normal(0, 0.06, 10)[groups]
            rows = {"label": gold, "prediction": np.where(right, gold, gold[::-1]), "group": groups}
            tables.append(pd.DataFrame({"system": system, "id": range(600), **rows}))
        return compare_predictions(pd.concat(tables)).query("metric == 'accuracy'")

    gaps = [rank_systems(scored(x=0.6, y=0.6), trial(0))["detectable_gap"][0] for _ in range(30)]
    found = [trial(np.mean(gaps))["significant"].item() for _ in range(150)]
    assert np.mean(found) == pytest.approx(0.8, abs=0.1)
