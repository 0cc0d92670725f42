"""What a published corpus's file names say about its clips."""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePath

_SEXES = {"f": "female", "m": "male"}


@dataclass(frozen=True)
class FileNamePattern:
    example: str = ""
    patterns: list[str] = field(default_factory=list)
    codes: dict[str, dict[str, str]] = field(default_factory=dict)  # a code may be a pattern
    speakers_by_sex: dict[str, list[str]] = field(default_factory=dict)
    also_called: dict[str, str] = field(default_factory=dict)  # another name for a clip, and its id
    not_clips: list[str] = field(default_factory=list)  # how the stems of its other audio end
    speaker: str = ""
    id: str = "{stem}"
    video: bool = False  # its sound is in video files

    @property
    def has_labels(self) -> bool:
        return any("<label>" in pattern for pattern in self.patterns)

    def parse(self, path: PurePath) -> dict[str, str] | None:
        """The columns that a file's path encodes, with its id, if it is one of this corpus's."""
        parts = (*path.parts[:-1], path.stem)
        for pattern in self.patterns:
            depth = pattern.count("/") + 1
            if match := re.fullmatch(pattern, "/".join(parts[-depth:])):
                return self._columns(match.groupdict(), path.stem)
        return None

    def _columns(self, groups: dict[str, str], stem: str) -> dict[str, str]:
        columns = {name: self._decoded(name, code) for name, code in groups.items()}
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

    def _decoded(self, column: str, code: str) -> str:
        codes = self.codes.get(column, {})
        return next((value for key, value in codes.items() if re.fullmatch(key, code)), code)


@cache
def layouts() -> dict[str, FileNamePattern]:
    written = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {name: FileNamePattern(**fields) for name, fields in written.items()}
