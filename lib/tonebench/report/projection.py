"""Features in two dimensions, for a map."""

import os
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from tonebench.corpora.attributes import group_names
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.locate import CorpusSource, load_corpus
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.splits import check_seed
from tonebench.errors import InputError
from tonebench.tables import positions
from tonebench.wording import count, listing, suggestion

MAX_MAPPED = 2000  # more clips take t-SNE minutes, and hide each other
METHODS = {"tsne": "t-SNE", "pca": "PCA"}

_MAX_COMPONENTS = 50
_MIN_CLIPS = 4
_PERPLEXITY = 30


def clips_to_map(
    features: pd.DataFrame, labels: CorpusSource | pd.Series | Sequence[object], by: str, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features of a sample of the clips, and the name by which each is coloured."""
    check_seed(seed)
    matrix = _as_matrix(features)
    names = _names_for(features.index.astype("str"), labels, by)
    chosen = np.sort(np.random.RandomState(seed).permutation(len(matrix))[:MAX_MAPPED])
    return matrix[chosen], names.fillna("").replace("", "unknown").to_numpy(object)[chosen]


def _as_matrix(features: pd.DataFrame) -> np.ndarray:
    if not isinstance(features, pd.DataFrame):
        kind = type(features).__name__
        raise InputError(f"The features are a DataFrame indexed by id, and not a {kind}.")
    others = features.select_dtypes(exclude=["number", "bool"]).columns
    if len(others):
        raise InputError(
            f"These columns of the features are not numbers: {listing(others)}. Drop them, and "
            "make the ids the index."
        )
    matrix = features.to_numpy(float, na_value=np.nan)
    unusable = features.index[~np.isfinite(matrix).all(axis=1)]
    if len(unusable):
        clips = count(len(unusable), "clip")
        raise InputError(f"The features of {clips} hold NaN or infinity: {listing(unusable)}.")
    if len(matrix) < _MIN_CLIPS or np.count_nonzero(np.ptp(matrix, axis=0)) < 2:
        raise InputError(f"A map needs at least {_MIN_CLIPS} clips, and two features that vary.")
    return matrix


def _names_for(
    ids: pd.Index, labels: CorpusSource | pd.Series | Sequence[object], by: str
) -> pd.Series:
    """Give each clip its group: by its id, unless the labels are a plain list."""
    if isinstance(labels, str | os.PathLike | pd.DataFrame | Corpus):
        corpus = load_corpus(labels, LoadOptions(audio=False))
        columns = list(corpus.clips.columns)
        if by not in columns:
            raise InputError(
                f"{corpus.name} has no column {by!r}.{suggestion(str(by), columns)} Its columns "
                f"are: {listing(columns, limit=30)}."
            )
        labels = corpus.clips[by].set_axis(corpus.clips["id"])
    elif isinstance(labels, pd.Series):
        by = str(labels.name) if by == "label" and labels.name is not None else by
    else:
        if not is_list_like(labels) or np.array(labels, object).shape != (len(ids),):
            raise InputError(f"A list of labels needs one for each of {count(len(ids), 'row')}.")
        return group_names(pd.Series(labels), by)

    if not labels.index.is_unique:
        raise InputError("The labels are matched to the features by id, and their index repeats.")
    found = positions(ids, labels.index.astype("str"))
    if (found < 0).any():
        raise InputError(
            f"The labels lack {count(int((found < 0).sum()), 'clip')} of the features: "
            f"{listing(ids[found < 0], limit=4)}. They are matched by id, which is the index."
        )
    return group_names(labels.take(found).reset_index(drop=True), by)


def project(features: np.ndarray, method: str, seed: int) -> np.ndarray:
    """Standardise each feature, and return two coordinates for each clip."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE
    from sklearn.preprocessing import scale

    components = min(_MAX_COMPONENTS, *features.shape)
    reduced = PCA(components, random_state=seed).fit_transform(scale(features.astype(float)))
    if method == "pca":
        return reduced[:, :2]
    perplexity = min(_PERPLEXITY, (len(features) - 1) / 3)
    return TSNE(perplexity=perplexity, random_state=seed).fit_transform(reduced)
