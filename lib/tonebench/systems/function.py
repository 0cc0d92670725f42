"""A user's function from 16 kHz samples to a label, or to probabilities."""

import importlib
import math
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tonebench.cache import Cache
from tonebench.corpora.corpus import samples_of
from tonebench.corpora.legend import Legend
from tonebench.errors import InputError
from tonebench.labels import MAX_CLASSES
from tonebench.progress import Bar
from tonebench.records import without_paths
from tonebench.systems.pretrained import Failure, Pretrained, Reply
from tonebench.wording import count, first_line, suggestion

FAILURES_BEFORE_GIVING_UP = 10


class Function(Pretrained):
    def __init__(
        self,
        name: str,
        function: Callable[[np.ndarray], Any],
        address: str,
        legend: Legend,
        exposure: str | None,
    ) -> None:
        super().__init__(name, legend, exposure)
        self._function, self._address = function, address
        self._version = version_of(function)
        self._called, self._has_worked = 0, False

    def identity(self) -> dict[str, Any]:
        return {
            "method": f"the Python function {self._address}",
            "family": "python",
            "version": self._version,
            "called": self._called,
        }

    def replies(self, clips: pd.DataFrame) -> list[Reply]:
        cache = None if self._version is None else Cache("replies", self._recipe())
        replies: list[Reply] = []
        for clip in Bar(clips.itertuples(), total=len(clips), desc=self.name, delay=1):
            reply = cache.get_json(clip.audio_hash) if cache else None
            if reply is None:
                reply = self._call(clip)
                if cache and isinstance(reply, str | dict):
                    cache.put_json(clip.audio_hash, reply)
            replies.append(reply)
            if not isinstance(reply, Failure):
                self._has_worked = True
            elif not self._has_worked and len(replies) == min(
                FAILURES_BEFORE_GIVING_UP, len(clips)
            ):
                raise InputError(
                    f"{self.name} failed on each of its first {count(len(replies), 'clip')}. "
                    f"On {clip.id}: {reply.cause}."
                )
        return replies

    def _recipe(self) -> dict[str, object]:
        """Two projects may each have a `model.predict`, and two closures may share a name."""
        module = sys.modules.get(self._address.rpartition(".")[0])
        is_unique = getattr(module, self._address.rpartition(".")[2], None) is self._function
        return {
            "function": self._address,
            "version": self._version,
            "file": os.path.realpath(getattr(module, "__file__", None) or "."),
            "name": None if is_unique else self.name,
        }

    def _call(self, clip: Any) -> Reply:
        samples = samples_of(clip)
        self._called += 1
        try:
            said = self._function(samples)
        except (Exception, SystemExit) as error:  # it is the user's code, and may raise anything
            return Failure(describe_error(error))
        return as_reply(said, f"{self.name}, on {clip.id},")


def version_of(function: Callable[..., Any]) -> str | None:
    declared = getattr(function, "version", getattr(function, "__version__", None))
    return None if declared is None else str(declared)


def as_reply(said: Any, who: str) -> Reply:
    """A label, a class number, or scores: by name, in order, or as a Hugging Face pipeline's.

    >>> as_reply([{"label": "sad", "score": 1}], ""), as_reply(np.array([0.5, 0.5]), "")
    ({'sad': 1.0}, {'0': 0.5, '1': 0.5})
    """
    value = said.to_dict() if isinstance(said, pd.Series) else said
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None or isinstance(value, str):
        return (value or "").strip() or None
    if type(value) is int:
        return str(value)
    try:
        if isinstance(value, list | tuple):
            named = all(isinstance(item, Mapping) for item in value)
            value = {i["label"]: i["score"] for i in value} if named else dict(enumerate(value))
        scores = {str(name): float(score) for name, score in value.items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{who} must return a label or a mapping of labels to probabilities, and gave "
            f"{said!r:.60}."
        ) from None
    if len(scores) > MAX_CLASSES:
        raise InputError(f"{who} scored {len(scores):,} classes; the limit is {MAX_CLASSES}.")
    if not all(map(math.isfinite, scores.values())):
        return Failure("its scores are not all numbers")
    return scores if any(scores.values()) else None


def import_function(address: str) -> Callable[..., Any]:
    """From an installed module, or one in the current folder."""
    module_name, _, attribute = address.rpartition(".")
    if not all(part.isidentifier() for part in [*module_name.split("."), attribute]):
        raise InputError(f"python:{address} is not of the form python:module.function.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # it stays, since the function may import more when it is called
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        is_absent = isinstance(error, ModuleNotFoundError) and (
            f"{module_name}.".startswith(f"{error.name}.")
        )
        advice = " It must be installed, or be in the current folder." * is_absent
        raise InputError(
            f"Cannot import {module_name}: {describe_error(error)}.{advice}"
        ) from error
    if not callable(function := getattr(module, attribute, None)):
        others = [name for name, value in vars(module).items() if callable(value)]
        raise InputError(
            f"{module_name} has no function {attribute!r}.{suggestion(attribute, others)}"
        )
    return function


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {without_folders(first_line(error))}"


def without_folders(message: str) -> str:
    """For a message that may be published."""
    return " ".join(
        without_paths(word.strip("'\"")) if "/" in word else word for word in message.split()
    )
