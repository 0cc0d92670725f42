"""How far a clip's features lie from those that a probe was trained on."""

from dataclasses import dataclass, replace

import numpy as np
import safetensors.numpy

from tonebench.systems.ridge import Vectors

FILE = "training_features.safetensors"
USUAL_SHARE = 0.975  # of held-out training clips, which lie within a distance of 1

_COMPONENTS = 16
_MAX_CLIPS = 5000
_MIN_CLIPS = 20
_MIN_VARIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class FeatureSummary:
    """A Gaussian over standardised features: their main components, and one variance for the rest.

    This is probabilistic PCA. A clip's distance is its Mahalanobis distance, in units of `limit`.
    """

    mean: np.ndarray
    scale: np.ndarray
    components: np.ndarray  # components × features
    variances: np.ndarray  # along each component, and last that of any other direction
    limit: np.ndarray  # one number

    def distances(self, vectors: Vectors) -> np.ndarray:
        """Return each clip's distance. Above 1, it is out of distribution."""
        standardised = (np.array(vectors, float) - self.mean) / self.scale
        along = np.square(standardised @ self.components.T)
        across = np.square(standardised).sum(axis=1) - along.sum(axis=1)
        squares = np.column_stack([along, across.clip(min=0)])
        return np.sqrt((squares / self.variances).sum(axis=1)) / self.limit

    def to_bytes(self) -> bytes:
        """Return the content of a safetensors file."""
        arrays = {name: np.ascontiguousarray(array, "f4") for name, array in vars(self).items()}
        return safetensors.numpy.save(arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> "FeatureSummary":
        return cls(**safetensors.numpy.load(content))


def summarise_features(vectors: Vectors, folds: np.ndarray) -> FeatureSummary | None:
    """Summarise the training clips' features, or return None if there are too few to tell.

    A new speaker always lies further out than one who was trained on. So the limit comes from each
    of the speaker `folds` in turn, under a summary of the others.
    """
    sample = np.random.RandomState(0).permutation(len(vectors))[:_MAX_CLIPS]
    features = np.array([vectors[row] for row in sample], float)
    held_out = []
    for fold in np.unique(folds[sample]):
        is_held_out = folds[sample] == fold
        if (~is_held_out).sum() >= _MIN_CLIPS:
            held_out += _fit(features[~is_held_out]).distances(features[is_held_out]).tolist()
    if len(held_out) < _MIN_CLIPS:
        return None
    limit = max(np.quantile(held_out, USUAL_SHARE), _MIN_VARIANCE)
    return replace(_fit(features), limit=np.array([limit]))


def _fit(features: np.ndarray) -> FeatureSummary:
    from sklearn.utils.extmath import randomized_svd

    mean = features.mean(axis=0)
    scale = np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), 1)
    standardised = (features - mean) / scale
    n_components = max(1, min(_COMPONENTS, min(features.shape) // 4))
    _, singular_values, components = randomized_svd(
        standardised, n_components, n_iter=2, random_state=0
    )
    along = singular_values**2 / len(features)
    other_directions = max(1, features.shape[1] - n_components)
    across = (standardised.var(axis=0).sum() - along.sum()) / other_directions
    variances = np.append(along, across).clip(min=_MIN_VARIANCE)
    return FeatureSummary(mean, scale, components, variances, limit=np.ones(1))
