"""MultiDialog's own layout: as turns to reply to, and as an emotion corpus."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd

from tonebench.corpora import columns
from tonebench.corpora.archives import unpacked
from tonebench.corpora.catalogue import catalogue
from tonebench.corpora.corpus import Corpus, make_corpus
from tonebench.corpora.files import audio_files, by_stem, is_clutter, is_video
from tonebench.corpora.references import References, arrange_turns
from tonebench.corpora.schemes import apply_scheme, built_in
from tonebench.errors import InputError
from tonebench.records import Finding
from tonebench.tables import read_table
from tonebench.wording import count, listing, suggestion

NAME, GOLD = "multidialog", ":gold"
SPLITS = ("train", "valid_freq", "valid_rare", "test_freq", "test_rare")
GOLD_ACTORS = frozenset("abcefgijk")  # those whose acting of the emotions the authors vouch for

_METADATA = re.compile(rf"({'|'.join(SPLITS)})_metadata_\d+\.jsonl")
_COLUMNS = {
    "file_name": [],
    "dialogue": ["conv_id"],
    "turn": ["utterance_id"],
    "text": ["value"],
    "emotion": [],
}


def metadata_in(folder: Path) -> dict[str, list[Path]]:
    """By split. Revisions of the dataset keep them at the root, or under metadata/."""
    found: dict[str, list[Path]] = {}
    for place in ("", "metadata/", *(f"{top}{s}/" for top in ("", "metadata/") for s in SPLITS)):
        for path in sorted(folder.glob(f"{place}*_metadata_*.jsonl")):
            if match := _METADATA.fullmatch(path.name):
                found.setdefault(match[1], []).append(path)
    return found


def _listed(path: Path) -> pd.DataFrame:
    table = read_table(path, _COLUMNS)
    for column in _COLUMNS:
        table.require(column)
    rows = table.rows[list(_COLUMNS)]
    ids = rows["file_name"].str.replace(r"^.*[/\\]|\.\w+$", "", regex=True)
    table.refuse(~ids.str.contains(r"\d[a-z]$"), "the file_name does not end in an actor's letter.")
    table.refuse(
        ~rows["turn"].str.fullmatch(r"\d+(\.0)?"), "the utterance_id is not a whole number."
    )
    table.refuse(rows["dialogue"] == "", "no conv_id.")
    rows = rows.drop(columns="file_name").assign(id=ids, speaker=ids.str[-1])
    return columns.without_repeats(table, rows, "values")[0]


def _turns(folder: Path, splits: Collection[str], with_media: bool) -> pd.DataFrame:
    metadata = metadata_in(folder)
    turns = pd.concat(_listed(p).assign(subset=split) for split in splits for p in metadata[split])
    turns = turns.drop_duplicates(ignore_index=True)
    if (twice := turns["id"].duplicated()).any():
        raise InputError(
            f"The metadata in {folder} lists {turns['id'][twice].iloc[0]} in two ways."
        )
    files = _media(folder, splits, set(turns["id"])) if with_media else []
    for kind in ("audio", "video"):
        stems = by_stem([path for path in files if is_video(path) == (kind == "video")])
        turns[kind] = [str(stems[turn][0]) if turn in stems else "" for turn in turns["id"]]
    return turns.assign(language="English")


def _media(folder: Path, splits: Collection[str], ids: set[str]) -> list[Path]:
    """The archives are opened only if some audio has not been unpacked."""
    files = audio_files(folder.absolute(), video=True)
    if ids <= {path.stem for path in files if not is_video(path)}:
        return files
    patterns = (f"{'*/' * depth}{split}_chunks_*.tar.gz" for split in splits for depth in range(3))
    archives = [p for name in patterns for p in sorted(folder.glob(name)) if not is_clutter(p.name)]
    return files + [path for one in archives for path in audio_files(unpacked(one), video=True)]


def read_turns(folder: Path, split: str) -> References:
    """A dialogue's first turn answers nothing, and is only history."""
    if split not in (present := metadata_in(folder)):
        raise InputError(
            f"{folder} has no metadata for the split {split!r}.{suggestion(split, present)} It "
            f"has: {listing(present) or 'none'}."
        )
    turns = arrange_turns(_turns(folder, [split], with_media=True))
    replies = turns["position"] > turns.groupby("dialogue")["position"].transform("min")
    chosen = frozenset(turns["id"][replies])
    return References(f"{NAME}-{split}", turns, entry=catalogue()[NAME], chosen=chosen)


def read_corpus(folder: Path, with_audio: bool) -> Corpus:
    """The splits that have any audio. A turn of theirs without it stays, for the audit to name."""
    turns, findings = _turns(folder, list(metadata_in(folder)), with_audio), []
    paths = turns["audio"].where(turns["audio"] != "", turns["video"])
    if (
        with_audio
        and not (is_here := (paths != "").groupby(turns["subset"]).transform("any")).all()
    ):
        if not is_here.any():
            raise InputError(f"{folder} has MultiDialog's metadata, and none of its audio.")
        message = (
            f"Left out {listing(turns['subset'][~is_here].unique())}, which has no audio here."
        )
        findings.append(Finding("not_comparable", "warning", NAME, message))
        turns = turns[is_here]
    clips = turns.drop(columns=["audio", "video"]).rename(columns={"emotion": "label"})
    clips = clips.assign(
        label=clips["label"].replace("", None),
        path=paths.where(paths != "", f"{folder.absolute()}/" + turns["id"] + ".wav"),
        split=clips["subset"].str.partition("_")[0],
    )
    return make_corpus(NAME, clips, findings, catalogue()[NAME])


def gold(corpus: Corpus) -> Corpus:
    """The paper's emotion set: its gold actors, with curious merged into neutral."""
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
