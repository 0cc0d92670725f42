"""Users' paths, and folders that appear whole or not at all and replace only their own kind."""

import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tonebench.cache import cache_folder
from tonebench.errors import InputError

_TRIAL_BYTES = 100_000  # about the size of the smallest report


def expand_user(path: str | os.PathLike[str]) -> Path:
    """Expand `~` in a path that a user typed. `Path.expanduser` would raise for an unknown user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def try_writing(folder: Path) -> None:
    """Raise the OSError that writing in a folder would. Its permissions do not show a full disk."""
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(bytes(_TRIAL_BYTES))
        file.flush()


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Report a failure to write as bad input, with the path and the cause."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def explain_full_disk(number: int | None) -> str | None:
    """Word a failed write of unknown path, by its errno. Return None for any other error."""
    if number not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS):
        return None
    return (
        f"Cannot write a file: {os.strerror(number)}. Check the output folder, the cache in "
        f"{cache_folder()} (TONEBENCH_CACHE), and {tempfile.gettempdir()} (TMPDIR)."
    )


@dataclass(frozen=True)
class FolderKind:
    """A kind of folder that tonebench writes, such as a run or a saved system."""

    noun: str  # what messages call it
    recognises: Callable[[Path], bool]  # whether a folder is of this kind
    replaced_names: Collection[str]  # anything else in the folder is the user's, and stays

    def check(self, out: str | os.PathLike[str]) -> Path:
        """Return the folder to write. Refuse it if that would fail or destroy anything else."""
        folder = Path(os.path.realpath(expand_user(out)))
        try:
            if folder.is_dir() and any(folder.iterdir()) and not self.recognises(folder):
                raise InputError(
                    f"{out} is not empty and is not a {self.noun}, so it is left alone. "
                    "Name a new folder."
                )
            if Path.cwd().is_relative_to(folder):
                raise InputError(
                    f"{out} cannot be replaced while you are in it. Name another folder."
                )
            nearest_parent = next(parent for parent in folder.parents if parent.exists())
            for path in (folder, nearest_parent):
                if path.exists() and not (path.is_dir() and os.access(path, os.W_OK)):
                    raise InputError(
                        f"Cannot write {out}: {path} is not a folder that you can write to."
                    )
            try_writing(nearest_parent)
        except OSError as error:
            raise InputError(f"Cannot write {out}: {error.strerror}.") from error
        return folder

    def write(self, out: str | os.PathLike[str], files: Mapping[str, bytes]) -> Path:
        """Write the folder, replacing an earlier one in one step. Files that a user added stay."""
        folder = self.check(out)
        old = folder.with_name(f".{uuid.uuid4().hex}.old")
        with writing(out):
            _swap_in(folder, files, old)
        if old.exists():
            for path in list(old.iterdir()):
                if path.name not in self.replaced_names:
                    path.rename(folder / path.name)
            shutil.rmtree(old)
        return folder


def _swap_in(folder: Path, files: Mapping[str, bytes], old: Path) -> None:
    """Put a folder of these files in place, and move any earlier one to `old`.

    After a failure or an interrupt, everything is as it was.
    """
    new = folder.with_name(f".{uuid.uuid4().hex}.new")
    try:
        for name, content in files.items():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            (new / name).write_bytes(content)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    except BaseException:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(new, ignore_errors=True)
        raise
