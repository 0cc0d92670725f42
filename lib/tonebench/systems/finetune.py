"""The kind `finetune:MODEL`: a speech encoder that is trained together with a small head."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import samples_of
from tonebench.corpora.targets import ratings_of, targets_of
from tonebench.errors import InputError
from tonebench.models.features import Features
from tonebench.records import Finding, without_paths
from tonebench.systems.fits import (
    RATE_LIMITS,
    Fit,
    FitCache,
    TrainingRun,
    require_trained_in_each_fold,
    schedule_options,
)
from tonebench.systems.probe import RidgeProbe, open_encoder
from tonebench.systems.saved import (
    ENCODER,
    WEIGHTS,
    SavedClassifier,
    SavedFolder,
    SavedForm,
    describe_outputs,
    output_names,
    reporting_damage,
)
from tonebench.systems.specification import Kind, Option, Specification, switch
from tonebench.systems.system import Predictor, SavedFiles, System, answers_from
from tonebench.systems.training_copies import ROBUST, TRAIN_ON, TrainingCopies
from tonebench.tables import positions
from tonebench.wording import count

if TYPE_CHECKING:
    from torch import nn

    from tonebench.models.encoder import Encoder
    from tonebench.models.encoder_classifier import EncoderClassifier
    from tonebench.models.training import Weights

_RULES = 1  # raise this with any change that alters a fit, since fits are cached

_FREEZE = Option("freeze", int, None, limits=(0, 1000))  # by default, every weight is trained
_SECONDS = Option("seconds", float, 8.0, limits=(0.1, 30))  # of a training clip
_OPTIONS = (
    *schedule_options(epochs=10, patience=5, rate=1e-5, decay=1e-4, batch=32),
    _FREEZE,
    _SECONDS,
    switch("anneal"),
    Option("head-rate", float, None, limits=RATE_LIMITS),
)
DEFAULT_SETTINGS = {option.name: option.default for option in _OPTIONS}  # they are DeepDialogue's
_FROM_PROBE = switch("from-probe")
_MASK = switch("mask")
_FURTHER_OPTIONS = (_FROM_PROBE, _MASK, ROBUST, TRAIN_ON)  # which are settings only if given


class FineTune(System):
    """A fine-tuned encoder. Its fits share one network, into which each loads its weights."""

    can_rate = True

    def __init__(self, spec: Specification) -> None:
        from tonebench.models.training import read_schedule

        self.name = spec.name
        self.settings = spec.settings(_OPTIONS)
        for option in _FURTHER_OPTIONS:
            if option.name in spec.options:
                self.settings[option.name] = without_paths(spec.options[option.name]) or True
        self._copies = TrainingCopies(spec)
        self._title = spec.title
        self._schedule = read_schedule(self.settings)
        self._frozen_layers = spec.value(_FREEZE)
        self._max_seconds = spec.value(_SECONDS)
        self._encoder = _open_encoder(spec.model, self.settings)
        self._pretrained_weights: Weights = {}  # copied before the first fit changes them
        self._are_ratings = False  # as the last fit's clips were
        self._cut_hashes: set[str] = set()  # of the training clips that were too long

        config = self._encoder.checkpoint.config()
        layers = config.get("encoder_layers") or config.get("num_hidden_layers", 12)
        if (self._frozen_layers or 0) > layers:
            raise InputError(
                f"{self.name} cannot freeze that many layers: {self._title} has {layers}."
            )
        recipe = {"encoder": self._encoder.recipe, "settings": self.settings, "rules": _RULES}
        self._fits = FitCache("finetunes", recipe, self.name, self._start_training, self._copies)

    def check(self, audit: Audit) -> None:
        require_trained_in_each_fold(audit, self.name)

    def fit(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> Predictor:
        fit = self._fits.get_or_train(clips, seed, validation)
        is_cut = fit.train["duration"] > self._max_seconds
        self._cut_hashes.update(fit.train["audio_hash"][is_cut])
        self._are_ratings = bool(targets_of(clips))
        load = partial(self._load_network, fit)
        extractor = _OutputExtractor(self._encoder, fit.key, load, self._are_ratings)
        outputs = Features(extractor, self.name)
        return _FineTunedPredictor(outputs, _output_names(fit), self._are_ratings, fit.validation)

    def _reset_network(self, fit: Fit) -> "EncoderClassifier":
        """Return the encoder at its pretrained weights, under a new head."""
        from tonebench.models.encoder_classifier import freeze
        from tonebench.models.training import copy_trainable_weights

        body = self._encoder.network().body
        if not self._pretrained_weights:
            if self._frozen_layers is not None:
                freeze(self._encoder, self._frozen_layers)
            self._pretrained_weights = copy_trainable_weights(body)
        body.load_state_dict(self._pretrained_weights, strict=False)
        return _new_network(self._encoder, len(_output_names(fit)), self.settings, fit.seed)

    def _load_network(self, fit: Fit) -> "EncoderClassifier":
        """Return the network with a fit's trained weights."""
        import safetensors.torch

        weights = safetensors.torch.load(self._fits.weights(fit))
        network = self._reset_network(fit)
        network.load_state_dict(weights, strict=False)
        if targets_of(fit.train):
            network.unstandardise(*_mean_and_deviation(fit))
        return network

    def _start_training(self, fit: Fit) -> TrainingRun:
        import safetensors.torch

        from tonebench.models.encoder_classifier import ClassificationTask
        from tonebench.models.probe_classifier import ProbeClassifier
        from tonebench.models.rating_task import RatingTask
        from tonebench.models.training import Task, Trainer

        network = self._reset_network(fit)
        if isinstance(network, ProbeClassifier):
            network.start_from(*self._fit_probe(fit))
        train = pd.concat([fit.train, *self._copies.of(fit.train, fit.seed)])
        clips = pd.concat([train, fit.validation], ignore_index=True)
        rows = list(clips.itertuples())
        lengths = list(zip(clips["id"], clips["duration"], strict=True))

        def read(position: int) -> np.ndarray:
            return samples_of(rows[position])

        task: Task
        if targets_of(clips):
            mean, deviation = _mean_and_deviation(fit)
            ratings = (ratings_of(clips).to_numpy() - mean) / np.where(deviation, deviation, 1)
            task = RatingTask(network, lengths, ratings, read, len(train))
        else:
            y_true = positions(clips["label"], fit.classes).tolist()
            task = ClassificationTask(network, lengths, y_true, read, len(train))
        trainer = Trainer(task, self._schedule, self._encoder.hardware, fit.seed, self.name)
        return TrainingRun(trainer, safetensors.torch.save)

    def _fit_probe(self, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of a probe on the training clips, and their features."""
        encoder = open_encoder(self._encoder.checkpoint.name)
        probe = RidgeProbe(self.name, encoder, "", copies=self._copies)
        weights = probe.fit(fit.train, fit.seed).weights
        if targets_of(fit.train):  # the network learns standardised ratings
            mean, deviation = _mean_and_deviation(fit)
            weights[-1] -= mean
            weights /= np.where(deviation, deviation, 1)
        return weights, probe.features.matrix(fit.train)

    def findings(self, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        if cut := int(audit.clips["audio_hash"].isin(self._cut_hashes).sum()):
            message = (
                f"{self.name} trains on only the first {self._max_seconds:g} s of "
                f"{count(cut, 'longer clip')}. It hears test clips whole."
            )
            yield Finding("clips_cut", "info", audit.corpus.name, message)

    def _describe_method(self) -> str:
        schedule = self._schedule
        encoder = self._title
        if self._frozen_layers is not None:
            encoder += f", with its front end and {count(self._frozen_layers, 'layer')} frozen"
        rate = f"rate {schedule.rate:g}"
        if schedule.anneal:
            rate += ", warmed up and annealed"
        if schedule.head_rate:
            rate += f", {schedule.head_rate:g} for the head"
        loss = "a CCC loss, " if self._are_ratings else ""
        metric = "CCC" if self._are_ratings else "accuracy"
        head = "a two-layer head on the mean of its last layer"
        if _FROM_PROBE.name in self.settings:
            head = "a head that starts as a probe on the mean and deviation of its layers"
        masks = "masks in time and frequency, " if _MASK.name in self.settings else ""
        return (
            f"{encoder}, fine-tuned under {head} ({loss}{masks}"
            f"AdamW, {rate}, weight decay {schedule.decay:g}, batches of {schedule.batch}, the "
            f"best of up to {count(schedule.epochs, 'epoch')} by validation {metric}, "
            f"patience {schedule.patience}){self._copies.describe()}"
        )

    def provenance(self) -> dict[str, object]:
        return {
            "method": self._describe_method(),
            "model": self._title,
            "settings": self.settings,
            **self._encoder.recipe,
            **self._fits.provenance(),
            **self._copies.provenance(),
        }

    def saved_files(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> SavedFiles:
        """Return the head's weights, and the encoder as a Hugging Face folder of its own."""
        fit = self._fits.get_or_train(clips, seed, validation)
        held_out = self.fit(clips, seed, validation).predict_held_out()
        network = self._load_network(fit)
        files = {
            WEIGHTS: _serialise(network.head),
            f"{ENCODER}/model.safetensors": _serialise(network.body),
        }
        for name, content in self._encoder.checkpoint.settings_files().items():
            files[f"{ENCODER}/{name}"] = content
        description: dict[str, object] = {
            "kind": "finetune",
            **describe_outputs(_output_names(fit), self._are_ratings),
            "method": self._describe_method(),
            "settings": self.settings,
            "fits": self._fits.histories(),
        }
        if options := self._copies.provenance():
            description["training_options"] = options
        return SavedFiles(description, files, held_out)


def _open_encoder(model: str, settings: Mapping[str, object]) -> "Encoder":
    from tonebench.models.encoder import Encoder

    return Encoder(model, first_layer=None if _FROM_PROBE.name in settings else 0)


def _new_network(
    encoder: "Encoder", outputs: int, settings: Mapping[str, object], seed: int = 0
) -> "EncoderClassifier":
    """Put an untrained head on an encoder."""
    from tonebench.models.encoder_classifier import EncoderClassifier
    from tonebench.models.probe_classifier import ProbeClassifier

    network_class = ProbeClassifier if _FROM_PROBE.name in settings else EncoderClassifier
    network = network_class(encoder, outputs, float(str(settings["seconds"])), seed)
    network.masks = _MASK.name in settings
    return network


def _output_names(fit: Fit) -> list[str]:
    return targets_of(fit.train) or fit.classes


def _mean_and_deviation(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Return what standardises each target, so that one learning rate suits any scale."""
    ratings = ratings_of(fit.train)
    return ratings.mean().to_numpy(), ratings.std(ddof=0).to_numpy()


def _serialise(module: "nn.Module") -> bytes:
    import safetensors.torch

    weights = {name: tensor.cpu().contiguous() for name, tensor in module.state_dict().items()}
    return safetensors.torch.save(weights, {"format": "pt"})


class _OutputExtractor:
    """A trained network as an `Extractor`, so that its outputs are batched and cached.

    `fit_id` identifies the weights in the cache, and `load` gives the network with those weights.
    """

    local_only = True  # with the weights that were trained, and not on Dask's workers

    def __init__(
        self,
        encoder: "Encoder",
        fit_id: object,
        load: Callable[[], "EncoderClassifier"],
        are_ratings: bool,
    ) -> None:
        self._are_ratings = are_ratings
        self.recipe = {**encoder.recipe, "fit": fit_id}
        self.batch_seconds = encoder.batch_seconds
        self._hardware = encoder.hardware
        self._load = load

    def start(self) -> AbstractContextManager[Executor]:
        self._network = self._load()
        return self._hardware.thread_pool()

    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        import torch

        with torch.inference_mode():
            outputs = self._network(clips)
            return list((outputs if self._are_ratings else outputs.softmax(dim=1)).cpu().numpy())


@dataclass(frozen=True, eq=False)
class _FineTunedPredictor:
    outputs: Features  # of a `_OutputExtractor`
    names: list[str]  # of the classes, or of the targets
    are_ratings: bool
    validation: pd.DataFrame

    def table(self, clips: pd.DataFrame) -> pd.DataFrame:
        """Return each class's probability, or each target's rating."""
        return pd.DataFrame(self.outputs.matrix(clips).astype(float), clips.index, self.names)

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        return answers_from(self.table(clips), self.are_ratings)

    def predict_held_out(self) -> pd.DataFrame:
        return self.predict(self.validation)


def _restore(spec: Specification, saved: SavedFolder) -> System:
    import safetensors.torch

    with reporting_damage(saved.folder):
        settings = saved.description["settings"]
        encoder = _open_encoder(str((saved.folder / ENCODER).absolute()), settings)
        head = safetensors.torch.load((saved.folder / WEIGHTS).read_bytes())
        names = output_names(saved.description)
        seconds = float(settings["seconds"])
        fit_id = [saved.description["files"][WEIGHTS], seconds]
        last_layer = head[max(head)]
        if len(last_layer) != len(names):
            raise ValueError("its weights are for another number of classes")

    def load() -> "EncoderClassifier":
        network = _new_network(encoder, len(names), settings)
        network.head.load_state_dict(head)
        return network

    are_ratings = "targets" in saved.description
    outputs = Features(_OutputExtractor(encoder, fit_id, load, are_ratings), spec.name)
    predictor = _FineTunedPredictor(outputs, names, are_ratings, validation=pd.DataFrame())
    return SavedClassifier(spec, saved, predictor.table, outputs.provenance)


KIND = Kind(
    usage="finetune:MODEL",
    description=(
        "one of those encoders, trained under a small head; its options are "
        + ", ".join(f"+{option.name}" for option in (*_OPTIONS, *_FURTHER_OPTIONS))
    ),
    build=FineTune,
    model="checkpoint",
    options=(*_OPTIONS, *_FURTHER_OPTIONS),
    saved_form=SavedForm(
        matches=lambda description: description["kind"] == "finetune",
        restore=_restore,
    ),
)
