"""Coverage of multilabel intervals, with thresholds fitted on other speakers.

python -m benchmarks.multilabel
"""

import argparse

import numpy as np
import pandas as pd
from sklearn import metrics

import tonebench
from tonebench.metrics.multilabel import THRESHOLD_FOLDS, best_threshold

SHARES = pd.Series({"hesitant": 0.15, "sad": 0.25, "tense": 0.3, "worried": 0.45})
CLIPS_EACH = 40


def draw(rng: np.random.Generator, speakers: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw labels and scores. A speaker is easy or hard, and has a habit for each label."""
    speaker = np.repeat(np.arange(speakers), CLIPS_EACH)
    y_true = rng.random((len(speaker), len(SHARES))) < SHARES.to_numpy()
    ease = rng.normal(1.5, 0.4, (speakers, 1))[speaker]
    habit = rng.normal(0, 0.4, (speakers, len(SHARES)))[speaker]
    return y_true, ease * y_true + habit + rng.normal(size=y_true.shape)


def true_values(speakers: int) -> dict[str, float]:
    """Score 2,000 new speakers. F1 is a mean over thresholds fitted on as many as a run has."""
    rng = np.random.default_rng(10**6)
    y_true, scores = draw(rng, 2000)
    training_speakers = round(speakers * (1 - 1 / min(THRESHOLD_FOLDS, speakers)))
    f1 = []
    for _ in range(100):
        y_train, train_scores = draw(rng, training_speakers)
        thresholds = []
        for label, order in enumerate(np.argsort(-train_scores, axis=0).T):
            thresholds.append(best_threshold(y_train[order, label], train_scores[order, label]))
        y_pred = scores >= thresholds
        f1.append([metrics.f1_score(y_true, y_pred, average=a) for a in ("macro", "micro")])
    macro_f1, micro_f1 = np.mean(f1, axis=0)
    return {
        "macro_f1": macro_f1,
        "micro_f1": micro_f1,
        "average_precision": metrics.average_precision_score(y_true, scores),
        "label_ranking_loss": metrics.label_ranking_loss(y_true, scores),
    }


def simulate(speakers: int, runs: int) -> pd.Series:
    """Return, for each metric, the share of runs whose interval holds its true value."""
    tables = []
    for seed in range(runs):
        y_true, scores = draw(np.random.default_rng(seed), speakers)
        ids = np.arange(len(y_true))
        labels = pd.DataFrame(y_true, columns=SHARES.index)
        labels = labels.assign(id=ids, speaker=ids // CLIPS_EACH)
        predictions = pd.DataFrame(scores, columns=SHARES.index).add_prefix("score_").assign(id=ids)
        tables.append(tonebench.score(predictions, labels).scores)
    table = pd.concat(tables, ignore_index=True)
    true = table["metric"].map(true_values(speakers))
    covered = (table["low"] <= true) & (true <= table["high"])
    return covered[true.notna() & table["class"].isna()].groupby(table["metric"]).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    runs = parser.parse_args().runs
    print(pd.DataFrame({speakers: simulate(speakers, runs) for speakers in (4, 8, 24)}).round(3))


if __name__ == "__main__":
    main()
