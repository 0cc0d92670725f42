"""A speech encoder that is trained together with a small head."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import samples_of
from tonebench.errors import InputError
from tonebench.models.encoder import Encoder
from tonebench.models.encoder_classifier import EncoderClassifier, Examples, freeze
from tonebench.models.features import Features
from tonebench.models.training import Trainer, Weights, schedule_of, weights_of
from tonebench.records import Finding
from tonebench.systems.fits import Fit, Fits
from tonebench.systems.saved import ENCODER, WEIGHTS, Restored
from tonebench.systems.system import SavedFiles, System, answers_from
from tonebench.systems.validation import require_every_class
from tonebench.tables import positions
from tonebench.wording import count

_RULES = 1  # raise this with any change that alters a fit, since fits are cached


class _Probabilities:
    """An extractor whose vector is a recogniser's probabilities."""

    stays_here = True  # with the weights that were trained

    def __init__(
        self, encoder: Encoder, fit: object, load: Callable[[], EncoderClassifier]
    ) -> None:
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
    load: Callable[[], EncoderClassifier]

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        return answers_from(_table(self.outputs, clips, self.classes))

    def predict_held_out(self) -> pd.DataFrame:
        return self.predict(self.validation)


def _table(outputs: Features, clips: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    return pd.DataFrame(outputs.matrix(clips).astype(float), clips.index, classes)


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
        self._fits = Fits("finetunes", recipe, name)
        self._cut: set[str] = set()

    def check(self, checked: Audit) -> None:
        require_every_class(checked, self.name)

    def fit(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> FineTuned:
        fit = self._fits.settle(clips, seed, validation, self._trainer)
        self._cut.update(fit.train["audio_hash"][fit.train["duration"] > self.settings["seconds"]])

        def load() -> EncoderClassifier:
            weights = safetensors.torch.load(self._fits.weights(fit, self._trainer))
            recogniser = self._untrained(len(fit.classes), seed)
            recogniser.load_state_dict(weights, strict=False)
            return recogniser

        outputs = Features(_Probabilities(self._encoder, fit.key, load), self.name)
        return FineTuned(outputs, fit.classes, fit.validation, load)

    def _untrained(self, classes: int, seed: int) -> EncoderClassifier:
        body = self._encoder.network().body
        if not self._pretrained:
            if self.settings["freeze"] is not None:
                freeze(self._encoder, self.settings["freeze"])
            self._pretrained = weights_of(body)
        body.load_state_dict(self._pretrained, strict=False)
        return EncoderClassifier(self._encoder, classes, self.settings["seconds"], seed)

    def _trainer(self, fit: Fit) -> tuple[Trainer, Callable[[Weights], bytes]]:
        recogniser, clips = (
            self._untrained(len(fit.classes), fit.seed),
            pd.concat([fit.train, fit.validation]),
        )
        rows, gold = list(clips.itertuples()), positions(clips["label"], fit.classes).tolist()
        described = list(zip(clips["id"], clips["duration"], gold, strict=True))
        task = Examples(recogniser, described, lambda row: samples_of(rows[row]), len(fit.train))
        trainer = Trainer(
            task, schedule_of(self.settings), self._encoder.hardware, fit.seed, self.name
        )
        return trainer, safetensors.torch.save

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
        rate = f"rate {given['rate']:g}" + ", warmed up and annealed" * given["anneal"]
        rate += f", {given['head-rate']:g} for the head" if given["head-rate"] else ""
        return (
            f"{self._title}{frozen * (given['freeze'] is not None)}, fine-tuned under a two-layer "
            f"head on the mean of its last layer (AdamW, {rate}, weight decay "
            f"{given['decay']:g}, batches of {given['batch']}, the best of up to "
            f"{count(given['epochs'], 'epoch')} by validation accuracy, "
            f"patience {given['patience']})"
        )

    def saved_files(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> SavedFiles:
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
        fits = self._fits.provenance()["fits"]
        return SavedFiles(described | {"settings": self.settings, "fits": fits}, files)

    def provenance(self) -> dict[str, Any]:
        described = {"method": self._method, "model": self._title, "settings": self.settings}
        return {**described, **self._encoder.recipe, **self._fits.provenance()}


def restore(name: str, folder: Path, description: dict[str, Any]) -> Restored:
    encoder, classes = Encoder(str((folder / ENCODER).absolute())), description["classes"]
    head = safetensors.torch.load((folder / WEIGHTS).read_bytes())
    seconds = float(description["settings"]["seconds"])
    if len(head[max(head)]) != len(classes):
        raise ValueError("its weights are for another number of classes")

    def load() -> EncoderClassifier:
        recogniser = EncoderClassifier(encoder, len(classes), seconds)
        recogniser.head.load_state_dict(head)
        return recogniser

    fit = [description["files"][WEIGHTS], seconds]
    outputs = Features(_Probabilities(encoder, fit, load), name)
    return lambda clips: _table(outputs, clips, classes), outputs.provenance
