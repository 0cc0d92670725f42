"""Features of a video's frames: FID's own Inception, or another backbone."""

import io
from collections.abc import Callable
from functools import cached_property
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tonebench.cache import Cache, hash_file
from tonebench.errors import InputError, require_extra
from tonebench.media import video
from tonebench.models.checkpoint import open_checkpoint, quiet
from tonebench.models.hardware import choose_hardware
from tonebench.models.weights import read_weights, weights_file
from tonebench.wording import first_line

INCEPTION = "inception"

_RULES = 1  # raise this with any change that alters the features
_AT_ONCE = 8
_STANDARD_HASH = "6726825d"  # how the SHA-256 of the standard weights begins, as their name says

_Network = Callable[[list[np.ndarray]], torch.Tensor]


class ImageEncoder:
    """From `inception`, a .pth file of Inception's weights, or a Hugging Face image model."""

    def __init__(self, model: str, frames_per_second: float) -> None:
        self._device, self._rate = choose_hardware().device, frames_per_second
        self._weights: Path | None = None
        if model.casefold() == INCEPTION or model.endswith(".pth"):
            require_extra("faces", "torch_fidelity", "torchvision")
            self._weights = weights_file(model) if model.endswith(".pth") else _standard_weights()
            digest = hash_file(self._weights)
            self.is_standard = not model.endswith(".pth") or digest.startswith(_STANDARD_HASH)
            self.title = INCEPTION if self.is_standard else self._weights.name
            library, revision = "torch-fidelity", f"sha256:{digest}"
            resizer = "bilinear to 299 pixels, as in TensorFlow 1"
        else:
            self._checkpoint, self.is_standard = open_checkpoint(model), False
            self.title, revision = self._checkpoint.title, self._checkpoint.revision
            if not any(
                "size" in name for name in self._checkpoint.preprocessor() if "feat" not in name
            ):
                raise InputError(f"{self.title} is not an image model with a preprocessor.")
            library, resizer = "transformers", "the model's own preprocessor"
        self.recipe = {
            "revision": revision,
            "resizer": resizer,
            "library": f"{library} {version(library)}",
            "frames_per_second": frames_per_second,
            "precision": "float32",
            "rules": [_RULES, video.RULES],
        }

    @torch.inference_mode()
    def features(self, path: str, video_hash: str) -> np.ndarray:
        """A row for each sampled frame."""
        cache = Cache("frames", self.recipe)
        if (stored := cache.get_array(video_hash)) is None:
            frames, parts = video.frames_at(Path(path), self._rate), []
            while batch := list(islice(frames, _AT_ONCE)):
                parts.append(self._network(batch).float().cpu().numpy().copy())
            if not np.isfinite(stored := np.concatenate(parts)).all():
                raise InputError(f"{self.title} gave features that are not numbers.")
            cache.put_array(video_hash, stored)
        return stored

    @cached_property
    def _network(self) -> _Network:
        return self._inception(self._weights) if self._weights else self._other()

    def _inception(self, weights: Path) -> _Network:
        from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

        # The library would unpickle whatever the file holds, so it gets a copy of plain weights.
        torch.save(read_weights(weights), plain := io.BytesIO())
        plain.seek(0)
        try:
            model = FeatureExtractorInceptionV3(INCEPTION, ["2048"], plain).to(self._device)
        except RuntimeError as error:
            raise InputError(f"{weights.name} does not hold torch-fidelity's Inception.") from error

        def one(frame: np.ndarray) -> torch.Tensor:  # a video's size may change as it goes
            return model(torch.from_numpy(frame).permute(2, 0, 1)[None].to(self._device))[0]

        return lambda frames: torch.cat(list(map(one, frames)))

    def _other(self) -> _Network:
        from transformers import AutoModel

        model, report = self._checkpoint.load_with_report(AutoModel)
        if any("pooler" not in name for name in report["missing_keys"]):
            raise InputError(f"{self.title} lacks some of its weights, which would be random.")
        processor, model = self._checkpoint.load_image_processor(), model.to(self._device)

        def run(frames: list[np.ndarray]) -> Any:
            given = processor(frames, return_tensors="pt", input_data_format="channels_last")
            output = model(pixel_values=given.pixel_values.to(self._device))
            pooled = None if report["missing_keys"] else output.get("pooler_output")
            return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)

        return run


def _standard_weights() -> Path:
    """Where torch-fidelity keeps them, so that either fetches them only once."""
    from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3

    path = Path(torch.hub.get_dir(), "checkpoints", URL_INCEPTION_V3.rpartition("/")[2])
    if not path.is_file():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with quiet():
                torch.hub.download_url_to_file(URL_INCEPTION_V3, str(path), progress=False)
        except OSError as error:
            raise InputError(
                f"Cannot download Inception's weights ({first_line(error)}). Connect once, or set "
                f"image_model to a copy of {path.name}."
            ) from error
    return path
