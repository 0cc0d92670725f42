"""The published corpora that tonebench knows by name, and what their file names say.

The entries are in catalogue.toml, and the file name patterns in layouts.toml.
"""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePath
from typing import TypedDict

_SEXES = {"f": "female", "m": "male"}


@dataclass(frozen=True)
class FileNamePattern:
    """How a corpus names its files. The top of layouts.toml explains the patterns."""

    example: str = ""
    patterns: list[str] = field(default_factory=list)
    codes: dict[str, dict[str, str]] = field(default_factory=dict)  # a code may be a pattern
    speakers_by_sex: dict[str, list[str]] = field(default_factory=dict)
    also_called: dict[str, str] = field(default_factory=dict)  # another name for a clip, and its id
    not_clips: list[str] = field(default_factory=list)  # how the stems of its other audio end
    corrected: str = ""  # how a file's name starts if it replaces the one without that start
    speaker: str = ""
    id: str = "{stem}"
    video: bool = False  # its sound is in video files

    @property
    def has_labels(self) -> bool:
        return any("<label>" in pattern for pattern in self.patterns)

    def parse(self, path: PurePath) -> dict[str, str] | None:
        """Return the id and the columns that a path encodes, or None if no pattern fits it."""
        stem = path.stem.removeprefix(self.corrected)
        parts = (*path.parts[:-1], stem)
        for pattern in self.patterns:
            depth = pattern.count("/") + 1
            if match := re.fullmatch(pattern, "/".join(parts[-depth:])):
                return self._columns(match.groupdict(), stem)
        return None

    def is_corrected(self, path: PurePath) -> bool:
        return bool(self.corrected) and path.name.startswith(self.corrected)

    def without_replaced(self, files: list[Path]) -> list[Path]:
        """Leave out each file, in any format, whose clip also has a corrected one."""
        corrected = [self.parse(file.absolute()) for file in files if self.is_corrected(file)]
        if not corrected:
            return files
        kept = []
        for file in files:
            columns = self.parse(file.absolute())
            if columns is None or columns not in corrected or self.is_corrected(file):
                kept.append(file)
        return kept

    def _columns(self, groups: dict[str, str], stem: str) -> dict[str, str]:
        """Turn the named groups of a match into a clip's columns."""
        columns = {name: self._decode(name, code) for name, code in groups.items()}
        if self.speaker:
            columns["speaker"] = self.speaker.format(**groups)
        if "label" in columns:
            columns["label"] = columns["label"].lower()
        if "sex" in columns:
            columns["sex"] = _SEXES.get(columns["sex"].lower(), columns["sex"])
        for sex, speakers in self.speakers_by_sex.items():
            if columns["speaker"] in speakers:
                columns["sex"] = sex
        return {"id": self.id.format(stem=stem, **groups)} | columns

    def _decode(self, column: str, code: str) -> str:
        for pattern, value in self.codes.get(column, {}).items():
            if re.fullmatch(pattern, code):
                return value
        return code


class Archive(TypedDict, total=False):
    """The zip file from which an open corpus can be downloaded."""

    url: str
    checksum: str
    bytes: int


@dataclass(frozen=True)
class CatalogueEntry:
    """What is published about a corpus. Whatever could not be sourced is left empty."""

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
    archive: Archive = field(default_factory=Archive)

    @property
    def layout(self) -> FileNamePattern:
        return layouts().get(self.name, FileNamePattern())


@cache
def catalogue() -> dict[str, CatalogueEntry]:
    """Return every known corpus, by name."""
    text = Path(__file__).with_name("catalogue.toml").read_text(encoding="utf-8")
    return {name: CatalogueEntry(name, **fields) for name, fields in tomllib.loads(text).items()}


@cache
def layouts() -> dict[str, FileNamePattern]:
    """Return the file name pattern of each corpus that has one, by name."""
    text = Path(__file__).with_name("layouts.toml").read_text(encoding="utf-8")
    return {name: FileNamePattern(**fields) for name, fields in tomllib.loads(text).items()}


def corpus_key(name: str) -> str:
    """Return a key that is equal for CREMA-D, crema_d and cremad."""
    return re.sub(r"[-_ ]", "", name.casefold())


def entry_named(name: str) -> CatalogueEntry | None:
    """Look a corpus up by any spelling of its name."""
    for entry in catalogue().values():
        if corpus_key(entry.name) == corpus_key(name):
            return entry
    return None
