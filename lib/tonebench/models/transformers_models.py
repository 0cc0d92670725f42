"""Emotion models that transformers saved: with its head, a dense head, or code of their own."""

from collections.abc import Mapping
from functools import cached_property
from importlib.metadata import version

import numpy as np
import torch

from tonebench.corpora.targets import is_usual_target
from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models import dense_head
from tonebench.models.audio_model import MAX_WINDOW_SECONDS, AudioModel
from tonebench.models.checkpoint import Checkpoint, Config
from tonebench.models.weights import (
    FUNCTION_ADVICE,
    load_all,
    read_weight_names,
    read_weights,
    require_match,
)
from tonebench.wording import first_line, listing

_AUTO_CLASS = "AutoModelForAudioClassification"
_SPECTROGRAM_FRAMES_PER_SECOND = 100
# With these in its config.json, a model of the Odyssey 2024 baseline needs no feature extractor.
_WAVEFORM_SETTINGS = {"mean", "std", "sampling_rate"}
_STD_EPSILON = 1e-6  # as on that baseline's model card
_SUM_TOLERANCE = 1e-5


def open_transformers_model(checkpoint: Checkpoint, remote_code: bool) -> AudioModel:
    """Open a checkpoint, unless its configuration shows that no head of it can be loaded."""
    config = checkpoint.config()
    name = checkpoint.name
    if own_class := _own_class(config):
        if not remote_code:
            raise InputError(
                f"{name} needs Python code of its own, which is run only on request. If you have "
                f"read and trust it, write classifier:{name}+remote-code."
            )
        if checkpoint.preprocessor() or not config.keys() >= _WAVEFORM_SETTINGS:
            return _OwnCodeModel(checkpoint, own_class)
        return _OwnCodeWaveformModel(checkpoint, own_class)

    stock_class = _stock_class(config)
    if stock_class is None:
        family = config.get("model_type")
        raise InputError(f"{name} is a model of type {family!r}, which does not classify audio.")
    saved_as = config.get("architectures")
    if saved_as and stock_class not in saved_as and not dense_head.pooling_of(config):
        raise InputError(
            f"{name} was saved as {listing(saved_as)}, and not as {stock_class}, so its head "
            f"cannot be loaded and would be random. If it is only an encoder, use "
            f"probe:{name}. If it has a head of its own: {FUNCTION_ADVICE}"
        )
    return _TransformersModel(checkpoint, remote_code and "auto_map" in config)


def _stock_class(config: Config) -> str | None:
    from transformers.models.auto import modeling_auto

    return modeling_auto.MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING_NAMES.get(config.get("model_type"))


def _own_class(config: Config) -> str | None:
    """Return the class, as `module.Class`, in which the checkpoint's own code defines its head."""
    auto_map = config.get("auto_map") or {}
    if _AUTO_CLASS in auto_map:
        return auto_map[_AUTO_CLASS]
    saved_as = set(config.get("architectures") or ()) - {_stock_class(config)}
    for reference in auto_map.values():
        if isinstance(reference, str) and reference.rpartition(".")[2] in saved_as:
            return reference
    return None


class _TransformersModel(AudioModel):
    """A model with a feature extractor, and the head of transformers or that of `dense_head`."""

    rules = 1  # raise this with any change that alters the outputs
    needs_feature_extractor = True

    def __init__(self, checkpoint: Checkpoint, remote_code: bool) -> None:
        if self.needs_feature_extractor and not checkpoint.preprocessor():
            raise InputError(
                f"Found no preprocessor_config.json for {checkpoint.name}, so it is unknown how it "
                "expects its audio. Save the feature extractor beside the model."
            )
        self._config = checkpoint.config()
        self._remote_code = remote_code
        super().__init__(checkpoint, _read_labels(checkpoint), mixed_precision=True)
        problem = self._config.get("problem_type")
        self._is_multi_label = problem == "multi_label_classification"
        # Not every model of ratings says that it is one.
        self.gives_ratings = problem == "regression" or all(map(is_usual_target, self.labels))
        self.recipe |= {
            "remote_code": remote_code,
            "transformers": version("transformers"),
            "rules": self.rules,
        }

    @cached_property
    def _weight_names(self) -> set[str]:
        return read_weight_names(self.checkpoint)

    def _has_dense_head(self) -> bool:
        """Only the weights can tell, since some such checkpoints claim the stock class."""
        return bool(dense_head.pooling_of(self._config)) and dense_head.is_among(self._weight_names)

    def assumed_head(self) -> str | None:
        if not self._has_dense_head() or dense_head.is_published(self._config, self._weight_names):
            return None
        pooling = dense_head.pooling_of(self._config)
        return f"the {pooling} over time, a linear layer, tanh and a linear layer"

    def load(self) -> None:
        self._network = self._load_network().to(self.hardware.device)
        self._load_preprocessing()

    def _load_network(self) -> torch.nn.Module:
        import transformers

        if self._has_dense_head():
            return dense_head.load_network(self.checkpoint)
        auto_class = getattr(transformers, _AUTO_CLASS)
        network, report = self.checkpoint.load_with_report(auto_class, self._remote_code)
        require_match(self.checkpoint, report["missing_keys"], report["unexpected_keys"])
        return network

    def _load_preprocessing(self) -> None:
        extractor = self.checkpoint.load_feature_extractor(self._remote_code)
        self._feature_extractor = extractor
        self.sample_rate = getattr(extractor, "sampling_rate", SAMPLE_RATE)
        if frames := getattr(extractor, "max_length", None):  # a spectrogram of fixed size
            self.max_samples = frames * self.sample_rate // _SPECTROGRAM_FRAMES_PER_SECOND
        else:
            default = MAX_WINDOW_SECONDS * self.sample_rate
            self.max_samples = getattr(extractor, "n_samples", default)

    def run(self, window: np.ndarray) -> torch.Tensor:
        outputs = self._head_outputs(self._forward(window))
        return outputs if self.gives_ratings else self._probabilities(outputs)

    def _forward(self, window: np.ndarray) -> object:
        inputs = self._feature_extractor(
            window, sampling_rate=self.sample_rate, return_tensors="pt"
        )
        return self._network(**inputs.to(self.hardware.device))

    def _head_outputs(self, returned: object) -> torch.Tensor:
        """Find the head's outputs in what the network returns: `logits`, or a tensor that fits."""
        if isinstance(returned, Mapping):
            parts = [returned["logits"]] if "logits" in returned else list(returned.values())
        elif isinstance(returned, tuple | list):
            parts = list(returned)
        else:
            parts = [getattr(returned, "logits", returned)]
        tensors = [part for part in parts if isinstance(part, torch.Tensor)]
        n_labels = len(self.labels)
        fitting = [tensor for tensor in tensors if tensor.shape[-1:] == (n_labels,)]
        fitting = [tensor for tensor in fitting if tensor.numel() == n_labels]
        if len(fitting) != 1:
            shapes = listing(tuple(tensor.shape) for tensor in tensors) or "none"
            raise InputError(
                f"{self.checkpoint.name} has {n_labels} labels, and must return one tensor with a "
                f"value for each. The shapes of those that it returns are: {shapes}. "
                f"{FUNCTION_ADVICE}"
            )
        return fitting[0].flatten().float()

    def _probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        return logits.sigmoid() if self._is_multi_label else logits.softmax(dim=0)


class _OwnCodeModel(_TransformersModel):
    """A model whose network is a class in the checkpoint's own code."""

    rules = 2

    def __init__(self, checkpoint: Checkpoint, own_class: str) -> None:
        super().__init__(checkpoint, remote_code=True)
        self._own_class = own_class

    def _has_dense_head(self) -> bool:
        return False

    def _load_network(self) -> torch.nn.Module:
        """Build the class and then load its weights.

        Such code was mostly written for transformers 4. Under the `from_pretrained` of version 5
        it fails if it loads an encoder or calls `init_weights`, and loses any unsaved buffer.
        """
        config = self.checkpoint.load_config(remote_code=True)
        own_class = self.checkpoint.load_own_class(self._own_class)
        members = {"__module__": own_class.__module__, "init_weights": lambda _: None}
        with self.checkpoint.loading():
            network = type(own_class.__name__, (own_class,), members)(config).float()
        load_all(network, read_weights(self.checkpoint), self.checkpoint)
        return network

    def run(self, window: np.ndarray) -> torch.Tensor:
        try:
            return super().run(window)
        except (TypeError, AttributeError) as error:
            raise InputError(
                f"The code of {self.checkpoint.name} failed: {first_line(error)}. {FUNCTION_ADVICE}"
            ) from error

    def _probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        has_own_softmax = logits.min() >= 0 and abs(logits.sum() - 1) < _SUM_TOLERANCE
        return logits if has_own_softmax else super()._probabilities(logits)


class _OwnCodeWaveformModel(_OwnCodeModel):
    """Such a model that takes standardised samples and a mask, like Odyssey 2024's baseline."""

    needs_feature_extractor = False

    def _load_preprocessing(self) -> None:
        self.sample_rate = self._config["sampling_rate"]
        self.max_samples = MAX_WINDOW_SECONDS * self.sample_rate

    def _forward(self, window: np.ndarray) -> object:
        standardised = (window - self._config["mean"]) / (self._config["std"] + _STD_EPSILON)
        samples = self.hardware.to_device(standardised[None])
        return self._network(samples, torch.ones_like(samples))


def _read_labels(checkpoint: Checkpoint) -> list[str]:
    """Return the names of the model's classes or ratings, in the order of its outputs."""
    config = checkpoint.config()
    id2label = config.get("id2label")
    if not id2label:  # transformers does not save the placeholder names of two classes
        id2label = {str(number): f"LABEL_{number}" for number in range(config.get("num_labels", 2))}
    if not isinstance(id2label, dict) or set(id2label) != {str(n) for n in range(len(id2label))}:
        raise InputError(f"The id2label of {checkpoint.name} does not number its classes from 0.")
    labels = [str(id2label[str(number)]) for number in range(len(id2label))]
    label2id = config.get("label2id") or {}
    for label, number in label2id.items():
        if label in labels and str(number) != str(labels.index(label)):
            raise InputError(
                f"The id2label and label2id of {checkpoint.name} disagree on the number of "
                f"{label!r}. Correct its config.json."
            )
    return labels
