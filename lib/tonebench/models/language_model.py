"""A text or speech language model in transformers: greedy replies, and an answer's likelihood."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from tonebench.errors import InputError, require_extra
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.chat import Chat, Keep, Reply, Request
from tonebench.models.checkpoint import open_checkpoint
from tonebench.models.cluster import each_batch
from tonebench.models.hardware import choose_hardware, in_halves, workers_hardware
from tonebench.wording import count, listing

_RULES = 1  # raise this with any change that alters a reply
_SHORTEST_SAMPLES = SAMPLE_RATE // 4  # Qwen2-Audio fails on a clip of under two audio tokens


class _Family(NamedTuple):
    model_class: str
    needs: tuple[str, ...] = ()


SPEECH_FAMILIES = {
    "qwen2_audio": _Family("Qwen2AudioForConditionalGeneration"),
    "audioflamingo3": _Family("AudioFlamingo3ForConditionalGeneration"),
    # The whole Omni model would also speak, and ignores the limit on tokens.
    "qwen2_5_omni": _Family("Qwen2_5OmniThinkerForConditionalGeneration", ("torchvision",)),
    "qwen2_5_omni_thinker": _Family("Qwen2_5OmniThinkerForConditionalGeneration", ("torchvision",)),
    "voxtral": _Family("VoxtralForConditionalGeneration", ("mistral_common",)),
}


class LanguageModel:
    def __init__(
        self, model: str, hears: bool, revision: str | None = None, spreads: bool = False
    ) -> None:
        """One that `spreads` may run on Dask's workers, and so is never changed here."""
        self.spreads = spreads
        self.checkpoint, self._hears = open_checkpoint(model, revision), hears
        self.family = str(self.checkpoint.config().get("model_type"))
        if hears != (self.family in SPEECH_FAMILIES):
            advice = (
                f"llm: runs {listing(SPEECH_FAMILIES)}. For a text model, use cascade:{model}"
                if hears
                else f"This needs a text model. A recogniser that hears audio is llm:{model}"
            )
            raise InputError(f"{model} is a model of type {self.family!r}. {advice}.")
        self._kind = SPEECH_FAMILIES.get(self.family, _Family("AutoModelForCausalLM"))
        require_extra("llm", *self._kind.needs)
        self.hardware = workers_hardware() if spreads else choose_hardware()
        self._dtype = self.hardware.language_dtype
        self.recipe = {
            "family": self.family,
            "revision": self.checkpoint.revision,
            "device": self.hardware.kind,
            "precision": str(self._dtype).removeprefix("torch."),
            "transformers": version("transformers"),
            "rules": _RULES,
        }

    @cached_property
    def _processor(self) -> Any:
        processor = self.checkpoint.load_processor(with_audio=self._hears)
        tokenizer = getattr(processor, "tokenizer", processor)
        if self.family != "voxtral" and not processor.chat_template:
            raise InputError(f"{self.checkpoint.name} has no chat template. Use an instruct model.")
        tokenizer.padding_side = "left"
        if tokenizer.pad_token_id is None:
            tokenizer.pad_token = tokenizer.eos_token
        return processor

    @property
    def _tokenizer(self) -> Any:
        return getattr(self._processor, "tokenizer", self._processor)

    @property
    def longest_seconds(self) -> float:
        """Its processor silently drops the rest of a longer clip."""
        if not self._hears or self.family == "voxtral":
            return np.inf
        window = self.checkpoint.preprocessor().get("chunk_length", 30)
        return float(600 if self.family == "audioflamingo3" else window)

    @cached_property
    def network(self) -> Any:
        import transformers

        model_class = getattr(transformers, self._kind.model_class)
        model, report = self.checkpoint.load_with_report(model_class, dtype=self._dtype)
        if absent := sorted(report["missing_keys"]):
            raise InputError(
                f"{self.checkpoint.name} lacks {count(len(absent), 'tensor')} of weights "
                f"({listing(absent, limit=2)}). They would be random, so it cannot be scored."
            )
        return model.to(self.hardware.device)

    def start(self) -> Executor:
        return ThreadPoolExecutor(1)

    def replies(self, requests: list[Request]) -> list[Reply]:
        return in_halves(self.likelihoods if requests[0].choices else self.generate, requests)

    def _inputs(self, requests: Sequence[Request]) -> dict[str, Any]:
        processor, options = self._processor, {"padding": True, "return_tensors": "pt"}
        if not self._hears:
            chats = [[{"role": "user", "content": request.text}] for request in requests]
            inputs = processor.apply_chat_template(
                chats, add_generation_prompt=True, return_dict=True, **options
            )
            return {n: inputs[n].to(self.hardware.device) for n in ("input_ids", "attention_mask")}
        audio = [request.audio() for request in requests if request.audio]
        audio = [np.pad(clip, (0, max(0, _SHORTEST_SAMPLES - len(clip)))) for clip in audio]
        with tempfile.TemporaryDirectory() as folder:
            paths = [str(Path(folder, f"{number}.wav")) for number in range(len(audio))]
            turns = [
                [
                    {
                        "role": "user",
                        "content": [
                            {"type": "audio", "path": path},
                            {"type": "text", "text": r.text},
                        ],
                    }
                ]
                for r, path in zip(requests, paths, strict=True)
            ]
            if self.family == "voxtral":  # its tokenizer takes only files
                for path, clip in zip(paths, audio, strict=True):
                    soundfile.write(path, clip, SAMPLE_RATE, "FLOAT")
                inputs = processor.apply_chat_template(turns)
            else:
                texts = processor.apply_chat_template(
                    turns, add_generation_prompt=True, tokenize=False
                )
                inputs = processor(
                    text=texts,
                    audio=audio,
                    text_kwargs=options,
                    audio_kwargs=options | {"sampling_rate": SAMPLE_RATE, "padding": "max_length"},
                )
        return dict(inputs.to(self.hardware.device, dtype=self._dtype))

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """The requests share one limit on tokens."""
        inputs, known = self._inputs(requests), self.network.generation_config.eos_token_id
        ends = {self._tokenizer.eos_token_id, *(known if isinstance(known, list) else [known])} - {
            None
        }
        with torch.no_grad(), self.hardware.autocast(self._dtype):
            output = self.network.generate(
                **inputs,
                max_new_tokens=requests[0].max_tokens,
                do_sample=False,
                num_beams=1,
                repetition_penalty=1.0,
                eos_token_id=sorted(ends),
                pad_token_id=self._tokenizer.pad_token_id,
            )
        replies = []
        for tokens in output[:, inputs["input_ids"].shape[1] :].tolist():
            end = next((place for place, token in enumerate(tokens) if token in ends), None)
            text = self._tokenizer.decode(tokens[:end], skip_special_tokens=True)
            replies.append(Reply(text, cut_off=end is None))
        return replies

    def graded(
        self, requests: Sequence[Request], answers: Sequence[str]
    ) -> list[tuple[torch.Tensor, bool]]:
        """The loss on each answer's tokens and end, and whether greedy decoding gives it."""
        inputs, device, tokenizer = self._inputs(requests), self.hardware.device, self._tokenizer
        targets = [
            torch.tensor(
                [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id],
                device=device,
            )
            for text in answers
        ]
        prompts = [
            ids[own.bool()]
            for ids, own in zip(inputs["input_ids"], inputs["attention_mask"], strict=True)
        ]
        rows = [
            torch.cat([prompt, target[:-1]])
            for prompt, target in zip(prompts, targets, strict=True)
        ]
        ids = pad_sequence(rows, batch_first=True, padding_value=tokenizer.pad_token_id)
        places = torch.arange(ids.shape[1], device=device)
        real = torch.stack([places < len(row) for row in rows])
        scored = real & torch.stack([places >= len(prompt) - 1 for prompt in prompts])
        # Logits for the prompt's positions would take most of the memory, and are of no use.
        head = self.network.get_output_embeddings()
        with (
            head.register_forward_pre_hook(lambda _, given: given[0][scored]),
            self.hardware.autocast(self._dtype),
        ):
            inputs |= {"input_ids": ids, "attention_mask": real.long()}
            logits = self.network(**inputs, use_cache=False).logits.float()
        return [
            (
                functional.cross_entropy(own, target, reduction="none"),
                bool((own.argmax(1) == target).all()),
            )
            for own, target in zip(logits.split(list(map(len, targets))), targets, strict=True)
        ]

    def likelihoods(self, requests: Sequence[Request]) -> list[Reply]:
        """The requests have equally many choices."""
        with torch.no_grad():
            columns = [
                [-float(losses.sum()) for losses, _ in self.graded(requests, answers)]
                for answers in zip(*(request.choices for request in requests), strict=True)
            ]
        if not np.isfinite(columns).all():
            raise InputError(
                f"{self.checkpoint.name} gave likelihoods that are not numbers. "
                "If it ran in half precision, set TONEBENCH_PRECISION=float32."
            )
        return [Reply(log_likelihoods=row) for row in zip(*columns, strict=True)]


class LocalChat(Chat):
    def __init__(
        self,
        model: LanguageModel,
        at_once: int,
        adapter: tuple[str, Callable[[], None]] | None = None,
    ) -> None:
        """`adapter` is what identifies one, and how to put it in place."""
        super().__init__(model.recipe | ({"adapter": adapter[0]} if adapter else {}))
        self.model, self._at_once, self._adapter = model, at_once, adapter
        self.longest_seconds = model.longest_seconds

    def answer(self, requests: list[Request], keep: Keep) -> Iterator[int]:
        if self._adapter:
            self._adapter[1]()
        alike: dict[tuple[int, int], list[Request]] = {}
        for request in sorted(requests, key=lambda request: len(request.text)):
            alike.setdefault((request.max_tokens, len(request.choices)), []).append(request)
        batches = [
            group[start : start + self._at_once]
            for group in alike.values()
            for start in range(0, len(group), self._at_once)
        ]
        for batch, replies in each_batch(
            self.model, LanguageModel.replies, batches, self.model.spreads
        ):
            for request, reply in zip(batch, replies, strict=True):
                keep(request, reply)
            yield len(batch)
