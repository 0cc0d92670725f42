"""Whether a reply sounds like the emotion that the reference is labelled with."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tonebench.corpora.multidialog import GOLD_ACTORS
from tonebench.evaluation.exchanges import Exchanges
from tonebench.evaluation.measures import measure
from tonebench.evaluation.recogniser import Recogniser, listen, recogniser_of
from tonebench.evaluation.scoring import overall, tabulate
from tonebench.keys import REFERENCE
from tonebench.labels import label_key
from tonebench.protocols.multidialog.scoring import attempted, not_measured, scored, systems_of
from tonebench.protocols.part import Part, joined
from tonebench.records import Finding
from tonebench.wording import count, listing

METRICS = ("emotion_uar", "emotion_accuracy")


def emotion(
    turns: Exchanges, recognizer: Any, corpus: Any, *, seed: int = 0, skip_unreadable: bool = False
) -> Part:
    """A reply without sound is a miss."""
    labels, findings = _labels(turns)
    mute = [name for name in systems_of(turns) if "audio" not in turns.replies[name]]
    if len(mute) == len(systems_of(turns)):
        return not_measured(METRICS, "No reply has speech.")
    if labels.nunique() < 2:
        return not_measured(METRICS, "The references have fewer than two emotions.")
    if recognizer is None:
        return not_measured(METRICS, "Set recognizer to any tonebench system.")

    def step() -> Part:
        ear = recogniser_of(recognizer, corpus, sorted(set(labels)), 2, seed, skip_unreadable)
        return joined([Part(findings=findings), *_recognised(turns, ear, labels, seed)])

    outcome = attempted(turns, METRICS, "emotion", step)
    return joined([outcome, not_measured(METRICS, "It has no speech.", mute)])


def _labels(turns: Exchanges) -> tuple[pd.Series, list[Finding]]:
    items, name, findings = turns.references.rows, turns.references.name, []
    labels = items["emotion"][items["emotion"] != ""].map(label_key)
    if turns.references.entry is None:
        return labels, []
    if len(gold := labels[items["speaker"].isin(GOLD_ACTORS)]) < len(labels):
        message = f"Emotion is scored on the {count(len(gold), 'turn')} of the gold-emotion actors."
        findings.append(Finding("labels_read", "info", name, message))
    if curious := int(gold.eq("curious").sum()):
        message = f"As in the paper, curious is merged into neutral ({curious:,})."
        findings.append(Finding("label_merge", "warning", name, message))
    return gold.replace("curious", "neutral"), findings


def _recognised(turns: Exchanges, ear: Recogniser, labels: pd.Series, seed: int) -> Iterator[Part]:
    items, corpus = turns.references.rows, turns.references.name
    known, sides = labels[labels.isin(ear.classes)], {}
    for name, rows in turns.replies.items():
        if "audio" in rows:
            rows = rows.loc[known.index].assign(label=known, group=items["group"])
            if len(rows := rows.dropna(subset="audio_hash") if name == REFERENCE else rows):
                sides[name] = rows
    heard, own = listen(ear, sides, corpus, seed)
    tables = []
    for name, rows in sides.items():
        said = heard[name].reindex(rows.index)
        table = rows[["id", "label", "group"]].assign(
            prediction=said, system=name, corpus=corpus, condition="none"
        )
        classes, unit = sorted(set(rows["label"])), turns.references.grouped_by
        scores = tabulate(table, classes, unit, "undeclared", [overall])
        yield Part(scores[scores["metric"] == "uar"].assign(metric=METRICS[0]))
        hits = measure(turns, name, METRICS[1], (said == rows["label"]) * 1.0, "", detail=said)
        tables.append(hits.loc[rows.index].assign(status=np.where(said.isna(), "missing", "ok")))
    yield scored(turns, tables)
    yield own
    shares = {"classes": ear.classes, "commonest": known.value_counts(normalize=True).max()}
    yield Part(provenance={"emotion": shares})
    if len(left := labels.drop(known.index)):
        message = (
            f"Emotion is not scored for {count(len(left), 'turn')}, whose label the recogniser "
            f"lacks: {listing(sorted(set(left)))}."
        )
        yield Part(findings=[Finding("unscored", "warning", corpus, message)])
