"""Low-rank adapters on a language model's attention, through peft."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import safetensors.torch
import torch

from tonebench.models.chat import Request
from tonebench.models.language_model import LanguageModel
from tonebench.models.training import Weights

RANK, ALPHA = 8, 16
WEIGHTS, CONFIG = "adapter_model.safetensors", "adapter_config.json"

_ATTENTION = r"(?!.*(audio_tower|visual)).*self_attn\.[qkvo]_proj"
_PROMPT_SECONDS = 6  # the text of a prompt costs about as much as this much audio


class LoraAdapter:
    """A model with room for one adapter at a time."""

    def __init__(self, model: LanguageModel, projector: bool) -> None:
        self.model, self._projector = model, projector

    @cached_property
    def _wrapped(self) -> Any:
        import peft

        name = "audio_tower.proj" if "omni" in self.model.family else "multi_modal_projector"
        config = peft.LoraConfig(
            r=RANK,
            lora_alpha=ALPHA,
            target_modules=_ATTENTION,
            modules_to_save=[name] * self._projector or None,
        )
        network = self.model.network
        with torch.random.fork_rng():
            torch.manual_seed(0)
            wrapped = peft.get_peft_model(network, config)
        for weights in wrapped.parameters():
            if weights.requires_grad:
                weights.data = weights.data.float()
        self._untrained = _exported(wrapped)
        return wrapped.eval()

    def load(self, weights: bytes | None) -> None:
        """With None, as it was before any training."""
        import peft

        wrapped = self._wrapped
        state = safetensors.torch.load(weights or self._untrained)
        if state.keys() != safetensors.torch.load(self._untrained).keys():
            raise ValueError("the adapter's weights are for another model")
        peft.set_peft_model_state_dict(wrapped, state)

    def export(self, trained: Weights) -> bytes:
        """From what a `Trainer` gives to peft's own format."""
        self.model.network.load_state_dict(trained, strict=False)
        return _exported(self._wrapped)

    def config(self) -> bytes:
        settings = self._wrapped.peft_config["default"].to_dict() | {
            "base_model_name_or_path": None
        }
        return json.dumps(settings, indent=1, default=sorted).encode()


def _exported(wrapped: Any) -> bytes:
    import peft

    state = peft.get_peft_model_state_dict(wrapped, save_embedding_layers=False)
    return safetensors.torch.save({name: w.cpu().contiguous() for name, w in state.items()})


class AnswerExamples:
    """Requests and their answers as a `training.Task`. The first `training` are trained on."""

    def __init__(
        self,
        model: LanguageModel,
        clips: Sequence[tuple[str, float, Request, str]],  # id, seconds, request and answer
        training: int,
    ) -> None:
        self._model, self._clips = model, clips
        self.module: torch.nn.Module = model.network
        self.ids: Sequence[str] = [clip[0] for clip in clips[:training]]
        self.seconds: Sequence[float] = [clip[1] + _PROMPT_SECONDS for clip in clips[:training]]

    def losses(self, positions: list[int]) -> tuple[torch.Tensor, int]:
        """On the answer's tokens only."""
        _, _, requests, answers = zip(*(self._clips[place] for place in positions), strict=True)
        graded = self._model.graded(requests, answers)
        return torch.stack([loss.mean() for loss, _ in graded]), sum(hit for _, hit in graded)

    def validate(self) -> tuple[float, float]:
        positions = list(range(len(self.ids), len(self._clips)))
        parts = [self.losses(positions[start : start + 4]) for start in range(0, len(positions), 4)]
        loss, hits = sum(float(losses.sum()) for losses, _ in parts), sum(n for _, n in parts)
        return loss / len(positions), hits / len(positions)
