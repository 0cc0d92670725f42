"""Thresholds and ranking metrics for several labels a clip. Matrices are clips by labels."""

import numpy as np

from tonebench.metrics.registry import declare

THRESHOLD_FOLDS = 5
MAX_BLOCKS = 40  # average precision is not additive, so each replicate is a pass over the clips

declare("average_precision", "Average precision")
declare("label_ranking_loss", "Label-ranking loss", higher_is_better=False)


def best_threshold(y_true: np.ndarray, scores: np.ndarray) -> float:
    """The cut with the highest F1, halfway between two scores. `scores` is in descending order.

    >>> best_threshold(np.array([True, True, False, False]), np.array([0.9, 0.5, 0.25, 0.1]))
    0.375
    """
    if not y_true.any():
        return np.inf
    f1 = np.cumsum(y_true) / (np.arange(1, len(y_true) + 1) + y_true.sum())
    f1[:-1][scores[:-1] == scores[1:]] = -1  # no cut parts equal scores
    last = int(f1.argmax())
    if last + 1 == len(scores) or not np.isfinite(scores[last : last + 2]).all():
        return float(scores[last])
    return float(scores[last] / 2 + scores[last + 1] / 2)


def held_out_thresholds(y_true: np.ndarray, scores: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """For each fold and label, the best threshold on the clips of all other folds."""
    thresholds = np.empty((int(folds.max()) + 1, y_true.shape[1]))
    for label, column in enumerate(scores.T):
        scored = np.count_nonzero(~np.isnan(column))
        order = np.argsort(-column, kind="stable")[:scored]
        truth = y_true[order, label]
        ranked = column[order]
        fold_of = folds[order]
        for fold in range(len(thresholds)):
            training = fold_of != fold
            thresholds[fold, label] = best_threshold(truth[training], ranked[training])
    return thresholds


def average_precisions(
    y_true: np.ndarray, scores: np.ndarray, blocks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per label, the mean over its clips of the precision at their score; NaN if it has none.

    The second array holds the same with each block of clips left out.

    >>> y_true = np.array([[True], [False], [True]])
    >>> scores = np.array([[3.0], [2.0], [1.0]])
    >>> average_precisions(y_true, scores, np.zeros(3, int))[0].round(3).tolist()
    [0.833]
    """
    values = np.full((int(blocks.max()) + 2, y_true.shape[1]), np.nan)
    for label, column in enumerate(scores.T):
        order = np.argsort(-column, kind="stable")
        cuts = np.unique(-column[y_true[:, label]])
        first_cut = np.searchsorted(cuts, -column[order])  # the first that takes the clip in
        truth = y_true[order, label]
        block = blocks[order]
        size = len(cuts) + 1
        all_hits = np.bincount(first_cut[truth], minlength=size)
        all_clips = np.bincount(first_cut, minlength=size)
        for left_out in range(len(values)):  # the last leaves nothing out
            removed = block == left_out
            hits = all_hits - np.bincount(first_cut[removed & truth], minlength=size)
            clips = all_clips - np.bincount(first_cut[removed], minlength=size)
            if hits.any():
                precision = np.cumsum(hits) / np.cumsum(clips).clip(1)
                values[left_out, label] = hits @ precision / hits.sum()
    return values[-1], values[:-1]


def ranking_losses(y_true: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Per clip, the share of (true, false) pairs of labels in which the true one is not higher.

    A clip with no true label, or no false one, has loss 0, as in scikit-learn.

    >>> ranking_losses(np.array([[True, False, False]]), np.array([[0.5, 0.9, 0.1]])).tolist()
    [0.5]
    """
    wrong = np.zeros(len(y_true))
    for label in range(y_true.shape[1]):
        clips = y_true[:, label]
        ranked_above = scores[clips] >= scores[clips, label, None]
        wrong[clips] += (ranked_above & ~y_true[clips]).sum(axis=1)
    true_labels = y_true.sum(axis=1)
    pairs = true_labels * (y_true.shape[1] - true_labels)
    return wrong / np.maximum(pairs, 1)
