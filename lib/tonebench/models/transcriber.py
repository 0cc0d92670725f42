"""Whisper's transcripts, cached by sound."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import torch

from tonebench.cache import Cache, hash_of
from tonebench.corpora.copies import samples_of
from tonebench.engine.hardware import choose_hardware
from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.checkpoint import open_checkpoint, quiet
from tonebench.progress import Bar

_RULES = 1  # raise this with any change that alters a transcript
_AT_ONCE, _WINDOW_SECONDS = 8, 30
_QUIETEST_PEAK = 10 ** (-60 / 20)  # Whisper invents words for anything quieter
_TOKENS_A_SECOND = 12  # well above speech; it ends a loop of repeated words


class Transcriber:
    def __init__(self, model: str) -> None:
        self._checkpoint, self._hardware = open_checkpoint(model), choose_hardware()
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

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import WhisperForConditionalGeneration

        model = self._checkpoint.load(WhisperForConditionalGeneration, needed=("model.",))
        return model.to(self._hardware.device), self._checkpoint.load_processor(with_audio=True)

    def transcripts(self, clips: pd.DataFrame) -> list[str]:
        """In a clip's `language` if Whisper knows it, else in the one that it detects."""
        cache, rows = Cache("transcripts", self.recipe), list(clips.itertuples())
        keys = [hash_of([clip.audio_hash, _language(clip)]) for clip in rows]
        known = {key: cache.get_json(key) for key in keys}
        todo = {key: clip for key, clip in zip(keys, rows, strict=True) if known[key] is None}
        with Bar(total=len(todo), desc="Transcribing", delay=1) as bar:
            for batch in _batches(todo):
                for key, text in zip(
                    batch, self._transcribe([todo[k] for k in batch]), strict=True
                ):
                    cache.put_json(key, text)
                    known[key] = text
                bar.update(len(batch))
        return [known[key] for key in keys]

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
            options |= {"task": "transcribe", "language": _language(clips[0])}
        with torch.no_grad(), self._hardware.autocast(), quiet():
            tokens = model.generate(**inputs.to(self._hardware.device), **options)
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


def _language(clip: Any) -> str | None:
    from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

    name = str(getattr(clip, "language", "")).casefold()
    return name if name in LANGUAGES else TO_LANGUAGE_CODE.get(name)


def _most_tokens(clip: Any) -> int:
    """In steps of five seconds, so that clips can share a batch and none depends on the others."""
    return 40 + 5 * _TOKENS_A_SECOND * int(np.ceil(min(clip.duration, _WINDOW_SECONDS) / 5))


def _batches(clips: dict[str, Any]) -> Iterator[list[str]]:
    alike: dict[tuple[Any, ...], list[str]] = {}
    for key, clip in clips.items():
        alone = key if clip.duration > _WINDOW_SECONDS else None
        alike.setdefault((_language(clip), _most_tokens(clip), alone), []).append(key)
    for keys in alike.values():
        yield from (keys[start : start + _AT_ONCE] for start in range(0, len(keys), _AT_ONCE))
