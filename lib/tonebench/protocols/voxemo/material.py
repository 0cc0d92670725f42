"""The clips of each corpus that are asked about."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from tonebench.corpora import checks
from tonebench.corpora.audit import Audit, audit_corpus
from tonebench.corpora.corpus import Corpus, corpus_provenance, describe, grouped_by, groups_of
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.sampling import stratified_sample
from tonebench.corpora.splits import make_split, parse_split
from tonebench.errors import InputError
from tonebench.labels import class_number
from tonebench.protocols.transfer import load_others
from tonebench.records import Finding
from tonebench.systems.system import System
from tonebench.wording import count

MAX_CORPORA = 50


@dataclass(frozen=True, eq=False, repr=False)
class Material:
    """`audit` is of the whole corpus if a system learns, and None if no system hears it."""

    corpus: Corpus
    clips: pd.DataFrame
    audit: Audit | None
    findings: list[Finding]

    def __repr__(self) -> str:
        return f"{self.corpus.name}: {describe(self.clips)}"

    @property
    def classes(self) -> list[str]:
        """Those that a prompt offers."""
        return sorted(self.corpus.class_counts)

    @property
    def unit(self) -> str:
        return grouped_by(self.clips)

    def rows(self) -> pd.DataFrame:
        """What every row of predictions starts with."""
        named = {"corpus": self.corpus.name, "group": groups_of(self.clips)}
        return self.clips[["id", "label"]].assign(**named)

    def provenance(self) -> dict[str, Any]:
        spoken = self.clips.get("language", pd.Series(dtype="str"))
        more = {"classes": self.classes, "languages": sorted(set(spoken.dropna()) - {""})}
        split = self.audit.provenance().get("split") if self.audit else None
        return corpus_provenance(self.corpus, self.clips) | more | {"split": split}


def load(
    corpora: Any,
    systems: Sequence[System],
    split: str | os.PathLike[str],
    *,
    download: bool = False,
) -> list[Corpus]:
    """Without systems to run, no audio is needed."""
    reading = LoadOptions(audio=bool(systems), split=split, download=download)
    loaded = load_others(corpora, "corpora", set(), reading, MAX_CORPORA)
    if not loaded:
        raise InputError("Name at least one corpus, such as demo.")
    for corpus in loaded:
        corpus.require_one_label()
        if all(map(class_number, corpus.class_counts)):
            raise InputError(f"{corpus.name} numbers its classes, and prompts need their names.")
    return loaded


def audit(
    corpora: Sequence[Corpus],
    systems: Sequence[System],
    split: str | os.PathLike[str],
    limit: int | None = None,
    *,
    seed: int = 0,
    skip_unreadable: bool = False,
) -> list[Material]:
    """Draw up to `limit` of each corpus's test clips, and check the audio that will be heard."""
    materials = [_material(c, systems, split, limit, seed, skip_unreadable) for c in corpora]
    for material in materials:
        for system in systems:
            assert material.audit
            system.check(material.audit)
    return materials


def _material(
    corpus: Corpus,
    systems: Sequence[System],
    split: str | os.PathLike[str],
    limit: int | None,
    seed: int,
    skip: bool,
) -> Material:
    tested, scheme = corpus.clips.dropna(subset="label"), parse_split(split, seed)
    if scheme.kind in ("column", "emobox"):  # the others test every clip
        folds = make_split(scheme, corpus, tested.assign(recording=tested["id"]), seed).folds
        tested = tested[tested["id"].isin(set().union(*(fold.test for fold in folds)))]
    classes = tested["label"].nunique()
    if classes < 2:
        raise InputError(f"The test clips of {corpus.name} have fewer than two classes.")
    if limit is not None and limit < classes:
        raise InputError(f"A limit of {limit} cannot hold the {classes} classes of {corpus.name}.")
    sample, findings = tested if limit is None else stratified_sample(tested, limit, seed), []
    if len(sample) < len(tested):
        message = (
            f"A seeded, stratified sample: {len(sample):,} of {count(len(tested), 'test clip')}."
        )
        findings.append(Finding("not_comparable", "warning", corpus.name, message))
    if not systems:
        findings += [*corpus.findings, *checks.synthetic(corpus.name, sample)]
        return Material(
            corpus, sample, None, [*findings, *checks.check_intervals(corpus.name, sample)]
        )
    if any(system.learns for system in systems):
        checked = audit_corpus(corpus, split, seed, skip)
    else:
        checked = audit_corpus(
            replace(corpus, clips=sample.drop(columns="split", errors="ignore")), None, seed, skip
        )
    checked.require_usable()
    clips = checked.clips[checked.clips["id"].isin(sample["id"])]
    findings += [f for f in checked.findings if f.kind != "no_interval"]
    findings += checks.check_intervals(corpus.name, clips)
    return Material(corpus, clips, replace(checked, corpus=corpus), findings)
