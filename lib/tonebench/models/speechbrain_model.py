"""SpeechBrain's IEMOCAP model, and others of its recipe: wav2vec 2.0, a mean and a linear layer.

SpeechBrain loads a model by running its hyperparams.yaml, which can call any function. Here that
file is only read, and SpeechBrain's modules are built from the values in it.
"""

import re
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import torch
import yaml

from tonebench.errors import InputError, require_extra
from tonebench.models.audio_model import AudioModel
from tonebench.models.checkpoint import (
    CONFIG_FILES,
    Checkpoint,
    Config,
    open_checkpoint,
    read_weights_file,
)
from tonebench.models.weights import FUNCTION_ADVICE, load_all
from tonebench.wording import first_line

_RULES = 1  # raise this with any change that alters the outputs
_CLASSES = {  # the last part of the name of each module's class, in any version of SpeechBrain
    "wav2vec2": ("Wav2Vec2", "HuggingFaceWav2Vec2"),
    "avg_pool": ("StatisticsPooling",),
    "output_mlp": ("Linear",),
}
_MAX_REFERENCES = 10  # in a chain, so that a circle of them ends


class SpeechBrainModel(AudioModel):
    """A classifier with the files of speechbrain/emotion-recognition-wav2vec2-IEMOCAP."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        modules = _read_modules(checkpoint)
        labels = _read_labels(checkpoint)
        require_extra("speechbrain", "speechbrain")
        super().__init__(checkpoint, labels, mixed_precision=False)
        self._base = open_checkpoint(str(modules["wav2vec2"].get("source")))
        self._normalises_output = bool(modules["wav2vec2"].get("output_norm", False))
        self._has_bias = bool(modules["output_mlp"].get("bias", True))
        self.recipe |= {
            "base_revision": self._base.revision,
            "speechbrain": version("speechbrain"),
            "transformers": version("transformers"),
            "rules": _RULES,
        }

    def load(self) -> None:
        self._base.weights_files()
        self._base.path("preprocessor_config.json")
        with self.checkpoint.loading():
            _import_speechbrain()
            from speechbrain.integrations.huggingface.wav2vec2 import Wav2Vec2
            from speechbrain.nnet.linear import Linear

            folder = str(self._base.folder)
            encoder = Wav2Vec2(folder, folder, output_norm=self._normalises_output, freeze=True)
            width = encoder.config.hidden_size
            head = Linear(len(self.labels), input_size=width, bias=self._has_bias)
        networks = {"wav2vec2.ckpt": encoder, "model.ckpt": torch.nn.ModuleList([head])}
        for file, network in networks.items():
            load_all(network, read_weights_file(self.checkpoint.path(file)), self.checkpoint)
        self._encoder = encoder.to(self.hardware.device)
        self._head = head.to(self.hardware.device)

    def run(self, window: np.ndarray) -> torch.Tensor:
        frames = self._encoder(self.hardware.to_device(window[None]))
        # SpeechBrain's pooling adds random noise of up to 9e-5 to this mean.
        pooled = frames.mean(dim=1)
        return self._head(pooled)[0].softmax(dim=0)


def _import_speechbrain() -> None:
    """Importing it lowers the precision of every model on a GPU, which is undone here."""
    allowed_tf32 = torch.backends.cuda.matmul.allow_tf32
    import speechbrain  # noqa: F401

    torch.backends.cuda.matmul.allow_tf32 = allowed_tf32


@dataclass(frozen=True)
class _Tagged:
    """A value of hyperparams.yaml under a tag, such as `!ref` or `!new:torch.nn.Linear`."""

    tag: str
    value: object


class _TagKeeper(yaml.SafeLoader):
    """Reads a tag as text, and calls nothing."""

    def construct_tagged(self, tag: str, node: yaml.Node) -> _Tagged:
        if isinstance(node, yaml.MappingNode):
            return _Tagged(tag, self.construct_mapping(node, deep=True))
        return _Tagged(tag, node.value if isinstance(node, yaml.ScalarNode) else None)


_TagKeeper.add_multi_constructor("!", _TagKeeper.construct_tagged)


def _read_modules(checkpoint: Checkpoint) -> dict[str, Config]:
    """Return the arguments of each of the three modules, and refuse any other network."""
    file = CONFIG_FILES["speechbrain"]
    try:
        settings = dict(yaml.load(checkpoint.path(file).read_bytes(), _TagKeeper))
        listed = dict(settings.get("modules", {}))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read the {file} of {checkpoint.name}: {first_line(error)}."
        ) from error

    modules = {name: _arguments(name, module, settings) for name, module in listed.items()}
    known = {name: arguments for name, arguments in modules.items() if arguments is not None}
    if known.keys() != _CLASSES.keys() or len(modules) > len(known) or not _pools_mean(known):
        raise InputError(
            f"{checkpoint.name} is a SpeechBrain model, but not a linear layer on the mean of the "
            f"last layer of wav2vec 2.0. {FUNCTION_ADVICE}"
        )
    return known


def _arguments(name: str, module: object, settings: Config) -> Config | None:
    """Return a module's arguments, or None if it is not of the class that its name calls for."""
    module = _resolve(module, settings)
    if not isinstance(module, _Tagged) or not isinstance(module.value, dict):
        return None
    is_speechbrain = module.tag.startswith("new:speechbrain.")
    if not is_speechbrain or module.tag.rpartition(".")[2] not in _CLASSES.get(name, ()):
        return None
    arguments = {key: _resolve(value, settings) for key, value in module.value.items()}
    arguments.pop("save_path", None)
    is_computed = any(isinstance(value, _Tagged) for value in arguments.values())
    return None if is_computed else arguments


def _resolve(value: object, settings: Config) -> object:
    """Follow `!ref <name>` to the value that it names."""
    for _ in range(_MAX_REFERENCES):
        if isinstance(value, _Tagged) and value.tag == "ref":
            name = str(value.value).removeprefix("<").removesuffix(">")
            value = settings.get(name, value)
    return value


def _pools_mean(modules: dict[str, Config]) -> bool:
    pooling = modules["avg_pool"]
    is_mean_only = pooling.get("return_mean", True) and not pooling.get("return_std", True)
    return is_mean_only and not modules["wav2vec2"].get("output_all_hiddens")


def _read_labels(checkpoint: Checkpoint) -> list[str]:
    """Read lines such as `'neu' => 0`. Settings follow them, after a line of equals signs."""
    text = checkpoint.path("label_encoder.txt").read_text(encoding="utf-8", errors="replace")
    pairs = re.findall(r"^(.+) => (\d+)$", text.partition("====")[0], re.MULTILINE)
    labels = {int(number): label.strip("'\"") for label, number in pairs}
    if not pairs or sorted(labels) != list(range(len(pairs))):
        raise InputError(
            f"The label_encoder.txt of {checkpoint.name} does not number its classes from 0."
        )
    return [labels[number] for number in sorted(labels)]
