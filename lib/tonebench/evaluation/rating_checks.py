"""What a reader should know about a system's predicted ratings."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from tonebench.corpora import scales
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.scales import Scale
from tonebench.evaluation.predictions import TRUE, rated_targets
from tonebench.records import Finding

# Kinds of finding
MISMATCH = "scale_mismatch"
REVERSED = "scale_reversed"

_REVERSED_BELOW = -0.2  # a correlation, which must also lie three standard errors below 0


def answered_pairs(rows: pd.DataFrame, target: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the ratings and the answers of the clips that have both."""
    y_true = rows[TRUE + target].to_numpy(float)
    y_pred = rows[target].to_numpy(float)
    has_both = ~(np.isnan(y_true) | np.isnan(y_pred))
    return y_true[has_both], y_pred[has_both]


def scale_fault(y_true: np.ndarray, y_pred: np.ndarray) -> str | None:
    """Return REVERSED or MISMATCH if the answers seem to be on another scale than the ratings."""
    if len(y_true) < 2 or not (np.ptp(y_true) and np.ptp(y_pred)):
        return None
    correlation = np.corrcoef(y_true, y_pred)[0, 1]
    if correlation < min(_REVERSED_BELOW, -np.tanh(3 / np.sqrt(len(y_true)))):
        return REVERSED
    return MISMATCH if scales.seem_to_differ(y_true, y_pred) else None


def check_constant(system: str, corpus: str, rows: pd.DataFrame) -> Iterator[Finding]:
    """Report a target for which a system always gives one answer."""
    for target in rated_targets(rows):
        _, y_pred = answered_pairs(rows, target)
        if len(y_pred) and not np.ptp(y_pred):
            message = (
                f"{system} always answers {y_pred[0]:g} for {target}, so it has no correlation, "
                "and its CCC is 0."
            )
            yield Finding("constant_predictions", "warning", corpus, message)


def check_scales(
    system: str, corpus: Corpus, rows: pd.DataFrame, own_scales: Mapping[str, Scale]
) -> Iterator[Finding]:
    """Say which answers were mapped onto the corpus's scale, and which seem to need that."""
    for target in rated_targets(rows):
        own = scales.find_scale(own_scales, target)
        wanted = scales.scale_of(corpus, target)
        if own and wanted and own != wanted:
            message = f"The {target} of {system} was mapped from {own} onto {wanted}."
            yield Finding("scale_mapped", "info", corpus.name, message)

        y_true, y_pred = answered_pairs(rows, target)
        fault = scale_fault(y_true, y_pred)
        also = "" if wanted else f" {scales.CORPUS_OPTION} 1..7"
        if fault == REVERSED:
            message = (
                f"The {target} of {system} falls as the ratings rise (r = "
                f"{np.corrcoef(y_true, y_pred)[0, 1]:.2f}). If its scale is reversed, declare it "
                f"from least to most, as in {scales.OPTION} {target}=7..1{also}."
            )
            yield Finding(REVERSED, "error", corpus.name, message)
        elif fault == MISMATCH:
            message = (
                f"The {target} of {system} runs from {y_pred.min():.3g} to {y_pred.max():.3g}, and "
                f"the ratings from {y_true.min():.3g} to {y_true.max():.3g}. On another scale, CCC "
                "and the errors say nothing about a system. Declare the scales, as in "
                f"{scales.OPTION} 0..1{also}."
            )
            yield Finding(MISMATCH, "error", corpus.name, message)
