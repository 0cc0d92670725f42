"""Phrases shared by messages, findings and reports."""

from collections.abc import Iterable
from difflib import get_close_matches


def count(number: int, noun: str, plural: str | None = None) -> str:
    """A number with its noun.

    >>> count(1, "clip"), count(1440, "clip"), count(2, "class", "classes")
    ('1 clip', '1,440 clips', '2 classes')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(items: Iterable[object], limit: int = 6, separator: str = ", ") -> str:
    """The first few items, and how many were left off.

    >>> listing("abcd", limit=2)
    'a, b, and 2 more'
    """
    texts = [str(item) for item in items]
    if len(texts) > limit:
        texts = [*texts[:limit], f"and {len(texts) - limit:,} more"]
    return separator.join(texts)


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A question to append to a message, or nothing if no known name is close.

    >>> suggestion("sytems", ["corpus", "systems"])
    " Did you mean 'systems'?"
    """
    nearest = get_close_matches(typed.casefold(), list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def printable(text: str) -> str:
    """The text with a space in place of each control character."""
    return "".join(character if character.isprintable() else " " for character in text)


def first_line(error: BaseException) -> str:
    """The part of a library's exception that is worth quoting."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__
