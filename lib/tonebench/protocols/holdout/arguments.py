"""Reading a holdout's corpora and split. Nothing here decodes audio or loads a model."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import pandas as pd

from tonebench.corpora.alignment import to_shared_classes
from tonebench.corpora.audit import without_audio
from tonebench.corpora.catalogue import corpus_key
from tonebench.corpora.corpus import Corpus, grouped_by, groups_of
from tonebench.corpora.locate import CorpusSource, load_corpus
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.places import find_named
from tonebench.corpora.scales import Scales, declare_corpus_scales, on_first_scale
from tonebench.corpora.schemes import LabelScheme, SchemeSource, apply_scheme, open_scheme
from tonebench.corpora.splits import DEFAULT, check_seed, make_split, parse_split
from tonebench.corpora.targets import Targets, has_truth, read_targets
from tonebench.errors import InputError
from tonebench.evaluation.sources import Corpora, named_corpora, on_disk
from tonebench.systems.estimator import Probe
from tonebench.systems.specification import PYTHON, Specification
from tonebench.systems.system import System
from tonebench.wording import count, listing, suggestion

_ACROSS_FORMS = ("corpora", "pooled:5")
POOLED = re.compile(r"pooled(?::(\d{1,9}))?")
_ALWAYS_TRAINED = ("acoustic", "mfcc", "egemaps", "probe", "finetune")


class Needs(NamedTuple):
    """What a run's systems need of a corpus."""

    folds: bool
    audio: bool


def needs_of(systems: Sequence[System]) -> Needs:
    """Find what opened systems need. With none given, assume everything."""
    if not systems:
        return Needs(folds=True, audio=True)
    return Needs(any(s.learns for s in systems), any(s.needs_audio for s in systems))


def certain_needs(specifications: Sequence[Specification]) -> Needs:
    """Find what systems are sure to need, before opening them has imported anything slow."""
    folds = False
    audio = False
    for spec in specifications:
        folds |= spec.kind in _ALWAYS_TRAINED or isinstance(spec.source, Probe)
        is_unopened = spec.kind == PYTHON and spec.source is None
        is_table = isinstance(spec.source, Probe) and isinstance(spec.source.features, pd.DataFrame)
        audio |= not (is_unopened or is_table)
    return Needs(folds, audio)


class Design(NamedTuple):
    """What a holdout trains on and tests on.

    Attributes:
        kind: `separate` trains and tests within each corpus, `corpora` leaves one corpus out at a
            time, and `pooled` trains on all of them and tests on held-out speakers of each.
        split: How each corpus is split, or None if it is tested whole.
    """

    kind: Literal["separate", "corpora", "pooled"]
    split: str | None

    @property
    def trains_together(self) -> bool:
        return self.kind != "separate"


def parse_design(split: str | os.PathLike[str], seed: int, corpora: int) -> Design:
    """Parse --split for a run on that many corpora, and check the seed."""
    check_seed(seed)
    text = os.fspath(split)
    if text == "corpora":
        design = Design("corpora", None)
    elif pooled := POOLED.fullmatch(text):
        if pooled[1] and int(pooled[1]) < 2:
            raise InputError(f"The split {text} needs at least 2 folds.")
        design = Design("pooled", f"speakers:{pooled[1]}" if pooled[1] else DEFAULT)
    else:
        _check_own_split(text, seed, corpora)
        return Design("separate", text)
    if corpora < 2:
        raise InputError(f"The split {text} trains across corpora, so name at least two.")
    return design


def _check_own_split(split: str, seed: int, corpora: int) -> None:
    try:
        parse_split(split, seed)
    except InputError as error:
        if corpora < 2:
            raise
        also = "Across corpora, the splits are corpora and pooled:K."
        raise InputError(f"{error} {also}{suggestion(split, _ACROSS_FORMS)}") from None


def name_sources(corpus: Corpora) -> list[tuple[str, CorpusSource]]:
    """List corpora as (name, source). Several DataFrames without names are numbered."""
    sources = named_corpora(corpus)
    if not sources:
        raise InputError("Name at least one corpus.")
    nameless = [not name and isinstance(source, pd.DataFrame) for name, source in sources]
    if sum(nameless) < 2:
        return sources
    return [
        (f"table-{number}" if nameless[number - 1] else name, source)
        for number, (name, source) in enumerate(sources, start=1)
    ]


def read_corpora(
    corpus: Corpora,
    scheme: SchemeSource,
    options: LoadOptions,
    *,
    together: bool,
    corpus_scale: Scales = None,
) -> list[Corpus]:
    """Read the corpora's tables in a scheme's classes.

    Corpora that are trained on `together` are cut to the classes that they share, unless the scheme
    lists every class to keep. Ratings are put on the first corpus's scale.
    """
    label_scheme = read_scheme(scheme)
    sources = name_sources(corpus)
    read = {}
    # A misspelt name comes first, so that it does not wait for the other tables.
    for number in sorted(range(len(sources)), key=lambda number: _is_found(sources[number][1])):
        name, source = sources[number]
        loaded = _read_corpus(source, options)
        loaded.require_trainable()
        read[number] = apply_scheme(loaded.renamed(name) if name else loaded, label_scheme)
    corpora = [read[number] for number in sorted(read)]
    keys = Counter(corpus_key(loaded.name) for loaded in corpora)
    for loaded in corpora:
        if keys[corpus_key(loaded.name)] > 1:
            raise InputError(
                f"Two corpora are named {loaded.name!r}. Leave one out, or name them: write "
                "NAME=CORPUS, or in Python give a mapping."
            )
    require_same_targets(corpora)
    corpora = declare_corpus_scales(corpora, corpus_scale)
    if together and corpora[0].targets:
        return on_first_scale(corpora)
    if together and len(corpora) > 1 and label_scheme.keeps_unlisted:
        return to_shared_classes(corpora)
    return corpora


def require_same_targets(corpora: Sequence[Corpus]) -> None:
    """Refuse corpora of which only some have ratings, or that have different ones."""
    if any(corpus.targets != corpora[0].targets for corpus in corpora):
        each = [f"{corpus.name} has {listing(corpus.targets) or 'classes'}" for corpus in corpora]
        raise InputError(f"{'; '.join(each)}. Name the ratings that all have with --target.")


def _is_found(source: CorpusSource) -> bool:
    return not isinstance(source, str) or on_disk(source) or find_named(source) is not None


def _read_corpus(source: CorpusSource, options: LoadOptions) -> Corpus:
    """Find the audio even if no system needs it, so that it can be audited."""
    try:
        return load_corpus(source, replace(options, audio=True))
    except InputError:
        if options.audio:
            raise
    return load_corpus(source, options)


def read_scheme(scheme: SchemeSource) -> LabelScheme:
    """Open a scheme, and refuse a value of any other type."""
    if not isinstance(scheme, str | os.PathLike | Mapping):
        raise InputError(
            f"A scheme is a name, a file or a mapping such as {{'classes': ['angry', 'sad']}}, "
            f"not {scheme!r:.60}."
        )
    return open_scheme(scheme)


def check_tables(corpora: Sequence[Corpus], design: Design, needs: Needs) -> None:
    """Refuse what the corpora's tables alone rule out."""
    for corpus in corpora:
        corpus.require_trainable()
        if needs.audio and "path" not in corpus.clips:
            raise InputError(f"{corpus.name} has no path column, and these systems need its audio.")
        # With one class, the audit names that as the cause.
        if design.split and len(corpus.class_counts) != 1:
            _check_split(corpus, design, needs.folds)


def _check_split(corpus: Corpus, design: Design, trains: bool) -> None:
    assert design.split
    spec = parse_split(design.split, seed=0)
    clips = corpus.clips[has_truth(corpus.clips)]
    groups = groups_of(clips).nunique()
    is_too_small = trains and spec.kind == "speakers" and groups < (spec.folds or 2)
    if is_too_small and design.kind == "pooled":
        fewer = f"--split pooled:{groups}, or " if groups > 1 else ""
        raise InputError(
            f"{corpus.name} has {count(groups, grouped_by(clips))}, too few for {spec.folds} "
            f"folds. Use {fewer}--split corpora."
        )
    lacks_column = spec.kind == "column" and "split" not in clips
    lacks_speakers = trains and design.split == "speakers:all" and grouped_by(clips) == "clip"
    if is_too_small or lacks_column or lacks_speakers:
        # The split refuses these in its own words, as it would after the audio was decoded.
        make_split(spec, corpus, without_audio(clips), seed=0)


def read_for_holdout(
    corpus: Corpora,
    scheme: SchemeSource,
    split: str | os.PathLike[str],
    download: bool,
    needs: Needs,
    target: Targets = None,
    corpus_scale: Scales = None,
) -> list[Corpus]:
    """Read the corpora for a split, and refuse it if their tables rule it out."""
    design = parse_design(split, seed=0, corpora=len(name_sources(corpus)))
    options = LoadOptions(
        audio=needs.audio, split=design.split, download=download, targets=read_targets(target)
    )
    corpora = read_corpora(
        corpus, scheme, options, together=design.trains_together, corpus_scale=corpus_scale
    )
    check_tables(corpora, design, needs)
    return corpora
