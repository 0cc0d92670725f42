"""EmoBox's manifests: as the folds of a corpus, as its labels, or as the corpus itself.

A corpus's folder of manifests has a training and a test list for each fold, and a label map. The
`valid` lists are not used.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePath, PurePosixPath

import numpy as np
import pandas as pd

from tonebench.corpora.catalogue import CatalogueEntry, entry_named
from tonebench.corpora.corpus import Corpus, make_corpus
from tonebench.corpora.files import is_clutter
from tonebench.corpora.folds import Fold
from tonebench.corpora.joining import NO_MATCH, match_keys
from tonebench.corpora.published import with_language
from tonebench.corpora.segments import read_times
from tonebench.errors import InputError
from tonebench.labels import label_key
from tonebench.records import Finding
from tonebench.tables import map_distinct, read_table
from tonebench.tables.formats import read_text
from tonebench.wording import count, first_line, listing

_MANIFEST = re.compile(r".+_(?P<role>train|test)_fold_(?P<fold>\d+)\.jsonl")
_COLUMNS = {
    "wav": ["audio"],
    "emo": ["label"],
    "key": [],
    "start": ["start_time"],
    "end": ["end_time"],
}
_COLUMNS_IN_FILE_NAMES = ["speaker", "dialogue", "sex", "language", "sentence", "text"]


def read_folds(manifests: Path, corpus: Corpus) -> tuple[list[Fold], list[str], list[Finding]]:
    """Return the folds, the names of the listed files that the corpus lacks, and findings."""
    rows = _read_manifests(manifests)
    if rows["key"].isin(corpus.clips["id"]).all():  # the corpus was read from these manifests
        rows["id"] = rows["key"]
    else:
        rows["id"] = _match_clips(rows, corpus, manifests)
    is_missing = rows["id"].isna()
    if is_missing.all():
        raise InputError(
            f"None of the files listed in {manifests} is in {corpus.name}: for example "
            f"{rows['path'].iloc[0]}. These folds belong to another corpus."
        )
    missing_files = sorted({PurePosixPath(path).name for path in rows["path"][is_missing]})
    numbers = sorted(rows["fold"].unique())
    rows = rows[~is_missing]

    folds = []
    for number in numbers:
        in_fold = rows["fold"] == number
        train = frozenset(rows["id"][in_fold & (rows["role"] == "train")])
        test = frozenset(rows["id"][in_fold & (rows["role"] == "test")])
        folds.append(Fold(str(number), train, test))
    return folds, missing_files, list(_check_labels(rows, corpus))


def _check_labels(rows: pd.DataFrame, corpus: Corpus) -> Iterator[Finding]:
    """Report the clips whose label in the manifests is not the corpus's."""
    rows = rows[rows["label"] != ""].drop_duplicates(["id", "label"])
    label_of = corpus.clips.set_index("id")["label"].fillna("")
    in_manifests = rows["label"].map(label_key).to_numpy()
    in_corpus = rows["id"].map(label_of).map(label_key).to_numpy()
    if differing := sorted(set(rows["id"][in_manifests != in_corpus])):
        message = (
            f"EmoBox labels {count(len(differing), 'clip')} differently from the corpus "
            f"({listing(differing, limit=3)}). The corpus's labels are used."
        )
        yield Finding("not_comparable", "warning", corpus.name, message, tuple(differing))


def with_labels(corpus: Corpus, manifests: Path) -> Corpus:
    """Give each clip that the manifests list EmoBox's label, and report those that change."""
    rows = _read_manifests(manifests)
    rows = rows[rows["label"] != ""]
    ids = _match_clips(rows, corpus, manifests)
    label_of = dict(zip(ids, rows["label"].map(label_key), strict=True))
    old_labels = corpus.clips["label"]
    new_labels = corpus.clips["id"].map(label_of)
    changed = new_labels.notna() & (new_labels != old_labels.fillna("").map(label_key))
    if not changed.any():
        return corpus

    changes = Counter(zip(old_labels[changed].fillna("no label"), new_labels[changed], strict=True))
    phrases = [f"{old} into {new} ({times:,})" for (old, new), times in changes.most_common()]
    message = f"EmoBox's labels turn {listing(phrases)}."
    changed_ids = tuple(corpus.clips["id"][changed])
    finding = Finding("label_merge", "warning", corpus.name, message, changed_ids)
    clips = corpus.clips.assign(label=old_labels.mask(changed, new_labels))
    return replace(corpus, clips=clips, findings=(*corpus.findings, finding))


def read_corpus(
    entry: CatalogueEntry | None, manifests: Path, folder: Path, files: list[Path]
) -> Corpus:
    """Make a corpus of the clips that the manifests list, with their audio among `files`.

    A listed file that is not under the folder stays, so that the audit names it.
    """
    name = entry.name if entry else folder.resolve().name
    rows = _read_manifests(manifests).drop_duplicates(["key", "path", "start", "end"])
    best_format: dict[str, str] = {}
    if entry:
        files = entry.layout.without_replaced(files)
    for file in files:  # the best formats come first
        best_format.setdefault(_file_key(file.absolute(), entry), str(file.absolute()))
    paths = _match_files(rows, best_format, manifests, entry).map(best_format)
    if paths.isna().all():
        raise InputError(
            f"None of the files that {manifests} lists is under {folder}: for example "
            f"{PurePosixPath(rows['path'].iloc[0]).name}."
        )
    repeated = rows["key"][rows["key"].duplicated()]
    if len(repeated):
        raise InputError(f"{manifests} gives the key {repeated.iloc[0]!r} to different clips.")
    if rows["label"].eq("").any():
        raise InputError(f"{manifests} has rows without a label.")

    expected_paths = rows["path"][paths.isna()].map(lambda path: str(folder.absolute() / path))
    clips = rows[["key", "label", "start", "end"]].rename(columns={"key": "id"})
    clips["path"] = paths.fillna(expected_paths)
    clips = clips.dropna(axis="columns", how="all").reset_index(drop=True)
    if entry:
        clips = with_language(entry, clips.join(_parse_file_names(entry, rows["path"])))
    findings = list(_report_merges(name, rows))
    if entry and entry.clips and entry.clips != len(clips):
        message = f"EmoBox's folds have {len(clips):,} clips; {entry.title} has {entry.clips:,}."
        findings.append(Finding("untested_clips", "info", name, message))
    return make_corpus(name, clips, findings, entry)


def _parse_file_names(entry: CatalogueEntry, paths: pd.Series) -> pd.DataFrame:
    """Return the columns, such as the speaker, that every one of the file names gives.

    A speaker for only some of the clips would promise an independence that is not checked.
    """
    parsed = pd.DataFrame([entry.layout.parse(PurePosixPath(path)) or {} for path in paths])
    return parsed.filter(_COLUMNS_IN_FILE_NAMES).dropna(axis="columns")


def _report_merges(name: str, rows: pd.DataFrame) -> Iterator[Finding]:
    """Report the labels to which the label map sends more than one code."""
    merges = []
    for label, codes in rows["code"].map(label_key).groupby(rows["label"].map(label_key)):
        if codes.nunique() > 1:
            counts = [f"{code} ({times:,})" for code, times in codes.value_counts().items()]
            merges.append(f"{' + '.join(counts)} as {label}")
    if merges:
        message = f"EmoBox's label map merges {listing(merges, separator='; ')}."
        yield Finding("label_merge", "warning", name, message)


# Matching the listed paths


def _match_clips(rows: pd.DataFrame, corpus: Corpus, manifests: Path) -> pd.Series:
    """Return the id of the clip that each row lists, or NaN. Only paths are compared, never ids."""
    clips = corpus.clips
    clip_files = clips["path"].map(lambda path: _file_key(path, corpus.entry))
    files = _match_files(rows, clip_files.unique(), manifests, corpus.entry)
    is_shared = files.isin(clip_files[clip_files.duplicated()])
    if is_shared.any():
        row = is_shared.idxmax()
        raise _ambiguous_path(rows["path"][row], clips["id"][clip_files == files[row]])
    return files.map(dict(zip(clip_files, clips["id"], strict=True)))


def _match_files(
    rows: pd.DataFrame, files: Iterable[str], manifests: Path, entry: CatalogueEntry | None
) -> pd.Series:
    """Return which of `files`, written as `_file_key` gives them, each row lists, or NaN.

    A path that fits several files is refused, and so are two paths that fit one file. Segments of
    one recording have the same path, so they may share their file.
    """
    known = pd.Series(list(files), dtype="str")
    if known.empty or rows.empty:
        return pd.Series(index=rows.index, dtype="str")
    listed = rows.drop_duplicates("path").set_index("row")[["path"]]
    listed["key"] = listed["path"].map(lambda path: _file_key(path, entry))
    positions = match_keys(listed["key"], known.to_frame("id"), str(manifests))
    listed["file"] = known.reindex(positions).array  # NO_MATCH is no position, so gives NaN
    listed["file"] = listed["file"].fillna(_match_names(listed[positions == NO_MATCH], known))
    _refuse_rivals(listed.dropna(subset="file").drop_duplicates("key"))
    return rows["path"].map(listed.set_index("path")["file"])


def _match_names(unmatched: pd.DataFrame, files: pd.Series) -> pd.Series:
    """Return the file that has each unmatched path's name, or NaN. Several are refused.

    The join passes over a name that is only in other folders, if it is there twice or another path
    has claimed it. Both cases must be refused here, and not be counted as a missing file.
    """
    names = unmatched["key"].str.replace(r"^.*/", "", regex=True)
    file_names = files.str.replace(r"^.*/", "", regex=True)
    is_ambiguous = names.isin(file_names[file_names.duplicated()])
    if is_ambiguous.any():
        row = is_ambiguous.idxmax()
        raise _ambiguous_path(unmatched["path"][row], files[file_names == names[row]])
    return names.map(dict(zip(file_names, files, strict=True)))


def _ambiguous_path(path: str, clips: pd.Series) -> InputError:
    return InputError(f"The manifests' {path} could be any of the clips {listing(clips)}.")


def _refuse_rivals(listed: pd.DataFrame) -> None:
    """Refuse two different paths that were matched to one file."""
    contested = listed["file"][listed["file"].duplicated()]
    if len(contested):
        file = contested.iloc[0]
        rivals = listed["path"][listed["file"] == file]
        raise InputError(
            f"The manifests' {rivals.iloc[1]} and {rivals.iloc[0]} both match the clip {file}. "
            "One of the two files is missing from the corpus."
        )


def _file_key(path: str | PurePath, entry: CatalogueEntry | None) -> str:
    """Drop any suffix, since a user may have converted the audio, and a corrected file's prefix."""
    path = PurePath(path)
    stem = path.stem.removeprefix(entry.layout.corrected if entry else "")
    return (path.parent / stem).as_posix()


# Reading the manifests


def dataset_name(manifests: Path) -> str:
    """Return EmoBox's name for the corpus, with which each manifest's file name starts."""
    first, *_ = _find_manifests(manifests).values()
    return first.name.rsplit("_", 3)[0]


def _read_manifests(folder: Path) -> pd.DataFrame:
    """Return the rows of all manifests, with their `fold`, their `role` in it, and a `label`."""
    tables = (
        _read_manifest(path).assign(fold=fold, role=role)
        for (fold, role), path in _find_manifests(folder).items()
    )
    rows = pd.concat(tables, ignore_index=True)
    label_of = _read_label_map(folder)
    entry = entry_named(dataset_name(folder))
    if entry and not label_of:
        codes = entry.layout.codes.get("label", {})
        label_of = {code.casefold(): label for code, label in codes.items()}
    labels = map_distinct(rows["code"], lambda code: label_of.get(code.casefold()) or code)
    return rows.assign(label=labels)


def _find_manifests(folder: Path) -> dict[tuple[int, str], Path]:
    """Return each manifest under the number of its fold and its role, "train" or "test"."""
    manifests: dict[tuple[int, str], Path] = {}
    for path in sorted([*folder.glob("*.jsonl"), *folder.glob("fold_*/*.jsonl")]):
        match = _MANIFEST.fullmatch(path.name)
        if not match or is_clutter(path.name):
            continue
        first = manifests.setdefault((int(match["fold"]), match["role"]), path)
        if first != path:
            raise InputError(f"{first} and {path} are the same side of the same fold. Keep one.")
    if not manifests:
        raise InputError(
            f"{folder} holds no EmoBox manifests. It should be one corpus's folder, "
            "with fold_1/NAME_train_fold_1.jsonl and fold_1/NAME_test_fold_1.jsonl."
        )
    for (fold, role), path in manifests.items():
        other_role = "test" if role == "train" else "train"
        if (fold, other_role) not in manifests:
            raise InputError(f"{path} has no {other_role} manifest beside it.")
    return manifests


def _read_manifest(path: Path) -> pd.DataFrame:
    """Return each row's `key`, `path`, label `code`, `start` and `end`, and which `row` it is."""
    table = read_table(path, _COLUMNS)
    table.require("wav")
    table.refuse(table.rows["wav"] == "", "no wav.")
    paths = table.rows["wav"].str.replace("\\", "/")
    columns = {
        "row": table.rows.index.astype("str") + f" of {path.name}",
        "key": table.rows.get("key", paths),
        "path": paths,
        "code": table.rows.get("emo", ""),
        "start": np.nan,
        "end": np.nan,
    }
    return pd.DataFrame(columns | read_times(table))


def _read_label_map(folder: Path) -> dict[str, str]:
    """Return the label of each code, from the label_map.json in the folder or beside it."""
    for path in (folder / "label_map.json", folder.absolute().parent / "label_map.json"):
        if path.is_file():
            try:
                pairs = json.loads(read_text(path.read_bytes(), str(path))).items()
            except (OSError, ValueError, AttributeError, RecursionError) as error:
                raise InputError(f"{path} is not a JSON object: {first_line(error)}.") from error
            return {code.casefold(): str(label) for code, label in pairs if label}
    return {}
