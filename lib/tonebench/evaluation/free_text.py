"""Predictions that are a model's own words: a speech LLM's sentence, or SenseVoice's tags."""

import re
from collections.abc import Sequence

from tonebench.labels import is_known
from tonebench.systems.prompts import parse_label

TAG = r"<\|(\w+)\|>"

# What a reply quotes of the speech, and what a model thought before it answered.
_ASIDES = re.compile(r'"[^" ]+ [^"]*"|“[^” ]+ [^”]*”|<think>.*?</think>', re.DOTALL)
_SENTENCE = re.compile(r"\S\s+\S+\s+\S|\w\**: ?\W*\w|\s\S+[.!]$|^\*\*|\|>.")
_MAX_CHARACTERS = 200_000


def is_reply(cell: str) -> bool:
    """Tell a reply from a label, which may be of two words.

    >>> [is_reply(cell) for cell in ("It is sad", "Emotion: sad", "hot anger", "['a', 'b', 'c']")]
    [True, True, False, False]
    """
    return not cell.startswith("[") and bool(_SENTENCE.search(cell))


def read_reply(reply: str, classes: Sequence[str]) -> str | None:
    """Return the one emotion that a reply gives, or None. Words after tags are a transcript.

    >>> read_reply("<|en|><|SAD|><|Speech|>I was happy.", ["happy", "sad"])
    'SAD'
    >>> read_reply('She says "I am happy", but sounds sad.', ["happy", "sad"])
    'sad'
    """
    if re.match(TAG, reply):
        emotions = {tag for tag in re.findall(TAG, reply) if is_known(tag)}
        return emotions.pop() if len(emotions) == 1 else None
    if len(reply) > _MAX_CHARACTERS or not classes:
        return None
    return parse_label(_ASIDES.sub(" ", reply), classes, any_wording=True)
