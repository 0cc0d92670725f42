"""What a recogniser heard in several systems' replies: whether it collapsed, and who did better.

`labels` are the emotions that a system's replies should have, and `predicted` those that were
recognised. Both are indexed like the references' rows.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations

import pandas as pd

from tonebench.evaluation.comparison import compare_paired, compare_unpaired
from tonebench.evaluation.replies import Replies
from tonebench.records import Finding, ScoreRow, comparison_table

COLLAPSED = "recogniser_collapsed"  # a kind of finding

_MIN_REPLIES = 8
_COLLAPSED_SHARE = 0.8


def check_collapse(
    turns: Replies, system: str, labels: pd.Series, predicted: pd.Series
) -> Iterator[Finding]:
    """Report that nearly all replies were recognised as one emotion, though they should vary."""
    predicted = predicted.dropna()
    if len(predicted) < _MIN_REPLIES:
        return
    commonest = predicted.mode().iloc[0]
    others_heard = int(predicted.ne(commonest).sum())
    others_meant = int(labels[predicted.index].ne(commonest).sum())
    times = len(predicted) - others_heard
    if times >= _COLLAPSED_SHARE * len(predicted) and 2 * others_heard < others_meant:
        message = (
            f"The recogniser says {commonest} for {times:,} of the {len(predicted):,} replies of "
            f"{system}, where {len(predicted) - others_meant:,} should be. Either it does not work "
            "on this voice or the replies all sound alike, and the emotion score cannot tell "
            "which. Listen to some, or try another recognizer."
        )
        yield turns.finding(COLLAPSED, message)


def compare_recognition(
    turns: Replies, labels: Mapping[str, pd.Series], predicted: Mapping[str, pd.Series], metric: str
) -> pd.DataFrame:
    """Test the gap in UAR, which is called `metric`, between each two systems on the same items.

    Two systems whose replies should have different sets of classes have different chance levels,
    and are not compared.
    """
    tables = {}
    for system, meant in labels.items():
        items = turns.references.rows.loc[meant.index, ["id", "group"]]
        names = {"system": system, "corpus": turns.references.name}
        tables[system] = items.assign(label=meant, prediction=predicted[system], **names)
    pairs = [(a, b) for a, b in combinations(labels, 2) if set(labels[a]) == set(labels[b])]
    comparisons = []
    for first, second in pairs:
        test = _test_uar(tables[first], tables[second], second, len(pairs))
        comparisons.append(test | turns.key(first, metric))
    return comparison_table(comparisons)


def _test_uar(first: pd.DataFrame, second: pd.DataFrame, other: str, tests: int) -> ScoreRow:
    versus = {"system": other}
    if first["label"].equals(second["label"]):
        rows = compare_paired(first, second, versus, tests)
    else:  # each chose its own emotions. An item is still left out of both at once
        classes = sorted(set(first["label"]))
        rows = compare_unpaired(first, second, classes, versus, tests)
    return next(row for row in rows if row["metric"] == "uar")
