"""Rungs 2 and 3: the user's own deployment audio, and other corpora."""

from dataclasses import replace
from typing import Any

from tonebench.corpora import alignment
from tonebench.corpora.alignment import Aligned
from tonebench.corpora.audit import Audit
from tonebench.corpora.catalogue import corpus_key
from tonebench.corpora.own_table import LoadOptions
from tonebench.keys import DOMAIN_CLASSES, SHARED_CLASSES
from tonebench.protocols.ladder.speakers import Base
from tonebench.protocols.part import Part
from tonebench.protocols.transfer import cross, load_others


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
    taken = {corpus_key(checked.corpus.name)}
    loaded = [load_others(domain, "domain", taken, LoadOptions(download=download), most=1)]
    loaded.append(load_others(transfer, "transfer", taken, LoadOptions(download=download)))
    deployment, others = (
        alignment.align(checked, corpora, seed, skip_unreadable) if corpora else None
        for corpora in loaded
    )
    for aligned in filter(None, (deployment, others)):
        for target in aligned.corpora[1:]:
            alignment.training_clips(aligned.corpora[0], target)
    return deployment, others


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
