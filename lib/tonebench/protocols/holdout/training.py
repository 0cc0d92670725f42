"""What `train` fits a single system on: one corpus, or several pooled."""

from collections.abc import Sequence

import pandas as pd

from tonebench.corpora.audit import audit_corpus
from tonebench.corpora.corpus import Corpus, grouped_by, groups_of, is_synthetic
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.pooling import pool_corpora, pooled_training_clips
from tonebench.corpora.scales import Scales
from tonebench.corpora.schemes import SchemeSource
from tonebench.corpora.splits import check_seed, parse_split
from tonebench.corpora.targets import Targets, ratings_of, read_targets
from tonebench.errors import InputError
from tonebench.evaluation.predictions import TRUE
from tonebench.evaluation.scoring import label_scores, score_systems
from tonebench.evaluation.sources import Corpora
from tonebench.protocols.holdout.arguments import POOLED, Design, Needs, check_tables, read_corpora
from tonebench.records import Finding, Json, by_severity
from tonebench.systems.registry import SystemSource, check_specifications
from tonebench.systems.saved import SYSTEM_FOLDER
from tonebench.systems.system import SavedFiles
from tonebench.systems.training_set import TrainingSet


def check_training(
    corpus: Corpora,
    system: SystemSource,
    out: str,
    split: str | None,
    scheme: SchemeSource,
    seed: int,
    download: bool,
    target: Targets = None,
    corpus_scale: Scales = None,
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
    options = LoadOptions(split=split, download=download, targets=read_targets(target))
    corpora = read_corpora(corpus, scheme, options, together=True, corpus_scale=corpus_scale)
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


def with_training_facts(stored: SavedFiles, clips: pd.DataFrame, corpus: Corpus) -> SavedFiles:
    """Add to a trained system's description its held-out score, and what its clips were like."""
    score = _held_out_ccc if corpus.targets else _held_out_score
    facts: Json = {
        "held_out": score(stored.held_out, clips),
        "clip_seconds": round(float(clips["duration"].quantile(0.95)), 2),
        "synthetic": is_synthetic(clips),
    }
    if corpus.targets:
        facts["scales"] = dict(corpus.scales)
    return stored._replace(description=stored.description | facts)


def _held_out_score(held_out: pd.DataFrame | None, clips: pd.DataFrame) -> Json | None:
    """Score the predictions for held-out training clips, if they cover every class."""
    groups = groups_of(clips)
    if held_out is None or groups.groupby(clips["label"]).nunique().min() < 2:
        return None
    rows = held_out.assign(
        id=clips["id"], label=clips["label"], group=groups, system="saved", corpus="training"
    )
    if rows["label"].nunique() < clips["label"].nunique():
        return None
    scores = score_systems(rows, [label_scores], grouped_by(clips))
    [uar] = scores[scores["metric"] == "uar"].to_dict("records")
    return _stored_score(uar)


def _held_out_ccc(held_out: pd.DataFrame | None, clips: pd.DataFrame) -> Json | None:
    """Score the answers for held-out training clips, by target."""
    if held_out is None or held_out.empty:
        return None
    rows = held_out.assign(
        id=clips["id"], group=groups_of(clips), system="saved", corpus="training"
    )
    scores = score_systems(rows.join(ratings_of(clips).add_prefix(TRUE)), [], grouped_by(clips))
    return {s["class"]: _stored_score(s) for s in scores.to_dict("records") if s["metric"] == "ccc"}


def _stored_score(score: Json) -> Json:
    has_interval = not pd.isna(score["low"])
    return {
        score["metric"]: score["value"],
        "low": score["low"] if has_interval else None,
        "high": score["high"] if has_interval else None,
        "clips": score["n"],
        "groups": score["groups"],
        "grouped_by": score["grouped_by"],
    }
