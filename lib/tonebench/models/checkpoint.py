"""Finding and loading weights: a model on the Hugging Face hub or in a folder, or a bare file."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from tonebench.cache import hash_file, hash_of
from tonebench.corpora.files import is_clutter
from tonebench.errors import InputError
from tonebench.folders import expand_user
from tonebench.models import hub
from tonebench.progress import quiet
from tonebench.wording import first_line

if TYPE_CHECKING:
    import torch
    from transformers import (
        BaseImageProcessor,
        PretrainedConfig,
        PreTrainedModel,
        PreTrainedTokenizerBase,
        ProcessorMixin,
        SequenceFeatureExtractor,
    )

    # Whatever transformers can load with `from_pretrained`.
    _Pretrained: TypeAlias = (
        PreTrainedModel
        | PretrainedConfig
        | SequenceFeatureExtractor
        | BaseImageProcessor
        | ProcessorMixin
        | PreTrainedTokenizerBase
    )

MAX_WEIGHTS_FILE_BYTES = 2 * 10**9

_WEIGHTS_FILES = (  # in the order in which transformers prefers them
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_PREPROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_MODEL_SUFFIXES = (".json", ".safetensors", ".bin", ".py", ".jinja")
_OTHER_LIBRARIES_SUFFIXES = (".json", ".yaml", ".txt", ".ckpt", ".pt", ".model", ".mvn")

Config = dict[str, Any]  # one of a model's JSON or YAML files, as parsed
Library: TypeAlias = Literal["transformers", "speechbrain", "funasr"]

CONFIG_FILES: dict[Library, str] = {
    "transformers": "config.json",
    "speechbrain": "hyperparams.yaml",
    "funasr": "config.yaml",
}


@dataclass(frozen=True)
class Checkpoint:
    """A Hugging Face model's files, pinned to one revision."""

    name: str  # as the user typed it
    folder: Path
    revision: str  # the hub's commit, or a hash of a folder's files
    on_hub: bool

    @property
    def title(self) -> str:
        """The name without a folder's parents, so that it can be published."""
        return self.name if self.on_hub else self.folder.resolve().name

    def __reduce__(self) -> tuple[Callable[..., Checkpoint], tuple[object, ...]]:
        """Send a worker the id and the revision, since it has a cache of its own."""
        if self.on_hub:
            return open_checkpoint, (self.name, self.revision, True)
        return Checkpoint, (self.name, self.folder.absolute(), self.revision, False)

    def has(self, file: str) -> bool:
        """Tell whether the model has a file. One on the hub is downloaded, unless it is offline."""
        with suppress(hub.HubUnreachable):
            return self._obtain(file)
        return False

    def path(self, file: str) -> Path:
        """Return the path of a file that the model must have."""
        if not self._obtain(file):
            raise InputError(f"The model {self.name} has no {file}.")
        return self.folder / file

    def _obtain(self, file: str) -> bool:
        is_here = (self.folder / file).is_file()
        return is_here or (self.on_hub and hub.fetch(self.name, file, self.revision))

    def library(self) -> Library:
        """Name the library that saved the model."""
        if self.has("config.json") and "model_type" in self.config():
            return "transformers"
        for library in ("speechbrain", "funasr"):
            if self.has(CONFIG_FILES[library]):
                return library
        return "transformers"

    def config(self, file: str = "config.json") -> Config:
        """Read the model's config.json, or another of its JSON files."""
        return _read_json(self.folder / file)

    def preprocessor(self) -> Config:
        """Read how the model expects its input. It is empty if the checkpoint does not say."""
        is_here = any((self.folder / name).is_file() for name in _PREPROCESSOR_FILES)
        for name in _PREPROCESSOR_FILES:
            if self.has(name) if is_here else self._obtain(name):
                settings = self.config(name)
                return settings.get("feature_extractor", settings)
        return {}

    def settings_files(self) -> dict[str, bytes]:
        """Return, by name, the files that a folder needs beside the weights to be this model."""
        settings = {"config.json": self.config(), "preprocessor_config.json": self.preprocessor()}
        files = {}
        for name, values in settings.items():
            if values:
                without_path = values | {"_name_or_path": ""}
                files[name] = json.dumps(without_path, indent=1).encode()
        return files

    def files(self) -> list[Path]:
        """List the files that make up a model in a folder."""
        is_transformers = self.library() == "transformers"
        suffixes = _MODEL_SUFFIXES if is_transformers else _OTHER_LIBRARIES_SUFFIXES
        paths = [path for path in sorted(self.folder.iterdir()) if path.suffix in suffixes]
        return [
            path for path in paths if not is_clutter(path.name) and path.name != "training_args.bin"
        ]

    def weights_files(self) -> list[Path]:
        """List the files of a transformers model's weights. Those on the hub are downloaded."""
        name = self._find_weights()
        if not name.endswith(".json"):
            return [self.folder / name]
        shards = sorted(set(self.config(name)["weight_map"].values()))
        return [self.path(shard) for shard in shards]

    def load(
        self, model_class: type[PreTrainedModel], needed: tuple[str, ...], **overrides: object
    ) -> PreTrainedModel:
        """Load the network in float32. It must have every weight with a prefix in `needed`."""
        model, report = self.load_with_report(model_class, remote_code=False, **overrides)
        if missing := sorted(key for key in report["missing_keys"] if key.startswith(needed)):
            raise InputError(
                f"The model {self.name} lacks {len(missing)} of its weights, such as "
                f"{missing[0]}. They would be random, so it cannot be scored."
            )
        return model

    def load_with_report(
        self, model_class: type[PreTrainedModel], remote_code: bool = False, **overrides: object
    ) -> tuple[PreTrainedModel, Mapping[str, Collection[str]]]:
        """Load the network, by default in float32, with its missing and its unexpected keys."""
        import torch

        self.weights_files()
        if model_class.__name__.endswith(("Generation", "CausalLM")):
            self.has("generation_config.json")  # which downloads it
        options = {"dtype": torch.float32, "output_loading_info": True, **overrides}
        model, report = self._from_pretrained(model_class, options, remote_code)
        return model.eval(), report

    def load_feature_extractor(self, remote_code: bool = False) -> SequenceFeatureExtractor:
        """Load what turns samples into an audio model's input."""
        from transformers import AutoFeatureExtractor

        self.preprocessor()  # which downloads its file
        return self._from_pretrained(AutoFeatureExtractor, {}, remote_code)

    def load_config(self, remote_code: bool = False) -> PretrainedConfig:
        """Load the configuration as the object that a network is built from."""
        from transformers import AutoConfig

        return self._from_pretrained(AutoConfig, {}, remote_code)

    def load_own_class(self, reference: str) -> type[PreTrainedModel]:
        """Run the model's own code, and return the class that is written as `module.Class`."""
        from transformers.dynamic_module_utils import get_class_from_dynamic_module

        source = self.name if self.on_hub else self.folder
        is_in_other_repository = "--" in reference
        revision = self.revision if self.on_hub and not is_in_other_repository else None
        with self.loading():
            return get_class_from_dynamic_module(reference, source, revision=revision)

    def load_image_processor(self) -> BaseImageProcessor:
        """Load what turns pictures into an image model's input."""
        from transformers import AutoImageProcessor

        self.preprocessor()  # which downloads its file
        return self._from_pretrained(AutoImageProcessor, {})

    def load_processor(self, with_audio: bool) -> ProcessorMixin | PreTrainedTokenizerBase:
        """Load a tokenizer or, `with_audio`, the processor that holds one."""
        from transformers import AutoProcessor, AutoTokenizer

        auto_class = AutoProcessor if with_audio else AutoTokenizer
        # Only transformers knows which files a tokenizer needs.
        return self._from_pretrained(auto_class, {}, may_download=True)

    def _from_pretrained(
        self,
        loader: type[_Pretrained],
        options: Mapping[str, object],
        remote_code: bool = False,
        may_download: bool = False,
    ) -> _Pretrained:
        source: Path | str = self.folder
        if self.on_hub and (remote_code or may_download):
            source = self.name
            options = {**options, "revision": self.revision}
        with self.loading():
            return loader.from_pretrained(source, trust_remote_code=remote_code, **options)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Keep a library quiet while it loads this model, and report any failure as bad input."""
        from transformers.utils import logging as transformers_logging

        had_bars = transformers_logging.is_progress_bar_enabled()
        transformers_logging.disable_progress_bar()
        try:
            with quiet():
                yield
        except InputError:
            raise
        except Exception as error:  # each weights format fails in a way of its own
            raise InputError(f"Cannot load the model {self.name}: {first_line(error)}.") from error
        finally:
            if had_bars:
                transformers_logging.enable_progress_bar()

    def _find_weights(self) -> str:
        """Name the weights file or its index, which is downloaded only if none is here."""
        for name in _WEIGHTS_FILES:
            if (self.folder / name).is_file():
                return name
        for name in _WEIGHTS_FILES:
            if self._obtain(name):
                return name
        names = ", ".join(_WEIGHTS_FILES)
        raise InputError(f"The model {self.name} has no weights: looked for {names}.")


def open_checkpoint(
    name: str, revision: str | None = None, any_library: bool = False
) -> Checkpoint:
    """Find a model by its folder or hub id. From the hub this fetches only its configuration.

    It must have been saved by transformers or, with `any_library`, by one in `CONFIG_FILES`.
    """
    config_files = list(CONFIG_FILES.values()) if any_library else ["config.json"]
    folder = expand_user(name)
    if folder.is_dir():
        if not any((folder / file).is_file() for file in config_files):
            raise InputError(f"The model folder {name} has no {' or '.join(config_files)}.")
        checkpoint = Checkpoint(name, folder, "", on_hub=False)
        digest = hash_of({path.name: hash_file(path) for path in checkpoint.files()})
        return replace(checkpoint, revision=f"sha256:{digest}")
    if name.startswith((".", "/", "~")) or name.count("/") > 1 or "\\" in name:
        raise InputError(f"There is no model folder {name}.")
    snapshot = hub.download_any(name, config_files, revision).parent
    return Checkpoint(name, snapshot, snapshot.name, on_hub=True)


def require_checkpoint(name: str) -> None:
    """Refuse a model that cannot be found, without reading a folder's weights."""
    if not any((expand_user(name) / file).is_file() for file in CONFIG_FILES.values()):
        open_checkpoint(name, any_library=True)


def count_layers(config: Config) -> int:
    """Return how many transformer layers an encoder has, or 0 if its configuration does not say."""
    return config.get("encoder_layers") or config.get("num_hidden_layers", 0)


def _read_json(path: Path) -> Config:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a JSON object: {first_line(error)}.") from error


def find_weights_file(name: str | os.PathLike[str]) -> Path:
    """Return the path of a bare file of weights, which must exist and not be too large."""
    path = expand_user(name)
    if not os.path.isfile(path):  # noqa: PTH113 - never raises
        raise InputError(f"There is no weights file {path.name}.")
    if path.stat().st_size > MAX_WEIGHTS_FILE_BYTES:
        gigabytes = MAX_WEIGHTS_FILE_BYTES // 10**9
        raise InputError(f"{path.name} is over {gigabytes} GB, the limit for these weights.")
    return path


def read_weights_file(path: Path, device: str = "cpu") -> dict[str, torch.Tensor]:
    """Read a PyTorch state dict, without running any code that the file holds."""
    import torch

    state = read_torch_file(path, device)
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise InputError(f"{path.name} is not a mapping from names to weights.")
    return state


def read_torch_file(path: Path, device: str = "cpu") -> object:
    """Read the tensors and plain values that `torch.save` wrote, without running any code."""
    import torch

    try:
        with quiet():
            return torch.load(path, map_location=device, weights_only=True)
    except Exception as error:  # each way of not being weights fails differently
        raise InputError(
            f"{path.name} is not a file of plain PyTorch weights ({type(error).__name__}). "
            "One that holds code is never run."
        ) from error
