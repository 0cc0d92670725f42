"""The media in a tar archive, unpacked once into the cache."""

import os
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath

from tonebench.cache import cache_folder, hash_of
from tonebench.corpora.download import staged
from tonebench.corpora.files import MAX_FILES, is_clutter
from tonebench.errors import InputError
from tonebench.media.audio import SUFFIXES, VIDEO_SUFFIXES
from tonebench.progress import say
from tonebench.wording import first_line

_MAX_GROWTH, _ALWAYS_ALLOWED_BYTES = 20, 10**8


def unpacked(archive: Path) -> Path:
    """A folder of its audio and video by file name alone, so that nothing can land outside it."""
    facts = archive.stat()
    key = hash_of([os.path.realpath(archive), facts.st_size, facts.st_mtime_ns])[:32]
    if not (folder := cache_folder().absolute() / "unpacked" / key).is_dir():
        say(f"Unpacking {archive.name} into the cache")
        with staged(folder) as scratch:
            try:
                _copy_media(archive, scratch, _MAX_GROWTH * facts.st_size + _ALWAYS_ALLOWED_BYTES)
            except (tarfile.TarError, EOFError, zlib.error) as error:
                raise InputError(
                    f"{archive} is damaged, or a Git LFS pointer: {first_line(error)}."
                ) from error
    return folder


def _copy_media(archive: Path, folder: Path, room: int) -> None:
    with tarfile.open(archive) as opened:
        for number, member in enumerate(opened):
            if (room := room - member.size) < 0 or number == MAX_FILES:
                raise InputError(
                    f"{archive} unpacks to over {_MAX_GROWTH} times its size, or to over "
                    f"{MAX_FILES:,} files, the limits."
                )
            name = PurePosixPath(member.name.replace("\\", "/").replace(":", "/")).name
            is_media = name.lower().endswith(SUFFIXES + VIDEO_SUFFIXES) and not is_clutter(name)
            if is_media and member.isfile() and (content := opened.extractfile(member)):
                with (folder / name).open("wb") as file:
                    shutil.copyfileobj(content, file)
