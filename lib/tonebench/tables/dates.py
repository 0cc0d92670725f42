"""Read a column of dates, in the forms that logs and spreadsheets have. No order is guessed."""

import pandas as pd

from tonebench.errors import InputError
from tonebench.tables.reader import Table
from tonebench.tables.text import to_numbers

_YEAR_LAST = (
    r"^(?P<first>\d{1,2})(?P<separator>[./-])(?P<second>\d{1,2})[./-](?P<year>\d{4})(?:[ T,].*)?$"
)
_YEAR_FIRST = r"^(\d{4})[./](\d{1,2})[./](\d{1,2})"
_DATE_THEN_TIME = r"^(\d{4}-\d{1,2}-\d{1,2})[ T,].*"
_MONTH_NAME_FORMATS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
# Dates as numbers: lowest, highest, unit, origin. Each range is about 1990 to 2100, and no two
# overlap.
_TIMESTAMPS = (
    (32_874, 73_051, "D", "1899-12-30"),  # as spreadsheets count
    (6.3e8, 4.1e9, "s", "unix"),
    (6.3e11, 4.1e12, "ms", "unix"),
    (6.3e14, 4.1e15, "us", "unix"),
    (6.3e17, 4.1e18, "ns", "unix"),
)


def read_days(table: Table, column: str) -> pd.Series:
    """Return each row's day as written, whatever time and zone follow. Unix times are in UTC."""
    cells = table.rows[column]
    table.refuse(cells == "", f"no {column}. Fill it in, or remove the row.")
    days = _parse_timestamps(cells)
    if days is None:
        days = _parse_dates(cells, table.source)
    if days.hasnans:
        example = cells[days.isna()].iloc[0]
        table.refuse(days.isna(), f"{example!r} is not a date. Write dates as 2026-03-31.")
    return days.dt.normalize()


def _parse_timestamps(cells: pd.Series) -> pd.Series | None:
    """Read numbers that all lie in one range of `_TIMESTAMPS`. Return None for other cells."""
    _, is_text = to_numbers(cells[:100])  # a sample, since converting text is slow
    if is_text.any():
        return None
    numbers, _ = to_numbers(cells)
    for low, high, unit, origin in _TIMESTAMPS:
        if ((numbers >= low) & (numbers <= high)).all():
            return pd.Series(pd.to_datetime(numbers, unit=unit, origin=origin), cells.index)
    return None


def _parse_dates(cells: pd.Series, source: str) -> pd.Series:
    """Read written dates, each distinct one once. A cell that is no date gives NaT."""
    text = cells.str.replace(_YEAR_FIRST, r"\1-\2-\3", regex=True)
    codes, distinct = pd.factorize(text.str.replace(_DATE_THEN_TIME, r"\1", regex=True))
    dates = _move_year_first(pd.Series(distinct), source)
    dates = dates.where(~dates.str.fullmatch(r"\d{1,6}"))  # a bare year or a count
    days = pd.to_datetime(dates, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
    if days.hasnans:
        words = dates.str.replace(r"[\s,-]+", " ", regex=True).str.split(" ")
        without_time = words.str[:3].str.join(" ")
        for date_format in _MONTH_NAME_FORMATS:
            days = days.fillna(pd.to_datetime(without_time, format=date_format, errors="coerce"))
    return days.take(codes).set_axis(cells.index)


def _move_year_first(dates: pd.Series, source: str) -> pd.Series:
    """Rewrite 31/03/2026 or 03/31/2026 as 2026-03-31. Refuse a column that could be either."""
    parts = dates.str.extract(_YEAR_LAST).dropna()
    if parts.empty:
        return dates
    if (parts["first"].astype(int) > 12).any() or (parts["separator"] == ".").all():
        day = parts["first"]
        month = parts["second"]
    elif (parts["second"].astype(int) > 12).any():
        month = parts["first"]
        day = parts["second"]
    else:
        raise InputError(
            f"{source}: a date such as {dates[parts.index[0]]!r} could have the day or the month "
            "first. Write dates as 2026-03-31."
        )
    rewritten = parts["year"] + "-" + month.str.zfill(2) + "-" + day.str.zfill(2)
    return rewritten.combine_first(dates)
