"""The methods paragraph of the results, for a paper."""

from collections.abc import Iterator

from tonebench.metrics.soft import KL_FLOOR
from tonebench.metrics.uncertainty import retraining_factor
from tonebench.records import Json
from tonebench.report.assembly import software_name
from tonebench.report.corpus_results import CorpusResults
from tonebench.report.formatting import metric_in_sentence, title_with_credit
from tonebench.wording import count, listing

RIDGE = "class-balanced ridge classifier"  # as runs store it
_PART_OF_THE_METHOD = (
    "thresholds",
    "labels_read",
    "untested_clips",
    "ratings_read",
    "scale_mapped",
)


def methods(results: CorpusResults) -> str:
    """Describe the corpus, the systems and the statistics, and end with every warning."""
    sentences = [f"We evaluated on {cite_corpus(results)}, with {software_name(results.record)}."]
    sentences += _systems(results)
    sentences += _scores(results)
    sentences += _comparisons(results)
    for finding in results.record.findings:
        if finding.severity != "info" or finding.kind in _PART_OF_THE_METHOD:
            sentences.append(finding.message)
    return " ".join(sentences)


def cite_corpus(results: CorpusResults) -> str:
    """Such as `RAVDESS (Livingstone and Russo 2018), 1,440 clips from 24 speakers`."""
    size = count(results.corpus["clips"], "clip")
    if results.unit != "clip":
        size += f" from {count(results.corpus['groups'], results.unit)}"
    return f"{title_with_credit(results.corpus)}, {size}"


def has_first_rules(provenance: Json) -> bool:
    """Whether a run was stored with symmetric t intervals, and with ranks whose ties chain."""
    return "statistics" not in provenance


def interval_details(provenance: Json, unit: str) -> Iterator[str]:
    """Say how a run's intervals allow for unequal groups and skewed scores, if they do."""
    if has_first_rules(provenance):
        return
    yield (
        f"Degrees of freedom follow the effective number of {unit}s (Kish), and an interval is "
        "longer on the side to which the jackknife is skewed. Those of bounded means are taken on "
        "a logit or log scale, and near a bound they allow for rare scores that were not drawn."
    )


def classifier_of(system: Json) -> str | None:
    """Return the classifier that a system fits on its features, from its provenance."""
    if "classifier" in system:
        return system["classifier"]
    # Runs stored without that field had two kinds of learner: probes, and those with "fits".
    return RIDGE if system.get("learns", True) and "fits" not in system else None


def describe_system(system: Json) -> str:
    """Say what a system is, from its provenance."""
    classifier = classifier_of(system)
    return f"a {classifier} on {system['method']}" if classifier else system["method"]


def _systems(results: CorpusResults) -> Iterator[str]:
    provenance = {name: results.system_provenance(name) for name in results.systems}
    live = {name: system for name, system in provenance.items() if "method" in system}
    files = [name for name in results.systems if name not in live]
    unanswered = "that system's mean answer" if results.target else "wrong"
    if files:
        named = ", ".join(f"{name} ({results.main_score(name).exposure})" for name in files)
        yield (
            f"We scored existing predictions of {named}. Exposure is as declared, and a clip "
            f"without an answer counts as {unanswered}."
        )
    if not live:
        return
    split = results.provenance.get("split") or next(iter(live.values()))["split"]
    subject = "Split for the systems that we ran" if files else "Split"
    yield f"{subject}: {split['description']}."
    yield "Audio was mixed to mono and resampled to 16 kHz."

    probes = []
    for name, system in live.items():
        if classifier_of(system) == RIDGE:
            probes.append(f"{name} on {system['method']}")
        elif "fits" in system:
            yield f"{name} is {describe_system(system)}. Validation used no test clips."
        elif results.learns(name):
            yield f"{name} is {describe_system(system)}. It was trained on no test clips."
    if probes:
        noun = "system" if len(probes) == len(results.systems) else "probe"
        yield (
            f"Each {noun} is a {RIDGE} on standardised features: {'; '.join(probes)}. The penalty "
            "and calibration were chosen by cross-validation over the training "
            f"{results.unit}s only."
        )
    for name, system in live.items():
        if not results.learns(name):
            yield (
                f"{name} ({results.main_score(name).exposure}) is {system['method']}. It was not "
                f"trained in this run, and a clip without an answer counts as {unanswered}."
            )


def _scores(results: CorpusResults) -> Iterator[str]:
    tested = results.main_score(results.systems[0])
    if results.target:
        floor = "they are never narrower than from the same jackknife over clips"
        yield (
            f"For {listing(results.record.targets, limit=20)}, Lin's concordance (CCC) and the "
            "other scores are computed once over all test clips with that rating. No mapping "
            "between scales was fitted on them."
        )
    else:
        floor = "those of rates are never narrower than Wilson's interval over clips"
        yield (
            f"Scores are computed once over all {tested.n:,} test clips, and class averages use "
            f"{count(len(results.classes), 'class', 'classes')} ({', '.join(results.classes)})."
        )
    if results.systems_with("kl_divergence"):
        yield (
            "Soft-label metrics compare probabilities with each clip's unsmoothed vote shares and "
            f"are averaged over clips: KL divergence in nats with a floor of {KL_FLOOR:g}, and "
            "Jensen-Shannon divergence in bits."
        )
    yield f"95% intervals come from a jackknife over {results.unit}s with Student's t; {floor}."
    yield from interval_details(results.provenance, results.unit)
    by_folds: dict[int, list[str]] = {}
    for system in results.systems:
        by_folds.setdefault(_retrained_folds(results, system), []).append(system)
    for folds, systems in by_folds.items():
        if folds > 1:
            opening = "The" if len(by_folds) == 1 else f"For {', '.join(systems)}, the"
            factor = retraining_factor(folds, tested.groups)
            yield (
                f"{opening} variance is multiplied by {factor:.2f} for retraining in {folds} folds "
                "(adapted from Nadeau and Bengio, 2003)."
            )


def _retrained_folds(results: CorpusResults, system: str) -> int:
    """A holdout records the folds once, in its split, and a leaderboard for each system."""
    provenance = results.system_provenance(system)
    if not provenance.get("learns", True):
        return 1
    return results.provenance.get("split", provenance).get("folds", 1)


def _comparisons(results: CorpusResults) -> Iterator[str]:
    pairs = len(results.pairs)
    if pairs:
        correction = f", with Bonferroni's correction for {pairs} pairs" if pairs > 1 else ""
        yield f"Systems were compared by the same jackknife, paired{correction}."
    if len(results.ranks) > 1:
        rule = "a system shares the rank above unless one that holds it is significantly better"
        if has_first_rules(results.provenance):
            rule = "a system that is not significantly below the one above it shares its rank"
        yield f"They are ranked by {metric_in_sentence(results.metric)}, and {rule}."
