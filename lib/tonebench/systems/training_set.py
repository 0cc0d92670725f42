"""What a saved system remembers of its training clips, so that a test on them is noticed."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import grouped_by, groups_of
from tonebench.records import Finding
from tonebench.wording import count, listing

_HASH_DIGITS = 16
_UNNAMED = "table"  # what every DataFrame is called


@dataclass(frozen=True)
class TrainingSet:
    corpus: str
    published: str | None  # its name in the catalogue
    clips: int
    grouped_by: str
    groups: list[str]
    sounds: list[str]

    @classmethod
    def of(cls, checked: Audit, clips: pd.DataFrame) -> "TrainingSet":
        entry, unit = checked.corpus.entry, grouped_by(clips)
        published = entry.name if entry else None
        groups = [] if unit == "clip" else sorted(set(groups_of(clips)))
        sounds = sorted(set(_sounds(clips[~clips["silent"]])))
        return cls(checked.corpus.name, published, len(clips), unit, groups, sounds)

    def is_from(self, checked: Audit) -> bool:
        same_name = self.corpus == checked.corpus.name != _UNNAMED
        return same_name or bool(_sounds(checked.clips).isin(self.sounds).any())

    def leaks(self, system: str, checked: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        name, entry = checked.corpus.name, checked.corpus.entry
        if len(seen := tested["id"][_sounds(tested).isin(self.sounds)]):
            message = (
                f"{system} was trained on {len(seen):,} of these {count(len(tested), 'test clip')} "
                f"({listing(seen, limit=3)}), so its scores here are not those of a test."
            )
            yield Finding("trained_on_test", "error", name, message, tuple(seen))
        if entry and self.published and entry.name != self.published:
            return  # each published corpus counts its own speakers from 1
        unit = self.grouped_by
        if unit in tested and len(shared := tested[tested[unit].isin(self.groups)]):
            names = sorted(set(shared[unit]))
            message = (
                f"{system} was trained on {count(len(names), unit)} of the same name as here "
                f"({listing(names, limit=4)}), affecting {len(shared):,} of {len(tested):,} test "
                f"clips. If they are the same, its scores are not {unit}-independent."
            )
            yield Finding(f"{unit}_overlap", "error", name, message, tuple(shared["id"]))


def _sounds(clips: pd.DataFrame) -> pd.Series:
    return clips["audio_hash"].str.slice(0, _HASH_DIGITS)
