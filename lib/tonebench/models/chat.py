"""The one interface to language models, local or remote. No reply is paid for twice."""

import math
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tonebench.cache import Cache, hash_file, hash_of
from tonebench.errors import InputError
from tonebench.progress import Bar, say
from tonebench.records import Finding
from tonebench.wording import count, well_formed

FORMAT = 1  # of a cached reply
THINK = "<think>"
END_THINK = "</think>"

_MIN_OUT_OF_TOKENS = 3  # replies that stop the run, if they outnumber the answers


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

    @property
    def answer(self) -> str:
        """The text without the reasoning that a thinking model puts before it."""
        return after_reasoning(self.text)

    @property
    def ends_in_reasoning(self) -> bool:
        """Whether the limit on tokens came after nothing but reasoning."""
        return self.cut_off and self.answer != self.text and not self.answer.strip()


OUT_OF_TOKENS = Reply(
    cut_off=True, failure="no answer within the limit on tokens, which +tokens raises"
)


def after_reasoning(text: str) -> str:
    """Return what follows any reasoning. A chat template may have written its opening mark.

    >>> [after_reasoning(text) for text in ("<think>Sad?</think>calm", "<think>Sad", "sad")]
    ['calm', '', 'sad']
    """
    answer = text.rpartition(END_THINK)[2]
    return "" if answer.lstrip().startswith(THINK) else answer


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
        # The keys of the requests that have an answer, and of those with too few tokens for one.
        self._answered: set[str] = set()
        self._out_of_tokens: set[str] = set()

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
            answering = self.answer(pending, self._store)
            with Bar(total=len(pending), desc=title, delay=1) as bar, closing(answering):
                for finished in answering:
                    bar.update(finished)
                    self._require_enough_tokens(title)
        return [self._replies[request.key] for request in requests]

    def ran_out_of_tokens(self, request: Request, reply: Reply) -> bool:
        """Whether the limit on tokens came before the answer, so that the reply is no wrong one."""
        return reply == OUT_OF_TOKENS

    def _require_enough_tokens(self, title: str) -> None:
        """Stop a run whose scores would measure the limit on tokens, and not the model."""
        spent = len(self._out_of_tokens)
        if spent >= _MIN_OUT_OF_TOKENS and spent > len(self._answered):
            raise InputError(
                f"{title} reached its limit on tokens before it answered, in {spent:,} of "
                f"{spent + len(self._answered):,} replies. A model that thinks first needs "
                "thousands, and +tokens raises the limit: try +tokens=4096."
            )

    def _read_cached(self, request: Request) -> None:
        stored = self._cache.get_json(request.key)
        if stored is None or stored.pop("format") != FORMAT:
            return
        reply = Reply(**stored)
        reply = reply._replace(text=well_formed(reply.text))
        if self._trusts_cached(request, reply) and not reply.ends_in_reasoning:
            self._keep(request, reply)

    def _trusts_cached(self, request: Request, reply: Reply) -> bool:
        """Whether a reply in the cache is the model's answer, and need not be asked for again."""
        return True

    def _store(self, request: Request, reply: Reply) -> None:
        if not reply.failure:
            self._cache.put_json(request.key, {"format": FORMAT} | reply._asdict())
        self._keep(request, reply)

    def _keep(self, request: Request, reply: Reply) -> None:
        self._replies[request.key] = reply
        if not reply.failure:
            self.has_answered = True
        if self.ran_out_of_tokens(request, reply):
            self._out_of_tokens.add(request.key)
        elif not reply.failure:
            self._answered.add(request.key)

    def answer(self, requests: list[Request], store: StoreReply) -> Generator[int, None, None]:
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
