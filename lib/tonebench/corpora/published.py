"""Reading a catalogued corpus: first from its file names, and then from any tables of its own."""

import filecmp
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from tonebench.corpora.catalogue import CatalogueEntry, catalogue
from tonebench.corpora.corpus import Corpus, make_corpus, plurality, votes_of
from tonebench.corpora.files import is_video
from tonebench.corpora.readers import READERS
from tonebench.errors import InputError, NotNative
from tonebench.media.audio import AudioError, read_audio
from tonebench.records import Finding
from tonebench.wording import count, listing

_MAX_SAMPLED_FILES = 2000


def has_reader(entry: CatalogueEntry) -> bool:
    """Tell whether a corpus's labels can be read from its own file names or tables."""
    return entry.layout.has_labels or entry.name in READERS


def recognise(folder: Path, files: list[Path]) -> CatalogueEntry | None:
    """Return the corpus that these files are named after, if there is one.

    A mix of corpora is refused. One whose files all fit the best pattern too is not a second one.
    """
    sample = files[:: len(files) // _MAX_SAMPLED_FILES + 1]
    matches = {}
    for entry in catalogue().values():
        if has_reader(entry):
            candidates = _possible_clips(entry, sample)
            matches[entry.name] = {p for p in candidates if entry.layout.parse(p.absolute())}
    best = max(matches, key=lambda name: len(matches[name]))
    if others := [name for name in matches if matches[name] - matches[best]]:
        titles = listing(catalogue()[name].title for name in sorted([best, *others]))
        raise InputError(f"{folder} holds several corpora: {titles}. Name the folder of one.")
    entry = catalogue()[best]
    # Over a quarter must fit, since a few of a user's own files may happen to be named alike.
    return entry if 4 * len(matches[best]) > len(_possible_clips(entry, sample)) else None


def _possible_clips(entry: CatalogueEntry, files: list[Path]) -> list[Path]:
    """Leave out the corpus's other audio, and videos unless its sound is in them."""
    layout = entry.layout
    files = [path for path in files if not path.stem.endswith(tuple(layout.not_clips))]
    return files if layout.video else [path for path in files if not is_video(path)]


def read_published(entry: CatalogueEntry, folder: Path, files: list[Path]) -> Corpus:
    """Read a catalogued corpus from the files under its folder, which come best format first."""
    clips, findings = _read_file_names(entry, files)
    if clips.empty:
        raise NotNative(
            f"{folder} holds no {entry.title} audio, whose files are named like "
            f"{entry.layout.example}.wav. It is at {entry.source}"
        )
    if reader := READERS.get(entry.name):
        clips = reader(clips, folder)
    # These two groups of a file name pattern say nothing about a clip.
    clips = clips.drop(columns=["take", "number"], errors="ignore")
    clips = with_language(entry, clips)
    findings += _check_counts(entry, clips)
    return make_corpus(entry.name, clips, findings, entry)


def _read_file_names(
    entry: CatalogueEntry, files: list[Path]
) -> tuple[pd.DataFrame, list[Finding]]:
    """Return a row for each clip, and findings on the files that were not used."""
    rows: dict[str, dict[str, str]] = {}
    repeats = []
    unrecognised = []
    for file in entry.layout.without_replaced(_possible_clips(entry, files)):
        path = file.absolute()
        columns = entry.layout.parse(path)
        if columns is None:
            unrecognised.append(path.name)
        elif columns["id"] in rows:
            _require_same_audio(Path(rows[columns["id"]]["path"]), path)
            repeats.append(columns["id"])
        else:
            rows[columns["id"]] = columns | {"path": str(path)}

    findings = []
    if repeated := tuple(dict.fromkeys(repeats)):
        message = (
            f"{count(len(repeated), 'clip')} occurred more than once, in nested folders or other "
            "formats. Each is used once, in its best format."
        )
        findings.append(Finding("duplicate_audio", "warning", entry.name, message, repeated))
    if unrecognised:
        message = (
            f"Left out {count(len(unrecognised), 'audio file')} not named like {entry.title} "
            f"speech ({entry.layout.example}): {listing(unrecognised, limit=3)}."
        )
        findings.append(Finding("unrecognised_files", "warning", entry.name, message))
    return pd.DataFrame(rows.values()), findings


def _require_same_audio(kept: Path, other: Path) -> None:
    """Refuse two files of one clip and format that differ, such as a clean and a noisy version."""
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


def _check_counts(entry: CatalogueEntry, clips: pd.DataFrame) -> Iterator[Finding]:
    """Compare a copy with the published counts, and report unknown speakers and labels."""
    if entry.clips and len(clips) != entry.clips:
        message = f"This copy has {count(len(clips), 'clip')}; {entry.title} has {entry.clips:,}."
        yield Finding("not_comparable", "warning", entry.name, message)
    speakers = clips["speaker"].nunique() if "speaker" in clips else 0
    if speakers and entry.speakers and speakers != entry.speakers:
        message = (
            f"This copy names {count(speakers, 'speaker')}; {entry.title} has {entry.speakers:,}."
        )
        yield Finding("speaker_count", "info", entry.name, message)
    if unlabelled := int(clips["label"].isna().sum()):
        message = (
            f"No agreed label for {count(unlabelled, 'clip')}, so only their votes are scored."
        )
        yield Finding("labels_read", "info", entry.name, message)


def with_language(entry: CatalogueEntry, clips: pd.DataFrame) -> pd.DataFrame:
    """Add a `language` column, if the clips lack one and the corpus has only one language."""
    if len(entry.languages) == 1 and "language" not in clips:
        return clips.assign(language=entry.languages[0])
    return clips


def as_perceived(corpus: Corpus) -> Corpus:
    """Label each clip with the class that most listeners chose. The old label moves to `acted`."""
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
