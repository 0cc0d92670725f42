"""A corpus, and the one validation step in which every reader ends."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from tonebench.corpora.catalogue import CatalogueEntry
from tonebench.errors import InputError
from tonebench.labels import (
    MAX_CLASSES,
    class_names,
    commonest_spellings,
    count_labels,
    fold_text,
    join_labels,
    label_key,
    split_labels,
)
from tonebench.media.audio import AudioError, Span, read_audio
from tonebench.records import Finding
from tonebench.tables import map_distinct
from tonebench.wording import count, listing

VOTES = "votes_"

_FIRST_COLUMNS = ("id", "label", "path", "speaker")


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """Labelled clips. `clips` has a row for each, and no audio is read until it is needed."""

    name: str
    clips: pd.DataFrame
    findings: tuple[Finding, ...] = ()
    entry: CatalogueEntry | None = None
    multilabel: bool = False  # a label is then any number of classes, joined by |
    by_position: bool = False  # its source has no ids, so they count the clips from 0

    def __repr__(self) -> str:
        return f"{self.name}: {describe(self.clips, self.multilabel)}"

    @property
    def title(self) -> str:
        return self.entry.title if self.entry else self.name

    @cached_property
    def class_counts(self) -> Counter[str]:
        return count_labels(self.clips["label"].value_counts(), self.multilabel)

    def renamed(self, name: str) -> "Corpus":
        findings = tuple(replace(finding, corpus=name) for finding in self.findings)
        return replace(self, name=name, findings=findings)

    def require_one_label(self) -> None:
        if self.multilabel:
            raise InputError(
                f"{self.name} gives a clip several labels, and systems are trained on one label a "
                "clip. Use `tonebench score` for predictions that you already have."
            )


class Clip(Protocol):
    """A row of audited clips, as `DataFrame.itertuples` gives it."""

    id: str
    path: str
    audio_hash: str
    duration: float


def span_of(clip: Clip) -> Span | None:
    """Where in its file a row of clips lies, if it is not the whole file."""
    start, end = (float(getattr(clip, name, np.nan)) for name in ("start", "end"))
    return None if np.isnan(start) else (start, end)


def samples_of(clip: Clip) -> np.ndarray:
    """The sound of a row of audited clips, which under a condition has a way to render itself."""
    if callable(render := getattr(clip, "render", None)):
        return render()
    try:
        audio = read_audio(Path(clip.path), span_of(clip))
    except AudioError as error:
        raise InputError(f"{clip.path} can no longer be read: {error}.") from error
    if audio.content_hash != clip.audio_hash:
        raise InputError(f"{clip.path} has changed since it was audited. Run the audit again.")
    return audio.samples


def grouped_by(clips: pd.DataFrame) -> str:
    """The unit of independence: the speaker, else the dialogue, else the clip."""
    return next((column for column in ("speaker", "dialogue") if column in clips), "clip")


def groups_of(clips: pd.DataFrame) -> pd.Series:
    unit = grouped_by(clips)
    return clips["id" if unit == "clip" else unit]


def is_synthetic(clips: pd.DataFrame) -> bool:
    if "synthetic" not in clips:
        return False
    return bool(clips["synthetic"].astype("str").str.casefold().isin(["true", "yes", "1"]).any())


def votes_of(clips: pd.DataFrame) -> pd.DataFrame:
    """A column for each class that listeners could choose."""
    names = [name for name in clips.select_dtypes("number") if name.startswith(VOTES)]
    return clips[names].rename(columns=lambda name: name.removeprefix(VOTES)).fillna(0)


def plurality(votes: pd.DataFrame) -> pd.Series:
    """Empty where the lead is shared."""
    leaders = votes.eq(votes.max(axis="columns"), axis="index").sum(axis="columns")
    return votes.idxmax(axis="columns").astype("str").where(leaders == 1, "")


def with_votes(clips: pd.DataFrame, votes: pd.DataFrame) -> pd.DataFrame:
    kept = clips.drop(
        columns=[VOTES + name for name in (*votes_of(clips), *votes)], errors="ignore"
    )
    return pd.concat([kept, votes.add_prefix(VOTES)], axis="columns")


def merge_columns(numbers: pd.DataFrame, names: Mapping[str, str | None]) -> pd.DataFrame:
    """Rename columns, adding up those that get one name and leaving out those that get none."""
    merged: dict[str, pd.Series] = {}
    for old, column in numbers.items():
        if (new := names[old]) is not None:
            merged[new] = merged[new] + column if new in merged else column
    return pd.DataFrame(merged, index=numbers.index)


def relabel(labels: pd.Series, names: Mapping[str, str | None], multilabel: bool) -> pd.Series:
    """Each label under its new name. One that has none becomes missing, or leaves its set."""
    if not multilabel:
        return map_distinct(labels, names.__getitem__)
    return map_distinct(
        labels, lambda cell: join_labels(filter(None, map(names.get, split_labels(cell))))
    )


def check_class_count(labels: Collection[str], source: str) -> None:
    # Spellings are joined first, unless there are plainly too many for that to help.
    if len(labels) > 20 * MAX_CLASSES or len(set(map(label_key, labels))) > MAX_CLASSES:
        raise InputError(
            f"{source} has {len(labels):,} different labels, and the limit is {MAX_CLASSES}. "
            "Check that the column holds classes."
        )


def describe(clips: pd.DataFrame, multilabel: bool = False) -> str:
    classes = len(count_labels(clips["label"].value_counts(), multilabel))
    parts = [count(len(clips), "clip"), count(classes, "class", "classes")]
    if (unit := grouped_by(clips)) != "clip":
        parts.insert(1, count(groups_of(clips).nunique(), unit))
    return ", ".join(parts)


def make_corpus(
    name: str,
    clips: pd.DataFrame,
    findings: Iterable[Finding],
    entry: CatalogueEntry | None = None,
    multilabel: bool = False,
    by_position: bool = False,
) -> Corpus:
    """Give classes and groups one spelling each, and the clips an order of their own."""
    findings, votes = list(findings), votes_of(clips)
    counts = count_labels(clips["label"].value_counts(), multilabel)
    check_class_count({*counts, *votes.columns}, name)
    classes = class_names(dict.fromkeys(votes.columns, 0) | counts)
    findings += _joined_spellings(name, "label", counts, classes)
    clips = with_votes(clips, merge_columns(votes, classes))
    clips = clips.assign(label=relabel(clips["label"], classes, multilabel))
    for column in filter(clips.__contains__, ("dialogue", "speaker")):
        counts = Counter(clips[column].value_counts().to_dict())
        chosen = commonest_spellings(counts, _group_key)
        findings += _joined_spellings(name, column, counts, chosen)
        clips = clips.assign(**{column: map_distinct(clips[column], chosen.__getitem__)})
    first = [column for column in _FIRST_COLUMNS if column in clips]
    clips = clips[[*first, *clips.columns.drop(first)]]
    clips = (
        clips.reset_index(drop=True) if by_position else clips.sort_values("id", ignore_index=True)
    )
    return Corpus(name, clips, tuple(findings), entry, multilabel, by_position)


def _group_key(name: str) -> str:
    """Taking S01 and s1 for two speakers would put one voice on both sides of a split."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", fold_text(name))


def _joined_spellings(
    corpus: str, column: str, counts: Counter[str], chosen: Mapping[str, str]
) -> list[Finding]:
    spellings = defaultdict(list)
    for text, times in counts.most_common():
        spellings[chosen[text]].append(f"{text!r} ({times:,})")
    joined = [f"{' + '.join(s)} as {name!r}" for name, s in sorted(spellings.items()) if len(s) > 1]
    if not joined:
        return []
    message = f"Spellings of one {column} were joined: {listing(joined, separator='; ')}."
    return [Finding("spellings_joined", "info", corpus, message)]


SLICED = ("language", "source", "sex")
MAX_SLICE_VALUES = 200


def slices_of(clips: pd.DataFrame, columns: Sequence[str] = SLICED) -> pd.DataFrame:
    """By clip id, the attributes for whose values scores are also given."""
    slices = pd.DataFrame(index=clips["id"])
    for column in filter(clips.__contains__, columns):
        values = clips[column].astype("str").fillna("").replace("", "unknown")
        if 1 < len(counts := values.value_counts()) <= 4 * MAX_SLICE_VALUES:
            chosen = commonest_spellings(counts.to_dict(), fold_text)
            if 1 < len(set(chosen.values())) <= MAX_SLICE_VALUES:
                slices[column] = map_distinct(values, chosen.__getitem__).array
    return slices


def class_table(clips: pd.DataFrame, multilabel: bool) -> pd.DataFrame:
    """How many clips and groups each class has."""
    labels = map_distinct(clips["label"], split_labels).explode() if multilabel else clips["label"]
    groups = pd.Series(pd.factorize(groups_of(clips))[0], index=clips.index)[labels.index]
    per_class = groups.groupby(labels.astype("str").array).agg(clips="size", groups="nunique")
    return per_class.rename_axis("class").reset_index()


def corpus_provenance(corpus: Corpus, clips: pd.DataFrame) -> dict[str, Any]:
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
