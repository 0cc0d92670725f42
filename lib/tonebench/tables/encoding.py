"""Bytes to text, in whichever encoding an editor or spreadsheet chose."""

import re

import chardet

from tonebench.errors import InputError

# Each further legacy encoding makes chardet misread some short Windows-1252 tables.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Western text has its accents one or two at a time. Chinese or Russian would read as nonsense.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}")


def decode(content: bytes, source: str) -> str:
    """Return the text of a file in UTF-8, UTF-16, UTF-32 or Windows-1252.

    The whole file is examined, since its only accent may be in the last row.

    >>> decode("Zoë".encode("cp1252"), "names.csv")
    'Zoë'
    """
    detected = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)
    if detected["encoding"] == "Windows-1252" and _NOT_WESTERN.search(content):
        raise InputError(f"{source} is neither Unicode nor Windows-1252. Save it as UTF-8.")
    try:
        # chardet names no encoding for ASCII with many control characters.
        return content.decode(detected["encoding"] or "utf-8")
    except UnicodeDecodeError:
        raise InputError(f"{source} is not text in any known encoding. Save it as UTF-8.") from None
