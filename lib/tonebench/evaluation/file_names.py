"""What several prediction files are to each other: one system's parts, or systems of one name."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tonebench.evaluation.system_predictions import SystemPredictions
from tonebench.records import Finding
from tonebench.wording import count, listing

_NUMBER = re.compile(r"\d+")
_FOLD = re.compile("fold|ses|split|cv|loso|spk|speaker", re.IGNORECASE)
_MIN_COVERAGE = 0.9  # of the corpus, for files with unrelated names to be one system


class FileEntry(NamedTuple):
    """One system's predictions from one source."""

    predictions: SystemPredictions
    path: Path | None  # None for a DataFrame
    named_by_user: bool
    named_by_column: bool

    @property
    def is_named(self) -> bool:
        return self.named_by_user or self.named_by_column


def as_systems(entries: Sequence[FileEntry], clips: int) -> list[SystemPredictions]:
    """Join the files that answer different clips for one system, and tell namesakes apart.

    All entries are about one corpus, which has this many clips.
    """
    entries = _join_groups(entries, lambda entry: entry.is_named and entry.predictions.system)
    entries = _with_distinct_names(entries)
    most = max(len(_NUMBER.findall(entry.predictions.system)) for entry in entries)
    for position in [*range(1, most + 1), None]:
        entries = _join_groups(entries, partial(_without_number, position=position))
    rows = sum(len(entry.predictions.rows) for entry in entries if not entry.is_named)
    if rows >= _MIN_COVERAGE * clips:
        names = " + ".join(entry.predictions.system for entry in entries if not entry.is_named)
        entries = _join_groups(entries, lambda entry: not entry.is_named and names)
    return [entry.predictions for entry in entries]


def _without_number(entry: FileEntry, position: int | None) -> str | None:
    """Put * for one number of a file's name, counted from the last, or for all of them."""
    name = entry.predictions.system
    numbers = list(_NUMBER.finditer(name))
    if entry.is_named or len(numbers) < (position or 1):
        return None
    if position is None:
        return _NUMBER.sub("*", name)
    return f"{name[: numbers[-position].start()]}*{name[numbers[-position].end() :]}"


def _join_groups(
    entries: Sequence[FileEntry], name_of: Callable[[FileEntry], str | bool | None]
) -> list[FileEntry]:
    """Join the files to which `name_of` gives one name, if no two of them share a clip."""
    groups: dict[str | int, list[FileEntry]] = defaultdict(list)
    for position, entry in enumerate(entries):
        name = name_of(entry)
        is_part = entry.path is not None and not entry.predictions.defines_test_set
        groups[name if is_part and isinstance(name, str) else position].append(entry)
    joined = list(entries)
    for key, parts in groups.items():
        if len(parts) > 1 and _are_parts([part.predictions for part in parts]):
            whole = _join(str(key), parts)
            joined[joined.index(parts[0])] = FileEntry(whole, None, True, named_by_column=False)
            joined = [entry for entry in joined if entry not in parts]
    return joined


def _are_parts(parts: list[SystemPredictions]) -> bool:
    if len({(part.condition, part.scheme, part.exposure) for part in parts}) > 1:
        return False
    return pd.concat(part.rows["id"] for part in parts).is_unique


def _join(name: str, entries: list[FileEntry]) -> SystemPredictions:
    """Put the parts end to end. Where their names say that they are folds, so do the rows."""
    parts = [entry.predictions for entry in entries]
    files = list(_differing_parts([entry.path for entry in entries if entry.path]))
    are_folds = all(map(_FOLD.search, files)) and not any("fold" in part.rows for part in parts)
    tables = [part.rows for part in parts]
    if are_folds:
        tables = [rows.assign(fold=file) for rows, file in zip(tables, files, strict=True)]
    rows = pd.concat(tables, ignore_index=True)
    scores = rows.filter(regex="^p_")  # a class that one part never scores has 0 there
    rows[scores.columns] = scores.fillna(0).where(scores.notna().any(axis="columns"), axis="index")

    what = "folds" if are_folds else "parts"
    message = (
        f"{count(len(files), 'file')} ({listing(files, limit=3)}) answer different clips, and are "
        f"scored as the {what} of one system, {name}. If they are different systems, give each a "
        "name of its own, as in NAME=FILE."
    )
    findings = [Finding("files_joined", "warning", parts[0].corpus, message)]
    findings += [finding for part in parts for finding in part.findings]
    hashes = [part.provenance.get("sha256") for part in parts]
    return replace(
        parts[0],
        system=name,
        rows=rows,
        provenance=parts[0].provenance | {"file": ", ".join(files), "sha256": hashes},
        findings=findings,
        classes=tuple(dict.fromkeys(label for part in parts for label in part.classes)),
    )


def _with_distinct_names(entries: Sequence[FileEntry]) -> list[FileEntry]:
    """Name systems of one name after whatever tells their files' paths apart."""
    renamed = list(entries)
    names = Counter(entry.predictions.system for entry in entries)
    for name in [name for name, times in names.items() if times > 1]:
        positions = [n for n, entry in enumerate(entries) if entry.predictions.system == name]
        paths = [path for n in positions if (path := entries[n].path)]
        if len(set(paths)) < len(positions) or any(entries[n].named_by_user for n in positions):
            continue
        for position, part in zip(positions, _differing_parts(paths), strict=True):
            entry = entries[position]
            distinct = f"{part}: {name}" if entry.is_named else part
            renamed[position] = entry._replace(predictions=entry.predictions.renamed(distinct))
    return renamed


def _differing_parts(paths: list[Path]) -> Iterator[str]:
    """Yield the shortest ends of the paths that differ, without the end that they all share.

    >>> list(_differing_parts([Path("runs/a/test/out.csv"), Path("runs/b/test/out.csv")]))
    ['a', 'b']
    """
    backwards = [path.absolute().parts[:0:-1] for path in paths]
    shared = 0
    while all(
        len(parts) > shared + 1 and parts[shared] == backwards[0][shared] for parts in backwards
    ):
        shared += 1
    end = shared + 1
    while len({parts[:end] for parts in backwards}) < len(set(backwards)):
        end += 1
    for parts in backwards:
        yield "/".join(reversed(parts[shared:end]))
