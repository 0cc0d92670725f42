"""The reader for catalogued corpora: their file names, and then their own tables."""

import filecmp
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from tonebench.corpora import crema_d, deepdialogue, iemocap, meld, msp_podcast
from tonebench.corpora.catalogue import CatalogueEntry, catalogue
from tonebench.corpora.corpus import Corpus, make_corpus, plurality, votes_of
from tonebench.corpora.files import is_video
from tonebench.errors import InputError, NotNative
from tonebench.media.audio import AudioError, read_audio
from tonebench.records import Finding
from tonebench.wording import count, listing

_ANNOTATORS: dict[str, Callable[[CatalogueEntry, pd.DataFrame, Path], pd.DataFrame]] = {
    "crema-d": crema_d.annotate,
    "deepdialogue": deepdialogue.annotate,
    "iemocap": iemocap.annotate,
    "meld": meld.annotate,
    "msp-podcast": msp_podcast.annotate,
}
_SAMPLED_FILES = 2000


def has_reader(entry: CatalogueEntry) -> bool:
    return entry.layout.has_labels or entry.name in _ANNOTATORS


def recognise(folder: Path, files: list[Path]) -> CatalogueEntry | None:
    """The corpus whose names these files have. One whose pattern another's covers is no rival."""
    sample = files[:: len(files) // _SAMPLED_FILES + 1]
    matches = {
        entry.name: {path for path in _usable(entry, sample) if entry.layout.parse(path.absolute())}
        for entry in catalogue().values()
        if has_reader(entry)
    }
    best = max(matches, key=lambda name: len(matches[name]))
    if rivals := [name for name, found in matches.items() if found - matches[best]]:
        titles = listing(catalogue()[name].title for name in sorted([best, *rivals]))
        raise InputError(f"{folder} holds several corpora: {titles}. Name the folder of one.")
    entry = catalogue()[best]
    # A few of a user's own files may happen to be named alike.
    return entry if 4 * len(matches[best]) > len(_usable(entry, sample)) else None


def _usable(entry: CatalogueEntry, files: list[Path]) -> list[Path]:
    clips = (path for path in files if not path.stem.endswith(tuple(entry.layout.not_clips)))
    return [path for path in clips if entry.layout.video or not is_video(path)]


def read_published(entry: CatalogueEntry, folder: Path, files: list[Path]) -> Corpus:
    rows: dict[str, dict[str, str]] = {}
    repeated, strangers = {}, []
    for path in map(Path.absolute, _usable(entry, files)):
        if (columns := entry.layout.parse(path)) is None:
            strangers.append(path)
        elif (clip := columns["id"]) in rows:
            _require_same_audio(Path(rows[clip]["path"]), path)
            repeated[clip] = True
        else:
            rows[clip] = columns | {"path": str(path)}
    if not rows:
        raise NotNative(
            f"{folder} holds no {entry.title} audio, whose files are named like "
            f"{entry.layout.example}.wav. It is at {entry.source}"
        )
    clips = pd.DataFrame(rows.values())
    if annotate := _ANNOTATORS.get(entry.name):
        clips = annotate(entry, clips, folder)
    clips = with_language(entry, clips.drop(columns=["take", "number"], errors="ignore"))
    findings = [*_file_findings(entry, list(repeated), strangers), *_count_findings(entry, clips)]
    return make_corpus(entry.name, clips, findings, entry)


def with_language(entry: CatalogueEntry, clips: pd.DataFrame) -> pd.DataFrame:
    is_one = len(entry.languages) == 1 and "language" not in clips
    return clips.assign(language=entry.languages[0]) if is_one else clips


def as_perceived(corpus: Corpus) -> Corpus:
    """With the class that most listeners chose in place of the one that was acted."""
    votes = votes_of(corpus.clips)
    if votes.columns.empty:
        raise InputError(f"{corpus.name} has no listeners' votes, so it has no perceived labels.")
    labels = plurality(votes).replace("", None)
    message = (
        "Each label is the class with the most listeners' votes. That leaves "
        f"{count(int(labels.isna().sum()), 'tied clip')} without one."
    )
    findings = [*corpus.findings, Finding("labels_read", "info", corpus.name, message)]
    clips = corpus.clips.assign(acted=corpus.clips["label"], label=labels)
    return make_corpus(corpus.name, clips, findings, corpus.entry)


def _file_findings(
    entry: CatalogueEntry, repeated: list[str], strangers: list[Path]
) -> Iterator[Finding]:
    if repeated:
        message = (
            f"{count(len(repeated), 'clip')} occurred more than once, in nested folders or other "
            "formats. Each is used once, in its best format."
        )
        yield Finding("duplicate_audio", "warning", entry.name, message, tuple(repeated))
    if strangers:
        message = (
            f"Left out {count(len(strangers), 'audio file')} not named like {entry.title} speech "
            f"({entry.layout.example}): {listing((path.name for path in strangers), limit=3)}."
        )
        yield Finding("unrecognised_files", "warning", entry.name, message)


def _count_findings(entry: CatalogueEntry, clips: pd.DataFrame) -> Iterator[Finding]:
    if entry.clips and len(clips) != entry.clips:
        message = f"This copy has {count(len(clips), 'clip')}; {entry.title} has {entry.clips:,}."
        yield Finding("not_comparable", "warning", entry.name, message)
    speakers = clips["speaker"].nunique() if "speaker" in clips else None
    if speakers and entry.speakers and speakers != entry.speakers:
        message = (
            f"This copy names {count(speakers, 'speaker')}; {entry.title} has {entry.speakers:,}."
        )
        yield Finding("speaker_count", "info", entry.name, message)
    if speakers and (unknown := int(clips["speaker"].eq("Unknown").sum())):
        message = (
            f"The speaker of {count(unknown, 'clip')} is Unknown. They are kept together as one "
            "speaker, but their voices may also occur under a name."
        )
        yield Finding("speakers_partly_unknown", "warning", entry.name, message)
    if unlabelled := int(clips["label"].isna().sum()):
        message = (
            f"No agreed label for {count(unlabelled, 'clip')}, so only their votes are scored."
        )
        yield Finding("labels_read", "info", entry.name, message)


def _require_same_audio(kept: Path, other: Path) -> None:
    """A folder with, say, a clean and a noisy version of each clip is not one corpus."""
    if kept.suffix.lower() != other.suffix.lower():
        return
    try:
        if filecmp.cmp(kept, other, shallow=False):
            return
        if read_audio(kept).content_hash == read_audio(other).content_hash:
            return
    except (AudioError, OSError):
        pass
    raise InputError(
        f"{kept} and {other} have one name but different audio. "
        "Name a folder that holds only the version you mean."
    )
