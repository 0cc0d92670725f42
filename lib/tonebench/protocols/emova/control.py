"""Whether a reply sounds as it was meant to: by a recogniser's emotion, and by measured pitch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tonebench.corpora.audit import Audit, audit_corpus
from tonebench.corpora.copies import samples_of
from tonebench.corpora.corpus import Corpus, grouped_by
from tonebench.corpora.locate import load_corpus
from tonebench.errors import InputError
from tonebench.metrics.scoring import overall, tabulate
from tonebench.protocols.emova.exchanges import Exchanges, clips_of
from tonebench.protocols.emova.hearing import EMOTIONS, PITCHES, styles
from tonebench.protocols.emova.measuring import measure
from tonebench.protocols.part import Part, joined
from tonebench.protocols.transfer import within
from tonebench.records import Finding
from tonebench.systems.acoustic import median_pitch
from tonebench.systems.predictions import Fitted, fit_folds, stacked
from tonebench.systems.registry import open_systems
from tonebench.systems.system import System
from tonebench.wording import listing

PITCH_SEMITONES = 1.5  # from a voice's normal pitch, to count as low or high

_FOLDS, _NONE = 5, "(none)"


@dataclass(frozen=True, eq=False, repr=False)
class Recogniser:
    system: System
    speech: Audit | None  # labelled speech of the four emotions

    def __repr__(self) -> str:
        return self.system.name + (f" on {self.speech.corpus.name}" if self.speech else "")


def open_recogniser(
    system: Any, corpus: Any, *, seed: int = 0, skip_unreadable: bool = False
) -> Recogniser | None:
    """`corpus` trains one that learns, and gives any recogniser a score of its own."""
    if system is None:
        return None
    [opened] = open_systems([system])
    if corpus is None and opened.learns:
        raise InputError(
            f"The recognizer {opened.name} has to be trained. Set recognizer_corpus, such "
            "as crema-d."
        )
    if corpus is None:
        return Recogniser(opened, None)
    whole = load_corpus(corpus)
    if absent := [name for name in EMOTIONS if name not in whole.class_counts]:
        raise InputError(
            f"{whole.name} lacks {listing(absent)}, and the recognizer needs {listing(EMOTIONS)}."
        )
    four = replace(whole, clips=whole.clips[whole.clips["label"].isin(EMOTIONS)])
    speech = audit_corpus(
        four, f"speakers:{_FOLDS}" if opened.learns else None, seed, skip_unreadable
    )
    speech.require_usable()
    opened.check(speech)
    return Recogniser(opened, speech)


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
    system, speech, parts = recogniser.system, recogniser.speech, []
    train = pd.DataFrame({"label": EMOTIONS})
    if speech:
        graded = pd.concat(rows["audio_hash"] for rows in requested.values())
        train = speech.clips[~speech.clips["audio_hash"].isin(graded)]
        if system.learns and set(train["label"]) != set(EMOTIONS):
            raise InputError(
                f"The replies are the clips of {speech.corpus.name}, so the recognizer "
                "cannot be trained on it."
            )
        parts.append(_own_score(system, speech, seed))
    trained = system.fit(train if system.learns else pd.DataFrame({"label": EMOTIONS}), seed)
    for name, rows in requested.items():
        clips, heard = clips_of(rows), pd.Series(dtype="str")
        if len(clips := clips[~clips["silent"].astype(bool)].assign(silent=False)):
            checked = Audit(Corpus(exchanges.references.name, clips), clips, None, [])
            heard = within(Fitted(system, trained, "", train, clips).predict(checked), EMOTIONS)[
                "prediction"
            ]
            parts.append(Part(findings=list(system.findings(checked, clips))))
        parts.append(_confused(exchanges, name, "emotion", rows, heard))
    corpus = speech.provenance()["corpus"] if speech else None
    return joined(
        [
            *parts,
            Part(
                provenance={
                    "recogniser": {"name": system.name, "corpus": corpus} | system.provenance()
                }
            ),
        ]
    )


def _own_score(system: System, speech: Audit, seed: int) -> Part:
    if speech.split:
        fits = fit_folds(system, speech.clips, speech.split.folds, seed)
    else:
        fits = [Fitted(system, system.fit(speech.clips, seed), "", speech.clips, speech.clips)]
    rows = within(stacked(fit.predict(speech) for fit in fits), EMOTIONS).assign(
        condition="recogniser"
    )
    scores = tabulate(rows, EMOTIONS, grouped_by(speech.clips), "in-distribution", [overall])
    findings = [
        f
        for f in speech.findings
        if f.severity == "error" or f.kind in ("lossy_audio", "not_comparable")
    ]
    return Part(
        scores[scores["metric"] == "uar"],
        findings=[*findings, *system.findings(speech, speech.clips)],
    )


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
