"""The one set of clips on which all systems of a leaderboard are scored."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tonebench.corpora.corpus import Corpus
from tonebench.errors import InputError
from tonebench.evaluation.answers import Answers
from tonebench.labels import SEPARATOR, fold_text
from tonebench.records import Finding
from tonebench.tables import map_distinct, name_key, positions
from tonebench.tables.documents import Pairs, read_pairs
from tonebench.wording import count, listing


def select(corpus: Corpus, subset: Pairs) -> tuple[pd.DataFrame, list[Finding]]:
    """The clips that meet every COLUMN=VALUE. A value may be several, parted by |."""
    clips, rules = corpus.clips, read_pairs(subset, "--subset")
    for name, wanted in rules:
        column = next((column for column in clips if name_key(column) == name_key(name)), None)
        if not name or column is None:
            raise InputError(
                f"--subset takes COLUMN=VALUE, and {corpus.name} has no column {name or wanted!r}. "
                f"Its columns are: {listing(clips.columns, limit=15)}."
            )
        values = map_distinct(clips[column].astype("str"), fold_text)
        for value in wanted.split(SEPARATOR):
            if not values.eq(fold_text(value)).any():
                raise InputError(
                    f"No clip of {corpus.name} has the {column} {value!r}. "
                    f"There are: {listing(clips[column].dropna().unique(), limit=12)}."
                )
        clips = clips[values.isin(map(fold_text, wanted.split(SEPARATOR)))]
    if len(clips) == len(corpus.clips):
        return clips, []
    where = " and ".join(f"{name} is {wanted}" for name, wanted in rules)
    message = f"Only the {len(clips):,} of {len(corpus.clips):,} clips whose {where} are scored."
    if [name_key(name) for name, _ in rules] == ["split"]:
        return clips, [Finding("untested_clips", "info", corpus.name, message)]
    return clips, [Finding("not_comparable", "warning", corpus.name, message)]


def agree(
    name: str, clips: pd.DataFrame, entries: Sequence[Answers], shared_only: bool
) -> tuple[pd.DataFrame, list[str], list[Finding]]:
    """The clips to score, the systems that cannot be ranked on them, and findings."""
    has_row = {entry.system: positions(clips["id"], entry.rows["id"]) >= 0 for entry in entries}
    findings = []
    if shared_only:
        kept, reason = np.all(list(has_row.values()), axis=0), "for which every system has a row"
    else:
        kept, reason = _declared(clips, entries, has_row), "on which these systems were run"
    if clips["label"][kept].isna().all():
        raise InputError(f"{name} has no labelled clip {reason}.")
    if left_out := int(clips["label"][~kept].notna().sum()):
        message = (
            f"Only the {int(kept.sum()):,} clips {reason} are scored, and {left_out:,} are not."
        )
        findings.append(Finding("not_comparable", "warning", name, message))
    attempted = int((np.any(list(has_row.values()), axis=0) & kept).sum())
    rows = {system: int((present & kept).sum()) for system, present in has_row.items()}
    unranked = [system for system in rows if len(rows) > 1 and 2 * rows[system] <= attempted]
    for system in unranked:
        message = (
            f"{system} is not ranked: it has rows for {rows[system]:,} of the "
            f"{count(attempted, 'clip')} that the systems answer, so it was probably run on "
            "another set. --shared-clips ranks all of them on the clips that they share."
        )
        findings.append(Finding("different_clips", "error", name, message))
    return clips[kept].reset_index(drop=True), unranked, findings


def _declared(
    clips: pd.DataFrame, entries: Sequence[Answers], has_row: dict[str, np.ndarray]
) -> np.ndarray:
    """The clips of the systems that say which they were run on, which must be the same for all."""
    first = next((entry.system for entry in entries if entry.own_clips), None)
    if first is None:
        return np.ones(len(clips), bool)
    declared, labelled = has_row[first], clips["label"].notna().to_numpy()
    for entry in entries:
        own = has_row[entry.system]
        if (labelled & ((own != declared) if entry.own_clips else (own & ~declared))).any():
            raise InputError(
                f"{first} was run on {count(int(declared.sum()), 'clip')} of {entry.corpus} and "
                f"{entry.system} on {int(own.sum()):,}, of which they share "
                f"{int((own & declared).sum()):,}. Different clip sets are not ranked together. "
                "Score them one at a time, or all on the clips that they share, with "
                "--shared-clips (the parameter shared_clips)."
            )
    return declared
