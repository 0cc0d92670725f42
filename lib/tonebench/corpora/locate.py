"""From what the user typed to a corpus: a name, a folder or a table."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from tonebench import tables
from tonebench.about import DEMO
from tonebench.corpora import embedded, emobox, multidialog, oruk, published
from tonebench.corpora.catalogue import CatalogueEntry, catalogue, entry_named
from tonebench.corpora.class_folders import read_class_folders
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.download import download_corpus
from tonebench.corpora.emobox_corpus import read_from_manifests, with_official_labels
from tonebench.corpora.files import audio_files, is_clutter, is_video
from tonebench.corpora.own_table import WITH_AUDIO, LoadOptions, read_own_table
from tonebench.corpora.parts import read_parts
from tonebench.corpora.places import find_named, how_to_get, manifests_of, searched_folders
from tonebench.corpora.splits import ROLES, parse_split
from tonebench.errors import InputError, NotNative
from tonebench.progress import say
from tonebench.wording import count, listing, suggestion

CorpusSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Corpus

PERCEIVED = ":perceived"
_TABLE_STEMS = ("clips", "metadata")


def load_corpus(source: CorpusSource, reading: LoadOptions = WITH_AUDIO) -> Corpus:
    if isinstance(source, Corpus):
        return source
    if isinstance(source, pd.DataFrame):
        return read_own_table(source, "table", reading)
    if not isinstance(source, str | os.PathLike) or not str(source).strip():
        raise InputError(f"A corpus is a name, a folder, a table or a DataFrame, not {source!r}.")
    if isinstance(source, str) and source.endswith(PERCEIVED):
        corpus = load_corpus(source.removesuffix(PERCEIVED), reading)
        return published.as_perceived(corpus)
    if isinstance(source, str) and source.endswith(multidialog.GOLD):
        return multidialog.gold(load_corpus(source.removesuffix(multidialog.GOLD), reading))
    if source == "demo":
        return read_own_table(DEMO / "clips.csv", "demo", reading)
    if isinstance(source, str) and (entry := entry_named(source)):
        return _read_named(entry, find_named(source) or Path(source), reading)
    path = Path(os.path.expanduser(source))  # noqa: PTH111 - never raises
    if not os.path.exists(tables.split_sheet(path)[0]):  # noqa: PTH110 - never raises
        named = find_named(str(source))
        if named is None:
            raise InputError(
                f"{source} is not a file, a folder, or the name of a corpus in "
                f"{searched_folders()}." + suggestion(str(source), ["demo", *catalogue()])
            )
        path = named
    return _read_folder(path, reading) if path.is_dir() else _read_table(path, reading)


def default_corpus(download: bool = False) -> str:
    """RAVDESS if it is on this machine, else the demo; either way the user is told."""
    if (folder := find_named("ravdess")) or download:
        say(f"No corpus was named, so using RAVDESS from {folder or 'its official source'}.")
        return "ravdess"
    say(
        f"No corpus was named and RAVDESS is not in {searched_folders()}, so using the "
        "synthetic demo.\n"
        f"RAVDESS is real speech. {how_to_get(catalogue()['ravdess'])}"
    )
    return "demo"


def _read_named(entry: CatalogueEntry, folder: Path, reading: LoadOptions) -> Corpus:
    if not folder.is_dir():
        if not reading.download:
            raise InputError(f"{entry.title} is not in {searched_folders()}. {how_to_get(entry)}")
        folder = download_corpus(entry)
    if published.has_reader(entry) or entry.emobox:
        return _read_entry(entry, folder, audio_files(folder, video=True), reading)
    return _read_folder(folder, reading, entry)


def _manifests(entry: CatalogueEntry | None, name: str, reading: LoadOptions) -> Path | None:
    """The folder of manifests that the split names, if it does."""
    scheme = None if reading.split is None else parse_split(reading.split, seed=0)
    if scheme is None or scheme.kind != "emobox":
        return None
    return scheme.folder or manifests_of(entry, name, reading.download)


def _read_entry(
    entry: CatalogueEntry, folder: Path, files: list[Path], reading: LoadOptions
) -> Corpus:
    manifests = _manifests(entry, entry.name, reading)
    if not published.has_reader(entry):
        manifests = manifests or manifests_of(entry, entry.name, reading.download)
        return read_from_manifests(entry, manifests, folder, files)
    try:
        corpus = published.read_published(entry, folder, files)
    except NotNative:
        if manifests is None:
            raise
        return read_from_manifests(entry, manifests, folder, files)
    return with_official_labels(corpus, manifests) if manifests else corpus


def _read_table(path: Path, reading: LoadOptions) -> Corpus:
    if oruk.is_shard(path):
        return oruk.read_shards([path], path.stem, reading)
    if embedded.audio_column(path):
        return read_parts([path], path.stem, reading)
    generic = path.stem.casefold() in _TABLE_STEMS
    return read_own_table(path, path.resolve().parent.name if generic else path.stem, reading)


def _tables_in(folder: Path) -> list[Path]:
    paths = (path for path in sorted(folder.iterdir()) if not is_clutter(path.name))
    return [path for path in paths if path.suffix.lower() in tables.SUFFIXES]


def own_table_in(folder: Path) -> list[Path]:
    own = [path for path in _tables_in(folder) if path.stem.casefold() in _TABLE_STEMS]
    if len(own) > 1:
        raise InputError(f"{folder} holds {listing(p.name for p in own)}. Name the table you mean.")
    return own


def _read_folder(folder: Path, reading: LoadOptions, entry: CatalogueEntry | None = None) -> Corpus:
    if multidialog.metadata_in(folder):
        return multidialog.read_corpus(folder, reading.audio)
    files, name = audio_files(folder, video=True), folder.resolve().name
    corpus = _read_tables_in(folder, name, reading)
    if corpus is None and (known := published.recognise(folder, files)):
        return _read_entry(known, folder, files, reading)
    if corpus is None and (manifests := _manifests(entry_named(name), name, reading)):
        return read_from_manifests(
            entry_named(emobox.dataset_of(manifests)), manifests, folder, files
        )
    corpus = corpus or read_class_folders(folder, [p for p in files if not is_video(p)], reading)
    if corpus is None:
        beside = _tables_in(folder)
        raise InputError(
            f"{folder} holds {count(len(files), 'audio file')} and no layout that tonebench knows. "
            "It looked for a table named clips or metadata, also in train/ and test/; Parquet "
            "files with audio; a folder for each emotion; and the file names of RAVDESS, EMO-DB, "
            "CREMA-D and the others in `tonebench list corpora`. "
            + (
                f"If {beside[0].name} lists the clips, name that file."
                if beside
                else "For your own clips, name a table with the columns path, label and speaker."
            )
        )
    return replace(corpus, entry=entry) if entry else corpus


def _read_tables_in(folder: Path, name: str, reading: LoadOptions) -> Corpus | None:
    if own := own_table_in(folder):
        return _read_table(own[0], reading)
    shards = [path for path in _tables_in(folder) if path.suffix == ".parquet"]
    if any(map(oruk.is_shard, shards)):
        return oruk.read_shards(shards, name, reading)
    inner = [
        p for p in sorted(folder.iterdir()) if p.is_dir() and p.name.casefold() in {*ROLES, "data"}
    ]
    shards += [path for below in inner for path in _tables_in(below) if path.suffix == ".parquet"]
    if any(map(embedded.audio_column, shards)):
        return read_parts(shards, name, reading)
    parts = [path for below in inner for path in own_table_in(below)]
    return read_parts(parts, name, reading) if parts else None
