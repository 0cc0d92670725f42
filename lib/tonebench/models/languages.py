"""From the ways in which tables name a language to Whisper's code for it."""

import re
from functools import cache

from babel import Locale, localedata
from babel.core import get_global


@cache
def whisper_code(language: str) -> str | None:
    """Return Whisper's code for a language's name, ISO 639 code or locale, or None if it has none.

    >>> [whisper_code(name) for name in ("Bangla", "deu", "Deutsch", "zh_CN", "English (UK)")]
    ['bn', 'de', 'de', 'zh', 'en']
    >>> [whisper_code(name) for name in ("Zulu", "English-Chinese", "en-zh")]
    [None, None, None]
    """
    from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

    name = language.strip().casefold()
    if name in LANGUAGES:
        return name
    return TO_LANGUAGE_CODE.get(name) or _other_spellings().get(_without_region(name))


def _without_region(name: str) -> str:
    """Remove the script and the region of a locale, or a region in brackets."""
    in_brackets = re.fullmatch(r"(.+?) *\((.+)\)", name)
    if in_brackets:
        variety = _other_spellings().get(in_brackets[2])
        return variety if variety == "yue" else in_brackets[1]  # as in Chinese (Cantonese)
    locale = re.fullmatch(r"([a-z]{2,3})(?:[-_][a-z]{4})?(?:[-_]([a-z]{2}|\d{3}))?", name)
    if locale and (not locale[2] or locale[2].upper() in Locale("en").territories):
        return locale[1]
    return name


@cache
def _other_spellings() -> dict[str, str]:
    """Map the codes, English names and own names of Whisper's languages to its codes."""
    from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

    # Unicode's standard code for each, which for a few is not Whisper's.
    aliases: dict[str, str] = dict(get_global("language_aliases"))
    codes = {aliases.get(code, code): code for code in LANGUAGES} | {"nb": "no"}
    spellings = {alias: codes[code] for alias, code in aliases.items() if code in codes}
    for standard, code in codes.items():
        spellings[standard] = code
        for speakers in filter(localedata.exists, ("en", standard)):
            if name := Locale(speakers).languages.get(standard):
                spellings[name.casefold()] = code
    return spellings | TO_LANGUAGE_CODE | {code: code for code in LANGUAGES}
