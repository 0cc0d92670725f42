"""The first screen of a holdout over several corpora, which is their matrix of scores."""

import math

from tonebench.report import sentences
from tonebench.report.formatting import (
    format_ends,
    format_points,
    format_with_unit,
    metric_in_sentence,
)
from tonebench.report.matrix_table import CorpusMatrix
from tonebench.report.panels import Summary
from tonebench.wording import listing


def matrix_summary(matrix: CorpusMatrix) -> Summary:
    """Make the first screen."""
    table = matrix.table()._replace(caption=matrix.title().removesuffix("."))
    tested = sum(results.main_score(results.systems[0]).n for results in matrix.results.values())
    protocol = f"{tested:,} test clips, over {matrix.classes()}. {describe_design(matrix)}"
    return Summary(
        _verdict(matrix),
        protocol,
        matrix.findings(),
        _passed_checks(matrix),
        _caveat(matrix),
        items=[table._replace(note=matrix.legend())],
        terminal_items=[table, matrix.legend(bold="A star")],
    )


def _pooled_split(matrix: CorpusMatrix) -> str | None:
    """Return `corpora` or `pooled` if any system was trained across the corpora."""
    pool = matrix.record.provenance.get("pool")
    return pool["split"] if pool and pool["trained"] else None


def describe_design(matrix: CorpusMatrix) -> str:
    """Say what was trained on and what was tested."""
    splits = [results.provenance["split"] for results in matrix.results.values()]
    pooled = _pooled_split(matrix)
    if pooled == "corpora":
        text = "Each corpus is tested whole, after training on all the others."
    elif pooled == "pooled":
        folds = splits[0]["folds"]
        text = f"Training pools all corpora, and {folds} folds hold out speakers of each."
    else:
        descriptions = dict.fromkeys(split["description"] for split in splits)
        text = f"Each corpus is tested on its own: {listing(descriptions, separator='; or ')}."
    results = next(iter(matrix.results.values()))
    finished = [system for system in results.systems if not results.learns(system)]
    if finished and "pool" in matrix.record.provenance and not results.target:
        text += (
            f" Not trained here, and held to those classes if it gives probabilities: "
            f"{listing(finished)}."
        )
    return text


def _verdict(matrix: CorpusMatrix) -> str:
    """Say what the best system scores on average, and whether that is clear of the others."""
    metric = metric_in_sentence(matrix.metric)
    for results in matrix.results.values():
        if fault := sentences.scale_fault(results):
            return fault
    if target := results.target:
        metric += f" for {target}"
    if matrix.mean is None:
        return f"No system has a score of {metric} on every corpus, so there is no mean."
    means = matrix.scores[matrix.mean]
    name = means["value"].idxmax()
    value, low, high = means.loc[name]
    interval = format_ends(low, high, matrix.metric)
    if not math.isnan(low):
        interval = f"95% interval {interval}"
    number = format_with_unit(value, matrix.metric)
    score = f"a mean {metric} of {number} ({interval}) on {len(matrix.results)} corpora"
    is_left_out = _pooled_split(matrix) == "corpora"
    if is_left_out and all(results.learns(name) for results in matrix.results.values()):
        score += ", each left out of training in turn"

    chance = matrix.chance(matrix.mean)
    guessing = results.chance_name if target else "chance"
    by_chance = format_with_unit(chance, matrix.metric)
    if low <= chance:
        return f"{name} scores {score}, which is not clearly above {guessing} ({by_chance})."
    gaps = matrix.gaps_below(name, matrix.mean)
    if gaps.empty:
        return f"{name} scores {score}, where {guessing} is {by_chance}."
    if tied := list(gaps.index[~gaps["significant"]]):
        return f"{name} scores {score}, but these data cannot separate it from {listing(tied, 3)}."
    closest = gaps["value"].idxmin()
    lead = format_points(gaps["value"][closest], matrix.metric)
    return f"{name} is best, with {score}, {lead} ahead of {closest}."


def _passed_checks(matrix: CorpusMatrix) -> list[str]:
    """List the checks that found nothing in any corpus, and the one between them."""
    each = [sentences.passed_audit_checks(results) for results in matrix.results.values()]
    passed = [check for check in each[0] if all(check in checks for checks in each)]
    kinds = {finding.kind for finding in matrix.record.findings}
    if kinds.isdisjoint(["shared_audio", "audio_unchecked"]):
        passed.append("No audio is in two corpora")
    return passed


def _caveat(matrix: CorpusMatrix) -> str:
    for kind, text in sentences.CAVEATS.items():
        titles = [
            corpus["title"]
            for corpus, results in zip(matrix.corpora, matrix.results.values(), strict=True)
            if results.has_finding(kind)
        ]
        if titles:
            return f"{listing(titles)}: {text}"
    if any(corpus["synthetic"] for corpus in matrix.corpora):
        return sentences.SYNTHETIC
    if _pooled_split(matrix) == "corpora":
        return (
            "Each interval covers new speakers of that corpus. It does not cover other training "
            "corpora, which can move a score by several points."
        )
    if len({tuple(results.classes) for results in matrix.results.values()}) > 1:
        return (
            "The corpora have different classes, so compare systems down a column, and not corpora "
            "along a row. The mean only orders the systems."
        )
    return f"The mean holds for these corpora, and may not for another. {sentences.DELIVERY}"
