"""Reading a table of language models' replies that were generated elsewhere."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import pandas as pd

from tonebench.corpora import columns
from tonebench.corpora.catalogue import corpus_key
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.joining import join
from tonebench.corpora.references import as_source
from tonebench.errors import InputError
from tonebench.evaluation.prediction_files import check_system_column
from tonebench.records import Finding, read_exposure, without_paths
from tonebench.systems.prompts import BUILT_IN, ENSEMBLE, MAX_PROMPTS, Prompt, prompt_key
from tonebench.tables import Table, map_distinct, read_table
from tonebench.wording import count, listing

ReplySource: TypeAlias = str | os.PathLike[str] | pd.DataFrame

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
class ReplyTable:
    """Replies from elsewhere, each matched to its clip."""

    rows: pd.DataFrame  # system, exposure, prompt, reply, corpus and id
    findings: list[Finding]

    def __repr__(self) -> str:
        systems = listing(self.rows["system"].unique())
        return f"{count(len(self.rows), 'reply', 'replies')} of {systems}"


def read_replies(
    replies: ReplySource | None, corpora: Sequence[Corpus], prompts: Sequence[Prompt]
) -> ReplyTable | None:
    """Read replies that were generated elsewhere, and match each to its clip.

    Args:
        replies: A file or a DataFrame with the columns `id` or `path`, `prompt` and `reply`, and
            perhaps `system`, `corpus` and `exposure`.
        corpora: What `load` returns.
        prompts: What `read_prompts` returns. A reply may be to one of these, or to a built-in one.

    Returns:
        The replies, or None if there is no table.

    Example:
        ```python
        prompts = voxemo.read_prompts(["direct", "t"])
        table = corpora[0].clips[["id"]].assign(prompt="direct", reply="FINAL_LABEL: sad")
        replies = voxemo.read_replies(table, corpora, prompts)
        ```
    """
    if replies is None:
        return None
    source = as_source(replies)
    table = read_table(source, _COLUMNS, name="The replies")
    table.require("id", "path")
    table.require("prompt")
    table.require("reply")
    default_name = "replies" if isinstance(source, pd.DataFrame) else source.stem
    rows = _read_cells(table, default_name, prompts).join(_match_clips(table, corpora))

    findings = []
    unmatched = rows["id"].isna()
    if unmatched.all():
        names = listing(corpus.name for corpus in corpora)
        raise InputError(f"No id in {table.source} is a clip of {names}.")
    if unmatched.any():
        keys = table.rows["id" if "id" in table.rows else "path"][unmatched]
        message = (
            f"Left out {count(len(keys), 'reply', 'replies')} for no known clip: "
            f"{listing(keys.unique(), limit=3)}."
        )
        findings.append(Finding("unmatched_predictions", "warning", corpora[0].name, message))

    rows = rows[~unmatched].drop_duplicates()
    conflicting = rows.duplicated(["system", "corpus", "id", "prompt"], keep=False)
    cause = "different replies of one system to one clip and prompt."
    replace(table, rows=rows).refuse(conflicting, cause)
    return ReplyTable(rows, findings)


def _read_cells(table: Table, default_name: str, prompts: Sequence[Prompt]) -> pd.DataFrame:
    """Return each row's system, exposure and prompt in their one spelling, and its reply."""
    rows = table.rows.reindex(columns=["system", "exposure", "prompt", "reply"], fill_value="")
    rows["prompt"] = map_distinct(rows["prompt"], prompt_key)
    known = list(dict.fromkeys([*BUILT_IN, *(prompt.name for prompt in prompts)]))[:MAX_PROMPTS]
    unknown = ~rows["prompt"].isin(known)
    if unknown.any():
        first = rows["prompt"][unknown].iloc[0]
        cause = f"the prompt {first!r:.60} is none of {listing(known, limit=20)}."
        if ENSEMBLE in set(rows["prompt"]):
            cause += " The ensemble is computed here."
        table.refuse(unknown, cause)
    check_system_column(table)
    rows["system"] = map_distinct(rows["system"], lambda name: without_paths(name) or default_name)
    rows["exposure"] = map_distinct(
        rows["exposure"], lambda text: read_exposure(text or "undeclared", table.source)
    )
    return rows


def _match_clips(table: Table, corpora: Sequence[Corpus]) -> pd.DataFrame:
    """Return each row's corpus and clip id, which are missing where it is about no known clip.

    Each corpus is joined to its own rows alone. With many corpora that is far faster than
    `join_corpora`, and one corpus's ids cannot be ambiguous in another.
    """
    stated = map_distinct(table.rows["corpus"], corpus_key) if "corpus" in table.rows else None
    if stated is not None and len(corpora) == stated.nunique() == 1:
        stated = None  # the only corpus may go by any name
    clips = pd.DataFrame(index=table.rows.index, columns=["corpus", "id"], dtype="str")
    for corpus in corpora:
        names = [corpus_key(corpus.name), corpus_key(corpus.title)]
        part = table if stated is None else table.subset(stated.isin(names))
        if part.rows.empty:
            continue
        joined = join(part, corpus)
        part = part.subset(joined.matched)
        rows = part.rows.index
        cause = "this id is in several corpora. Add a corpus column."
        part.refuse(clips["id"][rows].notna(), cause)
        clips.loc[rows, "corpus"] = corpus.name
        clips.loc[rows, "id"] = corpus.clips["id"].to_numpy()[joined.clips[joined.matched]]
    return clips
