"""Whether a reply sounds as it was meant to: by a recogniser's emotion, and by measured pitch."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tonebench.corpora.corpus import samples_of
from tonebench.evaluation.exchanges import Exchanges, clips_of
from tonebench.evaluation.measures import measure
from tonebench.evaluation.recogniser import Recogniser, listen, recogniser_of
from tonebench.evaluation.scoring import overall, tabulate
from tonebench.protocols.emova.hearing import EMOTIONS, PITCHES, styles
from tonebench.protocols.part import Part, joined
from tonebench.records import Finding
from tonebench.systems.acoustic import median_pitch

PITCH_SEMITONES = 1.5  # from a voice's normal pitch, to count as low or high

_NONE = "(none)"


def open_recogniser(
    system: Any, corpus: Any, *, seed: int = 0, skip_unreadable: bool = False
) -> Recogniser | None:
    """`corpus` trains one that learns, and gives any recogniser a score of its own."""
    if system is None:
        return None
    return recogniser_of(system, corpus, EMOTIONS, len(EMOTIONS), seed, skip_unreadable)


def _requested(
    exchanges: Exchanges, style: str, known: list[str]
) -> Iterator[tuple[str, pd.DataFrame]]:
    """The style that a system chose, or if it names none, the reference's."""
    items = exchanges.references.rows
    for system, rows in exchanges.replies.items():
        rows = rows.assign(label=styles(rows.get(style, items[style])), group=items["group"])
        if "audio" in rows and (rows := rows[rows["label"].isin(known)])["label"].nunique() > 1:
            yield system, rows


def _confused(
    exchanges: Exchanges, system: str, style: str, rows: pd.DataFrame, heard: pd.Series
) -> Part:
    """A reply without sound or without an answer is a miss."""
    rows = rows[["id", "label", "group"]].assign(
        prediction=heard, system=system, corpus=exchanges.references.name, condition="none"
    )
    scores = tabulate(
        rows, sorted(set(rows["label"])), exchanges.references.grouped_by, "undeclared", [overall]
    )
    scores = scores[scores["metric"] == "uar"].assign(metric=f"{style}_control")
    counts = (
        rows.fillna({"prediction": _NONE})
        .groupby(["label", "prediction"])
        .size()
        .reset_index(name="clips")
    )
    same = (rows["label"] == rows["prediction"]).astype(float)
    status = np.where(rows["prediction"].isna(), "missing", "ok")
    table = measure(exchanges, system, f"{style}_control", same, "", detail=rows["prediction"]).loc[
        rows.index
    ]
    return Part(
        scores,
        tables={"controls": counts.assign(system=system, style=style)},
        measures=table.assign(status=status),
    )


def emotion_control(exchanges: Exchanges, recogniser: Recogniser | None, *, seed: int = 0) -> Part:
    """The requested emotion against the recogniser's choice among the four."""
    if recogniser is None or not (requested := dict(_requested(exchanges, "emotion", EMOTIONS))):
        return Part()
    heard, own = listen(recogniser, requested, exchanges.references.name, seed)
    each = (
        _confused(exchanges, name, "emotion", rows, heard[name]) for name, rows in requested.items()
    )
    return joined([own, *each])


def pitch_control(exchanges: Exchanges) -> Part:
    """Each reply's median F0 against that of its voice's replies at normal pitch."""
    parts = []
    for system, rows in _requested(exchanges, "pitch", PITCHES):
        clips = clips_of(rows)
        semitones = 12 * np.log2(
            pd.Series([median_pitch(samples_of(c)) for c in clips.itertuples()], clips.index, float)
        )
        voices = clips.get("voice", pd.Series("", clips.index))
        usual = semitones.where(clips["label"] == "normal").groupby(voices).transform("median")
        shift = (semitones - usual.fillna(semitones.groupby(voices).transform("median"))).dropna()
        heard = np.array(PITCHES)[np.searchsorted([-PITCH_SEMITONES, PITCH_SEMITONES], shift)]
        parts.append(
            _confused(exchanges, system, "pitch", rows, pd.Series(heard, shift.index, "str"))
        )
        if "voice" not in rows:
            message = (
                f"Pitch is measured as if {system} had one voice. If it has several, add a "
                "voice column."
            )
            parts.append(
                Part(findings=[Finding("one_voice", "info", exchanges.references.name, message)])
            )
    return joined(parts)
