"""What `train` fits a single system on: one corpus, or several pooled."""

from collections.abc import Sequence

import pandas as pd

from tonebench.corpora.audit import audit_corpus
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.pooling import pool_corpora, pooled_training_clips
from tonebench.corpora.schemes import SchemeSource
from tonebench.corpora.splits import check_seed, parse_split
from tonebench.errors import InputError
from tonebench.evaluation.sources import Corpora
from tonebench.protocols.holdout.arguments import POOLED, Design, Needs, check_tables, read_corpora
from tonebench.records import Finding, by_severity
from tonebench.systems.registry import SystemSource, check_specifications
from tonebench.systems.saved import SYSTEM_FOLDER
from tonebench.systems.training_set import TrainingSet


def check_training(
    corpus: Corpora,
    system: SystemSource,
    out: str,
    split: str | None,
    scheme: SchemeSource,
    seed: int,
    download: bool,
) -> list[Corpus]:
    """Refuse faulty arguments of `train`, with no audio or model, and return the corpora."""
    check_seed(seed)
    SYSTEM_FOLDER.check(out)
    if split is not None and _has_several_folds(split):
        raise InputError(
            f"The split {split} has several folds, and only one system is trained. Give no split "
            "to train on every clip, or one with a single training set."
        )
    check_specifications([system])
    options = LoadOptions(split=split, download=download)
    corpora = read_corpora(corpus, scheme, options, together=True)
    check_tables(corpora, Design("separate", split), Needs(folds=True, audio=True))
    return corpora


def _has_several_folds(split: str) -> bool:
    if split == "corpora" or POOLED.fullmatch(split):
        return True
    return parse_split(split, seed=0).kind in ("speakers", "random")


def training_material(
    corpora: Sequence[Corpus], split: str | None, seed: int, skip_unreadable: bool
) -> tuple[pd.DataFrame, TrainingSet, list[Finding]]:
    """Audit each corpus. Return the clips, what a saved system remembers of them, and findings."""
    audits = []
    for corpus in corpora:
        audits.append(audit_corpus(corpus, split, seed, skip_unreadable))
        audits[-1].require_usable()
    if len(audits) == 1:
        clips = audits[0].training_clips()
        return clips, TrainingSet.of(audits[0], clips), audits[0].findings

    pool = pool_corpora(audits)
    clips, findings = pooled_training_clips(pool)
    return clips, TrainingSet.of_pool(pool, clips), by_severity(findings)
