"""emotion2vec+ and SenseVoice, built from FunASR's classes.

FunASR's `AutoModel` is not used. It leaves a missing or misshapen weight random, reseeds every
random generator, sets the number of threads, and can check for updates and install packages.
"""

import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from tonebench.errors import InputError, require_extra
from tonebench.models.audio_model import AudioModel
from tonebench.models.checkpoint import CONFIG_FILES, Checkpoint, Config, read_torch_file
from tonebench.models.weights import FUNCTION_ADVICE, load_all

_RULES = 1  # raise this with any change that alters the outputs
_UNKNOWN = "unknown"  # the class of a clip in which either model hears none of its emotions
_WRAPPERS = ("state_dict", "model_state_dict", "model")  # what a file may keep the weights under
_PREFIXES = ("module.", "d2v_model.")  # what training put before the weights' names

# emotion2vec's layers, as in [(512, 10, 5)] + [(512, 3, 2)] * 4. FunASR evaluates it as Python.
_LAYER_LIST = re.compile(r"[\d\s\[\](),+*]+")
_UNUSED_TOKEN = "unuse"

_SENSEVOICE_TAGS = {
    "<|HAPPY|>": "happy",
    "<|SAD|>": "sad",
    "<|ANGRY|>": "angry",
    "<|NEUTRAL|>": "neutral",
    "<|FEARFUL|>": "fearful",
    "<|DISGUSTED|>": "disgusted",
    "<|SURPRISED|>": "surprised",
    "<|OTHER|>": "other",
    "<|EMO_UNKNOWN|>": _UNKNOWN,
}
# SenseVoice puts four learnt queries before the speech. At those places it answers with the
# language, the emotion, the kind of sound and the style of the transcript.
_EMOTION_AND_EVENT_QUERIES = (1, 2)
_EMOTION_FRAME = 1


def open_funasr_model(checkpoint: Checkpoint) -> AudioModel:
    """Open emotion2vec+ or SenseVoice, and refuse any other of FunASR's models."""
    require_extra("funasr", "funasr")
    from omegaconf import OmegaConf

    with checkpoint.loading():
        settings = OmegaConf.load(checkpoint.path(CONFIG_FILES["funasr"]))
        config = dict(OmegaConf.to_container(settings, resolve=False))
    if config.get("model") == "Emotion2vec":
        return _Emotion2vec(checkpoint, config)
    if config.get("model") == "SenseVoiceSmall":
        return _SenseVoice(checkpoint, config)
    raise InputError(
        f"The config.yaml of {checkpoint.name} names the model {config.get('model')!r:.60}, and "
        f"not FunASR's Emotion2vec or SenseVoiceSmall. {FUNCTION_ADVICE}"
    )


class _FunasrModel(AudioModel):
    def __init__(self, checkpoint: Checkpoint, config: Config, labels: list[str]) -> None:
        super().__init__(checkpoint, labels, mixed_precision=False)
        self._config = config
        self.recipe |= {"funasr": version("funasr"), "rules": _RULES}

    def _load_weights(self, network: torch.nn.Module, may_be_missing: tuple[str, ...] = ()) -> None:
        """Load every weight of the network. The file also holds what only training needs."""
        path = _listed_file(self.checkpoint, "init_param", "model.pt")
        saved = read_torch_file(path)
        for wrapper in _WRAPPERS:
            if isinstance(saved, Mapping):
                saved = saved.get(wrapper, saved)
        if not isinstance(saved, Mapping):
            raise InputError(f"{path.name} is not a mapping from names to weights.")
        weights = {}
        for name in network.state_dict():
            for prefix in ("", *_PREFIXES):
                if isinstance(tensor := saved.get(prefix + name), torch.Tensor):
                    weights[name] = tensor
        load_all(network, weights, self.checkpoint, may_be_missing)
        self._network: Any = network.to(self.hardware.device)  # FunASR's classes have no types


class _Emotion2vec(_FunasrModel):
    """emotion2vec+: a linear layer on the mean of the encoder's last layer."""

    def __init__(self, checkpoint: Checkpoint, config: Config) -> None:
        if not checkpoint.has("tokens.txt"):
            raise InputError(
                f"Found no tokens.txt for {checkpoint.name}, so it seems to be emotion2vec's "
                "encoder alone. The classifiers are named emotion2vec_plus."
            )
        text = checkpoint.path("tokens.txt").read_text(encoding="utf-8", errors="replace")
        self._tokens = [line.rstrip() for line in text.splitlines()]
        used = [token for token in self._tokens if not token.startswith(_UNUSED_TOKEN)]
        # A token has the class's name in Chinese, a slash, and its name in English.
        labels = [_UNKNOWN if token == "<unk>" else token.rpartition("/")[2] for token in used]
        super().__init__(checkpoint, config, labels)

    def load(self) -> None:
        with self.checkpoint.loading():
            settings = self._config["model_conf"]
            layers = settings["modalities"]["audio"]["feature_encoder_spec"]
            if not _LAYER_LIST.fullmatch(layers):
                raise InputError(
                    f"The feature_encoder_spec of {self.checkpoint.name} is not a list of numbers. "
                    "FunASR would run it as code."
                )
            from funasr.models.emotion2vec.model import Emotion2vec

            network = Emotion2vec(model_conf=settings, vocab_size=len(self._tokens))
        # Only pretraining uses the decoder, and the published files lack it.
        self._load_weights(network, may_be_missing=("AUDIO.decoder.",))

    def run(self, window: np.ndarray) -> torch.Tensor:
        [result], _ = self._network.inference(
            [torch.tensor(window, dtype=torch.float32)],
            key=["window"],
            tokenizer=SimpleNamespace(token_list=self._tokens),
            device=self.hardware.device,
            extract_embedding=False,
        )
        return torch.tensor(result["scores"])


class _SenseVoice(_FunasrModel):
    """SenseVoice Small: a recogniser that writes an emotion's tag before the transcript."""

    def __init__(self, checkpoint: Checkpoint, config: Config) -> None:
        from sentencepiece import SentencePieceProcessor

        default = "chn_jpn_yue_eng_ko_spectok.bpe.model"
        path = _listed_file(checkpoint, "tokenizer_conf.bpemodel", default)
        with checkpoint.loading():
            vocabulary = SentencePieceProcessor(model_file=str(path))
        ids = {label: vocabulary.piece_to_id(tag) for tag, label in _SENSEVOICE_TAGS.items()}
        ids = {label: number for label, number in ids.items() if number != vocabulary.unk_id()}
        if not ids:
            raise InputError(f"The vocabulary of {checkpoint.name} has no emotion's tag.")
        super().__init__(checkpoint, config, list(ids))
        self._tag_ids = list(ids.values())
        self._vocabulary_size = vocabulary.get_piece_size()

    def load(self) -> None:
        statistics = _listed_file(self.checkpoint, "frontend_conf.cmvn_file", "am.mvn")
        with self.checkpoint.loading():
            from funasr.frontends.wav_frontend import WavFrontend
            from funasr.models.sense_voice.model import SenseVoiceSmall

            # Its default dither would give a clip other probabilities each time.
            settings = self._config["frontend_conf"] | {"cmvn_file": str(statistics), "dither": 0}
            self._frontend = WavFrontend(**settings)
            network = SenseVoiceSmall(
                encoder=self._config["encoder"],
                encoder_conf=self._config["encoder_conf"],
                input_size=self._frontend.output_size(),
                vocab_size=self._vocabulary_size,
                **self._config["model_conf"],
            )
        self._load_weights(network)
        self.sample_rate = self._frontend.fs

    def run(self, window: np.ndarray) -> torch.Tensor:
        """Return the probabilities of the tags alone, of which FunASR gives only the likeliest."""
        network = self._network
        device = self.hardware.device
        samples = torch.tensor(window[None], dtype=torch.float32)
        features, lengths = self._frontend(samples, [len(window)])
        language = network.lid_dict["auto"]
        style = network.textnorm_dict["woitn"]
        queries = torch.tensor([[language, *_EMOTION_AND_EVENT_QUERIES, style]], device=device)
        inputs = torch.cat([network.embed(queries), features.to(device)], dim=1)
        frames, _ = network.encoder(inputs, lengths.to(device) + queries.shape[1])
        logits = network.ctc.ctc_lo(frames[0, _EMOTION_FRAME])
        return logits[self._tag_ids].softmax(dim=0)


def _listed_file(checkpoint: Checkpoint, setting: str, default: str) -> Path:
    """Return the file that configuration.json gives for a setting, whose parts are dotted."""
    listed: object = None
    if checkpoint.has("configuration.json"):
        listed = checkpoint.config("configuration.json").get("file_path_metas")
    for part in setting.split("."):
        listed = listed.get(part) if isinstance(listed, dict) else None
    return checkpoint.path(listed if isinstance(listed, str) else default)
