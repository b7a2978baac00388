"""The points of a sweep. A point is the fields that one trial sets, by dotted name."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from experiments.errors import UsageError

Point = dict[str, Any]

_MOST_TRIALS = 10_000


def require_few_trials(count: int) -> None:
    """Raises `UsageError` on a sweep that is too large to plan."""
    if count > _MOST_TRIALS:
        raise UsageError(
            f"That is {count} trials. A sweep takes {_MOST_TRIALS} at most: try a search instead."
        )


def grid_points(grid: Mapping[str, Sequence[Any]]) -> list[Point]:
    """Returns every combination of the fields' values. The last field changes fastest."""
    for field, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise UsageError(f"The grid gives {field} {values!r}. Give it a list of values.")
    require_few_trials(math.prod(map(len, grid.values())))
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def as_points(sweep: Any) -> list[Point]:
    """Returns the points of a grid, or a list of points as it is."""
    if isinstance(sweep, Mapping):
        return grid_points(sweep)
    if isinstance(sweep, Sequence) and sweep and all(isinstance(each, Mapping) for each in sweep):
        return [dict(each) for each in sweep]
    raise UsageError(
        f"The sweep is {sweep!r}. It must be a grid, such as {{'seed': [0, 1]}}, "
        "or a list of points, such as [{'seed': 0}, {'seed': 1}]."
    )


def parse_axes(flag: str, texts: Sequence[str]) -> dict[str, list[str]]:
    """Reads flags such as `a.b=1,2`. A comma in brackets, as in `(3,6),(4,8)`, parts nothing."""
    axes = {}
    for text in texts:
        field, _, listed = text.partition("=")
        values = [value.strip() for value in re.split(r",(?![^(\[]*[)\]])", listed)]
        if not all(values):
            raise UsageError(f"{flag}={text} lacks a value. Write {flag}=FIELD=V1,V2.")
        if field in axes:
            raise UsageError(f"{flag} names {field} twice. List all its values once.")
        axes[field] = values
    return axes
