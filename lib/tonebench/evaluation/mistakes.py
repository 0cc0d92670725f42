"""The clips that a system got wrong."""

import pandas as pd

from tonebench.evaluation.own_columns import ClipFinder, ClipsNotFound
from tonebench.evaluation.predictions import TRUE, confidence_of, rated_targets, true_columns
from tonebench.evaluation.selection import Names, require_predictions, select_rows
from tonebench.progress import say
from tonebench.records import Record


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
    targets = rated_targets(rows)
    answers = [*targets, "error"] if targets else ["prediction", "confidence"]
    first = ["system", "corpus", "id", *true_columns(rows), *answers]
    return joined[[*first, *own, *rows.columns.drop(first)]]


def wrong_rows(
    record: Record,
    system: Names,
    corpus: Names,
    condition: str | None = None,
    trained_on: str | None = None,
) -> pd.DataFrame:
    """Return the predictions that count as wrong: the most confident first, and no answer last."""
    rows = select_rows(record, require_predictions(record), system, corpus, condition, trained_on)
    if rated_targets(rows):
        return largest_errors(rows)
    rows = with_confidence(record, rows.dropna(subset="label"))
    rows = rows[rows["label"] != rows["prediction"]]
    rows = rows.sort_values("confidence", ascending=False, kind="stable")
    return rows.sort_values("prediction", key=pd.isna, kind="stable", ignore_index=True)


def largest_errors(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort predicted ratings by their `error`: the absolute one, averaged over the targets."""
    errors = pd.DataFrame({name: rows[name] - rows[TRUE + name] for name in rated_targets(rows)})
    rows = rows.assign(error=errors.abs().mean(axis="columns"))
    return rows.sort_values("error", ascending=False, kind="stable", ignore_index=True)


def with_confidence(record: Record, rows: pd.DataFrame) -> pd.DataFrame:
    """Add each prediction's probability. No answer has none, and neither has a set of labels."""
    has_one_label = ~rows["corpus"].isin(multilabel_corpora(record)) & rows["prediction"].notna()
    return rows.assign(confidence=confidence_of(rows).where(has_one_label))


def multilabel_corpora(record: Record) -> list[str]:
    return [name for name, corpus in record.corpora.items() if corpus.get("task") == "multilabel"]
