"""`+adapt`: standardising features by corpus or by speaker, which needs unlabelled test audio."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tonebench.corpora.corpus import has_unknown_speaker
from tonebench.errors import InputError
from tonebench.records import Finding
from tonebench.systems.specification import Option
from tonebench.wording import count, listing

UNITS = ("corpus", "speaker")
USES_TEST_AUDIO = "uses_test_audio"  # a kind of finding
RULES = 1  # raise this with any change that alters the adapted features

# What is known beforehand counts as this many clips: the training set's statistics for a corpus,
# and the corpus's for a speaker.
PRIOR_CLIPS = 10
_FEW_CLIPS = 10


def _read_unit(text: str) -> str:
    if text not in UNITS:
        raise InputError(f"Write +adapt=corpus or +adapt=speaker, not +adapt={text:.40}.")
    return text


ADAPT = Option("adapt", _read_unit, None)


@dataclass(frozen=True, eq=False)
class Adaptation:
    """Standardises features by `unit`. `mean` and `variance` are those of the training clips."""

    unit: str
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def fit(cls, unit: str, vectors: np.ndarray) -> "Adaptation":
        return cls(unit, vectors.mean(axis=0, dtype=float), vectors.var(axis=0, dtype=float))

    def apply(self, vectors: np.ndarray, clips: pd.DataFrame) -> np.ndarray:
        """Standardise these clips' vectors among themselves. No label is read."""
        adapted = np.empty_like(vectors)
        for rows in _rows_by(clips.get("corpus", pd.Series("", clips.index))):
            adapted[rows] = _standardise(vectors[rows], self.mean, self.variance)
        if self.unit == "speaker" and "speaker" in clips:
            for rows in _rows_by(clips["speaker"].mask(has_unknown_speaker(clips))):
                adapted[rows] = _standardise(adapted[rows], np.zeros(1), np.ones(1))
        return adapted


def _rows_by(groups: pd.Series) -> Sequence[np.ndarray]:
    return list(groups.groupby(groups.to_numpy()).indices.values())


def _standardise(vectors: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Standardise by the vectors' own statistics, shrunk towards these.

    >>> _standardise(np.full((990, 1), 5.0), np.zeros(1), np.ones(1)).round(2)[0]
    array([0.45])
    """
    total = len(vectors) + PRIOR_CLIPS
    centred = vectors - (vectors.sum(axis=0, dtype=float) + PRIOR_CLIPS * mean) / total
    variance = (np.square(centred).sum(axis=0) + PRIOR_CLIPS * variance) / total
    return centred / np.sqrt(np.where(variance > 0, variance, 1))


def check_adaptation(system: str, unit: str, corpus: str, clips: pd.DataFrame) -> Iterator[Finding]:
    """Say that test audio is used, and where it is too little or too uniform to adapt to."""
    message = (
        f"{system} standardises its features by {unit}, with unlabelled test audio. It assumes "
        f"that each {unit} has a mix of emotions like the training clips, and does not compare "
        "with systems that hear one clip at a time."
    )
    yield Finding(USES_TEST_AUDIO, "warning", corpus, message)

    if unit == "speaker" and "speaker" not in clips:
        message = f"There is no speaker column, so {system} adapts to all clips together."
        yield Finding("adaptation_doubtful", "warning", corpus, message)
    by_speaker = unit == "speaker" and "speaker" in clips
    groups = clips["speaker"] if by_speaker else pd.Series(corpus, clips.index)
    causes = {f"under {_FEW_CLIPS} clips": groups.value_counts() < _FEW_CLIPS}
    if "label" in clips and by_speaker:
        shares = pd.crosstab(groups, clips["label"], normalize="index")
        usual = clips["label"].value_counts(normalize=True)
        causes["mostly one emotion"] = shares.gt((1 + usual) / 2).any(axis="columns")
    for cause, is_affected in causes.items():
        if names := is_affected.index[is_affected].tolist():
            subject = corpus
            if by_speaker:
                subject = f"{count(len(names), 'speaker')} ({listing(names, limit=3)})"
            message = f"{system} adapts to {subject} with {cause}, which can do harm."
            ids = tuple(clips["id"][groups.isin(names)])
            yield Finding("adaptation_doubtful", "warning", corpus, message, ids)
