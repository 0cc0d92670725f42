"""Results in words: the verdict, the protocol's line, the checks and the caveat."""

import math

from tonebench.corpora.pooling import SHARED_NAMES
from tonebench.evaluation.rating_checks import MISMATCH, REVERSED
from tonebench.metrics import METRICS
from tonebench.report.corpus_results import CorpusResults
from tonebench.report.formatting import (
    format_gap_interval,
    format_interval,
    format_points,
    format_value,
    format_with_unit,
    metric_in_sentence,
)
from tonebench.report.lookup import Comparison, Score
from tonebench.wording import count, listing

DELIVERY = "A label describes delivery, not what the speaker feels or intends."
SYNTHETIC = "Synthetic voices follow rules that people do not. Evaluate on real speech next."

CAVEATS = {  # by kind of finding; the first that applies is the main one
    MISMATCH: "A system's answers seem to be on another scale than the ratings. Declare both "
    "scales before quoting its CCC or its errors.",
    REVERSED: "A system's answers fall as the ratings rise. Check which end of each scale means "
    "more before quoting its scores.",
    "legend_doubtful": "The class numbers seem to mean other classes than the legend says. Check "
    "that before quoting any score.",
    "same_as_labels": "A file that equals the labels on every clip is more often the label file "
    "than a perfect system.",
    "trained_on_test": "A saved system is tested on clips that it was trained on, so its scores "
    "say nothing about new speech.",
    "trained_on_corpus": "A system was trained on this corpus by its makers, perhaps on these very "
    "clips, so its scores may say nothing about new speech.",
    "speaker_overlap": "The same voices are in training and test, so these scores overstate what "
    "to expect from a new speaker.",
    SHARED_NAMES: "Another corpus has speakers of the same names. If they are the same people, "
    "these scores overstate what to expect from a new speaker.",
    "may_be_trained_on_corpus": "A system's makers may have trained it on this corpus, so its "
    "scores cannot be called zero-shot.",
    "speakers_unknown": "Nothing shows that test speakers differ from training speakers. Add a "
    "speaker column before quoting these scores.",
    "speakers_partly_unknown": "A clip of unknown speaker may be any other speaker's, so these "
    "scores are not speaker-independent.",
    "speaker_label_confound": "Speakers and labels go together in this corpus, so a score may "
    "reflect who is speaking and not how.",
}
_EXPOSURES = {
    "in-distribution": "In-distribution: trained on other clips of this corpus.",
    "cross-corpus": "Cross-corpus: trained on other corpora.",
    "zero-shot": "Zero-shot: not trained for this task.",
    "undeclared": "Undeclared: nothing shows whether it was trained on this corpus.",
}


def verdict(results: CorpusResults) -> str:
    """Say what the best system scores, and whether that is clear of chance and of the others."""
    name = results.systems[0]
    best = results.main_score(name)
    if fault := scale_fault(results):
        return fault
    interval = format_interval(best)
    if not math.isnan(best.low):
        interval = f"95% interval {interval}"
    metric = metric_in_sentence(results.metric)
    if results.target:
        metric += f" for {results.target}"
    score = f"{format_value(best)} {metric} ({interval}) {tested_on(results, best)}"
    chance = format_with_unit(results.chance, results.metric)
    is_rising = METRICS[results.metric].higher_is_better
    if best.low <= results.chance if is_rising else best.high >= results.chance:
        side = "above" if is_rising else "below"
        return (
            f"{name} scores {score}, which is not clearly {side} {results.chance_name} ({chance})."
        )

    gaps = {}
    for pair in results.pairs:
        if pair.system == name:
            gaps[pair.versus["system"]] = pair
        elif pair.versus["system"] == name:
            gaps[pair.system] = pair
    if not gaps:
        return f"{name} scores {score}, where {results.chance_name} is {chance}."
    if tied := [rival for rival, gap in gaps.items() if not gap.significant]:
        return f"{name} scores {score}, but these data cannot separate it from {listing(tied, 3)}."
    closest = min(gaps, key=lambda rival: abs(gaps[rival].difference))
    lead = format_points(abs(gaps[closest].difference), results.metric)
    return f"{name} is best, with {score}, {lead} ahead of {closest}."


def scale_fault(results: CorpusResults) -> str:
    """Stand in for the verdict where a scale would decide it, and else return nothing."""
    for row in results.rows("scale_faults"):
        system = row["system"]
        correlation = results.get(system, "pearson")
        if correlation and results.has_finding(row["kind"]) and not results.is_held_out(system):
            scale = "a reversed" if row["kind"] == REVERSED else "another"
            return (
                f"The {results.target} of {system} seems to be on {scale} scale, so there is no "
                f"verdict. Its Pearson's r, which no scale affects but for its sign, is "
                f"{format_value(correlation)}."
            )
    return ""


def tested_on(results: CorpusResults, score: Score) -> str:
    """Such as `on 24 unseen speakers`. It says "unseen" only where the run made sure of that."""
    speaker = "synthetic voice" if results.corpus["synthetic"] else "speaker"
    if not results.is_held_out(score.system):
        if results.unit == "speaker":
            return f"on {count(score.groups, speaker)}"
        return f"on {count(score.n, 'clip')}"
    if results.has_finding("speaker_overlap"):
        return "with the same speakers in training and test"
    if results.unit != "speaker" or _may_share_speakers(results):
        return "on speakers who may also be in training"
    return f"on {count(score.groups, f'unseen {speaker}')}"


def _may_share_speakers(results: CorpusResults) -> bool:
    return results.has_finding("speakers_partly_unknown") or results.has_finding(SHARED_NAMES)


def _makers_trained_here(results: CorpusResults) -> bool:
    """Whether a finished model was trained on this corpus, on clips that nothing names."""
    return results.has_finding("trained_on_corpus")


def describe_corpus(results: CorpusResults, clips: str, groups: int, classes: int) -> str:
    """Such as `RAVDESS: 1,440 test clips, 24 speakers, 8 classes; 5 speaker folds`."""
    parts = [clips]
    if results.unit != "clip":
        parts.append(count(groups, results.unit))
    if targets := results.corpus.get("targets"):
        parts.append(f"ratings of {listing(targets)}")
    else:
        parts.append(count(classes, "class", "classes"))
    if results.multilabel:
        parts.append("several to a clip")
    methods = []
    if scheme := results.provenance.get("scheme"):
        methods.append(f"label scheme {scheme['name']}")
    if split := results.provenance.get("split"):
        methods.append(split["description"])
    method = "; ".join(methods) or "no split checked"
    return f"{results.corpus['title']}: {', '.join(parts)}; {method}"


def protocol(results: CorpusResults) -> str:
    """Say in a line what was tested, and how."""
    tested = results.main_score(results.systems[0])
    clips = count(tested.n, "test clip")
    corpus = describe_corpus(results, clips, tested.groups, len(results.classes))
    return f"{corpus}; 95% intervals over {results.unit}s."


def passed_audit_checks(results: CorpusResults) -> list[str]:
    """List the audit's checks that found nothing."""
    if not results.corpus["clips"]:
        return []
    checks = {
        "unreadable": "Every file is readable",
        "silent": "No clip is silent",
        "duplicate_audio": "No audio is duplicated",
    }
    if results.has_finding("audio_unchecked"):
        checks = {}
    has_split = "split" in results.provenance and not results.has_finding("unusable_split")
    knows_groups = results.unit != "clip" and not _may_share_speakers(results)
    knows_training = not ("undeclared" in results.exposures or _makers_trained_here(results))
    if has_split and knows_groups and knows_training:
        checks[f"{results.unit}_overlap"] = f"No {results.unit} is in both training and test"
    return [text for kind, text in checks.items() if not results.has_finding(kind)]


def table_note(results: CorpusResults) -> str:
    """Explain the table of headline scores."""
    sentences = ["Under each score is its 95% interval."]
    if results.target:
        sentences.append("Pearson's r ignores an offset or another spread.")
    meanings = dict(_EXPOSURES)
    if _makers_trained_here(results):
        meanings["in-distribution"] = "In-distribution: trained on this corpus."
    sentences += [meanings[exposure] for exposure in results.exposures]
    return " ".join(sentences)


def caveat(results: CorpusResults, closing: str = DELIVERY) -> str:
    """Give the main reason for doubt. If that is only the systems' exposure, `closing` follows."""
    for kind, text in CAVEATS.items():
        if results.has_finding(kind):
            return text
    if results.corpus["synthetic"]:
        return SYNTHETIC
    return f"{_exposure_caveat(results)} {closing}".strip()


def _exposure_caveat(results: CorpusResults) -> str:
    exposures = results.exposures
    is_saved = "trained_on" in results.system_provenance(results.systems[0])
    if exposures == ["undeclared"] and is_saved:
        return (
            "This may be other speakers of the corpus that it was trained on. If it is not, add "
            "+exposure=cross-corpus."
        )
    if "undeclared" in exposures:
        return (
            "A system of undeclared exposure may have been trained on these very clips or "
            "speakers, and predictions alone cannot show that."
        )
    if len(exposures) > 1:
        return (
            "The systems have had different exposure to this corpus, and one trained on it has an "
            "advantage that it will not have elsewhere."
        )
    if exposures == ["cross-corpus"] and is_saved:
        return "The score holds for this pair of corpora, and may not for another."
    if exposures != ["in-distribution"]:
        return "Exposure is as declared, and was not checked."
    return (
        "Each system was trained on this corpus, so expect less on other microphones, languages or "
        "styles of speech."
    )


def comparison(pair: Comparison) -> str:
    """Say whether one of two systems is better."""
    if (pair.difference < 0) == METRICS[pair.metric].higher_is_better and pair.difference:
        pair = pair.reversed()
    first = pair.system
    second = pair.versus["system"]
    if pair.low == pair.high == 0:
        is_rate = METRICS[pair.metric].unit == "fraction"
        alike = "are right on exactly the same clips" if is_rate else "score exactly the same"
        return f"{first} and {second} {alike}."
    gap = f"{format_points(pair.difference, pair.metric, '+')} of {metric_in_sentence(pair.metric)}"
    if math.isnan(pair.p):
        return f"{first} differs from {second} by {gap}; too few speakers to test the difference."
    p = "p < 0.001" if pair.p < 0.001 else f"p = {pair.p:.3f}"
    evidence = f"{gap} (interval {format_gap_interval(pair)}, {p})"
    if pair.significant:
        return f"{first} is better than {second}: {evidence}."
    return f"These data cannot separate {first} from {second}: {evidence}."
