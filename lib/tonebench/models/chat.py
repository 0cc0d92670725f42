"""The one interface to language models, local or remote. No reply is paid for twice."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tonebench.cache import Cache, hash_file, hash_of
from tonebench.progress import Bar, say
from tonebench.records import Finding
from tonebench.wording import count, well_formed

FORMAT = 1  # of a cached reply


@dataclass(frozen=True)
class Request:
    """One prompt for a model, perhaps with a sound or an image.

    With `choices`, nothing is generated: each choice is scored as the whole answer. `is_readable`
    says whether a text holds what was asked for. Without it, any text does.
    """

    text: str
    max_tokens: int = 0
    audio_hash: str | None = None
    audio: Callable[[], np.ndarray] | None = field(default=None, compare=False)  # reads the sound
    choices: tuple[str, ...] = ()
    image: str = ""  # a path
    repeat: int = 0  # another number asks the same thing afresh
    is_readable: Callable[[str], bool] | None = field(default=None, compare=False)

    @cached_property
    def key(self) -> str:
        """The key of its reply in the cache. Changing it would lose replies that were paid for."""
        parts: list[object] = [self.text, self.max_tokens, self.audio_hash, self.choices]
        if self.image:
            parts.append(hash_file(Path(self.image)))
        if self.repeat:
            parts.append(self.repeat)
        return hash_of(parts)


class Reply(NamedTuple):
    """A model's answer to a request. The cache stores it under these field names."""

    text: str = ""
    cut_off: bool = False  # by the limit on tokens
    log_likelihoods: Sequence[float] = ()  # of the request's choices
    failure: str = ""  # why there is no reply


StoreReply = Callable[[Request, Reply], None]


class Chat:
    """A language model behind the cache of replies. A subclass implements `answer`."""

    max_seconds = math.inf  # of a clip; the model ignores the rest

    def __init__(self, recipe: Mapping[str, object]) -> None:
        """`recipe` holds everything but the request that can change a reply."""
        self.recipe = dict(recipe)
        self.has_answered = False  # in this run, or in an earlier one
        self._cache = Cache("chat", recipe)
        self._replies: dict[str, Reply] = {}  # with this run's failures, which the next run retries
        self._requests_made = 0

    def ask(self, requests: Sequence[Request], title: str) -> list[Reply]:
        """Return a reply to each request, and ask the model only for those that are not cached."""
        new = {request.key: request for request in requests if request.key not in self._replies}
        for request in new.values():
            self._read_cached(request)
        pending = [request for key, request in new.items() if key not in self._replies]
        if pending:
            cached = len(new) - len(pending)
            say(f"{title}: {count(len(pending), 'request')} to make, and {cached:,} in the cache")
            self._requests_made += len(pending)
            with Bar(total=len(pending), desc=title, delay=1) as bar:
                for finished in self.answer(pending, self._store):
                    bar.update(finished)
        return [self._replies[request.key] for request in requests]

    def _read_cached(self, request: Request) -> None:
        stored = self._cache.get_json(request.key)
        if stored is None or stored.pop("format") != FORMAT:
            return
        reply = Reply(**stored)
        reply = reply._replace(text=well_formed(reply.text))
        if self._trusts_cached(request, reply):
            self._replies[request.key] = reply
            self.has_answered = True

    def _trusts_cached(self, request: Request, reply: Reply) -> bool:
        """Whether a reply in the cache is the model's answer, and need not be asked for again."""
        return True

    def _store(self, request: Request, reply: Reply) -> None:
        if not reply.failure:
            self._cache.put_json(request.key, {"format": FORMAT} | reply._asdict())
            self.has_answered = True
        self._replies[request.key] = reply

    def answer(self, requests: list[Request], store: StoreReply) -> Iterator[int]:
        """Hand each reply to `store` as it arrives, and yield how many more are finished."""
        raise NotImplementedError

    @property
    def decoding(self) -> str:
        """A phrase for how the replies so far were generated."""
        return "greedy decoding"

    def findings(self, system: str, corpus: str) -> Iterator[Finding]:
        """Yield what a reader should know about how the replies so far were generated."""
        return iter(())

    def provenance(self) -> dict[str, object]:
        """Return the recipe, and how many requests this run has made."""
        return self.recipe | {"requests": self._requests_made}
