"""How surprising each reply is to a causal language model, read on its own."""

from collections.abc import Sequence
from importlib.metadata import version

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from tonebench.cache import Cache, hash_of
from tonebench.errors import InputError
from tonebench.models.batching import batches_by_length
from tonebench.models.checkpoint import open_checkpoint, quiet
from tonebench.models.hardware import choose_hardware
from tonebench.progress import Bar

_RULES = 1  # raise this with any change that alters a loss
_TOKENS_AT_ONCE = 1024  # and at most in one window; each has a score for every word


class PerplexityModel:
    def __init__(self, model: str) -> None:
        self._checkpoint, self._device = open_checkpoint(model), choose_hardware().device
        self.title, kinds = self._checkpoint.title, self._checkpoint.config().get("architectures")
        if kinds and not kinds[0].endswith(("CausalLM", "LMHeadModel")):
            raise InputError(f"{self.title} is a {kinds[0]}, and perplexity needs a causal model.")
        self.recipe = {
            "revision": self._checkpoint.revision,
            "precision": "float32",
            "transformers": version("transformers"),
            "rules": _RULES,
        }

    def losses(self, texts: Sequence[str]) -> np.ndarray:
        """Each text's mean loss in nats a token, after a start token. NaN for an empty one."""
        cache = Cache("losses", self.recipe)
        known = {text: cache.get_json(hash_of(text)) for text in texts if text}
        if todo := [text for text, loss in known.items() if loss is None]:
            for text, loss in zip(todo, self._measured(todo), strict=True):
                cache.put_json(hash_of(text), loss)
                known[text] = loss
        return np.array([known.get(text, np.nan) for text in texts], float)

    @torch.inference_mode()
    def _measured(self, texts: list[str]) -> list[float]:
        from transformers import AutoModelForCausalLM

        model = self._checkpoint.load(AutoModelForCausalLM, needed=("",)).to(self._device)
        tokenizer = self._checkpoint.load_processor(with_audio=False)
        start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        room = min(getattr(model.config, "max_position_embeddings", np.inf), _TOKENS_AT_ONCE) - 1
        with quiet():  # it warns of texts longer than the model's window
            tokens = tokenizer(texts, add_special_tokens=False, split_special_tokens=True).input_ids
        owners, windows = [], []
        for number, own in enumerate(tokens):
            for first in range(0, len(own), int(room)):
                owners.append(number)
                windows.append(torch.tensor([start, *own][first : first + int(room) + 1]))
        totals = np.zeros(len(texts))
        batches = list(batches_by_length(list(map(len, windows)), _TOKENS_AT_ONCE))
        for batch in Bar(batches, desc="Perplexity", delay=1):
            # Padding comes last, where no token of a causal model can see it.
            ids = pad_sequence([windows[n] for n in batch], True, start).to(self._device)
            for n, row, logits in zip(batch, ids, model(ids[:, :-1]).logits, strict=True):
                size = len(windows[n]) - 1
                loss = functional.cross_entropy(logits[:size], row[1 : size + 1], reduction="sum")
                totals[owners[n]] += loss.item()
        return [
            total / len(own) if own else np.nan for total, own in zip(totals, tokens, strict=True)
        ]
