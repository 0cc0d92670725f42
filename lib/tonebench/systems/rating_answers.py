"""Reading the ratings that a user's function, a user's model or a checkpoint gives."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real

import numpy as np
import pandas as pd

from tonebench.corpora.targets import target_key
from tonebench.errors import InputError
from tonebench.labels import class_number
from tonebench.wording import count, listing


def match_targets(names: Sequence[str], targets: Sequence[str], source: str) -> list[str]:
    """Return the one of a system's outputs that holds each target. Numbered ones go in order.

    >>> match_targets(["EmoVal", "EmoDom", "EmoAct"], ["arousal", "valence"], "mine")
    ['EmoAct', 'EmoVal']
    """
    if all(map(class_number, names)):
        if len(names) != len(targets):
            raise InputError(
                f"{source} gives {count(len(names), 'number')} for a clip, and the targets are "
                f"{listing(targets, limit=12)}. Give each number its target's name."
            )
        return list(names)
    by_key = {target_key(name): name for name in names}
    if lacking := [target for target in targets if target_key(target) not in by_key]:
        raise InputError(
            f"{source} gives {listing(names, limit=12)}, and no {listing(lacking)}. Name only its "
            "ratings with --target."
        )
    return [by_key[target_key(target)] for target in targets]


def read_rating_output(returned: object, source: str) -> dict[str, float] | None:
    """Read what a function returned for a clip: a number, numbers in order, or numbers by name.

    >>> read_rating_output(0, ""), read_rating_output({"arousal": 2}, "")
    ({'0': 0.0}, {'arousal': 2.0})
    """
    value = returned.to_dict() if isinstance(returned, pd.Series) else returned
    if hasattr(value, "tolist"):
        value = np.ravel(value.tolist()).tolist()
    if value is None:
        return None
    if isinstance(value, Real):
        value = [value]
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        with suppress(TypeError, ValueError):
            return {str(name): float(rating) for name, rating in value.items()}
    raise InputError(
        f"{source} must return a number, or a mapping from targets to numbers, and gave "
        f"{returned!r:.60}."
    )
