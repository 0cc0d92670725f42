"""What a protocol needs from a system."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.errors import InputError
from tonebench.records import Finding


class SavedFiles(NamedTuple):
    description: dict[str, Any]  # with its kind, classes and method
    files: dict[str, bytes]


class Predictor(Protocol):
    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        """With the clips' index: `prediction`, `status` and, where it has them, `p_<class>`."""

    def predict_held_out(self) -> pd.DataFrame:
        """The same for training clips, each from a fit that did not see its speaker."""


class System:
    """The defaults are those of a system that is trained in each fold."""

    name: str
    learns = True

    def __repr__(self) -> str:
        return self.name

    def check(self, checked: Audit) -> None:
        """Refuse a corpus that it cannot be scored on, without loading any weights."""

    def exposure(self, checked: Audit) -> str:
        return "in-distribution"

    def findings(self, checked: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        """What a reader should know, once it has answered for those clips."""
        yield from ()

    def prepare(self, clips: pd.DataFrame) -> None:
        """Do the work that the next fits and answers share. The clips come without labels."""

    def fit(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> Predictor:
        """It may choose when to stop on `validation`, and never trains on it."""
        raise NotImplementedError

    def saved_files(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> SavedFiles:
        """Trained on these clips, in the form in which it is saved."""
        raise InputError(f"{self.name} is not trained by tonebench, so there is nothing to save.")

    def provenance(self) -> dict[str, Any]:
        """What identifies the system. Its `method` is a phrase for the methods paragraph."""
        raise NotImplementedError


def answers_from(probabilities: pd.DataFrame) -> pd.DataFrame:
    """From a column for each class."""
    ordered = probabilities.sort_index(axis="columns")
    answers = pd.DataFrame({"prediction": ordered.idxmax(axis="columns"), "status": "ok"})
    return answers.join(ordered.add_prefix("p_"))
