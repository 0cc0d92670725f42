"""Users' paths, and folders that appear whole or not at all and replace only their own kind."""

import os
import shutil
import uuid
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from tonebench.errors import InputError


def expand_user(path: str | os.PathLike[str]) -> Path:
    """Expand `~` in a path that a user typed. `Path.expanduser` would raise for an unknown user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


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
        except OSError as error:
            raise InputError(f"Cannot write {out}: {error.strerror}.") from error
        return folder

    def write(self, out: str | os.PathLike[str], files: Mapping[str, bytes]) -> Path:
        """Write the folder, replacing an earlier one in one step. Files that a user added stay."""
        folder = self.check(out)
        old = folder.with_name(f".{uuid.uuid4().hex}.old")
        try:
            _swap_in(folder, files, old)
        except OSError as error:
            raise InputError(f"Cannot write {out}: {error.strerror}.") from error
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
