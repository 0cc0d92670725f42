"""A text or speech language model that runs in transformers, and the `Chat` in front of it."""

from __future__ import annotations

import math
import tempfile
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cached_property
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import soundfile
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from tonebench.cache import hash_file
from tonebench.errors import InputError, require_extra
from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.batching import batched
from tonebench.models.chat import OUT_OF_TOKENS, THINK, Chat, Reply, Request, StoreReply
from tonebench.models.chat_template import AnswerFormat, chat_with_audio, writes_audio
from tonebench.models.checkpoint import open_checkpoint
from tonebench.models.cluster import map_batches
from tonebench.models.hardware import choose_hardware, choose_worker_hardware, run_with_oom_retry
from tonebench.models.speech_families import find_family
from tonebench.progress import quiet
from tonebench.wording import count, listing

if TYPE_CHECKING:
    from transformers import BatchFeature, PreTrainedModel, PreTrainedTokenizerBase, ProcessorMixin

_RULES = 1  # raise this with any change that alters a reply
_MIN_SAMPLES = SAMPLE_RATE // 4  # Qwen2-Audio fails on a clip of under two audio tokens
_ADAPTER_WEIGHTS = "adapter_model.safetensors"


class ScoredAnswer(NamedTuple):
    """How well a model predicts an answer that it is shown."""

    losses: torch.Tensor  # of each of the answer's tokens, and of the token that ends it
    is_greedy: bool  # whether greedy decoding gives this answer


class LanguageModel:
    """A model that generates replies greedily, and gives the likelihood of an answer.

    Args:
        model: A hub id or a folder.
        takes_audio: Whether it must be a speech model, and not a text model.
        revision: The hub's commit, if not the newest.
        use_cluster: Whether it may run on Dask's workers. They load a copy, so such a model must
            not be changed here, as an adapter would change it.
    """

    def __init__(
        self, model: str, takes_audio: bool, revision: str | None = None, use_cluster: bool = False
    ) -> None:
        self.checkpoint = open_checkpoint(model, revision)
        self.family = str(self.checkpoint.config().get("model_type"))
        self.traits = find_family(self.checkpoint, takes_audio)
        require_extra("llm", *self.traits.packages)
        self._takes_audio = takes_audio
        self.use_cluster = use_cluster
        self.hardware = choose_worker_hardware() if self.use_cluster else choose_hardware()
        self._dtype = self.hardware.language_model_dtype
        self.recipe = {
            "family": self.family,
            "revision": self.checkpoint.revision,
            "device": self.hardware.kind,
            "precision": str(self._dtype).removeprefix("torch."),
            "transformers": version("transformers"),
            "rules": _RULES,
        }
        if self.traits.adapter and not self.checkpoint.on_hub:  # a folder's hash omits subfolders
            self.recipe["own_adapter"] = hash_file(self._own_adapter() / _ADAPTER_WEIGHTS)
        if self._answer_format and not self._answer_format.is_plain:
            self.recipe["answers"] = "as the chat template writes them"

    def __getstate__(self) -> dict[str, object]:
        """Leave the tokenizer out of what is sent with each task. A worker loads its own."""
        loaded = ("_processor", "_answer_format", "_template_holder")
        return {name: value for name, value in vars(self).items() if name not in loaded}

    @property
    def max_seconds(self) -> float:
        """The longest clip that it takes whole. Its processor silently drops the rest."""
        if not self._takes_audio:
            return math.inf
        usual = 30 if self.traits.pads_to_window else math.inf
        window_seconds = self.checkpoint.preprocessor().get("chunk_length", usual)
        return float(self.traits.max_seconds or window_seconds)

    @cached_property
    def network(self) -> PreTrainedModel:
        """The transformers model, which is loaded on first use."""
        import transformers

        model_class = getattr(transformers, self.traits.model_class)
        adapter = self._own_adapter() if self.traits.adapter else None
        model, report = self.checkpoint.load_with_report(model_class, dtype=self._dtype)
        if missing := sorted(report["missing_keys"]):
            raise InputError(
                f"{self.checkpoint.name} lacks {count(len(missing), 'tensor')} of weights "
                f"({listing(missing, limit=2)}). They would be random, so it cannot be scored."
            )
        if adapter:
            self._load_own_adapter(model, adapter)
        return model.to(self.hardware.device)

    def _own_adapter(self) -> Path:
        """Return the folder of the adapter that is published with the model, and download it."""
        folder = PurePosixPath(str(self.traits.adapter))
        self.checkpoint.path(str(folder / "adapter_config.json"))
        return self.checkpoint.path(str(folder / _ADAPTER_WEIGHTS)).parent

    def _load_own_adapter(self, model: PreTrainedModel, folder: Path) -> None:
        if folder != self.checkpoint.folder:  # one beside the weights is loaded with them
            with self.checkpoint.loading():
                model.load_adapter(str(folder))
        # A new adapter's second matrices are zero.
        matrices = [weights for name, weights in model.named_parameters() if "lora_B" in name]
        if not any(weights.any() for weights in matrices):
            raise InputError(f"The adapter of {self.checkpoint.name} for speech did not load.")
        model.eval()

    @cached_property
    def _processor(self) -> ProcessorMixin | PreTrainedTokenizerBase:
        processor = self.checkpoint.load_processor(with_audio=self._takes_audio)
        tokenizer = getattr(processor, "tokenizer", processor)
        if self.family != "voxtral" and not (processor.chat_template or tokenizer.chat_template):
            raise InputError(f"{self.checkpoint.name} has no chat template. Use an instruct model.")
        tokenizer.padding_side = "left"
        if tokenizer.pad_token_id is None:
            tokenizer.pad_token = tokenizer.eos_token
        return processor

    @property
    def _tokenizer(self) -> PreTrainedTokenizerBase:
        return getattr(self._processor, "tokenizer", self._processor)

    @cached_property
    def _template_holder(self) -> ProcessorMixin | PreTrainedTokenizerBase:
        """The processor if its chat template takes audio, and else the tokenizer."""
        if self._takes_audio and writes_audio(self._processor):
            return self._processor
        if self._takes_audio and not getattr(self._processor, "audio_token", None):
            raise InputError(f"The chat template of {self.checkpoint.name} takes no audio.")
        if not self._tokenizer.chat_template:
            self._tokenizer.chat_template = self._processor.chat_template
        return self._tokenizer

    @cached_property
    def _answer_format(self) -> AnswerFormat | None:
        """None for Voxtral, which has no template. Its tokenizer ends a turn as it ends a text."""
        if self.family == "voxtral":
            return None
        with quiet():
            return AnswerFormat(self._template_holder, self.checkpoint.name)

    def start(self) -> Executor:
        """Return the one thread that batches run on."""
        return ThreadPoolExecutor(1)

    def answer_batch(self, requests: list[Request]) -> list[Reply]:
        """Reply to requests that share one limit on tokens and one number of choices."""
        answer = self.likelihoods if requests[0].choices else self.generate
        return run_with_oom_retry(answer, requests)

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Decode greedily. The requests share one limit on tokens."""
        if len(requests) > 1 and not self.traits.can_batch:
            return [self.generate([request])[0] for request in requests]
        inputs = self._inputs(requests)
        end_tokens = self._end_tokens()
        with torch.no_grad(), self.hardware.autocast(self._dtype):
            output = self.network.generate(
                **inputs,
                max_new_tokens=requests[0].max_tokens,
                do_sample=False,
                num_beams=1,
                repetition_penalty=1.0,
                eos_token_id=sorted(end_tokens),
                pad_token_id=self._tokenizer.pad_token_id,
            )
        prompt_length = inputs["input_ids"].shape[1]
        opening = THINK if self._answer_format and self._answer_format.opens_reasoning else ""
        replies = []
        for tokens in output[:, prompt_length:].tolist():
            end = next((n for n, token in enumerate(tokens) if token in end_tokens), None)
            text = self._tokenizer.decode(tokens[:end], skip_special_tokens=True)
            reply = Reply(text, cut_off=end is None)
            is_unanswered = reply._replace(text=opening + text).ends_in_reasoning
            replies.append(OUT_OF_TOKENS if is_unanswered else reply)
        return replies

    def _end_tokens(self) -> set[int]:
        """Return each token that ends a reply, by the model, its tokenizer or its template."""
        configured = self.network.generation_config.eos_token_id
        tokens = configured if isinstance(configured, list) else [configured]
        tokens = [*tokens, self._tokenizer.eos_token_id]
        if self._answer_format:
            tokens.append(self._answer_format.end_token)
        return {token for token in tokens if token is not None}

    def likelihoods(self, requests: Sequence[Request]) -> list[Reply]:
        """Give the log-likelihood of each choice. The requests have equally many choices."""
        by_choice = []
        with torch.no_grad():
            for answers in zip(*(request.choices for request in requests), strict=True):
                scored = self.score_answers(requests, answers)
                by_choice.append([-float(answer.losses.sum()) for answer in scored])
        if not np.isfinite(by_choice).all():
            raise InputError(
                f"{self.checkpoint.name} gave likelihoods that are not numbers. "
                "If it ran in half precision, set TONEBENCH_PRECISION=float32."
            )
        return [Reply(log_likelihoods=row) for row in zip(*by_choice, strict=True)]

    def score_answers(
        self, requests: Sequence[Request], answers: Sequence[str]
    ) -> list[ScoredAnswer]:
        """Score one answer to each request by teacher forcing, with gradients if they are on."""
        if len(requests) > 1 and not self.traits.can_batch:
            pairs = zip(requests, answers, strict=True)
            return [self.score_answers([request], [answer])[0] for request, answer in pairs]
        inputs = self._inputs(requests)
        targets = [self._encode_answer(answer) for answer in answers]
        logits = self._answer_logits(inputs, targets)
        logits_by_answer = logits.split([len(target) for target in targets])
        scored = []
        for answer_logits, target in zip(logits_by_answer, targets, strict=True):
            losses = functional.cross_entropy(answer_logits, target, reduction="none")
            is_greedy = bool((answer_logits.argmax(1) == target).all())
            scored.append(ScoredAnswer(losses, is_greedy))
        return scored

    def _encode_answer(self, answer: str) -> torch.Tensor:
        if self._answer_format:
            tokens = self._answer_format.encode(answer)
        else:
            tokens = self._tokenizer.encode(answer, add_special_tokens=False)
            tokens.append(self._tokenizer.eos_token_id)
        return torch.tensor(tokens, device=self.hardware.device)

    def _answer_logits(
        self, inputs: dict[str, torch.Tensor], targets: list[torch.Tensor]
    ) -> torch.Tensor:
        """Return a row of logits for each token of each target, given all that comes before it."""
        prompts = [
            ids[mask.bool()]
            for ids, mask in zip(inputs["input_ids"], inputs["attention_mask"], strict=True)
        ]
        rows = [
            torch.cat([prompt, target[:-1]])
            for prompt, target in zip(prompts, targets, strict=True)
        ]
        ids = pad_sequence(rows, batch_first=True, padding_value=self._tokenizer.pad_token_id)
        positions = torch.arange(ids.shape[1], device=self.hardware.device)
        is_token = torch.stack([positions < len(row) for row in rows])
        is_scored = is_token & torch.stack([positions >= len(prompt) - 1 for prompt in prompts])
        for name in [name for name in inputs if name.endswith("token_type_ids")]:
            types = zip(inputs[name], inputs["attention_mask"], strict=True)
            aligned = torch.zeros_like(ids)  # an answer is text
            for row, (values, mask) in zip(aligned, types, strict=True):
                row[: int(mask.sum())] = values[mask.bool()]
            inputs = inputs | {name: aligned}
        inputs = inputs | {"input_ids": ids, "attention_mask": is_token.long()}
        # Logits for the prompt's positions would take most of the memory, and are of no use.
        head = self.network.get_output_embeddings()
        with (
            head.register_forward_pre_hook(lambda _, hidden: hidden[0][is_scored]),
            self.hardware.autocast(self._dtype),
        ):
            return self.network(**inputs, use_cache=False).logits.float()

    def _inputs(self, requests: Sequence[Request]) -> dict[str, torch.Tensor]:
        """Turn requests into the network's inputs, padded on the left and on the device."""
        return self._speech_inputs(requests) if self._takes_audio else self._text_inputs(requests)

    def _text_inputs(self, requests: Sequence[Request]) -> dict[str, torch.Tensor]:
        chats = [[{"role": "user", "content": request.text}] for request in requests]
        inputs = self._processor.apply_chat_template(
            chats, add_generation_prompt=True, return_dict=True, padding=True, return_tensors="pt"
        )
        names = ("input_ids", "attention_mask")
        return {name: inputs[name].to(self.hardware.device) for name in names}

    def _speech_inputs(self, requests: Sequence[Request]) -> dict[str, torch.Tensor]:
        audio = [request.audio() for request in requests if request.audio]
        audio = [np.pad(clip, (0, max(0, _MIN_SAMPLES - len(clip)))) for clip in audio]
        if self.family == "voxtral":
            inputs = self._inputs_through_files(requests, audio)
            return dict(inputs.to(self.hardware.device, dtype=self._dtype))

        texts = [self._speech_prompt(request.text) for request in requests]
        text_options = {"padding": True, "return_tensors": "pt"}
        if self._tokenizer.bos_token and texts[0].startswith(self._tokenizer.bos_token):
            text_options["add_special_tokens"] = False  # or it would start twice
        audio_options = {"return_tensors": "pt", "sampling_rate": SAMPLE_RATE}
        if self.traits.pads_to_window:
            audio_options["padding"] = "max_length"
        inputs = self._processor(
            text=texts, audio=audio, text_kwargs=text_options, audio_kwargs=audio_options
        )
        return dict(inputs.to(self.hardware.device, dtype=self._dtype))

    def _speech_prompt(self, text: str) -> str:
        """Write a turn with a clip and a text. A tokenizer's template takes the clip as a mark."""
        holder = self._template_holder
        if holder is self._processor:
            chat = chat_with_audio("clip.wav", text)
        else:
            chat = [{"role": "user", "content": self._processor.audio_token + text}]
        return holder.apply_chat_template([chat], add_generation_prompt=True, tokenize=False)[0]

    def _inputs_through_files(
        self, requests: Sequence[Request], audio: list[np.ndarray]
    ) -> BatchFeature:
        """Voxtral's tokenizer takes a clip only as a file."""
        chats = []
        with tempfile.TemporaryDirectory() as folder:
            for number, (request, clip) in enumerate(zip(requests, audio, strict=True)):
                path = str(Path(folder, f"{number}.wav"))
                soundfile.write(path, clip, SAMPLE_RATE, "FLOAT")
                chats.append(chat_with_audio(path, request.text))
            return self._processor.apply_chat_template(chats)


class LocalChat(Chat):
    """A chat with a `LanguageModel`, which answers in batches of `at_once` requests.

    `adapter` is a pair: what identifies a LoRA adapter, and a function that puts it in the model.
    """

    def __init__(
        self,
        model: LanguageModel,
        at_once: int,
        adapter: tuple[str, Callable[[], None]] | None = None,
    ) -> None:
        recipe = dict(model.recipe)
        self._load_adapter: Callable[[], None] | None = None
        if adapter:
            recipe["adapter"], self._load_adapter = adapter
        super().__init__(recipe)
        self.model = model
        self.max_seconds = model.max_seconds
        self._batch_size = at_once

    def answer(self, requests: list[Request], store: StoreReply) -> Generator[int, None, None]:
        if self._load_adapter:
            self._load_adapter()
        batches = self._batches(requests)
        finished = map_batches(
            self.model, LanguageModel.answer_batch, batches, self.model.use_cluster
        )
        for batch, replies in finished:
            for request, reply in zip(batch, replies, strict=True):
                store(request, reply)
            yield len(batch)

    def _batches(self, requests: list[Request]) -> list[list[Request]]:
        """Batch requests of similar length that share a limit on tokens and a number of choices."""
        groups = defaultdict(list)
        for request in sorted(requests, key=lambda request: len(request.text)):
            groups[request.max_tokens, len(request.choices)].append(request)
        return [batch for group in groups.values() for batch in batched(group, self._batch_size)]
