"""Whisper's transcripts, cached by the content of the audio."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from tonebench.cache import Cache, hash_of
from tonebench.corpora.corpus import Clip, samples_of
from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.batching import batched
from tonebench.models.checkpoint import Checkpoint, open_checkpoint
from tonebench.models.cluster import map_batches
from tonebench.models.graph import Graph
from tonebench.models.hardware import choose_worker_hardware, run_with_oom_retry
from tonebench.models.int8 import INT8_RECIPE, supports_int8
from tonebench.models.languages import whisper_code
from tonebench.models.log_mel import SAMPLES_PER_FRAME
from tonebench.models.whisper_graph import add_whisper_encoder
from tonebench.progress import Bar, quiet
from tonebench.records import Finding
from tonebench.wording import count, listing

if TYPE_CHECKING:
    from transformers import WhisperForConditionalGeneration, WhisperProcessor
    from transformers.modeling_outputs import BaseModelOutput

_RULES = 1  # raise this with any change that alters a transcript
_BATCH_SIZE = 8
_WINDOW_SECONDS = 30
_MIN_PEAK = 10 ** (-60 / 20)  # Whisper invents words for anything quieter
_MAX_TOKENS_PER_SECOND = 12  # well above speech; it ends a loop of repeated words
_FULL_PADDING_FRAMES = 150  # in int8, this much of the padding after the speech is all computed
_PADDING_STRIDE = 6  # and of the rest, one frame in this many
# The size of a model's vocabulary tells which languages it has a token for.
_ENGLISH_ONLY_VOCABULARY = 51_864
_VOCABULARY_WITHOUT_CANTONESE = 51_865


class Transcriber:
    """Transcribes clips with a Whisper model, by greedy decoding."""

    def __init__(self, model: str) -> None:
        self._checkpoint = open_checkpoint(model)
        self._hardware = choose_worker_hardware()
        config = self._checkpoint.config()
        family = config.get("model_type")
        if family != "whisper":
            raise InputError(
                f"{model} is a model of type {family!r}, and transcripts need Whisper."
            )
        self.title = self._checkpoint.title
        self._vocabulary = config.get("vocab_size")
        self._is_int8 = self._hardware.int8 and supports_int8(config)
        self.recipe = {
            "revision": self._checkpoint.revision,
            "device": self._hardware.kind,
            "precision": self._hardware.precision,
            "transformers": version("transformers"),
            "rules": _RULES,
        }
        if self._is_int8:
            self.recipe |= INT8_RECIPE
            self.recipe["padding"] = "thinned"

    @cached_property
    def _model(self) -> WhisperForConditionalGeneration:
        from transformers import WhisperForConditionalGeneration

        model = self._checkpoint.load(WhisperForConditionalGeneration, needed=("model.",))
        return model.to(self._hardware.device)

    @cached_property
    def _processor(self) -> WhisperProcessor:
        return self._checkpoint.load_processor(with_audio=True)

    @cached_property
    def _int8_encoder(self) -> _Int8WhisperEncoder:
        return _Int8WhisperEncoder(self._checkpoint)

    def start(self) -> Executor:
        """Return the one thread that batches run on."""
        return ThreadPoolExecutor(1)

    def transcripts(self, clips: pd.DataFrame) -> list[str]:
        """Transcribe each clip in its `language` if Whisper knows it, else in the one detected."""
        cache = Cache("transcripts", self.recipe)
        rows = list(clips.itertuples())
        keys = [_cache_key(clip) for clip in rows]
        texts = {key: cache.get_json(key) for key in keys}
        pending = {key: clip for key, clip in zip(keys, rows, strict=True) if texts[key] is None}
        batches = _batches(pending)
        with Bar(total=len(pending), desc="Transcribing", delay=1) as bar:
            for batch, batch_texts in map_batches(self, Transcriber._transcribe_batch, batches):
                for clip, text in zip(batch, batch_texts, strict=True):
                    key = _cache_key(clip)
                    cache.put_json(key, text)
                    texts[key] = text
                bar.update(len(batch))
        return [texts[key] for key in keys]

    def findings(self, clips: pd.DataFrame, corpus: str) -> list[Finding]:
        """Warn of the clips whose `language` the model cannot be told, if there are any."""
        named = [clip for clip in clips.itertuples() if _language_name(clip)]
        unknown = [clip for clip in named if not self._knows(language_of(clip))]
        if not unknown:
            return []
        names = listing(sorted({repr(_language_name(clip)) for clip in unknown}))
        is_english_only = self._vocabulary == _ENGLISH_ONLY_VOCABULARY
        instead = "English" if is_english_only else "whichever language it detected"
        message = (
            f"{self.title} does not know the language of {count(len(unknown), 'clip')} ({names}), "
            f"and transcribed that speech as {instead}. Check the spelling and the model before "
            "you trust scores of those words."
        )
        ids = tuple(clip.id for clip in unknown)
        return [Finding("unknown_language", "warning", corpus, message, ids)]

    def _knows(self, code: str | None) -> bool:
        if self._vocabulary == _ENGLISH_ONLY_VOCABULARY:
            return code == "en"
        if self._vocabulary == _VOCABULARY_WITHOUT_CANTONESE and code == "yue":
            return False
        return code is not None

    def _transcribe_batch(self, batch: list[Clip]) -> list[str]:
        return run_with_oom_retry(self._transcribe, batch)

    def _transcribe(self, clips: list[Clip]) -> list[str]:
        """Transcribe clips that `_batches` put together. A silent clip's transcript is empty."""
        audio = [samples_of(clip) for clip in clips]
        audible = [n for n, samples in enumerate(audio) if np.abs(samples).max() >= _MIN_PEAK]
        transcripts = [""] * len(clips)
        if audible:
            language = language_of(clips[0])
            texts = self._decode(
                [audio[position] for position in audible],
                language=language if self._knows(language) else None,
                max_tokens=_max_tokens(clips[0]),
                is_long=clips[0].duration > _WINDOW_SECONDS,
            )
            for position, text in zip(audible, texts, strict=True):
                transcripts[position] = text.strip()
        return transcripts

    def _decode(
        self, audio: list[np.ndarray], language: str | None, max_tokens: int, is_long: bool
    ) -> list[str]:
        """Run Whisper on a batch of sounds. One that `is_long` takes several windows."""
        model = self._model
        inputs = self._processor(
            audio,
            sampling_rate=SAMPLE_RATE,
            return_tensors="pt",
            return_attention_mask=True,
            truncation=not is_long,
            padding="longest" if is_long else "max_length",
        )
        options: dict[str, object] = {
            "return_timestamps": is_long,
            "do_sample": False,
            "num_beams": 1,
            "max_new_tokens": max_tokens,
        }
        if getattr(model.generation_config, "is_multilingual", False):
            options |= {"task": "transcribe", "language": language}
        if self._is_int8 and not is_long:  # a long clip's windows depend on what is decoded
            inputs = {"encoder_outputs": self._encode_in_int8(inputs.input_features, audio)}
        else:
            inputs = inputs.to(self._hardware.device)
        with torch.no_grad(), self._hardware.autocast(), quiet():
            tokens = model.generate(**inputs, **options)
        return self._processor.batch_decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def _encode_in_int8(self, mels: torch.Tensor, audio: list[np.ndarray]) -> BaseModelOutput:
        from transformers.modeling_outputs import BaseModelOutput

        lengths = [len(samples) for samples in audio]
        with self._hardware.thread_pool(one_per_core=True) as threads:
            hidden = np.stack(list(threads.map(self._int8_encoder, mels.numpy(), lengths)))
        return BaseModelOutput(torch.from_numpy(hidden))


class _Int8WhisperEncoder:
    """Gives the encoder's output for all 30 s, in int8, from the speech and some of the padding.

    The decoder needs the padding, but its frames are nearly alike. So one in six stands for its
    neighbours: it has their weight in attention, and is repeated in the output.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._n_frames = checkpoint.config().get("max_source_positions", 1500)
        graph = Graph()
        kept_frames = graph.add_input("kept", np.int64)
        attention_bias = graph.add_input("bias", np.float32)
        hidden_states = add_whisper_encoder(
            graph, checkpoint, kept_frames=kept_frames, attention_bias=attention_bias
        )
        self._session = graph.session([hidden_states[-1]])

    def __call__(self, mel: np.ndarray, n_samples: int) -> np.ndarray:
        n_full = min(self._n_frames, n_samples // SAMPLES_PER_FRAME + _FULL_PADDING_FRAMES)
        # These are counted back from the end, so that the last frame is always one of them.
        sampled = np.arange(self._n_frames - 1, n_full - 1, -_PADDING_STRIDE)[::-1]
        kept = np.append(np.arange(n_full), sampled)
        repeats = np.diff(kept, prepend=-1)
        bias = np.tile(np.log(repeats, dtype=np.float32), (1, 1, len(kept), 1))
        [hidden] = self._session.run(None, {Graph.INPUT: mel[None], "kept": kept, "bias": bias})
        return np.repeat(hidden[0], repeats, axis=0)


def language_of(clip: Clip) -> str | None:
    """Return Whisper's code for a clip's `language`, or None if it has none that Whisper knows."""
    name = _language_name(clip)
    return whisper_code(name) if name else None


def _language_name(clip: Clip) -> str:
    language = getattr(clip, "language", None)
    return "" if pd.isna(language) else str(language).strip()


def _cache_key(clip: Clip) -> str:
    return hash_of([clip.audio_hash, language_of(clip)])


def _max_tokens(clip: Clip) -> int:
    """Return the limit on the tokens of a clip's transcript, for each window.

    It rises in steps of five seconds, so that clips can share a batch and none depends on another.
    """
    seconds = 5 * math.ceil(min(clip.duration, _WINDOW_SECONDS) / 5)
    return 40 + _MAX_TOKENS_PER_SECOND * seconds


def _batches(clips_by_key: Mapping[str, Clip]) -> list[list[Clip]]:
    """Batch clips that share a language and a limit on tokens. A long clip goes alone."""
    groups = defaultdict(list)
    for key, clip in clips_by_key.items():
        long_clip_key = key if clip.duration > _WINDOW_SECONDS else None
        groups[language_of(clip), _max_tokens(clip), long_clip_key].append(clip)
    return [batch for group in groups.values() for batch in batched(group, _BATCH_SIZE)]
