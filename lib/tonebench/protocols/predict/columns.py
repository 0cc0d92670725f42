"""The columns of the rows that `predict` returns."""

import pandas as pd

FIRST_COLUMNS = ["id", "path", "start", "end", "status", "prediction", "confidence"]
# Each of these is there only where it applies, after the probabilities or the ratings.
LAST_COLUMNS = ["distance", "out_of_distribution", "recording", "channel", "reply", "reason"]


def targets_in(rows: pd.DataFrame) -> list[str]:
    """List the columns of ratings, which stand in place of `prediction` and `confidence`."""
    if "prediction" in rows:
        return []
    others = rows.drop(columns=[*FIRST_COLUMNS, *LAST_COLUMNS], errors="ignore")
    return list(others.select_dtypes(float))
