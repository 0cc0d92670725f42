"""A holdout over several corpora: each on its own, pooled, or leaving one out at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from tonebench.corpora import checks
from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.folds import Fold
from tonebench.corpora.pooling import Pool, check_between, check_classes, pool_corpora
from tonebench.corpora.schemes import LabelScheme
from tonebench.corpora.splits import Split
from tonebench.errors import InputError
from tonebench.evaluation.fitting import check_systems
from tonebench.evaluation.predictions import restrict_to_classes
from tonebench.protocols.holdout.arguments import Design, Needs
from tonebench.protocols.holdout.one_corpus import audit_one, predict_one, refuse_learners
from tonebench.records import Finding, Json, Record, by_severity, combine, stack_predictions
from tonebench.report.corpus_results import audio_key
from tonebench.systems.system import System
from tonebench.wording import listing

# What a corpus's own folds show about its classes is untrue once other corpora are trained on.
_OF_OWN_TRAINING = ("class_not_trained", "class_not_tested")


@dataclass(frozen=True, eq=False, repr=False)
class AuditedCorpora:
    """Corpora that were each audited, and checked against each other.

    Attributes:
        audits: Each corpus's own, with the findings about it and the others.
        design: What is trained on.
        pool: All their clips as one table.
        folds: The folds over the pool. There are none if no system is trained across corpora.
        independent: Whether no two of them share audio, a speaker's name, or training.
    """

    audits: list[Audit]
    design: Design
    pool: Pool
    folds: list[Fold]
    independent: bool

    def __repr__(self) -> str:
        audits = [replace(audit, split=self.split_for(audit)) for audit in self.audits]
        return "\n\n".join(map(repr, audits))

    def split_for(self, audit: Audit) -> Split:
        """Return the folds that test one corpus. Across corpora, they hold the pool's ids."""
        assert audit.split
        if not self.folds:
            return audit.split
        others = listing((a.corpus.name for a in self.audits if a is not audit), limit=40)
        description = f"trained on {others}, with this corpus left out"
        if self.design.kind == "pooled":
            description = f"{audit.split.description}, each also trained on {others}"
        return Split(description, _folds_testing(self.pool, audit, self.folds))


def audit_many(
    corpora: Sequence[Corpus], design: Design, seed: int, skip_unreadable: bool, needs: Needs
) -> AuditedCorpora:
    """Audit each corpus alone, look for what they share, and make any folds across them."""
    parts = [audit_one(corpus, design.split, seed, skip_unreadable, needs) for corpus in corpora]
    pool = pool_corpora(parts)
    is_pooled = needs.folds and design.trains_together
    between = list(check_between(pool, is_pooled))
    is_heard = pool.whole.clips["duration"].notna().all()
    independent = bool(is_heard) and not (between or is_pooled)

    folds: list[Fold] = []
    if is_pooled:
        asked = _leave_one_out(pool) if design.kind == "corpora" else _pooled_folds(pool)
        folds = [pool.without_test_voices(fold, parts) for fold in asked]
        withheld = {clip for a, b in zip(asked, folds, strict=True) for clip in a.train - b.train}
        between += pool.report_withheld(withheld)
        between += check_classes(pool)
        between += _check_pooled_folds(pool, folds)

    audits = []
    for part in parts:
        own = [f for f in part.findings if not (is_pooled and f.kind in _OF_OWN_TRAINING)]
        shared = [finding for finding in between if finding.corpus == part.corpus.name]
        audits.append(replace(part, findings=by_severity([*own, *shared])))
    return AuditedCorpora(audits, design, pool, folds, independent)


def _leave_one_out(pool: Pool) -> list[Fold]:
    everything = frozenset(pool.whole.clips["id"])
    folds = []
    for part in pool.parts:
        test = frozenset(pool.clips_of(part)["id"])
        folds.append(Fold(part.corpus.name, everything - test, test))
    return folds


def _pooled_folds(pool: Pool) -> list[Fold]:
    """Join the corpora's first folds into one, then their second folds, and so on."""
    train: dict[str, set[str]] = {}
    test: dict[str, set[str]] = {}
    for part in pool.parts:
        assert part.split
        for fold in part.split.folds:
            train.setdefault(fold.name, set()).update(pool.ids_of(part, fold.train))
            test.setdefault(fold.name, set()).update(pool.ids_of(part, fold.test))
    return [Fold(name, frozenset(train[name]), frozenset(test[name])) for name in test]


def _folds_testing(pool: Pool, audit: Audit, folds: Sequence[Fold]) -> list[Fold]:
    own = frozenset(pool.clips_of(audit)["id"])
    return [replace(fold, test=fold.test & own) for fold in folds if fold.test & own]


def _check_pooled_folds(pool: Pool, folds: Sequence[Fold]) -> Iterator[Finding]:
    """Refuse folds with nothing to train on, and report the classes that they cannot learn."""
    for part in pool.parts:
        name = part.corpus.name
        own_folds = _folds_testing(pool, part, folds)
        for finding in checks.check_folds(name, pool.whole.clips, own_folds):
            if finding.kind == "unusable_split":
                raise InputError(
                    f"Fewer than two classes are left to train on when {name} is tested, since "
                    "the other corpora hold its recordings or its speakers. To test on degraded "
                    "copies, use the ladder's conditions."
                )
            if finding.kind == "class_not_trained":
                yield replace(finding, clips=pool.own_ids(finding.clips))


def predict_many(
    systems: Sequence[System], checked: AuditedCorpora, seed: int, scheme: LabelScheme
) -> pd.DataFrame:
    """Predict every corpus's test clips. The rows are in order of corpus, and then of system."""
    together = checked.design.trains_together
    learners = [system for system in systems if system.learns and together]
    others = [system for system in systems if system not in learners]
    _require_distinct_ids([system for system in others if not system.needs_audio], checked.pool)
    for audit in checked.audits:
        check_systems(others, audit)

    tables = [_predict_across(learners, checked, seed, scheme)] if learners else []
    for audit in checked.audits if others else []:
        rows = predict_one(others, audit, seed, scheme)
        tables.append(restrict_to_classes(rows, checked.pool.classes) if together else rows)

    corpora = [audit.corpus.name for audit in checked.audits]
    names = [system.name for system in systems]
    parts = dict(iter(stack_predictions(tables).groupby(["corpus", "system"], sort=False)))
    return stack_predictions(parts[corpus, name] for corpus in corpora for name in names)


def _require_distinct_ids(by_id: Sequence[System], pool: Pool) -> None:
    """Refuse to let one row of a table of features stand for clips of two corpora."""
    ids = pool.origins["id"]
    if by_id and not ids.is_unique:
        repeated = listing(ids[ids.duplicated()].unique(), limit=3)
        raise InputError(
            f"{by_id[0].name} looks its features up by id, and more than one corpus has "
            f"{repeated}. Give the clips ids that differ between the corpora."
        )


def _predict_across(
    learners: Sequence[System], checked: AuditedCorpora, seed: int, scheme: LabelScheme
) -> pd.DataFrame:
    """Evaluate on the pool, and give each row back its own corpus, id and speaker."""
    if not checked.folds:
        refuse_learners(learners)
    pool = checked.pool
    whole = replace(pool.whole, split=Split("across corpora", checked.folds))
    rows = predict_one(learners, whole, seed, scheme)
    rows = rows.assign(**pool.origins.loc[rows["id"]].set_axis(rows.index))
    if checked.design.kind == "corpora":
        exposures = {audit.corpus.name: _exposure(audit, checked) for audit in checked.audits}
        rows["exposure"] = rows["corpus"].map(exposures)
    return rows


def _exposure(left_out: Audit, checked: AuditedCorpora) -> str:
    """A part of a published corpus is no other corpus to a system trained on another part."""
    entry = left_out.corpus.entry
    others = [audit.corpus.entry for audit in checked.audits if audit is not left_out]
    return "in-distribution" if entry and entry in others else "cross-corpus"


def join_records(checked: AuditedCorpora, records: Sequence[Record]) -> Record:
    """Add up a record of each corpus. As in a leaderboard, its tables gain a `corpus` column."""
    parts = []
    corpora = {}
    for audit, record in zip(checked.audits, records, strict=True):
        name = audit.corpus.name
        tables = dict(record.tables)
        corpora[name] = dict(record.provenance)
        if checked.folds:
            across = replace(checked.pool.whole, split=checked.split_for(audit))
            tables["folds"] = across.tables()["folds"]
            corpora[name]["split"] = across.provenance()["split"]
        tables = {key: table.assign(corpus=name) for key, table in tables.items()}
        audio = {}
        for (system, clip), mp3 in record.audio.items():
            audio[system, audio_key(name, clip)] = mp3
        parts.append(replace(record, tables=tables, provenance={}, audio=audio))

    provenance: Json = {"corpora": corpora, "independent_corpora": checked.independent}
    if checked.design.trains_together:
        provenance["pool"] = {
            "split": checked.design.kind,
            "classes": checked.pool.classes,
            "trained": bool(checked.folds),
        }
    return replace(combine(parts), provenance=provenance)
