"""Where named corpora and EmoBox's manifests are kept on this machine."""

import os
from pathlib import Path

from tonebench.about import CHECKOUT
from tonebench.corpora.catalogue import CatalogueEntry, name_key
from tonebench.corpora.download import RAW, download_manifests
from tonebench.errors import InputError


def find_named(name: str, below: str = "") -> Path | None:
    for root in filter(os.path.isdir, (root / below for root in _roots())):
        for folder in sorted(root.iterdir()):
            if name_key(folder.name) == name_key(name) and folder.is_dir():
                return folder
    return None


def manifests_of(entry: CatalogueEntry | None, name: str, download: bool = False) -> Path:
    if entry is None or not entry.emobox:
        raise InputError(
            f"{name} is not known as one of EmoBox's corpora. Name a folder of manifests."
        )
    if found := find_named(entry.emobox, below="emobox"):
        return found
    if download:
        return download_manifests(entry)
    raise InputError(
        f"EmoBox's manifests for {entry.title} are not in emobox/{entry.emobox} under "
        f"{searched_folders()}. Pass --download, or name their folder with --split."
    )


def how_to_get(entry: CatalogueEntry) -> str:
    return (
        f"{'Pass --download, or get' if entry.archive else 'Get'} it from {entry.source} "
        f"({entry.licence}) and unpack it into {RAW / entry.name}, "
        f"or set TONEBENCH_DATA to the folder that holds {entry.name}/."
    )


def searched_folders() -> str:
    return f"TONEBENCH_DATA ({os.environ.get('TONEBENCH_DATA') or 'not set'}) or {RAW}"


def _roots() -> list[Path]:
    roots = [Path(data).expanduser()] if (data := os.environ.get("TONEBENCH_DATA")) else []
    return [*roots, RAW, *([CHECKOUT / RAW] if CHECKOUT else [])]
