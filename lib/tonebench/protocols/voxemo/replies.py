"""A table of language models' replies, generated elsewhere."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tonebench.corpora import columns
from tonebench.corpora.catalogue import corpus_key
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.joining import join
from tonebench.errors import InputError
from tonebench.evaluation.prediction_files import MAX_SYSTEMS
from tonebench.records import Finding, read_exposure, without_paths
from tonebench.systems.prompts import BUILT_IN, ENSEMBLE, MAX_PROMPTS, prompt_key
from tonebench.tables import Table, map_distinct, read_table
from tonebench.wording import count, listing

_COLUMNS = {
    "id": columns.ID,
    "path": columns.PATH,
    "prompt": ["prompt name", "variant"],
    "reply": ["response", "output", "answer", "completion", "generation"],
    "system": ["model"],
    "corpus": ["dataset"],
    "exposure": [],
}


@dataclass(frozen=True, eq=False, repr=False)
class Replies:
    rows: pd.DataFrame  # system, exposure, corpus, id, prompt and reply
    findings: list[Finding]

    def __repr__(self) -> str:
        return (
            f"{count(len(self.rows), 'reply', 'replies')} of "
            f"{listing(self.rows['system'].unique())}"
        )


def read_replies(source: Any, corpora: Sequence[Corpus], prompts: Sequence[str]) -> Replies:
    """`prompts` are the names that are allowed besides the built-in ones."""
    path = source if isinstance(source, pd.DataFrame) else Path(os.path.expanduser(source))  # noqa: PTH111 - never raises
    table = read_table(path, _COLUMNS, name="The replies")
    for alternatives in (("id", "path"), ("prompt",), ("reply",)):
        table.require(*alternatives)
    rows = _described(table, "replies" if isinstance(path, pd.DataFrame) else path.stem, prompts)
    clips, findings = _clips(table, corpora), []
    if (unmatched := clips["id"].isna()).all():
        raise InputError(
            f"No id in {table.source} is a clip of {listing(c.name for c in corpora)}."
        )
    if unmatched.any():
        names = table.rows["id" if "id" in table.rows else "path"][unmatched]
        message = (
            f"Left out {count(len(names), 'reply', 'replies')} for no known clip: "
            f"{listing(names.unique(), limit=3)}."
        )
        findings.append(Finding("unmatched_predictions", "warning", corpora[0].name, message))
    rows = rows.join(clips)[~unmatched].drop_duplicates()
    key = ["system", "corpus", "id", "prompt"]
    table.part(rows.index.to_series().reindex(table.rows.index).notna()).refuse(
        rows.duplicated(key, keep=False), "different replies of one system to one clip and prompt."
    )
    return Replies(rows, findings)


def _described(table: Table, name: str, prompts: Sequence[str]) -> pd.DataFrame:
    rows = table.rows.assign(prompt=map_distinct(table.rows["prompt"], prompt_key))
    known = list(dict.fromkeys([*BUILT_IN, *prompts]))[:MAX_PROMPTS]
    if (other := ~rows["prompt"].isin(known)).any():
        advice = " The ensemble is computed here." * (ENSEMBLE in set(rows["prompt"]))
        table.refuse(
            other,
            f"the prompt {rows['prompt'][other].iloc[0]!r:.60} is none of "
            f"{listing(known, limit=20)}.{advice}",
        )
    rows = rows.reindex(columns=["system", "exposure", "prompt", "reply"], fill_value="")
    if "system" in table.rows:
        table.refuse(rows["system"] == "", "no system. Fill it in, or remove the row.")
    if (systems := rows["system"].nunique()) > MAX_SYSTEMS:
        raise InputError(f"{table.source} has {systems:,} systems; the limit is {MAX_SYSTEMS}.")
    return rows.assign(
        system=map_distinct(rows["system"], lambda text: without_paths(text) or name),
        exposure=map_distinct(
            rows["exposure"], lambda text: read_exposure(text or "undeclared", table.source)
        ),
    )


def _clips(table: Table, corpora: Sequence[Corpus]) -> pd.DataFrame:
    """Each row's corpus and clip, where it has one."""
    found = pd.DataFrame(index=table.rows.index, columns=["corpus", "id"], dtype="str")
    named = map_distinct(table.rows["corpus"], corpus_key) if "corpus" in table.rows else None
    if named is not None and len(corpora) == 1 and named.nunique() == 1:
        named = None
    for corpus in corpora:
        own = (
            table
            if named is None
            else table.part(named.isin(map(corpus_key, [corpus.name, corpus.title])))
        )
        clips = join(own, corpus).clips if len(own.rows) else np.zeros(0, int)
        matched = own.rows.index[clips >= 0]
        own.part(clips >= 0).refuse(
            found["id"][matched].notna(), "this id is in several corpora. Add a corpus column."
        )
        found.loc[matched, "corpus"] = corpus.name
        found.loc[matched, "id"] = corpus.clips["id"].to_numpy()[clips[clips >= 0]]
    return found
