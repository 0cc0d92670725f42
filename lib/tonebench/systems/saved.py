"""A trained system's folder: a JSON description and safetensors weights, and never a pickle."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tonebench.about import VERSION
from tonebench.cache import hash_file
from tonebench.corpora.audit import Audit
from tonebench.corpora.fingerprints import StoredFingerprints
from tonebench.corpora.scales import Scale
from tonebench.errors import InputError
from tonebench.folders import FolderKind
from tonebench.records import Finding
from tonebench.systems import distance
from tonebench.systems.pretrained import Output, Pretrained
from tonebench.systems.specification import EXPOSURE, SYSTEM_JSON, Kind, Option, Specification
from tonebench.systems.system import SavedFiles, System
from tonebench.systems.training_set import TrainingSet
from tonebench.wording import first_line

FORMAT = 2
READABLE_FORMATS = (1, FORMAT)
WEIGHTS = "weights.safetensors"
FINGERPRINTS = "fingerprints.safetensors"  # of the training clips; format 1 has none
ENCODER = "encoder"  # a subfolder in Hugging Face's layout
MAX_DESCRIPTION_BYTES = 100_000_000

Description: TypeAlias = dict[str, Any]  # system.json, freshly parsed


def describe_outputs(names: Sequence[str], are_ratings: bool) -> Description:
    """Write the part of system.json that names a model's outputs."""
    return {"classes": [], "targets": list(names)} if are_ratings else {"classes": list(names)}


def output_names(description: Description) -> list[str]:
    """List a saved model's targets, or else its classes."""
    return description.get("targets") or description["classes"]


def read_description(folder: Path) -> Description | None:
    """Return the content of a folder's system.json, or None if tonebench did not write one."""
    try:
        with (folder / SYSTEM_JSON).open("rb") as file:
            content = json.loads(file.read(MAX_DESCRIPTION_BYTES))
    except (OSError, ValueError, RecursionError):
        return None
    if isinstance(content, dict) and content.keys() >= {"format", "kind", "classes"}:
        return content
    return None


SYSTEM_FOLDER = FolderKind(
    "saved system",
    lambda folder: read_description(folder) is not None,
    replaced_names=(
        SYSTEM_JSON,
        WEIGHTS,
        FINGERPRINTS,
        distance.FILE,
        ENCODER,
        "adapter_model.safetensors",
        "adapter_config.json",
    ),
)


def save(
    out: str | os.PathLike[str], stored: SavedFiles, trained_on: TrainingSet, seed: int
) -> Path:
    """Write a trained system to the folder `out`, in place of any earlier one, and return it."""
    assert trained_on.fingerprints
    files = {**stored.files, FINGERPRINTS: trained_on.fingerprints().to_bytes()}
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    description = {
        "format": FORMAT,
        "tonebench": VERSION,
        **stored.description,
        "seed": seed,
        "files": checksums,
        "trained_on": trained_on.description(),
    }
    text = json.dumps(description, indent=1, allow_nan=False) + "\n"
    # Whatever a kind calls its files, the earlier ones must not be kept as if they were the user's.
    written = {Path(name).parts[0] for name in stored.files}
    folder = replace(SYSTEM_FOLDER, replaced_names={*SYSTEM_FOLDER.replaced_names, *written})
    return folder.write(out, {**files, SYSTEM_JSON: text.encode()})


@contextmanager
def reporting_damage(folder: Path) -> Iterator[None]:
    """Turn an error in reading a saved system into a message that says that it is damaged."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OSError) as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"{folder} holds a damaged system ({cause}).") from error


class SavedFolder:
    """The folder of a saved system, whose files have been checked against their checksums."""

    def __init__(self, folder: Path, description: Description) -> None:
        self.folder = folder
        self.description = description
        with reporting_damage(folder):
            _verify_checksums(folder, description["files"])
            self.training = _read_training_set(folder, description)
            self.method = (
                f"{description['method']}, trained on {self.training.clips:,} clips of "
                f"{self.training.corpus}"
            )

    def summary(self) -> dict[str, object]:
        """Say what the system was trained on, and how it did on held-out training speakers."""
        return {
            "corpus": self.training.corpus,
            "clips": self.training.clips,
            "classes": self.description["classes"],
            "targets": self.description.get("targets", []),
            "held_out": self.description.get("held_out"),
        }

    def exposure(self, audit: Audit, declared: str | None) -> str:
        """Return the exposure on a corpus. On the training corpus, what is declared is ignored."""
        exposure = self.training.exposure(audit)
        if exposure == "in-distribution":
            return exposure
        return declared or exposure


def _read_training_set(folder: Path, description: Description) -> TrainingSet:
    if description["format"] == 1:
        return TrainingSet(**description["trained_on"], fingerprints=None)
    if FINGERPRINTS not in description["files"]:
        raise ValueError(f"{SYSTEM_JSON} does not list {FINGERPRINTS}")
    fingerprints = StoredFingerprints.from_bytes((folder / FINGERPRINTS).read_bytes())
    return TrainingSet(**description["trained_on"], fingerprints=lambda: fingerprints)


def _verify_checksums(folder: Path, checksums: Mapping[str, str]) -> None:
    for name, checksum in checksums.items():
        path = folder / name
        if not path.is_file() or hash_file(path) != checksum:
            raise InputError(
                f"{path} is missing, or has changed since the system was saved. "
                "Copy the whole folder again."
            )


@dataclass(frozen=True)
class SavedForm:
    """How the saved systems of one kind are recognised and restored.

    Attributes:
        matches: Whether a system.json is one that this kind's `System.saved_files` described.
        restore: Makes the system, which for a classifier can be a `SavedClassifier`.
        options: The options that may follow the folder's name.
    """

    matches: Callable[[Description], bool]
    restore: Callable[[Specification, SavedFolder], System]
    options: Sequence[Option[object]] = (EXPOSURE,)


def folder_kind(kinds: Iterable[Kind[System]]) -> Kind[System]:
    """Return the kind that restores a folder that any of these kinds has saved."""
    forms = [kind.saved_form for kind in kinds if kind.saved_form]
    options = {option.name: option for form in forms for option in form.options}
    return Kind(
        usage="FOLDER",
        description="a system saved by `tonebench train`",
        build=partial(_restore, forms),
        options=list(options.values()),
    )


def _restore(forms: Sequence[SavedForm], spec: Specification) -> System:
    folder = Path(spec.model).expanduser()
    description = read_description(folder)
    if description is None:
        raise InputError(f"{folder / SYSTEM_JSON} does not describe a saved system.")
    form = _find_form(forms, folder, description)
    saved = SavedFolder(folder, description)
    if unknown := spec.options.keys() - {option.name for option in form.options}:
        raise InputError(
            f"{spec.title} is a saved {description['kind']} system, so it has no option "
            f"+{min(unknown)}."
        )
    return form.restore(spec, saved)


def _find_form(forms: Sequence[SavedForm], folder: Path, description: Description) -> SavedForm:
    if description["format"] in READABLE_FORMATS:
        with reporting_damage(folder):
            for form in forms:
                if form.matches(description):
                    return form
    raise InputError(
        f"{folder} holds a {description['kind']} system in format {description['format']}, "
        "which this tonebench cannot read. Upgrade tonebench."
    )


class SavedClassifier(Pretrained):
    """A restored system that gives a probability for each of its classes, or ratings.

    `outputs` maps clips to a table with a column for each of those, and `model_provenance`
    describes the model and the work that it has done so far. `distances` is as `System` has it.
    """

    saved: SavedFolder

    def __init__(
        self,
        spec: Specification,
        saved: SavedFolder,
        outputs: Callable[[pd.DataFrame], pd.DataFrame],
        model_provenance: Callable[[], Mapping[str, object]],
        distances: Callable[[pd.DataFrame], np.ndarray] | None = None,
    ) -> None:
        super().__init__(spec)
        self._distances = distances
        self.saved = saved
        self._model_outputs = outputs
        self._model_provenance = model_provenance
        with reporting_damage(saved.folder):
            self.classes = self.apply_legend(saved.description["classes"])
            self.targets = saved.description.get("targets", [])
            stored_scales = saved.description.get("scales", {})
            self.scales = {name: Scale(*ends) for name, ends in stored_scales.items()}
            self._weights_checksum = saved.description["files"][WEIGHTS]

    def outputs(self, clips: pd.DataFrame) -> list[Output]:
        return self._model_outputs(clips).to_dict("records")

    def distances(self, clips: pd.DataFrame) -> np.ndarray | None:
        return self._distances(clips) if self._distances else None

    def exposure(self, audit: Audit) -> str:
        return self.saved.exposure(audit, self.declared_exposure)

    def findings(self, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        yield from self.saved.training.leaks(self.name, audit, tested)

    def provenance(self) -> dict[str, object]:
        return {
            **self._model_provenance(),
            "method": self.saved.method,
            **self.saved.description.get("training_options", {}),
            "trained_on": self.saved.training.corpus,
            "weights": self._weights_checksum,
            **super().provenance(),
        }
