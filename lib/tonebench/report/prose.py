"""Results in words. Every sentence is plain text, which whoever shows it must escape."""

import math
from collections.abc import Sequence
from typing import Any

from tonebench.keys import METRICS
from tonebench.report.view import View, percent, span
from tonebench.wording import count, listing

_CAVEATS = {  # the first that applies is the main one
    "legend_doubtful": "The class numbers seem to mean other classes than the legend says. Check "
    "that before quoting any score.",
    "same_as_labels": "A file that equals the labels on every clip is more often the label file "
    "than a perfect system.",
    "trained_on_test": "A saved system is tested on clips that it was trained on, so its scores "
    "say nothing about new speech.",
    "speaker_overlap": "The same voices are in training and test, so these scores overstate what "
    "to expect from a new speaker.",
    "speakers_unknown": "Nothing shows that test speakers differ from training speakers. Add a "
    "speaker column before quoting these scores.",
    "speaker_label_confound": "Speakers and labels go together in this corpus, so a score may "
    "reflect who is speaking and not how.",
}
_EXPOSURES = {
    "in-distribution": "In-distribution: trained on other clips of this corpus.",
    "cross-corpus": "Cross-corpus: trained on other corpora.",
    "zero-shot": "Zero-shot: not trained for this task.",
    "undeclared": "Undeclared: nobody has said what it was trained on.",
}
DELIVERY = "A label describes delivery, not what the speaker feels or intends."


def title(views: Sequence[View]) -> str:
    view, corpora = views[0], listing((view.corpus["title"] for view in views), limit=4)
    if view.is_board:
        return (
            f"{'Leaderboard' if any(view.is_ranked for view in views) else 'Scores'} on {corpora}"
        )
    return f"{'Emotion recognition on' if view.systems else 'Audit of'} {corpora}"


def metric_name(metric: str) -> str:
    """As it is written inside a sentence."""
    name = METRICS[metric].title
    return name if name.isupper() else name[0].lower() + name[1:]


def verdict(view: View) -> str:
    if not view.systems:
        severities = [finding.severity for finding in view.record.findings]
        errors, warnings = severities.count("error"), severities.count("warning")
        return f"The audit found {count(errors, 'error')} and {count(warnings, 'warning')}."
    if view.is_ranked and len(view.ranks) < 2:
        return "These systems answer different clips, so they are not ranked."
    name = view.systems[0]
    best, chance = view.score(name), percent(view.chance)
    interval = span(best) if math.isnan(best.low) else f"95% interval {span(best)}"
    figure = (
        f"{percent(best.value)}% {metric_name(view.metric)} ({interval}) {tested_on(view, best)}"
    )
    guessing = view.guessing
    if best.low <= view.chance:
        return f"{name} scores {figure}, which is not clearly above {guessing} ({chance}%)."
    rivals = {_other(row, name): row for row in view.comparisons() if _other(row, name)}
    if not rivals:
        return f"{name} scores {figure}, where {guessing} is {chance}%."
    if tied := [rival for rival, row in rivals.items() if not row.significant]:
        return f"{name} scores {figure}, but these data cannot separate it from {listing(tied, 3)}."
    closest = min(rivals, key=lambda rival: abs(rivals[rival].difference))
    lead = f"{percent(abs(rivals[closest].difference))} points ahead of {closest}"
    return f"{name} is best, with {figure}, {lead}."


def _other(row: Any, system: str) -> str | None:
    return {row.system: row.versus["system"], row.versus["system"]: row.system}.get(system)


def tested_on(view: View, score: Any) -> str:
    voice = "synthetic voice" if view.corpus["synthetic"] else "speaker"
    if view.is_board or not view.learns(score.system):  # what it has heard is not known
        return "on " + (
            count(score.groups, voice) if view.unit == "speaker" else count(score.n, "clip")
        )
    if view.found("speaker_overlap"):
        return "with the same speakers in training and test"
    if view.unit != "speaker":
        return "on speakers who may also be in training"
    return "on " + count(score.groups, f"unseen {voice}")


def protocol(view: View) -> str:
    if view.systems:
        tested = view.score(view.systems[0])
        clips, groups, classes = count(tested.n, "test clip"), tested.groups, len(view.classes)
    else:
        clips, groups = count(view.corpus["clips"], "readable clip"), view.corpus["groups"]
        classes = len(view.record.tables["classes"])
    parts = [clips, count(groups, view.unit), count(classes, "class", "classes")]
    if view.unit == "clip":
        del parts[1]
    line = f"{view.corpus['title']}: {', '.join(parts)}" + ", several to a clip" * view.multilabel
    if view.is_board:
        line += f"; label scheme {view.record.provenance['scheme']['name']}"
    else:
        line += (
            f"; {view.record.provenance.get('split', {}).get('description', 'no split checked')}"
        )
    return line + (f"; 95% intervals over {view.unit}s." if view.systems else ".")


def passed_checks(view: View) -> list[str]:
    checks = {
        "unreadable": "Every file is readable",
        "silent": "No clip is silent",
        "duplicate_audio": "No audio is duplicated",
    }
    split = "split" in view.record.provenance and not view.found("unusable_split")
    if view.is_board:  # no audio was opened
        checks = {
            "missing_predictions": "Every clip is answered",
            "unmatched_predictions": "Every row has its clip",
            "unknown_class": "Every answer is a class",
        }
    elif view.unit != "clip" and split and "undeclared" not in exposures(view):
        checks[f"{view.unit}_overlap"] = f"No {view.unit} is in both training and test"
    return [text for kind, text in checks.items() if view.corpus["clips"] and not view.found(kind)]


def exposures(view: View) -> list[str]:
    return list(dict.fromkeys(view.score(system).exposure for system in view.systems))


def table_note(view: View) -> str:
    sentences = ["Under each score is its 95% interval."]
    if not view.multilabel:
        sentences.append("UAR, unweighted average recall, counts every class equally.")
    return " ".join([*sentences, *map(_EXPOSURES.__getitem__, exposures(view))])


def ranking_note(view: View) -> str:
    if len(view.ranks) < 2:
        return ""
    note = f"Ranked by {metric_name(view.metric)}."
    if any("=" in view.rank(system) for system in view.ranks):
        note += " A rank marked = is shared: the gap to the next system is not significant."
    for system, row in view.ranks.items():
        if above := [name for name in row["beaten_by"] if view.ranks[name]["rank"] == row["rank"]]:
            note += f" {system} is still significantly below {listing(above, limit=3)}."
            break
    if view.detectable_gap is not None:
        gap = percent(min(view.detectable_gap, 1))
        note += f" The smallest gap that these data would reliably detect is about {gap} points."
    return note


def caveat(view: View) -> str:
    for kind, text in _CAVEATS.items():
        if view.found(kind):
            return text
    if view.corpus["synthetic"]:
        return "Synthetic voices follow rules that people do not. Evaluate on real speech next."
    if "undeclared" in exposures(view):
        return (
            "A system of undeclared exposure may have been trained on these very clips or "
            f"speakers, and predictions alone cannot show that. {DELIVERY}"
        )
    if len(exposures(view)) > 1:
        return (
            "The systems have had different exposure to this corpus, and one trained on it has an "
            f"advantage that it will not have elsewhere. {DELIVERY}"
        )
    if exposures(view) == ["cross-corpus"] and "trained_on" in view.facts(view.systems[0]):
        return f"The score holds for this pair of corpora, and may not for another. {DELIVERY}"
    if exposures(view) != ["in-distribution"]:
        return f"Exposure is as declared, and was not checked. {DELIVERY}"
    return (
        "Each system was trained on this corpus, so expect less on other microphones, languages or "
        f"styles of speech. {DELIVERY}"
    )


def comparison(row: Any) -> str:
    first, second = row.system, row.versus["system"]
    difference, low, high = row.difference, row.low, row.high
    if low == high == 0:
        return f"{first} and {second} are right on exactly the same clips."
    if difference < 0:
        first, second, difference, low, high = second, first, -difference, -high, -low
    gap = f"{percent(difference, '+')} points of {metric_name(row.metric)}"
    if math.isnan(row.p):
        return f"{first} differs from {second} by {gap}; too few speakers to test the difference."
    p = "p < 0.001" if row.p < 0.001 else f"p = {row.p:.3f}"
    evidence = f"{gap} (interval {percent(low, '+')} to {percent(high, '+')}, {p})"
    if row.significant:
        return f"{first} is better than {second}: {evidence}."
    return f"These data cannot separate {first} from {second}: {evidence}."
