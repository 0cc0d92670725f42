"""From what the user typed, which is a name, a folder or a table, to the reader for it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from tonebench import tables
from tonebench.about import DEMO
from tonebench.corpora import emobox, huggingface, kaldi, multidialog, published
from tonebench.corpora.catalogue import CatalogueEntry, catalogue, entry_named
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.download import download_corpus
from tonebench.corpora.files import audio_files, is_clutter, is_video
from tonebench.corpora.own_table import LoadOptions, read_own_table
from tonebench.corpora.places import find_manifests, find_named, how_to_get, searched_folders
from tonebench.corpora.rating_columns import rate_corpus
from tonebench.corpora.splits import ROLES, parse_split
from tonebench.errors import InputError, NotNative
from tonebench.folders import expand_user
from tonebench.progress import say
from tonebench.wording import count, listing, suggestion

CorpusSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Corpus

PERCEIVED = ":perceived"

_DEFAULT_OPTIONS = LoadOptions()
_TABLE_STEMS = ("clips", "metadata")  # a table of such a name describes the folder that it is in


def load_corpus(source: CorpusSource, options: LoadOptions = _DEFAULT_OPTIONS) -> Corpus:
    """Read a corpus from a name, a folder, a table or a DataFrame.

    A text may end in `:perceived`, for the listeners' labels, or in MultiDialog's `:gold`.
    """
    corpus = _load(source, options)
    return rate_corpus(corpus, options.targets) if options.targets else corpus


def _load(source: CorpusSource, options: LoadOptions) -> Corpus:
    if isinstance(source, Corpus):
        return source
    if isinstance(source, pd.DataFrame):
        return read_own_table(source, "table", options)
    if not isinstance(source, str | os.PathLike) or not str(source).strip():
        raise InputError(f"A corpus is a name, a folder, a table or a DataFrame, not {source!r}.")
    if isinstance(source, str):
        if source.endswith(PERCEIVED):
            corpus = _load(source.removesuffix(PERCEIVED), replace(options, targets=()))
            return published.as_perceived(corpus)
        if source.endswith(multidialog.GOLD):
            corpus = _load(source.removesuffix(multidialog.GOLD), options)
            return multidialog.keep_gold_actors(corpus)
        if source == "demo":
            return read_own_table(DEMO / "clips.csv", "demo", options)
        if entry := entry_named(source):
            return _read_named(entry, find_named(source) or Path(source), options)
    path = _find_path(source)
    return _read_folder(path, options) if path.is_dir() else _read_table(path, options)


def default_corpus(download: bool = False) -> str:
    """Choose RAVDESS if it is here or may be downloaded, else the demo, and tell the user."""
    folder = find_named("ravdess")
    if folder or download:
        say(f"No corpus was named, so using RAVDESS from {folder or 'its official source'}.")
        return "ravdess"
    say(
        f"No corpus was named and RAVDESS is not in {searched_folders()}, so using the "
        "synthetic demo.\n"
        f"RAVDESS is real speech. {how_to_get(catalogue()['ravdess'])}"
    )
    return "demo"


def _find_path(source: str | os.PathLike[str]) -> Path:
    """Return the file or folder that was typed, or else the one of that name in a data folder."""
    path = expand_user(source)
    file, _ = tables.split_sheet(path)
    if os.path.exists(file):  # noqa: PTH110 - never raises
        return path
    if folder := find_named(str(source)):
        return folder
    raise InputError(
        f"{source} is not a file, a folder, or the name of a corpus in {searched_folders()}."
        + suggestion(str(source), ["demo", *catalogue()])
    )


def _read_named(entry: CatalogueEntry, folder: Path, options: LoadOptions) -> Corpus:
    """Read a corpus that was asked for by name, downloading it first if that is allowed."""
    if not folder.is_dir():
        if not options.download:
            raise InputError(f"{entry.title} is not in {searched_folders()}. {how_to_get(entry)}")
        folder = download_corpus(entry)
    if published.has_reader(entry) or entry.emobox:
        return _read_catalogued(entry, folder, audio_files(folder, video=True), options)
    return _read_folder(folder, options, entry)


def _read_catalogued(
    entry: CatalogueEntry, folder: Path, files: list[Path], options: LoadOptions
) -> Corpus:
    """Read a corpus by its own names and tables, or failing that by EmoBox's manifests."""
    manifests = _manifests_of_split(entry, entry.name, options)
    if not published.has_reader(entry):
        manifests = manifests or find_manifests(entry, entry.name, options.download)
        return emobox.read_corpus(entry, manifests, folder, files)
    try:
        corpus = published.read_published(entry, folder, files)
    except NotNative:
        if manifests is None:
            raise
        return emobox.read_corpus(entry, manifests, folder, files)
    return emobox.with_labels(corpus, manifests) if manifests else corpus


def _manifests_of_split(
    entry: CatalogueEntry | None, name: str, options: LoadOptions
) -> Path | None:
    """Return the folder of EmoBox's manifests, if the split is theirs."""
    if options.split is None:
        return None
    spec = parse_split(options.split, seed=0)
    if spec.kind != "emobox":
        return None
    return spec.folder or find_manifests(entry, name, options.download)


def _read_table(path: Path, options: LoadOptions) -> Corpus:
    if huggingface.is_oruk_shard(path):
        return huggingface.read_oruk_shards([path], path.stem, options)
    if huggingface.audio_column(path):
        return huggingface.read_parts([path], path.stem, options)
    name = path.resolve().parent.name if path.stem.casefold() in _TABLE_STEMS else path.stem
    return huggingface.read_table_with_class_names(path, name, options)


def _read_folder(folder: Path, options: LoadOptions, entry: CatalogueEntry | None = None) -> Corpus:
    """Try each layout in turn. `entry` is the corpus that the user called the folder, if any."""
    if multidialog.metadata_in(folder):
        return multidialog.read_corpus(folder, options.audio)
    files = audio_files(folder, video=True)
    name = folder.resolve().name
    corpus = _read_tables_in(folder, name, options)
    if corpus is None and (folders := kaldi.data_folders(folder)):
        corpus = kaldi.read_corpus(folders, name, options)
    if corpus is None:
        if recognised := published.recognise(folder, files):
            return _read_catalogued(recognised, folder, files, options)
        if manifests := _manifests_of_split(entry_named(name), name, options):
            listed_entry = entry_named(emobox.dataset_name(manifests))
            return emobox.read_corpus(listed_entry, manifests, folder, files)
        audio = [path for path in files if not is_video(path)]
        corpus = huggingface.read_class_folders(folder, audio, options)
        corpus = corpus or huggingface.read_beside_audio(files, name, options)
    if corpus is None:
        raise _unknown_layout(folder, files)
    return replace(corpus, entry=entry) if entry else corpus


def _unknown_layout(folder: Path, files: list[Path]) -> InputError:
    if other_tables := _tables_in(folder):
        advice = f"If {other_tables[0].name} lists the clips, name that file."
    else:
        advice = "For your own clips, name a table with the columns path, label and speaker."
    return InputError(
        f"{folder} holds {count(len(files), 'audio file')} and no layout that tonebench knows. "
        "It looked for a table named clips or metadata, also in train/ and test/; Parquet "
        "files with audio; a folder for each emotion; Kaldi's wav.scp; labels of Audacity, Praat "
        "or ELAN beside each recording; and the file names of RAVDESS, EMO-DB, "
        f"CREMA-D and the others in `tonebench list corpora`. {advice}"
    )


def _read_tables_in(folder: Path, name: str, options: LoadOptions) -> Corpus | None:
    """Read the folder's own table, else its Parquet shards, else a table in each split's folder."""
    if clip_tables := own_table_in(folder):
        return _read_table(clip_tables[0], options)
    shards = _shards_in(folder)
    if any(map(huggingface.is_oruk_shard, shards)):
        return huggingface.read_oruk_shards(shards, name, options)

    subfolders = _split_folders(folder)
    subfolders += [inner for path in subfolders for inner in _split_folders(path)]
    for subfolder in subfolders:
        shards += _shards_in(subfolder)
    if any(map(huggingface.audio_column, shards)):
        return huggingface.read_parts(shards, name, options)
    parts = [table for subfolder in subfolders for table in own_table_in(subfolder)]
    return huggingface.read_parts(parts, name, options) if parts else None


def _split_folders(folder: Path) -> list[Path]:
    names = {*ROLES, "data"}
    return [p for p in sorted(folder.iterdir()) if p.name.casefold() in names and p.is_dir()]


def own_table_in(folder: Path) -> list[Path]:
    """List the folder's tables named clips or metadata. More than one is refused."""
    paths = [path for path in _tables_in(folder) if path.stem.casefold() in _TABLE_STEMS]
    if len(paths) > 1:
        names = listing(path.name for path in paths)
        raise InputError(f"{folder} holds {names}. Name the table you mean.")
    return paths


def _tables_in(folder: Path) -> list[Path]:
    paths = [path for path in sorted(folder.iterdir()) if not is_clutter(path.name)]
    return [path for path in paths if path.suffix.lower() in tables.SUFFIXES]


def _shards_in(folder: Path) -> list[Path]:
    return [path for path in _tables_in(folder) if path.suffix == ".parquet"]
