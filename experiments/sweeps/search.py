"""Random and adaptive search through Optuna, which is the `search` extra."""

import dataclasses
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from experiments.errors import UsageError
from experiments.imports import import_extra
from experiments.sweeps.space import Point

_RANDOM_FIRST = 6  # Points that `tpe` draws at random before it adapts, or half of them if fewer.
_LEAST_ROUNDS = 4  # Of `tpe`, which can adapt only between rounds.
_TRIES = 10  # For `tpe` to find a new point, before one is drawn at random.


@dataclasses.dataclass(frozen=True)
class Search:
    """Which points to try. Each is run at every point of the sweep's grid, such as every seed.

    Attributes:
        method: `random`, or `tpe`, which adapts to the results so far.
        points: How many to try in all.
        uniform: The lowest and the highest value of each field that is drawn uniformly.
        log_uniform: The same, for those whose logarithm is.
        choices: The values of each field that takes one of a few.
    """

    method: str
    points: int
    uniform: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    log_uniform: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    choices: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)

    @property
    def fields(self) -> list[str]:
        """The fields that it sets."""
        return [*self.uniform, *self.log_uniform, *self.choices]

    def round_size(self, room: int) -> int:
        """Returns how many points to draw before more results, if `room` can train at once."""
        if self.method == "random":
            return self.points
        return max(1, min(room, math.ceil(self.points / _LEAST_ROUNDS)))


def suggest(
    search: Search,
    defaults: Mapping[str, Any],
    tried: Sequence[tuple[Point, float | None]],
    count: int,
) -> list[Point]:
    """Returns `count` new points, or as many as are left.

    They depend on the arguments alone, so a search can resume.

    Args:
        search: What to draw.
        defaults: The config's fields, whose types say which ranges are of whole numbers.
        tried: The points so far, each with its loss. `None` counts as worse than any.
        count: How many to add.
    """
    optuna = import_extra("optuna", "search")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space = _distributions(optuna.distributions, search, defaults)
    study = _tpe_study(optuna, search, space, tried) if search.method == "tpe" else None

    def candidates(seed: int) -> Iterator[Point]:
        if study:
            yield from (study.ask(space).params for _ in range(_TRIES))
        uniform = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=seed))
        while True:
            yield uniform.ask(space).params

    points = [point for point, _ in tried]
    left = math.prod(map(_count_values, space.values())) - len(
        {frozenset(p.items()) for p in points}
    )
    for _ in range(int(min(count, left))):
        points.append(next(each for each in candidates(len(points)) if each not in points))
    return points[len(tried) :]


def _tpe_study(
    optuna: Any, search: Search, space: dict[str, Any], tried: Sequence[tuple[Point, float | None]]
) -> Any:
    first = min(_RANDOM_FIRST, math.ceil(search.points / 2))
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.TPESampler(
            seed=len(tried), n_startup_trials=first, constant_liar=True
        )
    study = optuna.create_study(sampler=sampler)
    for point, loss in tried:
        value = math.inf if loss is None else loss
        study.add_trial(optuna.trial.create_trial(params=point, distributions=space, value=value))
    return study


def _count_values(distribution: Any) -> float:
    if hasattr(distribution, "choices"):
        return len(set(distribution.choices))
    if distribution.step or distribution.single():  # Only whole numbers have a step.
        return distribution.high - distribution.low + 1
    return math.inf


def _distributions(kinds: Any, search: Search, defaults: Mapping[str, Any]) -> dict[str, Any]:
    if search.method not in ("random", "tpe") or search.points < 1 or not search.fields:
        raise UsageError(
            "A search needs --search=random or tpe, --points of 1 or more, and at least one "
            "--uniform, --log-uniform or --choice."
        )
    # A tuple would come back from the manifest as a list, so it is drawn as its text.
    space = {
        field: kinds.CategoricalDistribution([str(v) if type(v) is tuple else v for v in values])
        for field, values in search.choices.items()
    }
    for log, ranges in ((False, search.uniform), (True, search.log_uniform)):
        for field, bounds in ranges.items():
            kind = type(defaults.get(field))
            if kind not in (int, float):
                raise UsageError(f"{field} is not a number in the config, so it has no range.")
            try:
                low, high = map(kind, bounds)
                distribution = kinds.IntDistribution if kind is int else kinds.FloatDistribution
                space[field] = distribution(low, high, log=log)
            except ValueError:
                raise UsageError(
                    f"The range of {field} is {list(bounds)}. Give LOW,HIGH, in that order"
                    f"{', above 0' * log}{', as whole numbers' * (kind is int)}."
                ) from None
    return space
