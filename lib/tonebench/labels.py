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
_STANDARD_NAMES = {
    spelling: name for name, spellings in _SPELLINGS.items() for spelling in (name, *spellings)
}
_PLACEHOLDERS = {
    *("na", "nan", "nil", "none", "null", "missing", "notavailable", "undefined", "tbd"),
    *("unk", "unknown", "notknown", "unspecified"),
}


def fold_text(text: str) -> str:
    """Return the text without differences of case, spacing, Unicode form or a closing full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def label_key(label: str) -> str:
    """Return a key that is equal for all spellings of one class.

    >>> list(map(label_key, (" ANG", "Anger.", "<|ANGRY|>", "生气/angry", "Calm", "01.0")))
    ['angry', 'angry', 'angry', 'angry', 'calm', '1']
    """
    text = fold_text(label)
    if number := re.fullmatch(r"0*([0-9]+?)(?:[.,]0+)?", text):
        return number[1]
    name = text
    # How SenseVoice and emotion2vec write their classes.
    if wrapped := re.fullmatch(r"<\|(\w+)\|>|[^\x00-\x7f]+/(\w+)", text):
        name = wrapped[1] or wrapped[2]
    return _STANDARD_NAMES.get(name, text)


def is_known(label: str) -> bool:
    """Tell whether a label is a spelling of an emotion that tonebench knows."""
    return label_key(label) in _SPELLINGS


def is_placeholder(text: str) -> bool:
    """Tell whether a cell only stands where a value is missing.

    >>> list(map(is_placeholder, ("?", "--", "#N/A", "Not known", "sad", "0", ":)")))
    [True, True, True, True, False, False, False]
    """
    word = re.sub(r"[-–—?*._/#<> ]", "", fold_text(text))
    return not word or word in _PLACEHOLDERS


def class_number(label: str) -> str | None:
    """Return the number in a label that is only a number, or a placeholder such as LABEL_0.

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
    commonest_by_key: dict[str, str] = {}
    spellings = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        spellings[text] = commonest_by_key.setdefault(key(text), text)
    return spellings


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
    """Return the labels in a cell, which may also be a list as JSON or Python prints it.

    >>> split_labels("worried | hesitant"), split_labels("['sad', 'calm']"), split_labels("[]")
    (['worried', 'hesitant'], ['sad', 'calm'], [])
    """
    if re.fullmatch(r"<\|\w+\|>", cell):  # one SenseVoice label, whose bars separate nothing
        return [cell]
    if cell.startswith("[") and cell.endswith("]"):
        quoted = re.findall(r"""'([^']*)'|"([^"]*)\"""", cell)
        parts = [single or double for single, double in quoted] or cell[1:-1].split(",")
    else:
        parts = re.split(f"[{re.escape(separators)}]", cell)
    return [part.strip() for part in parts if part.strip()]


def join_labels(labels: Iterable[str]) -> str:
    """Return one cell for a clip's labels, the same whatever their order."""
    return SEPARATOR.join(sorted(set(labels)))


def count_labels(cells: Mapping[str, int], multilabel: bool) -> Counter[str]:
    """Count each label, given how often each cell occurs."""
    counts: Counter[str] = Counter()
    for cell, times in cells.items():
        labels = [label for label in cell.split(SEPARATOR) if label] if multilabel else [cell]
        for label in labels:
            counts[label] += int(times)
    return counts
