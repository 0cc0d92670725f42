"""What a saved system remembers of its training clips, so that a test on them is noticed."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import grouped_by, groups_of
from tonebench.records import Finding
from tonebench.wording import count, listing

_HASH_DIGITS = 16
_DATAFRAME_NAME = "table"  # every corpus from a DataFrame has this name, so it identifies none


@dataclass(frozen=True)
class TrainingSet:
    """The corpus, speakers and audio that a system was trained on, as system.json stores them."""

    corpus: str
    published: str | None  # the corpus's name in the catalogue
    clips: int
    grouped_by: str  # speaker, dialogue or clip
    groups: list[str]  # the names of those speakers or dialogues
    sounds: list[str]  # the start of each clip's audio hash, but for silent clips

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
        )

    def is_from(self, audit: Audit) -> bool:
        """Whether the audited corpus has the training corpus's name, or any of its audio."""
        if self.corpus == audit.corpus.name and self.corpus != _DATAFRAME_NAME:
            return True
        return bool(_short_hashes(audit.clips).isin(self.sounds).any())

    def leaks(self, system: str, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        """Yield an error for test clips that were trained on, and one for shared speakers."""
        yield from self._shared_clips(system, audit, tested)
        yield from self._shared_groups(system, audit, tested)

    def _shared_clips(self, system: str, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        ids = tested["id"][_short_hashes(tested).isin(self.sounds)]
        if len(ids):
            message = (
                f"{system} was trained on {len(ids):,} of these {count(len(tested), 'test clip')} "
                f"({listing(ids, limit=3)}), so its scores here are not those of a test."
            )
            yield Finding("trained_on_test", "error", audit.corpus.name, message, tuple(ids))

    def _shared_groups(self, system: str, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        entry = audit.corpus.entry
        if entry and self.published and entry.name != self.published:
            return  # each published corpus counts its own speakers from 1
        unit = self.grouped_by
        if unit not in tested:
            return
        shared = tested[tested[unit].isin(self.groups)]
        if len(shared):
            names = sorted(set(shared[unit]))
            message = (
                f"{system} was trained on {count(len(names), unit)} of the same name as here "
                f"({listing(names, limit=4)}), affecting {len(shared):,} of {len(tested):,} test "
                f"clips. If they are the same, its scores are not {unit}-independent."
            )
            ids = tuple(shared["id"])
            yield Finding(f"{unit}_overlap", "error", audit.corpus.name, message, ids)


def _short_hashes(clips: pd.DataFrame) -> pd.Series:
    return clips["audio_hash"].str.slice(0, _HASH_DIGITS)
