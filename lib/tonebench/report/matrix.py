"""One metric's scores as a matrix of systems by corpora, with the mean over the corpora."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.evaluation.recogniser import RECOGNISER
from tonebench.metrics.classification import HEADLINE
from tonebench.records import Record
from tonebench.wording import listing, suggestion

ENDS = ["value", "low", "high"]


def score_matrix(record: Record, metric: str | None = None) -> pd.DataFrame:
    """Arrange one metric's scores with a row for each system.

    Args:
        record: A run that has scores.
        metric: By default, the one by which the run orders its systems.

    Returns:
        The columns `value`, `low` and `high` under each corpus, and under `mean` if there are
        several. A system that lacks a score on any corpus has no mean.
    """
    scores = matrix_scores(record, main_metric(record) if metric is None else metric)
    systems = pd.Index(scores["row"].unique(), name="system")
    columns = {
        corpus: rows.set_index("row")[ENDS].reindex(systems)
        for corpus, rows in scores.groupby("corpus", sort=False)
    }
    if len(columns) > 1 and _have_one_task(record):
        mean = mean_over_corpora(list(columns.values()), are_independent(record))
        columns[mean_name(list(columns))] = mean
    return pd.concat(columns, axis="columns", names=["corpus", None])


def main_metric(record: Record) -> str:
    """Name the metric that orders a run's systems: one that every corpus has, if there is one."""
    scores = _overall(record.scores)
    scores = scores[scores["condition"] != RECOGNISER]  # which is the instrument's own score
    if scores.empty:
        raise InputError("This result has no scores, so it has no table of them.")
    ranked_by = record.tables.get("ranks", pd.DataFrame()).get("metric", [])
    corpora = scores.groupby("metric", sort=False)["corpus"].nunique()
    candidates = [name for name in (*ranked_by, *HEADLINE, "ccc") if name in corpora]
    return max(candidates, key=corpora.get, default=corpora.index[0])


def matrix_scores(record: Record, metric: str) -> pd.DataFrame:
    """Pick the scores that the matrix shows, and name the `row` of each.

    These are a system's scores under no condition, on the corpora under study. A system that has
    none gets a row for each of its conditions and training corpora.
    """
    overall = _overall(record.scores)
    known = list(overall["metric"].unique())
    if metric not in known:
        raise InputError(
            f"This result has no overall score named {metric!r}. It has "
            f"{listing(known, limit=20) or 'none'}.{suggestion(str(metric), known)}"
        )
    scores = overall[overall["metric"] == metric]
    if "corpora" not in record.provenance:
        is_studied = scores["corpus"] == record.provenance["corpus"]["name"]
        scores = scores[is_studied] if is_studied.any() else scores
    is_plain = scores["trained_on"].isna() & scores["condition"].eq("none")
    scores = scores[is_plain | ~scores["system"].isin(scores["system"][is_plain])]
    return scores.assign(row=[_row_name(score) for _, score in scores.iterrows()])


def _overall(scores: pd.DataFrame) -> pd.DataFrame:
    return scores[scores["slice"].eq("all") & scores["class"].isna()]


def _row_name(score: pd.Series) -> str:
    notes = []
    if pd.notna(score["trained_on"]):
        notes.append(f"trained on {score['trained_on']}")
    if score["condition"] != "none":
        notes.append(score["condition"])
    return f"{score['system']} ({', '.join(notes)})" if notes else score["system"]


def _have_one_task(record: Record) -> bool:
    """Macro-F1 over several labels a clip is not the measure that it is over one."""
    corpora = record.provenance.get("corpora", {}).values()
    return len({entry["corpus"].get("task") for entry in corpora}) < 2


def mean_name(corpora: Sequence[str]) -> str:
    """Name the column of means, unlike any corpus.

    >>> mean_name(["ravdess", "emodb"]), mean_name(["mean", "kind"])
    ('mean', 'mean of all')
    """
    name = "mean"
    while name in corpora:
        name += " of all"
    return name


def are_independent(record: Record) -> bool:
    """Whether the run checked that its corpora share no speaker, audio or training."""
    return bool(record.provenance.get("independent_corpora"))


def mean_over_corpora(scores: Sequence[pd.DataFrame], independent: bool) -> pd.DataFrame:
    """Average tables of `value`, `low` and `high`, one for each corpus, row by row.

    Each corpus counts equally. The interval is for new speakers of these same corpora. For
    independent corpora, the margins on each side add as squares (Zou and Donner, 2008). Otherwise
    they simply add, which holds however the errors move together. One missing value or interval
    leaves the mean without one.

    >>> scores = [pd.DataFrame([ends], columns=ENDS) for ends in ([50, 47, 53], [70, 66, 74])]
    >>> mean_over_corpora(scores, independent=True).iloc[0].tolist()
    [60.0, 57.5, 62.5]
    >>> mean_over_corpora(scores, independent=False).iloc[0].tolist()
    [60.0, 56.5, 63.5]
    """
    value, low, high = np.stack([table[ENDS].to_numpy(float) for table in scores]).T
    order = 2 if independent else 1
    mean = value.mean(axis=1)
    below = np.linalg.norm(value - low, order, axis=1) / len(scores)
    above = np.linalg.norm(high - value, order, axis=1) / len(scores)
    ends = {"value": mean, "low": mean - below, "high": mean + above}
    return pd.DataFrame(ends, index=scores[0].index)
