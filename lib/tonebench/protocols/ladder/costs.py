"""Rung 6: what a false alarm and a miss cost the user, and the threshold that costs least."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from tonebench.corpora.corpus import Corpus
from tonebench.errors import InputError
from tonebench.labels import label_key
from tonebench.tables import name_key
from tonebench.tables.documents import parse_document, read_document, read_pairs
from tonebench.wording import listing, suggestion

CostsSource: TypeAlias = Mapping[str, object] | str | os.PathLike[str]

_EXAMPLE = "{angry: {false_alarm: 1, miss: 5, prevalence: 0.05}}"
_SYNONYMS = {
    "false_alarm": ("false positive", "fp", "fa"),
    "miss": ("false negative", "fn"),
    "prevalence": ("prior",),
    "class": ("label", "target"),
}
_FIELD_OF = {name_key(word): name for name, words in _SYNONYMS.items() for word in (name, *words)}


@dataclass(frozen=True)
class Costs:
    """The cost of each kind of error in detecting one class, and that class's share in use."""

    false_alarm: float
    miss: float
    prevalence: float

    @property
    def doing_nothing(self) -> float:
        return self.prevalence * self.miss

    @property
    def flagging_all(self) -> float:
        return (1 - self.prevalence) * self.false_alarm

    def per_clip(self, miss_rate: np.ndarray, false_alarm_rate: np.ndarray) -> np.ndarray:
        """The expected cost at the stated prevalence, whatever that of the test clips was.

        >>> Costs(false_alarm=1, miss=10, prevalence=0.25).per_clip(0.5, 0.5)
        1.625
        """
        return self.doing_nothing * miss_rate + self.flagging_all * false_alarm_rate


def best_threshold(scores: np.ndarray, positive: np.ndarray, costs: Costs) -> float:
    """Find the cheapest score from which to flag: midway between two scores, or inf for never.

    >>> best_threshold(np.array([0.125, 0.25, 0.75]), np.array([0, 0, 1], bool), Costs(1, 1, 0.5))
    0.5
    """
    if positive.all() or not positive.any():
        return np.inf
    values, ranks = np.unique(scores, return_inverse=True)
    thresholds = np.concatenate([[0], (values[:-1] + values[1:]) / 2, [np.inf]])

    def share_below(members: np.ndarray) -> np.ndarray:
        return np.append(0, np.bincount(ranks, members).cumsum() / members.sum())

    expected = costs.per_clip(share_below(positive), 1 - share_below(~positive))
    is_cheapest = np.isclose(expected, expected.min(), atol=0)
    return float(thresholds[is_cheapest][-1])


def read_costs(costs: CostsSource | None, corpus: Corpus) -> dict[str, Costs]:
    """Read and check the costs of a false alarm and of a miss, for each class to be detected.

    Args:
        costs: A mapping, its YAML or JSON text, a file of that, or None. Each class has a
            `false_alarm`, a `miss` and a `prevalence` in use, which defaults to the corpus's.
            Costs that name no class hold for each one.
        corpus: What `tonebench.load` returns.

    Returns:
        The costs by class, as the corpus spells it.

    Example:
        ```python
        costs_by_class = ladder.read_costs({"angry": {"false_alarm": 1, "miss": 10}}, audit.corpus)
        ```
    """
    if corpus.targets and _as_mapping(costs):
        raise InputError(f"Costs are those of missing a class, and {corpus.name} has ratings.")
    classes = {label_key(name): name for name in corpus.class_counts}
    by_class = {}
    for name, fields in _fields_by_class(_as_mapping(costs), sorted(corpus.class_counts)):
        label = classes.get(label_key(name))
        if label is None or label in by_class:
            raise InputError(
                f"The costs name {name!r}{' twice' if label else ''}, and the classes of "
                f"{corpus.name} are {listing(sorted(classes.values()), limit=20)}."
            )
        share = corpus.class_counts[label] / corpus.class_counts.total()
        by_class[label] = Costs(
            _read_number(fields, "false_alarm"),
            _read_number(fields, "miss"),
            _read_number({"prevalence": share} | fields, "prevalence", below=1),
        )
    return by_class


def _as_mapping(costs: object) -> Mapping[str, object]:
    if isinstance(costs, str | os.PathLike) and os.path.isfile(costs):  # noqa: PTH113 - never raises
        costs = read_document(Path(costs))
    elif isinstance(costs, str) and costs.strip():
        is_pairs = "=" in costs and ":" not in costs
        costs = dict(read_pairs(costs, "costs")) if is_pairs else parse_document(costs, "costs")
    if costs in (None, ""):
        return {}
    if not isinstance(costs, Mapping):
        raise InputError(f"The costs must be a mapping such as {_EXAMPLE}, or a file of one.")
    return costs


def _fields_by_class(
    costs: Mapping[str, object], classes: list[str]
) -> list[tuple[str, dict[str, object]]]:
    """Read a mapping for each class, or else one that all classes or the named ones share."""
    nested = {name: value for name, value in costs.items() if isinstance(value, Mapping)}
    if len(nested) == len(costs):
        return [(str(name), _standard_fields(value)) for name, value in nested.items()]
    shared = _standard_fields(costs)
    names = shared.get("class", classes)
    return [(str(name), shared) for name in (names if isinstance(names, list) else [names])]


def _standard_fields(typed: Mapping[str, object]) -> dict[str, object]:
    fields = {}
    for key, value in typed.items():
        name = _FIELD_OF.get(name_key(str(key)))
        if name is None or name in fields:
            raise InputError(
                f"The costs have {key!r}{' twice' if name else ''}."
                f"{suggestion(str(key), _SYNONYMS)} Write them as in {_EXAMPLE}."
            )
        fields[name] = value
    return fields


def _read_number(fields: Mapping[str, object], name: str, below: float = math.inf) -> float:
    if name not in fields:
        raise InputError(f"The costs lack {name}. Write them as in {_EXAMPLE}.")
    text = str(fields[name]).strip().replace("−", "-")
    try:
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < below:
        allowed = "between 0 and 1" if below == 1 else "above 0; no cost can be negative or zero"
        raise InputError(
            f"In the costs, {name} is {text or 'empty':.40}. It must be a number {allowed}."
        )
    return number
