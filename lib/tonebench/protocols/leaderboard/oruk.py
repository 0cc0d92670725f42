"""The figures that oruk-bench would print, whose conventions differ from tonebench's."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from tonebench.evaluation.scorer import Scorer
from tonebench.evaluation.scoring import score_systems
from tonebench.labels import SHARED_SEVEN
from tonebench.metrics import classification, declare, uncertainty
from tonebench.records import ScoreRow
from tonebench.tables import map_distinct

declare("oruk_accuracy", "oruk-bench accuracy")
declare("oruk_macro_f1", "oruk-bench macro-F1")
declare("oruk_weighted_f1", "oruk-bench weighted F1")
ORUK_METRICS = ("oruk_accuracy", "oruk_macro_f1", "oruk_weighted_f1")


def can_score(classes: Collection[str]) -> bool:
    return set(classes) <= {*SHARED_SEVEN, "calm"}


def score_as_oruk(
    predictions: pd.DataFrame, grouped_by: str, exposure: str, slices: pd.DataFrame
) -> pd.DataFrame:
    """Calm, a missing answer and an answer outside its seven classes all become neutral."""

    def seven(labels: pd.Series) -> pd.Series:
        return map_distinct(labels.fillna(""), lambda c: c if c in SHARED_SEVEN else "neutral")

    theirs = predictions.assign(**{c: seven(predictions[c]) for c in ("label", "prediction")})
    return score_systems(
        theirs, [_figures], grouped_by, exposure, classes=list(SHARED_SEVEN), slices=slices
    )


def _figures(outcomes: Scorer) -> Iterator[ScoreRow]:
    _, support, predicted = outcomes.tallies.sum(axis=0)

    def macro_f1(counts: np.ndarray) -> np.ndarray:
        """Over the classes in the labels or the answers. One that is only answered scores 0."""
        averaged = np.count_nonzero(support + predicted)
        return classification.f1(counts)[..., support > 0].sum(axis=-1) / averaged

    statistics = (classification.accuracy, macro_f1, classification.weighted_f1)
    for metric, statistic in zip(ORUK_METRICS, statistics, strict=True):
        estimate = uncertainty.jackknife(statistic, outcomes.tallies, outcomes.folds)
        clips = outcomes.effective_clips(metric.removeprefix("oruk_"))
        yield outcomes.row(metric, uncertainty.rate_interval(estimate, clips))
