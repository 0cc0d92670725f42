"""The one interface to language models, local or remote. No reply is paid for twice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tonebench.cache import Cache, hash_file, hash_of
from tonebench.progress import Bar, say
from tonebench.wording import count

FORMAT = 1  # of a cached reply


@dataclass(frozen=True)
class Request:
    """With `choices`, nothing is generated: each is scored as the whole answer."""

    text: str
    max_tokens: int = 0
    audio_hash: str | None = None
    audio: Callable[[], np.ndarray] | None = field(default=None, compare=False)
    choices: tuple[str, ...] = ()
    image: str = ""  # a path
    repeat: int = 0  # to ask the same thing afresh

    @cached_property
    def key(self) -> str:
        more = [hash_file(Path(self.image))] if self.image else []
        return hash_of(
            [
                self.text,
                self.max_tokens,
                self.audio_hash,
                self.choices,
                *more,
                *[self.repeat] * bool(self.repeat),
            ]
        )


class Reply(NamedTuple):
    text: str = ""
    cut_off: bool = False  # by the limit on tokens
    log_likelihoods: Sequence[float] = ()
    failure: str = ""  # why there is no reply


Keep = Callable[[Request, Reply], None]


class Chat:
    longest_seconds = float("inf")  # of audio that it hears

    def __init__(self, recipe: Mapping[str, Any]) -> None:
        """The recipe holds everything but the request that can change a reply."""
        self.recipe, self._cache = dict(recipe), Cache("chat", recipe)
        self._known: dict[str, Reply] = {}  # with this run's failures, which the next one retries
        self._asked, self.has_answered = 0, False  # in this run, or in an earlier one

    def ask(self, requests: Sequence[Request], title: str) -> list[Reply]:
        new = {request.key: request for request in requests if request.key not in self._known}
        for key in new:
            if (stored := self._cache.get_json(key)) is not None and stored.pop("format") == FORMAT:
                self._known[key], self.has_answered = Reply(**stored), True
        if todo := [request for key, request in new.items() if key not in self._known]:
            cached = len(new) - len(todo)
            say(f"{title}: {count(len(todo), 'request')} to make, and {cached:,} in the cache")
            self._asked += len(todo)
            with Bar(total=len(todo), desc=title, delay=1) as bar:
                for done in self.answer(todo, self._keep):
                    bar.update(done)
        return [self._known[request.key] for request in requests]

    def _keep(self, request: Request, reply: Reply) -> None:
        if not reply.failure:
            self._cache.put_json(request.key, {"format": FORMAT} | reply._asdict())
            self.has_answered = True
        self._known[request.key] = reply

    def answer(self, requests: list[Request], keep: Keep) -> Iterator[int]:
        """Hand each reply to `keep` as it arrives, and yield how many more are done."""
        raise NotImplementedError

    def provenance(self) -> dict[str, Any]:
        return self.recipe | {"requests": self._asked}
