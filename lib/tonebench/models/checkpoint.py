"""A model's files, from the Hugging Face hub or a folder, pinned to one revision."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tonebench.cache import hash_file, hash_of
from tonebench.corpora.files import is_clutter
from tonebench.errors import InputError
from tonebench.progress import Bar
from tonebench.wording import first_line

_WEIGHTS = (  # in the order in which transformers prefers them
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_PREPROCESSORS = ("preprocessor_config.json", "processor_config.json")


@dataclass(frozen=True)
class Checkpoint:
    name: str  # as the user typed it
    folder: Path
    revision: str  # the hub's commit, or a hash of a folder's files
    on_hub: bool

    @property
    def title(self) -> str:
        """Without a folder's parents, so that it can be published."""
        return self.name if self.on_hub else self.folder.resolve().name

    def config(self) -> dict[str, Any]:
        return _read_json(self.folder / "config.json")

    def preprocessor(self) -> dict[str, Any]:
        """How the model expects its audio, or nothing if the checkpoint does not say."""
        for name in _PREPROCESSORS:
            if (path := self.folder / name).is_file() or (self.on_hub and self._fetch(name)):
                settings = _read_json(path)
                return settings.get("feature_extractor", settings)
        return {}

    def settings_files(self) -> dict[str, bytes]:
        """What a folder needs beside the weights to be this model."""
        settings = {"config.json": self.config(), _PREPROCESSORS[0]: self.preprocessor()}
        return {
            name: json.dumps(values | {"_name_or_path": ""}, indent=1).encode()  # it may be a path
            for name, values in settings.items()
            if values
        }

    def files(self) -> list[Path]:
        """Those that make up a model in a folder."""
        return _model_files(self.folder)

    def load(self, model_class: Any, needed: tuple[str, ...], **overrides: Any) -> Any:
        """The network in float32. Every weight whose name starts as in `needed` must be there."""
        model, report = self.load_with_report(model_class, **overrides)
        if absent := sorted(key for key in report["missing_keys"] if key.startswith(needed)):
            raise InputError(
                f"The model {self.name} lacks {len(absent)} of its weights, such as "
                f"{absent[0]}. They would be random, so it cannot be scored."
            )
        return model

    def load_with_report(
        self, model_class: Any, remote_code: bool = False, **overrides: Any
    ) -> tuple[Any, dict[str, Any]]:
        """The network, by default in float32, and which weights were missing or left over."""
        import torch

        self._require_weights()
        if self.on_hub and model_class.__name__.endswith(("Generation", "CausalLM")):
            self._fetch("generation_config.json")
        options: dict[str, Any] = {"dtype": torch.float32, "output_loading_info": True} | overrides
        model, report = self._from_pretrained(model_class, remote_code, **options)
        return model.eval(), report

    def load_front_end(self, remote_code: bool) -> Any:
        from transformers import AutoFeatureExtractor

        return self._from_pretrained(AutoFeatureExtractor, remote_code)

    def load_image_processor(self) -> Any:
        from transformers import AutoImageProcessor

        return self._from_pretrained(AutoImageProcessor, False)

    def load_processor(self, with_audio: bool) -> Any:
        """A tokenizer, or the processor that holds one. transformers knows which files it needs."""
        from transformers import AutoProcessor, AutoTokenizer

        return self._from_pretrained(
            AutoProcessor if with_audio else AutoTokenizer, False, fetches=True
        )

    def _from_pretrained(
        self, kind: Any, remote_code: bool, fetches: bool = False, **options: Any
    ) -> Any:
        from transformers.utils import logging as transformers_logging

        source: Path | str = self.folder
        if (remote_code or fetches) and self.on_hub:  # transformers fetches, at the same revision
            source, options = self.name, options | {"revision": self.revision}
        had_bars = transformers_logging.is_progress_bar_enabled()
        transformers_logging.disable_progress_bar()
        try:
            with quiet():
                return kind.from_pretrained(source, trust_remote_code=remote_code, **options)
        except Exception as error:  # each weights format fails in a way of its own
            raise InputError(f"Cannot load the model {self.name}: {first_line(error)}.") from error
        finally:
            if had_bars:
                transformers_logging.enable_progress_bar()

    def _require_weights(self) -> None:
        found = next((name for name in _WEIGHTS if (self.folder / name).is_file()), None)
        if found is None and self.on_hub:
            found = next(filter(self._fetch, _WEIGHTS), None)
        if found is None:
            cause = (
                "has no weights, or the hub cannot be reached" if self.on_hub else "has no weights"
            )
            raise InputError(f"The model {self.name} {cause}: looked for {', '.join(_WEIGHTS)}.")
        if self.on_hub and found.endswith(".json"):
            for shard in sorted(set(_read_json(self.folder / found)["weight_map"].values())):
                if not self._fetch(shard):
                    raise InputError(f"Cannot download {shard} of the model {self.name}.")

    def _fetch(self, file: str) -> bool:
        try:
            _download(self.name, file, self.revision)
        except InputError:
            return False
        return True


def open_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    """Find a model. From the hub this fetches only its configuration."""
    folder = Path(os.path.expanduser(name))  # noqa: PTH111 - never raises
    if folder.is_dir():
        if not (folder / "config.json").is_file():
            raise InputError(f"The model folder {name} has no config.json.")
        content = hash_of({path.name: hash_file(path) for path in _model_files(folder)})
        return Checkpoint(name, folder, f"sha256:{content}", on_hub=False)
    if name.startswith((".", "/", "~")) or name.count("/") > 1 or "\\" in name:
        raise InputError(f"There is no model folder {name}.")
    snapshot = _download(name, "config.json", revision).parent
    return Checkpoint(name, snapshot, snapshot.name, on_hub=True)


def _model_files(folder: Path) -> list[Path]:
    kinds = (".json", ".safetensors", ".bin", ".py", ".jinja")
    paths = (path for path in sorted(folder.iterdir()) if not is_clutter(path.name))
    return [path for path in paths if path.suffix in kinds and path.name != "training_args.bin"]


def _download(repository: str, file: str, revision: str | None) -> Path:
    with quiet():
        from huggingface_hub import hf_hub_download

        try:
            return Path(
                hf_hub_download(repository, file, revision=revision, tqdm_class=_DownloadBar)
            )
        except Exception as error:  # the client's errors follow whichever HTTP library it uses
            raise InputError(f"Cannot get the model {repository}: {_cause(error)}") from error


class _DownloadBar(Bar):
    """Shows only for a download that takes a while."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options.pop("name", None)  # some versions of the hub client pass one; tqdm takes none
        super().__init__(*args, delay=1, **options)


def _cause(error: BaseException) -> str:
    for link in (error, error.__cause__):
        status = getattr(getattr(link, "response", None), "status_code", None)
        if status in (401, 403, 404):
            return (
                f"it is not a folder, and the Hugging Face hub has no such public model (HTTP "
                f"{status}). Check the spelling, or set HF_TOKEN if it is private."
            )
    if type(error).__name__ == "HFValidationError":
        return "it is neither a folder nor a hub id such as openai/whisper-tiny."
    return (
        f"it is not on this machine, and the Hugging Face hub cannot be reached "
        f"({first_line(error.__cause__ or error)}). Connect once, or name a folder that holds it."
    )


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a JSON object: {first_line(error)}.") from error


@contextmanager
def quiet() -> Iterator[None]:
    """Silence retry logs and lists of unused weights: what matters in them is raised instead."""
    previous = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous)
