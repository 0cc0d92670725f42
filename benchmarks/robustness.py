"""Measure `+robust` and `+adapt` with the whisper-tiny probe.

python -m benchmarks.robustness noise CORPUS [SPEAKERS]   clean, white noise and recorded noise
python -m benchmarks.robustness corpora                   leaving one of three corpora out
python -m benchmarks.robustness speakers CORPUS           adapting to few clips, or to one emotion

The first needs a folder called noise under TONEBENCH_DATA, and degrades only that many speakers.
"""

import sys

import pandas as pd
from sklearn.metrics import balanced_accuracy_score

import tonebench
from tonebench.evaluation.fitting import fit_and_predict
from tonebench.protocols import holdout, ladder

PROBE = "probe:openai/whisper-tiny"


def noise(corpus: str, speakers: str = "") -> None:
    audit = holdout.audit(tonebench.load(corpus), "speakers:5")
    base = fit_and_predict(holdout.open_systems([PROBE, f"{PROBE}+robust"]), audit, seed=0)
    conditions = ladder.open_conditions(["noise:10", "noise:5:noise"])
    degraded = ladder.degrade(audit, conditions, speakers=int(speakers) if speakers else None)
    clean = holdout.score(base.predictions, audit).query("slice == 'all'")
    scores = pd.concat([clean, ladder.conditions(base, degraded).scores])
    scores = scores.query("metric in ('uar', 'accuracy', 'mean_confidence') and `class`.isna()")
    scores = scores.set_index(["system", "condition", "slice", "metric"])
    print((100 * scores[["value", "low", "high"]]).sort_index().round(1).to_string())


def corpora() -> None:
    systems = [PROBE, f"{PROBE}+adapt=corpus", f"{PROBE}+adapt=speaker"]
    result = tonebench.evaluate(["crema-d", "emodb", "ravdess"], systems, split="corpora")
    print((100 * result.table()).round(1).to_string())


def speakers(corpus: str) -> None:
    """Predict the same test clips in parts, each of which passes for a speaker."""
    audit = holdout.audit(tonebench.load(corpus), "speakers:5")
    plain, adapting = holdout.open_systems([PROBE, f"{PROBE}+adapt=speaker"])
    base = fit_and_predict([plain, adapting], audit, seed=0)
    clips = audit.clips.sample(frac=1, random_state=0)
    position = clips.groupby("speaker").cumcount()
    parts = {f"{size} clips": (position // size).astype("str") for size in (1, 3, 10, 30)}
    parts |= {"all clips": "", "one emotion": clips["label"]}
    answers = {"no adaptation": base.predictions_of(plain.name)}
    for name, part in parts.items():
        renamed = clips.assign(speaker=clips["speaker"] + "/" + part)
        answers[name] = base.predict_versions(adapting, renamed)
    for name, rows in answers.items():
        print(f"{name}: UAR {balanced_accuracy_score(rows['label'], rows['prediction']):.1%}")


if __name__ == "__main__":
    task, *arguments = sys.argv[1:]
    if task == "noise":
        noise(*arguments)
    elif task == "speakers":
        speakers(*arguments)
    else:
        corpora()
