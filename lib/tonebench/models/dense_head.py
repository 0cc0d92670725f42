"""The head that many emotion checkpoints put on an encoder, and that transformers lacks.

It pools the last layer over time, and applies a linear layer, tanh, and another linear layer. The
checkpoints hold its weights and no code. Most copy `Wav2Vec2ForSpeechClassification` from
https://github.com/m3hrdadfi/soxan, and audEERING's model card defines the same head.
"""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

import torch

from tonebench.errors import InputError
from tonebench.models.checkpoint import Checkpoint, Config
from tonebench.models.weights import load_all, read_weights

if TYPE_CHECKING:
    from transformers import PretrainedConfig

FAMILIES = ("wav2vec2", "hubert", "wavlm", "whisper")

_POOLINGS: dict[str, Callable[..., torch.Tensor]] = {
    "mean": torch.mean,
    "sum": torch.sum,
    "max": torch.amax,
}
_PUBLISHED_CLASSES = {"Wav2Vec2ForSpeechClassification", "HubertForSpeechClassification"}
_RECIPE_TASK = "wav2vec2_clf"  # what soxan writes as `finetuning_task`; it pools by the mean
_OUTPUT_LAYERS = ("classifier.out_proj", "classifier.output")
_ENCODER_PREFIXES = {
    "wav2vec2": ("wav2vec2.",),
    "hubert": ("hubert.",),
    "wavlm": ("wavlm.",),
    "whisper": ("encoder.", "whisper.encoder.", "model.encoder."),
}


def pooling_of(config: Config) -> str | None:
    """Return how such a head pools. It is None if the configuration shows no sign of this head."""
    if config.get("model_type") not in FAMILIES:
        return None
    default = "mean" if config.get("finetuning_task") == _RECIPE_TASK else None
    return config.get("pooling_mode", default)


def is_among(weight_names: Collection[str]) -> bool:
    """Tell whether a checkpoint's weights include both layers of this head."""
    has_output = any(f"{layer}.weight" in weight_names for layer in _OUTPUT_LAYERS)
    return has_output and "classifier.dense.weight" in weight_names


def is_published(config: Config, weight_names: Collection[str]) -> bool:
    """Tell whether the checkpoint was saved from a class whose source shows the tanh."""
    has_published_name = not _PUBLISHED_CLASSES.isdisjoint(config.get("architectures") or ())
    return has_published_name and "classifier.out_proj.weight" in weight_names


class DenseHeadNetwork(torch.nn.Module):
    """An encoder under that head. It takes what the encoder takes, and returns the logits."""

    def __init__(self, config: "PretrainedConfig", pooling: str) -> None:
        from transformers import AutoModel
        from transformers.models.whisper.modeling_whisper import WhisperEncoder

        super().__init__()
        if config.model_type == "whisper":
            self.encoder = WhisperEncoder(config)
        else:
            self.encoder = AutoModel.from_config(config, dtype=torch.float32)
        self._pool = _POOLINGS[pooling]
        self.classifier = torch.nn.ModuleDict(
            {
                "dense": torch.nn.Linear(config.hidden_size, config.hidden_size),
                "out_proj": torch.nn.Linear(config.hidden_size, config.num_labels),
            }
        )

    def forward(self, **inputs: torch.Tensor) -> torch.Tensor:
        frames = self.encoder(**inputs).last_hidden_state
        pooled = self._pool(frames.float(), dim=1)
        hidden = self.classifier["dense"](pooled).tanh()
        return self.classifier["out_proj"](hidden)


def load_network(checkpoint: Checkpoint) -> DenseHeadNetwork:
    """Build the encoder and the head, and load all their weights."""
    pooling = pooling_of(checkpoint.config())
    if pooling not in _POOLINGS:
        raise InputError(
            f"The pooling_mode of {checkpoint.name} is {pooling!r}, and not one of "
            f"{', '.join(_POOLINGS)}."
        )
    config = checkpoint.load_config()
    with checkpoint.loading():
        network = DenseHeadNetwork(config, pooling)
    weights = read_weights(checkpoint)
    renamed = {_network_name(name, config.model_type): weights[name] for name in weights}
    load_all(network, renamed, checkpoint)
    return network


def _network_name(saved_name: str, family: str) -> str:
    """Return what `DenseHeadNetwork` calls one of a checkpoint's weights."""
    for prefix in _ENCODER_PREFIXES[family]:
        if saved_name.startswith(prefix):
            return "encoder." + saved_name.removeprefix(prefix)
    return saved_name.replace("classifier.output.", "classifier.out_proj.")
