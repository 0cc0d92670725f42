"""Low-rank adapters on a language model's attention, through peft."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import safetensors.torch
import torch

from tonebench.errors import InputError
from tonebench.models.batching import batched
from tonebench.models.chat import Request
from tonebench.models.language_model import LanguageModel
from tonebench.models.training import Weights

if TYPE_CHECKING:
    from peft import PeftModel

RANK = 8
ALPHA = 16
WEIGHTS = "adapter_model.safetensors"
CONFIG = "adapter_config.json"

_TARGET_MODULES = r".*self_attn\.[qkvo]_proj"
_OTHER_MODALITIES = r".*(audio|visual|vision|encoder|projector).*_proj"
_PROMPT_SECONDS = 6  # the text of a prompt costs about as much as this much audio
_VALIDATION_BATCH_SIZE = 4


class LoraAdapter:
    """Gives a model room for one adapter at a time.

    With `projector`, the adapter also holds the layer that maps audio into the language model.
    """

    def __init__(self, model: LanguageModel, projector: bool) -> None:
        name = model.checkpoint.name
        if model.traits.adapter:
            raise InputError(f"{name} hears through an adapter of its own, and takes no second.")
        if projector and not model.traits.projector:
            raise InputError(f"The projector of {name} is not known. Leave +projector out.")
        self.model = model
        self._trains_projector = projector

    @cached_property
    def _peft_model(self) -> PeftModel:
        """The network with adapter layers, which are added to it in place on first use."""
        import peft

        config = peft.LoraConfig(
            r=RANK,
            lora_alpha=ALPHA,
            target_modules=_TARGET_MODULES,
            exclude_modules=_OTHER_MODALITIES,
            modules_to_save=[self.model.traits.projector] if self._trains_projector else None,
        )
        network = self.model.network
        with torch.random.fork_rng():
            torch.manual_seed(0)
            peft_model = peft.get_peft_model(network, config)
        for parameter in peft_model.parameters():
            if parameter.requires_grad:
                parameter.data = parameter.data.float()
        self._untrained = _serialise(peft_model)
        return peft_model.eval()

    def load(self, weights: bytes | None) -> None:
        """Put an adapter's weights in place or, with None, those from before any training."""
        import peft

        peft_model = self._peft_model  # which also sets `_untrained`
        state = safetensors.torch.load(weights or self._untrained)
        if state.keys() != safetensors.torch.load(self._untrained).keys():
            raise ValueError("the adapter's weights are for another model")
        peft.set_peft_model_state_dict(peft_model, state)

    def export(self, trained: Weights) -> bytes:
        """Convert the weights that a `Trainer` gives to the content of peft's weights file."""
        self.model.network.load_state_dict(trained, strict=False)
        return _serialise(self._peft_model)

    def config(self) -> bytes:
        """Return the content of peft's configuration file, without the base model's path."""
        settings = self._peft_model.peft_config["default"].to_dict()
        settings["base_model_name_or_path"] = None
        return json.dumps(settings, indent=1, default=sorted).encode()


def _serialise(peft_model: PeftModel) -> bytes:
    import peft

    state = peft.get_peft_model_state_dict(peft_model, save_embedding_layers=False)
    tensors = {name: tensor.cpu().contiguous() for name, tensor in state.items()}
    return safetensors.torch.save(tensors)


class AnswerTask:
    """Requests and their answers as a `training.Task`.

    Args:
        model: The model, with an adapter in place.
        clips: Each clip's id, seconds, request and answer.
        training: How many of the first clips are trained on. The rest are for validation.
    """

    metric = "accuracy"

    def __init__(
        self,
        model: LanguageModel,
        clips: Sequence[tuple[str, float, Request, str]],
        training: int,
    ) -> None:
        self._model = model
        self._requests = [request for _, _, request, _ in clips]
        self._answers = [answer for _, _, _, answer in clips]
        self.module: torch.nn.Module = model.network
        self.ids: Sequence[str] = [clip_id for clip_id, *_ in clips[:training]]
        self.seconds: Sequence[float] = [
            seconds + _PROMPT_SECONDS for _, seconds, _, _ in clips[:training]
        ]

    def start_batch(self, passes: list[list[int]]) -> None:
        """Each clip has a loss of its own, so the passes share nothing."""

    def losses(self, positions: list[int]) -> tuple[torch.Tensor, int]:
        """Return each clip's mean loss on its answer's tokens only, and how many are right."""
        requests = [self._requests[position] for position in positions]
        answers = [self._answers[position] for position in positions]
        scored = self._model.score_answers(requests, answers)
        losses = torch.stack([answer.losses.mean() for answer in scored])
        return losses, sum(answer.is_greedy for answer in scored)

    def validate(self) -> tuple[float, float]:
        """Return the mean loss and the accuracy on the validation clips."""
        positions = range(len(self.ids), len(self._requests))
        batches = [self.losses(batch) for batch in batched(positions, _VALIDATION_BATCH_SIZE)]
        total_loss = sum(float(losses.sum()) for losses, _ in batches)
        total_correct = sum(correct for _, correct in batches)
        return total_loss / len(positions), total_correct / len(positions)
