"""One system's predictions as arrays, from which scores and their intervals are computed."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from tonebench.evaluation.predictions import retrained_folds
from tonebench.labels import SEPARATOR
from tonebench.metrics import METRICS, classification, means, uncertainty
from tonebench.metrics.uncertainty import Estimate, Interval
from tonebench.records import ScoreRow
from tonebench.tables import positions


def binarise(labels: pd.Series, classes: list[str]) -> np.ndarray:
    """Turn sets of labels, joined by |, into a boolean matrix of clips by classes."""
    codes, cells = pd.factorize(labels.fillna(""))
    label_sets = [set(cell.split(SEPARATOR)) for cell in cells]
    flags = [[name in label_set for name in classes] for label_set in label_sets]
    return np.array(flags, bool)[codes]


class Scorer:
    """Scores one system's rows of a table of predictions, over a fixed set of classes.

    Attributes:
        y_true, y_pred: Class numbers, or with several labels a clip, boolean matrices.
        groups: How many speakers, or other groups, there are.
        blocks: For each clip, the number of the group that the jackknife leaves it out with.
        folds: How many separately trained models made the predictions.
    """

    def __init__(
        self,
        rows: pd.DataFrame,
        classes: list[str],
        *,
        multilabel: bool = False,
        folds: int | None = None,
    ) -> None:
        self.rows = rows
        self.classes = classes
        self.multilabel = multilabel
        self.folds = folds or retrained_folds(rows)
        encode = binarise if multilabel else positions
        self.y_true = encode(rows["label"], classes)
        self.y_pred = encode(rows["prediction"], classes)
        self._group, names = pd.factorize(rows["group"], sort=True)
        self.groups = len(names)
        self.blocks = uncertainty.blocks(self._group, self._rarest_class())

    def _rarest_class(self) -> np.ndarray:
        if not self.multilabel:
            return self.y_true + 1  # a clip without a label is at -1
        support = np.where(self.y_true, self.y_true.sum(axis=0), len(self.y_true) + 1)
        return support.argmin(axis=1)

    def subset(self, mask: np.ndarray) -> "Scorer":
        if mask.all():
            return self
        return Scorer(self.rows[mask], self.classes, multilabel=self.multilabel, folds=self.folds)

    def probabilities(self, classes: list[str]) -> np.ndarray:
        """Return a new matrix of clips by classes, with NaN where the system gave none."""
        columns = [f"p_{name}" for name in classes]
        return self.rows.reindex(columns=columns).to_numpy(float, copy=True)

    @cached_property
    def correct(self) -> np.ndarray:
        return self.y_true == self.y_pred

    @cached_property
    def tallies(self) -> np.ndarray:
        """A tally for each block, as `metrics.classification` describes it."""
        if self.multilabel:
            return classification.tally_flags(self.y_true, self.y_pred, self.blocks)
        return classification.tally(self.y_true, self.y_pred, len(self.classes), self.blocks)

    @cached_property
    def support(self) -> np.ndarray:
        """How many clips have each class as their label."""
        return self.tallies.sum(axis=0)[1]

    def class_weights(self, metric: str) -> np.ndarray:
        """How much one clip of each class counts towards a metric; over all clips they sum to 1."""
        weights = np.ones(len(self.support))
        if METRICS[metric].class_averaged:
            weights = 1 / np.maximum(self.support, 1)
        return weights / max(weights @ self.support, 1e-9)

    def effective_clips(self, metric: str) -> float:
        """How many equally weighted clips would make the metric as precise."""
        squares = self.class_weights(metric) ** 2 @ self.support
        return min(len(self.y_true), 1 / max(float(squares), 1e-18))

    def block_sizes(self, metric: str) -> np.ndarray:
        """How much each block counts towards a metric, or towards each class's value of it."""
        _, support, predicted = classification.unpack(self.tallies)
        if "class" not in METRICS[metric].uses:
            return support @ self.class_weights(metric)
        if metric == "precision":
            return predicted
        return support + predicted if metric == "f1" else support

    def interval(self, metric: str, clips: np.ndarray | float | None = None) -> Interval:
        """Compute a metric of the tallies. `clips` is the number of trials behind a rate."""
        declared = METRICS[metric]
        estimate = uncertainty.jackknife(
            declared, self.tallies, self.block_sizes(metric), self.folds
        )
        if declared.unit != "fraction":
            return uncertainty.bounded_interval(estimate, declared.bounds)
        if clips is None:
            clips = self.effective_clips(metric)
        return uncertainty.rate_interval(estimate, clips)

    def score(self, metric: str) -> ScoreRow:
        """Score a metric of the tallies."""
        return self.row(metric, self.interval(metric))

    def mean(self, metric: str, values: np.ndarray) -> ScoreRow:
        """Score a metric that is the mean of a value for each clip."""
        estimate = self._estimate_mean(values)
        interval = uncertainty.mean_interval(estimate, len(values), METRICS[metric].bounds)
        return self.row(metric, interval)

    def share(self, metric: str, flags: np.ndarray) -> ScoreRow:
        """Score a metric that is the share of clips that are flagged."""
        return self.row(metric, uncertainty.rate_interval(self._estimate_mean(flags), len(flags)))

    def _estimate_mean(self, values: np.ndarray) -> Estimate:
        sizes = np.bincount(self.blocks)
        sums = np.stack([np.bincount(self.blocks, values), sizes], axis=1)
        return uncertainty.jackknife(means.ratio, sums, sizes, self.folds)

    def row(self, metric: str, result: Interval | float) -> ScoreRow:
        """Write a score of these clips as a row, less the key that all of a system's rows share."""
        numbers = result if isinstance(result, Interval) else (result, np.nan, np.nan)
        value, low, high = map(float, numbers)
        sizes = {"n": len(self.y_true), "groups": self.groups}
        return {"metric": metric, "value": value, "low": low, "high": high, **sizes}

    def class_rows(self, metric: str, result: Interval) -> Iterator[ScoreRow]:
        """Write a row for each class, from arrays with an entry for each."""
        for index, sizes in enumerate(self._class_sizes):
            interval = Interval(result.value[index], result.low[index], result.high[index])
            yield self.row(metric, interval) | sizes

    @cached_property
    def _class_sizes(self) -> list[ScoreRow]:
        sizes: list[ScoreRow] = []
        for index, name in enumerate(self.classes):
            has_label = self.y_true[:, index] if self.multilabel else self.y_true == index
            groups = self._group[has_label]
            sizes.append({"class": name, "n": len(groups), "groups": len(pd.unique(groups))})
        return sizes
