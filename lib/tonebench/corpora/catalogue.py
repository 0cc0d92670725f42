"""The published corpora that tonebench knows by name."""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from tonebench.corpora.layouts import FileNamePattern, layouts


@dataclass(frozen=True)
class CatalogueEntry:
    """What could not be sourced is left empty."""

    name: str
    title: str
    languages: list[str]
    source: str
    credit: str
    speech: str = ""
    classes: list[str] = field(default_factory=list)
    clips: int | None = None
    speakers: int | None = None
    licence: str = "see its source for the licence"
    audio_may_be_shared: bool = False
    emobox: str = ""  # its folder among EmoBox's manifests
    archive: dict[str, Any] = field(default_factory=dict)  # url, checksum and bytes

    @property
    def layout(self) -> FileNamePattern:
        return layouts().get(self.name, FileNamePattern())


@cache
def catalogue() -> dict[str, CatalogueEntry]:
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {name: CatalogueEntry(name=name, **facts) for name, facts in entries.items()}


def name_key(name: str) -> str:
    """Equal for CREMA-D, crema_d and cremad."""
    return re.sub(r"[-_ ]", "", name.casefold())


def entry_named(name: str) -> CatalogueEntry | None:
    return next((e for e in catalogue().values() if name_key(e.name) == name_key(name)), None)
