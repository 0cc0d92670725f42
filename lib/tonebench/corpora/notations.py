"""Other ways to write a class: in another language, beside its number, or in a corpus's letters.

Labels keep their spelling. These functions only say which of a corpus's classes an answer means.
"""

import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path, PurePosixPath
from types import MappingProxyType

from tonebench.corpora.catalogue import layouts
from tonebench.corpora.corpus import Corpus
from tonebench.labels import class_key, fold_text, is_known, label_key

_NO_CODES: Mapping[str, str] = MappingProxyType({})
_NUMBERED = re.compile(r"\(?\d+[ _:=.)–-]+(\D+)|(\D+?)[ _:=(–-]+\d+\)?")
_SEX = r"(?:female|male|woman|man|f|m)"
_WITH_SEX = re.compile(rf"{_SEX}[ _:/-]+(.+)|(.+?)[ _:/-]+{_SEX}", re.IGNORECASE)
_ACCENTS = re.compile("[\u0300-\u036f]")
_SAMPLED_IDS = 20


def _without_accents(text: str) -> str:
    return _ACCENTS.sub("", unicodedata.normalize("NFD", fold_text(text)))


@cache
def _translations() -> dict[str, str]:
    text = Path(__file__).with_name("emotion_names.toml").read_text(encoding="utf-8")
    english: dict[str, str] = {}
    for language in tomllib.loads(text).values():
        for emotion, words in language.items():
            english |= dict.fromkeys(map(_without_accents, words), emotion)
    return english


def meaning_of(label: str, codes: Mapping[str, str] = _NO_CODES) -> str:
    """Return a key that is equal for a class in any notation. `codes` come from `letter_codes`.

    >>> [meaning_of(label) for label in ("Ärger", "3 - happy", "joie (2)", "hot_anger")]
    ['angry', 'happy', 'happy', 'hot_anger']
    """
    text = fold_text(label)
    if numbered := _NUMBERED.fullmatch(text):
        text = numbered[1] or numbered[2]
    if class_key(label).isdigit():  # LABEL_0 has no name beside its number
        return class_key(label)
    return codes.get(text) or _translations().get(_without_accents(text)) or label_key(text)


def without_sex(label: str) -> str:
    """Take the speaker's sex off an emotion.

    >>> without_sex("female_angry"), without_sex("sad-M"), without_sex("male_laughter")
    ('angry', 'sad', 'male_laughter')
    """
    match = _WITH_SEX.fullmatch(label)
    rest = (match[1] or match[2]) if match else label
    return rest if is_known(meaning_of(rest)) else label


def names_an_emotion(label: str) -> bool:
    """Tell whether a label is a known emotion in any notation."""
    return is_known(meaning_of(without_sex(label)))


def letter_codes(corpus: Corpus) -> dict[str, str]:
    """Return the classes' letters in the published corpus whose clips these are, by their names.

    Numbers are left out, since a model's own would be taken for them.
    """
    ids = corpus.clips["id"][:_SAMPLED_IDS]
    paths = [PurePosixPath(clip.removesuffix(".wav") + ".wav") for clip in ids]
    fitting = [layout for layout in layouts().values() if all(map(layout.parse, paths))]
    if corpus.entry:
        fitting = [corpus.entry.layout]
    codes = fitting[0].codes.get("label", {}) if len(fitting) == 1 else {}
    return {code.casefold(): name for code, name in codes.items() if code.isalpha()}


class ClassMatcher:
    """Finds the class that an answer means. Of two classes with one meaning, it finds neither."""

    def __init__(self, classes: Iterable[str], codes: Mapping[str, str]) -> None:
        self._codes = codes
        self._by_key = {class_key(name): name for name in classes}
        self.meanings = {name: meaning_of(name, codes) for name in self._by_key.values()}
        times = Counter(self.meanings.values())
        self._by_meaning = {key: name for name, key in self.meanings.items() if times[key] == 1}

    def find(self, label: str) -> str | None:
        """Return the class that is spelt so, else the one that means the same, else None."""
        spelt_so = self._by_key.get(class_key(label))
        return spelt_so or self._by_meaning.get(meaning_of(label, self._codes))
