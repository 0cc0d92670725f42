"""Where named corpora and EmoBox's manifests are kept on this machine."""

import os
from pathlib import Path

from tonebench.about import CHECKOUT
from tonebench.corpora.catalogue import CatalogueEntry, corpus_key
from tonebench.corpora.download import RAW, download_manifests
from tonebench.errors import InputError


def find_named(name: str, below: str = "") -> Path | None:
    """Find the folder of this name in a data folder, or in a data folder's subfolder `below`."""
    for data_folder in _data_folders():
        parent = data_folder / below
        if not os.path.isdir(parent):  # noqa: PTH112 - never raises
            continue
        for folder in sorted(parent.iterdir()):
            if corpus_key(folder.name) == corpus_key(name) and folder.is_dir():
                return folder
    return None


def _data_folders() -> list[Path]:
    """List the folders that may hold corpora, in the order in which they are searched."""
    folders = []
    if data := os.environ.get("TONEBENCH_DATA"):
        folders.append(Path(data).expanduser())
    folders.append(RAW)
    if CHECKOUT:
        folders.append(CHECKOUT / RAW)
    return folders


def find_manifests(entry: CatalogueEntry | None, name: str, download: bool = False) -> Path:
    """Return the folder of EmoBox's manifests for a corpus, downloading it if that is allowed."""
    if entry is None or not entry.emobox:
        raise InputError(
            f"{name} is not known as one of EmoBox's corpora. Name a folder of manifests."
        )
    if folder := find_named(entry.emobox, below="emobox"):
        return folder
    if download:
        return download_manifests(entry)
    raise InputError(
        f"EmoBox's manifests for {entry.title} are not in emobox/{entry.emobox} under "
        f"{searched_folders()}. Pass --download, or name their folder with --split."
    )


def how_to_get(entry: CatalogueEntry) -> str:
    """Tell a user, in a sentence, where to get a corpus and where to put it."""
    get = "Pass --download, or get" if entry.archive else "Get"
    return (
        f"{get} it from {entry.source} ({entry.licence}) and unpack it into {RAW / entry.name}, "
        f"or set TONEBENCH_DATA to the folder that holds {entry.name}/."
    )


def searched_folders() -> str:
    """Name the data folders, for a message."""
    return f"TONEBENCH_DATA ({os.environ.get('TONEBENCH_DATA') or 'not set'}) or {RAW}"
