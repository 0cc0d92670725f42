"""A model on this machine behind the chat interface, which it answers in batches."""

from collections.abc import Callable, Iterator

from tonebench.engine.cluster import each_batch
from tonebench.models.chat import Chat, Keep, Request
from tonebench.models.language_model import LanguageModel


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
            alike.setdefault((request.most_tokens, len(request.choices)), []).append(request)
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
