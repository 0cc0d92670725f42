"""Refusing a grid's values before its first run, where tonebench knows what they mean."""

from collections.abc import Callable, Mapping, Sequence

from tonebench.corpora.locate import load_corpus
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.schemes import open_scheme
from tonebench.corpora.splits import check_seed, parse_split
from tonebench.media.conditions import parse_condition
from tonebench.systems.registry import open_systems

# The notebooks in which these parameters have their usual meaning.
_NOTEBOOKS = ("holdout", "ladder", "leaderboard")
_LEAVE_A_CORPUS_OUT = "corpora"

_Sets = Sequence[Mapping[str, object]]


def check_values(notebook: str, sets: _Sets) -> None:
    """Check the seeds, splits, schemes, conditions, corpora and systems, the quickest first.

    `notebook` is as the user named it. No audio is decoded, and no weights are loaded.
    """
    if notebook not in _NOTEBOOKS:
        return
    checks: dict[str, Callable[[str], object]] = {
        "seed": lambda seed: check_seed(int(seed)),
        "split": lambda split: split == _LEAVE_A_CORPUS_OUT or parse_split(split, seed=0),
        "scheme": open_scheme,
        "conditions": parse_condition,
    }
    for name, check in checks.items():
        for text in _texts(sets, name):
            check(text)
    if notebook != "leaderboard":  # which reads its corpora with further options
        _check_corpora(sets)
    if systems := _texts(sets, "systems"):
        open_systems({text: text for text in systems})


def _check_corpora(sets: _Sets) -> None:
    """Read each corpus's table of clips. One that may be downloaded waits for its run."""
    pairs = []
    for values in sets:
        split = values.get("split")
        if not values.get("download") and split != _LEAVE_A_CORPUS_OUT:
            pairs += [(corpus, split) for corpus in _texts([values], "corpus")]
    for corpus, split in dict.fromkeys(pairs):
        load_corpus(corpus, LoadOptions(split=None if split is None else str(split)))


def _texts(sets: _Sets, name: str) -> list[str]:
    """List each value of a parameter once, or each item if its values are lists."""
    items: list[object] = []
    for values in sets:
        value = values.get(name)
        items += value if isinstance(value, list) else [value]
    return list(dict.fromkeys(str(item) for item in items if isinstance(item, str | int)))
