"""What the steps share: scores from measures, partners for a floor, and what was not measured."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.evaluation.exchanges import Exchanges
from tonebench.evaluation.measures import gaps, summary
from tonebench.keys import OTHER_TURN, REFERENCE
from tonebench.progress import say
from tonebench.protocols.part import Part
from tonebench.records import Finding, comparison_table, score_table
from tonebench.systems.function import without_folders
from tonebench.wording import printable

OFF = "off"

_UNRANKED = ("av_offset_ms", "empty_replies")
_DRAWS = 30


def systems_of(turns: Exchanges) -> list[str]:
    return [name for name in turns.replies if name != REFERENCE]


def scored(turns: Exchanges, tables: list[pd.DataFrame]) -> Part:
    """Each metric's mean, and the gaps among the systems and to another turn's reply."""
    if not tables:
        return Part()
    measures = pd.concat(tables, ignore_index=True)
    scores = [
        turns.fields(system) | {"metric": metric} | summary(rows, metric)
        for (system, metric), rows in measures.groupby(["system", "metric"], sort=False)
    ]
    ranked = measures[~measures["metric"].isin(_UNRANKED)]
    compared = gaps(turns, ranked, [*systems_of(turns), OTHER_TURN])
    return Part(score_table(scores), comparison_table(compared), measures=measures)


def not_measured(metrics: Sequence[str], reason: str, systems: Sequence[str] = ("",)) -> Part:
    """For those systems, or for all."""
    rows = [
        {"metric": m, "system": system, "reason": reason} for m in metrics for system in systems
    ]
    return Part(tables={"not_measured": pd.DataFrame(rows)} if rows else {})


def attempted(
    turns: Exchanges, metrics: Sequence[str], what: str, step: Callable[[], Part]
) -> Part:
    """A model that cannot be had costs its own metrics, and no others."""
    try:
        return step()
    except InputError as error:
        reason = without_folders(str(error))
        say(printable(message := f"Not measured: {what}. {reason}"))
        finding = Finding("not_measured", "warning", turns.references.name, message)
        return Part(tables=not_measured(metrics, reason).tables, findings=[finding])


def partners(rows: pd.DataFrame, seed: int, same_speaker: bool | None = None) -> pd.Series:
    """Another row's index for each row that can have one, from another dialogue if possible."""
    chance, chosen = np.random.RandomState(seed), {}
    groups = pd.factorize(rows["group"])[0]
    speakers = pd.factorize(rows["speaker"])[0] if same_speaker is not None else 0 * groups
    for speaker in np.unique(speakers):
        pool = np.flatnonzero((speakers == speaker) == (same_speaker is not False))
        for row in np.flatnonzero(speakers == speaker) if len(pool) else []:
            drawn = chance.choice(pool, _DRAWS)
            if not len(fitting := drawn[groups[drawn] != groups[row]]):
                apart = pool[groups[pool] != groups[row]]
                fitting = chance.permutation(apart if len(apart) else pool[pool != row])
            if len(fitting):
                chosen[rows.index[row]] = rows.index[fitting[0]]
    return pd.Series(chosen, dtype=int)
