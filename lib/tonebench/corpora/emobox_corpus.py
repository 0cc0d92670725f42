"""A corpus as EmoBox's manifests describe it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath

import pandas as pd

from tonebench.corpora import emobox
from tonebench.corpora.catalogue import CatalogueEntry
from tonebench.corpora.corpus import Corpus, make_corpus
from tonebench.corpora.published import with_language
from tonebench.errors import InputError
from tonebench.labels import label_key
from tonebench.records import Finding
from tonebench.wording import listing


def read_from_manifests(
    entry: CatalogueEntry | None, manifests: Path, folder: Path, files: list[Path]
) -> Corpus:
    """A listed file that is not under the folder stays, so that the audit names it."""
    listed = emobox.read_listed(manifests).drop_duplicates(["key", "path", "start", "end"])
    name = entry.name if entry else folder.resolve().name
    best = {path.with_suffix(""): str(path.absolute()) for path in reversed(files)}
    found = emobox.match_paths(
        listed["path"], pd.DataFrame({"id": best.values(), "path": best.values()})
    )
    if not found:
        raise InputError(
            f"None of the files that {manifests} lists is under {folder}: for example "
            f"{PurePosixPath(listed['path'].iloc[0]).name}."
        )
    if (repeated := listed["key"][listed["key"].duplicated()]).size:
        raise InputError(f"{manifests} gives the key {repeated.iloc[0]!r} to different clips.")
    if listed["label"].eq("").any():
        raise InputError(f"{manifests} has rows without a label.")
    clips = listed[["key", "label", "start", "end"]].rename(columns={"key": "id"})
    clips["path"] = [found.get(path, str(folder.absolute() / path)) for path in listed["path"]]
    clips = clips.dropna(axis="columns", how="all").reset_index(drop=True)
    if entry:
        named = pd.DataFrame([entry.layout.parse(PurePosixPath(p)) or {} for p in listed["path"]])
        known = named.filter(["speaker", "dialogue", "sex", "language", "sentence", "text"])
        # A speaker for only some of the clips would promise an independence that is not checked.
        clips = with_language(entry, clips.join(known.dropna(axis="columns")))
    findings = _merges(name, listed["code"], listed["label"])
    if entry and entry.clips and entry.clips != len(clips):
        message = f"EmoBox's folds have {len(clips):,} clips; {entry.title} has {entry.clips:,}."
        findings.append(Finding("untested_clips", "info", name, message))
    return make_corpus(name, clips, findings, entry)


def with_official_labels(corpus: Corpus, manifests: Path) -> Corpus:
    """A natively read corpus, with EmoBox's label wherever it lists a clip."""
    listed = emobox.read_listed(manifests)
    listed = listed[listed["label"] != ""]
    ids = listed["path"].map(emobox.match_paths(listed["path"], corpus.clips))
    official = corpus.clips["id"].map(dict(zip(ids, listed["label"].map(label_key), strict=True)))
    own = corpus.clips["label"]
    changed = official.notna() & (official != own.fillna("").map(label_key))
    if not changed.any():
        return corpus
    changes = Counter(zip(own[changed].fillna("no label"), official[changed], strict=True))
    moves = listing(f"{old} into {new} ({times:,})" for (old, new), times in changes.most_common())
    clips = tuple(corpus.clips["id"][changed])
    finding = Finding(
        "label_merge", "warning", corpus.name, f"EmoBox's labels turn {moves}.", clips
    )
    relabelled = corpus.clips.assign(label=own.mask(changed, official))
    return replace(corpus, clips=relabelled, findings=(*corpus.findings, finding))


def _merges(name: str, codes: pd.Series, labels: pd.Series) -> list[Finding]:
    counts = pd.DataFrame(
        {"label": labels.map(label_key).array, "code": codes.map(label_key).array}
    )
    merged = [
        f"{' + '.join(f'{code} ({n:,})' for code, n in own.value_counts().items())} as {label}"
        for label, own in counts.groupby("label")["code"]
        if own.nunique() > 1
    ]
    message = f"EmoBox's label map merges {listing(merged, separator='; ')}."
    return [Finding("label_merge", "warning", name, message)] if merged else []
