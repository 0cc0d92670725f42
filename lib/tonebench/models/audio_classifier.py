"""A Hugging Face audio-classification checkpoint, with its own preprocessing and its own head."""

from concurrent.futures import Executor
from contextlib import AbstractContextManager
from importlib.metadata import version
from typing import Any

import numpy as np
import soxr
import torch

from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.batching import windows
from tonebench.models.checkpoint import open_checkpoint
from tonebench.models.hardware import workers_hardware
from tonebench.wording import count, listing

_AUTO_CLASS = "AutoModelForAudioClassification"
_WINDOW_SECONDS, _SHORTEST_SECONDS = 30, 0.1
# Left over from pretraining or transcription, and of no use to a classifier.
_SPARE = ("masked_spec_embed", "quantizer.", "project_q.", "project_hid.", "lm_head.", "decoder.")
_WRAP_IT = "Call the authors' own code from a function, and name that as python:module.function."
_RULES = 1  # raise this with any change that alters the outputs


class AudioClassifier:
    """An extractor whose vector is the model's score for each of its `labels`."""

    batch_seconds = 30

    def __init__(self, model: str, remote_code: bool) -> None:
        self._checkpoint = open_checkpoint(model)
        config = self._checkpoint.config()
        self._remote_code = remote_code and "auto_map" in config
        self._require_classifier(config)
        if not self._checkpoint.preprocessor():
            raise InputError(
                f"Found no preprocessor_config.json for {model}, so it is unknown how it expects "
                "its audio. Save the feature extractor beside the model."
            )
        self.labels = _labels(config, model)
        self._independent = config.get("problem_type") == "multi_label_classification"
        self._hardware = workers_hardware()
        self._model: Any = None
        self.recipe = {
            "family": "classifier",
            "revision": self._checkpoint.revision,
            "remote_code": self._remote_code,
            "device": self._hardware.kind,
            "precision": self._hardware.precision,
            "transformers": version("transformers"),
            "rules": _RULES,
        }

    def _require_classifier(self, config: dict[str, Any]) -> None:
        from transformers.models.auto import modeling_auto

        name = self._checkpoint.name
        if config.get("problem_type") == "regression":
            raise InputError(f"{name} predicts quantities, such as arousal, and not classes.")
        if _AUTO_CLASS in config.get("auto_map", {}):
            if self._remote_code:
                return
            raise InputError(
                f"{name} needs Python code of its own, which is run only on request. If you have "
                f"read and trust it, write classifier:{name}+remote-code."
            )
        stock = modeling_auto.MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING_NAMES.get(
            config.get("model_type")
        )
        if stock is None:
            kind = config.get("model_type")
            raise InputError(f"{name} is a model of type {kind!r}, which does not classify audio.")
        if stock not in (saved_as := config.get("architectures") or [stock]):
            raise InputError(
                f"{name} was saved as {listing(saved_as)}, and not as {stock}, so its head cannot "
                f"be loaded and would be random. If it is only an encoder, use probe:{name}. "
                f"If it has a head of its own: {_WRAP_IT}"
            )

    def start(self) -> AbstractContextManager[Executor]:
        if self._model is None:
            self._load()
        return self._hardware.workers()

    def _load(self) -> None:
        import transformers

        checkpoint, auto = self._checkpoint, getattr(transformers, _AUTO_CLASS)
        model, report = checkpoint.load_with_report(auto, self._remote_code)
        faults = {"missing_keys": "are absent and would be random", "unexpected_keys": "go unused"}
        for kind, fault in faults.items():
            spare = _SPARE[:1] if kind == "missing_keys" else _SPARE
            if keys := sorted(k for k in report[kind] if not any(part in k for part in spare)):
                raise InputError(
                    f"The head of {checkpoint.name} did not load: of its weights, "
                    f"{count(len(keys), 'tensor')} {fault} ({listing(keys, limit=4)}). {_WRAP_IT}"
                )
        self._front_end = checkpoint.load_front_end(self._remote_code)
        self._model = model.to(self._hardware.device)

    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        with torch.inference_mode(), self._hardware.autocast():
            return list(map(self._scores, clips))

    def _scores(self, clip: np.ndarray) -> np.ndarray:
        """One window at a time, since padding changes what these heads pool."""
        front_end = self._front_end
        rate = getattr(front_end, "sampling_rate", SAMPLE_RATE)
        samples = clip if rate == SAMPLE_RATE else soxr.resample(clip, SAMPLE_RATE, rate)
        longest = getattr(front_end, "n_samples", _WINDOW_SECONDS * rate)
        if frames := getattr(front_end, "max_length", None):  # a spectrogram of fixed size
            longest = frames * rate // 100
        scores = []
        for window in windows(samples, round(_SHORTEST_SECONDS * rate), longest):
            inputs = front_end(window, sampling_rate=rate, return_tensors="pt")
            logits = self._model(**inputs.to(self._hardware.device))[0][0].float()
            scores.append(logits.sigmoid() if self._independent else logits.softmax(dim=0))
        if len(scores[0]) != len(self.labels):
            name, outputs = self._checkpoint.name, len(scores[0])
            raise InputError(f"{name} has {outputs} outputs and {len(self.labels)} labels.")
        return torch.stack(scores).mean(dim=0).cpu().numpy()


def _labels(config: dict[str, Any], model: str) -> list[str]:
    """In the order of the outputs. transformers leaves out the placeholders of two classes."""
    named = config.get("id2label") or {
        str(number): f"LABEL_{number}" for number in range(config.get("num_labels", 2))
    }
    if not isinstance(named, dict) or set(named) != set(map(str, range(len(named)))):
        raise InputError(f"The id2label of {model} does not number its classes from 0.")
    labels = [str(named[str(number)]) for number in range(len(named))]
    if len(labels) < 2:
        raise InputError(f"{model} has one output, and a classifier needs at least two.")
    for label, number in (config.get("label2id") or {}).items():
        if label in labels and str(number) != str(labels.index(label)):
            raise InputError(
                f"The id2label and label2id of {model} disagree on the number of {label!r}. "
                "Correct its config.json."
            )
    return labels
