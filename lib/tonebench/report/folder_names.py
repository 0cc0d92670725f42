"""The names of runs' folders, which follow from their parameters."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from tonebench.cache import hash_of
from tonebench.report.notebooks import Notebook
from tonebench.report.varied import SCHEDULER

_MAX_VALUE = 32  # characters
_MAX_NAME = 160  # bytes before the hash; most file systems allow 255

_Parameters = Mapping[str, object]


def folder_name(notebook: Notebook, parameters: _Parameters, varied: Mapping[str, str]) -> str:
    """Name a run's folder after its parameters, so that only a rerun replaces it.

    The name spells out the corpus and what `varied` in a batch, and ends in a hash of all else
    that differs from the defaults.
    """
    defaults = notebook.defaults
    changed = {name: value for name, value in parameters.items() if value != defaults[name]}
    changed.pop(SCHEDULER, None)

    values = defaults | changed
    key = "corpora" if values.get("corpora") else "corpus"
    corpus = values.get(key) or ""
    corpora = list(map(str, corpus if isinstance(corpus, list) else [corpus]))
    stems = " ".join(Path(name).stem for name in corpora if "://" not in name)
    slug = _slug(stems)[:40]
    if [slug] == corpora:  # the name already says it all
        changed.pop(key, None)
    suffix = hash_of(repr(sorted(changed.items())))[:6] if changed else ""
    words = [f"{name}_{_value_slug(text)}" for name, text in varied.items() if name != key]
    return _joined([notebook.name, slug, *words], suffix)


def distinct_names(names: Sequence[str]) -> list[str]:
    """Number the repeats of a name. Some file systems ignore case.

    >>> distinct_names(["a", "b", "A"])
    ['a', 'b', 'A.2']
    """
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name.casefold()] += 1
        times = seen[name.casefold()]
        distinct.append(f"{name}.{times}" if times > 1 else name)
    return distinct


def table_name(notebook: Notebook, varied: Sequence[str], folders: Sequence[str]) -> str:
    """Name a batch's table, so that only a rerun of the same batch replaces it."""
    return _joined(["batch", notebook.name, *varied], hash_of(list(folders))[:6]) + ".csv"


def is_batch_table(source: object) -> bool:
    """Whether a path names a batch's table, as one of `reports/*` does."""
    return isinstance(source, str | Path) and Path(source).match("batch-*.csv")


def _slug(text: str) -> str:
    return re.sub(r"[^\w-]+", "-", text).strip("-")


def _value_slug(text: str) -> str:
    """Keep only the last part of each path or model id.

    >>> _value_slug("acoustic,probe:openai/whisper-tiny"), _value_slug("../my data/a.csv")
    ('acoustic-probe-whisper-tiny', 'a-csv')
    """
    is_negative = re.match(r"-[\d.]", text)
    slug = _slug(re.sub(r"[^:=,+]*[/\\]", "", text))[:_MAX_VALUE].rstrip("-")
    return f"-{slug}" if is_negative else slug


def _joined(words: Sequence[str], suffix: str) -> str:
    name = "-".join(filter(None, words))
    name = name.encode(errors="replace")[:_MAX_NAME].decode(errors="ignore")
    return f"{name}-{suffix}" if suffix else name
