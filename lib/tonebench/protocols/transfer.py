"""Train on one corpus and test on another, over the classes that they share."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from tonebench.answers.sources import named_corpora
from tonebench.corpora.alignment import Aligned, training_clips
from tonebench.corpora.audit import Audit
from tonebench.corpora.catalogue import name_key
from tonebench.corpora.corpus import Corpus, grouped_by
from tonebench.corpora.locate import load_corpus
from tonebench.corpora.own_table import LoadOptions
from tonebench.errors import InputError
from tonebench.metrics.comparison import compare_apart, compare_paired
from tonebench.metrics.outcomes import Outcomes, classes_of, key_of
from tonebench.metrics.scoring import confidence_figures, score_predictions
from tonebench.protocols.holdout import system_findings
from tonebench.protocols.part import Part, joined
from tonebench.records import comparison_table
from tonebench.systems.predictions import Fitted, fit_folds, stacked
from tonebench.systems.system import System

Tested = Mapping[str, Collection[str]]  # by corpus, the only clips to answer for
Cells = dict[tuple[str | None, str], pd.DataFrame]  # by the corpora trained and tested on


def load_others(
    given: Any, role: str, taken: set[str], reading: LoadOptions, most: int = 10
) -> list[Corpus]:
    """Corpora to test on, each under a name that is not yet `taken`."""
    sources, corpora = [] if given is None else named_corpora(given), []
    if len(sources) > most:
        raise InputError(f"{role} names {len(sources)} corpora, and the limit is {most}.")
    for given_name, source in sources:
        corpus = load_corpus(source, reading)
        is_namesake = name_key(corpus.name) in taken and not corpus.entry
        name = given_name or (role if is_namesake else corpus.name)
        if name_key(name) in taken:
            raise InputError(
                f"Two corpora are named {name!r}. Leave one out, or write NAME=CORPUS."
            )
        taken.add(name_key(name))
        corpora.append(corpus.renamed(name))
    return corpora


def cross(
    systems: Sequence[System],
    aligned: Aligned,
    seed: int,
    *,
    both_ways: bool,
    home_slice: str,
    tested: Tested | None = None,
) -> Part:
    """Each corpus on its own held-out speakers and on the others, with each drop.

    Without `both_ways`, only the first corpus is tested on the others. `home_slice` marks its own
    score wherever that would otherwise have the key of a score on other classes.
    """
    audits = {checked.corpus.name: checked for checked in aligned.corpora}
    home, parts = next(iter(audits)), [Part(findings=aligned.findings)]
    for system in systems:
        cells = dict(_cells(system, aligned, seed, both_ways, tested or {}))
        own = (home if system.learns else None, home)
        if own in cells and not (system.learns and both_ways):
            cells[own] = cells[own].assign(slice=home_slice)
        for (_, target), rows in cells.items():
            checked = audits[target]
            findings = [] if target == home else list(system_findings([system], checked, rows))
            scores = score_cell(rows, checked)
            parts.append(Part(scores, predictions=rows, findings=findings))
        parts.append(Part(comparisons=comparison_table(_drops(cells, home))))
    return joined(parts)


def score_cell(rows: pd.DataFrame, target: Audit) -> pd.DataFrame:
    is_home = key_of(rows)["trained_on"] == target.corpus.name
    exposure = "in-distribution" if is_home else "cross-corpus"
    return score_predictions(rows, grouped_by(target.clips), exposure, more=[confidence_figures])


def _cells(
    system: System, aligned: Aligned, seed: int, both_ways: bool, tested: Tested
) -> Iterator[tuple[tuple[str | None, str], pd.DataFrame]]:
    home = aligned.corpora[0]

    def asked(checked: Audit, clips: pd.DataFrame) -> pd.DataFrame:
        return clips[clips["id"].isin(tested.get(checked.corpus.name, clips["id"]))]

    if not system.learns:
        for target in aligned.corpora:
            fitted = Fitted(system, system.fit(home.clips, seed), "", home.clips, target.clips)
            rows = fitted.predict(target, asked(target, target.tested_clips()))
            yield (None, target.corpus.name), within(rows, aligned.classes)
        return
    for source in aligned.corpora:
        name = source.corpus.name
        if source.split:
            folds = fit_folds(system, source.clips, source.split.folds, seed)
            sides = ((fold, asked(source, fold.test)) for fold in folds)
            rows = stacked(fold.predict(source, test) for fold, test in sides if len(test))
            yield (name, name), rows.assign(trained_on=name)
        for target in aligned.corpora if both_ways or source is home else ():
            if target is not source:
                train = training_clips(source, target)
                fitted = Fitted(
                    system, system.fit(train, seed), "", train, asked(target, target.clips)
                )
                rows = fitted.predict(target).drop(columns="fold").assign(trained_on=name)
                yield (name, target.corpus.name), rows


def within(rows: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """As a choice among these classes alone. An answer without probabilities stays as it is."""
    columns = [f"p_{name}" for name in sorted(classes)]
    kept = rows.reindex(columns=columns)
    shares = kept.div(kept.sum(axis="columns"), axis="index").dropna(how="all")
    best = shares.idxmax(axis="columns").astype("str").str.removeprefix("p_")
    rows = rows.drop(columns=rows.filter(regex="^p_").columns)
    return rows.assign(prediction=best.combine_first(rows["prediction"])).join(shares)


def _drops(cells: Cells, home: str) -> Iterator[dict]:
    """Against the same system at home, and against one trained on the target, on the same clips."""
    away = [cell for cell in cells if cell[1] != (cell[0] or home)]
    for source, target in away:
        rows = cells[source, target]
        if (at_home := cells.get((source, source or home))) is not None:
            versus = {"corpus": source or home, "slice": key_of(at_home)["slice"]}
            first, second = (Outcomes(r, classes_of(rows, False), False) for r in (rows, at_home))
            if set(at_home["label"]) == set(rows["label"]):
                yield from compare_apart(first, second, _differing(versus, rows), len(away))
        if (native := cells.get((target, target))) is not None:
            versus = {"trained_on": target, "slice": key_of(native)["slice"]}
            same = rows[rows["id"].isin(native["id"])]
            yield from compare_paired(same, native, _differing(versus, rows), len(away))


def _differing(versus: dict[str, str], rows: pd.DataFrame) -> dict[str, str]:
    return {name: value for name, value in versus.items() if value != key_of(rows)[name]}
