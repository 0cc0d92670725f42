"""How a language model is asked for a label, and how the label is read from its reply.

The built-in prompts are VoxEmo's five, in tonebench's own words, and users may replace them.
A reply that does not plainly give one label is unparsed, and its label is never guessed.
"""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tonebench.cache import hash_of
from tonebench.errors import InputError
from tonebench.folders import expand_user
from tonebench.labels import fold_text, label_key
from tonebench.tables.documents import read_document
from tonebench.wording import listing, suggestion

LABELS = "{labels}"  # where a template lists the classes
DIRECT = "direct"  # the prompt that asks for the label alone
ENSEMBLE = "ensemble"  # the vote among a system's prompts
MAX_PROMPTS = 50
MAX_TEMPLATE_CHARACTERS = 20_000
MAX_VALUE_CHARACTERS = 1000  # of the text in which a label is sought

# Texts by name, or the path of a JSON or YAML file of them.
Templates: TypeAlias = Mapping[str, str] | str | os.PathLike[str] | None

# The fields that a prompt may ask for before the label, each with the tokens that it is allowed.
_FIELDS = {
    "t": ("ASR_TRANSCRIPT: the words that are spoken", 160),
    "a": ("ACOUSTIC_CAPTION: one sentence on pitch, loudness, rate, pauses and voice quality", 96),
    "r": ("REASONING: one or two sentences on what the words and the voice suggest", 128),
}
_LABEL_TOKENS = 48
_USER_PROMPT_TOKENS = 512


@dataclass(frozen=True)
class Prompt:
    """One way to ask for a label."""

    name: str
    template: str
    max_tokens: int  # of the reply

    @property
    def hash(self) -> str:
        return hash_of(self.template)

    def text(self, classes: Sequence[str]) -> str:
        """Return the template with the classes filled in."""
        return self.template.replace(LABELS, ", ".join(classes))


def label_line(label: str) -> str:
    """Return the line in which a reply is to give its label."""
    return f"FINAL_LABEL: {label}"


def _built_in_prompt(letters: str) -> Prompt:
    """Make the prompt that asks for the `_FIELDS` with these letters, and then for the label."""
    form = "these lines, in this order" if letters else "this one line"
    lines = [
        f"Which emotion does the speaker's voice convey? Choose exactly one label from: {LABELS}.",
        f"Reply with {form}, and nothing else:",
    ]
    max_tokens = _LABEL_TOKENS
    for letter in letters:
        line, tokens = _FIELDS[letter]
        lines.append(line)
        max_tokens += tokens
    lines.append(label_line("the label"))
    return Prompt(letters or DIRECT, "\n".join(lines), max_tokens)


BUILT_IN = {prompt.name: prompt for prompt in map(_built_in_prompt, ["", "t", "a", "ta", "tar"])}


def prompt_key(name: str) -> str:
    """Return a prompt's name in its one spelling, which is the same for TA, T+A and prompt:ta."""
    return re.sub(r"^prompt:|[+\s]", "", fold_text(name))


def read_prompts(names: str | Sequence[str], templates: Templates = None) -> list[Prompt]:
    """Look up the prompts to ask with.

    Args:
        names: One name or several. The built-in prompts are `direct`, `t`, `a`, `ta` and `tar`.
        templates: Texts by name, or a file of them, which replace built-in prompts or add others.
            Each text has `{labels}` where the classes go.

    Returns:
        The prompts in the order of their names, each once.

    Example:
        >>> direct, mine = read_prompts(["direct", "mine"], {"mine": "One of {labels}?"})
        >>> mine.text(["angry", "sad"])
        'One of angry, sad?'
    """
    known = BUILT_IN | _read_user_prompts(templates)
    if isinstance(names, str):
        names = [names]
    keys = list(dict.fromkeys(map(prompt_key, names)))
    for key in keys:
        if key not in known:
            raise InputError(
                f"There is no prompt {key!r}.{suggestion(key, known)} There are: "
                f"{listing(known, limit=20)}."
            )
    if not 0 < len(keys) <= MAX_PROMPTS:
        raise InputError(f"Name 1 to {MAX_PROMPTS} prompts, such as direct.")
    if unused := sorted(known.keys() - BUILT_IN.keys() - set(keys)):
        raise InputError(
            f"The templates add {listing(map(repr, unused))}. Name that in prompts too."
        )
    return [known[key] for key in keys]


def _read_user_prompts(templates: Templates) -> dict[str, Prompt]:
    prompts: dict[str, Prompt] = {}
    for name, text in read_templates(templates, LABELS, "the classes go").items():
        key = prompt_key(name)
        if key in ("", ENSEMBLE, "all", *prompts):
            raise InputError(f"In the templates, the name {name!r} is taken.")
        prompts[key] = Prompt(key, text, _USER_PROMPT_TOKENS)
    return prompts


def read_templates(templates: Templates, placeholder: str, where: str) -> dict[str, str]:
    """Return a user's texts by name. Each must hold `placeholder`, which `where` explains."""
    texts: object = templates
    source = "The templates"
    if isinstance(templates, str | os.PathLike):
        texts = read_document(expand_user(templates))
        source = str(templates)
    if texts is None:
        return {}
    if not isinstance(texts, Mapping):
        raise InputError(f"{source} must map each name to its text.")
    for name, text in texts.items():
        if not (
            isinstance(text, str) and placeholder in text and len(text) <= MAX_TEMPLATE_CHARACTERS
        ):
            raise InputError(
                f"{source}: {name!r} must be text of up to {MAX_TEMPLATE_CHARACTERS:,} characters, "
                f"with {placeholder} where {where}."
            )
    return {str(name): text.strip() for name, text in texts.items()}


_LABEL_FIELD = re.compile(r"final\\?[ _-]?label[*_`\"' ]{0,6}[:=]", re.IGNORECASE)
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_EXPLANATION = re.compile(r"[(]|[.!](?=\s)|\s[-–—]\s|\b(?:because|since|based on)\b")
_TOKEN = re.compile(r"[^\W_]+(?:'t)?|[,;:.!?(/|&+]")
_NEGATIONS = {"not", "no", "never", "neither", "nor", "non", "than", "instead", "without", "hardly"}
_NEGATION_ENDS = {"but", "just", "rather", "simply", *",;:.!("}
_DOUBTS = {"?", "maybe", "perhaps", "possibly", "might", "unsure", "unclear", "uncertain", "guess"}
_UNDECIDED = re.compile(r"\b(?:cannot|unable|whether|if|could be|hard to|difficult to)\b")
# The only other words that may stand around the label.
_FILLERS = {
    *("the", "a", "this", "it", "is", "s", "are", "they", "he", "she", "of", "in", "as"),
    *("speaker", "voice", "tone", "clip", "audio", "emotion", "label", "answer", "final"),
    *("sounds", "sound", "conveys", "conveyed", "expresses", "very", "clearly", "mostly"),
}
_SYNONYMS = {"afraid": "fearful", "scared": "fearful"}

_Words: TypeAlias = tuple[str, ...]


def before_label(reply: str) -> str:
    """Return what a reply says before its last label field."""
    fields = list(_LABEL_FIELD.finditer(reply))
    return reply[: fields[-1].start()] if fields else reply


def parse_label(
    reply: str, classes: Sequence[str], cut_off: bool = False, any_wording: bool = False
) -> str | None:
    """Return the class that a reply gives, or None. `cut_off` says that it ran out of tokens.

    The last label field decides. Without one, the reply must say nothing but its label or, with
    `any_wording`, assert one label and no other.

    >>> [parse_label(text, ["angry", "happy"]) for text in ("FINAL_LABEL: Anger.", "unhappy")]
    ['angry', None]
    """
    text = unicodedata.normalize("NFKC", reply).casefold().replace("\u2019", "'")
    text = _COLOUR_CODE.sub("", text)
    fields = list(_LABEL_FIELD.finditer(text))
    if fields:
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
    if any_wording and _UNDECIDED.search(value):
        return None
    return _find_label(value.strip(), classes, bool(fields), any_wording)


def _find_label(
    value: str, classes: Sequence[str], may_explain: bool, any_wording: bool
) -> str | None:
    """Return the one class that a text asserts. Any explanation after it must not contradict it."""
    spellings = {_split_words(name): name for name in classes}
    if _split_words(value) in spellings:
        return spellings[_split_words(value)]

    explanation = _EXPLANATION.search(value) if may_explain else None
    end = explanation.start() if explanation else len(value)
    claim = _read_mentions(value[:end], spellings, allow_any_word=any_wording)
    reason = _read_mentions(value[end:], spellings, allow_any_word=True)
    if claim is None or reason is None:
        return None

    asserted = {label for label, is_denied in claim + reason if not is_denied}
    denied = {label for label, is_denied in claim + reason if is_denied}
    claim_asserts = any(not is_denied for _, is_denied in claim)
    if claim_asserts and len(asserted) == 1 and asserted.isdisjoint(denied):
        return asserted.pop()
    return None


def _read_mentions(
    text: str, spellings: Mapping[_Words, str], allow_any_word: bool
) -> list[tuple[str, bool]] | None:
    """Return each label that a text mentions, with whether it denies that label.

    Return None if the text is not plain: if it doubts, if it negates something that is no label,
    or, unless `allow_any_word`, if it has a word that is not among the fillers.
    """
    mentions = []
    is_negated = False
    awaits_label = False  # after a negation, which must turn out to deny a label
    for word, label in _scan(_split_words(text), spellings):
        if label is not None:
            mentions.append((label, is_negated))
            awaits_label = False
        elif word in _DOUBTS or (word in _NEGATION_ENDS and awaits_label):
            return None
        elif word in _NEGATIONS or word.endswith("n't"):
            is_negated = True
            awaits_label = True
        elif word in _NEGATION_ENDS:
            is_negated = False
        elif not (allow_any_word or word in _FILLERS or (is_negated and word == "or")):
            return None
    return None if awaits_label else mentions


def _split_words(text: str) -> _Words:
    """Split text into words and punctuation, with each emotion in its one spelling."""
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())
    return tuple(label_key(token) if token.isalnum() else token for token in tokens)


def _scan(words: _Words, spellings: Mapping[_Words, str]) -> Iterator[tuple[str, str | None]]:
    """Yield each word with the label that starts at it, if any, and skip that label's other words.

    Where several labels start at a word, the longest wins.
    """
    max_length = max(map(len, spellings))
    start = 0
    while start < len(words):
        word = words[start]
        spans = [words[start : start + length] for length in range(max_length, 0, -1)]
        if matches := [span for span in spans if span in spellings]:
            yield word, spellings[matches[0]]
            start += len(matches[0])
        else:
            synonym = _SYNONYMS.get(word, "")
            yield word, spellings.get((synonym,))
            start += 1
