"""How far a score on another corpus moves with the choice of training speakers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from tonebench.corpora.audit import Audit
from tonebench.evaluation.fitting import FoldModel
from tonebench.evaluation.predictions import TRUE
from tonebench.metrics import ratings
from tonebench.metrics.uncertainty import ALPHA

SPREAD = "training_spread"  # the name of its table


def training_spread(
    models: Sequence[FoldModel], target: Audit, clips: pd.DataFrame
) -> pd.DataFrame:
    """Test a corpus's fold models on another, for UAR or for each target's CCC.

    Each has left out other speakers, so they are the replicates of a jackknife. `margin` is half
    the width of its 95% interval.
    """
    scores = pd.DataFrame([_main_scores(model.predict(target, clips), target) for model in models])
    fits = len(scores)
    error = np.sqrt((fits - 1) * scores.var(ddof=0))
    spread = {
        "class": scores.columns if target.corpus.targets else None,
        "fits": fits,
        "lowest": scores.min(),
        "highest": scores.max(),
        "margin": special.stdtrit(fits - 1, 1 - ALPHA / 2) * error,
    }
    return pd.DataFrame(spread).reset_index(drop=True)


def _main_scores(rows: pd.DataFrame, target: Audit) -> dict[str, float]:
    if not target.corpus.targets:
        is_right = rows["label"] == rows["prediction"]
        return {"uar": is_right.groupby(rows["label"]).mean().mean()}
    scores = {}
    for name in target.corpus.targets:
        y_true, y_pred = rows[[TRUE + name, name]].dropna().to_numpy().T
        scores[name] = float(ratings.ccc(ratings.summarise(y_true, y_pred)))
    return scores
