"""Which turns to train, validate and test on, settled before any audio is opened."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tonebench.corpora import deepdialogue as native
from tonebench.corpora import published
from tonebench.corpora.catalogue import catalogue, entry_named
from tonebench.corpora.corpus import Corpus, grouped_by, make_corpus
from tonebench.corpora.download import RAW, download_lists, fetch_files
from tonebench.corpora.files import audio_files, find_table
from tonebench.corpora.folds import assign_folds
from tonebench.corpora.locate import CorpusSource, load_corpus, own_table_in
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.places import find_named, searched_folders
from tonebench.corpora.sampling import balanced_sample
from tonebench.corpora.splits import ROLES, check_seed
from tonebench.errors import InputError
from tonebench.folders import expand_user
from tonebench.labels import class_names
from tonebench.progress import say
from tonebench.records import Finding
from tonebench.wording import count, listing, suggestion

_SETS = ("train", "valid", "test")
_MAX_PARTS = 10  # of a sample: a fifth of them is tested on, and one is for validation
_MIN_SPEAKERS = 5
_MEGABYTES_A_TURN = 0.35  # 480 hours in about 243,000 turns, as 16-bit samples at 24 kHz


@dataclass(frozen=True, eq=False, repr=False)
class Subset:
    """The clips that were chosen from a corpus."""

    corpus: Corpus  # with a `split` column
    natural: dict[str, int]  # how many clips each class has in the whole corpus
    description: str
    is_official: bool = False  # whether its three sets have the sizes of the authors' lists
    folder: Path | None = None  # DeepDialogue's, where segments may still be missing

    def __repr__(self) -> str:
        return "\n".join([f"{self.corpus.title}: {self.description}", *self._describe_sets()])

    def _describe_sets(self) -> Iterator[str]:
        clips = self.corpus.clips
        yield "train / validation / test: " + " / ".join(f"{size:,}" for size in _set_sizes(clips))
        if "dialogue" in clips:
            in_training = clips["dialogue"][clips["split"] == "train"]
            shared = clips["dialogue"][clips["split"] == "test"].isin(in_training)
            yield f"{count(int(shared.sum()), 'test turn')} share a dialogue with training"

    def fetch_segments(self, download: bool, skip_unreadable: bool) -> None:
        """Download the chosen segments of DeepDialogue that are missing, or refuse to go on."""
        if self.folder is None:
            return
        clips = self.corpus.clips
        missing = clips["id"][~clips["path"].map(os.path.isfile)]
        if missing.empty:
            return
        if download:
            entry = catalogue()[native.NAME]
            megabytes = len(missing) * _MEGABYTES_A_TURN
            say(f"{entry.title}: {entry.licence}. Cite {entry.credit}.")
            say(f"Downloading {count(len(missing), 'segment')}, about {megabytes:,.0f} MB")
            fetch_files(native.REPOSITORY, list(map(native.hub_file, missing)), self.folder)
        elif not skip_unreadable or len(missing) == len(clips):
            raise InputError(
                f"{len(missing):,} of the {count(len(clips), 'segment')} are not in {self.folder} "
                f"({listing(missing, limit=2)}). Set download to fetch them. The lists give: "
                f"{'; '.join(self._describe_sets())}."
            )


def choose(
    corpus: CorpusSource,
    per_class: int = 1000,
    split: str | os.PathLike[str] | None = None,
    *,
    seed: int = 0,
    download: bool = False,
) -> Subset:
    """Draw a balanced sample and split it by speaker or dialogue, or take the clips of a split.

    Args:
        corpus: What to train on: `deepdialogue`, another name, a folder, a table or a DataFrame.
        per_class: The most clips that the sample takes of each class.
        split: In place of a sample. For DeepDialogue, `official` or a folder of such lists; for
            another corpus, `column`.
        seed: The seed of the sample and of its split.
        download: Whether to fetch an open corpus, or DeepDialogue's index and lists, if missing.

    Returns:
        The clips to train, validate and test on.

    Example:
        ```python
        subset = deepdialogue.choose("demo", per_class=30)
        ```
    """
    check_seed(seed)
    if per_class < len(_SETS):
        raise InputError(f"per_class must be at least {len(_SETS)}, not {per_class}.")
    if folder := _native_folder(corpus):
        return _choose_native(folder, per_class, split, seed, download)

    whole = load_corpus(corpus, LoadOptions(download=download))
    whole.require_one_label()
    clips = whole.clips.dropna(subset="label")
    findings = list(whole.findings)
    if split is None:
        clips, description = _sample(whole.name, clips, per_class, seed)
        findings += _shortfall(whole.name, clips, per_class)
    elif split == "column":
        clips = _split_by_column(whole.name, clips)
        description = "the table's own split"
    else:
        raise InputError(
            f"For {whole.name}, split must be left empty or be 'column', not {str(split)!r}: "
            "'official' and folders of lists are DeepDialogue's."
        )
    chosen = replace(whole, clips=clips.reset_index(drop=True), findings=tuple(findings))
    return Subset(chosen, dict(whole.class_counts), description)


def _set_sizes(clips: pd.DataFrame) -> tuple[int, ...]:
    return tuple(int(clips["split"].eq(name).sum()) for name in _SETS)


def _sample(name: str, whole: pd.DataFrame, per_class: int, seed: int) -> tuple[pd.DataFrame, str]:
    """Return a balanced sample with a `split` column, and its description."""
    clips = balanced_sample(whole, per_class, seed).sort_values("id")
    unit = grouped_by(clips)
    if unit == "speaker" and "dialogue" in clips and clips["speaker"].nunique() < _MIN_SPEAKERS:
        unit = "dialogue"  # a synthetic corpus may have two voices, too few to hold any out
    groups, _ = pd.factorize(clips["id" if unit == "clip" else unit], sort=True)
    parts = min(_MAX_PARTS, groups.max() + 1)
    if parts < len(_SETS):
        raise InputError(
            f"{name} has {count(parts, unit)}, and training, validation and test each need their "
            "own. Add a dialogue column, or give the table a split column and set split to column."
        )
    part = assign_folds(groups, clips["label"].to_numpy(), parts, seed)
    test_parts = round(parts / 5)
    split = np.select([part < test_parts, part == test_parts], ["test", "valid"], "train")
    description = f"up to {per_class:,} clips a class, split by {unit}, seed {seed}"
    return clips.assign(split=split), description


def _shortfall(name: str, clips: pd.DataFrame, per_class: int) -> Iterator[Finding]:
    counts = clips["label"].value_counts().sort_index()
    if short := [f"{label} ({size:,})" for label, size in counts.items() if size < per_class]:
        classes = listing(short, limit=12)
        message = f"There are fewer than the {per_class:,} clips asked for of {classes}."
        yield Finding("shortfall", "warning", name, message)


def _split_by_column(name: str, clips: pd.DataFrame) -> pd.DataFrame:
    split = clips["split"].str.casefold().map(ROLES) if "split" in clips else []
    if set(split) != set(_SETS):
        raise InputError(
            f"{name} needs a split column that holds train, valid and test, and no more."
        )
    return clips.assign(split=split)


# DeepDialogue itself, which is too large to download whole


def _native_folder(corpus: CorpusSource) -> Path | None:
    """Return where DeepDialogue is or will be, or None if this is another corpus."""
    if not isinstance(corpus, str | os.PathLike) or corpus == "demo":
        return None
    entry = entry_named(corpus) if isinstance(corpus, str) else None
    if entry:
        if entry.name != native.NAME:
            return None
        fallback = Path(corpus) if Path(corpus).is_dir() else RAW / native.NAME
        return find_named(str(corpus)) or fallback
    folder = expand_user(corpus)
    if not os.path.isdir(folder) or own_table_in(folder):  # noqa: PTH112 - never raises
        return None
    entry = published.recognise(folder, audio_files(folder))
    return folder if entry and entry.name == native.NAME else None


def _choose_native(
    folder: Path, per_class: int, split: str | os.PathLike[str] | None, seed: int, download: bool
) -> Subset:
    entry = catalogue()[native.NAME]
    clips = None if split is None else native.read_lists(_lists_folder(folder, split, download))
    index = native.read_index(folder)
    present = native.read_present(folder)
    if index is None and download:
        fetch_files(native.REPOSITORY, [native.INDEX], folder)
        index = native.read_index(folder)

    description = "the turns of the three lists"
    findings: list[Finding] = []
    if clips is None:
        available = index if download and index is not None else present
        if available.empty:
            raise InputError(
                f"DeepDialogue is not in {searched_folders()}. Set download to fetch the segments "
                f"that are needed from {entry.source}."
            )
        clips, description = _sample(native.NAME, available, per_class, seed)
        findings += _shortfall(native.NAME, clips, per_class)

    paths = clips["id"].map(present.set_index("id")["path"]) if len(present) else np.nan
    paths_once_fetched = f"{folder.absolute()}/" + clips["id"].map(native.hub_file)
    clips = clips.assign(path=paths, language="English").fillna({"path": paths_once_fetched})
    if index is None:
        index = pd.concat([clips, present]).drop_duplicates("id")
        message = (
            f"Without the hub's index, the natural class balance is that of the {len(index):,} "
            "turns that are here or listed. For a part of the corpus, it is not the corpus's."
        )
        findings.append(Finding("balance_unknown", "info", native.NAME, message))

    label_counts = index["label"].value_counts().to_dict()
    natural = Counter[str]()
    for label, name in class_names(label_counts).items():
        natural[name] += label_counts[label]
    chosen = make_corpus(native.NAME, clips, findings, entry)
    is_official = _set_sizes(clips) == native.LIST_SIZES
    return Subset(chosen, dict(natural), description, is_official, folder)


def _lists_folder(folder: Path, split: str | os.PathLike[str], download: bool) -> Path:
    if split != "official":
        if not os.path.isdir(expand_user(split)):  # noqa: PTH112 - never raises
            raise InputError(
                "For DeepDialogue, split must be left empty, or be 'official' or a folder of "
                f"lists, not {str(split)!r}.{suggestion(str(split), ['official'])}"
            )
        return expand_user(split)
    if path := find_table(folder, native.LISTS["valid"]):
        return path.parent
    if not download:
        raise InputError(
            f"The authors' lists are not in {folder}. Set download, or name their folder as split."
        )
    return download_lists(native.LISTS_URL, list(native.LISTS.values()), folder / "ser")
