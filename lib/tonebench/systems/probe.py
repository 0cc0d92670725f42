"""A linear classifier on fixed features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy

from tonebench.cache import Cache, hash_of
from tonebench.corpora.corpus import groups_of
from tonebench.corpora.degradation import at_speed
from tonebench.corpora.folds import linked_groups
from tonebench.errors import InputError
from tonebench.models.features import Extractor, Features
from tonebench.systems.acoustic import AcousticFeatures
from tonebench.systems.ridge import RULES, TunedRidge, probabilities_of
from tonebench.systems.saved import ENCODER, WEIGHTS, Restored
from tonebench.systems.system import SavedFiles, System, answers_from

# What the weights rest on. Device, float width and library version change only the rounding.
_DEFINING = (
    *("family", "revision", "padded", "normalised", "rules"),
    *("trimmed", "first_layer", "int8_rules"),
)
SPEEDS = (0.9, 1.1)  # of the copies that augment training clips


@dataclass(frozen=True, eq=False)
class TrainedProbe:
    features: Features
    classes: list[str]
    weights: np.ndarray  # features × classes, with the biases as a last row
    out_of_fold: pd.DataFrame

    def probabilities(self, clips: pd.DataFrame) -> pd.DataFrame:
        values = probabilities_of(self.features.vectors(clips), self.weights)
        return pd.DataFrame(values, clips.index, self.classes)

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        return answers_from(self.probabilities(clips))

    def predict_held_out(self) -> pd.DataFrame:
        return answers_from(self.out_of_fold.dropna())


class Probe(System):
    def __init__(
        self, name: str, extractor: Extractor, method: str, speeds: Sequence[float] = ()
    ) -> None:
        self.name, self.extractor, self.method, self._speeds = name, extractor, method, speeds
        self.features = Features(extractor, name)
        self._fitted = 0

    def prepare(self, clips: pd.DataFrame) -> None:
        self.features.hold(clips)

    def fit(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> TrainedProbe:
        groups, labels = linked_groups(clips, groups_of(clips)), clips["label"].to_numpy()
        cache = Cache("probes", {"features": dict(self.extractor.recipe), "rules": RULES})
        training = [
            clips["audio_hash"].tolist(),
            labels.tolist(),
            groups.tolist(),
            seed,
            *self._speeds,
        ]
        keys = [hash_of([part, training]) for part in ("weights", "held out")]
        weights, held_out = map(cache.get_array, keys)
        if weights is None or held_out is None:
            copies = pd.concat([clips, *(at_speed(clips, speed) for speed in self._speeds)])
            ridge = TunedRidge(seed).fit(self.features.vectors(copies), labels, groups)
            weights, held_out = ridge.weights_, ridge.held_out_
            cache.put_array(keys[0], weights)
            cache.put_array(keys[1], held_out)
            self._fitted += 1
        classes = sorted(set(labels))
        out_of_fold = pd.DataFrame(held_out, clips.index, classes)
        return TrainedProbe(self.features, classes, weights, out_of_fold)

    def saved_files(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> SavedFiles:
        trained, recipe = self.fit(clips, seed), self.extractor.recipe
        features = {name: recipe[name] for name in _DEFINING if name in recipe}
        files = {
            WEIGHTS: safetensors.numpy.save({"weights": np.ascontiguousarray(trained.weights)})
        }
        if checkpoint := getattr(self.extractor, "checkpoint", None):
            features["model"] = checkpoint.name if checkpoint.on_hub else None
            if not checkpoint.on_hub:  # a path would not survive a move to another machine
                files |= {f"{ENCODER}/{p.name}": p.read_bytes() for p in checkpoint.files()}
        method = f"a class-balanced ridge classifier on {self.method}"
        described = {"kind": "probe", "classes": trained.classes, "method": method}
        return SavedFiles(described | {"features": features}, files)

    def provenance(self) -> dict[str, Any]:
        return {"method": self.method, **self.features.provenance(), "fitted": self._fitted}


def restore(name: str, folder: Path, description: dict[str, Any]) -> Restored:
    saved, extractor = description["features"], _saved_extractor(folder, description["features"])
    for setting in filter(saved.__contains__, _DEFINING):
        if saved[setting] != extractor.recipe.get(setting):
            raise InputError(
                f"{name} was trained on features with {setting} {saved[setting]!r}, and here they "
                f"have {extractor.recipe.get(setting)!r}. Upgrade tonebench, or train it again."
            )
    weights = safetensors.numpy.load((folder / WEIGHTS).read_bytes())["weights"]
    if weights.shape[1] != len(description["classes"]):
        raise ValueError("its weights are for another number of classes")
    probe = TrainedProbe(Features(extractor, name), description["classes"], weights, pd.DataFrame())
    return probe.probabilities, probe.features.provenance


def _saved_extractor(folder: Path, saved: dict[str, Any]) -> Extractor:
    if saved["family"] == "acoustic":
        return AcousticFeatures()
    from tonebench.models.encoder import Encoder
    from tonebench.models.hardware import Hardware, workers_hardware

    model, is_int8 = saved["model"] or str((folder / ENCODER).absolute()), "int8_rules" in saved
    hardware = (
        Hardware("cpu", "float32", True) if is_int8 else replace(workers_hardware(), int8=False)
    )
    heard = {"trims": saved.get("trimmed", False), "first_layer": saved.get("first_layer", 0)}
    return Encoder(model, saved["padded"], saved["revision"], hardware=hardware, **heard)
