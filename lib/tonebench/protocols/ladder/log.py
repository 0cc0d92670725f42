"""Rung 6: reading a dated log of predictions in use, with labels where someone has checked."""

import os
from collections import Counter
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from tonebench.corpora import columns, own_table
from tonebench.corpora.corpus import check_class_count, is_synthetic, merge_columns
from tonebench.corpora.references import as_source
from tonebench.errors import InputError
from tonebench.evaluation import class_scores
from tonebench.evaluation.prediction_files import check_system_column
from tonebench.labels import class_names, fold_text, is_known
from tonebench.records import Finding, without_paths
from tonebench.tables import Table, map_distinct, positions, read_table
from tonebench.tables.dates import read_days
from tonebench.tables.text import NO_VALUE
from tonebench.wording import count, listing, suggestion

LogSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame

MAX_PERIODS = 400

_PERIOD_CODES = {"day": "D", "week": "W", "month": "M", "quarter": "Q"}  # as pandas calls them
# The longest log, in days, for which each period is the default.
_MAX_DAYS = {"day": 20, "week": 370, "month": 3000, "quarter": np.inf}
_DATE = ("timestamp", "datetime", "date time", "created", "created at", "logged at")
_COLUMNS = {
    "date": (),
    "id": columns.ID,
    "prediction": columns.PREDICTION,
    "system": ["system name"],
    "speaker": [*own_table.COLUMNS["speaker"], "caller", "caller id", "user", "user id"],
    "dialogue": [*own_table.COLUMNS["dialogue"], "call", "call id", "session", "session id"],
}


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """A log of predictions, cut into periods."""

    name: str
    rows: pd.DataFrame  # prediction, label, confidence, day, group, system and period
    grouped_by: str
    simulated: bool
    findings: list[Finding]
    period: str  # such as "week"
    baseline: int | None  # how many of the first periods are the reference, if the user said

    def __repr__(self) -> str:
        periods = count(self.rows["period"].nunique(), self.period)
        return f"{self.name}: {count(len(self.rows), 'prediction')} in {periods}"


def read_log(
    source: LogSource | None, period: str | None = None, baseline: int | None = None
) -> Log | None:
    """Read and check a log of predictions from use, and cut it into periods.

    Args:
        source: A file or a DataFrame with a `date`, and a `prediction` or `p_<class>` columns. It
            may also have `confidence`, `label`, `speaker` and `system`. None means no log.
        period: `day`, `week`, `month` or `quarter`. By default, to suit the log's length.
        baseline: How many of the first periods are the reference. By default, up to four.

    Returns:
        The log for `monitor`, or None if there is none.

    Example:
        ```python
        history = ladder.read_log(log, period="week")
        ```
    """
    if period is not None and period not in _PERIOD_CODES:
        raise InputError(
            f"The period {period!r} is not one of {listing(_PERIOD_CODES)}."
            + suggestion(period, _PERIOD_CODES)
        )
    if source is None:
        return None
    source = as_source(source)
    name = "log" if isinstance(source, pd.DataFrame) else source.stem
    hints = [*_DATE, *columns.LABEL, *columns.TRUTH, *columns.CONFIDENCE]
    table = read_table(source, _COLUMNS, hints=hints, name="The log")
    table = table.find("date", _DATE).find("date", ["day", "time", "week", "month", "period"])
    table = table.find("label", ["label", *columns.TRUTH]).find("label", columns.LABEL)
    table.require("date")

    rows, unit, notes = _read_rows(table, name)
    simulated = is_synthetic(table.rows)
    if simulated:
        notes.insert(0, "The log is simulated, and says nothing about real use.")
    findings = [Finding("log_read", "warning", name, note) for note in notes]

    days = (rows["day"].max() - rows["day"].min()).days
    period = period or next(length for length, limit in _MAX_DAYS.items() if days <= limit)
    rows["period"] = _name_periods(rows["day"], period, baseline, name)
    return Log(name, rows, unit, simulated, findings, period, baseline)


def _read_rows(table: Table, name: str) -> tuple[pd.DataFrame, str, list[str]]:
    """Return the log's rows, what they are grouped by, and any warnings about them."""
    notes = []
    if "id" in table.rows:
        repeated = table.rows.duplicated() & table.rows["id"].ne("")
        if repeated.any():
            notes.append(f"The log repeats {count(int(repeated.sum()), 'row')}. Each counts once.")
            table = table.subset(~repeated)
    rows = _read_predictions(table).assign(day=read_days(table, "date"))
    if rows["label"].notna().all() and rows["label"].eq(rows["prediction"]).all():
        notes.append("The log's labels all equal its predictions, so they are not taken as true.")
        rows["label"] = rows["label"].mask(rows["label"].notna())

    # A row without a speaker is a group of its own.
    rows["group"] = "\0" + pd.Series(np.arange(len(rows)), rows.index).astype("str")
    units = [c for c in ("speaker", "dialogue") if c in table.rows and table.rows[c].ne("").any()]
    if units:
        rows["group"] = table.rows[units[0]].replace("", None).fillna(rows["group"])
    else:
        notes.append("The log has no speaker column. If voices recur, it is flagged too readily.")

    check_system_column(table)
    has_systems = "system" in table.rows
    rows["system"] = map_distinct(table.rows["system"], without_paths) if has_systems else name
    return rows.reset_index(drop=True), units[0] if units else "clip", notes


def _read_predictions(table: Table) -> pd.DataFrame:
    """Return each row's prediction, label and confidence, with one spelling for each class."""
    cells = table.rows.reindex(columns=["prediction", "label"], fill_value="")
    predicted = _count_words(cells["prediction"])
    labelled = _count_words(cells["label"])
    for word in list(labelled):
        if fold_text(word) in NO_VALUE and word not in predicted:  # such as "n/a"
            del labelled[word]
    check_class_count({*predicted, *labelled}, table.source)

    in_headers = [header.removeprefix("p_") for header in table.rows if header.startswith("p_")]
    classes = {*predicted, *labelled, *in_headers}
    scores, _ = class_scores.read_class_scores(
        table, lambda name: name in classes or is_known(name), multilabel=False
    )
    if not predicted and scores.columns.empty:
        table.require("prediction")
        raise InputError(f"{table.source} holds no prediction.")
    names = class_names(dict.fromkeys(scores.columns, 0) | dict(predicted + labelled))
    scores = merge_columns(scores, names)
    words = cells["prediction"] if predicted else class_scores.top_class(scores)[0]
    predictions = map_distinct(words, lambda word: names.get(word, word) if word else None)
    labels = map_distinct(cells["label"], lambda word: names[word] if word in labelled else None)

    predicted_classes = set(predictions.dropna())
    true_classes = set(labels.dropna())
    if true_classes and predicted_classes.isdisjoint(true_classes):
        raise InputError(
            f"{table.source}: its predictions ({listing(sorted(predicted_classes))}) and its "
            f"labels ({listing(sorted(true_classes))}) have no class in common."
        )
    confidence = _read_confidence(table, scores, predictions)
    return pd.DataFrame({"prediction": predictions, "label": labels, "confidence": confidence})


def _count_words(column: pd.Series) -> Counter[str]:
    return Counter(column[column != ""].value_counts().to_dict())


def _read_confidence(table: Table, scores: pd.DataFrame, predictions: pd.Series) -> np.ndarray:
    """Take each prediction's probability from the classes' columns, or else from its own."""
    if scores.size and class_scores.are_probabilities(scores):
        column = positions(predictions, list(scores.columns))
        probabilities = scores.to_numpy()[np.arange(len(column)), column]
        return np.where(column >= 0, probabilities, np.nan)
    if headers := table.named(columns.CONFIDENCE):
        numbers = table.numbers(headers[0])
        is_outside = (numbers < 0) | (numbers > 1)
        table.refuse(is_outside, f"{headers[0]} must be a probability, from 0 to 1.")
        return np.where(predictions.notna(), numbers, np.nan)
    if scores.size:
        raise InputError(
            f"{table.source} has class scores that do not add up to 1. Convert logits to "
            "probabilities, or leave those columns out."
        )
    return np.full(len(predictions), np.nan)


def _name_periods(days: pd.Series, period: str, baseline: int | None, log: str) -> pd.Index:
    """Name each row's period by its start, and refuse too many periods or too few."""
    codes, starts = pd.factorize(days.dt.to_period(_PERIOD_CODES[period]).dt.start_time)
    if len(starts) > MAX_PERIODS:
        raise InputError(
            f"{log} has {len(starts):,} {period}s, and the limit is {MAX_PERIODS}. "
            "Choose a longer period."
        )
    if baseline is not None and not 0 < baseline < len(starts):
        raise InputError(
            f"The baseline must be at least 1 and leave a {period} to test. It is {baseline}, and "
            f"{log} has {count(len(starts), period)}."
        )
    return starts.strftime("%Y-%m-%d" if period in ("day", "week") else "%Y-%m").take(codes)
