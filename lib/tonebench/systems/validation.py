"""The clips on which a system that is trained by epochs decides when to stop."""

import numpy as np
import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import groups_of
from tonebench.corpora.folds import assign_folds, linked_groups
from tonebench.errors import InputError
from tonebench.wording import listing

_ONE_IN = 10


def with_validation(
    clips: pd.DataFrame, validation: pd.DataFrame | None, seed: int, system: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Unless given, about a tenth of the speakers. Every class keeps some training clips."""
    if validation is not None:
        require_trained(set(validation["label"]), clips, system)
        return clips, validation
    labels = clips["label"].to_numpy()
    for units in (linked_groups(clips, groups_of(clips)), pd.factorize(clips["recording"])[0]):
        folds = assign_folds(units, labels, min(_ONE_IN, len(set(units))), seed)
        for fold in np.unique(folds):
            if set(labels[folds != fold]) == set(labels):
                return clips[folds != fold], clips[folds == fold]
    raise InputError(f"{system} needs more clips: none can be spared for validation.")


def require_every_class(checked: Audit, system: str) -> None:
    """In each fold, each class that is tested."""
    clips = checked.clips
    for fold in checked.split.folds if checked.split else ():
        tested = set(clips["label"][clips["id"].isin(fold.test)])
        require_trained(tested, clips[clips["id"].isin(fold.train)], system)


def require_trained(classes: set[str], training: pd.DataFrame, system: str) -> None:
    if absent := sorted(classes - set(training["label"])):
        raise InputError(
            f"There are no training clips of {listing(map(repr, absent))}, so {system} cannot "
            "learn to answer that. Add clips of other speakers, or leave the class out."
        )
