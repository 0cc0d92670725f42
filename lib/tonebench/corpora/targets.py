"""The targets of a rated corpus, such as arousal, and functions on clips with labels or ratings.

Rated clips have no `label`. Each target has a numeric column of its own name, and a copy in
`target_<name>`, which tells it from the clips' other numbers.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.tables import name_key

TARGET = "target_"
# After a target's name, in the columns that say how many rated each clip and how far apart.
RATERS = "_raters"
DEVIATION = "_sd"
MAX_TARGETS = 20

# The targets that need no option, with the other names that they go by.
USUAL_TARGETS = {
    "arousal": ("activation", "emoact", "emoaro", "aro"),
    "valence": ("emoval",),
    "dominance": ("emodom",),
}

Targets = str | Sequence[str] | None  # as a user gives them

_USUAL_NAME = {name: usual for usual, others in USUAL_TARGETS.items() for name in (usual, *others)}
_STRATA = 4


def read_targets(target: Targets) -> tuple[str, ...]:
    """Read the names of rating columns, as a list or parted by commas.

    >>> read_targets("arousal, valence"), read_targets(None)
    (('arousal', 'valence'), ())
    """
    items = [target] if isinstance(target, str) else [] if target is None else target
    if not isinstance(items, list | tuple | pd.Index) or not all(isinstance(i, str) for i in items):
        raise InputError(f"target names columns, as in ['arousal', 'valence'], not {target!r:.60}.")
    names = [name.strip() for item in items for name in item.split(",") if name.strip()]
    if len(names) > MAX_TARGETS:
        raise InputError(f"target names {len(names)} columns, and the limit is {MAX_TARGETS}.")
    if len(set(map(target_key, names))) < len(names):
        raise InputError(f"target names one rating twice: {', '.join(names)}.")
    return tuple(names)


def target_key(name: str) -> str:
    """Return a key that is equal for the names of one target.

    >>> target_key("EmoAct"), target_key("Speech rate")
    ('arousal', 'speechrate')
    """
    key = name_key(name)
    return _USUAL_NAME.get(key, key)


def spellings_of(target: str) -> list[str]:
    """List the name keys that a target's column may have."""
    key = target_key(target)
    return [key, *USUAL_TARGETS.get(key, ())]


def is_usual_target(name: str) -> bool:
    return target_key(name) in USUAL_TARGETS


def numeric_columns(table: pd.DataFrame, prefix: str) -> list[str]:
    """List what follows the prefix in the names of the float columns that have it."""
    floats = [name for name, dtype in table.dtypes.items() if pd.api.types.is_float_dtype(dtype)]
    return [name.removeprefix(prefix) for name in floats if name.startswith(prefix)]


def targets_of(clips: pd.DataFrame) -> list[str]:
    """List the clips' targets. Clips with labels have none."""
    return [] if "label" in clips else numeric_columns(clips, TARGET)


def ratings_of(clips: pd.DataFrame) -> pd.DataFrame:
    """Return a column for each target, with NaN where a clip lacks that rating."""
    targets = targets_of(clips)
    return clips[[TARGET + target for target in targets]].set_axis(targets, axis="columns")


def with_ratings(clips: pd.DataFrame, ratings: pd.DataFrame) -> pd.DataFrame:
    """Return the clips with these columns as their only targets."""
    earlier = [TARGET + target for target in targets_of(clips)]
    return clips.drop(columns=earlier).assign(**ratings, **ratings.add_prefix(TARGET))


def truth_columns(clips: pd.DataFrame) -> list[str]:
    """List the columns that a system learns to predict."""
    return [TARGET + target for target in targets_of(clips)] or ["label"]


def has_truth(clips: pd.DataFrame) -> pd.Series:
    """Mark the clips that have a label, or any rating."""
    return clips[truth_columns(clips)].notna().any(axis="columns")


def without_truth(clips: pd.DataFrame) -> pd.DataFrame:
    """Drop the labels or the ratings, for clips that a system is to predict."""
    return clips.drop(columns=[*truth_columns(clips), *targets_of(clips)])


def can_learn_from(clips: pd.DataFrame) -> bool:
    """Tell whether the clips have two classes, or two ratings of each target."""
    if targets_of(clips):
        return bool(ratings_of(clips).count().min() > 1)
    return clips["label"].nunique() > 1


def strata_of(clips: pd.DataFrame) -> np.ndarray:
    """Return what folds spread evenly: the label, or the quartile of the first rating."""
    if not targets_of(clips):
        return clips["label"].to_numpy()
    return quartiles(ratings_of(clips).iloc[:, 0])


def quartiles(ratings: pd.Series) -> np.ndarray:
    """Number each rating's quartile from 1. A missing one gets 0.

    >>> quartiles(pd.Series([7, 1, 3, 5, None])).tolist()
    [4, 1, 2, 3, 0]
    """
    return np.ceil(_STRATA * ratings.rank(pct=True)).fillna(0).to_numpy(int)
