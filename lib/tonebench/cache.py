"""A content-addressed store of one small file per entry.

Entries appear by rename, so any number of runs can share the store, and a killed run keeps what it
finished. Each starts with a checksum, so a damaged entry is computed again and never believed.
"""

import hashlib
import io
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from tonebench.about import CHECKOUT
from tonebench.errors import InputError

FORMAT = 1
_CHECKSUM_BYTES = 32


def cache_folder() -> Path:
    """Return TONEBENCH_CACHE, or else a checkout's data/cache, or else the user's cache folder."""
    if folder := os.environ.get("TONEBENCH_CACHE"):
        return Path(folder).expanduser()
    return CHECKOUT / "data" / "cache" if CHECKOUT else platformdirs.user_cache_path("tonebench")


def hash_of(value: object) -> str:
    """Return the SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def partial_file(path: Path) -> Iterator[Path]:
    """Yield another name to write a file under and then rename it, so that nobody reads a part."""
    partial = path.with_name(f".{uuid.uuid4().hex}")
    try:
        yield partial
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def write_whole(path: Path, content: bytes) -> None:
    """Write a file that appears whole or not at all."""
    with partial_file(path) as partial:
        partial.write_bytes(content)


class Cache:
    """The entries made by one recipe, which must hold everything that can change them.

    Each `get_` method returns None for an entry that is missing or damaged.
    """

    def __init__(self, kind: str, recipe: Mapping[str, object]) -> None:
        self.folder = cache_folder() / f"v{FORMAT}" / kind / hash_of(dict(recipe))[:32]

    def get_bytes(self, key: str) -> bytes | None:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum = stored[:_CHECKSUM_BYTES]
        payload = stored[_CHECKSUM_BYTES:]
        return payload if hashlib.sha256(payload).digest() == checksum else None

    def put_bytes(self, key: str, payload: bytes) -> None:
        path = self._path(key)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, hashlib.sha256(payload).digest() + payload)
        except OSError as error:
            raise InputError(
                f"Cannot write to the cache in {cache_folder()}: {error.strerror}. "
                "Set TONEBENCH_CACHE to a folder with room that you can write to."
            ) from error

    def get_array(self, key: str) -> np.ndarray | None:
        payload = self.get_bytes(key)
        return None if payload is None else np.load(io.BytesIO(payload), allow_pickle=False)

    def put_array(self, key: str, array: np.ndarray) -> None:
        payload = io.BytesIO()
        np.save(payload, array, allow_pickle=False)
        self.put_bytes(key, payload.getvalue())

    def get_json(self, key: str) -> Any:
        payload = self.get_bytes(key)
        return None if payload is None else json.loads(payload)

    def put_json(self, key: str, value: object) -> None:
        self.put_bytes(key, json.dumps(value).encode())

    def remove(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key
