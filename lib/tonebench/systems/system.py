"""`System`: the interface between whatever is evaluated and the code that evaluates it."""

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.scales import Scale
from tonebench.errors import InputError
from tonebench.records import Finding

if TYPE_CHECKING:
    from tonebench.systems.saved import SavedFolder


class SavedFiles(NamedTuple):
    """A trained system, ready to be written to a folder."""

    description: dict[str, object]  # for system.json: at least `kind`, `classes` and `method`
    files: dict[str, bytes]  # by their paths within the folder
    held_out: pd.DataFrame | None = None  # as from `predict_held_out`, with any `fold`


class Predictor(Protocol):
    """What `System.fit` returns: the system as it stands after one fit."""

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        """Return a row for each clip, under the clips' index.

        The columns are `prediction`, `status` and, if there are probabilities, `p_<class>`. After
        a fit on ratings, they are `status` and one for each target.
        """

    def predict_held_out(self) -> pd.DataFrame:
        """Return such rows for training clips, each from a fit that did not see its speaker."""


class System:
    """Something that is evaluated: it is fitted on clips, and then predicts the labels of others.

    Clips come as a DataFrame with a row for each, and `corpora.corpus.samples_of(row)` decodes one.
    An evaluation calls `check` and `prepare`, then `fit(train, seed).predict(test)` in each fold,
    and at the end `findings` and `provenance`.

    To write a system, subclass this, set `name`, and define `fit` and `provenance`. The other
    methods have defaults that suit a system that is trained in each fold. `fit` returns a new
    `Predictor`, and must leave those of earlier folds working. There are three shortcuts: give a
    feature extractor to `probe.RidgeProbe`, subclass `pretrained.Pretrained` for a finished model,
    or give a language model to `prompted.Prompted`.

    To let users name the system in text, declare a `specification.Kind` as `KIND` in its module and
    add a line to `registry.KINDS`. `classifier.py` is a short example. To let them save it, define
    `saved_files` and give the kind a `saved.SavedForm`.

    Attributes:
        name: What tables and reports call the system.
        learns: Whether `fit` trains it. If not, `fit` only tells it the classes.
        needs_audio: Whether it listens to the clips, and does not only look them up by id.
        needs_classes: Whether it has no classes but those of the labels that `fit` is given.
        uses_test_audio: Whether its answer for a clip depends on the others that it is given.
        can_rate: Whether it also works on ratings, which `corpora.targets.ratings_of` reads.
        targets: The ratings that a finished system gives, if it is known to give any.
        scales: The scales of those, where they are known.
        saved: The folder that it was restored from, if any.
        classifier: A phrase for the classifier that is fitted on the features that the provenance's
            `method` describes. It is None if `method` describes the whole system.

    Example:
        >>> class Majority(System):
        ...     name = "majority"
        ...
        ...     def fit(self, clips, seed, validation=None):
        ...         return Constant(clips["label"].mode()[0])
        ...
        ...     def provenance(self):
        ...         return {"method": "the commonest training label"}
        >>> class Constant:
        ...     def __init__(self, label):
        ...         self.label = label
        ...
        ...     def predict(self, clips):
        ...         return pd.DataFrame({"prediction": self.label, "status": "ok"}, clips.index)
        ...
        ...     def predict_held_out(self):
        ...         return pd.DataFrame(columns=["prediction", "status"])
        >>> train = pd.DataFrame({"label": ["sad", "angry", "sad"]})
        >>> Majority().fit(train, seed=0).predict(pd.DataFrame(index=[7]))
          prediction status
        7        sad     ok
    """

    name: str
    learns = True
    needs_audio = True
    needs_classes = False
    uses_test_audio = False
    can_rate = False
    targets: Sequence[str] = ()
    scales: Mapping[str, Scale] = MappingProxyType({})
    saved: "SavedFolder | None" = None
    classifier: str | None = None

    def __repr__(self) -> str:
        return self.name

    def check(self, audit: Audit) -> None:
        """Refuse a corpus that the system cannot be scored on, without loading any weights."""

    def prepare(self, clips: pd.DataFrame) -> None:
        """Do the work that the next fits and predictions share. The clips come without labels."""

    def fit(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> Predictor:
        """Train on labelled clips. `validation` may decide when to stop, and is not trained on."""
        raise NotImplementedError

    def distances(self, clips: pd.DataFrame) -> np.ndarray | None:
        """Say how far each clip lies from the training clips, if known. Above 1 is unusual."""
        return None

    def exposure(self, audit: Audit) -> str:
        """Say whether a score on this corpus is in-distribution, cross-corpus or zero-shot."""
        return "in-distribution"

    def findings(self, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        """Yield what a reader should know, once the system has predicted the `tested` clips."""
        yield from ()

    def provenance(self) -> dict[str, object]:
        """Return what identifies the system. Its `method` is a phrase for the methods paragraph."""
        raise NotImplementedError

    def check_saveable(self) -> None:
        """Refuse a system that cannot be saved, so that no training is wasted on it."""
        if type(self).saved_files is System.saved_files:
            self.saved_files(pd.DataFrame(), seed=0)

    def saved_files(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> SavedFiles:
        """Train as `fit` does, and return the trained system in the form in which it is saved."""
        raise InputError(f"{self.name} is not trained by tonebench, so there is nothing to save.")


def predictions_from(probabilities: pd.DataFrame) -> pd.DataFrame:
    """Turn a column of probabilities for each class into what `Predictor.predict` returns."""
    ordered = probabilities.sort_index(axis="columns")
    predictions = pd.DataFrame({"prediction": ordered.idxmax(axis="columns"), "status": "ok"})
    return predictions.join(ordered.add_prefix("p_"))


def answers_from(outputs: pd.DataFrame, are_ratings: bool) -> pd.DataFrame:
    """The same for a model whose outputs are either probabilities or ratings."""
    return outputs.assign(status="ok") if are_ratings else predictions_from(outputs)
