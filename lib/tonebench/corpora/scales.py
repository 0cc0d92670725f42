"""The scales of ratings: declaring them, mapping one onto another, and noticing that two differ."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from tonebench.corpora.corpus import Corpus
from tonebench.corpora.targets import DEVIATION, ratings_of, target_key, with_ratings
from tonebench.errors import InputError
from tonebench.records import Finding
from tonebench.tables.documents import read_pairs
from tonebench.wording import count, listing, suggestion

OPTION = "--scale"  # of systems' answers
CORPUS_OPTION = "--corpus-scale"

# As a user gives them: `1..7`, `(1, 7)`, or either after a name, in a list or a mapping.
Scales: TypeAlias = str | Sequence[str | float] | Mapping[str, str | Sequence[float]] | None
_Values = TypeVar("_Values", pd.Series, np.ndarray)

_NUMBER = r"[+-]?\d{1,9}(?:\.\d{1,9})?"
_SCALE = re.compile(rf"({_NUMBER})\s*(?:\.\.|:|to|-|–)\s*({_NUMBER})")
_MARGIN = 0.2  # how far a regression may overshoot a scale from 0 or -1 to 1


class Scale(NamedTuple):
    """The ratings that mean least and most. On a reversed scale, `least` is the larger number."""

    least: float
    most: float

    def __str__(self) -> str:
        return f"{self.least:g}..{self.most:g}"

    def map_onto(self, other: "Scale", values: _Values) -> _Values:
        """Move values from this scale to the same places on another.

        >>> Scale(0, 1).map_onto(Scale(1, 7), np.array([0, 0.5])).tolist()
        [1.0, 4.0]
        """
        if self == other:
            return values
        stretch = (other.most - other.least) / (self.most - self.least)
        return other.least + stretch * (values - self.least)


def read_scales(value: Scales, option: str) -> dict[str, Scale]:
    """Read declared scales by the name before each, which is empty for one that holds for all.

    >>> read_scales(["0..1", "valence=1..-1"], "--scale")
    {'': Scale(least=0.0, most=1.0), 'valence': Scale(least=1.0, most=-1.0)}
    """
    if isinstance(value, Mapping):
        pairs = [(str(name), _as_text(ends)) for name, ends in value.items()]
    elif value is None or isinstance(value, str):
        pairs = read_pairs(value, option, plain_values=True)
    elif isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        pairs = read_pairs(list(map(str, value)), option, plain_values=True)
    else:
        pairs = [("", _as_text(value))]

    scales = {}
    for name, text in pairs:
        ends = _SCALE.fullmatch(text)
        if not ends or float(ends[1]) == float(ends[2]):
            raise InputError(f"{option} takes a scale's two ends, as in 1..7, and not {text!r}.")
        if name in scales:
            raise InputError(f"{option} is given twice without a name. Write NAME=1..7.")
        scales[name] = Scale(float(ends[1]), float(ends[2]))
    return scales


def _as_text(ends: object) -> str:
    if isinstance(ends, list | tuple) and all(isinstance(end, Real) for end in ends):
        return "..".join(f"{end:.9f}".rstrip("0").rstrip(".") for end in ends)
    return str(ends)


def assign_scales(
    value: Scales, option: str, owners: Sequence[str], targets: Sequence[str]
) -> dict[str, dict[str, Scale]]:
    """Return the declared scales of each owner, which is a system or a corpus, by target.

    A scale follows `OWNER:TARGET=`, `OWNER=`, `TARGET=` or nothing, and the first of those counts.
    """
    declared = read_scales(value, option)
    if declared and not targets:
        raise InputError(f"{option} is for ratings. Name their columns with --target.")
    both = [f"{owner}:{target}" for owner in owners for target in targets]
    for name in declared.keys() - {"", *owners, *targets, *both}:
        known = [*targets, *owners]
        raise InputError(
            f"{option} names {name!r}, which is none of {listing(known, limit=12)}."
            + suggestion(name, known)
        )
    scales: dict[str, dict[str, Scale]] = {owner: {} for owner in owners}
    for owner in owners:
        for target in targets:
            names = [name for name in (f"{owner}:{target}", owner, target, "") if name in declared]
            if names:
                scales[owner][target] = declared[names[0]]
    return scales


def declare_corpus_scales(corpora: Sequence[Corpus], value: Scales) -> list[Corpus]:
    """Give corpora their declared scales, and refuse ratings that lie outside them."""
    names = [corpus.name for corpus in corpora]
    declared = assign_scales(value, CORPUS_OPTION, names, corpora[0].targets)
    return [_with_scales(corpus, declared[corpus.name]) for corpus in corpora]


def _with_scales(corpus: Corpus, scales: Mapping[str, Scale]) -> Corpus:
    for target, scale in scales.items():
        ratings = corpus.clips[target]
        outside = corpus.clips[(ratings < min(scale)) | (ratings > max(scale))]
        if len(outside):
            raise InputError(
                f"{corpus.name} has {count(len(outside), 'rating')} of {target} outside {scale}, "
                f"such as {outside[target].iloc[0]:g} for {outside['id'].iloc[0]}. If that means "
                "no rating, leave the cell empty."
            )
    if not scales:
        return corpus
    return replace(corpus, scales={**corpus.scales, **scales})


def scale_of(corpus: Corpus, target: str) -> Scale | None:
    ends = corpus.scales.get(target)
    return Scale(*ends) if ends else None


def find_scale(scales: Mapping[str, Scale], target: str) -> Scale | None:
    """Look a target up under any of its names."""
    return {target_key(name): scale for name, scale in scales.items()}.get(target_key(target))


def answers_on_scale(
    answers: pd.DataFrame, scales: Mapping[str, Scale], corpus: Corpus
) -> pd.DataFrame:
    """Map a system's answers from its own scales onto the corpus's, wherever both are known."""
    mapped = {}
    for target in corpus.targets:
        own = find_scale(scales, target)
        wanted = scale_of(corpus, target)
        if own and wanted:
            mapped[target] = own.map_onto(wanted, answers[target])
    return answers.assign(**mapped)


def require_corpus_scales(system: str, scales: Mapping[str, Scale], corpus: Corpus) -> None:
    """Refuse a system's declared scale if there is none to map it onto."""
    if lacking := [target for target in scales if target not in corpus.scales]:
        raise InputError(
            f"The answers of {system} have a declared scale, and the ratings of "
            f"{listing(lacking)} in {corpus.name} have none. Add it, as in {CORPUS_OPTION} 1..7."
        )


def seem_to_differ(ratings: np.ndarray, others: np.ndarray) -> bool:
    """Tell whether two sets of numbers are too far apart to be on one scale.

    >>> ratings = np.array([1, 3, 4, 5, 7])
    >>> seem_to_differ(ratings, (ratings - 1) / 6), seem_to_differ(ratings, 2 + ratings / 2)
    (True, False)
    """
    deviation = ratings.std()
    if not deviation or not others.std():
        return False
    is_shifted = abs(others.mean() - ratings.mean()) > 2 * deviation
    is_wider = others.std() > 3 * deviation
    fits_unit_scale = np.abs(others).max() <= 1 + _MARGIN and np.abs(ratings).max() >= 2.5
    return bool(is_shifted or is_wider or fits_unit_scale)


def on_first_scale(corpora: Sequence[Corpus]) -> list[Corpus]:
    """Put all corpora on the first one's scales, so that a system can be trained across them."""
    first, *others = corpora
    return [first, *(_onto_scales_of(first, corpus) for corpus in others)]


def _onto_scales_of(first: Corpus, corpus: Corpus) -> Corpus:
    ratings = ratings_of(corpus.clips).copy()
    deviations = {}
    scales = dict(corpus.scales)
    findings = list(corpus.findings)
    for target in corpus.targets:
        own = scale_of(corpus, target)
        wanted = scale_of(first, target)
        if not (own and wanted):
            findings.append(_check_undeclared(first, corpus, target))
        elif own != wanted:
            ratings[target] = own.map_onto(wanted, ratings[target])
            scales[target] = wanted
            if pd.api.types.is_float_dtype(corpus.clips.get(target + DEVIATION)):
                stretch = abs((wanted.most - wanted.least) / (own.most - own.least))
                deviations[target + DEVIATION] = stretch * corpus.clips[target + DEVIATION]
            message = f"Its {target} was mapped from {own} onto {first.name}'s {wanted}."
            findings.append(Finding("scale_mapped", "info", corpus.name, message))
    clips = with_ratings(corpus.clips, ratings).assign(**deviations)
    return replace(corpus, clips=clips, scales=scales, findings=tuple(findings))


def _check_undeclared(first: Corpus, corpus: Corpus, target: str) -> Finding:
    """Refuse two corpora that seem to be on other scales, and else say what is assumed."""
    ratings, others = (each.clips[target].dropna().to_numpy() for each in (first, corpus))
    ranges = (
        f"{target} runs from {ratings.min():.3g} to {ratings.max():.3g} in {first.name}, and from "
        f"{others.min():.3g} to {others.max():.3g} in {corpus.name}."
    )
    advice = f"declare each, as in {CORPUS_OPTION} {corpus.name}=1..5."
    if seem_to_differ(ratings, others) or seem_to_differ(others, ratings):
        raise InputError(f"{ranges} To train across scales that differ, {advice}")
    message = f"{ranges} They are taken to be on one scale. If they are not, {advice}"
    return Finding("scale_assumed", "warning", corpus.name, message)
