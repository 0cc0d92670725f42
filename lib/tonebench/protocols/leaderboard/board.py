"""Several systems' answers, lined up on the same clips and in the same classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tonebench.corpora.corpus import Corpus, describe, grouped_by, groups_of, relabel
from tonebench.corpora.schemes import OWN, LabelScheme
from tonebench.errors import InputError
from tonebench.evaluation.answers import Answers
from tonebench.evaluation.predictions import probability_columns
from tonebench.labels import count_labels
from tonebench.protocols.leaderboard import checks, clip_set
from tonebench.protocols.leaderboard.thresholds import decide
from tonebench.records import Finding, by_severity
from tonebench.tables import positions
from tonebench.tables.documents import Pairs
from tonebench.wording import listing


@dataclass(frozen=True, eq=False, repr=False)
class Gold:
    """A corpus as it was loaded, and in the classes of a scheme."""

    corpus: Corpus
    scheme: LabelScheme
    labelled: Corpus

    def __repr__(self) -> str:
        return f"{self.labelled!r}; scheme {self.scheme.name}"


@dataclass(frozen=True, eq=False, repr=False)
class Entrant:
    name: str
    exposure: str
    predictions: pd.DataFrame  # a row for each of the board's clips, in their order
    known: list[str]  # the board's classes that it can answer
    ranked: bool
    provenance: dict[str, Any]
    thresholds: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Board:
    gold: Gold
    clips: pd.DataFrame
    classes: list[str]
    entrants: list[Entrant]
    findings: list[Finding]

    @property
    def name(self) -> str:
        return self.gold.corpus.name

    @property
    def multilabel(self) -> bool:
        return self.gold.corpus.multilabel

    @property
    def grouped_by(self) -> str:
        return grouped_by(self.clips)

    def __repr__(self) -> str:
        lines = [f"{self.name}: {describe(self.clips, self.multilabel)}"]
        return "\n".join(lines + [f"{f.severity}: {f.message}" for f in self.findings])


def make_board(
    gold: Gold, entries: Sequence[Answers], subset: Pairs, shared_clips: bool, seed: int
) -> Board:
    name, multilabel = gold.corpus.name, gold.corpus.multilabel
    _require_comparable(gold, entries)
    clips, findings = clip_set.select(gold.labelled, subset)
    clips, unranked, notes = clip_set.agree(name, clips, entries, shared_clips)
    classes = sorted(count_labels(clips["label"].value_counts(), multilabel))
    if not classes:
        raise InputError(f"None of the chosen clips of {name} has a label.")
    findings = [*gold.labelled.findings, *findings, *notes]
    entrants = []
    for entry in entries:
        findings += [*entry.findings, *checks.copied_labels(entry, gold.corpus, gold.scheme)]
        rows = _on_clips(entry, clips)
        findings += checks.merged_answers(entry, rows, gold.scheme, multilabel)
        rows, thresholds = _in_scheme(rows, gold.scheme, multilabel), pd.DataFrame()
        if (rows["prediction"].isna() & (rows["status"] == "ok")).any():
            rows, thresholds, note = decide(rows, classes, entry, grouped_by(clips), seed)
            findings.append(note)
        said = count_labels(rows["prediction"].value_counts(), multilabel)
        possible = {*said, *map(gold.scheme.class_of, entry.classes)}
        known = [label for label in classes if label in possible]
        findings += checks.check_answers(entry, rows, said, classes, known, gold.corpus)
        ranked = entry.system not in unranked
        entrants.append(
            Entrant(entry.system, entry.exposure, rows, known, ranked, entry.provenance, thresholds)
        )
    findings += checks.check_clips(gold.labelled, clips, {finding.kind for finding in findings})
    return Board(gold, clips, classes, entrants, by_severity(dict.fromkeys(findings)))


def _require_comparable(gold: Gold, entries: Sequence[Answers]) -> None:
    name = gold.corpus.name
    if not entries:
        raise InputError(f"No prediction is about a clip of {name}. Leave that corpus out.")
    system, times = Counter(entry.system for entry in entries).most_common(1)[0]
    if times > 1:
        raise InputError(f"Two systems on {name} are named {system!r}. Rename one: NAME=FILE.")
    for entry in entries:
        if entry.scheme not in (None, OWN.name, gold.scheme.name):
            raise InputError(
                f"{entry.system} was saved under the scheme {entry.scheme}, and this run uses "
                f"{gold.scheme.name}. Different schemes are not ranked together. Pass --scheme "
                f"{entry.scheme}, or give the predictions as the system made them."
            )
    if len({entry.condition for entry in entries}) > 1:
        conditions = listing(f"{entry.system} under {entry.condition}" for entry in entries)
        raise InputError(f"Different conditions are not ranked together: {conditions}.")


def _on_clips(entry: Answers, clips: pd.DataFrame) -> pd.DataFrame:
    rows = entry.rows.reset_index(drop=True).reindex(positions(clips["id"], entry.rows["id"]))
    rows = rows.reset_index(drop=True)
    first = {
        "system": entry.system,
        "corpus": entry.corpus,
        "id": clips["id"],
        "condition": entry.condition,
        "label": clips["label"],
        "prediction": rows["prediction"],
        "group": groups_of(clips),
        "status": rows["status"].fillna("missing"),
    }
    return pd.concat([pd.DataFrame(first), rows.filter(regex="^(fold$|confidence$|p_)")], axis=1)


def _in_scheme(rows: pd.DataFrame, scheme: LabelScheme, multilabel: bool) -> pd.DataFrame:
    """An answer outside the scheme keeps its name and its probability, and is wrong."""
    if scheme is OWN:
        return rows
    columns = probability_columns(rows)
    said = count_labels(rows["prediction"].value_counts(), multilabel)
    names = {label: scheme.class_of(label) or label for label in [*said, *columns]}
    merged: dict[str, pd.Series] = {}
    combine = np.maximum if multilabel else np.add  # several labels are not alternatives
    for label, column in columns.items():
        target = f"p_{names[label]}"
        merged[target] = combine(merged[target], rows[column]) if target in merged else rows[column]
    rows = rows.drop(columns=rows.filter(regex="^p_").columns)
    answers = relabel(rows["prediction"], names, multilabel)
    return rows.assign(prediction=answers, scheme=scheme.name, **merged)
