import pandas as pd
import pytest

from benchmarks.decisions import COSTS, simulate_alarms
from tonebench.protocols.ladder.costs import Costs
from tonebench.protocols.ladder.decision_rules import FoldPredictions, score_alarms


@pytest.mark.parametrize("costs", COSTS)
def test_thresholds_reach_the_known_optimum(costs):
    runs = pd.DataFrame(simulate_alarms(costs, 8000, seed) for seed in range(8)).mean()
    assert 1 <= runs["true cost / optimum"] < 1.02
    assert runs["reported / optimum"] == pytest.approx(1, abs=0.04)


def test_the_test_speakers_have_no_say_in_the_threshold():
    rows = pd.DataFrame({"label": ["angry", "sad"] * 4, "group": list("aabbccdd")})
    rows = rows.assign(system="s", corpus="c", prediction="sad")
    train = rows.assign(p_angry=[0.9, 0.7] * 4)
    test = rows.assign(p_angry=[0.4, 0.2] * 4)
    folds = [FoldPredictions("1", train, test)]
    record = score_alarms(folds, "angry", Costs(1, 10, 0.05), "speaker", tests=1)
    assert record.tables["alarm_thresholds"]["threshold"].tolist() == [0.8]
    scores = record.scores.set_index("metric")["value"].to_dict()
    assert scores == {"miss_rate": 1, "false_alarm_rate": 0, "expected_cost": pytest.approx(0.5)}
