"""Whisper's normal form of English text, in which "ten" and "10" are one word."""

from collections.abc import Callable
from functools import cache

from tonebench.metrics.transcripts import normalise

_LAST_LATIN_CODE_POINT = 0x24F
# Whisper's rules would drop whatever is in brackets, and know only the straight apostrophe.
_REPLACEMENTS = str.maketrans("()[]<>\u2019", "      '")


@cache
def _whisper_normaliser() -> Callable[[str], str]:
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    return EnglishTextNormalizer({})


def normalise_english(text: str) -> str:
    """Put a text in Whisper's normal form, so that transcripts can be compared word by word.

    Other scripts only lose case and punctuation, as Whisper's rules would strip their marks.

    >>> normalise_english("It\u2019s ten (really)!")
    'it is 10 really'
    """
    if any(character.isalpha() and ord(character) > _LAST_LATIN_CODE_POINT for character in text):
        return normalise(text)
    normalised = _whisper_normaliser()(text.translate(_REPLACEMENTS))
    return " ".join(normalised.split())
