"""One system's rows of a predictions table as arrays, and the intervals that follow from them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tonebench.labels import SEPARATOR, count_labels
from tonebench.metrics import classification, uncertainty
from tonebench.metrics.uncertainty import Interval
from tonebench.tables import positions

Figure = dict[str, Any]  # a row of scores, less the fields that all of a system's rows share

_CLASS_AVERAGED = ("uar", "macro_f1")


def probability_columns(predictions: pd.DataFrame) -> dict[str, str]:
    """Each class that has probabilities in these rows, with its column."""
    columns = (name for name in predictions.columns if name.startswith("p_"))
    return {name[2:]: name for name in columns if predictions[name].notna().any()}


def scored_classes(predictions: pd.DataFrame) -> list[str]:
    """Those that ever get a probability above zero."""
    columns = probability_columns(predictions).items()
    return [name for name, column in columns if (predictions[column] > 0).any()]


def retrained_folds(predictions: pd.DataFrame) -> int:
    return max(1, predictions["fold"].nunique()) if "fold" in predictions else 1


def classes_of(predictions: pd.DataFrame, multilabel: bool) -> list[str]:
    return sorted(count_labels(predictions["label"].value_counts(), multilabel))


def key_of(answers: pd.DataFrame) -> dict[str, Any]:
    first = answers.iloc[0]
    fields = ("system", "corpus", "trained_on", "condition", "slice")
    key = {name: first[name] if isinstance(first.get(name), str) else None for name in fields}
    return key | {"slice": key["slice"] or "all", "class": None}


def flags_of(labels: pd.Series, classes: list[str]) -> np.ndarray:
    """A boolean matrix of clips by classes, from labels joined by |."""
    codes, cells = pd.factorize(labels.fillna(""))
    sets = [set(cell.split(SEPARATOR)) for cell in cells]
    return np.array([[name in labels for name in classes] for labels in sets], bool)[codes]


class Outcomes:
    """`gold` and `predicted` are class numbers, or with several labels a clip, boolean matrices."""

    def __init__(
        self, rows: pd.DataFrame, classes: list[str], multilabel: bool, folds: int | None = None
    ) -> None:
        self.rows, self.classes, self.multilabel = rows, classes, multilabel
        self.folds = folds or retrained_folds(rows)
        encode = flags_of if multilabel else positions
        self.gold, self.predicted = (encode(rows[c], classes) for c in ("label", "prediction"))
        self._group, names = pd.factorize(rows["group"], sort=True)
        self.groups = len(names)
        self.blocks = uncertainty.blocks(self._group, self._rarest_class())

    def _rarest_class(self) -> np.ndarray:
        if self.multilabel:
            return np.where(self.gold, self.gold.sum(axis=0), len(self.gold) + 1).argmin(axis=1)
        return self.gold + 1  # a clip without a label is OUTSIDE, at -1

    def part(self, kept: np.ndarray) -> "Outcomes":
        if kept.all():
            return self
        return Outcomes(self.rows[kept], self.classes, self.multilabel, self.folds)

    def scores(self, classes: list[str]) -> np.ndarray:
        """Clips by classes, NaN where the system gave none."""
        columns = [f"p_{name}" for name in classes]
        return self.rows.reindex(columns=columns).to_numpy(float, copy=True)

    @cached_property
    def correct(self) -> np.ndarray:
        return self.gold == self.predicted

    @cached_property
    def tallies(self) -> np.ndarray:
        if self.multilabel:
            return classification.tally_flags(self.gold, self.predicted, self.blocks)
        return classification.tally(self.gold, self.predicted, len(self.classes), self.blocks)

    def class_weights(self, metric: str) -> np.ndarray:
        """How much one clip of each class counts towards a metric; over all clips they sum to 1."""
        support = self.tallies.sum(axis=0)[1]
        weights = 1 / np.maximum(support, 1) if metric in _CLASS_AVERAGED else np.ones(len(support))
        return weights / max(weights @ support, 1e-9)

    def effective_clips(self, metric: str) -> float:
        squares = self.class_weights(metric) ** 2 @ self.tallies.sum(axis=0)[1]
        return min(len(self.gold), 1 / max(float(squares), 1e-18))

    def rate(self, metric: str, clips: np.ndarray | float) -> Interval:
        estimate = uncertainty.jackknife(getattr(classification, metric), self.tallies, self.folds)
        return uncertainty.rate_interval(estimate, clips)

    def mean(self, values: np.ndarray, most: float = np.inf) -> Interval | float:
        """The mean over clips of something that is never negative."""
        estimate = self._mean_estimate(values)
        value, low, high = uncertainty.t_interval(estimate)
        if estimate.error < 1e-12:  # identical values say nothing about their spread
            return float(value)
        return Interval(value, np.maximum(low, 0), np.minimum(high, most))

    def share(self, flags: np.ndarray) -> Interval:
        return uncertainty.rate_interval(self._mean_estimate(flags), len(flags))

    def _mean_estimate(self, values: np.ndarray) -> uncertainty.Estimate:
        sums = np.stack([np.bincount(self.blocks, values), np.bincount(self.blocks)], axis=1)
        return uncertainty.jackknife(lambda s: s[..., 0] / s[..., 1], sums, self.folds)

    def figure(self, metric: str, interval: Interval | float) -> Figure:
        numbers = interval if isinstance(interval, Interval) else (interval, np.nan, np.nan)
        value, low, high = map(float, numbers)
        counts = {"n": len(self.gold), "groups": self.groups}
        return {"metric": metric, "value": value, "low": low, "high": high} | counts

    def class_figures(self, metric: str, intervals: Interval) -> Iterator[Figure]:
        for index, (name, clips, groups) in enumerate(self._class_sizes):
            figure = self.figure(metric, Interval(*(column[index] for column in intervals)))
            yield figure | {"class": name, "n": clips, "groups": groups}

    @cached_property
    def _class_sizes(self) -> list[tuple[str, int, int]]:
        members = (
            self._group[self.gold[:, index] if self.multilabel else self.gold == index]
            for index in range(len(self.classes))
        )
        return [
            (name, len(groups), len(pd.unique(groups)))
            for name, groups in zip(self.classes, members, strict=True)
        ]
