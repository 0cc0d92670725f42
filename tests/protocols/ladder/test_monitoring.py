from datetime import date

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tonebench
from benchmarks.decisions import TRAFFIC, monitored, weekly_log
from tonebench.protocols import ladder


def periods(log, **options):
    return ladder.monitor(ladder.read_log(log, **options)).tables["periods"]


@pytest.mark.parametrize("traffic", ["independent clips", "few regular callers", "days differ"])
def test_a_shift_is_flagged_and_few_stable_weeks_are(traffic):
    shares = monitored(TRAFFIC[traffic], runs=25, shift=2)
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
    found = scores[scores["slice"] == "period:2026-03-23"].set_index("metric")["value"]
    first, last = log[log["date"] < "2026-01-26"], log[log["date"] >= "2026-03-23"]
    shares = [rows["prediction"].value_counts(normalize=True) for rows in (first, last)]
    checked = last[last["label"] != ""]
    assert found["drift"] == pytest.approx((shares[0] - shares[1]).abs().sum() / 2)
    assert found["accuracy"] == pytest.approx((checked["label"] == checked["prediction"]).mean())
    assert found["mean_confidence"] == pytest.approx(last["confidence"].mean())


def test_a_period_with_few_rows_is_untested_and_not_stable():
    log = weekly_log(TRAFFIC["independent clips"], seed=0, weeks=2)[:425]
    assert periods(log, period="week")["status"].tolist() == ["baseline", "untested"]


WRITTEN = [
    "{:%Y-%m-%d}".format,
    "{:%Y-%m-%dT23:30:00-08:00}".format,
    "{:%Y/%m/%d 09:00}".format,
    "{:%d.%m.%Y}".format,
    "{:%d/%m/%Y}".format,
    "{0.month}/{0.day}/{0.year} 1:05 PM".format,
    "{:%Y%m%d}".format,
    "{:%d-%b-%Y}".format,
    "{:%B %d, %Y 10:00}".format,
    lambda day: (day - date(1899, 12, 30)).days + 0.5,
    lambda day: (day - date(1970, 1, 1)).days * 86_400_000,
]


@given(st.lists(st.dates(date(1995, 1, 1), date(2060, 1, 1)), max_size=6), st.sampled_from(WRITTEN))
def test_dates_are_read_as_written(days, write):
    days = [*days, date(2026, 3, 31)]  # which shows whether the day or the month is first
    log = pd.DataFrame({"date": map(write, days), "prediction": "sad"})
    assert ladder.read_log(log).log.rows["day"].dt.date.tolist() == days


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"date": ["01/02/2026", "03/02/2026"]}, "day or the month first"),
        ({"date": ["2026-01-01", "soon"]}, "'soon' is not a date"),
        ({"date": ["2026-01-01", ""]}, "no date"),
        ({"date": "2026-01-01", "confidence": [80, 90]}, "from 0 to 1"),
        ({"date": "2026-01-01", "label": ["0", "1"]}, "no class in common"),
        ({}, "date"),
    ],
)
def test_a_faulty_log_is_refused(columns, cause):
    with pytest.raises(tonebench.InputError, match=cause):
        ladder.read_log(pd.DataFrame({"prediction": ["sad", "angry"]} | columns))
