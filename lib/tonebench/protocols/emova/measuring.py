"""From per-item measures to scores. A system's unusable reply counts; a judge's does not."""

import pandas as pd

from tonebench.evaluation.exchanges import Exchanges
from tonebench.evaluation.measures import gaps, paired, summary
from tonebench.keys import SOURCE_RULE
from tonebench.metrics import METRICS, means
from tonebench.protocols.part import Part
from tonebench.records import comparison_table, score_table

_LOSSES = {
    "listening_loss": ("judge_text_in", "judge_speech_in"),
    "speaking_loss": ("judge_speech_in", "judge_end_to_end"),
}


def scored(exchanges: Exchanges, tables: list[pd.DataFrame]) -> Part:
    """Each metric, also by EMOVA's own rule, and each pair of systems on their common items."""
    if not tables:
        return Part()
    measures, scores = pd.concat(tables, ignore_index=True), []
    for (system, metric), rows in measures.groupby(["system", "metric"], sort=False):
        fields = exchanges.fields(system)
        scores.append(fields | {"metric": metric} | summary(rows, metric))
        if SOURCE_RULE + metric in METRICS:
            valid = rows[rows["status"] == "ok"]
            scores.append(fields | {"metric": SOURCE_RULE + metric} | summary(valid, metric))
    for system, rows in measures.groupby("system", sort=False):
        for metric, sides in _LOSSES.items():
            if len(both := paired(*(rows[rows["metric"] == side] for side in sides))):
                loss = means.mean(both["gap"], both["group"], (-10, 10))
                scores.append(exchanges.fields(system) | {"metric": metric} | loss)
    # A system's speech is measured against words of its own, so no two are paired on that.
    shared = measures[~measures["metric"].str.startswith("speech_")]
    compared = comparison_table(gaps(exchanges, shared, list(exchanges.replies)))
    return Part(score_table(scores), compared, measures=measures)
