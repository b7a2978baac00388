"""Random and adaptive search through Optuna, which is the `search` extra."""

import dataclasses
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from experiments.errors import UsageError
from experiments.imports import import_extra
from experiments.sweeps.space import Point

_RANDOM_FIRST = 6  # Points that `tpe` draws at random before it adapts.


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


def suggest(
    search: Search,
    defaults: Mapping[str, Any],
    tried: Sequence[tuple[Point, float | None]],
    count: int,
) -> list[Point]:
    """Returns `count` more points. They depend on the arguments alone, so a search can resume.

    Args:
        search: What to draw.
        defaults: The config's fields, whose types say which ranges are of whole numbers.
        tried: The points so far, each with its loss. `None` counts as worse than any.
        count: How many to add.
    """
    optuna = import_extra("optuna", "search")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space = _distributions(optuna.distributions, search, defaults)
    if search.method == "random":
        samplers = (optuna.samplers.RandomSampler(seed=len(tried) + i) for i in range(count))
        return [optuna.create_study(sampler=sampler).ask(space).params for sampler in samplers]

    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.TPESampler(
            seed=len(tried), n_startup_trials=_RANDOM_FIRST, constant_liar=True
        )
    study = optuna.create_study(sampler=sampler)
    for point, loss in tried:
        value = math.inf if loss is None else loss
        study.add_trial(optuna.trial.create_trial(params=point, distributions=space, value=value))
    return [study.ask(space).params for _ in range(count)]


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
