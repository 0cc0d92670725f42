"""Features of a video's frames, from the Inception network that defines FID or another backbone."""

import io
from collections.abc import Callable
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from tonebench.cache import Cache, hash_file
from tonebench.errors import InputError, require_extra
from tonebench.media import video
from tonebench.models.batching import batched
from tonebench.models.checkpoint import find_weights_file, open_checkpoint, read_weights_file
from tonebench.models.hardware import choose_hardware
from tonebench.progress import quiet
from tonebench.wording import first_line

INCEPTION = "inception"

_RULES = 1  # raise this with any change that alters the features
_BATCH_SIZE = 8
_STANDARD_HASH = "6726825d"  # how the SHA-256 of the standard weights begins, as their name says

_EncodeFrames = Callable[[list[np.ndarray]], torch.Tensor]


class ImageEncoder:
    """Turns frames sampled from a video into feature vectors, which are cached.

    `model` is `inception`, a .pth file of Inception's weights, or a Hugging Face image model.
    `is_standard` says whether it has the weights with which FID is published.
    """

    def __init__(self, model: str, frames_per_second: float) -> None:
        self._device = choose_hardware().device
        self._frames_per_second = frames_per_second
        self._inception_weights: Path | None = None
        is_file = model.endswith(".pth")
        if is_file or model.casefold() == INCEPTION:
            require_extra("faces", "torch_fidelity", "torchvision")
            weights = find_weights_file(model) if is_file else _fetch_standard_weights()
            digest = hash_file(weights)
            self._inception_weights = weights
            self.is_standard = not is_file or digest.startswith(_STANDARD_HASH)
            self.title = INCEPTION if self.is_standard else weights.name
            revision = f"sha256:{digest}"
            library = "torch-fidelity"
            resizer = "bilinear to 299 pixels, as in TensorFlow 1"
        else:
            self._checkpoint = open_checkpoint(model)
            self.is_standard = False
            self.title = self._checkpoint.title
            # An audio model's preprocessor has a size too: its feature_size.
            settings = self._checkpoint.preprocessor()
            if not any("size" in name and "feat" not in name for name in settings):
                raise InputError(f"{self.title} is not an image model with a preprocessor.")
            revision = self._checkpoint.revision
            library = "transformers"
            resizer = "the model's own preprocessor"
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
        """Return a row of features for each sampled frame of a video."""
        cache = Cache("frames", self.recipe)
        stored = cache.get_array(video_hash)
        if stored is not None:
            return stored
        frames = video.frames_at(Path(path), self._frames_per_second)
        parts = [
            self._encode(batch).float().cpu().numpy().copy()
            for batch in batched(frames, _BATCH_SIZE)
        ]
        features = np.concatenate(parts)
        if not np.isfinite(features).all():
            raise InputError(f"{self.title} gave features that are not numbers.")
        cache.put_array(video_hash, features)
        return features

    @cached_property
    def _encode(self) -> _EncodeFrames:
        if self._inception_weights:
            return self._load_inception(self._inception_weights)
        return self._load_hugging_face_model()

    def _load_inception(self, weights: Path) -> _EncodeFrames:
        from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

        # The library would unpickle whatever the file holds, so it gets a copy of plain weights.
        safe_copy = io.BytesIO()
        torch.save(read_weights_file(weights), safe_copy)
        safe_copy.seek(0)
        try:
            model = FeatureExtractorInceptionV3(INCEPTION, ["2048"], safe_copy).to(self._device)
        except RuntimeError as error:
            raise InputError(f"{weights.name} does not hold torch-fidelity's Inception.") from error

        def encode(frames: list[np.ndarray]) -> torch.Tensor:
            rows = []
            for frame in frames:  # one at a time, since a video's size may change as it goes
                pixels = torch.from_numpy(frame).permute(2, 0, 1)[None].to(self._device)
                rows.append(model(pixels)[0])
            return torch.cat(rows)

        return encode

    def _load_hugging_face_model(self) -> _EncodeFrames:
        """Load a model whose features are its pooled output, or else its first token."""
        from transformers import AutoModel

        model, report = self._checkpoint.load_with_report(AutoModel)
        if any("pooler" not in name for name in report["missing_keys"]):
            raise InputError(f"{self.title} lacks some of its weights, which would be random.")
        has_random_pooler = bool(report["missing_keys"])
        processor = self._checkpoint.load_image_processor()
        model = model.to(self._device)

        def encode(frames: list[np.ndarray]) -> torch.Tensor:
            inputs = processor(frames, return_tensors="pt", input_data_format="channels_last")
            output = model(pixel_values=inputs.pixel_values.to(self._device))
            if has_random_pooler or output.get("pooler_output") is None:
                return output.last_hidden_state[:, 0]
            return output.pooler_output.flatten(1)

        return encode


def _fetch_standard_weights() -> Path:
    """Find Inception's weights where torch-fidelity keeps them, so that they are fetched once."""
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
