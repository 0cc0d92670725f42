"""Finding the audio files and tables under a folder."""

import os
from pathlib import Path

from tonebench.errors import InputError
from tonebench.media.audio import SUFFIXES, VIDEO_SUFFIXES

MAX_FILES = 1_000_000


def is_clutter(name: str) -> bool:
    """Tell whether this is a hidden file, a `._` fork, or what archivers or Office leave behind."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def find_table(folder: Path, name: str) -> Path | None:
    """Find one of a corpus's tables: in its folder, up to two levels below, or beside it."""
    for pattern in (name, f"*/{name}", f"*/*/{name}"):
        for path in sorted(folder.glob(pattern)):
            if path.is_file():
                return path
    beside = folder.absolute().parent / name
    return beside if beside.is_file() else None


def audio_files(folder: Path, video: bool = False) -> list[Path]:
    """List every audio file under a folder: the best formats first, then the least nested."""
    suffixes = SUFFIXES + VIDEO_SUFFIXES if video else SUFFIXES
    files: list[Path] = []
    visited = set()  # a link may lead back to a folder that was already listed
    entries = 0

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.") from error

    for parent, subfolders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real_parent = os.path.realpath(parent)
        if real_parent in visited:
            subfolders.clear()
            continue
        visited.add(real_parent)
        subfolders[:] = sorted(name for name in subfolders if not is_clutter(name))
        entries += len(names) + len(subfolders)
        if entries > MAX_FILES:
            raise InputError(
                f"{folder} holds over {MAX_FILES:,} files, the limit. Name the corpus's own folder."
            )
        for name in names:
            if name.lower().endswith(suffixes) and not is_clutter(name):
                files.append(Path(parent, name))

    def preference(path: Path) -> tuple[int, int, Path]:
        return suffixes.index(path.suffix.lower()), len(path.parts), path

    return sorted(files, key=preference)


def by_stem(files: list[Path]) -> dict[str, list[Path]]:
    """Group files by their name without its extension, keeping their order."""
    stems: dict[str, list[Path]] = {}
    for path in files:
        stems.setdefault(path.stem, []).append(path)
    return stems
