"""The report of the evaluation ladder: one line and one panel for each rung."""

import math
from collections.abc import Iterator
from operator import attrgetter

from tonebench.protocols.ladder import (
    cross_corpus,
    decision_rules,
    listeners,
    monitoring,
    raters,
    robustness,
    speakers,
    subgroups,
)
from tonebench.records import Record
from tonebench.report import sentences
from tonebench.report.assembly import assemble_report
from tonebench.report.corpus_results import CorpusResults, holdout_within
from tonebench.report.formatting import format_value, title_with_credit
from tonebench.report.lookup import ScoreLookup
from tonebench.report.methods import methods
from tonebench.report.panels import Panel, Report


def build_report(record: Record) -> Report:
    """Turn a ladder's record into panels."""
    scores = ScoreLookup(record)
    results = holdout_within(record)
    protocol = sentences.protocol(results)
    if len(results.systems) > 1:
        protocol += f" The six lines are for {results.systems[0]}."
    caveat = sentences.caveat(results, closing="")
    later_methods = " ".join(_methods_after_holdout(scores, results.unit))
    provenance = record.provenance
    corpora = [results.corpus]
    for role in ("domain", "transfer"):
        if aligned := provenance.get(role):
            corpora += aligned["corpora"][1:]
    return assemble_report(
        record,
        title=f"The evaluation ladder on {results.corpus['title']}",
        verdict=_verdict(scores, results),
        protocol=protocol,
        caveat=f"Delivery is not intent: no rung measures what a speaker feels or wants. {caveat}",
        panels=list(_panels(scores, results)),
        methods=f"{methods(results)}\n\n{later_methods}".strip(),
        passed_checks=sentences.passed_audit_checks(results),
        corpora=corpora,
        provenance={"Conditions": provenance.get("conditions"), "Log": provenance.get("log")},
    )


def _verdict(scores: ScoreLookup, results: CorpusResults) -> str:
    """Follow the holdout's verdict with the lowest scores of the later rungs."""
    best = results.systems[0]
    main = [score for score in scores.scores if score.metric == scores.main_metric]
    main = [score for score in main if score.system == best and not math.isnan(score.value)]
    home = scores.corpus["name"]
    conditions = scores.provenance.get("conditions", {})
    degraded = [score for score in main if score.condition in conditions]
    elsewhere = [score for score in main if score.corpus != home and score.slice == "all"]
    elsewhere = [score for score in elsewhere if score.trained_on in (home, None)]

    lowest = []
    if worst := min(degraded, key=attrgetter("value"), default=None):
        lowest.append(f"{format_value(worst)} under {worst.condition}")
    if worst := min(elsewhere, key=attrgetter("value"), default=None):
        lowest.append(f"{format_value(worst)} on {scores.record.corpora[worst.corpus]['title']}")
    verdict = sentences.verdict(results)
    if not lowest or sentences.scale_fault(results):
        return verdict
    return f"{verdict} At worst, it scores {' and '.join(lowest)}."


def _panels(scores: ScoreLookup, results: CorpusResults) -> Iterator[Panel]:
    """Yield each rung's panel. Its answer is about the system with the best holdout score."""
    systems = results.systems
    best = systems[0]
    yield speakers.panel(scores, results)
    yield cross_corpus.domain_panel(scores, results)
    yield cross_corpus.transfer_panel(scores, results)
    yield Panel(
        name="4. Hard cases",
        question="where does it fail?",
        answer=f"{robustness.answer(scores, best)} {subgroups.answer(scores, best)}",
        items=[*robustness.items(scores, systems), *subgroups.items(scores, systems)],
    )
    yield (raters if scores.target else listeners).panel(scores, systems)
    yield Panel(
        name="6. Decisions",
        question="is acting on it worth the cost?",
        answer=f"{decision_rules.answer(scores, best)} {monitoring.answer(scores)}",
        items=[*decision_rules.items(scores, systems), *monitoring.items(scores)],
    )


def _methods_after_holdout(scores: ScoreLookup, unit: str) -> Iterator[str]:
    """Yield a sentence or two for a paper about each further thing that was measured."""
    provenance = scores.provenance
    if folds := provenance.get("random_folds"):
        yield f"For comparison, the same clips were also split at random into {folds} folds."
    for role, opening in (("domain", "on deployment audio,"), ("transfer", "transfer with")):
        if aligned := provenance.get(role):
            others = " and ".join(map(title_with_credit, aligned["corpora"][1:]))
            shared = f"over the shared classes ({', '.join(aligned['classes'])})"
            if scores.target:
                shared = "on the main corpus's scale"
            adapting = "" if scores.has_finding("uses_test_audio") else ", with no adaptation"
            yield (
                f"We tested {opening} {others}, {shared}. Any system that learns was trained on "
                f"the whole of one corpus and tested on another{adapting}; on its own "
                "corpus it was tested on held-out folds."
            )
    if "pairs" in provenance.get("transfer", {}):
        yield "Each pair of corpora that shares more classes was also tested on all of those."
    if conditions := provenance.get("conditions"):
        described = "; ".join(f"{name}: {conditions[name]['description']}" for name in conditions)
        yield f"The holdout's fits were tested under conditions seeded per clip ({described})."
        yield from robustness.sample_notes(scores)
    if conditions or scores.rows("slices"):
        yield (
            f"Gaps between conditions or groups were tested by the jackknife over {unit}s, "
            "with Bonferroni's correction within each system."
        )
    if "majority" in provenance:
        yield (
            "Agreement is Krippendorff's alpha for nominal data. Each listener was graded against "
            "the plurality of the other listeners, with ties shared, and the systems and the "
            "majority class were graded against those same targets."
        )
    if scores.get(raters.RATER, "ccc", condition=raters.AGAINST_RATERS):
        yield (
            "Agreement is Krippendorff's alpha for interval data. Each rater was scored against "
            "the mean of the other raters, and the systems against those same means."
        )
    if provenance.get("costs") or scores.rows("temperatures"):
        yield (
            "Thresholds and temperatures were set on out-of-fold predictions for each fold's "
            f"training {unit}s, and applied to its test {unit}s."
        )
    if log := provenance.get("log"):
        source = "simulated log" if log["simulated"] else "log"
        variation = "between days"
        if log["grouped_by"] != "clip":
            variation += f" and between {log['grouped_by']}s"
        yield (
            f"Each {log['period']} of a {source} of {log['rows']:,} predictions was tested against "
            f"the first ones, allowing for variation {variation}, with Bonferroni's correction for "
            "the quantities tested."
        )
