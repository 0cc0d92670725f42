"""EmoBox's fold manifests, matched to the clips of a corpus."""

import json
import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from tonebench.corpora.catalogue import entry_named
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.files import is_clutter
from tonebench.corpora.folds import Fold
from tonebench.corpora.segments import read_times
from tonebench.errors import InputError
from tonebench.labels import label_key
from tonebench.records import Finding
from tonebench.tables import map_distinct, read_table
from tonebench.tables.encoding import decode
from tonebench.wording import count, first_line, listing

_MANIFEST = re.compile(r"(.+)_(train|test)_fold_(\d+)\.jsonl")
_MAX_FOLDERS = 5


def read_folds(folder: Path, corpus: Corpus) -> tuple[list[Fold], list[str], list[Finding]]:
    """The folds, the listed files that the corpus lacks, and findings. `valid` lists are unused."""
    listed = read_listed(folder)
    if listed["key"].isin(corpus.clips["id"]).all():  # the corpus was read from these manifests
        listed["id"] = listed["key"]
    else:
        listed["id"] = listed["path"].map(match_paths(listed["path"], corpus.clips))
    if listed["id"].isna().all():
        raise InputError(
            f"None of the files listed in {folder} is in {corpus.name}: for example "
            f"{listed['path'].iloc[0]}. These folds belong to another corpus."
        )
    missing = sorted({PurePosixPath(path).name for path in listed["path"][listed["id"].isna()]})
    listed = listed.dropna(subset="id")

    def side(number: int, name: str) -> frozenset[str]:
        return frozenset(listed["id"][(listed["fold"] == number) & (listed["side"] == name)])

    numbers = sorted({number for number, _ in _manifests(folder)})
    folds = [Fold(str(k), side(k, "train"), side(k, "test")) for k in numbers]
    return folds, missing, _label_findings(listed, corpus)


def read_listed(folder: Path) -> pd.DataFrame:
    """Every row of every manifest, with its `code` turned into a `label` by the label map."""
    tables = (
        _rows(path).assign(fold=k, side=side) for (k, side), path in _manifests(folder).items()
    )
    listed = pd.concat(tables, ignore_index=True)
    names = _label_map(folder)
    if (entry := entry_named(dataset_of(folder))) and not names:
        names = {
            code.casefold(): name for code, name in entry.layout.codes.get("label", {}).items()
        }
    return listed.assign(label=map_distinct(listed["code"], lambda c: names.get(c.casefold()) or c))


def dataset_of(folder: Path) -> str:
    return next(iter(_manifests(folder).values())).name.rsplit("_", 3)[0]


def _manifests(folder: Path) -> dict[tuple[int, str], Path]:
    found: dict[tuple[int, str], Path] = {}
    for path in sorted([*folder.glob("*.jsonl"), *folder.glob("fold_*/*.jsonl")]):
        match = _MANIFEST.fullmatch(path.name)
        if not match or is_clutter(path.name):
            continue
        first = found.setdefault((int(match[3]), match[2]), path)
        if first != path:
            raise InputError(f"{first} and {path} are the same side of the same fold. Keep one.")
    if not found:
        raise InputError(
            f"{folder} holds no EmoBox manifests. It should be one corpus's folder, "
            "with fold_1/NAME_train_fold_1.jsonl and fold_1/NAME_test_fold_1.jsonl."
        )
    for (number, side), path in found.items():
        other = "test" if side == "train" else "train"
        if (number, other) not in found:
            raise InputError(f"{path} has no {other} manifest beside it.")
    return found


def _rows(path: Path) -> pd.DataFrame:
    table = read_table(
        path,
        {
            "wav": ["audio"],
            "emo": ["label"],
            "key": [],
            "start": ["start_time"],
            "end": ["end_time"],
        },
    )
    table.require("wav")
    table.refuse(table.rows["wav"] == "", "no wav.")
    files = table.rows["wav"].str.replace("\\", "/")
    columns = {
        "key": table.rows.get("key", files),
        "path": files,
        "code": table.rows.get("emo", ""),
    }
    return pd.DataFrame(columns | {"start": np.nan, "end": np.nan} | read_times(table))


def match_paths(listed: pd.Series, clips: pd.DataFrame) -> dict[str, str]:
    """Each listed path's clip: the same stem and, if stems repeat, the most folders in common."""
    by_ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for clip, path in zip(clips["id"], clips["path"], strict=True):
        parts = (*Path(path).parent.parts[-_MAX_FOLDERS:], Path(path).stem)
        for start in range(len(parts)):
            by_ending[parts[start:]].append(clip)
    matches: dict[str, str] = {}
    claimed: dict[str, tuple[str, ...]] = {}
    for path in listed.unique():
        parts = (*PurePosixPath(path).parent.parts, PurePosixPath(path).stem)
        found = next(filter(None, (by_ending.get(parts[i:]) for i in range(len(parts)))), None)
        if found is None:
            continue
        if len(found) > 1:
            raise InputError(f"The manifests' {path} could be any of the clips {listing(found)}.")
        if (rival := claimed.setdefault(found[0], parts)) != parts:
            raise InputError(
                f"The manifests' {path} and {'/'.join(rival)} both match the clip {found[0]}. "
                "One of the two files is missing from the corpus."
            )
        matches[path] = found[0]
    return matches


def _label_map(folder: Path) -> dict[str, str]:
    for path in (folder / "label_map.json", folder.absolute().parent / "label_map.json"):
        if path.is_file():
            try:
                pairs = json.loads(decode(path.read_bytes(), str(path))).items()
            except (OSError, ValueError, AttributeError, RecursionError) as error:
                raise InputError(f"{path} is not a JSON object: {first_line(error)}.") from error
            return {code.casefold(): str(name) for code, name in pairs if name}
    return {}


def _label_findings(listed: pd.DataFrame, corpus: Corpus) -> list[Finding]:
    listed = listed[listed["label"] != ""].drop_duplicates(["id", "label"])
    theirs = listed["label"].map(label_key)
    ours = listed["id"].map(corpus.clips.set_index("id")["label"].fillna("")).map(label_key)
    differing = sorted(set(listed["id"][theirs.to_numpy() != ours.to_numpy()]))
    if not differing:
        return []
    message = (
        f"EmoBox labels {count(len(differing), 'clip')} differently from the corpus "
        f"({listing(differing, limit=3)}). The corpus's labels are used."
    )
    return [Finding("not_comparable", "warning", corpus.name, message, tuple(differing))]
