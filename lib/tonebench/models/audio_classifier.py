"""A Hugging Face audio-classification checkpoint, run with its preprocessing and its head."""

from concurrent.futures import Executor
from contextlib import AbstractContextManager
from importlib.metadata import version

import numpy as np
import soxr
import torch

from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.batching import split_into_windows
from tonebench.models.checkpoint import Config, open_checkpoint
from tonebench.models.hardware import choose_worker_hardware
from tonebench.wording import count, listing

_RULES = 1  # raise this with any change that alters the outputs
_AUTO_CLASS = "AutoModelForAudioClassification"
_MIN_WINDOW_SECONDS = 0.1
_MAX_WINDOW_SECONDS = 30
_SPECTROGRAM_FRAMES_PER_SECOND = 100
# Weights that are left over from pretraining or transcription, and of no use to a classifier.
_MAY_BE_MISSING = ("masked_spec_embed",)
_MAY_BE_UNUSED = (
    *_MAY_BE_MISSING,
    "quantizer.",
    "project_q.",
    "project_hid.",
    "lm_head.",
    "decoder.",
)
_ADVICE = "Call the authors' own code from a function, and name that as python:module.function."


class AudioClassifier:
    """A `features.Extractor` whose vector is the model's score for each of its `labels`."""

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
        self.labels = _read_labels(config, model)
        self._is_multi_label = config.get("problem_type") == "multi_label_classification"
        self._hardware = choose_worker_hardware()
        self._is_loaded = False
        self.recipe = {
            "family": "classifier",
            "revision": self._checkpoint.revision,
            "remote_code": self._remote_code,
            "device": self._hardware.kind,
            "precision": self._hardware.precision,
            "transformers": version("transformers"),
            "rules": _RULES,
        }

    def _require_classifier(self, config: Config) -> None:
        """Refuse a checkpoint whose configuration shows that it has no head that can be loaded."""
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
        family = config.get("model_type")
        stock_class = modeling_auto.MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING_NAMES.get(family)
        if stock_class is None:
            raise InputError(
                f"{name} is a model of type {family!r}, which does not classify audio."
            )
        saved_as = config.get("architectures")
        if saved_as and stock_class not in saved_as:
            raise InputError(
                f"{name} was saved as {listing(saved_as)}, and not as {stock_class}, so its head "
                f"cannot be loaded and would be random. If it is only an encoder, use "
                f"probe:{name}. If it has a head of its own: {_ADVICE}"
            )

    def start(self) -> AbstractContextManager[Executor]:
        """Load the weights, and return the threads to call this from."""
        if not self._is_loaded:
            self._load()
        return self._hardware.thread_pool()

    def _load(self) -> None:
        import transformers

        auto_class = getattr(transformers, _AUTO_CLASS)
        model, report = self._checkpoint.load_with_report(auto_class, self._remote_code)
        faults = [
            (report["missing_keys"], _MAY_BE_MISSING, "are absent and would be random"),
            (report["unexpected_keys"], _MAY_BE_UNUSED, "go unused"),
        ]
        for keys, harmless, fault in faults:
            faulty = sorted(key for key in keys if not any(part in key for part in harmless))
            if faulty:
                raise InputError(
                    f"The head of {self._checkpoint.name} did not load: of its weights, "
                    f"{count(len(faulty), 'tensor')} {fault} ({listing(faulty, limit=4)}). "
                    f"{_ADVICE}"
                )
        self._feature_extractor = self._checkpoint.load_feature_extractor(self._remote_code)
        self._model = model.to(self._hardware.device)
        self._is_loaded = True

    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        with torch.inference_mode(), self._hardware.autocast():
            return [self._score(clip) for clip in clips]

    def _score(self, clip: np.ndarray) -> np.ndarray:
        """Return each label's score, averaged over the clip's windows.

        Windows run one at a time, since padding changes what these heads pool.
        """
        rate = getattr(self._feature_extractor, "sampling_rate", SAMPLE_RATE)
        samples = clip if rate == SAMPLE_RATE else soxr.resample(clip, SAMPLE_RATE, rate)
        min_samples = round(_MIN_WINDOW_SECONDS * rate)
        scores = []
        for window in split_into_windows(samples, min_samples, self._max_samples(rate)):
            inputs = self._feature_extractor(window, sampling_rate=rate, return_tensors="pt")
            logits = self._model(**inputs.to(self._hardware.device))[0][0].float()
            scores.append(logits.sigmoid() if self._is_multi_label else logits.softmax(dim=0))
        outputs = len(scores[0])
        if outputs != len(self.labels):
            raise InputError(
                f"{self._checkpoint.name} has {outputs} outputs and {len(self.labels)} labels."
            )
        return torch.stack(scores).mean(dim=0).cpu().numpy()

    def _max_samples(self, rate: int) -> int:
        """Return the length of the longest window that the model takes whole."""
        # Some models take a spectrogram of fixed size.
        if frames := getattr(self._feature_extractor, "max_length", None):
            return frames * rate // _SPECTROGRAM_FRAMES_PER_SECOND
        return getattr(self._feature_extractor, "n_samples", _MAX_WINDOW_SECONDS * rate)


def _read_labels(config: Config, model: str) -> list[str]:
    """Return the names of the model's classes, in the order of its outputs."""
    id2label = config.get("id2label")
    if not id2label:  # transformers does not save the placeholder names of two classes
        id2label = {str(number): f"LABEL_{number}" for number in range(config.get("num_labels", 2))}
    if not isinstance(id2label, dict) or set(id2label) != {str(n) for n in range(len(id2label))}:
        raise InputError(f"The id2label of {model} does not number its classes from 0.")
    labels = [str(id2label[str(number)]) for number in range(len(id2label))]
    if len(labels) < 2:
        raise InputError(f"{model} has one output, and a classifier needs at least two.")
    label2id = config.get("label2id") or {}
    for label, number in label2id.items():
        if label in labels and str(number) != str(labels.index(label)):
            raise InputError(
                f"The id2label and label2id of {model} disagree on the number of {label!r}. "
                "Correct its config.json."
            )
    return labels
