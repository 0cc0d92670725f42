"""Everything that is checked before any model runs."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tonebench.cache import hash_of
from tonebench.corpora import checks
from tonebench.corpora.copies import recording_ids
from tonebench.corpora.corpus import Corpus, class_table, corpus_provenance, describe, groups_of
from tonebench.corpora.groups import is_among
from tonebench.corpora.inspection import inspect_clips
from tonebench.corpora.splits import UNKNOWN_LEFT_OUT, Split, make_split, parse_split
from tonebench.corpora.targets import can_learn_from, has_truth
from tonebench.errors import InputError
from tonebench.records import Finding, by_severity
from tonebench.wording import count, listing

# The errors that leave nothing to compute, each with the advice that follows its message. After any
# other error, a run goes ahead as asked.
_FATAL = {
    "unreadable": " Repair them, or leave them out with --skip-unreadable "
    "(the parameter skip_unreadable). `tonebench audit CORPUS --json` lists them all.",
    "one_class": "",
    "unusable_split": "",
}


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """A corpus whose audio has been checked, with its folds and all that was found.

    Attributes:
        corpus: The corpus as it was loaded.
        clips: The rows of `corpus.clips` that have a label and can be read, with these columns too:

            - `duration`: the length in seconds.
            - `audio_hash`: a hash of the decoded sound, which is equal for identical audio.
            - `silent`, `clipped`: whether the clip has no sound, or too much at full scale.
            - `lossy`: whether its file is in a lossy format.
            - `fingerprint`: a short summary of the sound, by which edited copies are found.
            - `recording`: a value that the clip shares with its copies and with no other clip.
        split: The folds. It is None if none were asked for, or if the clips have a fatal error.
        findings: Those of the corpus, its audio and its folds, with the most severe first.
    """

    corpus: Corpus
    clips: pd.DataFrame
    split: Split | None
    findings: list[Finding]

    def __repr__(self) -> str:
        lines = [f"{self.corpus.name}: {describe(self.clips, self.corpus.multilabel)}"]
        if self.split:
            lines.append(f"split: {self.split.description}")
        lines += [f"{finding.severity}: {finding.message}" for finding in self.findings]
        return "\n".join(lines)

    def require_usable(self) -> None:
        """Refuse to go on after an error that leaves nothing to compute."""
        for finding in self.findings:
            if finding.severity == "error" and finding.kind in _FATAL:
                raise InputError(f"{self.corpus.name}: {finding.message}{_FATAL[finding.kind]}")

    def tested_clips(self) -> pd.DataFrame:
        """Return the clips that some fold tests, or all clips if there is no split."""
        if self.split is None:
            return self.clips
        tested = {clip for fold in self.split.folds for clip in fold.test}
        return self.clips[self.clips["id"].isin(tested)]

    def training_clips(self) -> pd.DataFrame:
        """Return what to train a single system on: all clips, or the only fold's training set."""
        self.corpus.require_trainable()
        if self.split is None:
            return self.clips
        if len(self.split.folds) > 1:
            raise InputError(
                f"This split has {len(self.split.folds)} folds, and only one system is trained. "
                "Give no split to train on every clip, or one with a single training set."
            )
        return self.clips[self.clips["id"].isin(self.split.folds[0].train)]

    def tables(self) -> dict[str, pd.DataFrame]:
        """Count the clips and groups of each class (`classes`) and of each fold (`folds`)."""
        tables = {"classes": class_table(self.clips, self.corpus.multilabel)}
        if self.split:
            group_of = dict(zip(self.clips["id"], groups_of(self.clips), strict=True))
            tables["folds"] = pd.DataFrame(
                {
                    "fold": fold.name,
                    "train_clips": len(fold.train),
                    "train_groups": len({group_of[clip] for clip in fold.train}),
                    "test_clips": len(fold.test),
                    "test_groups": len({group_of[clip] for clip in fold.test}),
                }
                for fold in self.split.folds
            )
        return tables

    def provenance(self) -> dict[str, dict[str, object]]:
        """Describe the `corpus` and any `split` for results.json, each with a hash."""
        seconds = round(float(self.clips["duration"].sum()), 1)
        provenance = {"corpus": corpus_provenance(self.corpus, self.clips) | {"seconds": seconds}}
        if self.split:
            folds = [[sorted(fold.train), sorted(fold.test)] for fold in self.split.folds]
            provenance["split"] = {
                "description": self.split.description,
                "folds": len(folds),
                "hash": hash_of(folds),
            }
        return provenance


def audit_corpus(
    corpus: Corpus,
    split: str | os.PathLike[str] | None = None,
    seed: int = 0,
    skip_unreadable: bool = False,
    audio: bool = True,
) -> Audit:
    """Decode every labelled clip, make the folds that `split` names, and run all the checks.

    A fault becomes a finding. Call `require_usable` on the result to stop at a fatal one.
    Without `audio`, no file is opened, and each clip counts as a recording of its own.
    """
    spec = None if split is None else parse_split(split, seed)
    if spec:
        corpus.require_trainable()
    clips, unreadable = _inspect(corpus, audio)
    findings = [*corpus.findings, *checks.check_clips(corpus, clips)]
    if not audio:
        message = "There is no audio, so silent clips and copies of test clips were not looked for."
        findings.append(Finding("audio_unchecked", "warning", corpus.name, message))

    # With a fault in the clips, a complaint about the folds would point at the wrong cause.
    can_split = can_learn_from(clips) and (skip_unreadable or unreadable.empty)
    made_split = None
    missing_files = []
    if spec and can_split:
        made_split = make_split(spec, corpus, clips, seed)
        missing_files = made_split.missing_files
        findings += made_split.findings
        findings += checks.check_folds(corpus.name, clips, made_split.folds)
    if any(finding.kind == UNKNOWN_LEFT_OUT for finding in findings):
        findings = [finding for finding in findings if finding.kind != "speakers_partly_unknown"]
    if "split" in clips and (spec is None or spec.kind not in ("column", "emobox")):
        message = "The table has a split column, which is used only with --split column."
        findings.append(Finding("split_column_unused", "info", corpus.name, message))

    skipped = skip_unreadable and len(clips) > 0
    findings += checks.check_readable(corpus.name, unreadable, missing_files, skipped)
    return Audit(corpus, clips, made_split, by_severity(findings))


def lacks_audio(corpus: Corpus) -> bool:
    """Tell whether not one of the corpus's files is on this machine."""
    return not any(map(os.path.isfile, corpus.clips.get("path", [])))


def without_audio(clips: pd.DataFrame) -> pd.DataFrame:
    """Give clips the columns of an `Audit`, as if each were a different sound of unknown length."""
    flags = dict.fromkeys(("silent", "lossy", "clipped"), False)
    return clips.assign(duration=np.nan, audio_hash=clips["id"], recording=clips["id"], **flags)


def _inspect(corpus: Corpus, audio: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the labelled clips that can be read, and the others with their `problem`."""
    clips = corpus.clips[has_truth(corpus.clips)]
    if not audio:
        return without_audio(clips).reset_index(drop=True), clips[:0]
    clips = clips.assign(**inspect_clips(clips))
    unreadable = clips[clips["problem"] != ""]
    clips = clips.drop(index=unreadable.index, columns="problem").reset_index(drop=True)
    clips = clips.astype({"silent": bool, "lossy": bool, "clipped": bool})
    clips["recording"] = recording_ids(clips)
    return clips, unreadable


def overlap_between(first: Audit, second: Audit) -> Iterator[Finding]:
    """Yield findings on the recordings, speakers and dialogues of `first` that `second` has too."""
    yield _shared_recordings(first, second)
    if first.corpus.entry and second.corpus.entry and first.corpus.entry != second.corpus.entry:
        return  # each published corpus counts its own speakers from 1
    for unit in ("speaker", "dialogue"):
        if unit not in first.clips or unit not in second.clips:
            continue
        shared = first.clips[is_among(first.clips[unit], second.clips[unit])]
        if len(shared):
            names = sorted(set(shared[unit]))
            message = (
                f"{second.corpus.name} also has {count(len(names), unit)} of the same name "
                f"({listing(names, limit=4)}), with {count(len(shared), 'clip')} here."
            )
            ids = tuple(shared["id"])
            yield Finding(f"{unit}_overlap", "error", first.corpus.name, message, ids)


def _shared_recordings(first: Audit, second: Audit) -> Finding:
    """Name the clips of `first` that have a copy in `second`, or say that none has."""
    name = first.corpus.name
    other = second.corpus.name
    both = pd.concat([first.clips, second.clips], ignore_index=True)
    recordings = recording_ids(both).where(~both["silent"])
    in_first = recordings[: len(first.clips)]
    in_second = recordings[len(first.clips) :].dropna()
    id_in_second = dict(zip(in_second, both["id"][in_second.index], strict=True))
    copies = in_first.map(id_in_second).dropna()
    if copies.empty:
        message = f"None of the {len(second.clips):,} clips of {other} is a copy of one here."
        return Finding("overlap_checked", "info", name, message)

    ids = both["id"][copies.index]
    pairs = [f"{clip} = {copy}" for clip, copy in zip(ids, copies, strict=True)]
    examples = listing(pairs, limit=3, separator="; ")
    message = f"{other} holds the same recording as {count(len(ids), 'clip')} here: {examples}."
    return Finding("duplicate_overlap", "error", name, message, tuple(ids))
