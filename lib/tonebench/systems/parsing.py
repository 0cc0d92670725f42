"""The label in a language model's reply. Whatever is not plain is unparsed, and never guessed."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from tonebench.labels import label_key

MAX_VALUE_CHARACTERS = 1000

_FIELD = re.compile(r"final\\?[ _-]?label[*_`\"' ]{0,6}[:=]", re.IGNORECASE)
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_EXPLANATION = re.compile(r"[(]|[.!](?=\s)|\s[-–—]\s|\b(?:because|since|based on)\b")
_TOKEN = re.compile(r"[^\W_]+(?:'t)?|[,;:.!?(/|&+]")
_NEGATIONS = {"not", "no", "never", "neither", "nor", "non", "than", "instead", "without", "hardly"}
_TURNS = {"but", "just", "rather", "simply", *",;:.!("}  # these end a negation
_DOUBTS = {"?", "maybe", "perhaps", "possibly", "might", "unsure", "unclear", "uncertain", "guess"}
# The only other words that may stand around the label.
_PLAIN = _TURNS | {
    *("the", "a", "this", "it", "is", "s", "are", "they", "he", "she", "of", "in", "as"),
    *("speaker", "voice", "tone", "clip", "audio", "emotion", "label", "answer", "final"),
    *("sounds", "sound", "conveys", "conveyed", "expresses", "very", "clearly", "mostly"),
}
_SPOKEN = {"afraid": "fearful", "scared": "fearful"}


def before_label(reply: str) -> str:
    """What a reply says before its last label field."""
    fields = list(_FIELD.finditer(reply))
    return reply[: fields[-1].start()] if fields else reply


def parse_label(reply: str, classes: Sequence[str], cut_off: bool = False) -> str | None:
    """From the last label field; without one, only from a reply that says nothing else.

    >>> [parse_label(text, ["angry", "happy"]) for text in ("FINAL_LABEL: Anger.", "unhappy")]
    ['angry', None]
    """
    text = unicodedata.normalize("NFKC", reply).casefold().replace("\u2019", "'")
    text = _COLOUR_CODE.sub("", text)
    if fields := list(_FIELD.finditer(text)):
        lines = text[fields[-1].end() :].splitlines(keepends=True)
        value = next((line for line in lines if re.search(r"[^\W_]", line)), "")
        if cut_off and not value.endswith("\n"):  # the line might have gone on
            return None
        # In JSON, the next field starts after the closing quote.
        value = re.sub(r'^\s*"([^"]*)"\s*[,}].*', r"\1", value)
    elif cut_off:
        return None
    else:
        value = text
    if len(value) > MAX_VALUE_CHARACTERS:
        return None
    return _label_in(value.strip(), classes, explained=bool(fields))


def _label_in(value: str, classes: Sequence[str], explained: bool) -> str | None:
    names = {_words(name): name for name in classes}
    if (whole := names.get(_words(value))) is not None:
        return whole
    match = _EXPLANATION.search(value) if explained else None
    claim, reason = (value[: match.start()], value[match.start() :]) if match else (value, "")
    said, denied = set[str](), set[str]()
    for text, is_claim in ((claim, True), (reason, False)):
        negated = is_pending = False
        for word, label in _scan(_words(text), names):
            if label is not None:
                (denied if negated else said).add(label)
                if not (is_claim or negated or len(said) == 1):
                    return None
                is_pending = False
            elif word in _DOUBTS or (word in _TURNS and is_pending):
                return None
            elif word in _NEGATIONS or word.endswith("n't"):
                negated = is_pending = True  # and it must turn out to deny a label
            elif word in _TURNS:
                negated = False
            elif is_claim and word not in _PLAIN and not (negated and word == "or"):
                return None
        if is_pending or len(said) != 1:
            return None
    return None if said & denied else said.pop()


def _words(text: str) -> tuple[str, ...]:
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())
    return tuple(label_key(token) if token.isalnum() else token for token in tokens)


def _scan(
    words: tuple[str, ...], names: dict[tuple[str, ...], str]
) -> Iterator[tuple[str, str | None]]:
    """Each word, or each label with the words that spell it, the longest first."""
    place, longest = 0, max(map(len, names))
    while place < len(words):
        spans = (words[place : place + size] for size in range(longest, 0, -1))
        span = next((span for span in spans if span in names), None)
        word = words[place]
        yield word, names[span] if span else names.get((_SPOKEN.get(word, ""),))
        place += len(span) if span else 1
