"""The steps of the evaluation ladder, which `notebooks/ladder.ipynb` joins."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from tonebench.about import DEMO
from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.degradation import open_conditions
from tonebench.corpora.splits import parse_split
from tonebench.errors import InputError
from tonebench.protocols.holdout import audit as audit_holdout
from tonebench.protocols.ladder.acting import decisions
from tonebench.protocols.ladder.corpora import align, domain, transfer
from tonebench.protocols.ladder.degraded import conditions, degrade
from tonebench.protocols.ladder.groups import group, slices
from tonebench.protocols.ladder.listeners import agreement
from tonebench.protocols.ladder.monitoring import monitor, read_log
from tonebench.protocols.ladder.speakers import Base, fit, holdout
from tonebench.protocols.ladder.stakes import read_costs
from tonebench.protocols.part import Part, record_of
from tonebench.records import Record
from tonebench.systems.registry import open_systems

__all__ = [
    "agreement",
    "align",
    "audit",
    "conditions",
    "decisions",
    "degrade",
    "domain",
    "fit",
    "group",
    "holdout",
    "monitor",
    "open_conditions",
    "open_systems",
    "read_costs",
    "read_log",
    "record",
    "slices",
    "stand_ins",
    "transfer",
]

_DEMO_COSTS = {"angry": {"false_alarm": 1, "miss": 10, "prevalence": 0.05}}


def stand_ins(corpus: Any, transfer: Any, costs: Any, log: Any) -> tuple[Any, Any, Any]:
    """Given none of the three, the demo brings a second corpus, costs and a simulated log."""
    is_demo = isinstance(corpus, str) and corpus == "demo"
    if is_demo and all(given is None for given in (transfer, costs, log)):
        return [DEMO / "demo-phone"], _DEMO_COSTS, DEMO / "simulated-log.csv"
    return transfer, costs, log


def audit(
    corpus: Corpus, split: str | os.PathLike[str], *, seed: int = 0, skip_unreadable: bool = False
) -> Audit:
    """Check the audio and the split, and refuse what cannot be evaluated."""
    if parse_split(split, seed).kind == "random":
        raise InputError(
            "The ladder stands on held-out speakers, and runs the random split beside them itself. "
            "Use a split such as speakers:5."
        )
    return audit_holdout(corpus, split, seed=seed, skip_unreadable=skip_unreadable)


def record(base: Base, rungs: Iterable[Part], *, parameters: Mapping[str, Any]) -> Record:
    """Gather the rungs, the holdout among them. `parameters` are the notebook's."""
    systems = {system.name: system.provenance() for system in base.systems}
    return record_of("ladder", [*rungs, Part(provenance={"systems": systems})], parameters)
