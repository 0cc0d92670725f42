"""The fits of a system that is trained by epochs. Each is trained once, and kept in the cache."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tonebench.cache import Cache, hash_of
from tonebench.models.training import Trainer, Weights
from tonebench.systems.validation import with_validation


@dataclass(frozen=True, eq=False)
class Fit:
    key: str  # of all that the weights depend on
    train: pd.DataFrame
    validation: pd.DataFrame
    classes: list[str]
    seed: int


# Gives a trainer at the untrained weights, and how to store the weights that it finds.
Start = Callable[[Fit], tuple[Trainer, Callable[[Weights], bytes]]]


class Fits:
    def __init__(self, kind: str, recipe: Mapping[str, Any], system: str) -> None:
        self._recipe, self._cache, self._system = dict(recipe), Cache(kind, recipe), system
        self._facts: dict[str, dict[str, Any]] = {}
        self._trained = 0

    def settle(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None, start: Start
    ) -> Fit:
        sides = with_validation(clips, validation, seed, self._system)
        train, validation = (side.sort_values(["audio_hash", "label"]) for side in sides)
        content = [
            side[["audio_hash", "label"]].to_numpy().tolist() for side in (train, validation)
        ]
        key = hash_of([self._recipe, seed, content])
        fit = Fit(key, train, validation, sorted(set(train["label"])), seed)
        if self._cache.get_json(f"{key}-curve") is None:
            self._train(fit, start)
        sizes = {"clips": len(train), "validation_clips": len(validation)}
        self._facts[key] = sizes | self._cache.get_json(f"{key}-curve")
        return fit

    def weights(self, fit: Fit, start: Start) -> bytes:
        return self._cache.get_bytes(fit.key) or self._train(fit, start)

    def _train(self, fit: Fit, start: Start) -> bytes:
        trainer, stored = start(fit)
        best, progress = trainer.run(self._cache, f"{fit.key}-checkpoint")
        self._cache.put_bytes(fit.key, weights := stored(best))
        facts = {"best_epoch": progress.best_epoch, "seconds": round(progress.seconds)}
        self._cache.put_json(f"{fit.key}-curve", facts | {"curve": progress.curve})
        self._cache.remove(f"{fit.key}-checkpoint")
        self._trained += 1
        return weights

    def provenance(self) -> dict[str, Any]:
        return {"fitted": self._trained, "fits": list(self._facts.values())}
