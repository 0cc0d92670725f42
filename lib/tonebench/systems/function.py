"""How any function of a user's is imported and called, and one as a system."""

import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from tonebench.cache import Cache
from tonebench.corpora.corpus import Clip, samples_of
from tonebench.errors import InputError
from tonebench.labels import MAX_CLASSES
from tonebench.progress import Bar, say
from tonebench.records import without_paths
from tonebench.systems.function_hash import OpaqueValue, hash_function
from tonebench.systems.pretrained import Failure, Output, Pretrained
from tonebench.systems.rating_answers import read_rating_output
from tonebench.systems.specification import Specification
from tonebench.systems.user_modules import import_current
from tonebench.wording import count, first_line, suggestion, well_formed

FAILURES_BEFORE_GIVING_UP = 10  # for a function that has never worked

# Calls may change what a function holds, by counting themselves or by loading a model. From an
# object's id and its hash after them, this leads back to the hash that its answers are kept under.
_hashes_before_calls: dict[tuple[int, str], str] = {}


class UserFunction:
    """A user's function, which may raise anything. Only one that has a `version` is cached."""

    def __init__(self, function: Callable[..., object], address: str) -> None:
        self.function = function
        self.address = address  # such as module.function
        self.method = f"the Python function {address}"
        version = getattr(function, "version", getattr(function, "__version__", None))
        self.version = None if version is None else str(version)
        self.calls = 0

    def call(
        self, invoke: Callable[[Callable[..., object]], object]
    ) -> tuple[object, BaseException | None]:
        """Pass the function to `invoke`, and return the result and None, or None and the error."""
        self.calls += 1
        try:
            return invoke(self.function), None
        except (Exception, SystemExit) as error:
            return None, error

    @contextmanager
    def cache(self, kind: str, name: str) -> Iterator[Cache | None]:
        """Open the cache for some calls, or give None if it has none. `name` is the system's."""
        content = self._content_hash(name)
        if content is None:
            yield None
            return
        owner = id(getattr(self.function, "__self__", self.function))
        content = _hashes_before_calls.get((owner, content), content)
        calls_before = self.calls
        try:
            yield Cache(kind, self._recipe(name) | {"content": content})
        finally:
            if self.calls > calls_before:
                with suppress(OpaqueValue):
                    _hashes_before_calls[owner, hash_function(self.function)] = content

    def _content_hash(self, name: str) -> str | None:
        if self.version is None:
            return None
        try:
            return hash_function(self.function)
        except OpaqueValue as opaque:
            say(
                f"{name} is not cached: it holds {opaque}, which cannot be told from another. To "
                "cache it, load that in a function under functools.cache."
            )
            return None

    def _recipe(self, name: str) -> dict[str, object]:
        """Return what identifies the function in the cache, besides its content.

        The same code may read other files in another project, so its own file counts. So does the
        system's name, unless the address leads to this very function.
        """
        module_name, _, attribute = self.address.rpartition(".")
        module = sys.modules.get(module_name)
        is_unique = getattr(module, attribute, None) is self.function
        return {
            "function": self.address,
            "version": self.version,
            "file": os.path.realpath(getattr(module, "__file__", None) or "."),
            "name": None if is_unique else name,
        }


def find_function(spec: Specification) -> Callable[..., object]:
    """Return the function that the user passed, or else import the one that they named."""
    function = import_object(spec.model) if spec.source is None else spec.source
    if not callable(function):
        raise InputError(f"{spec.model} is not a function.")
    return function


def import_object(address: str) -> object:
    """Import `module.name` from an installed module, or from one in the current folder."""
    module_name, _, attribute = address.rpartition(".")
    if not all(part.isidentifier() for part in [*module_name.split("."), attribute]):
        raise InputError(f"python:{address} is not of the form python:module.function.")

    current_folder = str(Path.cwd())
    if current_folder not in sys.path:
        sys.path.append(current_folder)  # it stays: the function may import more when it is called
    try:
        module = import_current(module_name)
    except (Exception, SystemExit) as error:
        message = f"Cannot import {module_name}: {describe_error(error)}."
        if isinstance(error, ModuleNotFoundError) and _is_within(module_name, error.name):
            message += " It must be installed, or be in the current folder."
        raise InputError(message) from error

    found = getattr(module, attribute, None)
    if found is None:
        others = [name for name, value in vars(module).items() if callable(value)]
        raise InputError(
            f"{module_name} has no function {attribute!r}.{suggestion(attribute, others)}"
        )
    return found


def _is_within(module: str, package: str | None) -> bool:
    return f"{module}.".startswith(f"{package}.")


def describe_error(error: BaseException) -> str:
    """Return an error's type and first line, in a form that may be published."""
    return f"{type(error).__name__}: {without_folders(well_formed(first_line(error)))}"


def without_folders(message: str) -> str:
    """Cut each path in a message down to its file name, so that the message may be published."""
    words = [without_paths(word.strip("'\"")) if "/" in word else word for word in message.split()]
    return " ".join(words)


class FunctionRecogniser(Pretrained):
    """A user's function from 16 kHz mono samples to a label, to probabilities, or to ratings."""

    def __init__(self, spec: Specification) -> None:
        self._user = UserFunction(find_function(spec), spec.model)
        super().__init__(spec)
        self._has_worked = False

    def outputs(self, clips: pd.DataFrame) -> list[Output]:
        kind = "ratings" if self.asked_targets else "replies"  # 3 is a class in one of them
        with self._user.cache(kind, self.name) as cache:
            return self._cached_outputs(clips, cache)

    def _cached_outputs(self, clips: pd.DataFrame, cache: Cache | None) -> list[Output]:
        max_failures = min(FAILURES_BEFORE_GIVING_UP, len(clips))
        outputs: list[Output] = []
        for clip in Bar(clips.itertuples(), total=len(clips), desc=self.name, delay=1):
            output = cache.get_json(clip.audio_hash) if cache else None
            if output is None:
                output = self._call(clip)
                if cache and isinstance(output, str | dict):
                    cache.put_json(clip.audio_hash, output)
            outputs.append(output)

            if not isinstance(output, Failure):
                self._has_worked = True
            elif not self._has_worked and len(outputs) == max_failures:
                raise InputError(
                    f"{self.name} failed on each of its first {count(len(outputs), 'clip')}. "
                    f"On {clip.id}: {output.cause}."
                )
        return outputs

    def _call(self, clip: Clip) -> Output:
        samples = samples_of(clip)
        returned, error = self._user.call(lambda function: function(samples))
        if error is not None:
            return Failure(describe_error(error))
        source = f"{self.name}, on {clip.id},"
        if not self.asked_targets:
            return read_output(returned, source)
        ratings = read_rating_output(returned, source)
        if ratings and not all(map(math.isfinite, ratings.values())):
            return Failure("its ratings are not all numbers")
        return ratings or None

    def provenance(self) -> dict[str, object]:
        return {
            "method": self._user.method,
            "family": "python",
            "version": self._user.version,
            "called": self._user.calls,
            **super().provenance(),
        }


def read_output(returned: object, source: str) -> Output:
    """Read what a function returned for a clip. `source` names the function in an error.

    It may be a label, a class number, or scores: by name, in order, or as a Hugging Face
    pipeline gives them.

    >>> read_output([{"label": "sad", "score": 1}], ""), read_output([0.5, 0.5], "")
    ({'sad': 1.0}, {'0': 0.5, '1': 0.5})
    """
    value = returned.to_dict() if isinstance(returned, pd.Series) else returned
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None:
        return None
    if isinstance(value, str):
        return well_formed(value).strip() or None
    if type(value) is int:  # and not a bool
        return str(value)

    try:
        scores = _scores_by_label(value)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{source} must return a label or a mapping of labels to probabilities, and gave "
            f"{returned!r:.60}." + (" For ratings, add --target." if type(value) is float else "")
        ) from None
    if len(scores) > MAX_CLASSES:
        raise InputError(f"{source} scored {len(scores):,} classes; the limit is {MAX_CLASSES}.")
    if not all(map(math.isfinite, scores.values())):
        return Failure("its scores are not all numbers")
    return scores if any(scores.values()) else None


def _scores_by_label(value: object) -> dict[str, float]:
    if isinstance(value, list | tuple):
        if all(isinstance(item, Mapping) for item in value):
            value = {item["label"]: item["score"] for item in value}
        else:
            value = dict(enumerate(value))
    if not hasattr(value, "items"):
        raise TypeError("these are no scores")
    return {str(label): float(score) for label, score in value.items()}
