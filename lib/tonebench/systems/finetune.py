"""A speech encoder that is trained together with a small head."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch

from tonebench.cache import Cache, hash_of
from tonebench.corpora.audit import Audit
from tonebench.corpora.copies import samples_of
from tonebench.engine.features import Features
from tonebench.errors import InputError
from tonebench.models.encoder import Encoder
from tonebench.models.recogniser import Examples, Recogniser, freeze
from tonebench.models.training import Schedule, Trainer, Weights, weights_of
from tonebench.records import Finding
from tonebench.systems.saved import ENCODER, WEIGHTS, Restored
from tonebench.systems.system import Stored, System, answers_from
from tonebench.systems.validation import require_trained, with_validation
from tonebench.tables import positions
from tonebench.wording import count

_RULES = 1  # raise this with any change that alters a fit, since fits are cached


class _Probabilities:
    """An extractor whose vector is a recogniser's probabilities."""

    def __init__(self, encoder: Encoder, fit: object, load: Callable[[], Recogniser]) -> None:
        self.recipe = {**encoder.recipe, "fit": fit}
        self.batch_seconds, self._hardware, self._load = (
            encoder.batch_seconds,
            encoder.hardware,
            load,
        )

    def start(self) -> AbstractContextManager[Executor]:
        self._recogniser = self._load()
        return self._hardware.workers()

    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        with torch.inference_mode():
            return list(self._recogniser(clips).softmax(dim=1).cpu().numpy())


@dataclass(frozen=True, eq=False)
class FineTuned:
    outputs: Features
    classes: list[str]
    validation: pd.DataFrame
    load: Callable[[], Recogniser]

    def answers(self, clips: pd.DataFrame) -> pd.DataFrame:
        return answers_from(_table(self.outputs, clips, self.classes))

    def held_out(self) -> pd.DataFrame:
        return self.answers(self.validation)


def _table(outputs: Features, clips: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    return pd.DataFrame(outputs.of(clips).astype(float), clips.index, classes)


class FineTune(System):
    """All its fits share one network. Their weights wait in the cache until they are needed."""

    def __init__(self, name: str, model: str, title: str, settings: Mapping[str, Any]) -> None:
        self.name, self.model, self._title, self.settings = name, model, title, dict(settings)
        self._encoder, self._pretrained = Encoder(model), Weights()
        config = self._encoder.checkpoint.config()
        layers = config.get("encoder_layers") or config.get("num_hidden_layers", 12)
        if (settings["freeze"] or 0) > layers:
            raise InputError(f"{name} cannot freeze that many layers: {title} has {layers}.")
        recipe = {"encoder": self._encoder.recipe, "settings": self.settings, "rules": _RULES}
        self._cache, self._recipe = Cache("finetunes", recipe), recipe
        self._fits: dict[str, dict[str, Any]] = {}
        self._cut: set[str] = set()
        self._fitted = 0

    def check(self, checked: Audit) -> None:
        clips = checked.clips
        for fold in checked.split.folds if checked.split else ():
            tested = set(clips["label"][clips["id"].isin(fold.test)])
            require_trained(tested, clips[clips["id"].isin(fold.train)], self.name)

    def fit(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> FineTuned:
        train, validation = with_validation(clips, validation, seed, self.name)
        sides = [side.sort_values(["audio_hash", "label"]) for side in (train, validation)]
        key = hash_of(
            [seed, *(side[["audio_hash", "label"]].to_numpy().tolist() for side in sides)]
        )
        classes = sorted(set(train["label"]))
        self._cut.update(train["audio_hash"][train["duration"] > self.settings["seconds"]])

        def load() -> Recogniser:
            recogniser = self._untrained(len(classes), seed)
            weights = self._cache.get_bytes(key)
            if weights is None or self._cache.get_json(f"{key}-curve") is None:
                weights = self._train(recogniser, sides, classes, seed, key)
            recogniser.load_state_dict(safetensors.torch.load(weights), strict=False)
            return recogniser

        if self._cache.get_json(f"{key}-curve") is None:
            load()
        sizes = {"clips": len(train), "validation_clips": len(validation)}
        self._fits[key] = sizes | self._cache.get_json(f"{key}-curve")
        outputs = _Probabilities(self._encoder, [self._recipe, key], load)
        return FineTuned(Features(outputs, self.name), classes, validation, load)

    def _untrained(self, classes: int, seed: int) -> Recogniser:
        body = self._encoder.network().body
        if not self._pretrained:
            if self.settings["freeze"] is not None:
                freeze(self._encoder, self.settings["freeze"])
            self._pretrained = weights_of(body)
        body.load_state_dict(self._pretrained, strict=False)
        return Recogniser(self._encoder, classes, self.settings["seconds"], seed)

    def _train(
        self,
        recogniser: Recogniser,
        sides: list[pd.DataFrame],
        classes: list[str],
        seed: int,
        key: str,
    ) -> bytes:
        clips = pd.concat(sides)
        rows, gold = list(clips.itertuples()), positions(clips["label"], classes).tolist()
        described = list(zip(clips["id"], clips["duration"], gold, strict=True))
        task = Examples(recogniser, described, lambda row: samples_of(rows[row]), len(sides[0]))
        schedule = Schedule(**{f.name: self.settings[f.name] for f in fields(Schedule)})
        trainer = Trainer(task, schedule, self._encoder.hardware, seed, self.name)
        best, progress = trainer.run(self._cache, f"{key}-checkpoint")
        self._cache.put_bytes(key, weights := safetensors.torch.save(best))
        facts = {"best_epoch": progress.best_epoch, "seconds": round(progress.seconds)}
        self._cache.put_json(f"{key}-curve", facts | {"curve": progress.curve})
        self._cache.remove(f"{key}-checkpoint")
        self._fitted += 1
        return weights

    def findings(self, checked: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        if cut := int(checked.clips["audio_hash"].isin(self._cut).sum()):
            message = (
                f"{self.name} trains on only the first {self.settings['seconds']:g} s of "
                f"{count(cut, 'longer clip')}. It hears test clips whole."
            )
            yield Finding("clips_cut", "info", checked.corpus.name, message)

    @property
    def _method(self) -> str:
        given = self.settings
        frozen = f", with its front end and {count(given['freeze'] or 0, 'layer')} frozen"
        return (
            f"{self._title}{frozen * (given['freeze'] is not None)}, fine-tuned under a two-layer "
            f"head on the mean of its last layer (AdamW, rate {given['rate']:g}, weight decay "
            f"{given['decay']:g}, batches of {given['batch']}, the best of up to "
            f"{count(given['epochs'], 'epoch')} by validation accuracy, "
            f"patience {given['patience']})"
        )

    def stored(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> Stored:
        """The encoder is a Hugging Face folder of its own, and the weights are the head's."""
        trained, checkpoint = self.fit(clips, seed, validation), self._encoder.checkpoint
        recogniser = trained.load()
        body, head = (
            safetensors.torch.save(
                {n: w.cpu().contiguous() for n, w in part.state_dict().items()}, {"format": "pt"}
            )
            for part in (recogniser.body, recogniser.head)
        )
        files = {WEIGHTS: head, f"{ENCODER}/model.safetensors": body}
        files |= {f"{ENCODER}/{name}": data for name, data in checkpoint.settings_files().items()}
        described = {"kind": "finetune", "classes": trained.classes, "method": self._method}
        return Stored(
            described | {"settings": self.settings, "fits": [*self._fits.values()]}, files
        )

    def provenance(self) -> dict[str, Any]:
        work = {"settings": self.settings, "fitted": self._fitted, "fits": [*self._fits.values()]}
        return {"method": self._method, "model": self._title, **self._encoder.recipe, **work}


def restore(name: str, folder: Path, description: dict[str, Any]) -> Restored:
    encoder, classes = Encoder(str((folder / ENCODER).absolute())), description["classes"]
    head = safetensors.torch.load((folder / WEIGHTS).read_bytes())
    seconds = float(description["settings"]["seconds"])
    if len(head[max(head)]) != len(classes):
        raise ValueError("its weights are for another number of classes")

    def load() -> Recogniser:
        recogniser = Recogniser(encoder, len(classes), seconds)
        recogniser.head.load_state_dict(head)
        return recogniser

    fit = [description["files"][WEIGHTS], seconds]
    outputs = Features(_Probabilities(encoder, fit, load), name)
    return lambda clips: _table(outputs, clips, classes), outputs.provenance
