"""VoxEmo's five prompts, in tonebench's own words, and users' replacements for them."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tonebench.cache import hash_of
from tonebench.errors import InputError
from tonebench.labels import fold_text
from tonebench.tables.documents import read_document
from tonebench.wording import listing, suggestion

LABEL_FIELD, LABELS = "FINAL_LABEL:", "{labels}"
ENSEMBLE = "ensemble"
MAX_PROMPTS, MAX_CHARACTERS = 50, 20_000

# What each field asks for, and the tokens that it is allowed.
_FIELDS = {
    "t": ("ASR_TRANSCRIPT: the words that are spoken", 160),
    "a": ("ACOUSTIC_CAPTION: one sentence on pitch, loudness, rate, pauses and voice quality", 96),
    "r": ("REASONING: one or two sentences on what the words and the voice suggest", 128),
}
_LABEL_TOKENS, _OWN_TOKENS = 48, 512


@dataclass(frozen=True)
class Prompt:
    name: str
    template: str
    max_tokens: int

    @property
    def hash(self) -> str:
        return hash_of(self.template)

    def text(self, classes: Sequence[str]) -> str:
        return self.template.replace(LABELS, ", ".join(classes))


def _built_in(name: str, letters: str) -> Prompt:
    lines = [*(_FIELDS[letter][0] for letter in letters), f"{LABEL_FIELD} the label"]
    form = "these lines, in this order" if letters else "this one line"
    template = (
        f"Which emotion does the speaker's voice convey? Choose exactly one label from: {LABELS}.\n"
        f"Reply with {form}, and nothing else:\n" + "\n".join(lines)
    )
    return Prompt(name, template, _LABEL_TOKENS + sum(_FIELDS[letter][1] for letter in letters))


BUILT_IN = {"direct": _built_in("direct", "")} | {
    n: _built_in(n, n) for n in ("t", "a", "ta", "tar")
}


def prompt_key(name: str) -> str:
    """Equal for TA, T+A and prompt:ta."""
    return re.sub(r"^prompt:|[+\s]", "", fold_text(name))


def read_prompts(names: str | Sequence[str], templates: Any = None) -> list[Prompt]:
    """`templates` maps names to texts, or is a file that does. It replaces or adds prompts."""
    known = BUILT_IN | _own(templates)
    keys = list(dict.fromkeys(map(prompt_key, [names] if isinstance(names, str) else names)))
    for key in keys:
        if key not in known:
            raise InputError(
                f"There is no prompt {key!r}.{suggestion(key, known)} There are: "
                f"{listing(known, limit=20)}."
            )
    if not 0 < len(keys) <= MAX_PROMPTS:
        raise InputError(f"Name 1 to {MAX_PROMPTS} prompts, such as direct.")
    if unused := sorted(known.keys() - BUILT_IN.keys() - set(keys)):
        raise InputError(
            f"The templates add {listing(map(repr, unused))}. Name that in prompts too."
        )
    return [known[key] for key in keys]


def _own(templates: Any) -> dict[str, Prompt]:
    prompts: dict[str, Prompt] = {}
    for name, text in read_templates(templates, LABELS, "the classes go").items():
        if (key := prompt_key(name)) in ("", ENSEMBLE, "all", *prompts):
            raise InputError(f"In the templates, the name {name!r} is taken.")
        prompts[key] = Prompt(key, text, _OWN_TOKENS)
    return prompts


def read_templates(templates: Any, mark: str, where: str) -> dict[str, str]:
    """A mapping from names to texts, or a file of one. Each text must hold `mark`."""
    source = "The templates"
    if isinstance(templates, str | os.PathLike):
        source, templates = str(templates), read_document(Path(os.path.expanduser(templates)))  # noqa: PTH111 - never raises
    if templates is not None and not isinstance(templates, Mapping):
        raise InputError(f"{source} must map each name to its text.")
    for name, text in (templates or {}).items():
        if not isinstance(text, str) or mark not in text or len(text) > MAX_CHARACTERS:
            raise InputError(
                f"{source}: {name!r} must be text of up to {MAX_CHARACTERS:,} characters, with "
                f"{mark} where {where}."
            )
    return {str(name): text.strip() for name, text in (templates or {}).items()}
