"""The steps of the evaluation ladder, which `notebooks/ladder.ipynb` joins.

Each rung's module holds its steps and its part of the report. The examples build on each other,
in the notebook's order.
"""

import os
from collections.abc import Iterable, Mapping

from tonebench.about import DEMO
from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.degradation import open_conditions
from tonebench.corpora.locate import CorpusSource
from tonebench.corpora.splits import parse_split
from tonebench.corpora.targets import Targets, read_targets
from tonebench.errors import InputError
from tonebench.evaluation.fitting import Evaluation
from tonebench.evaluation.recording import record_run, record_systems, without_unused
from tonebench.evaluation.sources import Corpora
from tonebench.protocols.holdout import audit as audit_holdout
from tonebench.protocols.ladder.costs import CostsSource, read_costs
from tonebench.protocols.ladder.cross_corpus import align, domain, transfer
from tonebench.protocols.ladder.decision_rules import decisions
from tonebench.protocols.ladder.listeners import agreement
from tonebench.protocols.ladder.log import LogSource, read_log
from tonebench.protocols.ladder.monitoring import monitor
from tonebench.protocols.ladder.robustness import conditions, degrade
from tonebench.protocols.ladder.speakers import fit, holdout
from tonebench.protocols.ladder.subgroups import group, slices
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


def stand_ins(
    corpus: CorpusSource,
    transfer: Corpora | None,
    costs: CostsSource | None,
    log: LogSource | None,
    target: Targets = None,
) -> tuple[Corpora | None, CostsSource | None, LogSource | None]:
    """Give the demo a second corpus, costs and a simulated log, if it has none of the three.

    Args:
        corpus: The notebook's parameter. Only `demo` gets stand-ins.
        transfer: Other corpora, or None.
        costs: The costs of errors, or None.
        log: A table of dated predictions, or None.
        target: Any ratings that are predicted. Costs and a log are about classes, so they get none.

    Returns:
        `transfer`, `costs` and `log`: the demo's stand-ins, or else as they were given.

    Example:
        ```python
        transfer, costs, log = ladder.stand_ins("demo", None, None, None)
        ```
    """
    is_demo = isinstance(corpus, str) and corpus == "demo"
    if is_demo and transfer is None and costs is None and log is None:
        transfer = [DEMO / "demo-phone"]
        if not read_targets(target):
            costs = {"angry": {"false_alarm": 1, "miss": 10, "prevalence": 0.05}}
            log = DEMO / "simulated-log.csv"
    return transfer, costs, log


def audit(
    corpus: Corpus, split: str | os.PathLike[str], *, seed: int = 0, skip_unreadable: bool = False
) -> Audit:
    """Decode every clip and make the folds, and refuse what cannot be evaluated.

    Args:
        corpus: What `tonebench.load` returns.
        split: `speakers:K`, `speakers:all`, `column`, `emobox`, or an EmoBox folder.
        seed: The seed of the folds.
        skip_unreadable: Whether to leave unreadable files out, with a finding, and go on.

    Returns:
        The readable clips with their folds, and the findings about them.

    Example:
        ```python
        audit = ladder.audit(tonebench.load("demo"), "speakers:5")
        ```
    """
    if parse_split(split, seed).kind == "random":
        raise InputError(
            "The ladder stands on held-out speakers, and runs the random split beside them itself. "
            "Use a split such as speakers:5."
        )
    return audit_holdout(corpus, split, seed=seed, skip_unreadable=skip_unreadable)


def record(
    base: Evaluation, rungs: Iterable[Record], *, parameters: Mapping[str, object]
) -> Record:
    """Gather the rungs into the record of the run.

    Args:
        base: What `fit` returns.
        rungs: What `holdout` returns, and what the steps of any later rungs return.
        parameters: The notebook's, which are stored with the results.

    Returns:
        The record from which `tonebench.Result` makes the report.

    Example:
        ```python
        record = ladder.record(base, [holdout, by_group, decisions], parameters={"seed": 0})
        tonebench.Result(record).save("reports/mine")
        ```
    """
    optional = ("transfer_pairs", "target", "scale", "corpus_scale", "transfer_scale")
    parameters = without_unused(parameters, *optional)
    return record_run("ladder", [*rungs, record_systems(base.systems)], parameters)
