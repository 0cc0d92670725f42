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
from tonebench.corpora.corpus import Corpus, make_corpus
from tonebench.corpora.download import RAW, download_lists, fetch_files
from tonebench.corpora.files import audio_files, find_table
from tonebench.corpora.folds import assign_folds
from tonebench.corpora.locate import CorpusSource, load_corpus, own_table_in
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.places import find_named, searched_folders
from tonebench.corpora.sampling import balanced_sample
from tonebench.corpora.splits import ROLES, check_seed
from tonebench.errors import InputError
from tonebench.labels import class_names
from tonebench.progress import say
from tonebench.records import Finding
from tonebench.wording import count, listing, suggestion

OFFICIAL, COLUMN = "official", "column"
SIDES = ("train", "valid", "test")

_PARTS, _MIN_SPEAKERS = 10, 5
_MEGABYTES_A_TURN = 0.35  # 480 hours in about 243,000 turns, as 16-bit samples at 24 kHz


@dataclass(frozen=True, eq=False, repr=False)
class Subset:
    """`corpus` has a `split` column. `natural` counts the classes that it was drawn from."""

    corpus: Corpus
    natural: dict[str, int]
    description: str
    is_official: bool = False
    folder: Path | None = None  # DeepDialogue's, where segments may still be missing

    def __repr__(self) -> str:
        clips = self.corpus.clips
        sizes = " / ".join(f"{clips['split'].eq(side).sum():,}" for side in SIDES)
        lines = [f"{self.corpus.title}: {self.description}", f"train / validation / test: {sizes}"]
        if "dialogue" in clips:
            trained, tested = (clips["dialogue"][clips["split"] == s] for s in ("train", "test"))
            shared = count(int(tested.isin(trained).sum()), "test turn")
            lines.append(f"{shared} share a dialogue with training")
        return "\n".join(lines)


def choose(
    corpus: CorpusSource,
    per_class: int = 1000,
    split: str | os.PathLike[str] | None = None,
    *,
    seed: int = 0,
    download: bool = False,
) -> Subset:
    """A balanced sample, split by speaker or dialogue; or the clips that `split` lists."""
    check_seed(seed)
    if per_class < len(SIDES):
        raise InputError(f"per_class must be at least {len(SIDES)}, not {per_class}.")
    if (folder := _native_folder(corpus)) is not None:
        return _from_native(folder, per_class, split, seed, download)
    whole = load_corpus(corpus, LoadOptions(download=download))
    whole.require_one_label()
    if split is not None and split != COLUMN:
        raise InputError(
            f"For {whole.name}, split must be left empty or be {COLUMN!r}, not {str(split)!r}: "
            f"{OFFICIAL!r} and folders of lists are DeepDialogue's."
        )
    labelled = whole.clips.dropna(subset="label")
    if split == COLUMN:
        clips, description, findings = (
            _by_column(whole.name, labelled),
            "the table's own split",
            list[Finding](),
        )
    else:
        clips, description, findings = _sampled(whole.name, labelled, per_class, seed)
    chosen = replace(
        whole, clips=clips.reset_index(drop=True), findings=(*whole.findings, *findings)
    )
    return Subset(chosen, dict(whole.class_counts), description)


def _native_folder(corpus: CorpusSource) -> Path | None:
    if not isinstance(corpus, str | os.PathLike) or corpus == "demo":
        return None
    if isinstance(corpus, str) and (entry := entry_named(corpus)):
        own = Path(corpus) if Path(corpus).is_dir() else RAW / native.NAME
        return (find_named(corpus) or own) if entry.name == native.NAME else None
    folder = Path(os.path.expanduser(corpus))  # noqa: PTH111 - never raises
    if not os.path.isdir(folder) or own_table_in(folder):  # noqa: PTH112 - never raises
        return None
    entry = published.recognise(folder, audio_files(folder))
    return folder if entry and entry.name == native.NAME else None


def _from_native(
    folder: Path, per_class: int, split: str | os.PathLike[str] | None, seed: int, download: bool
) -> Subset:
    lists = None if split is None else native.read_lists(_lists_folder(folder, split, download))
    index, here = native.read_index(folder), native.read_present(folder)
    if index is None and download:
        fetch_files(native.REPOSITORY, [native.INDEX], folder)
        index = native.read_index(folder)
    pool = index if download and index is not None else here
    if lists is not None:
        clips, description, findings = lists, "the turns of the three lists", list[Finding]()
    elif pool.empty:
        raise InputError(
            f"DeepDialogue is not in {searched_folders()}. Set download to fetch the "
            "segments that are "
            f"needed from {catalogue()[native.NAME].source}."
        )
    else:
        clips, description, findings = _sampled(native.NAME, pool, per_class, seed)
    found = clips["id"].map(here.set_index("id")["path"]) if len(here) else np.nan
    expected = f"{folder.absolute()}/" + clips["id"].map(native.hub_file)
    clips = clips.assign(path=found, language="English").fillna({"path": expected})
    whole = index if index is not None else pd.concat([clips, here]).drop_duplicates("id")
    if index is None:
        message = (
            f"Without the hub's index, the natural class balance is that of the {len(whole):,} "
            "turns that are here or listed. For a part of the corpus, it is not the corpus's."
        )
        findings.append(Finding("balance_unknown", "info", native.NAME, message))
    counts, natural = Counter(whole["label"].value_counts().to_dict()), Counter[str]()
    for label, name in class_names(counts).items():
        natural[name] += counts[label]
    chosen = make_corpus(native.NAME, clips, findings, catalogue()[native.NAME])
    sizes = tuple(int(clips["split"].eq(side).sum()) for side in SIDES)
    return Subset(chosen, dict(natural), description, sizes == native.LIST_SIZES, folder)


def _lists_folder(folder: Path, split: str | os.PathLike[str], download: bool) -> Path:
    if split != OFFICIAL:
        if not os.path.isdir(lists := Path(os.path.expanduser(split))):  # noqa: PTH111, PTH112 - never raise
            raise InputError(
                f"For DeepDialogue, split must be left empty, or be {OFFICIAL!r} or a folder of "
                f"lists, not {str(split)!r}.{suggestion(str(split), [OFFICIAL])}"
            )
        return lists
    if found := find_table(folder, native.LISTS["valid"]):
        return found.parent
    if not download:
        raise InputError(
            f"The authors' lists are not in {folder}. Set download, or name their folder as split."
        )
    return download_lists(native.LISTS_URL, list(native.LISTS.values()), folder / "ser")


def _sampled(
    name: str, whole: pd.DataFrame, per_class: int, seed: int
) -> tuple[pd.DataFrame, str, list[Finding]]:
    clips = balanced_sample(whole, per_class, seed).sort_values("id")
    # A synthetic corpus may have two voices, and then only its dialogues can be held out.
    units = [unit for unit in ("speaker", "dialogue", "id") if unit in clips]
    if units[:2] == ["speaker", "dialogue"] and clips["speaker"].nunique() < _MIN_SPEAKERS:
        del units[0]
    groups, unit = pd.factorize(clips[units[0]], sort=True)[0], units[0].replace("id", "clip")
    if (parts := min(_PARTS, groups.max() + 1)) < len(SIDES):
        raise InputError(
            f"{name} has {count(parts, unit)}, and training, validation and test each need their "
            "own. Add a dialogue column, or give the table a split column and set split to column."
        )
    part, tested = assign_folds(groups, clips["label"].to_numpy(), parts, seed), round(parts / 5)
    clips = clips.assign(
        split=np.select([part < tested, part == tested], ["test", "valid"], "train")
    )
    description = f"up to {per_class:,} clips a class, split by {unit}, seed {seed}"
    return clips, description, list(_shortfall(name, clips, per_class))


def _shortfall(name: str, clips: pd.DataFrame, per_class: int) -> Iterator[Finding]:
    counts = clips["label"].value_counts().sort_index()
    if len(short := counts[counts < per_class]):
        found = listing((f"{label} ({number:,})" for label, number in short.items()), limit=12)
        message = f"There are fewer than the {per_class:,} clips asked for of {found}."
        yield Finding("shortfall", "warning", name, message)


def _by_column(name: str, clips: pd.DataFrame) -> pd.DataFrame:
    sides = clips["split"].str.casefold().map(ROLES) if "split" in clips else None
    if sides is None or set(sides) != set(SIDES):
        raise InputError(
            f"{name} needs a split column that holds train, valid and test, and no more."
        )
    return clips.assign(split=sides)


def fetch_segments(subset: Subset, download: bool, skip: bool) -> None:
    clips = subset.corpus.clips
    absent = clips["id"][~clips["path"].map(os.path.isfile)] if subset.folder else []
    if len(absent) and download:
        assert subset.folder
        entry, size = catalogue()[native.NAME], len(absent) * _MEGABYTES_A_TURN
        say(f"{entry.title}: {entry.licence}. Cite {entry.credit}.")
        say(f"Downloading {count(len(absent), 'segment')}, about {size:,.0f} MB")
        fetch_files(native.REPOSITORY, list(map(native.hub_file, absent)), subset.folder)
    elif len(absent) > (len(clips) - 1 if skip else 0):
        raise InputError(
            f"{len(absent):,} of the {count(len(clips), 'segment')} are not in {subset.folder} "
            f"({listing(absent, limit=2)}). Set download to fetch them. The lists give: "
            + "; ".join(repr(subset).splitlines()[1:])
            + "."
        )
