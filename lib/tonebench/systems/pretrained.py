"""What all systems share that tonebench does not train: they reply, and the replies are read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.legend import Legend
from tonebench.errors import InputError
from tonebench.labels import class_key, class_number
from tonebench.metrics.calibration import adds_up
from tonebench.records import Finding
from tonebench.systems.system import System
from tonebench.wording import count, listing

LEGEND = "Add +legend=angry,happy,... to the system, in the order of its numbers."


@dataclass(frozen=True)
class Failure:
    cause: str


Reply: TypeAlias = str | dict[str, float] | Failure | None


class Pretrained(System):
    learns = False

    def __init__(self, name: str, legend: Legend, exposure: str | None) -> None:
        self.name, self._legend, self._declared = name, legend, exposure
        self.classes: list[str] = []  # where they are known before it replies
        self._replied: dict[str, Reply] = {}  # by audio hash

    def replies(self, clips: pd.DataFrame) -> list[Reply]:
        """One for each clip, in the system's own words or numbers."""
        raise NotImplementedError

    def identity(self) -> dict[str, Any]:
        raise NotImplementedError

    def provenance(self) -> dict[str, Any]:
        legend = {"legend": dict(self._legend.names)} if self._legend else {}
        return self.identity() | legend | {"learns": False}

    def exposure(self, checked: Audit) -> str:
        return self._declared or "undeclared"

    def check(self, checked: Audit) -> None:
        theirs = sorted(set(checked.clips["label"]))
        if self.classes and set(map(class_key, self.classes)).isdisjoint(map(class_key, theirs)):
            raise InputError(
                f"{self.name} ({listing(self.classes, 12)}) and {checked.corpus.name} "
                f"({listing(theirs, 12)}) have no class in common."
            )

    def named_classes(self, labels: list[str]) -> list[str]:
        self._legend.check(labels, self.name)
        named = [self._legend.name(label) for label in labels]
        if len(set(map(class_key, named))) < len(named):
            raise InputError(f"{self.name} has two outputs for one class: {listing(named, 12)}.")
        return named

    def require_names(self, labels: list[str]) -> None:
        if numbered := [label for label in labels if class_number(label)]:
            raise InputError(
                f"{self.name} calls its classes {listing(numbered, 4)}, and nothing says which "
                f"class each is. {LEGEND}"
            )

    def prepare(self, clips: pd.DataFrame) -> None:
        new = clips.drop_duplicates("audio_hash")
        new = new[[sound not in self._replied for sound in new["audio_hash"]]]
        if len(new):
            self._replied.update(zip(new["audio_hash"], self.replies(new), strict=True))

    def fit(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> "Unchanged":
        return Unchanged(self, clips.drop(columns="label"))

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        self.prepare(clips)
        rows = [self._read(self._replied[sound]) for sound in clips["audio_hash"]]
        return pd.DataFrame(rows, index=clips.index).astype({"prediction": "str"})

    def _read(self, reply: Reply) -> dict[str, Any]:
        if reply is None or isinstance(reply, Failure):
            return {"prediction": None, "status": "missing" if reply is None else "failed"}
        if isinstance(reply, str):
            return {"prediction": self.named_classes([reply])[0], "status": "ok"}
        scores = dict(zip(self.named_classes(list(reply)), reply.values(), strict=True))
        row = {"prediction": max(sorted(scores), key=scores.__getitem__), "status": "ok"}
        if not _are_probabilities(reply):
            return row
        total = sum(scores.values())
        return row | {f"p_{name}": score / total for name, score in scores.items()}

    def findings(self, checked: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        replies = [self._replied.get(sound) for sound in tested["audio_hash"]]
        corpus = checked.corpus.name
        if causes := [reply.cause for reply in replies if isinstance(reply, Failure)]:
            message = f"{self.name} failed on {count(len(causes), 'clip')}, first: {causes[0]}."
            yield Finding("system_failed", "warning", corpus, message)
        if unscaled := sum(isinstance(r, dict) and not _are_probabilities(r) for r in replies):
            message = (
                f"{self.name} gives scores that do not add up to 1 for {count(unscaled, 'clip')}. "
                "The highest is its answer, and calibration leaves those clips out."
            )
            yield Finding("not_probabilities", "warning", corpus, message)


@dataclass(frozen=True, eq=False)
class Unchanged:
    """It learns nothing from the training clips, so all of its answers there are held out."""

    system: Pretrained
    training: pd.DataFrame

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        return self.system.predict(clips)

    def predict_held_out(self) -> pd.DataFrame:
        return self.system.predict(self.training)


def _are_probabilities(scores: dict[str, float]) -> bool:
    values = list(scores.values())
    return min(values) >= 0 and bool(adds_up(np.array(sum(values)), len(values)))
