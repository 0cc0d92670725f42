"""Tested differences between scores, and the ranks that they allow."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.keys import HEADLINE, MULTILABEL_HEADLINE
from tonebench.metrics import classification, uncertainty
from tonebench.metrics.outcomes import Outcomes, classes_of, key_of
from tonebench.metrics.uncertainty import Statistic
from tonebench.records import comparison_table

Row = dict[str, Any]  # of the table of comparisons


def compare_predictions(predictions: pd.DataFrame, multilabel: bool = False) -> pd.DataFrame:
    """Every pair of systems on the same clips, the better by the first headline metric first."""
    if predictions["system"].nunique() < 2:
        return comparison_table()
    classes = classes_of(predictions, multilabel)
    needed = predictions.drop(columns=predictions.filter(regex="^p_").columns)
    systems = [
        Outcomes(answers.sort_values("id", ignore_index=True), classes, multilabel)
        for _, answers in needed.groupby("system", sort=False)
    ]
    _require_same_clips(systems)
    metrics = MULTILABEL_HEADLINE if multilabel else HEADLINE
    lead = getattr(classification, metrics[0])
    systems.sort(key=lambda system: -float(lead(system.tallies.sum(axis=0))))
    pairs = list(combinations(systems, 2))
    return comparison_table(
        row
        for first, second in pairs
        for row in _paired(first, second, {"system": key_of(second.rows)["system"]}, len(pairs))
    )


def compare_paired(
    first: pd.DataFrame, second: pd.DataFrame, versus: Mapping[str, str], tests: int
) -> Iterator[Row]:
    """Two sets of answers for the same clips, as one of a family of that many tests."""
    classes = classes_of(first, multilabel=False)
    sides = [
        Outcomes(r.sort_values("id", ignore_index=True), classes, False) for r in (first, second)
    ]
    _require_same_clips(sides)
    return _paired(sides[0], sides[1], versus, tests)


def _paired(
    first: Outcomes, second: Outcomes, versus: Mapping[str, str], tests: int
) -> Iterator[Row]:
    key = key_of(first.rows) | {"versus": dict(versus)}
    both, disputed = np.stack([first.tallies, second.tallies], axis=1), _disputed(first, second)
    for metric in MULTILABEL_HEADLINE if first.multilabel else HEADLINE:
        clip_error = float(np.sqrt(first.class_weights(metric) ** 2 @ disputed))
        yield key | tested_gap(metric, both, max(first.folds, second.folds), clip_error, tests)


def compare_apart(
    first: Outcomes, second: Outcomes, versus: Mapping[str, str], tests: int
) -> Iterator[Row]:
    """Answers for different clips. A speaker with clips on both sides is left out of both."""
    sides, classes = (first, second), len(first.classes)
    groups = pd.concat(side.rows["corpus"] + "\0" + side.rows["group"] for side in sides)
    gold, predicted = (
        np.concatenate([getattr(s, n) for s in sides]) for n in ("gold", "predicted")
    )
    blocks = uncertainty.blocks(pd.factorize(groups, sort=True)[0], gold)
    cells = 2 * blocks + (np.arange(len(gold)) >= len(first.gold))
    both = classification.tally(gold, predicted, classes, cells)
    both = np.pad(both, ((0, len(both) % 2), (0, 0), (0, 0))).reshape(-1, 2, 3, classes)
    freedom = min(first.groups, second.groups, uncertainty.MAX_BLOCKS) - 1
    key = key_of(first.rows) | {"versus": dict(versus)}
    for metric in HEADLINE:
        variance = 0.0
        for side in sides:
            hits, support, _ = side.tallies.sum(axis=0)
            shares = side.class_weights(metric) * support
            variance += shares**2 @ uncertainty.rate_variance(hits, support)
        folds = max(first.folds, second.folds)
        yield key | tested_gap(metric, both, folds, float(np.sqrt(variance)), tests, freedom)


def compare_recalls(
    first: pd.DataFrame, second: pd.DataFrame, versus: Mapping[str, Any]
) -> Iterator[Row]:
    """Each class's recall on two sets of clips, which both have every class."""
    classes = classes_of(first, multilabel=False)
    for name in classes:
        sides = (Outcomes(rows[rows["label"] == name], [name], False) for rows in (first, second))
        for row in compare_apart(next(sides), next(sides), versus, len(classes)):
            if row["metric"] == "accuracy":
                yield row | {"metric": "recall", "class": name}


def tested_gap(
    metric: str,
    both: np.ndarray,
    folds: int,
    clip_error: float,
    tests: int,
    freedom: int | None = None,
) -> Row:
    """`both` holds, for each group, the tallies of the two sides."""
    estimate = uncertainty.jackknife(_difference(getattr(classification, metric)), both, folds)
    estimate = estimate if freedom is None else estimate._replace(freedom=freedom)
    test = uncertainty.paired_test(estimate, clip_error, tests)
    return {"metric": metric} | test._asdict() | {"significant": test.p < uncertainty.ALPHA}


def _require_same_clips(systems: Sequence[Outcomes]) -> None:
    first, *others = (system.rows for system in systems)
    for other in others:
        if not first[["id", "label", "group"]].equals(other[["id", "label", "group"]]):
            names = " and ".join(key_of(rows)["system"] for rows in (first, other))
            raise InputError(f"{names} were not tested on the same clips.")


def _disputed(first: Outcomes, second: Outcomes) -> np.ndarray:
    """For each class, the clips that only one of the two gets right."""
    differing = first.correct != second.correct
    if first.multilabel:
        return differing.sum(axis=0) / 4  # one label moves F1 about half as far as it moves recall
    return np.bincount(first.gold[differing], minlength=len(first.classes))


def _difference(metric: Statistic) -> Statistic:
    return lambda both: metric(both[..., 0, :, :]) - metric(both[..., 1, :, :])


def rank_systems(scores: pd.DataFrame, comparisons: pd.DataFrame) -> pd.DataFrame:
    """Rank by one metric: `scores` has its row for each system, and `comparisons` for each pair.

    A system that is not significantly below the one above shares its rank. A chain of such steps
    can span a real gap, so `beaten_by` names every system that is significantly better.
    """
    ordered = scores.sort_values(["value", "system"], ascending=[False, True])
    beats, margins = set(), []
    for pair in comparisons.itertuples():
        sides = (pair.system, pair.versus["system"])
        if pair.significant:
            beats.add(sides if pair.difference > 0 else sides[::-1])
        margins.append(max(pair.high - pair.difference, pair.difference - pair.low))
    # Two systems with the same answers have no margin, which says nothing about the data.
    margins = [margin for margin in margins if margin > 0]
    gap = np.nan
    if margins:
        groups = int(ordered["groups"].iloc[0])
        gap = uncertainty.detectable_gap(float(np.median(margins)), groups, len(comparisons))
    names = list(ordered["system"])
    ranks: list[int] = []
    for place, name in enumerate(names):
        is_shared = place and (names[place - 1], name) not in beats
        ranks.append(ranks[-1] if is_shared else place + 1)
    return ordered[["corpus", "system", "metric", "value", "low", "high", "exposure"]].assign(
        rank=ranks,
        beaten_by=[[other for other in names if (other, name) in beats] for name in names],
        detectable_gap=gap,
    )
