"""Where a result came from, with nothing that identifies the machine."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from tonebench.about import VERSION
from tonebench.corpora.corpus import Corpus
from tonebench.records import without_paths

_LIBRARIES = (
    "numpy",
    "pandas",
    "scikit-learn",
    "scipy",
    "soundfile",
    "soxr",
    "torch",
    "transformers",
)


def software() -> dict[str, Any]:
    versions = {"tonebench": VERSION, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):  # scoring runs without PyTorch
            versions[library] = version(library)
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "platform": f"{platform.system()} {platform.machine()}",
        "versions": versions,
    }


def stored_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return without_paths(_with_corpus_names(parameters))


def _with_corpus_names(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _with_corpus_names(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_corpus_names, value))
    return value.name if isinstance(value, Corpus) else value
