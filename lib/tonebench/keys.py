"""The names that a score's key can hold: the metrics, and the marks of each benchmark."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    title: str
    unit: str = "fraction"
    higher_is_better: bool = True


METRICS = {
    "uar": Metric("UAR"),
    "accuracy": Metric("Accuracy"),
    "macro_f1": Metric("Macro-F1"),
    "weighted_f1": Metric("Weighted F1"),
    "micro_f1": Metric("Micro-F1"),
    "coverage": Metric("Coverage"),
    "recall": Metric("Recall"),
    "precision": Metric("Precision"),
    "f1": Metric("F1"),
    "ece": Metric("ECE", higher_is_better=False),
    "ece_if_calibrated": Metric("ECE if calibrated", higher_is_better=False),
    "brier": Metric("Brier score", unit="squared error", higher_is_better=False),
    "log_loss": Metric("Log loss", unit="nats", higher_is_better=False),
    "average_precision": Metric("Average precision"),
    "label_ranking_loss": Metric("Label-ranking loss", higher_is_better=False),
    "kl_divergence": Metric("KL divergence", unit="nats", higher_is_better=False),
    "kl_floored": Metric("Clips at the KL floor", higher_is_better=False),
    "js_divergence": Metric("JS divergence", unit="bits", higher_is_better=False),
    "total_variation": Metric("Total variation", higher_is_better=False),
    "cosine": Metric("Cosine", unit="similarity"),
    "mse": Metric("MSE", unit="squared error", higher_is_better=False),
    "kl": Metric("KL", unit="nats", higher_is_better=False),
    "js": Metric("JS", unit="bits", higher_is_better=False),
    "parse_failure": Metric("Parse failures", higher_is_better=False),
    "tied": Metric("Tied", higher_is_better=False),
    "uar_spread": Metric("Spread of UAR", higher_is_better=False),
    "macro_f1_spread": Metric("Spread of macro-F1", higher_is_better=False),
    "mean_confidence": Metric("Confidence"),
    "changed_predictions": Metric("Answers changed", higher_is_better=False),
    "krippendorff_alpha": Metric("Krippendorff's alpha", unit="agreement"),
    "expected_cost": Metric("Cost per clip", unit="cost", higher_is_better=False),
    "miss_rate": Metric("Missed", higher_is_better=False),
    "false_alarm_rate": Metric("False alarms", higher_is_better=False),
    "share_kept": Metric("Kept"),
    "selective_risk": Metric("Errors among the kept", higher_is_better=False),
    "drift": Metric("Drift", higher_is_better=False),
    "oruk_accuracy": Metric("oruk-bench accuracy"),
    "oruk_macro_f1": Metric("oruk-bench macro-F1"),
    "oruk_weighted_f1": Metric("oruk-bench weighted F1"),
}
SOURCE_RULE, JUDGE = "emova_", "judge:"  # prefixes of a metric by EMOVA's own rule, and of a judge
_SPOKEN = {
    "judge_text_in": Metric("Text in", unit="score"),
    "judge_speech_in": Metric("Speech in", unit="score"),
    "judge_end_to_end": Metric("End to end", unit="score"),
    "emotion_judged": Metric("Emotion judged fitting"),
    "pitch_judged": Metric("Pitch judged fitting"),
    "emotion_matched": Metric("Emotion matched"),
    "pitch_matched": Metric("Pitch matched"),
    "question_wer": Metric("WER of the question", higher_is_better=False),
    "question_cer": Metric("CER of the question", higher_is_better=False),
    "speech_wer": Metric("WER of the speech", higher_is_better=False),
    "speech_cer": Metric("CER of the speech", higher_is_better=False),
}
METRICS |= _SPOKEN | {SOURCE_RULE + name: metric for name, metric in _SPOKEN.items()}
METRICS |= {
    "listening_loss": Metric("Lost to listening", unit="score", higher_is_better=False),
    "speaking_loss": Metric("Lost to speaking", unit="score", higher_is_better=False),
    "parse_rate": Metric("Valid replies"),
    "emotion_control": Metric("Emotion as requested"),
    "pitch_control": Metric("Pitch as requested"),
    "usable_verdicts": Metric("Usable verdicts"),
    "control_reference": Metric("Score for the reference itself", unit="score"),
    "control_other": Metric(
        "Score for another item's answer", unit="score", higher_is_better=False
    ),
    "padding_gain": Metric("Gain from saying it twice", unit="score", higher_is_better=False),
    "length_correlation": Metric(
        "Correlation with length", unit="correlation", higher_is_better=False
    ),
    "repeat_correlation": Metric("Correlation with its repeats", unit="correlation"),
    "repeat_distance": Metric(
        "Mean distance from its repeats", unit="score", higher_is_better=False
    ),
    "judge_correlation": Metric("Correlation with the first judge", unit="correlation"),
    "judge_distance": Metric(
        "Mean distance from the first judge", unit="score", higher_is_better=False
    ),
    "rating_correlation": Metric("Correlation with your ratings", unit="correlation"),
}
METRICS |= {
    "bleu": Metric("BLEU-4"),
    "bleu_1": Metric("BLEU-1"),
    "meteor": Metric("METEOR"),
    "distinct_1": Metric("D-1"),
    "distinct_2": Metric("D-2"),
    "reply_distinct_1": Metric("D-1 within a reply"),
    "reply_distinct_2": Metric("D-2 within a reply"),
    "empty_replies": Metric("Empty replies", higher_is_better=False),
    "log_perplexity": Metric("Log perplexity", unit="nats", higher_is_better=False),
    "perplexity": Metric("Perplexity", unit="perplexity", higher_is_better=False),
    "speaker_similarity": Metric("Speaker similarity", unit="similarity"),
    "speaker_auc": Metric("Same speaker ranked first"),
    "fid": Metric("FID", unit="distance", higher_is_better=False),
    "kid": Metric("KID", unit="distance", higher_is_better=False),
    "frechet_distance": Metric("Fréchet distance", unit="distance", higher_is_better=False),
    "kernel_distance": Metric("Kernel distance", unit="distance", higher_is_better=False),
    "av_offset_ms": Metric("Sound late by, ms", unit="ms", higher_is_better=False),
    "av_error_ms": Metric("Off either way, ms", unit="absolute ms", higher_is_better=False),
    "av_confidence": Metric("Confidence", unit="correlation"),
    "lse_c": Metric("LSE-C", unit="distance"),
    "lse_d": Metric("LSE-D", unit="distance", higher_is_better=False),
    "emotion_accuracy": Metric("Accuracy"),
    "emotion_uar": Metric("UAR"),
    "wer": Metric("WER", higher_is_better=False),
}
# Shown first, and compared between systems. The first of each is the one that ranks by default.
HEADLINE = ("uar", "accuracy", "macro_f1")
MULTILABEL_HEADLINE = ("macro_f1", "micro_f1")
KNOWN_CLASSES = "classes:known"  # the slice of clips whose class a system can answer
# Names in the keys of a ladder's scores. docs/ladder.md says what each marks.
SHARED_CLASSES, DOMAIN_CLASSES, SAMPLED = "classes:shared", "classes:domain", "speakers:sampled"
RANDOM_SPLIT, AGAINST_LISTENERS, LOGGED = "split:random", "target:listeners", "logged"
THRESHOLD, TEMPERATURE = "decision:threshold", "calibration:temperature"
LISTENER, MAJORITY, NOTHING = "(one listener)", "(majority class)", "(doing nothing)"
# And in those of DeepDialogue's protocol.
VALIDATION, NATURAL, NORMAL = "split:validation", "balance:natural", "intensity:normal"
# And in VoxEmo's.
PROMPT, UNIFORM, PRIOR, LISTENERS = "prompt:", "(uniform)", "(prior)", "(listeners)"
# And in MultiDialog's.
REFERENCE, OTHER_TURN, OTHER_SOUND = "(reference)", "(another turn)", "(another turn's sound)"
SAME_SPEAKER, OTHER_SPEAKER, HALF = "(same speaker)", "(another speaker)", "dialogues:half"
# And in the comparison of speed.
OURS, STOCK, STOCK_FEATURES = "tonebench", "stock", "stock features, our probe"
