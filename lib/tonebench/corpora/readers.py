"""A reader for each published corpus that has tables of its own.

A reader gets the clips as their file names describe them (`id`, `path` and the groups of the
corpus's pattern in layouts.toml) and the corpus's folder. It returns the clips with the columns
that the tables add. If it finds no labels, it raises NotNative, and EmoBox's manifests may stand
in. To add one, write the function and list it in `READERS`, at the end of this file.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from tonebench.corpora import deepdialogue
from tonebench.corpora.catalogue import catalogue, layouts
from tonebench.corpora.columns import read_required
from tonebench.corpora.corpus import VOTES
from tonebench.corpora.files import find_table, is_clutter
from tonebench.corpora.targets import DEVIATION, RATERS
from tonebench.errors import NotNative
from tonebench.labels import fold_text, label_key
from tonebench.metrics.transcripts import WINDOWS_PUNCTUATION
from tonebench.tables import map_distinct
from tonebench.tables.formats import read_text

# CREMA-D

_CREMA_D_CLASSES = {
    "A": "angry",
    "D": "disgusted",
    "F": "fearful",
    "H": "happy",
    "N": "neutral",
    "S": "sad",
}


def read_crema_d(clips: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Add the actors' sex and age, and the listeners' votes, from whichever tables are there."""
    if path := find_table(folder, "VideoDemographics.csv"):
        clips = clips.join(_crema_d_actors(path), on="speaker")
    if path := find_table(folder, "processedResults/tabulatedVotes.csv"):
        also_called = catalogue()["crema-d"].layout.also_called
        names_in_table = clips["id"].replace({clip: name for name, clip in also_called.items()})
        votes = _crema_d_votes(path).reindex(names_in_table)
        clips = clips.join(votes.set_axis(clips.index))
    return clips


def _crema_d_actors(path: Path) -> pd.DataFrame:
    table = read_required(path, {"speaker": ["ActorID"], "age": [], "sex": []})
    table.refuse(table.rows["speaker"].duplicated(), "this actor is listed twice.")
    actors = table.rows.set_index("speaker")
    age = pd.to_numeric(actors["age"], errors="coerce")
    return pd.DataFrame({"sex": actors["sex"].str.casefold(), "age": age})


def _crema_d_votes(path: Path) -> pd.DataFrame:
    """Return the votes and the mean intensity from those who had only the voice to go by."""
    table = read_required(path, {"id": ["fileName"], **dict.fromkeys(_CREMA_D_CLASSES, ())})
    ids = table.rows["id"]
    # The first digit of the unnamed first column is 1 for voice, 2 for face and 3 for both.
    is_voice = table.rows.iloc[:, 0].str.fullmatch(r"1\d{5}")
    votes = table.rows[list(_CREMA_D_CLASSES)].apply(pd.to_numeric, errors="coerce")
    table.refuse(is_voice & votes.isna().any(axis="columns"), "a vote count is not a number.")
    table.refuse(is_voice & ids.where(is_voice).duplicated(), "this clip is listed twice.")
    votes = votes.rename(columns=_CREMA_D_CLASSES).add_prefix(VOTES)
    if "meanEmoResp" in table.rows:  # `intensity` is the level that the actor was asked for
        votes["mean_intensity"] = table.numbers("meanEmoResp")
    return votes[is_voice].set_axis(ids[is_voice])


# IEMOCAP

_IEMOCAP_SUMMARY = re.compile(r"\[[\d.]+ - [\d.]+\]\s+(\w+)\s+(\w+)")  # times, id and label
_IEMOCAP_RATER = re.compile(r"C-E\d+:\s+([^(\t]*)")  # C-F and C-M are the actors judging themselves
# After the label come the mean ratings, and then each rater's own are on a line of A-E.
_IEMOCAP_MEANS = re.compile(r"\s*\[([\d.]+), *([\d.]+), *([\d.]+)\]")
_IEMOCAP_RATINGS = re.compile(r"A-E\d+:\s+val +([\d.]+); +act +([\d.]+); +dom +([\d.]+)")
_IEMOCAP_TARGETS = ["valence", "arousal", "dominance"]
_IEMOCAP_LABELS = {"xxx": None, "oth": "other"}  # xxx: the raters did not agree


def read_iemocap(clips: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Add each utterance's agreed label and mean ratings, and the outside raters' votes."""
    utterances: list[dict[str, object]] = []
    for path in sorted(folder.glob("**/EmoEvaluation/*.txt")):
        if not is_clutter(path.name):
            utterances += _iemocap_utterances(path)
    if not utterances:
        raise NotNative(f"{folder} lacks IEMOCAP's labels, in Session1/dialog/EmoEvaluation.")
    ratings = pd.DataFrame(utterances).drop_duplicates("id").set_index("id")
    no_votes = dict.fromkeys(ratings.filter(like=VOTES), 0)
    return clips.join(ratings.fillna(no_votes), on="id")


def _iemocap_utterances(path: Path) -> Iterator[dict[str, object]]:
    """Parse an evaluation file. A rater who names several classes shares one vote among them."""
    text = read_text(path.read_bytes(), str(path))
    for block in re.split(r"(?m)^(?=\[)", text):
        summary = _IEMOCAP_SUMMARY.match(block)
        if not summary:
            continue
        votes: Counter[str] = Counter()
        for answer in _IEMOCAP_RATER.findall(block):
            names = [name for name in answer.split(";") if name.strip()]
            classes = [label_key(name.removesuffix(" state")) for name in names]
            votes.update({VOTES + label: 1 / len(classes) for label in classes})
        clip, label = summary.groups()
        ratings = _iemocap_ratings(block[summary.end() :])
        yield {"id": clip, "label": _IEMOCAP_LABELS.get(label, label), **votes, **ratings}


def _iemocap_ratings(text: str) -> dict[str, float]:
    means = _IEMOCAP_MEANS.match(text)
    if not means:
        return {}
    ratings = dict(zip(_IEMOCAP_TARGETS, map(float, means.groups()), strict=True))
    by_rater = np.array(_IEMOCAP_RATINGS.findall(text), float)
    if len(by_rater) > 1:
        for target, deviation in zip(_IEMOCAP_TARGETS, by_rater.std(axis=0, ddof=1), strict=True):
            ratings |= {target + RATERS: float(len(by_rater)), target + DEVIATION: deviation}
    return ratings


# MELD

_MELD_COLUMNS = {
    "text": ["Utterance"],
    "speaker": [],
    "label": ["Emotion"],
    "number": ["Dialogue_ID"],
    "turn": ["Utterance_ID"],
}


def read_meld(clips: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Return the utterances of each split that has files, with speaker, words and emotion.

    A listed utterance that has no file stays, so that the audit names it.
    """
    utterances = pd.concat(_meld_split(folder, split) for split in clips["split"].unique())
    paths = utterances["id"].map(clips.set_index("id")["path"])
    expected_paths = f"{folder.absolute()}/" + utterances["id"] + ".mp4"
    return utterances.assign(path=paths.fillna(expected_paths))


def _meld_split(folder: Path, split: str) -> pd.DataFrame:
    path = find_table(folder, f"{split}_sent_emo.csv")
    if path is None:
        raise NotNative(f"{folder} has MELD's {split} clips, but not {split}_sent_emo.csv.")
    table = read_required(path, _MELD_COLUMNS)
    rows = table.rows
    dialogue = f"{split}_dia" + rows["number"]
    ids = dialogue + "_utt" + rows["turn"]
    table.refuse(ids.duplicated(), "this utterance is listed twice.")
    text = rows["text"].str.translate(WINDOWS_PUNCTUATION)
    return rows[["speaker", "label"]].assign(id=ids, dialogue=dialogue, split=split, text=text)


# MSP-Podcast

_MSP_COLUMNS = {
    "id": ["FileName"],
    "label": ["EmoClass"],
    "speaker": ["SpkrID"],
    "sex": ["Gender"],
    "split": ["Split_Set"],
}
_MSP_CLASSES = {**layouts()["msp-podcast"].codes["label"], "X": None}  # X: no agreement
# Each rating's column, and its letter in a worker's `...; A:5.000000; V:2.000000; D:5.000000;`.
_MSP_RATINGS = {
    "arousal": ("EmoAct", "A"),
    "valence": ("EmoVal", "V"),
    "dominance": ("EmoDom", "D"),
}


def read_msp_podcast(clips: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Keep the clips that the consensus table lists, with its columns and any workers' votes."""
    path = find_table(folder, "labels_consensus.csv") or find_table(folder, "labels_concensus.csv")
    if path is None:
        raise NotNative(f"{folder} lacks MSP-Podcast's labels, in Labels/labels_consensus.csv.")
    table = read_required(path, _MSP_COLUMNS)
    rows = table.rows[list(_MSP_COLUMNS)]
    ids = rows["id"].str.removesuffix(".wav")
    is_class = rows["label"].isin(list(_MSP_CLASSES))
    table.refuse(~is_class, f"the class is none of {''.join(_MSP_CLASSES)}.")
    table.refuse(ids.duplicated(), "this clip is listed twice.")
    rows = rows.assign(
        id=ids, label=rows["label"].map(_MSP_CLASSES), sex=rows["sex"].map(fold_text)
    )
    for target, (column, _) in _MSP_RATINGS.items():
        if column in table.rows:
            rows[target] = table.numbers(column)
    clips = clips.merge(rows, on="id")
    if detailed := find_table(folder, "labels_detailed.csv"):
        clips = clips.join(_msp_votes(detailed), on="id")
    return clips


def _msp_votes(path: Path) -> pd.DataFrame:
    """Count the workers' primary emotions, and describe their ratings, by clip id.

    Depending on the release, a cell holds that alone or `worker; primary; secondary; ...`.
    """
    table = read_required(path, {"id": ["FileName"], "detail": ["EmoDetail", "EmoClass_Major"]})
    primary = table.rows["detail"].str.extract(r"^(?:WORKER[^;]*;)?\s*([A-Za-z]+)", expand=False)
    table.refuse(primary.isna(), "no primary emotion.")
    ids = table.rows["id"].str.removesuffix(".wav")
    votes = primary.groupby([ids, map_distinct(primary, label_key)]).size()
    summary = votes.unstack(fill_value=0).add_prefix(VOTES)
    for target, (column, letter) in _MSP_RATINGS.items():
        in_detail = table.rows["detail"].str.extract(rf"; *{letter}: *(\d+\.?\d*)", expand=False)
        ratings = pd.to_numeric(table.rows.get(column, in_detail), errors="coerce").astype(float)
        if ratings.notna().any():
            summary[target + RATERS] = ratings.groupby(ids).count().astype(float)
            summary[target + DEVIATION] = ratings.groupby(ids).std()
    return summary


# Each reader, under its corpus's name in catalogue.toml.
READERS: dict[str, Callable[[pd.DataFrame, Path], pd.DataFrame]] = {
    "crema-d": read_crema_d,
    "deepdialogue": deepdialogue.read_scripts,
    "iemocap": read_iemocap,
    "meld": read_meld,
    "msp-podcast": read_msp_podcast,
}
