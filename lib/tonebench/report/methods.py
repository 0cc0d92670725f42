"""A paragraph for a paper, as plain text."""

from collections.abc import Iterator

from tonebench.metrics.soft import KL_FLOOR
from tonebench.metrics.uncertainty import retraining_factor
from tonebench.report.prose import metric_name
from tonebench.report.view import View
from tonebench.wording import count

_PART_OF_THE_METHOD = ("thresholds", "labels_read", "untested_clips")


def methods(view: View) -> str:
    credit = f" ({view.corpus['credit']})" if view.corpus["credit"] else ""
    size = count(view.corpus["clips"], "clip")
    size += "" if view.unit == "clip" else f" from {count(view.corpus['groups'], view.unit)}"
    corpus = f"{view.corpus['title']}{credit}, {size}"
    software = f"tonebench {view.record.provenance['versions']['tonebench']}"
    if not view.systems:
        return f"We checked {corpus}, for unreadable, silent and duplicated audio with {software}."
    findings = [
        f.message
        for f in view.record.findings
        if f.severity != "info" or f.kind in _PART_OF_THE_METHOD
    ]
    opening = f"We evaluated on {corpus}, with {software}."
    return " ".join([opening, *_systems(view), *_scores(view), *_comparisons(view), *findings])


def _systems(view: View) -> Iterator[str]:
    live = {name: view.facts(name) for name in view.systems if "method" in view.facts(name)}
    if files := [f"{s} ({view.score(s).exposure})" for s in view.systems if s not in live]:
        yield (
            f"We scored existing predictions of {', '.join(files)}. Exposure is as declared, and a "
            "clip without an answer counts as wrong."
        )
    if not live:
        return
    split = view.record.provenance.get("split") or next(iter(live.values()))["split"]
    yield f"Split{' for the systems that we ran' * bool(files)}: {split['description']}."
    yield "Audio was mixed to mono and resampled to 16 kHz."
    probes = {name: facts for name, facts in live.items() if view.learns(name)}
    for name in [name for name in probes if "fits" in probes[name]]:
        yield f"{name} is {probes.pop(name)['method']}. Validation used no test clips."
    if features := "; ".join(f"{name} on {facts['method']}" for name, facts in probes.items()):
        yield (
            f"Each {'system' if len(probes) == len(view.systems) else 'probe'} is a class-balanced "
            f"ridge classifier on standardised features: {features}. The penalty and calibration "
            f"were chosen by cross-validation over the training {view.unit}s only."
        )
    for name in (name for name in live if not view.learns(name)):
        yield (
            f"{name} ({view.score(name).exposure}) is {live[name]['method']}. It was not trained "
            "in this run, and a clip without an answer counts as wrong."
        )


def _scores(view: View) -> Iterator[str]:
    tested, provenance = view.score(view.systems[0]), view.record.provenance
    yield (
        f"Scores are computed once over all {tested.n:,} test clips, and class averages use "
        f"{count(len(view.classes), 'class', 'classes')} ({', '.join(view.classes)})."
    )
    if view.having("kl_divergence"):
        yield (
            "Soft-label metrics compare probabilities with each clip's unsmoothed vote shares and "
            f"are averaged over clips: KL divergence in nats with a floor of {KL_FLOOR:g}, and "
            "Jensen-Shannon divergence in bits."
        )
    yield (
        f"95% intervals come from a jackknife over {view.unit}s with Student's t; those of rates "
        "are never narrower than Wilson's interval over clips."
    )
    retrained: dict[int, list[str]] = {}
    for system in view.systems:
        folds = provenance.get("split", view.facts(system)).get("folds", 1)
        folds = folds if view.facts(system).get("learns", True) else 1
        retrained.setdefault(folds, []).append(system)
    for folds, systems in retrained.items():
        if folds > 1:
            yield (
                f"{'The' if len(retrained) == 1 else 'For ' + ', '.join(systems) + ', the'} "
                f"variance is multiplied by {retraining_factor(folds, tested.groups):.2f} for "
                f"retraining in {folds} folds (adapted from Nadeau and Bengio, 2003)."
            )


def _comparisons(view: View) -> Iterator[str]:
    if pairs := len(view.comparisons()):
        correction = f", with Bonferroni's correction for {pairs} pairs" * (pairs > 1)
        yield f"Systems were compared by the same jackknife, paired{correction}."
    if len(view.ranks) > 1:
        yield (
            f"They are ranked by {metric_name(view.metric)}, and a system that is not "
            "significantly below the one above it shares its rank."
        )
