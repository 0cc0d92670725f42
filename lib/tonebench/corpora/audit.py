"""Everything that is checked before any model runs."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tonebench.cache import hash_of
from tonebench.corpora import checks
from tonebench.corpora.copies import recording_ids
from tonebench.corpora.corpus import Corpus, class_table, corpus_provenance, describe, groups_of
from tonebench.corpora.inspection import inspect_clips
from tonebench.corpora.splits import Split, make_split, parse_split
from tonebench.errors import InputError
from tonebench.records import Finding, by_severity
from tonebench.wording import count, listing

# Errors that leave nothing to compute. After any other, a run goes ahead as asked.
_FATAL = {
    "unreadable": " Repair them, or leave them out with --skip-unreadable "
    "(the parameter skip_unreadable). `tonebench audit CORPUS --json` lists them all.",
    "one_class": "",
    "unusable_split": "",
}


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    corpus: Corpus
    clips: pd.DataFrame  # the readable ones, with what inspection found and their recording
    split: Split | None
    findings: list[Finding]

    def __repr__(self) -> str:
        lines = [f"{self.corpus.name}: {describe(self.clips, self.corpus.multilabel)}"]
        lines += [f"split: {self.split.description}"] if self.split else []
        return "\n".join(lines + [f"{f.severity}: {f.message}" for f in self.findings])

    def require_usable(self) -> None:
        for finding in self.findings:
            if finding.severity == "error" and finding.kind in _FATAL:
                raise InputError(f"{self.corpus.name}: {finding.message}{_FATAL[finding.kind]}")

    def tested_clips(self) -> pd.DataFrame:
        if self.split is None:
            return self.clips
        return self.clips[self.clips["id"].isin(set().union(*(f.test for f in self.split.folds)))]

    def training_clips(self) -> pd.DataFrame:
        """What to train a single system on: all clips, or one side of a split that has one fold."""
        self.corpus.require_one_label()
        if self.split is None:
            return self.clips
        if len(self.split.folds) > 1:
            raise InputError(
                f"This split has {len(self.split.folds)} folds, and only one system is trained. "
                "Give no split to train on every clip, or one with a single training set."
            )
        return self.clips[self.clips["id"].isin(self.split.folds[0].train)]

    def tables(self) -> dict[str, pd.DataFrame]:
        """Counts per class and per fold."""
        clips = self.clips.assign(group=groups_of(self.clips))
        tables = {"classes": class_table(self.clips, self.corpus.multilabel)}
        if self.split:
            group = dict(zip(clips["id"], clips["group"], strict=True))
            tables["folds"] = pd.DataFrame(
                {
                    "fold": fold.name,
                    "train_clips": len(fold.train),
                    "train_groups": len({group[clip] for clip in fold.train}),
                    "test_clips": len(fold.test),
                    "test_groups": len({group[clip] for clip in fold.test}),
                }
                for fold in self.split.folds
            )
        return tables

    def provenance(self) -> dict[str, Any]:
        seconds = round(float(self.clips["duration"].sum()), 1)
        facts: dict[str, Any] = {
            "corpus": corpus_provenance(self.corpus, self.clips) | {"seconds": seconds}
        }
        if self.split:
            sides = [[sorted(fold.train), sorted(fold.test)] for fold in self.split.folds]
            facts["split"] = {
                "description": self.split.description,
                "folds": len(sides),
                "hash": hash_of(sides),
            }
        return facts


def audit_corpus(
    corpus: Corpus,
    split: str | os.PathLike[str] | None = None,
    seed: int = 0,
    skip_unreadable: bool = False,
) -> Audit:
    scheme = None if split is None else parse_split(split, seed)
    if scheme:
        corpus.require_one_label()
    clips = corpus.clips.dropna(subset="label")
    clips = clips.assign(**inspect_clips(clips))
    broken = clips[clips["problem"] != ""]
    clips = clips.drop(index=broken.index, columns="problem").reset_index(drop=True)
    clips = clips.astype(dict.fromkeys(("silent", "lossy", "clipped"), bool))
    clips["recording"] = recording_ids(clips)
    findings = [*corpus.findings, *checks.check_clips(corpus, clips)]

    made = None
    # With a fault in the clips, a complaint about the folds would point at the wrong cause.
    sound = clips["label"].nunique() > 1 and (skip_unreadable or broken.empty)
    if scheme and sound:
        made = make_split(scheme, corpus, clips, seed)
        findings += [*made.findings, *checks.check_folds(corpus.name, clips, made.folds)]
    if "split" in clips and (scheme is None or scheme.kind not in ("column", "emobox")):
        message = "The table has a split column, which is used only with --split column."
        findings.append(Finding("split_column_unused", "info", corpus.name, message))
    absent = made.missing_files if made else []
    findings += checks.unreadable(corpus.name, broken, absent, skip_unreadable and len(clips) > 0)
    return Audit(corpus, clips, made, by_severity(findings))


def overlap_between(first: Audit, second: Audit) -> Iterator[Finding]:
    name, other = first.corpus.name, second.corpus.name
    both = pd.concat([first.clips, second.clips], ignore_index=True)
    recording = recording_ids(both).where(~both["silent"])
    ours, theirs = recording[: len(first.clips)], recording[len(first.clips) :].dropna()
    twins = ours.map(dict(zip(theirs, both["id"][theirs.index], strict=True))).dropna()
    if len(twins):
        ids = both["id"][twins.index]
        examples = listing(map(" = ".join, zip(ids, twins, strict=True)), limit=3, separator="; ")
        message = f"{other} holds the same recording as {count(len(ids), 'clip')} here: {examples}."
        yield Finding("duplicate_overlap", "error", name, message, tuple(ids))
    else:
        message = f"None of the {len(second.clips):,} clips of {other} is a copy of one here."
        yield Finding("overlap_checked", "info", name, message)
    entries = (first.corpus.entry, second.corpus.entry)
    if all(entries) and entries[0] != entries[1]:
        return  # each published corpus counts its own speakers from 1
    for unit in ("speaker", "dialogue"):
        if unit in first.clips and unit in second.clips:
            shared = first.clips[first.clips[unit].isin(second.clips[unit].unique())]
            if len(shared):
                names = sorted(set(shared[unit]))
                message = (
                    f"{other} also has {count(len(names), unit)} of the same name "
                    f"({listing(names, limit=4)}), with {count(len(shared), 'clip')} here."
                )
                yield Finding(f"{unit}_overlap", "error", name, message, tuple(shared["id"]))
