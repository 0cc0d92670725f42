"""Rungs 2 and 3: the user's own deployment audio, and other corpora."""

from dataclasses import replace
from typing import Any

from tonebench.answers.sources import named_corpora
from tonebench.corpora import alignment
from tonebench.corpora.alignment import Aligned
from tonebench.corpora.audit import Audit
from tonebench.corpora.catalogue import name_key
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.locate import load_corpus
from tonebench.corpora.own_table import Reading
from tonebench.errors import InputError
from tonebench.protocols.ladder.speakers import Base
from tonebench.protocols.part import Part
from tonebench.protocols.transfer import cross
from tonebench.records import DOMAIN_CLASSES, SHARED_CLASSES

MAX_TRANSFER = 10


def align(
    checked: Audit,
    domain: Any,
    transfer: Any,
    *,
    seed: int = 0,
    download: bool = False,
    skip_unreadable: bool = False,
) -> tuple[Aligned | None, Aligned | None]:
    """Audit the domain and the transfer corpora, each on the classes shared with `checked`."""
    wanted = [[] if given is None else named_corpora(given) for given in (domain, transfer)]
    if len(wanted[0]) > 1 or len(wanted[1]) > MAX_TRANSFER:
        raise InputError(f"The ladder takes one domain, and up to {MAX_TRANSFER} transfer corpora.")
    taken = {name_key(checked.corpus.name)}
    loaded = [
        [_load(name, source, role, taken, download) for name, source in sources]
        for role, sources in zip(("domain", "transfer"), wanted, strict=True)
    ]
    deployment, others = (
        alignment.align(checked, corpora, seed, skip_unreadable) if corpora else None
        for corpora in loaded
    )
    for aligned in filter(None, (deployment, others)):
        for target in aligned.corpora[1:]:
            alignment.training_clips(aligned.corpora[0], target)
    return deployment, others


def _load(name: str, source: Any, role: str, taken: set[str], download: bool) -> Corpus:
    corpus = load_corpus(source, Reading(download=download))
    if not name:
        name = role if name_key(corpus.name) in taken and not corpus.entry else corpus.name
    if name_key(name) in taken:
        raise InputError(f"Two corpora are named {name!r}. Leave one out, or write NAME=CORPUS.")
    taken.add(name_key(name))
    return corpus.renamed(name)


def domain(base: Base, deployment: Aligned | None) -> Part:
    """Trained on the corpus and tested on the domain, beside being trained on the domain itself."""
    if deployment is None:
        return Part()
    part = cross(base.systems, deployment, base.seed, both_ways=False, home_slice=DOMAIN_CLASSES)
    return replace(part, provenance={"domain": deployment.provenance()})


def transfer(base: Base, others: Aligned | None) -> Part:
    """Trained on each corpus and tested on each."""
    if others is None:
        return Part()
    part = cross(base.systems, others, base.seed, both_ways=True, home_slice=SHARED_CLASSES)
    return replace(part, provenance={"transfer": others.provenance()})
