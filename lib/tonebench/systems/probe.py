"""A linear classifier on fixed features."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy

from tonebench.cache import Cache, hash_of
from tonebench.corpora.corpus import groups_of
from tonebench.corpora.folds import linked_groups
from tonebench.engine.features import Extractor, Features
from tonebench.errors import InputError
from tonebench.systems.acoustic import AcousticFeatures
from tonebench.systems.ridge import RULES, TunedRidge, probabilities_of
from tonebench.systems.saved import ENCODER, WEIGHTS, Restored
from tonebench.systems.system import Stored, System, answers_from

# What the weights rest on. Device, precision and library version change features only by rounding.
_DEFINING = ("family", "revision", "padded", "normalised", "rules")


@dataclass(frozen=True, eq=False)
class TrainedProbe:
    features: Features
    classes: list[str]
    weights: np.ndarray  # features × classes, with the biases as a last row
    out_of_fold: pd.DataFrame

    def probabilities(self, clips: pd.DataFrame) -> pd.DataFrame:
        values = probabilities_of(self.features.of(clips), self.weights)
        return pd.DataFrame(values, clips.index, self.classes)

    def answers(self, clips: pd.DataFrame) -> pd.DataFrame:
        return answers_from(self.probabilities(clips))

    def held_out(self) -> pd.DataFrame:
        return answers_from(self.out_of_fold.dropna())


class Probe(System):
    def __init__(self, name: str, extractor: Extractor, method: str) -> None:
        self.name, self.extractor, self.method = name, extractor, method
        self.features = Features(extractor, name)
        self._fitted = 0

    def prepare(self, clips: pd.DataFrame) -> None:
        self.features.hold(clips)

    def fit(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> TrainedProbe:
        groups, labels = linked_groups(clips, groups_of(clips)), clips["label"].to_numpy()
        cache = Cache("probes", {"features": dict(self.extractor.recipe), "rules": RULES})
        training = [clips["audio_hash"].tolist(), labels.tolist(), groups.tolist(), seed]
        keys = [hash_of([part, training]) for part in ("weights", "held out")]
        weights, held_out = map(cache.get_array, keys)
        if weights is None or held_out is None:
            ridge = TunedRidge(seed).fit(self.features.of(clips), labels, groups)
            weights, held_out = ridge.weights_, ridge.held_out_
            cache.put_array(keys[0], weights)
            cache.put_array(keys[1], held_out)
            self._fitted += 1
        classes = sorted(set(labels))
        out_of_fold = pd.DataFrame(held_out, clips.index, classes)
        return TrainedProbe(self.features, classes, weights, out_of_fold)

    def stored(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> Stored:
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
        return Stored(described | {"features": features}, files)

    def provenance(self) -> dict[str, Any]:
        return {"method": self.method, **self.features.provenance(), "fitted": self._fitted}


def restore(name: str, folder: Path, description: dict[str, Any]) -> Restored:
    saved, extractor = description["features"], _saved_extractor(folder, description["features"])
    for setting in filter(saved.__contains__, _DEFINING):
        if saved[setting] != extractor.recipe[setting]:
            raise InputError(
                f"{name} was trained on features with {setting} {saved[setting]!r}, and here they "
                f"have {extractor.recipe[setting]!r}. Upgrade tonebench, or train it again."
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

    model = saved["model"] or str((folder / ENCODER).absolute())
    return Encoder(model, saved["padded"], saved["revision"])
