"""A column of dates, in the forms that logs and spreadsheets have. No order is guessed."""

import pandas as pd

from tonebench.errors import InputError
from tonebench.tables.reader import Table
from tonebench.tables.text import to_numbers

_YEAR_LAST = r"^(\d{1,2})([./-])(\d{1,2})[./-](\d{4})(?:[ T,].*)?$"
_YEAR_FIRST = r"^(\d{4})[./](\d{1,2})[./](\d{1,2})"
_TIME = r"^(\d{4}-\d{1,2}-\d{1,2})[ T,].*"
_MONTH_NAMED = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
# Each range is about 1990 to 2100, and no two overlap.
_NUMBERS = (
    (32_874, 73_051, {"unit": "D", "origin": "1899-12-30"}),  # as spreadsheets count
    *(
        (6.3e8 * 1000**n, 4.1e9 * 1000**n, {"unit": u})
        for n, u in enumerate(("s", "ms", "us", "ns"))
    ),
)


def read_days(table: Table, column: str) -> pd.Series:
    """Each row's day as it is written, whatever time and zone follow. Unix times are in UTC."""
    cells = table.rows[column]
    table.refuse(cells == "", f"no {column}. Fill it in, or remove the row.")
    numbers, other = to_numbers(cells[:100])
    if not other.any():
        numbers = to_numbers(cells)[0]
        for least, most, counting in _NUMBERS:
            if ((numbers >= least) & (numbers <= most)).all():
                return pd.Series(pd.to_datetime(numbers, **counting), cells.index).dt.normalize()
    text = cells.str.replace(_YEAR_FIRST, r"\1-\2-\3", regex=True)
    codes, distinct = pd.factorize(text.str.replace(_TIME, r"\1", regex=True))
    written = _year_first(pd.Series(distinct), table.source)
    written = written.where(~written.str.fullmatch(r"\d{1,6}"))  # a bare year or a count
    days = pd.to_datetime(written, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
    for form in _MONTH_NAMED if days.hasnans else ():
        words = (
            written.str.replace(r"[\s,-]+", " ", regex=True).str.split(" ").str[:3].str.join(" ")
        )
        days = days.fillna(pd.to_datetime(words, format=form, errors="coerce"))
    days = days.take(codes).set_axis(cells.index)
    if days.hasnans:
        cell = cells[days.isna()].iloc[0]
        table.refuse(days.isna(), f"{cell!r} is not a date. Write dates as 2026-03-31.")
    return days.dt.normalize()


def _year_first(text: pd.Series, source: str) -> pd.Series:
    parts = text.str.extract(_YEAR_LAST).dropna()
    if parts.empty:
        return text
    first, mark, second, year = (parts[number] for number in range(4))
    is_day_first = (first.astype(int) > 12).any() or (mark == ".").all()
    if not is_day_first and not (second.astype(int) > 12).any():
        raise InputError(
            f"{source}: a date such as {text[parts.index[0]]!r} could have the day or the month "
            "first. Write dates as 2026-03-31."
        )
    month, day = (second, first) if is_day_first else (first, second)
    return (year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2)).combine_first(text)
