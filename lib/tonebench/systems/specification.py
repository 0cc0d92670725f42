"""How a system is written: `NAME=KIND:MODEL+OPTION`, or a saved system's folder."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from tonebench.corpora.legend import Legend, read_legend
from tonebench.errors import InputError
from tonebench.records import read_exposure, without_paths
from tonebench.systems.saved import DESCRIPTION

SAVED = "saved"

_OPTION = re.compile(r"(.*)\+([a-z][a-z_-]*)(?:=([^+]*))?", re.DOTALL)
# They explain a system or say how to reach it, and change no answer.
_UNNAMED_OPTIONS = (
    "legend",
    "exposure",
    "remote-code",
    "at-once",
    "timeout",
    "retries",
    "key-env",
    "base",
)


@dataclass(frozen=True)
class Specification:
    kind: str
    model: str = ""
    options: dict[str, str] = field(default_factory=dict)
    given_name: str = ""

    @property
    def endpoint(self) -> tuple[str, str] | None:
        """The model and the URL of MODEL@URL."""
        match = re.fullmatch(r"(.+?)@(\w+://.*)", self.model)
        return (match[1], match[2]) if match else None

    @property
    def title(self) -> str:
        """A hub id whole, a folder without its parents, and an endpoint's model without its URL."""
        if self.endpoint:
            return self.endpoint[0]
        is_folder = self.model.startswith(("~", "/", ".")) or _is_folder(self.model)
        is_path = is_folder and self.kind != "python"
        return Path(os.path.abspath(self.model)).name if is_path else self.model  # noqa: PTH100

    @property
    def name(self) -> str:
        options = (
            f"+{option}" + f"={without_paths(value)}" * bool(value)
            for option, value in self.options.items()
            if option not in _UNNAMED_OPTIONS
        )
        parts = [self.kind] * (self.kind != SAVED) + [self.title] * bool(self.model)
        return self.given_name or ":".join(parts) + "".join(options)

    @property
    def legend(self) -> Legend:
        """A bar may stand for a comma, which would end the system in a list."""
        text = self.options.get("legend")
        return read_legend(text and text.replace("|", ","))

    @property
    def exposure(self) -> str | None:
        text = self.options.get("exposure")
        return None if text is None else read_exposure(text, self.name)


def parse_specification(text: str) -> Specification:
    """
    >>> found = parse_specification("mine=classifier:a/b+legend=0=sad|1=calm+remote-code")
    >>> found.name, found.model, str(found.legend), list(found.options)
    ('mine', 'a/b', '0 sad, 1 calm', ['legend', 'remote-code'])
    """
    rest, options = text.strip(), dict[str, str]()
    while not _ends_in_folder(rest) and (option := _OPTION.fullmatch(rest)):
        rest, name = option[1].strip(), option[2].replace("_", "-")
        if name in options:
            raise InputError(f"The system {text!r} gives +{name} twice.")
        options = {name: (option[3] or "").strip()} | options
    match = re.fullmatch(r"(?:([^=:]+)=)?(([^:]*)(?::(.*))?)", rest, re.DOTALL)
    assert match
    name, unnamed, kind, model = (part.strip() for part in match.groups(""))
    for given_name, folder in [("", rest), (name, unnamed)]:
        if folder != "acoustic" and os.path.isfile(Path(os.path.expanduser(folder), DESCRIPTION)):  # noqa: PTH111, PTH113 - never raise
            return Specification(SAVED, folder, options, given_name)
    return Specification(kind, model, options, name)


def _is_folder(path: str) -> bool:
    return os.path.isdir(os.path.expanduser(path))  # noqa: PTH111, PTH112 - never raise


def _ends_in_folder(text: str) -> bool:
    """A plus in the name of a folder starts no option."""
    unnamed = re.sub(r"^[^=:+]*=", "", text)
    return any(map(_is_folder, [text, unnamed, text.partition(":")[2]]))
