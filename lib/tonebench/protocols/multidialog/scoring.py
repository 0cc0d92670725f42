"""What the steps share: the anchors, scores from measures, and notes of what was not measured."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.evaluation.measures import score_measures
from tonebench.evaluation.replies import Replies
from tonebench.progress import say
from tonebench.records import Record
from tonebench.systems.function import without_folders
from tonebench.wording import printable

OFF = "off"  # in place of a model's name, skips its metrics

# The anchors: real turns that are scored like a system's, to show what a score means.
REFERENCE = "(reference)"
OTHER_TURN = "(another turn)"
OTHER_SOUND = "(another turn's sound)"
SAME_SPEAKER = "(same speaker)"
OTHER_SPEAKER = "(another speaker)"

_UNRANKED = ("av_offset_ms", "empty_replies", "perplexity")
_DRAWS = 30


def systems_of(turns: Replies) -> list[str]:
    return [name for name in turns.replies if name != REFERENCE]


def systems_without(turns: Replies, column: str) -> list[str]:
    return [name for name in systems_of(turns) if column not in turns.replies[name]]


def score_tables(turns: Replies, tables: Sequence[pd.DataFrame]) -> Record:
    """Average the measures, and compare the systems with each other and another turn's reply."""
    return score_measures(turns, tables, [*systems_of(turns), OTHER_TURN], _UNRANKED)


def not_measured(metrics: Sequence[str], reason: str, systems: Sequence[str] = ("",)) -> Record:
    """Record why metrics are absent for these systems. An empty name stands for all of them."""
    rows = []
    for metric in metrics:
        rows += [{"metric": metric, "system": system, "reason": reason} for system in systems]
    return Record(tables={"not_measured": pd.DataFrame(rows)} if rows else {})


def unavailable(turns: Replies, metrics: Sequence[str], subject: str, error: InputError) -> Record:
    """Record a model that cannot be used, which costs its own metrics and no others."""
    reason = without_folders(str(error))
    message = f"Not measured: {subject}. {reason}"
    say(printable(message))
    finding = turns.finding("not_measured", message)
    return not_measured(metrics, reason) + Record(findings=[finding])


def draw_partners(rows: pd.DataFrame, seed: int, same_speaker: bool | None = None) -> pd.Series:
    """Draw another row's index for each row that can have one, from another dialogue if possible.

    `same_speaker` asks for a row of the same speaker, of another one, or with None, of any.
    """
    rng = np.random.RandomState(seed)
    groups, _ = pd.factorize(rows["group"])
    speakers = np.zeros_like(groups) if same_speaker is None else pd.factorize(rows["speaker"])[0]
    partners = {}
    for speaker in np.unique(speakers):
        is_speaker = speakers == speaker
        pool = np.flatnonzero(~is_speaker if same_speaker is False else is_speaker)
        if not len(pool):
            continue
        for row in np.flatnonzero(is_speaker):
            drawn = rng.choice(pool, _DRAWS)
            fitting = drawn[groups[drawn] != groups[row]]
            if not len(fitting):
                elsewhere = pool[groups[pool] != groups[row]]
                fitting = rng.permutation(elsewhere if len(elsewhere) else pool[pool != row])
            if len(fitting):
                partners[rows.index[row]] = rows.index[fitting[0]]
    return pd.Series(partners, dtype=int)
