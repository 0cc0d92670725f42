"""Errors in a transcript: by word, or for Chinese by character."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

from rapidfuzz.distance import Levenshtein

WINDOWS_PUNCTUATION = {code: bytes([code]).decode("cp1252", "ignore") for code in range(0x80, 0xA0)}

_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_HAN = re.compile(r"[\u3400-\u9fff]")


def fix_punctuation(text: str) -> str:
    """Restore Windows-1252 punctuation that was read as control characters, and straighten quotes.

    >>> fix_punctuation("It\\x92s \\x93fine\\x94\\x85")
    'It\\'s "fine"...'
    """
    text = unicodedata.normalize("NFKC", text.translate(WINDOWS_PUNCTUATION))
    return " ".join(text.translate(_QUOTES).split())


def is_chinese(text: str) -> bool:
    """Tell whether the text has more Han characters than Latin words."""
    return len(_HAN.findall(text)) > len(re.findall(r"[A-Za-z]+", text))


def normalise(text: str) -> str:
    """Remove case, punctuation and symbols.

    >>> normalise("It's 5, OK?")
    'its 5 ok'
    """
    text = fix_punctuation(text).casefold().replace("'", "")
    characters = [" " if unicodedata.category(c)[0] in "PSC" else c for c in text]
    return " ".join("".join(characters).split())


@cache
def _to_simplified() -> Callable[[str], str]:
    from opencc import OpenCC

    return OpenCC("t2s").convert


def _characters(text: str) -> list[str]:
    return list(_to_simplified()(text).replace(" ", ""))


def count_errors(
    reference: str, transcript: str, normalise: Callable[[str], str] = normalise
) -> tuple[int, int]:
    """Count the edits, and the reference's length. Traditional characters equal simplified ones.

    >>> count_errors("The cat sat.", "the cat"), count_errors("天气很好。", "天氣很")
    ((1, 3), (1, 4))
    """
    split = _characters if is_chinese(reference) else str.split
    expected = split(normalise(reference))
    return Levenshtein.distance(expected, split(normalise(transcript))), len(expected)
