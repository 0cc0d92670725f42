"""Whether a reply is in the reference's voice, beside real pairs of one speaker and of two."""

import numpy as np
import pandas as pd
from scipy import stats

from tonebench.evaluation.exchanges import Exchanges, clips_of
from tonebench.evaluation.measures import measure
from tonebench.keys import OTHER_SPEAKER, REFERENCE, SAME_SPEAKER
from tonebench.protocols.multidialog.scoring import (
    OFF,
    attempted,
    not_measured,
    partners,
    scored,
    systems_of,
)
from tonebench.protocols.part import Part, joined
from tonebench.records import Finding, score_table
from tonebench.wording import count

METRIC, SEPARATION = "speaker_similarity", "speaker_auc"
MIN_SECONDS = 0.35  # an x-vector's layers need 16 frames

_MIN_AUC = 0.6


def voice(turns: Exchanges, speaker_model: str, *, seed: int = 0) -> Part:
    mute = [name for name in systems_of(turns) if "audio" not in turns.replies[name]]
    if len(mute) == len(systems_of(turns)):
        return not_measured([METRIC], "No reply has speech.")
    if "audio" not in (true := turns.replies[REFERENCE]) or len(_usable(true)) < 2:
        return not_measured([METRIC], "Fewer than two references have speech.")
    if speaker_model == OFF:
        return not_measured([METRIC], "speaker_model is off.")
    outcome = attempted(turns, [METRIC], "the voice", lambda: _compared(turns, speaker_model, seed))
    return joined([not_measured([METRIC], "It has no speech.", mute), outcome])


def _usable(rows: pd.DataFrame) -> pd.DataFrame:
    clips = clips_of(rows)
    return clips[~clips["silent"].astype(bool) & (clips["duration"] >= MIN_SECONDS)]


def _compared(turns: Exchanges, model: str, seed: int) -> Part:
    from tonebench.models.speaker import SpeakerEncoder

    voices, items = SpeakerEncoder(model), turns.references.rows
    clips = {name: _usable(rows) for name, rows in turns.replies.items() if "audio" in rows}
    vectors = {
        name: pd.DataFrame(voices.embed(own), own.index) for name, own in clips.items() if len(own)
    }
    if voices.layer is not None:  # what all speech shares would put every cosine near 1
        centre, spread = vectors[REFERENCE].mean(), vectors[REFERENCE].std().replace(0, 1)
        vectors = {name: (own - centre) / spread for name, own in vectors.items()}
    true, unscored = vectors.pop(REFERENCE), []
    named = items.loc[true.index].query("speaker != ''")
    for name, is_same in ((SAME_SPEAKER, True), (OTHER_SPEAKER, False)):
        if len(other := partners(named, seed, is_same)):
            vectors[name] = true.loc[other].set_axis(other.index)
    tables = {}
    for name in dict.fromkeys([*(n for n in clips if n != REFERENCE), *vectors]):
        values = _cosines(vectors.get(name, true[:0]), true).reindex(items.index)
        tables[name] = measure(
            turns, name, METRIC, values, np.where(values.isna(), "missing", "ok")
        )
        if name in clips and (left := int(values.isna().sum())):
            unscored.append(f"{count(left, 'reply', 'replies')} of {name}")
    message = (
        f"The voice is not scored for {', '.join(unscored)}: the reply or its reference is "
        f"missing, silent or under {MIN_SECONDS} s."
    )
    findings = [Finding("unscored", "warning", turns.references.name, message)] * bool(unscored)
    facts = Part(findings=findings, provenance={"speaker_model": voices.provenance()})
    return joined([scored(turns, list(tables.values())), _separation(turns, tables), facts])


def _cosines(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    first, second = first.align(second, "inner", axis=0)
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return ((first * second).sum(axis="columns") / lengths).clip(-1, 1)


def _separation(turns: Exchanges, tables: dict[str, pd.DataFrame]) -> Part:
    """The AUC of the two anchors, which says whether this encoder can tell these voices apart."""
    if not tables.keys() >= {SAME_SPEAKER, OTHER_SPEAKER}:
        return not_measured([SEPARATION], "The references do not name two speakers, one twice.")
    same, other = (tables[name].dropna(subset="value") for name in (SAME_SPEAKER, OTHER_SPEAKER))
    auc = stats.mannwhitneyu(same["value"], other["value"]).statistic / len(same) / len(other)
    figure = {"metric": SEPARATION, "value": auc, "n": len(same), "groups": same["group"].nunique()}
    message = f"The speaker model hardly tells these speakers apart: its AUC is {auc:.2f}."
    findings = [Finding("poor_speaker_model", "warning", turns.references.name, message)]
    scores = score_table([turns.fields(REFERENCE) | figure])
    return Part(scores, findings=findings * bool(auc < _MIN_AUC))
