"""Reading the table of predictions, which has a row for each system and clip.

docs/results.md lists its columns.
"""

import numpy as np
import pandas as pd

from tonebench.corpora.targets import numeric_columns
from tonebench.labels import count_labels

# Before a target's name, in the columns of its rating and of the training clips' mean rating. The
# column with the bare name holds the system's answer.
TRUE = "true_"
BASELINE = "baseline_"


def rated_targets(predictions: pd.DataFrame) -> list[str]:
    """List the targets of predicted ratings. Predicted classes have none."""
    return [] if "label" in predictions else numeric_columns(predictions, TRUE)


def true_columns(predictions: pd.DataFrame) -> list[str]:
    """List the columns that hold the right answers."""
    return [TRUE + target for target in rated_targets(predictions)] or ["label"]


def probability_columns(predictions: pd.DataFrame) -> dict[str, str]:
    """Map each class that has probabilities in these rows to its column."""
    columns = [name for name in predictions.columns if name.startswith("p_")]
    return {name.removeprefix("p_"): name for name in columns if predictions[name].notna().any()}


def without_probabilities(predictions: pd.DataFrame) -> pd.DataFrame:
    return predictions.drop(columns=predictions.filter(regex="^p_").columns)


def scored_classes(predictions: pd.DataFrame) -> list[str]:
    """List the classes that ever get a probability above zero."""
    columns = probability_columns(predictions)
    return [name for name, column in columns.items() if (predictions[column] > 0).any()]


def classes_of(predictions: pd.DataFrame, multilabel: bool = False) -> list[str]:
    """List the classes among the true labels. Ratings have none."""
    if rated_targets(predictions):
        return []
    return sorted(count_labels(predictions["label"].value_counts(), multilabel))


def confidence_of(predictions: pd.DataFrame) -> pd.Series:
    """Return the probability that each row gives its own prediction, or NaN if it has none."""
    confidence = predictions.get("confidence", pd.Series(np.nan, predictions.index))
    for name, column in probability_columns(predictions).items():
        probability = predictions[column]
        if_predicted = probability.where(predictions["prediction"] == name, 0)
        confidence = confidence.add(if_predicted.where(probability.notna()), fill_value=0)
    return confidence


def retrained_folds(predictions: pd.DataFrame) -> int:
    """Count the separately trained models behind one system's rows."""
    return max(1, predictions["fold"].nunique()) if "fold" in predictions else 1


def key_of(predictions: pd.DataFrame) -> dict[str, str | None]:
    """Return the key, but for the metric, of the scores of one system's rows."""
    first = predictions.iloc[0]
    key = {}
    for name in ("system", "corpus", "trained_on", "condition", "slice"):
        value = first.get(name)
        key[name] = value if isinstance(value, str) else None
    return key | {"slice": key["slice"] or "all", "class": None}


def restrict_to_classes(predictions: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """Predict the likeliest of these classes alone. A row without probabilities stays as it is."""
    if rated_targets(predictions):
        return predictions
    kept = predictions.reindex(columns=[f"p_{name}" for name in sorted(classes)])
    shares = kept.div(kept.sum(axis="columns"), axis="index").dropna(how="all")
    likeliest = shares.idxmax(axis="columns").astype("str").str.removeprefix("p_")
    prediction = likeliest.combine_first(predictions["prediction"])
    return without_probabilities(predictions).assign(prediction=prediction).join(shares)
