import pytest

from benchmarks.decisions import TRAFFIC, flag_rates, weekly_log
from tonebench.protocols import ladder


def periods(log, **options):
    return ladder.monitor(ladder.read_log(log, **options)).tables["periods"]


@pytest.mark.parametrize("traffic", ["independent clips", "few regular callers", "days differ"])
def test_a_shift_is_flagged_and_few_stable_weeks_are(traffic):
    shares = flag_rates(TRAFFIC[traffic], runs=25, shift=2)
    assert shares["stable weeks flagged"] <= 0.07
    assert shares["shift flagged"] >= 0.95


def test_a_fall_in_accuracy_is_found_where_the_answers_look_the_same():
    log = weekly_log(TRAFFIC["independent clips"], seed=0)
    last = log["date"] >= "2026-03-23"
    log.loc[last, "label"] = log.loc[last, "label"].to_numpy()[::-1]
    changes = periods(log)["changes"].iloc[-1]
    assert {change["quantity"] for change in changes} == {"accuracy", "overconfidence"}


def test_each_period_s_figures_are_those_of_its_rows_in_any_order():
    log = weekly_log(TRAFFIC["callers differ"], seed=0, shift=2)
    scores = ladder.monitor(ladder.read_log(log.sample(frac=1, random_state=0))).scores
    values = scores[scores["slice"] == "period:2026-03-23"].set_index("metric")["value"]
    first = log[log["date"] < "2026-01-26"]
    last = log[log["date"] >= "2026-03-23"]
    shares = [rows["prediction"].value_counts(normalize=True) for rows in (first, last)]
    labelled = last[last["label"] != ""]
    assert values["drift"] == pytest.approx((shares[0] - shares[1]).abs().sum() / 2)
    assert values["accuracy"] == pytest.approx((labelled["label"] == labelled["prediction"]).mean())
    assert values["mean_confidence"] == pytest.approx(last["confidence"].mean())


def test_a_period_with_few_rows_is_untested_and_not_stable():
    log = weekly_log(TRAFFIC["independent clips"], seed=0, weeks=2)[:425]
    assert periods(log, period="week")["status"].tolist() == ["baseline", "untested"]
