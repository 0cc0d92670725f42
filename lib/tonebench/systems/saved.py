"""A trained system's folder: a JSON description and safetensors weights, and never a pickle."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from tonebench.about import VERSION
from tonebench.cache import hash_file
from tonebench.corpora.audit import Audit
from tonebench.corpora.legend import Legend
from tonebench.errors import InputError
from tonebench.folders import FolderKind
from tonebench.records import Finding
from tonebench.systems.pretrained import Pretrained, Reply
from tonebench.systems.system import SavedFiles
from tonebench.systems.training_set import TrainingSet
from tonebench.wording import first_line

FORMAT = 1
KINDS = ("probe", "finetune", "lora")
DESCRIPTION, WEIGHTS, ENCODER = "system.json", "weights.safetensors", "encoder"
MAX_DESCRIPTION_BYTES = 100_000_000

# From a name, a folder and its description: probabilities for clips, and what to record of them.
Restored = tuple[Callable[[pd.DataFrame], pd.DataFrame], Callable[[], dict[str, Any]]]
Restore = Callable[[str, Path, dict[str, Any]], Restored]


def description_in(folder: Path) -> dict[str, Any] | None:
    """The content of a folder's system.json, if tonebench wrote it."""
    try:
        with (folder / DESCRIPTION).open("rb") as file:
            found = json.loads(file.read(MAX_DESCRIPTION_BYTES))
    except (OSError, ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) and {"format", "kind", "classes"} <= {*found} else None


SYSTEM_FOLDER = FolderKind(
    "saved system",
    lambda folder: description_in(folder) is not None,
    own=(DESCRIPTION, WEIGHTS, ENCODER, "adapter_model.safetensors", "adapter_config.json"),
)


def save(
    out: str | os.PathLike[str], stored: SavedFiles, trained_on: TrainingSet, seed: int
) -> Path:
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in stored.files.items()}
    description = {
        "format": FORMAT,
        "tonebench": VERSION,
        **stored.description,
        "seed": seed,
        "files": checksums,
        "trained_on": asdict(trained_on),
    }
    text = json.dumps(description, indent=1, allow_nan=False) + "\n"
    return SYSTEM_FOLDER.write(out, {**stored.files, DESCRIPTION: text.encode()})


class SavedFolder:
    """A saved system whose files are as they were written."""

    def __init__(self, folder: Path) -> None:
        if (description := description_in(folder)) is None:
            raise InputError(f"{folder / DESCRIPTION} does not describe a saved system.")
        if description["format"] != FORMAT or description["kind"] not in KINDS:
            raise InputError(
                f"{folder} holds a {description['kind']} system in format {description['format']}, "
                "which this tonebench cannot read. Upgrade tonebench."
            )
        self.folder, self.description, self.kind = folder, description, description["kind"]
        with self.opening():
            _require_whole(folder, description["files"])
            self.training = training = TrainingSet(**description["trained_on"])
            self.method = (
                f"{description['method']}, trained on {training.clips:,} clips of {training.corpus}"
            )

    @contextmanager
    def opening(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, OSError) as error:
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise InputError(f"{self.folder} holds a damaged system ({cause}).") from error

    def exposure(self, checked: Audit, declared: str | None) -> str:
        return "in-distribution" if self.training.is_from(checked) else declared or "cross-corpus"


class Saved(Pretrained):
    """One that gives a probability for each of its classes."""

    def __init__(
        self, name: str, saved: SavedFolder, exposure: str | None, restore: Restore
    ) -> None:
        super().__init__(name, Legend(), exposure)
        self._saved = saved
        with saved.opening():
            self.classes = self.named_classes(saved.description["classes"])
            self._weights = saved.description["files"][WEIGHTS]
            self._probabilities, self._work = restore(name, saved.folder, saved.description)

    def replies(self, clips: pd.DataFrame) -> list[Reply]:
        return self._probabilities(clips).to_dict("records")

    def exposure(self, checked: Audit) -> str:
        return self._saved.exposure(checked, self._declared)

    def findings(self, checked: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        yield from self._saved.training.leaks(self.name, checked, tested)

    def identity(self) -> dict[str, Any]:
        origin = {"method": self._saved.method, "trained_on": self._saved.training.corpus}
        return self._work() | origin | {"weights": self._weights}


def _require_whole(folder: Path, checksums: Mapping[str, str]) -> None:
    for name, checksum in checksums.items():
        if not (folder / name).is_file() or hash_file(folder / name) != checksum:
            raise InputError(
                f"{folder / name} is missing, or has changed since the system was saved. "
                "Copy the whole folder again."
            )
