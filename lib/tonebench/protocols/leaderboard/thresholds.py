"""From a score for each label to a set of labels, without using a speaker's own labels."""

import numpy as np
import pandas as pd

from tonebench.corpora.annotations import labels_from_flags
from tonebench.errors import InputError
from tonebench.evaluation.answers import Answers
from tonebench.evaluation.predictions import probability_columns
from tonebench.evaluation.scorer import binarise
from tonebench.metrics.multilabel import THRESHOLD_FOLDS, held_out_thresholds
from tonebench.records import Finding


def decide(
    rows: pd.DataFrame, classes: list[str], entry: Answers, unit: str, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame, Finding]:
    """The rows with their predictions, the thresholds by fold and label, and a finding."""
    columns = {name: c for name, c in probability_columns(rows).items() if name in classes}
    if not columns:
        raise InputError(f"{entry.system} scores none of the labels of {entry.corpus}.")
    names, scores = list(columns), rows[list(columns.values())].to_numpy(float)
    group, groups = pd.factorize(rows["group"], sort=True)
    folds = np.random.RandomState(seed).permutation(len(groups))[group] % THRESHOLD_FOLDS
    if len(groups) > 1:
        thresholds = held_out_thresholds(binarise(rows["label"], names), scores, folds)
        how = f"fitted for the highest F1 on other {unit}s, in {len(thresholds)} folds"
    elif np.nanmin(scores) >= 0 and np.nanmax(scores) <= 1:
        thresholds, how = np.full((1, len(names)), 0.5), f"of 0.5, as there is no other {unit}"
    else:
        raise InputError(
            f"{entry.corpus} has one {unit}, so no threshold can be fitted for {entry.system}. "
            "Give probabilities, or the predicted labels."
        )
    chosen = labels_from_flags((scores >= thresholds[folds]) & (scores > -np.inf), names)
    answers = pd.Series(chosen, rows.index, dtype="str").where(rows["status"] == "ok")
    table = pd.DataFrame(
        (entry.system, name, fold + 1, thresholds[fold, label])
        for label, name in enumerate(names)
        for fold in range(len(thresholds))
    ).set_axis(["system", "class", "fold", "threshold"], axis="columns")
    message = f"{entry.system} gives scores, which became labels through thresholds {how}."
    note = Finding("thresholds", "info" if len(groups) > 1 else "warning", entry.corpus, message)
    return rows.assign(prediction=answers), table, note
