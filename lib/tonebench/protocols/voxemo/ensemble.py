"""One distribution from the answers to several prompts."""

import numpy as np


def ensemble(answers: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From clips by prompts of class numbers, with -1 for a failure: shares, answers and ties.

    A failure is a vote spread over all classes. A tie goes to the leader that the earliest prompt
    chose, and where every prompt failed there is no answer.

    >>> [part.tolist() for part in ensemble(np.array([[1, -1, 1, 0, -1]]), classes=2)]
    [[[0.4, 0.6]], [1], [False]]
    """
    votes = (answers[..., None] == np.arange(classes)).sum(axis=1)
    failures = (answers < 0).sum(axis=1, keepdims=True)
    leaders = (votes == votes.max(axis=1, keepdims=True)) & (votes > 0)
    chose_a_leader = np.take_along_axis(leaders, answers, axis=1) & (answers >= 0)
    chosen = answers[np.arange(len(answers)), chose_a_leader.argmax(axis=1)]
    return (votes + failures / classes) / answers.shape[1], chosen, leaders.sum(axis=1) > 1
