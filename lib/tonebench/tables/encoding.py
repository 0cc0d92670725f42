"""Bytes to text, in whichever encoding an editor or spreadsheet chose."""

import re

import chardet

from tonebench.errors import InputError

_WESTERN = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_EAST_ASIAN = ("gb18030", "big5", "cp932", "euc-jp", "cp949")
_OTHER_ALPHABETS = ("cp1251", "koi8-r", "cp1253", "cp1255", "cp1256", "cp874")
# Western text has its accents one or two at a time, too few to tell its code page from another.
# A pattern that opens with a single byte is searched three times as fast as one with a repeat.
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff][\x80-\xff]{3}")


def decode(content: bytes, source: str) -> str:
    """Return the text of a file in Unicode, Windows-1252 or another script's legacy encoding.

    The whole file is examined, since its only accent may be in the last row.

    >>> decode("Zoë".encode("cp1252"), "names.csv")
    'Zoë'
    """
    other_script = not content.isascii() and _OTHER_SCRIPT.search(content)
    others = _EAST_ASIAN + _OTHER_ALPHABETS if other_script else ()
    found = chardet.detect(content, include_encodings=_WESTERN + others, max_bytes=len(content) + 1)
    try:
        # chardet names no encoding for ASCII with many control characters.
        return content.decode(found["encoding"] or "utf-8")
    except UnicodeDecodeError:
        raise InputError(f"{source} is not text in any known encoding. Save it as UTF-8.") from None
