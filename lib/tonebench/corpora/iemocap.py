"""IEMOCAP's evaluation files: each utterance's agreed label, and each rater's vote."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from tonebench.corpora.catalogue import CatalogueEntry
from tonebench.corpora.corpus import VOTES
from tonebench.corpora.files import is_clutter
from tonebench.errors import NotNative
from tonebench.labels import label_key
from tonebench.tables.encoding import decode

_SUMMARY = re.compile(r"\[[\d.]+ - [\d.]+\]\s+(\w+)\s+(\w+)")
_RATER = re.compile(r"C-E\d+:\s+([^(\t]*)")  # C-F and C-M are the actors judging themselves
_LABELS = {"xxx": None, "oth": "other"}  # xxx: the raters did not agree


def annotate(entry: CatalogueEntry, clips: pd.DataFrame, folder: Path) -> pd.DataFrame:
    files = [path for path in folder.glob("**/EmoEvaluation/*.txt") if not is_clutter(path.name)]
    rated = pd.DataFrame([row for path in sorted(files) for row in _utterances(path)])
    if rated.empty:
        raise NotNative(f"{folder} lacks IEMOCAP's labels, in Session1/dialog/EmoEvaluation.")
    rated = rated.drop_duplicates("id").set_index("id")
    return clips.join(rated.fillna(dict.fromkeys(rated.columns.drop("label"), 0)), on="id")


def _utterances(path: Path) -> Iterator[dict[str, Any]]:
    for block in re.split(r"(?m)^(?=\[)", decode(path.read_bytes(), str(path))):
        if summary := _SUMMARY.match(block):
            votes: Counter[str] = Counter()
            for answer in _RATER.findall(block):
                chosen = [
                    label_key(name.removesuffix(" state"))
                    for name in answer.split(";")
                    if name.strip()
                ]
                votes.update({VOTES + name: 1 / len(chosen) for name in chosen})
            yield {"id": summary[1], "label": _LABELS.get(summary[2], summary[2]), **votes}
