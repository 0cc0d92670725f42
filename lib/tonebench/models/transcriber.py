"""Whisper's transcripts, cached by sound."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import torch

from tonebench.cache import Cache, hash_of
from tonebench.corpora.corpus import samples_of
from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.checkpoint import open_checkpoint, quiet
from tonebench.models.cluster import each_batch
from tonebench.models.graph import INT8, can_hold
from tonebench.models.hardware import in_halves, workers_hardware
from tonebench.models.whisper import ThinlyPadded
from tonebench.progress import Bar

_RULES = 1  # raise this with any change that alters a transcript
_AT_ONCE, _WINDOW_SECONDS = 8, 30
_QUIETEST_PEAK = 10 ** (-60 / 20)  # Whisper invents words for anything quieter
_TOKENS_A_SECOND = 12  # well above speech; it ends a loop of repeated words


class Transcriber:
    def __init__(self, model: str) -> None:
        self._checkpoint, self._hardware = open_checkpoint(model), workers_hardware()
        if (family := self._checkpoint.config().get("model_type")) != "whisper":
            raise InputError(
                f"{model} is a model of type {family!r}, and transcripts need Whisper."
            )
        self.title = self._checkpoint.title
        self.recipe = {
            "revision": self._checkpoint.revision,
            "device": self._hardware.kind,
            "precision": self._hardware.precision,
            "transformers": version("transformers"),
            "rules": _RULES,
        }
        self._is_int8 = self._hardware.int8 and can_hold(self._checkpoint.config())
        self.recipe |= INT8 | {"padding": "thinned"} if self._is_int8 else {}

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import WhisperForConditionalGeneration

        model = self._checkpoint.load(WhisperForConditionalGeneration, needed=("model.",))
        return model.to(self._hardware.device), self._checkpoint.load_processor(with_audio=True)

    @cached_property
    def _quantised(self) -> ThinlyPadded:
        return ThinlyPadded(self._loaded[0].model.encoder)

    def start(self) -> Executor:
        return ThreadPoolExecutor(1)

    def transcripts(self, clips: pd.DataFrame) -> list[str]:
        """In a clip's `language` if Whisper knows it, else in the one that it detects."""
        cache, rows = Cache("transcripts", self.recipe), list(clips.itertuples())
        keys = [hash_of([clip.audio_hash, language_of(clip)]) for clip in rows]
        known = {key: cache.get_json(key) for key in keys}
        todo = {key: clip for key, clip in zip(keys, rows, strict=True) if known[key] is None}
        with Bar(total=len(todo), desc="Transcribing", delay=1) as bar:
            for batch, texts in each_batch(self, Transcriber._heard, list(_batches(todo))):
                for (key, _), text in zip(batch, texts, strict=True):
                    cache.put_json(key, text)
                    known[key] = text
                bar.update(len(batch))
        return [known[key] for key in keys]

    def _heard(self, batch: list[tuple[str, Any]]) -> list[str]:
        return in_halves(self._transcribe, [clip for _, clip in batch])

    def _encoded(self, spectrograms: torch.Tensor, samples: list[int]) -> dict[str, Any]:
        from transformers.modeling_outputs import BaseModelOutput

        with self._hardware.workers(one_a_core=True) as threads:
            hidden = np.stack(list(threads.map(self._quantised, spectrograms.numpy(), samples)))
        return {"encoder_outputs": BaseModelOutput(torch.from_numpy(hidden))}

    def _transcribe(self, clips: Sequence[Any]) -> list[str]:
        audio = list(map(samples_of, clips))
        heard = [n for n, clip in enumerate(audio) if np.abs(clip).max() >= _QUIETEST_PEAK]
        if not heard:
            return [""] * len(clips)
        (model, processor), is_long = self._loaded, clips[0].duration > _WINDOW_SECONDS
        inputs = processor(
            [audio[n] for n in heard],
            sampling_rate=SAMPLE_RATE,
            return_tensors="pt",
            return_attention_mask=True,
            truncation=not is_long,
            padding="longest" if is_long else "max_length",
        )
        options: dict[str, Any] = {"return_timestamps": is_long, "do_sample": False, "num_beams": 1}
        options["max_new_tokens"] = _most_tokens(clips[0])
        if getattr(model.generation_config, "is_multilingual", False):
            options |= {"task": "transcribe", "language": language_of(clips[0])}
        if self._is_int8 and not is_long:  # a long clip's windows depend on what is decoded
            inputs = self._encoded(inputs.input_features, [len(audio[n]) for n in heard])
        else:
            inputs = inputs.to(self._hardware.device)
        with torch.no_grad(), self._hardware.autocast(), quiet():
            tokens = model.generate(**inputs, **options)
        texts = dict(
            zip(
                heard,
                processor.batch_decode(
                    tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
                ),
                strict=True,
            )
        )
        return [texts.get(number, "").strip() for number in range(len(clips))]


def language_of(clip: Any) -> str | None:
    from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

    name = str(getattr(clip, "language", "")).casefold()
    return name if name in LANGUAGES else TO_LANGUAGE_CODE.get(name)


def _most_tokens(clip: Any) -> int:
    """In steps of five seconds, so that clips can share a batch and none depends on the others."""
    return 40 + 5 * _TOKENS_A_SECOND * int(np.ceil(min(clip.duration, _WINDOW_SECONDS) / 5))


def _batches(clips: dict[str, Any]) -> Iterator[list[tuple[str, Any]]]:
    alike: dict[tuple[Any, ...], list[tuple[str, Any]]] = {}
    for key, clip in clips.items():
        alone = key if clip.duration > _WINDOW_SECONDS else None
        alike.setdefault((language_of(clip), _most_tokens(clip), alone), []).append((key, clip))
    for own in alike.values():
        yield from (own[start : start + _AT_ONCE] for start in range(0, len(own), _AT_ONCE))
