"""What a report says about a corpus: its size, its classes and a hash of its content."""

import hashlib
from collections.abc import Sequence
from typing import Any

import pandas as pd

from tonebench.corpora.corpus import Corpus, grouped_by, groups_of, is_synthetic
from tonebench.labels import commonest_spellings, folded, split_labels
from tonebench.tables import map_distinct

SLICED = ("language", "source", "sex")
MAX_SLICE_VALUES = 200


def slices_of(clips: pd.DataFrame, columns: Sequence[str] = SLICED) -> pd.DataFrame:
    """By clip id, the attributes for whose values scores are also given."""
    slices = pd.DataFrame(index=clips["id"])
    for column in filter(clips.__contains__, columns):
        values = clips[column].astype("str").fillna("").replace("", "unknown")
        if 1 < len(counts := values.value_counts()) <= 4 * MAX_SLICE_VALUES:
            chosen = commonest_spellings(counts.to_dict(), folded)
            if 1 < len(set(chosen.values())) <= MAX_SLICE_VALUES:
                slices[column] = map_distinct(values, chosen.__getitem__).array
    return slices


def class_table(clips: pd.DataFrame, multilabel: bool) -> pd.DataFrame:
    """How many clips and groups each class has."""
    labels = map_distinct(clips["label"], split_labels).explode() if multilabel else clips["label"]
    groups = pd.Series(pd.factorize(groups_of(clips))[0], index=clips.index)[labels.index]
    per_class = groups.groupby(labels.astype("str").array).agg(clips="size", groups="nunique")
    return per_class.rename_axis("class").reset_index()


def facts_of(corpus: Corpus, clips: pd.DataFrame) -> dict[str, Any]:
    entry = corpus.entry
    content = hashlib.sha256()
    for _, column in clips.filter(["id", "label", grouped_by(clips), "audio_hash"]).items():
        content.update("\0".join(column.fillna("").tolist()).encode() + b"\1")
    return {
        "name": corpus.name,
        "title": corpus.title,
        "task": "multilabel" if corpus.multilabel else "single-label",
        "synthetic": is_synthetic(clips),
        "clips": len(clips),
        "groups": groups_of(clips).nunique(),
        "grouped_by": grouped_by(clips),
        "licence": entry.licence if entry else None,
        "credit": entry.credit if entry else None,
        "hash": content.hexdigest(),
    }
