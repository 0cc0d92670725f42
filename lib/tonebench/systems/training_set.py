"""What a saved system remembers of its training clips, so that a test on them is noticed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import grouped_by, groups_of
from tonebench.corpora.fingerprints import StoredFingerprints
from tonebench.corpora.groups import is_among
from tonebench.corpora.pooling import Pool
from tonebench.records import Finding, Json, Severity
from tonebench.wording import count, listing

_HASH_DIGITS = 16
_DESCRIBED = ("corpus", "published", "clips", "grouped_by", "groups", "sounds")


class _Source(NamedTuple):
    """One corpus among those that were trained on."""

    published: str | None
    grouped_by: str
    groups: list[str]

    def differs_from(self, audit: Audit) -> bool:
        """Only the catalogue can show that two corpora differ."""
        entry = audit.corpus.entry
        return bool(entry and self.published and entry.name != self.published)


@dataclass(frozen=True)
class TrainingSet:
    """The corpus, speakers and audio that a system was trained on."""

    corpus: str
    published: str | None  # the corpus's name in the catalogue
    clips: int
    grouped_by: str  # speaker, dialogue or clip
    groups: list[str]  # the names of those speakers or dialogues
    sounds: list[str]  # the start of each clip's audio hash, but for silent clips
    # A function, because making them decodes every clip, and not every run saves its system. It is
    # None for a system that was saved without them.
    fingerprints: Callable[[], StoredFingerprints] | None
    pooled: Sequence[Json] = ()  # the fields of a `_Source` for each corpus, if there were several
    _is_copy: dict[str, bool] = field(default_factory=dict, init=False, repr=False)  # by audio hash

    @classmethod
    def of(cls, audit: Audit, clips: pd.DataFrame) -> "TrainingSet":
        """Describe these training clips of an audited corpus."""
        entry = audit.corpus.entry
        unit = grouped_by(clips)
        return cls(
            corpus=audit.corpus.name,
            published=entry.name if entry else None,
            clips=len(clips),
            grouped_by=unit,
            groups=[] if unit == "clip" else sorted(set(groups_of(clips))),
            sounds=sorted(set(_short_hashes(clips[~clips["silent"]]))),
            fingerprints=cache(lambda: StoredFingerprints.of(clips)),
        )

    @classmethod
    def of_pool(cls, pool: Pool, clips: pd.DataFrame) -> "TrainingSet":
        """Describe these clips of a pool, with each corpus's speakers under their own names."""
        origins = pool.origins.loc[clips["id"]]
        pooled = []
        for part in pool.parts:
            ids = origins["id"][origins["corpus"] == part.corpus.name]
            [source] = cls.of(part, part.clips[part.clips["id"].isin(ids)])._sources()
            pooled.append(source._asdict())
        return replace(cls.of(pool.whole, clips), pooled=pooled)

    def _sources(self) -> list[_Source]:
        pooled = [_Source(**source) for source in self.pooled]
        return pooled or [_Source(self.published, self.grouped_by, self.groups)]

    def description(self) -> dict[str, object]:
        """Return what system.json stores, which is all but the fingerprints."""
        names = (*_DESCRIBED, "pooled") if self.pooled else _DESCRIBED
        return {name: getattr(self, name) for name in names}

    def exposure(self, audit: Audit) -> str:
        """Say whether the audited corpus is the training corpus, another one, or may be either.

        Only the catalogue can show that two corpora differ. A user's table that shares no audio
        with the training clips may hold other speakers of their corpus, whatever it is called.
        """
        entry = audit.corpus.entry
        published = [source.published for source in self._sources()]
        if (entry and entry.name in published) or self._was_trained_on(audit.clips).any():
            return "in-distribution"
        is_another = all(source.differs_from(audit) for source in self._sources())
        return "cross-corpus" if is_another else "undeclared"

    def leaks(self, system: str, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        """Yield an error for test clips that were trained on, and one for shared speakers."""
        yield from self._shared_clips(system, audit, tested)
        for source in self._sources():
            yield from self._shared_groups(source, system, audit, tested)
        if self.fingerprints is None:
            yield _exact_copies_only(system, audit)

    def _is_identical(self, clips: pd.DataFrame) -> pd.Series:
        return _short_hashes(clips).isin(self.sounds)

    def _was_trained_on(self, clips: pd.DataFrame) -> pd.Series:
        """Mark the inspected clips that are training clips, or edited copies of them."""
        is_identical = self._is_identical(clips)
        if self.fingerprints is None or "fingerprint" not in clips:  # as a timeline's stretches
            return is_identical
        new = clips[~is_identical & ~clips["audio_hash"].isin(list(self._is_copy))]
        is_copy = self.fingerprints().recognises(new)
        self._is_copy.update(zip(new["audio_hash"], is_copy, strict=True))
        return is_identical | clips["audio_hash"].map(self._is_copy).eq(True)

    def _shared_clips(self, system: str, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        shared = tested[self._was_trained_on(tested)]
        if shared.empty:
            return
        ids = shared["id"]
        message = (
            f"{system} was trained on {len(ids):,} of these {count(len(tested), 'test clip')} "
            f"({listing(ids, limit=3)}), so its scores here are not those of a test."
        )
        if edited := int((~self._is_identical(shared)).sum()):
            message += f" For {edited:,} of them, it had the same recording in an edited form."
        yield Finding("trained_on_test", "error", audit.corpus.name, message, tuple(ids))

    def _shared_groups(
        self, source: _Source, system: str, audit: Audit, tested: pd.DataFrame
    ) -> Iterator[Finding]:
        if source.differs_from(audit):
            return  # each published corpus counts its own speakers from 1
        unit = source.grouped_by
        if unit not in tested:
            return
        shared = tested[is_among(tested[unit], pd.Series(source.groups))]
        if len(shared):
            names = sorted(set(shared[unit]))
            message = (
                f"{system} was trained on {count(len(names), unit)} of the same name as here "
                f"({listing(names, limit=4)}), affecting {len(shared):,} of {len(tested):,} test "
                f"clips. If they are the same, its scores are not {unit}-independent."
            )
            ids = tuple(shared["id"])
            yield Finding(f"{unit}_overlap", "error", audit.corpus.name, message, ids)


def _exact_copies_only(system: str, audit: Audit) -> Finding:
    """Say what could not be checked. Edited copies are far likelier in a user's own table."""
    severity: Severity = "info" if audit.corpus.entry else "warning"
    message = (
        f"{system} was saved in format 1, so only exact copies of its training clips can be "
        "checked. A re-encoded, resampled, trimmed or quieter copy would go unnoticed. Train it "
        "again, or run `tonebench audit` on this corpus with --against its training corpus."
    )
    return Finding("exact_copies_only", severity, audit.corpus.name, message)


def _short_hashes(clips: pd.DataFrame) -> pd.Series:
    return clips["audio_hash"].str.slice(0, _HASH_DIGITS)
