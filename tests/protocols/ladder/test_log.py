from datetime import date

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tonebench
from tonebench.protocols import ladder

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
    assert ladder.read_log(log).rows["day"].dt.date.tolist() == days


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
