"""Every metric's name, title, unit and direction, declared once beside its function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Literal, NamedTuple, TypeVar

import numpy as np

# What a function is called with, and so where scoring uses it:
#   "label"          a tally, for each system and slice where a clip has one label
#   "labels"         a tally, where a clip has several labels
#   "class"          a tally; it returns a value for each class
#   "probabilities"  the labels' numbers and the probabilities; it returns a value for each clip
#   "votes"          the shares of votes and the probabilities; it returns a value for each clip
#   "ratings"        a summary of ratings and answers, for each target
Use = Literal["label", "labels", "class", "probabilities", "votes", "ratings"]
_Function = TypeVar("_Function", bound=Callable[..., np.ndarray])


class Unit(NamedTuple):
    """How many decimals a value is shown with, and the range that its interval is kept in."""

    decimals: int = 3
    low: float = -inf
    high: float = inf


_UNITS = {
    "fraction": Unit(1, 0, 1),  # shown in percent
    "score": Unit(2, 0, 10),
    "correlation": Unit(2, -1, 1),
    "similarity": Unit(3, -1, 1),
    "agreement": Unit(3, -1, 1),
    "coefficient": Unit(3, -1, 1),
    "rating": Unit(3, 0, inf),  # an error in the ratings' own units
    "perplexity": Unit(1, 1, inf),
    "ms": Unit(0, -inf, inf),
    "absolute ms": Unit(0, 0, inf),
    "nats": Unit(3, 0, inf),
    "bits": Unit(3, 0, inf),
    "squared error": Unit(3, 0, inf),
    "distance": Unit(3, 0, inf),
}


@dataclass(frozen=True)
class Metric:
    """A metric.

    Attributes:
        name: How the tables of results call it.
        title: How a report calls it.
        unit: Such as `fraction`, `correlation` or `nats`.
        higher_is_better: Its direction.
        limits: Its lowest and highest values, if they are not those of its unit.
        class_averaged: Whether each class, and not each clip, counts equally.
        uses: Where scoring calls its function. With none, a benchmark computes it itself.
    """

    name: str
    title: str
    unit: str = "fraction"
    higher_is_better: bool = True
    limits: tuple[float, float] | None = None
    class_averaged: bool = False
    uses: Sequence[Use] = ()
    function: Callable[..., np.ndarray] | None = None

    def __call__(self, *arrays: np.ndarray) -> np.ndarray:
        assert self.function, f"{self.name} is declared without a function"
        return self.function(*arrays)

    @property
    def decimals(self) -> int:
        return _UNITS.get(self.unit, Unit()).decimals

    @property
    def bounds(self) -> tuple[float, float]:
        unit = _UNITS.get(self.unit, Unit())
        return self.limits or (unit.low, unit.high)


METRICS: dict[str, Metric] = {}


def declare(
    name: str, title: str, *, unit: str = "fraction", higher_is_better: bool = True
) -> Metric:
    """Declare a metric that a step computes in its own way."""
    return _register(Metric(name, title, unit, higher_is_better))


def metric(
    title: str,
    *uses: Use,
    unit: str = "fraction",
    higher_is_better: bool = True,
    limits: tuple[float, float] | None = None,
    class_averaged: bool = False,
) -> Callable[[_Function], _Function]:
    """Declare the function below as a metric of the same name. `Metric` explains the options."""

    def decorate(function: _Function) -> _Function:
        name = function.__name__
        _register(
            Metric(name, title, unit, higher_is_better, limits, class_averaged, uses, function)
        )
        return function

    return decorate


def _register(new: Metric) -> Metric:
    # The same declaration may run twice, as when Jupyter reloads an edited module.
    old = METRICS.get(new.name, new)
    if (old.unit, old.higher_is_better) != (new.unit, new.higher_is_better):
        raise ValueError(f"Another metric is already named {new.name!r}.")
    METRICS[new.name] = new
    return new


def metrics_for(use: Use) -> list[Metric]:
    """List the metrics that scoring computes for this use, in the order of their declaration."""
    return [declared for declared in METRICS.values() if use in declared.uses]
