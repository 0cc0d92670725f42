"""The audio that a user wants predictions for, which needs no labels."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

import numpy as np
import pandas as pd
import soundfile
from numpy.typing import ArrayLike

from tonebench import tables
from tonebench.corpora import columns, huggingface, own_table
from tonebench.corpora.catalogue import entry_named
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.files import audio_files
from tonebench.corpora.locate import CorpusSource, load_corpus
from tonebench.errors import InputError
from tonebench.folders import expand_user
from tonebench.media.audio import MIN_SOURCE_RATE, SUFFIXES, VIDEO_SUFFIXES
from tonebench.wording import first_line, listing

Samples: TypeAlias = tuple[ArrayLike, int]  # with their rate, as soundfile and librosa give them
AudioSource: TypeAlias = CorpusSource | Sequence[CorpusSource] | Samples | ArrayLike

_COLUMNS = ["id", "path", "start", "end"]
_MAX_RATE = 768_000
_MAX_CHANNELS = 8
_MAX_FLOAT_SAMPLE = 16  # a mix may overshoot 1, but not by this much
_FORMS = "files, folders, a corpus, a table with a path column, or (samples, rate)"


@contextmanager
def open_audio(source: AudioSource, rate: int | None = None) -> Iterator[Corpus]:
    """List the recordings in order, under `id`, `path`, `start`, `end` and any `speaker`.

    An array is a temporary file for as long as this is open, so that all else can treat it as one.
    """
    if not is_array(source):
        if rate is not None:
            raise InputError("rate is for an array of samples. A file states its own.")
        yield _read_sources(list(source) if isinstance(source, list | tuple) else [source])
        return
    if isinstance(source, tuple):
        if rate not in (None, source[1]):
            raise InputError(f"The samples come with the rate {source[1]}, and rate is {rate}.")
        source, rate = source
    with TemporaryDirectory() as folder:
        path = Path(folder, "audio.wav")
        soundfile.write(path, _as_floats(source), _checked_rate(rate), "FLOAT", format="RF64")
        yield Corpus("audio", _list_files([path]))


def is_array(source: object) -> bool:
    """Tell whether this is an array or a tensor of samples, with or without its rate."""
    if isinstance(source, tuple) and len(source) == 2:
        source = source[0]
    if isinstance(source, pd.DataFrame) or not hasattr(source, "__array__"):
        return False
    dtype = getattr(source, "dtype", None)
    return not isinstance(source, pd.Series | pd.Index | np.ndarray) or (
        pd.api.types.is_numeric_dtype(dtype)
    )


def _checked_rate(rate: object) -> int:
    if rate is None:
        raise InputError("An array needs its sample rate. Give (samples, rate), or rate=16000.")
    is_number = isinstance(rate, int | float | np.integer | np.floating)
    if not is_number or rate not in range(MIN_SOURCE_RATE, _MAX_RATE + 1):
        raise InputError(
            f"A sample rate is a whole number of Hz from {MIN_SOURCE_RATE:,} to {_MAX_RATE:,}, "
            f"not {rate!r:.40}."
        )
    return int(str(rate).removesuffix(".0"))


def _as_floats(source: object) -> np.ndarray:
    """Return samples × channels from -1 to 1, from an array of either orientation."""
    try:
        samples = np.asarray(source)
    except (RuntimeError, TypeError) as error:  # as for a tensor on a GPU
        raise InputError(f"Cannot read the samples: {first_line(error)}") from error
    if samples.ndim == 1:
        samples = samples[:, None]
    if samples.ndim != 2 or not 1 <= min(samples.shape) <= _MAX_CHANNELS:
        raise InputError(
            f"The samples have the shape {samples.shape}. Give one recording, with at most "
            f"{_MAX_CHANNELS} channels."
        )
    if samples.shape[0] < samples.shape[1]:
        samples = samples.T
    if samples.dtype in (np.int16, np.int32):
        return (samples / -float(np.iinfo(samples.dtype).min)).astype(np.float32)
    if samples.dtype.kind != "f" or np.abs(samples).max() > _MAX_FLOAT_SAMPLE:
        raise InputError(
            f"The samples are {samples.dtype} up to {np.abs(samples).max():g}, so their full scale "
            "is unknown. Give floats from -1 to 1, or int16 or int32."
        )
    return samples.astype(np.float32, copy=False)


def _read_sources(sources: list[object]) -> Corpus:
    if len(sources) == 1 and isinstance(sources[0], pd.Series | pd.Index | np.ndarray):
        sources = list(sources[0])
    if not sources:
        raise InputError(f"There is no audio. Give {_FORMS}.")
    files: list[Path] = []
    corpora = []
    for source in sources:
        if found := _files_of(source):
            files += found
        else:
            corpora.append(_read_corpus(source))
    if files and not any(map(os.path.lexists, files)):
        raise InputError(f"There is no file {listing(files, 3)}.")
    if files:
        corpora.append(Corpus(_name_of(files), _list_files(files)))
    if len(corpora) == 1:
        return corpora[0]

    clips = pd.concat([corpus.clips for corpus in corpora], ignore_index=True)
    if len(repeated := clips["id"][clips["id"].duplicated()]):
        raise InputError(
            f"Several of these sources have a clip called {listing(repeated.unique(), 3)}. "
            "Give one at a time."
        )
    return Corpus("audio", clips)


def _files_of(source: object) -> list[Path]:
    """List the recordings in a folder, or the one that is named. A table or a corpus has none."""
    if isinstance(source, pd.DataFrame | Corpus):
        return []
    if not isinstance(source, str | os.PathLike) or not str(source).strip():
        raise InputError(f"Audio is {_FORMS}, not {source!r:.60}.")
    path = expand_user(source)
    if _is_table(path) or (isinstance(source, str) and _is_corpus_name(source)):
        return []
    if os.path.isdir(path):  # noqa: PTH112 - never raises
        files = sorted(audio_files(path, video=True))
        if not files:
            raise InputError(f"{source} holds no audio or video file.")
        return files
    is_media = path.suffix.lower() in SUFFIXES + VIDEO_SUFFIXES
    return [path] if is_media or os.path.lexists(path) else []


def _is_corpus_name(text: str) -> bool:
    """A folder of the user's own comes first, even if a corpus has its name."""
    return (text == "demo" or entry_named(text) is not None) and not os.path.lexists(text)


def _is_table(path: Path) -> bool:
    file, _ = tables.split_sheet(path)
    return file.suffix.lower() in tables.SUFFIXES and os.path.isfile(file)  # noqa: PTH113


def _name_of(files: list[Path]) -> str:
    if len(files) == 1:
        return files[0].name
    return Path(os.path.commonpath([file.absolute() for file in files])).name or "audio"


def _list_files(files: list[Path]) -> pd.DataFrame:
    paths = pd.Series(list(dict.fromkeys(map(os.path.abspath, files))), dtype="str")
    clips = pd.DataFrame({"id": own_table.make_ids(paths, {}), "path": paths})
    return clips.reindex(columns=_COLUMNS)


def _read_corpus(source: object) -> Corpus:
    assert isinstance(source, str | os.PathLike | pd.DataFrame | Corpus)
    if isinstance(source, pd.DataFrame):
        return _read_table(source, "table")
    if not isinstance(source, Corpus):
        path = expand_user(source)
        if _is_table(path) and not huggingface.audio_column(path):
            return _read_table(path, path.stem)
    corpus = load_corpus(source)
    if "path" not in corpus.clips:
        raise InputError(f"{corpus.name} has no path column, and so no audio.")
    return Corpus(corpus.name, _with_columns(corpus.clips), entry=corpus.entry)


def _read_table(source: Path | pd.DataFrame, name: str) -> Corpus:
    """Read a table as a corpus's is read, but only for where its audio is."""
    roles = {role: own_table.COLUMNS[role] for role in [*_COLUMNS, "speaker"]}
    table = columns.with_id(own_table.without_empty_columns(tables.read_table(source, roles)))
    table.require("path", "id")
    speakers = table.rows.filter(["speaker"])  # which may be empty, unlike in a corpus
    table = replace(table, rows=table.rows.drop(columns=["speaker", "dialogue"], errors="ignore"))
    rows = _with_columns(own_table.locate_clips(table, audio=True).rows.assign(**speakers))
    rows, _ = columns.without_repeats(table, rows, "audio")
    return Corpus(name, rows.reset_index(drop=True))


def _with_columns(clips: pd.DataFrame) -> pd.DataFrame:
    return clips.reindex(columns=_COLUMNS).assign(
        **clips.filter(["speaker"]).replace("", "unknown")
    )
