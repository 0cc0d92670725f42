"""The clips that a system got wrong."""

import pandas as pd

from tonebench.evaluation.own_columns import ClipFinder, ClipsNotFound
from tonebench.evaluation.predictions import confidence_of
from tonebench.evaluation.selection import Names, require_predictions, select_rows
from tonebench.progress import say
from tonebench.records import Record

_FIRST_COLUMNS = ["system", "corpus", "id", "label", "prediction", "confidence"]


def list_mistakes(
    record: Record, finder: ClipFinder, system: Names, condition: str | None, trained_on: str | None
) -> pd.DataFrame:
    """List wrong predictions beside their clips' own columns, or alone where those are unknown."""
    rows = wrong_rows(record, system, finder.chosen, condition, trained_on)
    try:
        joined = finder.join(rows)
    except ClipsNotFound as error:
        say(str(error))
        joined = rows
    own = joined.columns.drop(rows.columns)
    return joined[[*_FIRST_COLUMNS, *own, *rows.columns.drop(_FIRST_COLUMNS)]]


def wrong_rows(
    record: Record,
    system: Names,
    corpus: Names,
    condition: str | None = None,
    trained_on: str | None = None,
) -> pd.DataFrame:
    """Return the predictions that count as wrong: the most confident first, and no answer last."""
    rows = select_rows(record, require_predictions(record), system, corpus, condition, trained_on)
    rows = with_confidence(record, rows.dropna(subset="label"))
    rows = rows[rows["label"] != rows["prediction"]]
    rows = rows.sort_values("confidence", ascending=False, kind="stable")
    return rows.sort_values("prediction", key=pd.isna, kind="stable", ignore_index=True)


def with_confidence(record: Record, rows: pd.DataFrame) -> pd.DataFrame:
    """Add each prediction's probability. No answer has none, and neither has a set of labels."""
    has_one_label = ~rows["corpus"].isin(multilabel_corpora(record)) & rows["prediction"].notna()
    return rows.assign(confidence=confidence_of(rows).where(has_one_label))


def multilabel_corpora(record: Record) -> list[str]:
    return [name for name, corpus in record.corpora.items() if corpus.get("task") == "multilabel"]
