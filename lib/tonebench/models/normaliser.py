"""Whisper's own normal form of English, so that "ten" and "10" are one word."""

from collections.abc import Callable
from functools import cache

from tonebench.metrics.transcripts import normalise


@cache
def _whispers() -> Callable[[str], str]:
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    return EnglishTextNormalizer({})


def normalise_english(text: str) -> str:
    """Other scripts only lose case and punctuation, as Whisper's rules would strip their marks.

    >>> normalise_english("It\u2019s ten (really)!")
    'it is 10 really'
    """
    if any(character.isalpha() and ord(character) > 0x24F for character in text):
        return normalise(text)
    # Whisper's rules would drop whatever is in brackets.
    return " ".join(_whispers()(text.translate(str.maketrans("()[]<>\u2019", "      '"))).split())
