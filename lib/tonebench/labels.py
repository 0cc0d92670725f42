"""One spelling for each class. Different emotions, such as calm and neutral, are never merged."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

MAX_CLASSES = 200
SEPARATOR = "|"  # between the labels of one clip
# In the order in which oruk-bench numbers them.
SHARED_SEVEN = ("angry", "happy", "sad", "fearful", "disgusted", "surprised", "neutral")

_SPELLINGS = {
    "angry": ("anger", "ang"),
    "bored": ("boredom", "boredem"),
    "calm": (),
    "contempt": ("contemptuous",),
    "curious": ("curious to dive deeper",),
    "disgusted": ("disgust", "dis"),
    "enthusiastic": ("enthusiasm",),
    "excited": ("excitement", "exc"),
    "fearful": ("fear", "fea"),
    "frustrated": ("frustration", "fru"),
    "happy": ("happiness", "hap", "joy"),
    "neutral": ("neutrality", "neu"),
    "sad": ("sadness",),
    "surprised": ("surprise", "sur", "suprised"),
}
_STANDARD = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others)}


def fold_text(text: str) -> str:
    """The text without differences of case, spacing, Unicode form or a closing full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def label_key(label: str) -> str:
    """Equal for all spellings of one class.

    >>> list(map(label_key, (" ANG", "Anger.", "<|ANGRY|>", "生气/angry", "Calm", "01.0")))
    ['angry', 'angry', 'angry', 'angry', 'calm', '1']
    """
    text = fold_text(label)
    if number := re.fullmatch(r"0*([0-9]+?)(?:[.,]0+)?", text):
        return number[1]
    # How SenseVoice and emotion2vec write their classes.
    wrapped = re.fullmatch(r"<\|(\w+)\|>|[^\x00-\x7f]+/(\w+)", text)
    return _STANDARD.get(wrapped[1] or wrapped[2] if wrapped else text, text)


def is_known(label: str) -> bool:
    return label_key(label) in _SPELLINGS


def class_number(label: str) -> str | None:
    """The number, if the label is only that or a placeholder around it.

    >>> class_number("3"), class_number("LABEL_0"), class_number("1e5")
    ('3', '0', None)
    """
    match = re.fullmatch(r"(?:(?:label|class)[_ ]?)?(-?[0-9]+)", label_key(label))
    return label_key(match[1]) if match else None


def class_key(label: str) -> str:
    """Like `label_key`, and also equal for a number and a placeholder around it."""
    return class_number(label) or label_key(label)


def commonest_spellings(counts: Mapping[str, int], key: Callable[[str], str]) -> dict[str, str]:
    """Map each text to the commonest of those that share its key."""
    chosen: dict[str, str] = {}
    return {
        text: chosen.setdefault(key(text), text)
        for text in sorted(counts, key=lambda text: (-counts[text], text))
    }


def class_names(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each label to its class. A name that tonebench does not know keeps its spelling.

    >>> class_names({"wistful": 2, "Joy": 1, "NA": 1, "Wistful": 1})
    {'wistful': 'wistful', 'Joy': 'happy', 'NA': 'NA', 'Wistful': 'wistful'}
    """
    return {
        label: label_key(label) if is_known(label) else commonest
        for label, commonest in commonest_spellings(counts, label_key).items()
    }


def split_labels(cell: str, separators: str = SEPARATOR) -> list[str]:
    """The labels in a cell, which may also be a list as JSON or Python prints it.

    >>> split_labels("worried | hesitant"), split_labels("['sad', 'calm']"), split_labels("[]")
    (['worried', 'hesitant'], ['sad', 'calm'], [])
    """
    if re.fullmatch(r"\[.*\]|<\|\w+\|>", cell, re.DOTALL):
        if cell.startswith("<"):
            return [cell]
        quoted = re.findall(r"""'([^']*)'|"([^"]*)\"""", cell)
        parts = ["".join(either) for either in quoted] or cell[1:-1].split(",")
    else:
        parts = re.split(f"[{re.escape(separators)}]", cell)
    return list(filter(None, map(str.strip, parts)))


def join_labels(labels: Iterable[str]) -> str:
    return SEPARATOR.join(sorted(set(labels)))


def count_labels(cells: Mapping[str, int], multilabel: bool) -> Counter[str]:
    """From how often each cell occurs to how often each label does."""
    counts: Counter[str] = Counter()
    for cell, times in cells.items():
        for label in filter(None, cell.split(SEPARATOR)) if multilabel else [cell]:
            counts[label] += int(times)
    return counts
