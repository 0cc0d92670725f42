"""What a reader should know about a system's predictions."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.schemes import built_in
from tonebench.errors import InputError
from tonebench.evaluation.predictions import classes_of, rated_targets, scored_classes
from tonebench.evaluation.rating_checks import check_constant, check_scales
from tonebench.records import Finding
from tonebench.systems.system import System
from tonebench.wording import count, listing


def system_findings(
    systems: Sequence[System], audit: Audit, predictions: pd.DataFrame
) -> Iterator[Finding]:
    """Yield each system's own findings, and check the predictions of those not trained here."""
    for system in systems:
        rows = predictions[predictions["system"] == system.name]
        tested = audit.clips[audit.clips["id"].isin(rows["id"])]
        yield from system.findings(audit, tested)
        if audit.corpus.targets:
            yield from missing_predictions(system.name, audit.corpus.name, rows)
            yield from check_constant(system.name, audit.corpus.name, rows)
            if not system.learns:
                yield from check_scales(system.name, audit.corpus, rows, system.scales)
        elif not system.learns:
            yield from _check_pretrained(system.name, audit.corpus.name, rows)


def _check_pretrained(system: str, corpus: str, rows: pd.DataFrame) -> Iterator[Finding]:
    predicted = Counter(rows["prediction"].dropna())
    classes = classes_of(rows)
    require_shared_classes(system, corpus, predicted, classes)
    yield from missing_predictions(system, corpus, rows)
    yield from unknown_classes(system, corpus, predicted, classes, multilabel=False)
    possible = {*predicted, *scored_classes(rows)}
    if lacking := [label for label in classes if label not in possible]:
        message = f"{system} never answers {listing(lacking)}, so all such clips count as wrong."
        yield Finding("fewer_classes", "warning", corpus, message)


def require_shared_classes(
    system: str, corpus: str, predicted: Collection[str], classes: Collection[str]
) -> None:
    """Refuse two sides that each have their own names for nearly all classes."""
    shared = set(predicted) & set(classes)
    if 3 * len(shared) > min(len(predicted), len(classes)) or len(predicted) < 2:
        return
    raise InputError(
        f"{system} answers {listing(sorted(predicted), limit=8)}, and the classes of {corpus} are "
        f"{listing(sorted(classes), limit=8)}. They share {listing(sorted(shared)) or 'none'}, so "
        "a score would say nothing. Translate either side with a legend, as in --legend "
        "CODE=CLASS,..., or choose common classes with --scheme."
    )


def missing_predictions(system: str, corpus: str, rows: pd.DataFrame) -> Iterator[Finding]:
    """Count the clips whose prediction is missing, unparsed or failed."""
    absent = rows[["id", "status"]][rows["status"] != "ok"]
    if absent.empty:
        return
    ids = absent["id"].tolist()
    statuses = absent["status"].value_counts().to_dict()
    if set(statuses) == {"missing"}:
        details = ids
    else:
        details = [f"{times:,} {status}" for status, times in statuses.items()]
    outcome = "count as its mean answer" if rated_targets(rows) else "count as wrong"
    message = (
        f"{system} has no answer for {len(absent):,} of {count(len(rows), 'clip')} "
        f"({listing(details, limit=3)}). They {outcome}."
    )
    yield Finding("missing_predictions", "warning", corpus, message, tuple(ids))


def unknown_classes(
    system: str, corpus: str, predicted: Counter[str], classes: list[str], multilabel: bool
) -> Iterator[Finding]:
    """Name the predicted labels that are no class, and any scheme that would merge them."""
    unknown = {label: times for label, times in predicted.most_common() if label not in classes}
    if not unknown:
        return
    named = listing(f"{label!r} ({times:,})" for label, times in unknown.items())
    message = f"{system} answers {named}, which no clip has as its label. "
    message += "Those labels are not scored." if multilabel else "Those answers count as wrong."
    for scheme in built_in().values():
        mergeable = {label: n for label, n in unknown.items() if scheme.class_of(label) in classes}
        if merges := scheme.merges(Counter(mergeable)):
            message += f" The scheme {scheme.name} would merge {listing(merges)}."
    yield Finding("unknown_class", "warning", corpus, message)
