"""Phrases shared by messages, findings and reports."""

from collections.abc import Iterable
from difflib import get_close_matches


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Return a number with its noun, in the plural unless the number is 1.

    >>> count(1, "clip"), count(1440, "clip"), count(2, "class", "classes")
    ('1 clip', '1,440 clips', '2 classes')
    """
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def listing(items: Iterable[object], limit: int = 6, separator: str = ", ") -> str:
    """Join the first few items, and say how many were left off.

    >>> listing("abcd", limit=2)
    'a, b, and 2 more'
    """
    texts = [str(item) for item in items]
    if len(texts) > limit:
        texts = [*texts[:limit], f"and {len(texts) - limit:,} more"]
    return separator.join(texts)


def suggestion(typed: str, known: Iterable[str]) -> str:
    """Return a question to append to a message, or "" if no known name is close.

    >>> suggestion("sytems", ["corpus", "systems"])
    " Did you mean 'systems'?"
    """
    nearest = get_close_matches(typed.casefold(), list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def printable(text: str) -> str:
    """Return the text with a space in place of each control character."""
    return "".join(character if character.isprintable() else " " for character in text)


def well_formed(text: str) -> str:
    r"""Replace each half of a broken surrogate pair, which JSON can hold and UTF-8 cannot.

    >>> well_formed("sad \ud83d") == "sad \N{REPLACEMENT CHARACTER}"
    True
    """
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def first_line(error: BaseException) -> str:
    """Return the start of a library's error message, to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__
