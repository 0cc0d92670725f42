"""Several audited corpora as one table of clips, on which a system can be trained."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.copies import recording_ids
from tonebench.corpora.corpus import Corpus, grouped_by, groups_of
from tonebench.corpora.folds import Fold, linked_groups
from tonebench.corpora.groups import is_among
from tonebench.corpora.targets import can_learn_from
from tonebench.errors import InputError
from tonebench.records import Finding
from tonebench.wording import count, listing

SHARED_NAMES = "speaker_names_shared"  # a kind of finding


@dataclass(frozen=True, eq=False, repr=False)
class Pool:
    """Corpora that were each audited alone, and all their clips together.

    Attributes:
        parts: Each corpus's own audit. Its findings would not survive a check of the whole: a few
            speakers of one class each vanish among hundreds who have every class.
        whole: The clips of all, with a `corpus` column. Speakers and dialogues are written
            CORPUS/NAME, and so are ids if two corpora share one. Copies share their `recording`.
        origins: The `corpus`, `id` and `group` that each clip has at home, by its id in the pool.
    """

    parts: Sequence[Audit]
    whole: Audit
    origins: pd.DataFrame

    @property
    def classes(self) -> list[str]:
        return sorted(self.whole.corpus.class_counts)

    def clips_of(self, part: Audit) -> pd.DataFrame:
        """Return one corpus's rows of the pool, in the order of its own clips."""
        clips = self.whole.clips
        return clips[clips["corpus"] == part.corpus.name]

    def ids_of(self, part: Audit, own_ids: Iterable[str]) -> frozenset[str]:
        """Translate some of a corpus's ids into the pool's."""
        is_chosen = part.clips["id"].isin(set(own_ids)).to_numpy()
        return frozenset(self.clips_of(part)["id"][is_chosen])

    def own_ids(self, ids: Iterable[str]) -> tuple[str, ...]:
        """Translate the pool's ids back."""
        return tuple(self.origins["id"].loc[list(ids)])

    @cached_property
    def _voices(self) -> pd.Series:
        """Number the speakers, by clip id. Two who share a recording are one."""
        clips = self.whole.clips
        return pd.Series(linked_groups(clips, groups_of(clips)), clips["id"])

    def without_test_voices(self, fold: Fold, tested: Sequence[Audit]) -> Fold:
        """Keep out of training what other corpora hold of the test clips, or of their speakers.

        What a corpus trains on beside its own test clips is left to its own split.
        """
        train = set(fold.train)
        for part in tested:
            own = set(self.clips_of(part)["id"])
            test_voices = self._voices[list(fold.test & own)]
            train -= set(self._voices.index[self._voices.isin(test_voices)]) - own
        return Fold(fold.name, frozenset(train), fold.test)

    def report_withheld(self, ids: Iterable[str]) -> Iterator[Finding]:
        """Tell each corpus which of its clips `without_test_voices` took out."""
        for name, origins in self.origins.loc[sorted(ids)].groupby("corpus", sort=False):
            message = (
                f"Kept {count(len(origins), 'clip')} out of training, because another corpus's "
                f"test clips hold the same audio or speakers: {listing(origins['id'], limit=3)}."
            )
            yield Finding("duplicate_overlap", "warning", name, message, tuple(origins["id"]))


def pool_corpora(parts: Sequence[Audit]) -> Pool:
    """Join audited corpora, so that no id or speaker of one is taken for another's."""
    tables = []
    origins = []
    for part in parts:
        name = part.corpus.name
        tables.append(part.clips.assign(corpus=name, **_qualified_groups(part, parts)))
        own = {"corpus": name, "id": part.clips["id"], "group": groups_of(part.clips)}
        origins.append(pd.DataFrame(own))
    clips = pd.concat(tables, ignore_index=True)
    text_columns = clips.select_dtypes("str").columns
    clips = clips.fillna(dict.fromkeys(text_columns, ""))
    if not clips["id"].is_unique:
        clips["id"] = clips["corpus"] + "/" + clips["id"]
    if not clips["id"].is_unique:
        raise InputError("A slash in a corpus's name makes two clips' ids equal. Rename it.")
    clips = _with_recordings(clips)

    corpus = Corpus(" + ".join(part.corpus.name for part in parts), clips)
    whole = Audit(corpus, clips, split=None, findings=[])
    return Pool(parts, whole, pd.concat(origins).set_axis(clips["id"].rename(None)))


def _with_recordings(clips: pd.DataFrame) -> pd.DataFrame:
    """Find the copies across corpora. A clip without audio is a recording of its own."""
    clips = clips.assign(fingerprint=clips.get("fingerprint", ""))
    is_heard = clips["duration"].notna()
    clips["audio_hash"] = clips["audio_hash"].where(is_heard, clips["id"])
    clips["recording"] = clips["audio_hash"].mask(is_heard, recording_ids(clips[is_heard]))
    return clips


def _qualified_groups(part: Audit, parts: Sequence[Audit]) -> dict[str, pd.Series]:
    """Put the corpus before each speaker and dialogue. Parts of a published one share its name.

    A corpus without the column that groups the pool fills it with its own groups.
    """
    entry = part.corpus.entry
    prefix = f"{entry.name if entry else part.corpus.name}/"
    columns = dict(part.clips.filter(["speaker", "dialogue"]).items())
    units = {grouped_by(other.clips) for other in parts}
    if units != {"clip"}:
        columns["speaker" if "speaker" in units else "dialogue"] = groups_of(part.clips)
    return {column: prefix + names for column, names in columns.items()}


def check_between(pool: Pool, trained_together: bool) -> Iterator[Finding]:
    """Look for audio and speakers that two corpora share. A finding goes to the later one."""
    for first, second in combinations(pool.parts, 2):
        yield from _shared_audio(pool, first, second)
        entries = (first.corpus.entry, second.corpus.entry)
        if not all(entries):
            yield from _shared_names(first, second, trained_together)
        elif entries[0] == entries[1]:
            message = (
                f"This and {first.corpus.name} are both from {first.corpus.title}, so a speaker's "
                "name is one person in both."
            )
            yield Finding("same_corpus", "warning", second.corpus.name, message)


def _shared_audio(pool: Pool, first: Audit, second: Audit) -> Iterator[Finding]:
    clips = pool.clips_of(second)
    is_copy = clips["recording"].isin(pool.clips_of(first)["recording"]) & ~clips["silent"]
    if ids := pool.own_ids(clips["id"][is_copy]):
        message = (
            f"{first.corpus.name} holds the same recording as {count(len(ids), 'clip')} here: "
            f"{listing(ids, limit=3)}."
        )
        yield Finding("shared_audio", "warning", second.corpus.name, message, ids)


def _shared_names(first: Audit, second: Audit, trained_together: bool) -> Iterator[Finding]:
    unit = grouped_by(second.clips)
    if unit not in first.clips:
        return
    shared = second.clips[is_among(second.clips[unit], first.clips[unit])]
    if len(shared):
        names = sorted(set(shared[unit]))
        message = (
            f"{first.corpus.name} also has {count(len(names), unit)} of the same name "
            f"({listing(names, limit=4)}). Equal names in two corpora count as different {unit}s."
        )
        name = second.corpus.name
        ids = tuple(shared["id"])
        if trained_together:
            message += f" If they are the same, the scores are not {unit}-independent."
            yield Finding(SHARED_NAMES, "warning", name, message, ids)
        else:
            yield Finding("same_names", "info", name, message, ids)


def check_classes(pool: Pool) -> Iterator[Finding]:
    """Report the classes of the pool that a corpus lacks, as it can under a scheme."""
    for part in pool.parts:
        if lacking := sorted(set(pool.classes) - set(part.clips.get("label", []))):
            message = (
                f"Only other corpora have {listing(lacking)}. Such an answer is wrong here, and a "
                "system can learn to tell those classes by the corpus."
            )
            yield Finding("class_not_shared", "warning", part.corpus.name, message)


def pooled_training_clips(pool: Pool) -> tuple[pd.DataFrame, list[Finding]]:
    """Return what to train a single system on, and the findings about all the corpora."""
    train: set[str] = set()
    test: set[str] = set()
    for part in pool.parts:
        train |= pool.ids_of(part, part.training_clips()["id"])
        if part.split:
            test |= pool.ids_of(part, part.tested_clips()["id"])
    fold = pool.without_test_voices(Fold("", frozenset(train), frozenset(test)), pool.parts)
    clips = pool.whole.clips[pool.whole.clips["id"].isin(fold.train)]
    if not can_learn_from(clips):
        raise InputError(
            "The training clips of each corpus hold the test audio or speakers of another, so "
            "nothing is left to train on."
        )
    findings = [finding for part in pool.parts for finding in part.findings]
    findings += check_between(pool, trained_together=bool(test))
    findings += check_classes(pool)
    findings += pool.report_withheld(train - fold.train)
    return clips, findings
