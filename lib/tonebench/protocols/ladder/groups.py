"""Rung 4: scores for each group of clips, and the gaps between groups."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import MAX_SLICE_VALUES, SLICED, slices_of
from tonebench.errors import InputError
from tonebench.evaluation.comparison import compare_apart
from tonebench.evaluation.scoring import confidence_figures, overall, tabulate
from tonebench.metrics.outcomes import Outcomes
from tonebench.protocols.ladder.speakers import Base
from tonebench.protocols.part import Part
from tonebench.records import comparison_table
from tonebench.tables import name_key
from tonebench.tables.text import to_numbers
from tonebench.wording import listing, suggestion

MIN_CLIPS, MIN_GROUPS = 50, 5  # with fewer of either, a group is marked as small

_USUAL = ("duration", *SLICED, "accent", "age")
_NAMES_NOT_AMOUNTS = ("id", "label", "speaker", "dialogue", "sentence", "source", "split")
_MAX_UNBINNED = 8


def group(checked: Audit, columns: str | Sequence[str] = ()) -> pd.DataFrame:
    """By clip id, its group for each usual attribute that varies, and for each of `columns`."""
    clips, asked = checked.tested_clips(), [columns] if isinstance(columns, str) else list(columns)
    own = {name_key(name): name for name in [*checked.corpus.clips.columns[::-1], "duration"]}
    own["gender"] = own.get("gender", "sex") if "sex" in clips else own.get("gender", "")
    attributes = {name: own[name] for name in _USUAL if name in own}
    for name in asked:
        if not (column := own.get(name_key(name))):
            known = list(checked.corpus.clips.columns)
            raise InputError(
                f"{checked.corpus.name} has no column {name!r} to slice by."
                f"{suggestion(name, known)} Its columns are: {listing(known, limit=30)}."
            )
        if column not in attributes.values():
            attributes[column] = column
    values = {name: _in_thirds(clips[column], name) for name, column in attributes.items()}
    found = slices_of(clips[["id"]].assign(**values), list(values))
    for name in asked:
        if own[name_key(name)] not in map(attributes.get, found.columns):
            raise InputError(
                f"Cannot slice by {name!r}: it needs 2 to {MAX_SLICE_VALUES} different values "
                "among the test clips."
            )
    return found


def _in_thirds(column: pd.Series, name: str) -> pd.Series:
    """An amount with many values becomes three ranges, of about as many clips each."""
    text = column.astype("str").fillna("")
    numbers, other = to_numbers(text)
    if name in _NAMES_NOT_AMOUNTS or other.any():
        return text
    amounts = pd.Series(numbers, column.index).replace([np.inf, -np.inf], np.nan)
    if amounts.nunique() <= _MAX_UNBINNED:
        return amounts.map("{:.12g}".format).where(amounts.notna()) if name in _USUAL else text
    thirds = amounts.groupby(np.searchsorted(amounts.quantile([1 / 3, 2 / 3]), amounts))
    least, most = (thirds.transform(end).where(amounts.notna()) for end in ("min", "max"))
    decimals = max(0, 2 - int(np.log10(amounts.max() - amounts.min()) // 1))
    ends = (end.round(decimals).map("{:.12g}".format) for end in (least, most))
    return (next(ends) + "–" + next(ends) + " s" * (name == "duration")).where(amounts.notna())


def slices(base: Base, groups: pd.DataFrame) -> Part:
    """Each group's scores, and its gap to all other clips."""
    if groups.columns.empty:
        return Part()
    scores = tabulate(
        base.predictions, base.classes, *base.how, [overall, confidence_figures], (), groups
    )
    scores = scores[scores["slice"] != "all"]
    sizes = scores[scores["metric"] == "accuracy"].drop_duplicates("slice")
    small = (sizes["n"] < MIN_CLIPS) | (sizes["groups"] < MIN_GROUPS)
    table = sizes[["slice", "n", "groups"]].assign(small=small)
    gaps = (row for system in base.systems for row in _gaps(base, system.name, groups))
    return Part(scores, comparison_table(gaps), tables={"slices": table})


def _gaps(base: Base, system: str, groups: pd.DataFrame) -> Iterator[dict]:
    rows = base.rows(system)
    rows = rows.drop(columns=rows.filter(regex="^p_").columns)
    whole = Outcomes(rows, base.classes, multilabel=False)
    tests = sum(1 if values == 2 else values for values in groups.nunique())  # two groups, one gap
    for attribute, values in groups.loc[rows["id"]].items():
        for value in sorted(names := set(values)):
            inside = (values == value).to_numpy()
            other = (
                f"{attribute}:{min(names - {value})}" if len(names) == 2 else f"{attribute}:(rest)"
            )
            for gap in compare_apart(
                whole.part(inside), whole.part(~inside), {"slice": other}, tests
            ):
                yield gap | {"slice": f"{attribute}:{value}"}
