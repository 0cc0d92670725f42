"""A hash of a user's function with all that it holds, which is the same in another process.

Pickle will not do. It stores a function by name, so two closures are alike, and its bytes for a
set or a tensor change from one process to the next.
"""

import copyreg
import dis
import hashlib
import io
import logging
import socket
import ssl
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property
from pickle import PickleBuffer
from types import (
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MethodType,
    ModuleType,
)

from tonebench.systems.user_modules import is_library

_PLAIN = (type(None), bool, int, float, complex, str)
# These cannot be looked into, and decide no answer.
_PLUMBING = (
    type(threading.Lock()),
    type(threading.RLock()),
    ssl.SSLContext,
    logging.Handler,
    weakref.finalize,
)
_PER_PROCESS = {"_original_object_hash"}  # transformers keeps `hash(config)` in this attribute
_IMMUTABLE_TYPE_FLAG = 1 << 8  # of a class that is built into Python or an extension


class OpaqueValue(Exception):
    """A function holds something whose content cannot be read. The message names its type."""


def hash_function(function: object) -> str:
    """Hash a function's code, closure, defaults and globals, or a callable object's attributes.

    What belongs to an installed library counts by its name, and an object of one by its state.

    >>> def always(label):
    ...     return lambda samples: label
    >>> [hash_function(always(label)) == hash_function(always("sad")) for label in ("sad", "calm")]
    [True, False]
    """
    home = function.__module__ if isinstance(function, FunctionType) else None
    try:
        return _Hasher(home).digest(function).hex()
    except OpaqueValue:
        raise
    except Exception as error:  # looking into a user's objects may run their code
        raise OpaqueValue(f"something whose reading raises {type(error).__name__}") from error


class _Hasher:
    """Hashes each value once. `home` is a module that counts as the user's even if installed."""

    def __init__(self, home: str | None) -> None:
        self._home = home
        # By id. The values are kept, so that no id is used twice.
        self._digests: dict[int, tuple[bytes, object]] = {}

    def digest(self, value: object) -> bytes:
        if type(value) in _PLAIN:
            text = ascii(value)
            return f"{len(text)}:{text}".encode()
        if id(value) not in self._digests:
            # This stands for the value wherever it contains itself.
            self._digests[id(value)] = (b"cycle %d;" % len(self._digests), value)
            self._digests[id(value)] = (b"#" + self._hash(value), value)
        return self._digests[id(value)][0]

    def _hash(self, value: object) -> bytes:
        hashed = hashlib.sha256(type(value).__qualname__.encode())
        if isinstance(value, bytes | bytearray | PickleBuffer):
            hashed.update(PickleBuffer(value).raw())
        elif type(value) in (set, frozenset) and isinstance(value, set | frozenset):
            hashed.update(b"".join(sorted(map(self.digest, value))))
        else:
            for part in self._parts(value):
                hashed.update(self.digest(part))
        return hashed.digest()

    def _parts(self, value: object) -> list[object]:
        """Return the values that make a value what it is."""
        match value:
            case list() | tuple() if type(value) in (list, tuple):
                return list(value)
            case dict() | MappingProxyType() if type(value) in (dict, MappingProxyType):
                return [part for item in value.items() for part in item]
            case FunctionType():
                return self._function_parts(value)
            case CodeType():
                names = [value.co_names, value.co_varnames, value.co_freevars]
                return [value.co_code, value.co_exceptiontable, value.co_consts, *names]
            case CellType():
                with suppress(ValueError):  # a variable that has no value yet
                    return [value.cell_contents]
                return []
            case MethodType():
                return [value.__func__, value.__self__]
            case staticmethod() | classmethod():
                return [value.__func__]
            case GetSetDescriptorType():
                return [value.__qualname__]
            case property():
                return [value.fget]
            case cached_property():
                return [value.func]
            case type():
                return self._class_parts(value)
            case ModuleType():
                is_own = self._is_own(value.__name__)
                return [value.__name__, _members(value) if is_own else None]
            case weakref.ref():
                return [value()]
            case ContextVar():
                return [value.name, value.get(None)]
            case socket.socket():
                with suppress(OSError):  # it is not connected
                    return [value.getpeername()]
                return []
            case io.IOBase() if hasattr(value, "name") or value in (sys.stdout, sys.stderr):
                return [getattr(value, "name", None)]
            case _ if isinstance(value, _PLUMBING):
                return []
        return self._object_parts(value)

    def _is_own(self, module: str) -> bool:
        return module == self._home or not is_library(module)

    def _function_parts(self, function: FunctionType) -> list[object]:
        # Its `__module__` may be that of a function that it wraps.
        module = function.__globals__.get("__name__", "__main__")
        held = [function.__closure__, function.__defaults__, function.__kwdefaults__]
        if not self._is_own(module):
            if _is_importable(function, module):
                return [module, function.__qualname__]
            return [module, function.__code__, *held]
        used = sorted(set(_global_names(function.__code__)) & function.__globals__.keys())
        used_globals = {name: function.__globals__[name] for name in used}
        return [function.__code__, *held, vars(function), used_globals]

    def _class_parts(self, cls: type) -> list[object]:
        name = f"{cls.__module__}.{cls.__qualname__}"
        is_fixed = cls.__flags__ & _IMMUTABLE_TYPE_FLAG or _is_importable(cls, cls.__module__)
        if is_fixed and not self._is_own(cls.__module__):
            return [name]
        return [name, cls.__bases__, _members(cls)]

    def _object_parts(self, value: object) -> list[object]:
        """Return the state that pickle would store, and any more that the user's class has."""
        cls = type(value)
        try:
            state = _state(value)
        except RecursionError:
            raise
        except Exception as error:  # each library refuses in a way of its own
            raise OpaqueValue(f"a {cls.__module__}.{cls.__qualname__}") from error
        attributes = getattr(value, "__dict__", {})
        if self._is_own(cls.__module__):  # it may leave its model out of a pickle
            return [cls, state, _by_name(attributes)]
        return [cls, state, attributes.get("__wrapped__")]  # `functools.cache` stores only a name


def _state(value: object) -> object:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        numbers = value.detach().cpu()
        numbers = numbers.dequantize() if numbers.is_quantized else numbers.to_dense()
        content = numbers.contiguous().view(-1).view(torch.uint8).numpy()
        return [str(value.dtype), list(value.shape), hashlib.sha256(content).digest()]
    # A network with weight norm, such as wav2vec 2.0, refuses to be pickled.
    if isinstance(value, threading.local) or (torch and isinstance(value, torch.nn.Module)):
        return _by_name(vars(value))
    reduce = copyreg.dispatch_table.get(type(value))
    state = reduce(value) if reduce else value.__reduce_ex__(5)
    if isinstance(state, str):
        return state
    # The last two parts are the items of a list and of a mapping, as iterators.
    return [*state[:2], *map(_by_name, state[2:3]), *(list(items or ()) for items in state[3:5])]


def _by_name(attributes: object) -> object:
    """Sort an object's attributes, which some libraries set in another order in each process."""
    if type(attributes) is dict and all(isinstance(name, str) for name in attributes):
        return {name: attributes[name] for name in sorted(attributes.keys() - _PER_PROCESS)}
    return attributes


def _members(holder: type | ModuleType) -> dict[str, object]:
    """Return what the user defined in a class or a module, without what Python adds to it."""
    return {
        name: member
        for name, member in vars(holder).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    }


def _is_importable(value: type | FunctionType, module: str) -> bool:
    found: object = sys.modules.get(module)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def _global_names(code: CodeType) -> Iterator[str]:
    """Yield the global variables that some code reads, or a function inside it."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)
