"""The user's costs of a false alarm and of a miss, for each class that is to be detected."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tonebench.corpora.corpus import Corpus
from tonebench.errors import InputError
from tonebench.labels import label_key
from tonebench.protocols.ladder.costs import Stakes
from tonebench.tables import name_key
from tonebench.tables.documents import parse_document, read_document, read_pairs
from tonebench.wording import listing, suggestion

_EXAMPLE = "{angry: {false_alarm: 1, miss: 5, prevalence: 0.05}}"
_FIELDS = {
    "false_alarm": ("false positive", "fp", "fa"),
    "miss": ("false negative", "fn"),
    "prevalence": ("prior",),
    "class": ("label", "target"),
}
_FIELD_OF = {name_key(other): name for name in _FIELDS for other in (name, *_FIELDS[name])}


def read_costs(costs: Any, corpus: Corpus) -> dict[str, Stakes]:
    """By class. Costs that name no class hold for each one; prevalence defaults to the corpus's."""
    given = _as_mapping(costs)
    if not given:
        return {}
    if all(isinstance(value, Mapping) for value in given.values()):
        by_class = [(str(name), _fields(value)) for name, value in given.items()]
    else:
        shared = _fields(given)
        names = shared.get("class", sorted(corpus.class_counts))
        by_class = [(str(n), shared) for n in (names if isinstance(names, list) else [names])]
    classes, stakes = {label_key(name): name for name in corpus.class_counts}, {}
    for name, fields in by_class:
        if (label := classes.get(label_key(name))) is None or label in stakes:
            raise InputError(
                f"The costs name {name!r}{' twice' if label else ''}, and the classes of "
                f"{corpus.name} are {listing(sorted(classes.values()), limit=20)}."
            )
        share = corpus.class_counts[label] / corpus.class_counts.total()
        stakes[label] = Stakes(
            _number(fields, "false_alarm", math.inf),
            _number(fields, "miss", math.inf),
            _number({"prevalence": share} | fields, "prevalence", 1),
        )
    return stakes


def _as_mapping(costs: Any) -> Any:
    if isinstance(costs, str | os.PathLike) and os.path.isfile(costs):  # noqa: PTH113 - never raises
        costs = read_document(Path(costs))
    elif isinstance(costs, str) and costs.strip():
        is_pairs = "=" in costs and ":" not in costs
        costs = dict(read_pairs(costs, "costs")) if is_pairs else parse_document(costs, "costs")
    if costs not in (None, "") and not isinstance(costs, Mapping):
        raise InputError(f"The costs must be a mapping such as {_EXAMPLE}, or a file of one.")
    return costs


def _fields(given: Mapping[Any, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in given.items():
        if (name := _FIELD_OF.get(name_key(str(key)))) is None or name in fields:
            raise InputError(
                f"The costs have {key!r}{' twice' if name else ''}.{suggestion(str(key), _FIELDS)} "
                f"Write them as in {_EXAMPLE}."
            )
        fields[name] = value
    return fields


def _number(fields: Mapping[str, Any], name: str, below: float) -> float:
    if name not in fields:
        raise InputError(f"The costs lack {name}. Write them as in {_EXAMPLE}.")
    text = str(fields[name]).strip().replace("−", "-")
    try:
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        number = math.nan
    if not 0 < number < below:
        allowed = "between 0 and 1" if below == 1 else "above 0; no cost can be negative or zero"
        raise InputError(
            f"In the costs, {name} is {text or 'empty':.40}. It must be a number {allowed}."
        )
    return number
