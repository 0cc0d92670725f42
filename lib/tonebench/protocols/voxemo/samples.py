"""Loading the corpora, and choosing the clips of each that the systems are tested on."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from tonebench.corpora import checks
from tonebench.corpora.audit import Audit, audit_corpus
from tonebench.corpora.corpus import Corpus, corpus_provenance, describe, groups_of
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.sampling import stratified_sample
from tonebench.corpora.splits import make_split, parse_split
from tonebench.errors import InputError
from tonebench.evaluation.fitting import check_systems
from tonebench.evaluation.sources import Corpora, load_corpora
from tonebench.labels import class_number
from tonebench.records import Finding
from tonebench.systems.system import System
from tonebench.wording import count

MAX_CORPORA = 50


@dataclass(frozen=True, eq=False, repr=False)
class SampledCorpus:
    """A corpus, with the clips that the systems are tested on."""

    corpus: Corpus
    clips: pd.DataFrame
    audit: Audit | None  # of all clips if a system learns; None if no system needs the audio
    findings: list[Finding]

    def __repr__(self) -> str:
        return f"{self.corpus.name}: {describe(self.clips)}"

    @property
    def classes(self) -> list[str]:
        """The classes that a prompt offers."""
        return sorted(self.corpus.class_counts)

    def blank_predictions(self) -> pd.DataFrame:
        """Return the columns of a table of predictions that depend on no system."""
        rows = self.clips[["id", "label"]]
        return rows.assign(corpus=self.corpus.name, group=groups_of(self.clips))

    def provenance(self) -> dict[str, object]:
        languages = self.clips.get("language", pd.Series(dtype="str"))
        return corpus_provenance(self.corpus, self.clips) | {
            "classes": self.classes,
            "languages": sorted(set(languages.dropna()) - {""}),
            "split": self.audit.provenance().get("split") if self.audit else None,
        }


def load(
    corpora: Corpora,
    systems: Sequence[System],
    split: str | os.PathLike[str],
    *,
    download: bool = False,
) -> list[Corpus]:
    """Load the corpora, and refuse one whose classes a prompt could not offer.

    Args:
        corpora: One name, folder, table or DataFrame, a list of them, or a mapping from names.
        systems: What `open_systems` returns. With none, the corpora need no audio.
        split: As for `audit`.
        download: Whether to fetch an open corpus, or EmoBox's manifests, that this machine lacks.

    Returns:
        The corpora, in the order given.

    Example:
        ```python
        corpora = voxemo.load("demo", systems, "speakers:5")
        ```
    """
    options = LoadOptions(audio=bool(systems), split=split, download=download)
    loaded = load_corpora(corpora, "corpora", set(), options, MAX_CORPORA)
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
) -> list[SampledCorpus]:
    """Choose each corpus's test clips, and check the audio that the systems will be given.

    Args:
        corpora: What `load` returns.
        systems: What `open_systems` returns.
        split: The folds of the systems that learn, such as `speakers:5`. `column` and `emobox` also
            pick the test clips.
        limit: The size of a stratified sample of each corpus's test clips. By default, all.
        seed: The seed of the sample and of the folds.
        skip_unreadable: Whether to leave unreadable files out, with a finding, and go on.

    Returns:
        Each corpus with its test `clips`, and the findings about them.

    Example:
        ```python
        samples = voxemo.audit(corpora, systems, "speakers:5", limit)
        ```
    """
    samples = []
    for corpus in corpora:
        clips, findings = _sample_test_clips(corpus, split, limit, seed)
        audited = None
        if systems:
            if any(system.learns for system in systems):
                audited = audit_corpus(corpus, split, seed, skip_unreadable)
            else:
                only_tested = replace(corpus, clips=clips.drop(columns="split", errors="ignore"))
                audited = audit_corpus(only_tested, None, seed, skip_unreadable)
            audited.require_usable()
            audited = replace(audited, corpus=corpus)
            clips = audited.clips[audited.clips["id"].isin(clips["id"])]
            findings += [finding for finding in audited.findings if finding.kind != "no_interval"]
        else:
            findings += [*corpus.findings, *checks.synthetic(corpus.name, clips)]
        findings += checks.check_intervals(corpus.name, clips)
        samples.append(SampledCorpus(corpus, clips, audited, findings))

    for sample in samples:
        if sample.audit:
            check_systems(systems, sample.audit)
    return samples


def _sample_test_clips(
    corpus: Corpus, split: str | os.PathLike[str], limit: int | None, seed: int
) -> tuple[pd.DataFrame, list[Finding]]:
    clips = corpus.clips.dropna(subset="label")
    spec = parse_split(split, seed)
    if spec.kind in ("column", "emobox"):  # the others test every clip
        folds = make_split(spec, corpus, clips.assign(recording=clips["id"]), seed).folds
        clips = clips[clips["id"].isin(set().union(*(fold.test for fold in folds)))]
    classes = clips["label"].nunique()
    if classes < 2:
        raise InputError(f"The test clips of {corpus.name} have fewer than two classes.")
    if limit is None or limit >= len(clips):
        return clips, []
    if limit < classes:
        raise InputError(f"A limit of {limit} cannot hold the {classes} classes of {corpus.name}.")
    message = f"A seeded, stratified sample: {limit:,} of {count(len(clips), 'test clip')}."
    finding = Finding("not_comparable", "warning", corpus.name, message)
    return stratified_sample(clips, limit, seed), [finding]
