"""A dated log of a system's predictions in use, with true labels where someone has checked."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from tonebench.corpora import columns, own_table
from tonebench.corpora.corpus import check_class_count, is_synthetic, merge_columns
from tonebench.errors import InputError
from tonebench.evaluation import class_scores
from tonebench.evaluation.prediction_files import MAX_SYSTEMS
from tonebench.labels import class_names, fold_text, is_known
from tonebench.records import Finding, without_paths
from tonebench.tables import Table, map_distinct, positions, read_table
from tonebench.tables.dates import read_days
from tonebench.tables.text import NO_VALUE
from tonebench.wording import count, listing

LogSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame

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
    name: str
    rows: pd.DataFrame  # system, day, group, prediction, label and confidence
    grouped_by: str
    simulated: bool
    findings: list[Finding]


def read_log(source: LogSource) -> Log:
    path = source if isinstance(source, pd.DataFrame) else Path(os.path.expanduser(source))  # noqa: PTH111 - never raises
    name = "log" if isinstance(path, pd.DataFrame) else path.stem
    hints = [*_DATE, *columns.LABEL, *columns.TRUTH, *columns.CONFIDENCE]
    table = read_table(path, _COLUMNS, hints=hints, name="The log")
    table = table.find("date", _DATE).find("date", ["day", "time", "week", "month", "period"])
    table = table.find("label", ["label", *columns.TRUTH]).find("label", columns.LABEL)
    table.require("date")
    simulated = is_synthetic(table.rows)
    notes = ["The log is simulated, and says nothing about real use."] * simulated
    if "id" in table.rows and (repeated := table.rows.duplicated() & table.rows["id"].ne("")).any():
        notes.append(f"The log repeats {count(int(repeated.sum()), 'row')}. Each counts once.")
        table = table.part(~repeated)
    rows = _answers(table).assign(day=read_days(table, "date"))
    checked = rows.dropna(subset="label")
    if len(checked) == len(rows) and checked["label"].eq(checked["prediction"]).all():
        notes.append("The log's labels all equal its predictions, so they are not taken as true.")
        rows["label"] = rows["label"].where(rows["label"].isna())
    units = [c for c in ("speaker", "dialogue") if c in table.rows and table.rows[c].ne("").any()]
    own_row = "\0" + pd.Series(np.arange(len(rows)), rows.index).astype("str")
    rows["group"] = table.rows[units[0]].replace("", None).fillna(own_row) if units else own_row
    if not units:
        notes.append("The log has no speaker column. If voices recur, it is flagged too readily.")
    rows["system"] = _systems(table, name)
    findings = [Finding("log_read", "warning", name, note) for note in notes]
    return Log(name, rows.reset_index(drop=True), next(iter(units), "clip"), simulated, findings)


def _systems(table: Table, name: str) -> pd.Series | str:
    if "system" not in table.rows:
        return name
    table.refuse(table.rows["system"] == "", "no system. Fill it in, or remove the row.")
    if (systems := table.rows["system"].nunique()) > MAX_SYSTEMS:
        raise InputError(f"{table.source} has {systems:,} systems; the limit is {MAX_SYSTEMS}.")
    return map_distinct(table.rows["system"], without_paths)


def _answers(table: Table) -> pd.DataFrame:
    cells = table.rows.reindex(columns=["prediction", "label"], fill_value="")
    said, true = (Counter(cells[c][cells[c] != ""].value_counts().to_dict()) for c in cells)
    true = Counter({w: n for w, n in true.items() if fold_text(w) not in NO_VALUE or w in said})
    check_class_count({*said, *true}, table.source)
    named = {*said, *true, *(header[2:] for header in table.rows if header.startswith("p_"))}
    scores, _ = class_scores.read_class_scores(table, lambda n: n in named or is_known(n), False)
    if not said and scores.columns.empty:
        table.require("prediction")
        raise InputError(f"{table.source} holds no prediction.")
    names = class_names(dict.fromkeys(scores.columns, 0) | dict(said + true))
    scores = merge_columns(scores, names)
    answers = cells["prediction"] if said else class_scores.top_class(scores)[0]
    rows = pd.DataFrame(
        {
            "prediction": map_distinct(answers, lambda word: (names | {"": None}).get(word, word)),
            "label": map_distinct(
                cells["label"], lambda word: names[word] if word in true else None
            ),
        }
    )
    theirs, ours = (set(rows[column].dropna()) for column in rows)
    if ours and theirs.isdisjoint(ours):
        raise InputError(
            f"{table.source}: its predictions ({listing(sorted(theirs))}) and its labels "
            f"({listing(sorted(ours))}) have no class in common."
        )
    return rows.assign(confidence=_confidence(table, scores, rows["prediction"]))


def _confidence(table: Table, scores: pd.DataFrame, answers: pd.Series) -> np.ndarray:
    if scores.size and class_scores.are_probabilities(scores):
        column = positions(answers, list(scores.columns))
        return np.where(column >= 0, scores.to_numpy()[np.arange(len(column)), column], np.nan)
    for header in table.named(columns.CONFIDENCE)[:1]:
        numbers = table.numbers(header)
        table.refuse((numbers < 0) | (numbers > 1), f"{header} must be a probability, from 0 to 1.")
        return np.where(answers.notna(), numbers, np.nan)
    if scores.size:
        raise InputError(
            f"{table.source} has class scores that do not add up to 1. Convert logits to "
            "probabilities, or leave those columns out."
        )
    return np.full(len(answers), np.nan)
