"""A grid of parameters, and the sets of parameters that it stands for."""

import math
from collections.abc import Collection, Mapping
from itertools import product

from tonebench.errors import InputError
from tonebench.report.parameters import Parameter, as_mapping, typed_parameters

GRID = "grid"  # the key under which a set of parameters holds its grid
MAX_RUNS = 200

_Declared = Mapping[str, Parameter]


def has_grid(values: Mapping[str, object], declared: _Declared) -> bool:
    """Whether a set of parameters holds a grid. A notebook's own parameter of that name is none."""
    return GRID in values and GRID not in declared


def expand_set(values: Mapping[str, object], declared: _Declared) -> list[dict[str, object]]:
    """List the combinations of the grid that a set of parameters holds, or else just that set.

    >>> declared = {"seed": Parameter("int", 0), "systems": Parameter("list[str]", [])}
    >>> expand_set({"systems": ["a", "b"], "grid": {"seed": ["1", "2"]}}, declared)
    [{'systems': ['a', 'b'], 'seed': 1}, {'systems': ['a', 'b'], 'seed': 2}]
    """
    if not has_grid(values, declared):
        return [dict(values)]
    fixed = {name: value for name, value in values.items() if name != GRID}
    return expand_grid(fixed, values[GRID], declared)


def expand_grid(
    fixed: Mapping[str, object], grid: object, declared: _Declared
) -> list[dict[str, object]]:
    """Add each combination of a grid's values to the fixed ones. The last name varies fastest."""
    axes = {str(name): _axis(str(name), values) for name, values in as_mapping(GRID, grid).items()}
    if not axes:
        raise InputError("The grid is empty. Write it as {seed: [0, 1, 2]}.")
    check_size(math.prod(map(len, axes.values())))

    typed_axes = []
    for name, values in axes.items():
        if name in fixed:
            raise InputError(f"{name} is in the grid and has a fixed value too. Leave one out.")
        typed = [typed_parameters({name: value}, declared)[name] for value in values]
        if len(set(map(repr, typed))) < len(typed):
            raise InputError(f"The grid lists a value of {name} twice.")
        typed_axes.append(typed)
    return [{**fixed, **dict(zip(axes, values, strict=True))} for values in product(*typed_axes)]


def check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise InputError(
            f"The grid makes {runs:,} runs, and the limit is {MAX_RUNS}. Run it in parts."
        )


def _axis(name: str, values: object) -> Collection[object]:
    # A set has no order, so its runs would be numbered differently each time.
    is_list = isinstance(values, Collection) and not isinstance(values, str | Mapping | set)
    if not (isinstance(values, Collection) and is_list and len(values)):
        raise InputError(f"In the grid, {name} needs a list of the values to try, as in [a, b].")
    return values
