"""How a user names a system, `NAME=KIND:MODEL+OPTION=VALUE`, and how a kind declares itself."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

from tonebench.errors import InputError
from tonebench.folders import expand_user
from tonebench.records import read_exposure, without_paths

if TYPE_CHECKING:
    from tonebench.systems.saved import SavedForm

PYTHON = "python"  # the kind of a function, whether it is named in text or passed as an object
SAVED = "saved"  # the kind of a folder that holds SYSTEM_JSON
SYSTEM_JSON = "system.json"

_LAST_OPTION = re.compile(r"(.*)\+([a-z][a-z_-]*)(?:=([^+]*))?", re.DOTALL)
_NAME_KIND_MODEL = re.compile(r"(?:([^=:]+)=)?(([^:]*)(?::(.*))?)", re.DOTALL)

Value = TypeVar("Value", covariant=True)
Built = TypeVar("Built", covariant=True)


@dataclass(frozen=True)
class Option(Generic[Value]):
    """An option that is written `+name=VALUE`. `switch` makes one that is written `+name`.

    Attributes:
        parse: Turns the text after the equals sign into a value, as `int`, `float` and `str` do.
        default: The value if the option is not written.
        limits: For a number, the lowest and the highest that is allowed.
        in_name: Whether it is part of the system's name. An option that only explains a system or
            says how to reach it changes no prediction, and is left out.
        may_be_empty: Whether it is also accepted without a value.
    """

    name: str
    parse: Callable[[str], Value]
    default: Value
    limits: tuple[float, float] | None = None
    in_name: bool = True
    is_switch: bool = False
    may_be_empty: bool = False


def switch(name: str, *, in_name: bool = True) -> Option[bool]:
    """Declare an option that takes no value, and is on if it is written."""
    return Option(name, lambda _: True, False, in_name=in_name, is_switch=True)


EXPOSURE = Option("exposure", str, None, in_name=False)


@dataclass(frozen=True)
class Specification:
    """What a user wrote to name a system, in its parts."""

    kind: str
    model: str = ""
    options: Mapping[str, str] = field(default_factory=dict)  # as written; a switch's is empty
    given_name: str = ""
    source: object = None  # the function or object that the user passed in place of text
    unnamed_options: Collection[str] = ()  # those that the kind leaves out of the name

    @property
    def endpoint(self) -> tuple[str, str] | None:
        """The model and the URL, if the model is written MODEL@URL."""
        match = re.fullmatch(r"(.+?)@(\w+://.*)", self.model)
        return (match[1], match[2]) if match else None

    @property
    def title(self) -> str:
        """The model as it may be published: without a URL, and without a folder's parents."""
        if self.endpoint:
            return self.endpoint[0]
        is_path = self.model.startswith(("~", "/", ".")) or _is_folder(self.model)
        if is_path and self.kind != PYTHON:
            return Path(os.path.abspath(self.model)).name  # noqa: PTH100 - links are not followed
        return self.model

    @property
    def name(self) -> str:
        """The given name, or else the kind, the title and the options that change predictions."""
        if self.given_name:
            return self.given_name
        if self.kind == SAVED:
            name = self.title
        elif self.model:
            name = f"{self.kind}:{self.title}"
        else:
            name = self.kind
        for option, text in self.options.items():
            if option not in self.unnamed_options:
                name += f"+{option}={without_paths(text)}" if text else f"+{option}"
        return name

    @property
    def exposure(self) -> str | None:
        """The exposure that the user declared, if any."""
        text = self.value(EXPOSURE)
        return None if text is None else read_exposure(text, self.name)

    def value(self, option: Option[Value]) -> Value:
        """Return an option's value or its default, and refuse a number outside its limits."""
        if option.name not in self.options:
            return option.default
        text = self.options[option.name]
        if option.limits is None:
            return option.parse(text)
        lowest, highest = option.limits
        try:
            if lowest <= float(text) <= highest:
                return option.parse(text)
        except ValueError:
            pass
        number = "whole number" if option.parse is int else "number"
        raise InputError(
            f"In {self.name}, +{option.name} must be a {number} from {lowest:g} to {highest:g}, "
            f"not {text!r}."
        )

    def settings(self, options: Iterable[Option[object]]) -> dict[str, object]:
        """Return the value of each of these options, by name."""
        return {option.name: self.value(option) for option in options}


@dataclass(frozen=True)
class Kind(Generic[Built]):
    """A kind of system that a user can name, such as `probe`.

    Listing the kinds imports each one's module, so such a module imports torch and other slow
    libraries only inside the functions that need them.

    Attributes:
        usage: How it is written, such as `probe:MODEL`.
        description: What `tonebench list systems` says of it.
        build: Makes the system from a specification whose options have been checked. It finds the
            model, and loads no weights.
        options: The options that it accepts.
        model: Whether `:MODEL` follows the kind's name. A `checkpoint` is required, and is
            looked for before any slow import.
        saved_form: How to restore one from a folder, if it can be saved.
    """

    usage: str
    description: str
    build: Callable[[Specification], Built]
    options: Sequence[Option[object]] = ()
    model: Literal["required", "checkpoint", "optional", "none"] = "required"
    saved_form: "SavedForm | None" = None


def parse_specification(text: str, kinds: Mapping[str, Kind[object]]) -> Specification:
    """Split text into its parts, without checking them against the kinds.

    A saved system's folder gets the kind `SAVED`, unless its name is also a whole specification,
    as `acoustic` is. If none of the kinds has options, a plus is part of the model.

    >>> from tonebench.systems.registry import KINDS
    >>> spec = parse_specification("mine=classifier:a/b+legend=0=sad|1=calm+remote-code", KINDS)
    >>> spec.name, spec.kind, spec.model, spec.options
    ('mine', 'classifier', 'a/b', {'legend': '0=sad|1=calm', 'remote-code': ''})
    """
    if any(kind.options for kind in kinds.values()):
        head, options = _split_options(text)
    else:
        head = text.strip()
        options = {}
    match = _NAME_KIND_MODEL.fullmatch(head)
    assert match
    name, after_name, kind_name, model = map(str.strip, match.groups(""))

    # A folder's own name may hold an equals sign, so the whole text is tried first.
    for given_name, folder in [("", head), (name, after_name)]:
        is_kind = folder in kinds and kinds[folder].model in ("optional", "none")
        if not is_kind and _is_saved_system(folder):
            return Specification(SAVED, folder, options, given_name)
    return Specification(kind_name, model, options, name)


def _split_options(text: str) -> tuple[str, dict[str, str]]:
    """Return the text before the options, and the options in the order in which they stand."""
    head = text.strip()
    options: dict[str, str] = {}
    while not _ends_in_folder(head):  # a plus in the name of a folder starts no option
        match = _LAST_OPTION.fullmatch(head)
        if not match:
            break
        head, name, value = map(str.strip, match.groups(""))
        name = name.replace("_", "-")
        if name in options:
            raise InputError(f"The system {text!r} gives +{name} twice.")
        options = {name: value} | options
    return head, options


def _ends_in_folder(text: str) -> bool:
    after_name = re.sub(r"^[^=:+]*=", "", text)
    after_kind = text.partition(":")[2]
    return any(map(_is_folder, [text, after_name, after_kind]))


def _is_folder(path: str) -> bool:
    return bool(path) and os.path.isdir(expand_user(path))  # noqa: PTH112 - never raises


def _is_saved_system(folder: str) -> bool:
    return os.path.isfile(expand_user(folder) / SYSTEM_JSON)  # noqa: PTH113 - never raises
