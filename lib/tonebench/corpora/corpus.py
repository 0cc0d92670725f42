"""A corpus, the one validation step in which every reader ends, and functions on its clips."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from tonebench.corpora.catalogue import CatalogueEntry
from tonebench.corpora.groups import group_key, is_unknown
from tonebench.corpora.legend import Legend
from tonebench.corpora.targets import ratings_of, targets_of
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
from tonebench.wording import count, first_line, listing

VOTES = "votes_"  # before a class's name, in the column that counts its votes
SLICED = ("language", "source", "sex")  # the columns for whose values scores are also given
MAX_SLICE_VALUES = 200

_FIRST_COLUMNS = ("id", "label", "path", "speaker")


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """A table of labelled or rated clips. No audio is read until it is needed.

    Attributes:
        name: What findings, scores and reports call the corpus.
        clips: A row for each clip, in order of `id`. It always has these columns:

            - `id`: the clip's name, which is unique.
            - `label`: its class, in one spelling. It is missing where listeners did not agree.
              A rated corpus has a numeric column for each of its `targets` instead.

            It has these wherever the source gives them, and then the source's other columns:

            - `path`: the audio file. Only a corpus that is loaded without audio can lack it.
            - `start`, `end`: the clip's part of that file in seconds, or NaN for all of it.
            - `speaker`, `dialogue`: the groups that folds keep whole and intervals are taken over.
            - `votes_<class>`: how many listeners chose the class.
            - `split`: train, valid or test, or the number of a fold.
            - `language`, `source`, `sex`: attributes for whose values scores are also given.
            - `text`, `sentence`: the words that are spoken, or a code for them.
            - `synthetic`: "true" for speech that a machine made.
        findings: What reading the corpus brought up, such as spellings that were joined.
        entry: The catalogue's entry for a published corpus, and None for a user's own.
        multilabel: Whether a label is any number of classes, joined by |.
        by_position: Whether the source has no ids, so that they count its rows from 0. The clips
            then keep the source's order.
        scales: The two ends of each target's scale, where they are declared or published.
        legend: The class of each number, where the source stores its labels as numbers.
    """

    name: str
    clips: pd.DataFrame
    findings: tuple[Finding, ...] = ()
    entry: CatalogueEntry | None = None
    multilabel: bool = False
    by_position: bool = False
    scales: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    legend: Legend = field(default_factory=Legend)

    def __repr__(self) -> str:
        return f"{self.name}: {describe(self.clips, self.multilabel)}"

    @property
    def title(self) -> str:
        """The published title, such as CREMA-D, or else the name."""
        return self.entry.title if self.entry else self.name

    @cached_property
    def targets(self) -> list[str]:
        """The columns of ratings that systems are to predict. A corpus of classes has none."""
        return targets_of(self.clips)

    @cached_property
    def class_counts(self) -> Counter[str]:
        """How many clips each class has."""
        if self.targets:
            return Counter()
        return count_labels(self.clips["label"].value_counts(), self.multilabel)

    @cached_property
    def _by_id(self) -> pd.DataFrame:
        return self.clips.filter(["id", "path", "start", "end"]).set_index("id")

    def audio(self, clip_id: str) -> np.ndarray:
        """Decode one clip.

        Args:
            clip_id: A value of the column `id`.

        Returns:
            Its samples: 16 kHz, mono and float32.

        Example:
            ```python
            samples = corpus.audio(corpus.clips["id"][0])
            ```
        """
        if str(clip_id) not in self._by_id.index:
            example = self.clips["id"].iloc[0]
            raise InputError(f"{self.name} has no clip {clip_id!r}. Its ids are like {example!r}.")
        if "path" not in self.clips:
            raise InputError(f"{self.name} has no path column, and so no audio.")
        clip = self._by_id.loc[str(clip_id)]
        try:
            return read_audio(Path(clip["path"]), span_of(clip)).samples
        except AudioError as error:
            raise InputError(f"{clip['path']} cannot be read: {error}.") from error

    def query(self, condition: str) -> "Corpus":
        """Keep the clips that meet a condition.

        Args:
            condition: As for `DataFrame.query`, on the columns of `clips`. Speakers, and the
                columns of your own table, are text.

        Returns:
            A corpus of those clips, with a finding that says which they are.

        Example:
            ```python
            women = corpus.query("sex == 'female'")
            ```
        """
        try:
            clips = self.clips.query(condition, level=1).reset_index(drop=True)
        except (NameError, SyntaxError, TypeError, ValueError, KeyError, AttributeError) as error:
            raise InputError(
                f"Cannot query {self.name} with {condition!r}: {first_line(error)}. Its columns "
                f"are: {listing(self.clips.columns, limit=20)}."
            ) from error
        if clips.empty:
            raise InputError(
                f"No clip of {self.name} meets {condition!r}. Text needs quotes: speaker == '01'."
            )
        findings = [f for f in self.findings if f.kind != "speakers_partly_unknown"]
        findings += _report_unknown_speakers(self.name, clips)
        if len(clips) < len(self.clips):
            message = (
                f"Only the {len(clips):,} of {len(self.clips):,} clips where {condition} are used."
            )
            findings.append(Finding("not_comparable", "warning", self.name, message))
        return replace(self, clips=clips, findings=tuple(findings), by_position=False)

    def renamed(self, name: str) -> "Corpus":
        """Return the corpus under another name, which its findings take too."""
        findings = tuple(replace(finding, corpus=name) for finding in self.findings)
        return replace(self, name=name, findings=findings)

    def require_one_label(self) -> None:
        """Refuse a rated corpus, and a multilabel one."""
        if self.targets:
            raise InputError(
                f"{self.name} has ratings ({listing(self.targets)}), and this needs a class for "
                "each clip. evaluate, train, score and the ladder take ratings."
            )
        self.require_trainable()

    def require_trainable(self) -> None:
        """Refuse a multilabel corpus."""
        if self.multilabel:
            raise InputError(
                f"{self.name} gives a clip several labels, and systems are trained on one label a "
                "clip. Use `tonebench score` for predictions that you already have."
            )


def make_corpus(
    name: str,
    clips: pd.DataFrame,
    findings: Iterable[Finding],
    entry: CatalogueEntry | None = None,
    multilabel: bool = False,
    by_position: bool = False,
) -> Corpus:
    """Make a corpus with one spelling for each class and group, and its clips in order of id."""
    findings = list(findings)
    if "label" in clips:
        votes = votes_of(clips)
        counts = count_labels(clips["label"].value_counts(), multilabel)
        check_class_count({*counts, *votes.columns}, name)
        classes = class_names(dict.fromkeys(votes.columns, 0) | counts)
        findings += _report_spellings(name, "label", counts, classes)
        clips = with_votes(clips, merge_columns(votes, classes))
        clips = clips.assign(label=relabel(clips["label"], classes, multilabel))

    clips, joined = join_group_spellings(name, clips)
    findings += joined
    findings += _report_unknown_speakers(name, clips)

    first = [column for column in _FIRST_COLUMNS if column in clips]
    clips = clips[[*first, *clips.columns.drop(first)]]
    if by_position:
        clips = clips.reset_index(drop=True)
    else:
        clips = clips.sort_values("id", ignore_index=True)
    return Corpus(name, clips, tuple(findings), entry, multilabel, by_position)


def join_group_spellings(name: str, rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Finding]]:
    """Give each speaker and each dialogue its commonest spelling. An empty cell stays empty."""
    findings: list[Finding] = []
    for column in ("dialogue", "speaker"):
        if column not in rows:
            continue
        counts = Counter(rows[column].value_counts().to_dict())
        spelling = commonest_spellings(counts, lambda text: text and group_key(text))
        findings += _report_spellings(name, column, counts, spelling)
        rows = rows.assign(**{column: map_distinct(rows[column], spelling.__getitem__)})
    return rows, findings


def _report_spellings(
    corpus: str, column: str, counts: Counter[str], spelling: Mapping[str, str]
) -> Iterator[Finding]:
    """Yield a finding if several values of a column were given one spelling."""
    variants = defaultdict(list)
    for text, times in counts.most_common():
        variants[spelling[text]].append(f"{text!r} ({times:,})")
    joined = [
        f"{' + '.join(texts)} as {name!r}"
        for name, texts in sorted(variants.items())
        if len(texts) > 1
    ]
    if joined:
        message = f"Spellings of one {column} were joined: {listing(joined, separator='; ')}."
        yield Finding("spellings_joined", "info", corpus, message)


def _report_unknown_speakers(corpus: str, clips: pd.DataFrame) -> Iterator[Finding]:
    unknown = clips["speaker"][has_unknown_speaker(clips)] if "speaker" in clips else []
    if len(unknown):
        message = (
            f"The speaker of {len(unknown):,} of {count(len(clips), 'clip')} is "
            f"{next(iter(unknown))!r}. They count as one speaker, but each may be any other's, so "
            "the scores are not speaker-independent. If that is a real name, rename it."
        )
        yield Finding("speakers_partly_unknown", "warning", corpus, message)


# One clip's audio


class Clip(Protocol):
    """A row of audited clips, as `DataFrame.itertuples` gives it."""

    id: str
    path: str
    audio_hash: str
    duration: float


def span_of(clip: Clip) -> Span | None:
    """Return a clip's start and end in its file, or None if it is the whole file."""
    start = float(getattr(clip, "start", np.nan))
    end = float(getattr(clip, "end", np.nan))
    return None if np.isnan(start) else (start, end)


def samples_of(clip: Clip) -> np.ndarray:
    """Return an audited clip's 16 kHz mono samples. A degraded clip's `render` makes them."""
    render = getattr(clip, "render", None)
    if callable(render):
        return render()
    try:
        audio = read_audio(Path(clip.path), span_of(clip))
    except AudioError as error:
        raise InputError(f"{clip.path} can no longer be read: {error}.") from error
    if audio.content_hash != clip.audio_hash:
        raise InputError(f"{clip.path} has changed since it was audited. Run the audit again.")
    return audio.samples


# Labels and votes


def votes_of(clips: pd.DataFrame) -> pd.DataFrame:
    """Return the listeners' votes, in a column named after each class that they could choose."""
    names = [name for name in clips.select_dtypes("number") if name.startswith(VOTES)]
    return clips[names].rename(columns=lambda name: name.removeprefix(VOTES)).fillna(0)


def with_votes(clips: pd.DataFrame, votes: pd.DataFrame) -> pd.DataFrame:
    """Return the clips with these votes in place of any that they had."""
    replaced = [VOTES + name for name in (*votes_of(clips), *votes)]
    kept = clips.drop(columns=replaced, errors="ignore")
    return pd.concat([kept, votes.add_prefix(VOTES)], axis="columns")


def plurality(votes: pd.DataFrame) -> pd.Series:
    """Return the class with the most votes in each row, or "" where classes tie."""
    leaders = votes.eq(votes.max(axis="columns"), axis="index").sum(axis="columns")
    return votes.idxmax(axis="columns").astype("str").where(leaders == 1, "")


def merge_columns(numbers: pd.DataFrame, names: Mapping[str, str | None]) -> pd.DataFrame:
    """Rename columns, adding up those that get one name and leaving out those that get None."""
    merged: dict[str, pd.Series] = {}
    for old_name, column in numbers.items():
        name = names[old_name]
        if name is not None:
            merged[name] = merged[name] + column if name in merged else column
    return pd.DataFrame(merged, index=numbers.index)


def relabel(labels: pd.Series, names: Mapping[str, str | None], multilabel: bool) -> pd.Series:
    """Rename labels. One whose new name is None becomes missing, or leaves its set of labels."""

    def rename_set(cell: str) -> str:
        renamed = [names.get(label) for label in split_labels(cell)]
        return join_labels(name for name in renamed if name)

    return map_distinct(labels, rename_set if multilabel else names.__getitem__)


def check_class_count(labels: Collection[str], source: str) -> None:
    """Refuse more distinct labels than a column of classes would have."""
    # Spellings are joined first, unless there are plainly too many for that to help.
    if len(labels) > 20 * MAX_CLASSES or len(set(map(label_key, labels))) > MAX_CLASSES:
        raise InputError(
            f"{source} has {len(labels):,} different labels, and the limit is {MAX_CLASSES}. "
            "Check that the column holds classes."
        )


# Groups and summaries


def grouped_by(clips: pd.DataFrame) -> str:
    """Name the unit of independence: "speaker", else "dialogue", else "clip"."""
    for column in ("speaker", "dialogue"):
        if column in clips:
            return column
    return "clip"


def groups_of(clips: pd.DataFrame) -> pd.Series:
    """Return each clip's speaker, else its dialogue, else its id."""
    unit = grouped_by(clips)
    return clips["id" if unit == "clip" else unit]


def has_unknown_speaker(clips: pd.DataFrame) -> pd.Series:
    """Mark the clips whose `speaker` names nobody. Without that column, none is marked."""
    return is_unknown(clips["speaker"]) if "speaker" in clips else pd.Series(False, clips.index)


def is_synthetic(clips: pd.DataFrame) -> bool:
    """Tell whether any clip is marked as synthetic speech."""
    if "synthetic" not in clips:
        return False
    marks = clips["synthetic"].astype("str").str.casefold()
    return bool(marks.isin(["true", "yes", "1"]).any())


def slices_of(clips: pd.DataFrame, columns: Sequence[str] = SLICED) -> pd.DataFrame:
    """Return those of the columns that have 2 to MAX_SLICE_VALUES values, indexed by clip id."""
    slices = pd.DataFrame(index=clips["id"])
    for column in columns:
        if column not in clips:
            continue
        values = clips[column].astype("str").fillna("").replace("", "unknown")
        counts = values.value_counts()
        # Spellings are joined first, unless there are plainly too many for that to help.
        if 1 < len(counts) <= 4 * MAX_SLICE_VALUES:
            spelling = commonest_spellings(counts.to_dict(), fold_text)
            if 1 < len(set(spelling.values())) <= MAX_SLICE_VALUES:
                slices[column] = map_distinct(values, spelling.__getitem__).array
    return slices


def describe(clips: pd.DataFrame, multilabel: bool = False) -> str:
    """Count the clips in a phrase, such as "535 clips, 10 speakers, 7 classes"."""
    parts = [count(len(clips), "clip")]
    unit = grouped_by(clips)
    if unit != "clip":
        parts.append(count(groups_of(clips).nunique(), unit))
    if "label" in clips:  # the clips that a user's system is tested on have none
        classes = count_labels(clips["label"].value_counts(), multilabel)
        parts.append(count(len(classes), "class", "classes"))
    elif targets := targets_of(clips):
        parts.append(f"ratings of {listing(targets)}")
    return ", ".join(parts)


def class_table(clips: pd.DataFrame, multilabel: bool) -> pd.DataFrame:
    """Count the `clips` and the `groups` that each `class` has. A target gets its spread too."""
    if targets_of(clips):
        return _target_table(clips)
    labels = map_distinct(clips["label"], split_labels).explode() if multilabel else clips["label"]
    group_numbers, _ = pd.factorize(groups_of(clips))
    groups = pd.Series(group_numbers, index=clips.index)[labels.index]
    per_class = groups.groupby(labels.astype("str").array).agg(clips="size", groups="nunique")
    return per_class.rename_axis("class").reset_index()


def _target_table(clips: pd.DataFrame) -> pd.DataFrame:
    groups = groups_of(clips)
    rows = []
    for target, ratings in ratings_of(clips).items():
        sizes = {"clips": ratings.count(), "groups": groups[ratings.notna()].nunique()}
        spread = {"sd": ratings.std(ddof=0), "min": ratings.min(), "max": ratings.max()}
        rows.append({"class": target, **sizes, "mean": ratings.mean(), **spread})
    return pd.DataFrame(rows)


def corpus_provenance(corpus: Corpus, clips: pd.DataFrame) -> dict[str, object]:
    """Describe these clips of a corpus for results.json, with a hash of what they hold."""
    content = hashlib.sha256()
    for _, column in clips.filter(["id", "label", grouped_by(clips), "audio_hash"]).items():
        content.update("\0".join(column.fillna("").tolist()).encode() + b"\1")
    task: dict[str, object] = {"task": "multilabel" if corpus.multilabel else "single-label"}
    if corpus.targets:
        content.update(ratings_of(clips).fillna(np.inf).to_numpy("<f8").tobytes())
        task = {"task": "ratings", "targets": corpus.targets, "scales": dict(corpus.scales)}
    return {
        "name": corpus.name,
        "title": corpus.title,
        **task,
        "synthetic": is_synthetic(clips),
        "clips": len(clips),
        "groups": groups_of(clips).nunique(),
        "grouped_by": grouped_by(clips),
        "licence": corpus.entry.licence if corpus.entry else None,
        "credit": corpus.entry.credit if corpus.entry else None,
        "hash": content.hexdigest(),
    }
