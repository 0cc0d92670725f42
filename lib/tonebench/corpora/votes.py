"""Listeners' votes in a user's table: a column for each class or rater, or a row for each rater.

`classes` are those that the table's labels or its legend name. The functions append to `notes` a
sentence about each choice that they make.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from tonebench.corpora.corpus import VOTES, check_class_count, merge_columns
from tonebench.corpora.label_cells import find_marks, label_sets
from tonebench.corpora.label_columns import VOTE_COUNT, columns_without_role, holds_text, is_summary
from tonebench.labels import class_key, class_names, count_labels, is_known, split_labels
from tonebench.tables import Table
from tonebench.wording import listing


def find_vote_counts(
    table: Table, raters: list[str], classes: Collection[str], notes: list[str]
) -> dict[str, str]:
    """Map each column of vote counts to the class whose votes it counts."""
    class_of = {}
    for column in columns_without_role(table):
        match = VOTE_COUNT.fullmatch(column)
        if match and column not in raters:
            class_of[column] = match[1] or match[2]
    keys = set(map(class_key, classes))
    certain = [c for c, label in class_of.items() if is_known(label) or class_key(label) in keys]
    if len(raters) > 1 and not certain:  # the raters' own answers are the surer source
        return {}
    others = [column for column in class_of if column not in certain]

    summaries = [column for column in others if _is_named_as_summary(class_of[column], class_of)]
    summaries += [c for c in others if c not in summaries and holds_text(table, c)]
    counted = [column for column in class_of if column not in summaries]
    summaries += [c for c in others if c in counted and _bounds_the_others(table, c, counted)]
    class_of = {column: label for column, label in class_of.items() if column not in summaries}
    if summaries and len(class_of) > 1:
        notes.append(f"No class is read from {listing(summaries, limit=12)}.")
    return class_of


def _is_named_as_summary(label: str, class_of: dict[str, str]) -> bool:
    if len(label) == 1:  # votes_N is neutral beside votes_A, and a total beside votes_angry
        return is_summary(label) and sum(len(other) == 1 for other in class_of.values()) == 1
    if label.casefold() == "no":
        return "yes" not in map(str.casefold, class_of.values())
    return is_summary(label) or label in find_marks(Counter(class_of.values()), classes=[])


def _bounds_the_others(table: Table, column: str, columns: list[str]) -> bool:
    """Tell whether no count is ever above this column's, as none is above a total or a maximum."""
    others = [name for name in columns if name != column]
    if len(others) < 2:
        return False
    highest = np.nan_to_num([table.numbers(name) for name in others]).max(axis=0)
    own = np.nan_to_num(table.numbers(column))
    return bool(np.median(highest) > 0 and (own >= highest).all())


def read_vote_counts(table: Table, class_of: dict[str, str]) -> pd.DataFrame:
    """Return the counts, in a column named after each class."""
    votes = pd.DataFrame({name: table.numbers(name) for name in class_of}, table.rows.index)
    is_impossible = votes.lt(0) | np.isinf(votes)
    table.refuse(is_impossible.any(axis="columns"), "a vote count is negative or infinite.")
    return merge_columns(votes.fillna(0), class_of)


def count_votes(
    table: Table, raters: list[str], classes: Collection[str], notes: list[str]
) -> pd.DataFrame:
    """Count the raters' votes for each class. One who names several shares a vote among them."""
    answers = [label_sets(table.rows[rater], table.source)[0] for rater in raters]
    counts = count_labels(pd.concat(answers).value_counts(), multilabel=True)
    marks = find_marks(counts, classes)
    notes.append(f"Votes were counted from {listing(raters)}.")
    if marks:
        notes.append(f"No vote is counted for {listing(map(repr, marks), limit=12)}.")
    check_class_count(counts, table.source)

    votes: dict[str, np.ndarray] = {}
    for column in answers:
        codes, cells = pd.factorize(column)
        for code, cell in enumerate(cells):
            chosen = [label for label in split_labels(cell) if label not in marks]
            for label in chosen:
                votes[label] = votes.get(label, 0) + (codes == code) / len(chosen)
    names = class_names({label: column.sum() for label, column in votes.items()})
    return merge_columns(pd.DataFrame(votes, table.rows.index), names).sort_index(axis="columns")


def count_rows_as_votes(table: Table, rater: str, classes: Collection[str]) -> Table:
    """Where a clip has a row for each rater, give it one row with a column for each class's votes.

    Other columns that differ between the raters are dropped, unless they have a role.
    """
    rows = table.rows
    key = [name for name in ("id" if "id" in rows else "path", "start", "end") if name in rows]
    if "label" not in rows or not key or not rows.duplicated(key).any():
        return table
    clips = rows.groupby(key, sort=False).ngroup()
    answers = rows[[rater, "label"]].assign(clip=clips).drop_duplicates()
    if answers.groupby("clip")[rater].nunique().max() == 1:
        return table
    is_repeated = answers.duplicated(["clip", rater], keep=False)
    cause = f"one {rater} gives this clip different labels. Keep one, or write both as a|b."
    table.refuse(is_repeated.reindex(rows.index, fill_value=False), cause)

    notes = [f"Each row is one {rater}'s vote."]
    votes = count_votes(replace(table, rows=answers), ["label"], classes, notes)
    votes = votes.groupby(answers["clip"]).sum().reindex(clips).set_axis(rows.index)
    is_varying = rows.groupby(clips).nunique().max() > 1
    dropped = [name for name in is_varying.index[is_varying] if name not in table.headers]
    rows = rows.drop(columns=["label", *dropped]).join(votes.add_prefix(VOTES).astype("str"))
    return replace(table, rows=rows.drop_duplicates()).noting(*notes)
