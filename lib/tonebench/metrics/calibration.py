"""How far a system's probabilities can be believed."""

import numpy as np

from tonebench.metrics.registry import declare, metric

BINS = 10
PROBABILITY_FLOOR = float(np.finfo(np.float64).eps)  # scikit-learn's, which keeps log loss finite

declare("mean_confidence", "Confidence")
declare("ece", "ECE", higher_is_better=False)
declare("ece_if_calibrated", "ECE if calibrated", higher_is_better=False)


@metric("Brier score", "probabilities", unit="squared error", higher_is_better=False, limits=(0, 2))
def brier(y_true: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Per clip, the sum over classes of (p - truth)², from 0 to 2.

    >>> brier(np.array([0, 1]), np.array([[1.0, 0.0], [0.5, 0.5]])).tolist()
    [0.0, 0.5]
    """
    truth = np.arange(probabilities.shape[1]) == y_true[:, None]
    return ((probabilities - truth) ** 2).sum(axis=1)


@metric("Log loss", "probabilities", unit="nats", higher_is_better=False)
def log_loss(y_true: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Per clip, -ln of the probability given to its label.

    >>> log_loss(np.array([1]), np.array([[0.5, 0.5]])).round(3).tolist()
    [0.693]
    """
    of_label = probabilities[np.arange(len(y_true)), y_true]
    return -np.log(np.clip(of_label, PROBABILITY_FLOOR, 1))


def reliability(
    confidence: np.ndarray, correct: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Clips, mean confidence and accuracy in each occupied bin: [0, 0.1], (0.1, 0.2] and so on."""
    bins = np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], confidence)
    clips = np.bincount(bins)
    used = clips > 0
    mean_confidence = np.bincount(bins, confidence)[used] / clips[used]
    accuracy = np.bincount(bins, correct)[used] / clips[used]
    return clips[used], mean_confidence, accuracy


def ece(confidence: np.ndarray, correct: np.ndarray) -> float:
    """Expected calibration error: the mean over clips of their bin's |accuracy - confidence|.

    >>> ece(np.array([0.75, 0.75]), np.array([True, False]))
    0.25
    """
    clips, mean_confidence, accuracy = reliability(confidence, correct)
    return float(np.average(np.abs(accuracy - mean_confidence), weights=clips))


def ece_if_calibrated(confidence: np.ndarray, draws: int = 1000) -> float:
    """The mean ECE of a system that is right exactly as often as these confidences say.

    ECE is biased upward in a finite sample, so this, and not 0, is the figure to compare it with.

    >>> round(ece_if_calibrated(np.full(100, 0.5)), 2)
    0.04
    """
    clips, mean_confidence, _ = reliability(confidence, np.zeros(len(confidence)))
    hits = np.random.RandomState(0).binomial(clips, mean_confidence, size=(draws, len(clips)))
    return float(np.abs(hits - clips * mean_confidence).sum(axis=1).mean() / clips.sum())


def fit_softmax(scores: np.ndarray, y_true: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Find the factor on the scores (1 / temperature) with the lowest log loss, and that loss."""
    from scipy import optimize  # slow to import

    clips, classes = scores.shape
    # As in Platt's method, smoothed labels keep a perfect run from making the factor infinite.
    smoothing = 1 / (clips + 2)
    truth = (y_true[:, None] == np.arange(classes)) * (1 - smoothing) + smoothing / classes
    spread = max(float(scores.std(axis=1).mean()), 1e-6)
    margins = np.ascontiguousarray((scores - scores.max(axis=1, keepdims=True)).T / spread)
    true_margin = (truth.T * margins).sum(axis=0)
    shares = weights / weights.sum()

    def loss(log_factor: float) -> float:
        factor = np.exp(log_factor)
        log_partition = np.log(np.exp(factor * margins).sum(axis=0))
        return float(shares @ (log_partition - factor * true_margin))

    best = optimize.minimize_scalar(loss, bounds=(-5, 4), method="bounded")
    return float(np.exp(best.x) / spread), float(best.fun)


def adds_up(sums: np.ndarray, classes: int) -> np.ndarray:
    """Whether probabilities with these sums add up to 1, but for rounding to two decimals."""
    return np.abs(sums - 1) <= 0.005 * max(classes, 4) + 1e-9
