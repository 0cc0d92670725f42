"""MultiDialog's own layout: as turns to reply to, and as an emotion corpus."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd

from tonebench.corpora.catalogue import catalogue
from tonebench.corpora.columns import read_required, without_repeats
from tonebench.corpora.corpus import Corpus, make_corpus
from tonebench.corpora.download import unpack_media
from tonebench.corpora.files import audio_files, by_stem, is_clutter, is_video
from tonebench.corpora.references import References, arrange_turns
from tonebench.corpora.schemes import apply_scheme, built_in
from tonebench.errors import InputError
from tonebench.records import Finding
from tonebench.wording import count, listing, suggestion

NAME = "multidialog"
GOLD = ":gold"  # after the corpus's name, it keeps only the GOLD_ACTORS
GOLD_ACTORS = frozenset("abcefgijk")  # those whose acting of the emotions the authors vouch for
SPLITS = ("train", "valid_freq", "valid_rare", "test_freq", "test_rare")

_METADATA = re.compile(rf"({'|'.join(SPLITS)})_metadata_\d+\.jsonl")
_COLUMNS = {
    "file_name": [],
    "dialogue": ["conv_id"],
    "turn": ["utterance_id"],
    "text": ["value"],
    "emotion": [],
}


def metadata_in(folder: Path) -> dict[str, list[Path]]:
    """Return the metadata files of each split.

    Revisions of the dataset keep them at the root or under metadata/, perhaps in a folder each.
    """
    places = [folder, folder / "metadata"]
    places += [place / split for place in places for split in SPLITS]
    metadata: dict[str, list[Path]] = {}
    for place in places:
        for path in sorted(place.glob("*_metadata_*.jsonl")):
            if match := _METADATA.fullmatch(path.name):
                metadata.setdefault(match[1], []).append(path)
    return metadata


def read_turns(folder: Path, split: str) -> References:
    """Read one split as turns to reply to. A dialogue's first answers nothing, so is history."""
    metadata = metadata_in(folder)
    if split not in metadata:
        raise InputError(
            f"{folder} has no metadata for the split {split!r}.{suggestion(split, metadata)} It "
            f"has: {listing(metadata) or 'none'}."
        )
    turns = arrange_turns(_read_splits(folder, [split], with_media=True))
    is_reply = turns["position"] > turns.groupby("dialogue")["position"].transform("min")
    chosen = frozenset(turns["id"][is_reply])
    return References(f"{NAME}-{split}", turns, entry=catalogue()[NAME], chosen=chosen)


def read_corpus(folder: Path, with_audio: bool) -> Corpus:
    """Read the turns as an emotion corpus. With audio, a split that has none is left out.

    In the other splits, a turn without audio stays, so that the audit names it.
    """
    turns = _read_splits(folder, list(metadata_in(folder)), with_audio)
    paths = turns["audio"].where(turns["audio"] != "", turns["video"])
    expected_paths = f"{folder.absolute()}/" + turns["id"] + ".wav"
    clips = turns.drop(columns=["audio", "video"]).rename(columns={"emotion": "label"})
    clips = clips.assign(
        label=clips["label"].replace("", None),
        path=paths.where(paths != "", expected_paths),
        split=clips["subset"].str.partition("_")[0],
    )
    findings = []
    split_has_audio = (paths != "").groupby(clips["subset"]).transform("any")
    if with_audio and not split_has_audio.all():
        if not split_has_audio.any():
            raise InputError(f"{folder} has MultiDialog's metadata, and none of its audio.")
        left_out = clips["subset"][~split_has_audio].unique()
        message = f"Left out {listing(left_out)}, which has no audio here."
        findings.append(Finding("not_comparable", "warning", NAME, message))
        clips = clips[split_has_audio]
    return make_corpus(NAME, clips, findings, catalogue()[NAME])


def keep_gold_actors(corpus: Corpus) -> Corpus:
    """Return the paper's emotion set: its gold actors, with curious merged into neutral."""
    if corpus.entry is None or corpus.entry.name != NAME:
        raise InputError(
            f"{GOLD} chooses MultiDialog's gold-emotion actors, and this is {corpus.name}."
        )
    kept = corpus.clips[corpus.clips["speaker"].isin(GOLD_ACTORS)].reset_index(drop=True)
    message = (
        f"Kept the {count(len(kept), 'clip')} of the gold-emotion actors, of {len(corpus.clips):,}."
    )
    findings = (*corpus.findings, Finding("labels_read", "info", corpus.name, message))
    return apply_scheme(replace(corpus, clips=kept, findings=findings), built_in()["seven"])


def _read_splits(folder: Path, splits: Collection[str], with_media: bool) -> pd.DataFrame:
    """Return the turns of these splits, each with its `audio` and `video` file or ""."""
    metadata = metadata_in(folder)
    turns = pd.concat(
        _read_metadata(path).assign(subset=split) for split in splits for path in metadata[split]
    )
    turns = turns.drop_duplicates(ignore_index=True)
    repeated = turns["id"][turns["id"].duplicated()]
    if len(repeated):
        raise InputError(f"The metadata in {folder} lists {repeated.iloc[0]} in two ways.")
    files = _find_media(folder, splits, set(turns["id"])) if with_media else []
    turns["audio"] = _files_named(turns["id"], [path for path in files if not is_video(path)])
    turns["video"] = _files_named(turns["id"], [path for path in files if is_video(path)])
    return turns.assign(language="English")


def _read_metadata(path: Path) -> pd.DataFrame:
    """Read one file of turns. A turn's id is its file's stem, which ends in the actor's letter."""
    table = read_required(path, _COLUMNS)
    rows = table.rows[list(_COLUMNS)]
    ids = rows["file_name"].str.replace(r"^.*[/\\]|\.\w+$", "", regex=True)
    table.refuse(~ids.str.contains(r"\d[a-z]$"), "the file_name does not end in an actor's letter.")
    is_whole_number = rows["turn"].str.fullmatch(r"\d+(\.0)?")
    table.refuse(~is_whole_number, "the utterance_id is not a whole number.")
    table.refuse(rows["dialogue"] == "", "no conv_id.")
    rows = rows.drop(columns="file_name").assign(id=ids, speaker=ids.str[-1])
    rows, _ = without_repeats(table, rows, "values")
    return rows


def _find_media(folder: Path, splits: Collection[str], ids: set[str]) -> list[Path]:
    """List the folder's audio and video, with that in its archives if any audio is missing."""
    files = audio_files(folder.absolute(), video=True)
    if ids <= {path.stem for path in files if not is_video(path)}:
        return files
    for split in splits:
        name = f"{split}_chunks_*.tar.gz"
        for pattern in (name, f"*/{name}", f"*/*/{name}"):
            for archive in sorted(folder.glob(pattern)):
                if not is_clutter(archive.name):
                    files += audio_files(unpack_media(archive), video=True)
    return files


def _files_named(ids: pd.Series, files: list[Path]) -> list[str]:
    """Return the first file whose stem is each id, or ""."""
    stems = by_stem(files)
    return [str(stems[turn][0]) if turn in stems else "" for turn in ids]
