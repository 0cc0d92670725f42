"""How surprising each reply is to a causal language model that reads it without any context."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from tonebench.cache import Cache, hash_of
from tonebench.errors import InputError
from tonebench.models.batching import batches_by_length
from tonebench.models.checkpoint import open_checkpoint
from tonebench.models.hardware import choose_hardware
from tonebench.progress import Bar, quiet

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_RULES = 1  # raise this with any change that alters a loss
_MAX_TOKENS = 1024  # in a batch and in a window, since each has a logit for the whole vocabulary


class PerplexityModel:
    """A causal language model whose loss on each text is cached."""

    def __init__(self, model: str) -> None:
        self._checkpoint = open_checkpoint(model)
        self._device = choose_hardware().device
        self.title = self._checkpoint.title
        saved_as = self._checkpoint.config().get("architectures")
        if saved_as and not saved_as[0].endswith(("CausalLM", "LMHeadModel")):
            raise InputError(
                f"{self.title} is a {saved_as[0]}, and perplexity needs a causal model."
            )
        self.recipe = {
            "revision": self._checkpoint.revision,
            "precision": "float32",
            "transformers": version("transformers"),
            "rules": _RULES,
        }

    def losses(self, texts: Sequence[str]) -> np.ndarray:
        """Return each text's mean loss in nats a token, after a start token. NaN if it is empty."""
        cache = Cache("losses", self.recipe)
        losses = {text: cache.get_json(hash_of(text)) for text in texts if text}
        if pending := [text for text, loss in losses.items() if loss is None]:
            for text, loss in zip(pending, self._compute_losses(pending), strict=True):
                cache.put_json(hash_of(text), loss)
                losses[text] = loss
        return np.array([losses.get(text, np.nan) for text in texts], float)

    @torch.inference_mode()
    def _compute_losses(self, texts: list[str]) -> list[float]:
        from transformers import AutoModelForCausalLM

        model = self._checkpoint.load(AutoModelForCausalLM, needed=("",)).to(self._device)
        tokenizer = self._checkpoint.load_processor(with_audio=False)
        start_token = tokenizer.bos_token_id
        if start_token is None:
            start_token = tokenizer.eos_token_id
        with quiet():  # it warns of texts longer than the model's window
            encoded = tokenizer(texts, add_special_tokens=False, split_special_tokens=True)

        # A long text is read in windows. Each starts with the last token of the one before.
        max_positions = getattr(model.config, "max_position_embeddings", _MAX_TOKENS)
        stride = int(min(max_positions, _MAX_TOKENS)) - 1
        windows = []
        text_of_window = []
        for number, tokens in enumerate(encoded.input_ids):
            sequence = [start_token, *tokens]
            for first in range(0, len(tokens), stride):
                windows.append(torch.tensor(sequence[first : first + stride + 1]))
                text_of_window.append(number)

        totals = np.zeros(len(texts))
        for position, loss in self._window_losses(model, windows, pad_token=start_token):
            totals[text_of_window[position]] += loss
        return [
            total / len(tokens) if tokens else np.nan
            for total, tokens in zip(totals, encoded.input_ids, strict=True)
        ]

    def _window_losses(
        self, model: PreTrainedModel, windows: list[torch.Tensor], pad_token: int
    ) -> Iterator[tuple[int, float]]:
        """Yield each window's position, and the summed loss of all its tokens but the first."""
        batches = list(batches_by_length([len(window) for window in windows], _MAX_TOKENS))
        for positions in Bar(batches, desc="Perplexity", delay=1):
            batch = [windows[position] for position in positions]
            # Padding comes last, where no token of a causal model can see it.
            ids = pad_sequence(batch, batch_first=True, padding_value=pad_token).to(self._device)
            for position, row, logits in zip(
                positions, ids, model(ids[:, :-1]).logits, strict=True
            ):
                targets = row[1 : len(windows[position])]
                loss = functional.cross_entropy(logits[: len(targets)], targets, reduction="sum")
                yield position, loss.item()
